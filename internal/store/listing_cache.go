package store

import (
	"context"
	"slices"
	"sync"

	"github.com/daybook/daybook/internal/codec"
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

// list is List, and keeps the result in the cache.
func (l *Log) list() ([]Segment, error) {
	list, err := l.List()
	if l.Cache != nil && err == nil {
		c := &l.Cache.listing
		c.mu.Lock()
		defer c.mu.Unlock()
		c.local = slices.Clone(list)
	}
	return list, err
}

// listed returns the cached listing, which must not be changed.
func (l *Log) listed() []Segment {
	if l.Cache == nil {
		return nil
	}
	c := &l.Cache.listing
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clip(c.local)
}

// listLive returns the segments that have a live copy, with only that. It is never out of
// date, and must not be changed.
func (l *Log) listLive() ([]Segment, error) {
	cache, stamp := new(listingCache), vfs.Stamp{}
	if l.Cache != nil {
		cache = &l.Cache.listing
		if dir, err := l.FS.Open(l.Dir); err == nil {
			stamp = vfs.StampOf(dir)
			dir.Close()
		}
	}
	cache.mu.Lock()
	live, unchanged := cache.live, stamp.Matches(cache.stamp)
	cache.mu.Unlock()
	if unchanged {
		return live, nil
	}
	names, err := l.FS.List(l.Dir)
	if err != nil {
		return nil, err
	}
	live = group(l.appendCopies(nil, names, nil))
	cache.mu.Lock()
	defer cache.mu.Unlock()
	cache.live, cache.stamp = live, stamp
	return live, nil
}

func (l *Log) exists(c Copy) bool {
	f, err := l.FS.Open(l.path(c))
	if err == nil {
		f.Close()
	}
	return err == nil
}

// probe looks by name for the nearest local copy of the segment that begins at first.
func (l *Log) probe(first uint64) (_ Copy, found bool) {
	c := Copy{First: first}
	for _, next := range codec.All {
		if l.exists(c) {
			return c, true
		}
		c.Codec = next
	}
	return c, l.exists(c)
}

// probeAll is probe for every local copy, nearest first.
func (l *Log) probeAll(first uint64) []Copy {
	copies := []Copy{{First: first}}
	for _, c := range codec.All {
		copies = append(copies, Copy{First: first, Codec: c})
	}
	return slices.DeleteFunc(copies, func(c Copy) bool { return !l.exists(c) })
}

// listedToEnd returns the cached listing with the segments that have been begun since, or
// nil if that takes a new one. Its last segment is live, and has no seal.
func (l *Log) listedToEnd() []Segment {
	for range maxHops {
		list := l.listed()
		if len(list) == 0 {
			break
		}
		last, found := l.probe(list[len(list)-1].First)
		if !found {
			break
		}
		r, err := l.open(last)
		if err != nil {
			break
		}
		end, sealed, err := r.end()
		r.close()
		if err == nil && !sealed && last.Place() == Live {
			return list
		}
		if err != nil || !sealed || !l.addSuccessor(last.First, end.Next) {
			break
		}
	}
	return nil
}

// addSuccessor adds the segment that begins at next to the cache, if it has a file and the
// last segment there is still the one before it.
func (l *Log) addSuccessor(before, next uint64) (found bool) {
	successor, found := l.probe(next)
	c := &l.Cache.listing
	c.mu.Lock()
	defer c.mu.Unlock()
	if n := len(c.local); found && next > before && n > 0 && c.local[n-1].First == before {
		c.local = append(c.local, Segment{First: next, Copies: []Copy{successor}})
	}
	return found
}

// listToEnd is listBorn, from the cache if it can be. The copies may then have moved.
func (l *Log) listToEnd(ctx context.Context) ([]Segment, error) {
	if list := l.listedToEnd(); list != nil {
		return list, nil
	}
	return l.listBorn(ctx)
}

// listedNear returns from the cache the segment that should hold seq, with its nearest copy
// as it is now, and some segments after it. It returns nil if that takes a new listing.
func (l *Log) listedNear(seq uint64) []Segment {
	local := l.listed()
	if locate(local, seq) == len(local)-1 {
		local = l.listedToEnd()
	}
	if len(local) == 0 {
		return nil
	}
	local = local[max(locate(local, seq), 0):]
	list, err := l.widen(local[:min(len(local), listAhead)], seq, listAhead)
	i := locate(list, seq)
	if err != nil || i < 0 {
		return nil
	}
	list = slices.Clone(list[i:])
	if nearest, found := l.probe(list[0].First); found {
		list[0].Copies = []Copy{nearest}
	} else if list[0].Copies[0].Place() != Remote {
		return nil
	}
	return list
}

// listThrough lists enough to tell which segments follow the live one at first. As a rule
// there is none, which shows without a look at the archives: a log's last segment is live.
func (l *Log) listThrough(first uint64) ([]Segment, error) {
	if list := l.listed(); len(list) > 0 && list[len(list)-1].First == first {
		live, err := l.listLive()
		if err != nil || len(live) > 0 && live[len(live)-1].First == first {
			return live, err
		}
	}
	return l.list()
}
