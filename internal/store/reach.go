package store

import (
	"context"
	"errors"
	"io"

	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/vfs"
)

const (
	// sampleBytes of zeros in a row are taken for room that the writer has not used yet.
	sampleBytes = 512
	// The search for the last batch header goes back at most this far.
	maxLookBack = 4 << 20
)

// Reaches reports whether a few small reads show that the record at seq has been written.
// If they do not, it may exist all the same, which [Log.Tail] tells.
func (l *Log) Reaches(ctx context.Context, seq uint64) bool {
	if l.Horizon != nil {
		return seq < l.Horizon.Next()
	}
	list, err := l.listToEnd(ctx)
	if err != nil || len(list) == 0 {
		return false
	}
	r, err := l.open(Copy{First: list[len(list)-1].First})
	if err != nil {
		return false
	}
	defer r.close()
	if seq < r.header.First {
		return true
	}
	b, err := lastBatchHeader(r.live.file, r.header)
	return err == nil && seq < b.First+uint64(b.Count)
}

// lastBatchHeader finds the last batch of a live segment without reading those before it,
// since a batch header is valid only where it was written. Zeros in a record can make it
// find an earlier batch, or none, in which case it returns the zero header.
func lastBatchHeader(file vfs.File, h segment.Header) (segment.BatchHeader, error) {
	end, err := vfs.DataEnd(file)
	if err != nil {
		return segment.BatchHeader{}, err
	}
	read := func(from, to int64) ([]byte, error) {
		b := make([]byte, to-from)
		if _, err := file.ReadAt(b, from); err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		return b, nil
	}
	for used := int64(0); end-used > 2*sampleBytes; {
		middle := used + (end-used)/2
		switch sample, err := read(middle, middle+sampleBytes); {
		case err != nil:
			return segment.BatchHeader{}, err
		case string(sample) == string(zeros[:sampleBytes]):
			end = middle
		default:
			used = middle
		}
	}
	framer := h.Framer()
	for start, step := end, int64(minRead); start > 0 && end-start < maxLookBack; step *= 2 {
		from := max(start-step, 0)
		b, err := read(from, start+segment.BatchHeaderSize)
		if err != nil {
			return segment.BatchHeader{}, err
		}
		for start > from {
			start--
			if batch, ok := framer.Parse(b[start-from:], start); ok {
				return batch, nil
			}
		}
	}
	return segment.BatchHeader{}, nil
}
