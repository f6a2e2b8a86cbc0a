package quorum

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/daybook/daybook/internal/consensus"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/record"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/wal"
)

// A Remainder is the inputs of a Raft log that follow the end of its node's journal.
type Remainder struct {
	// Last is the journal's last seq, and Count the number of inputs after it.
	Last, Count uint64

	tail *wal.Tail
	runs [][]byte
}

// Unwritten finds the remainder for a locked folder that has no writer. With [ErrOtherInputs] the log does
// not go on from the journal, and the remainder is empty.
func Unwritten(ctx context.Context, f *journal.Folder, logged []consensus.Inputs) (r Remainder, err error) {
	if r.tail, err = f.Inputs.Tail(ctx); err != nil {
		return r, err
	}
	if r.Last = r.tail.Next - 1; r.tail.Lost != nil {
		return r, r.tail.Lost
	}
	crc, err := f.Inputs.ChecksumBefore(ctx, r.tail.Next)
	if err != nil {
		return r, err
	}
	for _, in := range logged {
		if in.To.Input <= r.Last {
			continue
		}
		rest, ok := after(in, r.Last+r.Count, crc)
		if !ok {
			return r, fmt.Errorf("%w: the Raft log does not go on from input %d", ErrOtherInputs, r.Last+r.Count)
		}
		r.runs, r.Count, crc = append(r.runs, rest), in.To.Input-r.Last, in.To.InputCRC
	}
	return r, nil
}

// after returns those of some inputs that follow a seq, unless they do not go on from its running checksum.
// A crash may leave a journal with only the first inputs of an entry.
func after(in consensus.Inputs, seq uint64, crc uint32) (rest []byte, ok bool) {
	if seq < in.From.Input {
		return nil, false
	}
	held := 0
	for range seq - in.From.Input {
		held += segment.RecordSize(in.Records[held:], record.InputPrefix)
	}
	return in.Records[held:], segment.Checksum(in.From.InputCRC, in.Records[:held]) == crc
}

// Write appends the inputs durably. Recovery regenerates their events.
func (r Remainder) Write(f *journal.Folder, segmentSize int64, logger *slog.Logger) error {
	if r.Count == 0 {
		return nil
	}
	w, err := f.Inputs.Folder.OpenWriter(r.tail, wal.WriterOptions{SegmentSize: segmentSize, Logger: logger})
	if err != nil {
		return err
	}
	return errors.Join(w.AppendEach(r.runs), w.Close())
}
