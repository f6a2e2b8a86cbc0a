// Package timeindex finds a record by its time, in a log whose records each begin with one.
//
// A record's time may be before that of an earlier record, but the latest time so far never
// goes back. That is what the index holds, at intervals, and what a search bisects. The index
// only saves reading: a search is right without it, and checks each entry against the log.
package timeindex

import (
	"cmp"
	"slices"
	"sort"
	"sync"
	"sync/atomic"

	"github.com/daybook/daybook/internal/wal"
)

// An Index is the index of one log. It caches the points that look-ups had to work out, so one
// should be kept for as long as the log is read. It is safe for concurrent use.
type Index struct {
	files wal.Files
	cache pointCache
	// checked says that an update has looked at every entry of the file.
	checked atomic.Bool
}

// New returns the index that lies beside a log's live files. It does no I/O.
func New(files wal.Files) *Index { return &Index{files: files} }

// spanBytes is about how many bytes of records lie between two time points. It is the size of
// an archive's block, which is the least that a look-up has to read anyway.
const spanBytes = 512 << 10

// A point says that no record before the seq next has a later time than latest. It holds
// for every history whose running checksum there is crc, however that is cut into files.
type point struct {
	next   uint64
	latest int64
	crc    uint32
}

// A pointCache holds the points that look-ups had to work out because the index lacked them.
type pointCache struct {
	mu     sync.Mutex
	points []point // in order of seq
}

func (c *pointCache) add(p point) {
	c.mu.Lock()
	defer c.mu.Unlock()
	i, known := slices.BinarySearchFunc(c.points, p, func(a, b point) int { return cmp.Compare(a.next, b.next) })
	if known {
		c.points[i] = p
	} else {
		c.points = slices.Insert(c.points, i, p)
	}
}

// last returns the last of the leading points that are wanted, or the zero point.
func (c *pointCache) last(wanted func(point) bool) point {
	c.mu.Lock()
	defer c.mu.Unlock()
	if n := sort.Search(len(c.points), func(i int) bool { return !wanted(c.points[i]) }); n > 0 {
		return c.points[n-1]
	}
	return point{}
}

// between returns the points that lie after one seq, and not after another.
func (c *pointCache) between(after, through uint64) []point {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(c.points), func(p point) bool { return p.next <= after || p.next > through })
}

func (c *pointCache) dropThrough(seq uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.points = slices.DeleteFunc(c.points, func(p point) bool { return p.next <= seq })
}
