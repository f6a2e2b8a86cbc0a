package wal

import (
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

// LastBatchHeader finds the last batch of a live segment without reading those before it,
// since a batch header is valid only where it was written. Zeros in a record can make it
// find an earlier batch, or none, in which case it returns the zero header.
func (s *Reader) LastBatchHeader(h segment.Header) (segment.BatchHeader, error) {
	end, err := vfs.DataEnd(s.file)
	if err != nil {
		return segment.BatchHeader{}, err
	}
	read := func(from, to int64) ([]byte, error) {
		b := make([]byte, to-from)
		if _, err := s.file.ReadAt(b, from); err != nil && !errors.Is(err, io.EOF) {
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
	for start, step := end, int64(MinRead); start > 0 && end-start < maxLookBack; step *= 2 {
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
