package timeindex

import (
	"cmp"
	"context"
	"errors"
	"math"
	"sort"

	"github.com/daybook/daybook/internal/cores"
	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/pruned"
	"github.com/daybook/daybook/internal/record"
	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/segment"
)

// Search finds the first record whose time is reached, leaving out the log's very first record. If
// reached is true of a time, it must be true of every later one.
//
// It reads one span of records, plus any before the record that the index does not cover.
func (x *Index) Search(ctx context.Context, l *history.Log, reached func(nanos int64) bool) (_ history.Hit, ok bool, _ error) {
	return x.SearchFrom(ctx, l, noHints, reached)
}

// Known is what an archived snapshot says of the times before it, which is what an entry of the index
// does. It serves where there is no index, as in a bucket.
type Known struct {
	// Latest is the latest time of the records before the seq Next, and CRC their running checksum.
	Next   uint64
	Latest int64
	CRC    uint32
}

// Hints gives the newest Known that is useful, of those that it has not given before. It serves one search.
type Hints func(useful func(Known) bool) (_ Known, ok bool)

func noHints(func(Known) bool) (Known, bool) { return Known{}, false }

func (k Known) point() point { return point{next: k.Next, latest: k.Latest, crc: k.CRC} }

// LatestBefore returns the latest time of the records before a seq, leaving out the log's very first.
func (x *Index) LatestBefore(ctx context.Context, l *history.Log, hints Hints, seq uint64) (int64, error) {
	s, err := x.scanBefore(ctx, l, hints, func(p point) bool { return p.next <= seq })
	if err != nil {
		return 0, err
	}
	defer s.Close()
	for s.Progress().Next < seq {
		if !s.Next() {
			return 0, cmp.Or(s.Err(), history.ErrShort)
		}
		s.latest = max(s.latest, record.Nanos(s.Record()))
	}
	return s.latest, nil
}

// SearchFrom is Search that begins at a hint, if the index has nothing nearer.
func (x *Index) SearchFrom(ctx context.Context, l *history.Log, hints Hints, reached func(nanos int64) bool) (_ history.Hit, ok bool, _ error) {
	if start, _ := l.Source.Start(); start.Any() && reached(start.Latest) { // the scan meets any error again
		return history.Hit{}, false, start.RefuseTime()
	}
	s, err := x.scanBefore(ctx, l, hints, func(p point) bool { return !reached(p.latest) })
	if err != nil {
		return history.Hit{}, false, err
	}
	defer s.Close()
	remember := func(p point) bool {
		x.cache.add(p)
		return true
	}
	if !s.run(reached, remember) {
		return history.Hit{}, false, s.Err()
	}
	return s.Hit(s.reachedAt), true, nil
}

// scanBefore begins a scan at the last point that is early.
func (x *Index) scanBefore(ctx context.Context, l *history.Log, hints Hints, early func(point) bool) (*scan, error) {
	index, cache := x.open(), &x.cache
	defer index.close()
	// A point that is not of this history is from before a rollback, and is passed over.
	for count := index.search(early); ; {
		p, cached := index.before(count), cache.last(early)
		if cached.next > p.next {
			p = cached
		}
		known, hinted := hints(func(k Known) bool { return k.Next > p.next && early(k.point()) })
		if hinted {
			p = known.point()
		}
		s, ok, err := startScan(ctx, l, p)
		switch {
		case ok || err != nil:
			return s, err
		case hinted: // it is of another branch
		case p == cached:
			cache.dropThrough(math.MaxUint64)
		default:
			if count, err = sharedPoints(ctx, l, index, count-1); err != nil {
				return nil, err
			}
		}
	}
}

// sharedPoints counts how many of an index's first entries are of this history.
func sharedPoints(ctx context.Context, l *history.Log, index *indexFile, count int) (shared int, err error) {
	shared = sort.Search(count, func(i int) bool {
		s, ok, errScan := startScan(ctx, l, index.before(i+1))
		if ok {
			s.Close()
		}
		if !segment.IsDamage(errScan) {
			err = cmp.Or(err, errScan)
		}
		return !ok
	})
	return shared, err
}

// unreadable reports whether err says only that some history cannot be had for now.
func unreadable(err error) bool {
	return segment.IsDamage(err) || errors.Is(err, remote.ErrBucket) || errors.Is(err, pruned.Err)
}

// A scan reads a log from a point on, and works out the later points.
type scan struct {
	*history.Iterator
	prefix int
	latest int64
	// passed counts the bytes of records since the last point, and segment is the one in hand.
	passed  int
	segment uint64
	// reachedAt is the seq of the record at which run returned true.
	reachedAt uint64
}

// startScan begins at p, or for the zero point after the log's first record, whose time
// says only when the log was made. A pruned history's start takes the place of any point before it.
// ok is false if p is not of this history.
func startScan(ctx context.Context, l *history.Log, p point) (_ *scan, ok bool, _ error) {
	start, err := l.Source.Start()
	if err != nil {
		return nil, false, err
	}
	if start.Any() && p.next <= start.Input {
		it := l.Read(ctx, start.Input+1)
		it.Checksum() // which opens its segment, and leaves any error for the scan
		return &scan{Iterator: it, prefix: l.Prefix, latest: start.Latest, segment: it.Progress().Segment}, true, nil
	}
	if p.next == 0 {
		return &scan{Iterator: l.Read(ctx, l.Origin+1), prefix: l.Prefix, latest: math.MinInt64}, true, nil
	}
	it := l.Read(ctx, p.next)
	if crc, ok := it.Checksum(); !ok || crc != p.crc {
		it.Close()
		return nil, false, it.Err()
	}
	return &scan{Iterator: it, prefix: l.Prefix, latest: p.latest, segment: it.Progress().Segment}, true, nil
}

// run reads until a record's time is reached, and then returns true. It gives found a point
// after each span and where each segment begins, and stops if that returns false.
func (s *scan) run(reached func(nanos int64) bool, found func(point) bool) bool {
	for {
		cores.Yield()
		before := s.Progress()
		seq, records := s.NextRun()
		more, inHand := len(records) > 0, s.Progress().Segment
		if s.passed >= spanBytes || s.passed > 0 && inHand != s.segment {
			s.passed = 0
			more = found(point{next: before.Next, latest: s.latest, crc: before.CRC}) && more
		}
		s.segment = inHand
		if !more {
			return false
		}
		for s.passed += len(records); len(records) > 0; seq++ {
			var input []byte
			input, records = segment.Cut(records, s.prefix)
			nanos := record.Nanos(input)
			s.latest = max(s.latest, nanos)
			if reached(nanos) {
				s.reachedAt = seq
				return true
			}
		}
	}
}
