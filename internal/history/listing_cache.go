package history

import (
	"context"
	"math"
	"slices"
	"sync"

	"github.com/daybook/daybook/internal/vfs"
)

// maxHops is how many new segments are found one by one. For more, a listing is cheaper.
const maxHops = 64

// A listingCache spares a reader from listing the archives, which may be tens of thousands.
//
// It is only a hint of where segments begin. The file is then looked for by name, and its
// own header and seal have the last word. Whoever finds that they disagree lists again.
type listingCache struct {
	mu sync.Mutex
	// local is the last listing, and the segments that have been found to follow it. Its
	// elements never change, so they are used without the lock.
	local []Segment
	// live is the live segments as they were when the folder had the stamp.
	live  []Segment
	stamp vfs.Stamp
}

func (c *listingCache) listed() []Segment {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clip(c.local)
}

func (c *listingCache) keepListing(list []Segment) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.local = slices.Clone(list)
}

func (c *listingCache) extendListing(before uint64, successor Copy) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if n := len(c.local); successor.First > before && n > 0 && c.local[n-1].First == before {
		c.local = append(c.local, Segment{First: successor.First, Copies: []Copy{successor}})
	}
}

func (c *listingCache) listLive(source Source) ([]Segment, error) {
	stamp := source.LiveStamp()
	c.mu.Lock()
	live, unchanged := c.live, stamp.Matches(c.stamp)
	c.mu.Unlock()
	if unchanged {
		return live, nil
	}
	live, err := source.ListLive()
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.live, c.stamp = live, stamp
	return live, nil
}

// listedToEnd returns the cached listing with the segments that have been begun since, or
// nil if that takes a new one. Its last segment is live, and has no seal.
func listedToEnd(l *Log) []Segment {
	for range maxHops {
		list := l.cache.listed()
		if len(list) == 0 {
			break
		}
		last, found := l.Segments.probe(list[len(list)-1].First)
		if !found {
			break
		}
		r, err := OpenFile(l, last)
		if err != nil {
			break
		}
		end, sealed, err := r.End()
		r.Close()
		if err == nil && !sealed && last.Place() == Live {
			return list
		}
		if err != nil || !sealed {
			break
		}
		successor, found := l.Segments.probe(end.Next)
		if !found {
			break
		}
		l.cache.extendListing(last.First, successor)
	}
	return nil
}

// listToEnd is [Lister.ListBorn], from the cache if it can be. The copies may then have moved.
func listToEnd(ctx context.Context, l *Log) ([]Segment, error) {
	if list := listedToEnd(l); list != nil {
		return list, nil
	}
	return l.Segments.ListBorn(ctx)
}

// SegmentsFrom returns the segments from the one that holds seq on, each with its copies as they are now. If
// that one is live, they begin sooner, with the newest that is not. It lists the archives only if the cache
// does not know them.
func (l *Log) SegmentsFrom(ctx context.Context, seq uint64) ([]Segment, error) {
	known, err := listToEnd(ctx, l)
	if err != nil {
		return nil, err
	}
	first := max(Locate(known, seq), 0)
	for first > 0 && l.Segments.exists(Copy{First: known[first].First}) {
		first--
	}
	var local []Segment
	for _, s := range known[first:] {
		if copies := l.Segments.Probe(s.First); len(copies) > 0 {
			local = append(local, Segment{First: s.First, Copies: copies})
		}
	}
	return l.Segments.Widen(local, seq, math.MaxInt32)
}

// listedNear returns from the cache the segment that should hold seq, with its nearest copy
// as it is now, and some segments after it. It returns nil if that takes a new listing.
func listedNear(l *Log, seq uint64) []Segment {
	local := l.cache.listed()
	if Locate(local, seq) == len(local)-1 {
		local = listedToEnd(l)
	}
	if len(local) == 0 {
		return nil
	}
	local = local[max(Locate(local, seq), 0):]
	list, err := l.Segments.Widen(local[:min(len(local), listAhead)], seq, listAhead)
	i := Locate(list, seq)
	if err != nil || i < 0 {
		return nil
	}
	list = slices.Clone(list[i:])
	if nearest, found := l.Segments.probe(list[0].First); found {
		list[0].Copies = []Copy{nearest}
	} else if list[0].Copies[0].Place() != Remote {
		return nil
	}
	return list
}
