package store

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"sort"
	"sync"
	"sync/atomic"
)

// This file finds records by time, in a log whose records begin with one. Times may go back,
// but the latest time so far never does, so that is what is indexed and bisected.

// timeSpan is about how many bytes of records lie between two time points. It is the size of
// an archive's block, which is the least that a look-up has to read anyway.
const timeSpan = 512 << 10

// A timePoint says that no record before the seq next has a later time than latest. It holds
// for every history whose running checksum there is crc, however that is cut into files.
type timePoint struct {
	next   uint64
	latest int64
	crc    uint32
}

// A timeCache holds the points that look-ups had to work out because the index lacked them.
type timeCache struct {
	mu     sync.Mutex
	points []timePoint // in order of seq
	// indexChecked says that a writer has looked at every entry of the index.
	indexChecked atomic.Bool
}

func (c *timeCache) add(p timePoint) {
	c.mu.Lock()
	defer c.mu.Unlock()
	i, known := slices.BinarySearchFunc(c.points, p, func(a, b timePoint) int { return cmp.Compare(a.next, b.next) })
	if known {
		c.points[i] = p
	} else {
		c.points = slices.Insert(c.points, i, p)
	}
}

// last returns the last of the leading points that are wanted, or the zero point.
func (c *timeCache) last(wanted func(timePoint) bool) timePoint {
	c.mu.Lock()
	defer c.mu.Unlock()
	if n := sort.Search(len(c.points), func(i int) bool { return !wanted(c.points[i]) }); n > 0 {
		return c.points[n-1]
	}
	return timePoint{}
}

// between returns the points that lie after one seq, and not after another.
func (c *timeCache) between(after, through uint64) []timePoint {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(c.points), func(p timePoint) bool { return p.next <= after || p.next > through })
}

func (c *timeCache) dropThrough(seq uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.points = slices.DeleteFunc(c.points, func(p timePoint) bool { return p.next <= seq })
}

func (l *Log) timeCache() *timeCache {
	if l.Cache == nil {
		return new(timeCache)
	}
	return &l.Cache.times
}

// A timeScan reads a log from a time point on, and works out the later ones.
type timeScan struct {
	*Iterator
	latest int64
	// passed counts the bytes of records since the last point, and segment is the one in hand.
	passed  int
	segment uint64
}

// scanTimes begins at p, or for the zero point after the log's first record, whose time
// says only when the log was made. ok is false if p is not of this history.
func (l *Log) scanTimes(ctx context.Context, p timePoint) (_ *timeScan, ok bool, _ error) {
	if p.next == 0 {
		return &timeScan{Iterator: l.Read(ctx, l.Origin+1), latest: math.MinInt64}, true, nil
	}
	it := l.Read(ctx, p.next)
	if crc, ok := it.Checksum(); !ok || crc != p.crc {
		it.Close()
		return nil, false, it.Err()
	}
	return &timeScan{Iterator: it, latest: p.latest, segment: it.first}, true, nil
}

// run reads until the time of a record has reached some point, which it reports, or until
// found returns false. It gives found a point after each span, and where each segment begins.
func (s *timeScan) run(reached func(nanos int64) bool, found func(timePoint) bool) bool {
	for {
		if len(s.rest) == 0 {
			p := timePoint{next: s.next, latest: s.latest, crc: s.endCRC}
			more := s.fill()
			if s.passed >= timeSpan || s.passed > 0 && s.first != s.segment {
				s.passed = 0
				more = found(p) && more
			}
			s.segment = s.first
			if !more {
				return false
			}
		}
		for s.passed += len(s.rest); len(s.rest) > 0 && s.Next(); {
			nanos := int64(le.Uint64(s.record))
			if s.latest = max(s.latest, nanos); reached(nanos) {
				return true
			}
		}
	}
}

// SearchTime finds the first record, but for the log's very first, whose time has reached
// some point. reached must be true of every time that is later than one that it is true of.
//
// It reads one span of records, or else as many as the index lacks before the record.
func (l *Log) SearchTime(ctx context.Context, reached func(nanos int64) bool) (_ Hit, ok bool, _ error) {
	s, err := l.scanBefore(ctx, reached)
	if err != nil {
		return Hit{}, false, err
	}
	defer s.Close()
	cache := l.timeCache()
	if !s.run(reached, func(p timePoint) bool { cache.add(p); return true }) {
		return Hit{}, false, s.Err()
	}
	return s.hit(), true, nil
}

// scanBefore begins a scan at the last known point that no record before has reached.
func (l *Log) scanBefore(ctx context.Context, reached func(nanos int64) bool) (*timeScan, error) {
	early := func(p timePoint) bool { return !reached(p.latest) }
	index, cache := l.openTimeIndex(), l.timeCache()
	defer index.close()
	// A point that is not of this history is from before a rollback, and is passed over.
	for count := index.search(early); ; {
		p, cached := index.before(count), cache.last(early)
		if cached.next > p.next {
			p = cached
		}
		s, ok, err := l.scanTimes(ctx, p)
		switch {
		case ok || err != nil:
			return s, err
		case p == cached:
			cache.dropThrough(math.MaxUint64)
		default:
			if count, err = l.sharedPoints(ctx, index, count-1); err != nil {
				return nil, err
			}
		}
	}
}

// sharedPoints counts how many of an index's first entries are of this history.
func (l *Log) sharedPoints(ctx context.Context, index *timeIndex, count int) (shared int, err error) {
	shared = sort.Search(count, func(i int) bool {
		s, ok, errScan := l.scanTimes(ctx, index.before(i+1))
		if ok {
			s.Close()
		}
		if !IsDamage(errScan) {
			err = cmp.Or(err, errScan)
		}
		return !ok
	})
	return shared, err
}

// unreadable reports whether err says only that some history cannot be had for now.
func unreadable(err error) bool { return IsDamage(err) || errors.Is(err, ErrBucket) }
