package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/tidwall/btree"

	"github.com/daybook/daybook"
)

var definition = daybook.Definition{
	Name: "tally", Version: "1",
	New: func([]byte) (daybook.Machine, error) { return &tally{new(btree.Map[string, uint64])}, nil },
}

// A tally counts how often it has had each input. It is the machine, and also a frozen copy of it.
type tally struct {
	counts *btree.Map[string, uint64]
}

func (t *tally) Apply(in daybook.Input, emit func([]byte)) {
	word := string(in.Data)
	count, _ := t.counts.Get(word)
	t.counts.Set(word, count+1) // copies the nodes on the way to word that a snapshot still shares
	emit(strconv.AppendUint(nil, count+1, 10))
}

// Snapshot takes the same time whatever the size of the state, since the two trees share every node.
func (t *tally) Snapshot() (io.WriterTo, error) { return &tally{t.counts.Copy()}, nil }

// WriteTo streams a line for each word, in the tree's order, so equal states give equal bytes.
func (t *tally) WriteTo(w io.Writer) (written int64, _ error) {
	out := bufio.NewWriter(w)
	for word, count := range t.counts.Scan {
		n, err := fmt.Fprintf(out, "%d %q\n", count, word)
		if written += int64(n); err != nil {
			return written, err
		}
	}
	return written, out.Flush()
}

func (t *tally) Restore(r io.Reader) error {
	for in := bufio.NewReader(r); ; {
		if _, err := in.Peek(1); errors.Is(err, io.EOF) {
			return nil
		}
		var word string
		var count uint64
		if _, err := fmt.Fscanf(in, "%d %q\n", &count, &word); err != nil {
			return fmt.Errorf("line %d of the tally: %w", t.counts.Len()+1, err)
		}
		t.counts.Load(word, count)
	}
}
