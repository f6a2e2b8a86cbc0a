// Ledger moves money between accounts, on a journal. docs/embedding.md walks through it.
//
//	echo '{"key":"t1","from":"bank","to":"savings","cents":500}' | go run ./examples/ledger post
//	go run ./examples/ledger report
//	go run ./examples/ledger check
package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/cli"
)

func main() {
	os.Exit(cli.Main(definition, cli.Options{Commands: []cli.Command{
		{Name: "post", Summary: "Submit the transfers on standard input, one a line", Writes: true, Run: post},
		{Name: "report", Summary: "Bring each account's activity up to date, and print it", Reads: true, Flags: reportFlags, Run: report},
	}}))
}

func post(ctx context.Context, call cli.Call) (err error) {
	j, err := daybook.Open(ctx, call.Dir, definition, call.Options)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, j.Close()) }()

	lines, n := bufio.NewScanner(call.Stdin), 1
	for ; lines.Scan(); n++ {
		if len(bytes.TrimSpace(lines.Bytes())) == 0 {
			continue
		}
		res, err := j.Submit(ctx, lines.Bytes())
		if err != nil {
			return fmt.Errorf("line %d: %w", n, err)
		}
		if _, err := fmt.Fprintf(call.Stdout, "%s\n", res.Events[0].Data); err != nil {
			return fmt.Errorf("stopped after line %d: %v", n, err) //nolint:errorlint // a closed pipe would count as done
		}
	}
	if err := lines.Err(); err != nil {
		return fmt.Errorf("line %d: %w", n, err)
	}
	return nil
}
