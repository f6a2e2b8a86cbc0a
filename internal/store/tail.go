package store

import (
	"context"
	"errors"
	"io"
	"io/fs"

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
	// Lost is set if the last segment is sealed, which means that there was
	// another. The records before Next are sound all the same.
	Lost *DamageError

	log *Log
	// last is nil if the log has no segment.
	last *extent
	// ending is the segment before last, if a crash may have cut its end short.
	ending *extent
}

// An extent is what a pass over a copy of a segment found.
type extent struct {
	copy   Copy
	header segment.Header
	// end is the position after the last batch, not counting a seal.
	end    segment.Position
	sealed bool
	torn   int64
	// marked is the highest durable mark. Nothing proves that the bytes from the
	// offset unproven on are on the disk.
	marked     uint64
	unproven   int64
	lastPrefix []byte
}

// Tail reads the log's last segment and finds its end. It changes nothing.
func (l *Log) Tail(ctx context.Context) (*Tail, error) {
	t, err := l.tail(ctx)
	// Beside a writer, the last segment may end and move while it is being read.
	for previous := (*Tail)(nil); err == nil && t.Lost != nil; t, err = l.tail(ctx) {
		if previous != nil && previous.Next == t.Next {
			return t, nil
		}
		previous = t
	}
	if errors.Is(err, fs.ErrNotExist) || IsDamage(err) {
		return l.tail(ctx)
	}
	return t, err
}

func (l *Log) tail(ctx context.Context) (*Tail, error) {
	list, err := l.listBorn(ctx)
	if err != nil {
		return nil, err
	}
	t := &Tail{log: l, Next: l.Origin}
	if len(list) == 0 {
		return t, nil
	}
	if t.last, err = l.measure(ctx, list[len(list)-1].Copies[0]); err != nil {
		return nil, err
	}
	t.Next, t.LastPrefix, t.Torn = t.last.end.Next, t.last.lastPrefix, t.last.torn

	if t.last.sealed {
		t.Lost = l.gap(list, t.Next)
		proof, err := l.proof(ctx)
		if err == nil && proof.Next > t.Next {
			t.Lost.Reason += ", and " + proof.describe()
			err = t.Lost
		}
		return t, err
	}
	if t.last.end.Offset == segment.HeaderSize && len(list) > 1 {
		before := list[len(list)-2]
		if t.ending, err = l.measure(ctx, before.Copies[0]); err != nil {
			return nil, err
		}
		if damage := l.checkFit(list, t.ending.end, t.last); damage != nil {
			return nil, damage
		}
	}
	return t, nil
}

// checkFit checks that next begins where the segment before it ends.
func (l *Log) checkFit(list []Segment, end segment.Position, next *extent) *DamageError {
	switch h := next.header; {
	case h.First > end.Next:
		return l.gap(list, end.Next)
	case h.First < end.Next:
		return l.overlap(next.copy, end.Next)
	case h.CRC != end.CRC:
		return l.misfit(next.copy)
	}
	return nil
}

// measure reads a copy through.
func (l *Log) measure(ctx context.Context, c Copy) (*extent, error) {
	r, err := l.open(c)
	if err != nil {
		return nil, err
	}
	defer r.close()
	return r.measure(ctx)
}

func (r *reader) measure(ctx context.Context) (*extent, error) {
	e := &extent{copy: r.copy, header: r.header, marked: r.header.First, unproven: segment.HeaderSize}
	// A writer syncs all that it has written, so a mark mostly names the start of
	// its own batch. Where it does not, the older proof stands: rewriting too much
	// is safe.
	for !e.sealed {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		e.end = r.position()
		b, torn, err := r.next(ctx, 0)
		if errors.Is(err, io.EOF) {
			e.torn = torn
			break
		}
		if err != nil {
			return nil, err
		}
		if b.Kind == segment.Records {
			e.lastPrefix = append(e.lastPrefix[:0], b.LastRecord()[:r.header.Prefix]...)
		}
		if b.Durable == b.First && b.Durable > e.marked {
			e.unproven = b.Start.Offset
		}
		e.marked, e.sealed = max(e.marked, b.Durable), b.Kind == segment.Seal
	}
	return e, nil
}
