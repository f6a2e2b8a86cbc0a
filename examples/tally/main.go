// Tally counts words in a journal. Its state copies on write, so a snapshot does not pause the
// inputs, however many words there are.
//
//	go run ./examples/tally ./words to be or not to be
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/daybook/daybook"
)

func main() {
	if len(os.Args) < 3 {
		log.Fatal("usage: tally DIR WORD...")
	}
	if err := run(context.Background(), os.Args[1], os.Args[2:], os.Stdout); err != nil {
		log.Fatal(err)
	}
}

// run counts the words, and prints how often the journal in dir has now had each.
func run(ctx context.Context, dir string, words []string, out io.Writer) (err error) {
	j, err := daybook.Open(ctx, dir, definition, daybook.Options{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, j.Close()) }()
	for _, word := range words {
		result, err := j.Submit(ctx, []byte(word))
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "%s %s\n", word, result.Events[0].Data)
	}
	return nil
}
