// Wal is an in-memory key-value store that uses package seglog as its write-ahead log.
//
//	go run ./examples/wal /tmp/store colour=red size=9
//	go run ./examples/wal /tmp/store colour=
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"os"
	"slices"
	"strings"
	"unicode/utf8"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) < 2 || strings.HasPrefix(os.Args[1], "-") {
		log.Fatal("usage: wal DIR [KEY=VALUE | KEY=]...")
	}
	if err := run(context.Background(), os.Args[1], os.Args[2:], os.Stdout); err != nil {
		log.Fatal(err)
	}
}

// run makes the changes, all or none, and prints the store. An empty value deletes.
func run(ctx context.Context, dir string, args []string, out io.Writer) (err error) {
	changes := map[string]string{}
	for _, arg := range args {
		key, value, ok := strings.Cut(arg, "=")
		if !ok || key == "" || !utf8.ValidString(arg) {
			return fmt.Errorf("%q is not KEY=VALUE, in UTF-8", arg)
		}
		changes[key] = value
	}

	s, err := open(ctx, dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.close(ctx)) }()
	if len(changes) > 0 {
		if err := s.change(changes); err != nil {
			return err
		}
	}
	for _, key := range slices.Sorted(maps.Keys(s.values)) {
		fmt.Fprintf(out, "%s=%s\n", key, s.values[key])
	}
	return nil
}
