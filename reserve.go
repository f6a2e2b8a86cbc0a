package daybook

import (
	"fmt"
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
	// low says that the last look at the disk refused an input.
	low atomic.Bool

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

// estimate returns the size of the last snapshot, and how much the next may have grown.
func (r *reserve) estimate() (size, growth int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.size, int64(max(r.rate, 1) * float64(r.logged.Load()-r.loggedThen))
}

// checkRoom refuses inputs below the floor of free disk, and asks for the snapshot
// that lets the archiver make room.
func (k *keeper) checkRoom() error {
	if k.opts.MinFree < 0 {
		return nil
	}
	free, err := k.folder.fs.Free(k.folder.dir)
	if err != nil {
		return err
	}
	floor, margin := k.opts.MinFree, int64(0)
	if floor == 0 {
		size, growth := k.reserve.estimate()
		floor = reserveSegments*k.opts.SegmentSize + size + growth
		// The estimate is mostly far too high. A snapshot corrects it before any input is refused.
		margin = growth / 2
	}
	if free < floor || free < floor+margin && len(k.snapshotting) == 0 {
		k.snapshots.suggest()
	}
	if free >= floor {
		if k.reserve.low.CompareAndSwap(true, false) {
			k.opts.Logger.Info("the disk has room again, so inputs are taken", "free_bytes", free)
		}
		return nil
	}
	if k.reserve.low.CompareAndSwap(false, true) {
		k.opts.Logger.Warn("the disk is nearly full, so inputs are refused", "free_bytes", free, "min_free", floor)
	}
	return fmt.Errorf("%w: %s has %d bytes free, and inputs wait for %d", ErrLowDisk, k.folder.dir, free, floor)
}
