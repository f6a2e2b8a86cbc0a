package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/cli"
)

// post submits the lines of its standard input, without a server, and prints their events.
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
		result, err := submitLine(ctx, j, lines.Bytes())
		if err != nil {
			return fmt.Errorf("line %d: %w", n, err)
		}
		for _, e := range result.Events {
			if _, err := fmt.Fprintf(call.Stdout, "%s\n", e.Data); err != nil {
				return fmt.Errorf("stopped after line %d: %v", n, err) //nolint:errorlint // a closed pipe would count as done
			}
		}
	}
	if err := lines.Err(); err != nil {
		return fmt.Errorf("line %d: %w", n, err)
	}
	return nil
}

// submitLine gives the line's key to the journal, and the rest to the machine. So a file
// can be posted again after a crash.
func submitLine(ctx context.Context, j *daybook.Journal, text []byte) (daybook.Result, error) {
	var line struct {
		Key string `json:"key"`
		input
	}
	if err := decode(text, &line); err != nil {
		return daybook.Result{}, fmt.Errorf("%w: %w", daybook.ErrInvalid, err)
	}
	if line.Key == "" {
		return daybook.Result{}, fmt.Errorf("%w: a line needs a key", daybook.ErrInvalid)
	}
	data, _ := json.Marshal(line.input) // strings and numbers always encode
	return j.SubmitOnce(ctx, line.Key, data)
}
