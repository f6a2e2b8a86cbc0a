package tiering

import (
	"sync"
	"sync/atomic"
)

// reserveSegments is the room that is kept for the next segment of each log, and for the
// archive that has to be written before a segment can go.
const reserveSegments = 4

// A reserve estimates how large the next snapshot will be, since a snapshot is the first
// step to making room on a full disk.
//
// The size of the machine's state is known only when it has been written. So the reserve
// assumes that the state has grown by as many bytes as have been logged since, or by more
// if it grew faster than the logs before.
type reserve struct {
	// logged counts the bytes of all records since the snapshot that Open restored.
	logged atomic.Int64

	mu sync.Mutex
	// size is the last snapshot's, which was taken when logged stood at loggedThen.
	size, loggedThen int64
	// rate is the bytes of state for each byte that was logged before that snapshot.
	rate float64
}

// noteSnapshot takes in the size of a new snapshot, and where logged stood when it was taken.
func (r *reserve) noteSnapshot(size, logged int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	// A first snapshot holds the initial state too, and a few records say little.
	const telling = 64 << 10
	if r.size > 0 && logged-r.loggedThen >= telling {
		r.rate = float64(size-r.size) / float64(logged-r.loggedThen)
	}
	r.size, r.loggedThen = size, logged
}

// needs returns the free space under which inputs must be refused, and the higher one under
// which a snapshot is due. The estimate is mostly far too high, and that snapshot corrects it
// before any input is refused.
func (r *reserve) needs(segmentSize int64) (floor, early int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	growth := int64(max(r.rate, 1) * float64(r.logged.Load()-r.loggedThen))
	floor = reserveSegments*segmentSize + r.size + growth
	return floor, floor + growth/2
}
