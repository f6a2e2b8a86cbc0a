package store

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"math"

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
	// marked is the highest durable mark. Nothing proves that the batches from
	// unproven on are on the disk.
	marked     uint64
	unproven   segment.Position
	lastPrefix []byte
}

// Tail reads the log's last segment and finds its end. It changes nothing.
//
// With a read-only [Cache] it goes on from where earlier reads stopped.
func (l *Log) Tail(ctx context.Context) (*Tail, error) {
	list := l.listBorn
	if l.readOnly() {
		list = l.listToEnd
	}
	t, err := l.tail(ctx, list)
	if errors.Is(err, fs.ErrNotExist) || IsDamage(err) {
		return l.tail(ctx, l.listBorn) // a listing can miss a file that is moving
	}
	return t, err
}

type lister func(context.Context) ([]Segment, error)

func (l *Log) tail(ctx context.Context, listAll lister) (*Tail, error) {
	list, last, err := l.measureLast(ctx, listAll)
	if err != nil {
		return nil, err
	}
	if last == nil {
		return &Tail{log: l, Next: l.Origin}, nil
	}
	t := &Tail{log: l, last: last, Next: last.end.Next, LastPrefix: last.lastPrefix, Torn: last.torn}

	if last.sealed {
		t.Lost = l.gap(list, t.Next)
		proof, err := l.proof(ctx)
		if err == nil && proof.Next > t.Next {
			t.Lost.Reason += ", and " + proof.describe()
			err = t.Lost
		}
		return t, err
	}
	if last.end.Offset != segment.HeaderSize || last.header.First == l.Origin {
		return t, nil
	}
	if list, err = l.widen(list, last.header.First-1, 0); err != nil {
		return nil, err
	}
	if i := locate(list, last.header.First-1); i >= 0 {
		if t.ending, err = l.measure(ctx, list[i]); err != nil {
			return nil, err
		}
		if damage := l.checkFit(list, t.ending.end, last); damage != nil {
			return nil, damage
		}
	}
	return t, nil
}

// measureLast lists the segments and reads the last through, if there is one. Beside a
// writer that segment may end meanwhile, so it counts as last and sealed only if a
// listing made after the seal was read has no later one.
func (l *Log) measureLast(ctx context.Context, listAll lister) (list []Segment, last *extent, err error) {
	for {
		if list, err = listAll(ctx); err != nil || len(list) == 0 {
			return nil, nil, err
		}
		s := list[len(list)-1]
		if last != nil && last.copy.First == s.First {
			return list, last, nil
		}
		if last, err = l.measure(ctx, s); err != nil || !last.sealed {
			return list, last, err
		}
		listAll = l.listBorn // the cache does not see a seal until its file is trimmed
	}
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

// measure reads a segment's nearest copy through, unless that takes the bucket.
func (l *Log) measure(ctx context.Context, s Segment) (*extent, error) {
	if s.Copies[0].Place() == Remote {
		return l.extentOf(s.Copies[0]), nil
	}
	r, err := l.openNearest(ctx, &s)
	if err != nil {
		return nil, err
	}
	defer r.close()
	if r.live != nil && l.readOnly() {
		r.seek(math.MaxUint64)
		defer r.leaveBookmark()
	}
	return r.measure(ctx)
}

func (r *reader) measure(ctx context.Context) (*extent, error) {
	e := &extent{copy: r.copy, header: r.header, marked: r.header.First, unproven: r.header.Start()}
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
			e.unproven = b.Start
		}
		e.marked, e.sealed = max(e.marked, b.Durable), b.Kind == segment.Seal
	}
	return e, nil
}

// finishedEnd finds where a segment's records end, by reading it through if need be.
func (r *reader) finishedEnd(ctx context.Context) (segment.Position, error) {
	end, sealed, err := r.end()
	if sealed || err != nil {
		return end, err
	}
	e, err := r.measure(ctx)
	if err != nil {
		return end, err
	}
	return e.end, nil
}
