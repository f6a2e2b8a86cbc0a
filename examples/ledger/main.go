// Ledger moves money between accounts, on a journal. It takes one transfer a line,
// prints what came of each, and ends with the balances.
//
//	echo '{"key":"t1","from":"bank","to":"savings","cents":500}' | go run ./examples/ledger /tmp/books
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/daybook/daybook"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: ledger DIR < transfers.jsonl")
	}
	if err := run(context.Background(), os.Args[1], os.Stdin, os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, dir string, in io.Reader, out io.Writer) (err error) {
	j, err := daybook.Open(ctx, dir, definition, daybook.Options{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, j.Close()) }()

	lines := bufio.NewScanner(in)
	for n := 1; lines.Scan(); n++ {
		res, err := j.Submit(ctx, lines.Bytes())
		if err != nil {
			return fmt.Errorf("line %d: %w", n, err)
		}
		fmt.Fprintf(out, "%d %s\n", res.Seq, res.Events[0].Data)
	}
	if err := lines.Err(); err != nil {
		return err
	}
	var balances string
	err = j.View(ctx, func(m daybook.Machine, _ daybook.Position) { balances = fmt.Sprint(m.(*ledger).Balances) })
	fmt.Fprintln(out, balances)
	return err
}
