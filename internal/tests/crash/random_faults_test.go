package crash

import (
	"context"
	"hash/fnv"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/daybook/daybook/internal/vfs/simfs"
)

// A randomFaults is the schedule and the faults of a storm.
//
// Each file operation takes a while on the clock of [testing/synctest], which moves only
// when every goroutine waits. So operations happen one at a time, in an order that
// comes from the seed. Go still picks among the ready cases of a select, and among
// goroutines that wake at the same instant. So most seeds repeat exactly, and some branch
// into a few runs: repeat one that does not fail at once.
type randomFaults struct {
	disk  *simfs.Disk
	seed  uint64
	began time.Time

	// Each run has only some kinds of fault, so that no kind always hides another.
	// One in failEvery changes fails, and one in misreadEvery reads.
	failEvery, misreadEvery int
	fills, evicts           bool

	mu     sync.Mutex
	pace   map[*simfs.Process]time.Duration
	counts map[string]int
}

func newRandomFaults(disk *simfs.Disk, seed uint64, random *rand.Rand) *randomFaults {
	return &randomFaults{
		disk: disk, seed: seed, began: time.Now(),
		failEvery: []int{0, 60, 300}[random.IntN(3)], misreadEvery: []int{0, 0, 1000}[random.IntN(3)],
		fills: random.IntN(3) == 0, evicts: random.IntN(3) == 0,
		pace: map[*simfs.Process]time.Duration{}, counts: map[string]int{},
	}
}

func (w *randomFaults) count(what string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.counts[what]++
}

// setPace makes some processes so slow that whole segments come and go between two of
// their operations.
func (w *randomFaults) setPace(p *simfs.Process, random *rand.Rand) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pace[p] = []time.Duration{0, time.Millisecond, 30 * time.Millisecond}[random.IntN(3)]
}

func (w *randomFaults) hook(op simfs.Op) simfs.Fault {
	w.mu.Lock()
	stall := w.pace[op.Process]
	w.counts["operations"]++
	w.mu.Unlock()

	// One generator for all would depend on which goroutine got to it first.
	name := fnv.New64a()
	name.Write([]byte(op.String()))
	random := rand.New(rand.NewPCG(w.seed^name.Sum64(), uint64(time.Since(w.began))+uint64(op.Offset)<<40))

	limit := 100 * time.Microsecond
	switch {
	case op.Kind == simfs.Free:
		return simfs.None // the sequencer asks under its mutex, and a wait for that stops the clock
	case op.Kind == simfs.Sync, op.Kind == simfs.SyncDir:
		limit = time.Millisecond
	case random.IntN(10) == 0:
		limit += stall
	}
	time.Sleep(1 + time.Duration(random.Int64N(int64(limit))))

	every := w.misreadEvery
	if op.Kind.Changes() {
		every = w.failEvery
	}
	if every == 0 || random.IntN(every) > 0 {
		return simfs.None
	}
	w.count("failed operations")
	return simfs.Fail
}

// pressure now and then fills the disk for a while, or empties the page cache.
func (w *randomFaults) pressure(ctx context.Context, random *rand.Rand) {
	pause(ctx, random, 100*time.Millisecond)
	if w.evicts {
		w.disk.Evict()
		w.count("evictions")
	}
	if w.fills {
		w.disk.SetFree(random.Int64N(4) * random.Int64N(8<<10))
		w.count("full disks")
		pause(ctx, random, 50*time.Millisecond)
		w.disk.SetFree(1 << 30)
	}
}
