package idempotency

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/daybook/daybook/internal/record"
)

// Freeze returns the keys as they are now, which can be written while the window goes on. It copies none.
func (w *Window) Freeze() io.WriterTo {
	return &run{chunks: slices.Clone(w.chunks), first: w.first, count: w.count}
}

// WriteTo writes each key's digest, and how far its place lies beyond the one before.
func (r *run) WriteTo(w io.Writer) (written int64, _ error) {
	var buf []byte
	var last Place
	for n := range r.count {
		c, i := r.at(r.first + uint32(n))
		buf = append(buf, c.digests[i][:]...)
		buf = binary.AppendUvarint(binary.AppendUvarint(buf, c.places[i].Input-last.Input), c.places[i].Event-last.Event)
		last = c.places[i]
		if i == chunkLen-1 || n == r.count-1 {
			size, err := w.Write(buf)
			if written += int64(size); err != nil {
				return written, err
			}
			buf = buf[:0]
		}
	}
	return written, nil
}

// Load adds count keys that were written from a frozen window.
func (w *Window) Load(r *bufio.Reader, count int) error {
	w.reserve(min(count, w.size))
	var d record.Digest
	var at Place
	for n := range count {
		_, errDigest := io.ReadFull(r, d[:])
		inputs, errInputs := binary.ReadUvarint(r)
		events, errEvents := binary.ReadUvarint(r)
		if err := errors.Join(errDigest, errInputs, errEvents); err != nil {
			return fmt.Errorf("read key %d of %d: %w", n+1, count, err)
		}
		at = Place{Input: at.Input + inputs, Event: at.Event + events}
		w.Add(d, at)
	}
	return nil
}
