package wal

import (
	"context"
	"errors"
	"io"

	"github.com/daybook/daybook/internal/segment"
)

// A Tail is the end of a log, as it was found.
type Tail struct {
	// Next is the seq that the next record gets.
	Next uint64
	// LastPrefix is the prefix of the last record, or nil if the last segment has
	// no record.
	LastPrefix []byte
	// Torn is how many bytes an interrupted write has left after the last batch.
	Torn int64
	// Lost is set if the last segment is sealed, which proves that a later one existed and
	// is missing. The records before Next are sound all the same.
	Lost *segment.DamageError

	// Last is the last segment, or nil if the log has none.
	Last *Extent
	// Ending is the live segment before Last, if a crash may have interrupted its sealing.
	Ending *Extent
}

// An Extent is what a pass over a segment found.
type Extent struct {
	Header segment.Header
	// End is the position after the last batch, not counting a seal.
	End    segment.Position
	Sealed bool

	torn       int64
	lastPrefix []byte
	// marked is the highest durable mark. Nothing proves that the batches from
	// unproven on are on the disk.
	marked   uint64
	unproven segment.Position
}

// Tail returns the tail of a log whose last segment is e.
func (e *Extent) Tail() *Tail {
	return &Tail{Last: e, Next: e.End.Next, LastPrefix: e.lastPrefix, Torn: e.torn}
}

// A JudgedScan is a pass over a segment that tells the end of the log from damage.
type JudgedScan interface {
	Position() segment.Position
	// Next returns the next batch, with the errors of [Reader.Judge].
	Next(ctx context.Context, from uint64) (b *segment.Batch, torn int64, err error)
}

// Measure reads the rest of a segment, to its seal or to the end of the log.
func Measure(ctx context.Context, h segment.Header, scan JudgedScan) (*Extent, error) {
	e := &Extent{Header: h, marked: h.First, unproven: h.Start()}
	// A writer syncs all that it has written, so a batch's durable mark usually names the
	// batch's own first seq. Where it does not, unproven stays where it was. That only makes
	// recovery rewrite more than it has to, which is safe.
	for !e.Sealed {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		e.End = scan.Position()
		b, torn, err := scan.Next(ctx, 0)
		if errors.Is(err, io.EOF) {
			e.torn = torn
			break
		}
		if err != nil {
			return nil, err
		}
		if b.Kind == segment.Records {
			e.lastPrefix = append(e.lastPrefix[:0], b.LastRecord()[:h.Prefix]...)
		}
		if b.Durable == b.First && b.Durable > e.marked {
			e.unproven = b.Start
		}
		e.marked, e.Sealed = max(e.marked, b.Durable), b.Kind == segment.Seal
	}
	return e, nil
}
