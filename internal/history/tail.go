package history

import (
	"context"
	"errors"
	"io/fs"
	"math"

	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/wal"
)

// An Extent is what a pass over one copy of a segment found.
type Extent struct {
	Copy Copy
	wal.Extent
}

// CatalogExtent takes the catalog's word for a copy whose place is Remote.
func CatalogExtent(l *Log, c Copy) *Extent {
	e := c.Entry()
	return &Extent{Copy: c, Extent: wal.Extent{Header: l.Header(e.First, e.CRC), End: e.End, Sealed: true}}
}

// Tail reads the log's last segment and finds its end. It changes nothing.
//
// With a [ReaderCache] it goes on from where earlier reads stopped.
func (l *Log) Tail(ctx context.Context) (*wal.Tail, error) {
	list := l.Segments.ListBorn
	if l.cache.servesTail() {
		list = func(ctx context.Context) ([]Segment, error) { return listToEnd(ctx, l) }
	}
	t, err := findTail(ctx, l, list)
	if errors.Is(err, fs.ErrNotExist) || segment.IsDamage(err) {
		return findTail(ctx, l, l.Segments.ListBorn) // a listing can miss a file that is moving
	}
	return t, err
}

type listFunc func(context.Context) ([]Segment, error)

func findTail(ctx context.Context, l *Log, listAll listFunc) (*wal.Tail, error) {
	list, last, err := measureLast(ctx, l, listAll)
	if err != nil {
		return nil, err
	}
	if last == nil {
		return &wal.Tail{Next: l.Origin}, nil
	}
	t := last.Tail()

	if last.Sealed {
		t.Lost = l.Segments.gap(list, t.Next)
		proof, err := l.Segments.Proof(ctx)
		if err == nil && proof.Next > t.Next {
			t.Lost.Reason += ", and " + proof.String()
			err = t.Lost
		}
		return t, err
	}
	if last.End.Offset != segment.HeaderSize || last.Header.First == l.Origin || l.Segments.isPruned(last.Header.First-1) {
		return t, nil
	}
	if list, err = l.Segments.Widen(list, last.Header.First-1, 0); err != nil {
		return nil, err
	}
	if i := Locate(list, last.Header.First-1); i >= 0 {
		ending, err := Measure(ctx, l, list[i])
		if err != nil {
			return nil, err
		}
		if damage := l.Segments.CheckFit(list, ending.End, last); damage != nil {
			return nil, damage
		}
		if ending.Copy.Place() == Live {
			t.Ending = &ending.Extent
		}
	}
	return t, nil
}

// measureLast lists the segments and reads the last through, if there is one. Beside a
// writer that segment may end meanwhile, so it counts as last and sealed only if a
// listing made after the seal was read has no later one.
func measureLast(ctx context.Context, l *Log, listAll listFunc) (list []Segment, last *Extent, err error) {
	for {
		if list, err = listAll(ctx); err != nil || len(list) == 0 {
			return nil, nil, err
		}
		s := list[len(list)-1]
		if last != nil && last.Copy.First == s.First {
			return list, last, nil
		}
		if last, err = Measure(ctx, l, s); err != nil || !last.Sealed {
			return list, last, err
		}
		listAll = l.Segments.ListBorn // the cache does not see a seal until its file is trimmed
	}
}

// Measure reads a segment's nearest copy through, unless that takes the bucket.
func Measure(ctx context.Context, l *Log, s Segment) (*Extent, error) {
	if s.Copies[0].Place() == Remote {
		return CatalogExtent(l, s.Copies[0]), nil
	}
	r, err := OpenNearest(ctx, l, &s)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	if r.live != nil && l.cache.servesTail() {
		r.seek(math.MaxUint64)
		defer r.leaveBookmark()
	}
	return r.Measure(ctx)
}

// Measure reads the rest of the copy, to its seal or to the end of the log.
func (r *Reader) Measure(ctx context.Context) (*Extent, error) {
	e, err := wal.Measure(ctx, r.Header, r)
	if err != nil {
		return nil, err
	}
	return &Extent{Copy: r.Copy, Extent: *e}, nil
}

// FinishedEnd finds where a segment's records end, by reading it through if need be.
func (r *Reader) FinishedEnd(ctx context.Context) (segment.Position, error) {
	end, sealed, err := r.End()
	if sealed || err != nil {
		return end, err
	}
	e, err := r.Measure(ctx)
	if err != nil {
		return end, err
	}
	return e.End, nil
}

// LastSeq returns the seq of the last record that a reader would get now.
func (l *Log) LastSeq(ctx context.Context) (uint64, error) {
	if next, ok := l.Limit.Known(); ok {
		return next - 1, nil
	}
	tail, err := l.Tail(ctx)
	switch {
	case err != nil:
		return 0, err
	case tail.Lost != nil:
		return 0, tail.Lost
	}
	return tail.Next - 1, nil
}

// Reaches reports whether a few small reads show that the record at seq has been written.
// If they do not, it may exist all the same, which [Log.Tail] tells.
func (l *Log) Reaches(ctx context.Context, seq uint64) bool {
	if next, ok := l.Limit.Known(); ok {
		return seq < next
	}
	list, err := listToEnd(ctx, l)
	if err != nil || len(list) == 0 {
		return false
	}
	r, err := OpenFile(l, Copy{First: list[len(list)-1].First})
	if err != nil {
		return false
	}
	defer r.Close()
	if seq < r.Header.First {
		return true
	}
	b, err := r.live.LastBatchHeader(r.Header)
	return err == nil && seq < b.First+uint64(b.Count)
}
