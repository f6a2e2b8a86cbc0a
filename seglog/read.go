package seglog

import (
	"context"
	"errors"
	"iter"

	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/segment"
)

// A Record is one entry of a log.
type Record struct {
	Seq uint64
	// Data is valid until the iterator's next step.
	Data []byte
}

// Records yields the durable records from the seq from on, live or archived
// alike. An error ends the sequence.
func (l *Log) Records(ctx context.Context, from uint64) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) { each(l.log.Read(ctx, from), yield) }
}

// Follow is [Log.Records] that waits at the end for more. It ends with ctx's
// error, or with [ErrClosed] after the last record of a closed log.
func (l *Log) Follow(ctx context.Context, from uint64) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) { each(l.log.Follow(ctx, from), yield) }
}

func each(it *history.Iterator, yield func(Record, error) bool) {
	defer it.Close()
	for seq, records := it.NextRun(); len(records) > 0; seq, records = it.NextRun() {
		for ; len(records) > 0; seq++ {
			var record []byte
			if record, records = segment.Cut(records, 0); !yield(Record{Seq: seq, Data: record}, nil) {
				return
			}
		}
	}
	if err := it.Err(); err != nil {
		yield(Record{}, err)
	}
}

// A Segment is one file of a log.
type Segment struct {
	// LastSeq is below FirstSeq if the segment has no record yet.
	FirstSeq, LastSeq uint64
	// File is a path from the log's folder, with slashes.
	File     string
	Archived bool
	// Bytes is the size of the segment, and StoredBytes the size of its file.
	Bytes, StoredBytes int64
}

// Segments describes the log's files, oldest first. If it meets damage it returns
// that too.
func (l *Log) Segments(ctx context.Context) ([]Segment, error) {
	var segments []Segment
	var damage []error
	err := l.log.Survey(ctx, func(s history.Info) {
		segments = append(segments, Segment{
			FirstSeq: s.First, LastSeq: s.Next - 1, File: l.log.File(s.Copy), Archived: s.Place() == history.Archived,
			Bytes: s.Bytes, StoredBytes: s.Stored,
		})
		if s.Damage != nil {
			damage = append(damage, s.Damage)
		}
	})
	return segments, errors.Join(append(damage, err)...)
}

// Verify checks every checksum in every file, and that no record is missing. It
// returns a [*DamageError] for each fault, joined.
func (l *Log) Verify(ctx context.Context) error {
	var damage []error
	err := l.log.Verify(ctx, func(f history.Finding) {
		for _, d := range f.Damage {
			damage = append(damage, d)
		}
	})
	return errors.Join(append(damage, err)...)
}
