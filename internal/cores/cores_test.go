package cores

import (
	"testing"
	"time"

	"github.com/daybook/daybook/internal/tests/must"
)

// A rig has a clock that moves only by work, and by the wait that each yield of a thread costs.
type rig struct {
	sharer
	clock, wait, waited time.Duration
	threads, goroutines int
}

func newRig(wait time.Duration) *rig {
	r := &rig{clock: time.Second, wait: wait}
	r.now = func() time.Duration { return r.clock }
	r.yieldThread = func() { r.threads, r.clock, r.waited = r.threads+1, r.clock+r.wait, r.waited+r.wait }
	r.yieldGoroutine = func() { r.goroutines++ }
	return r
}

// work runs for some time in steps of 10 µs, with or without inputs beside it.
func (r *rig) work(total time.Duration, inputs bool) {
	const step = 10 * time.Microsecond
	for range total / step {
		if r.clock += step; inputs {
			r.claim()
		}
		r.yield()
	}
}

func TestBulkWorkYieldsOnceInEachSliceWhileInputsFlow(t *testing.T) {
	r := newRig(0)
	r.work(10*time.Millisecond, true)
	must.Equal(t, "the yields to threads", r.threads, 200)
	must.Equal(t, "the yields to goroutines", r.goroutines, 20)
}

func TestBulkWorkDoesNotYieldWithoutInputs(t *testing.T) {
	r := newRig(0)
	r.work(10*time.Millisecond, false)
	must.Equal(t, "the yields before any input", r.threads, 0)
	r.claim()
	r.work(claimLasts, false)
	yields := r.threads
	r.work(10*time.Millisecond, false)
	must.Equal(t, "the yields after the claim has run out", r.threads-yields, 0)
	must.Equal(t, "whether the cores are claimed", r.claimed(), false)
}

// Bulk work that holds both cores keeps inputs from being committed, so a pause in commits does not mean that none waits.
func TestAClaimOutlastsAPauseInCommits(t *testing.T) {
	r := newRig(0)
	r.claim()
	for range 10 {
		r.clock += 10 * time.Millisecond
		must.Equal(t, "whether the cores are claimed", r.claimed(), true)
	}
}

func TestBulkWorkWaitsAboutAsLongAsItRunsOnABusyHost(t *testing.T) {
	const worked = time.Second
	for _, wait := range []time.Duration{100 * time.Microsecond, 3 * time.Millisecond, 15 * time.Millisecond} {
		r := newRig(wait)
		if r.work(worked, true); (r.waited - worked).Abs() > 2*maxCredit {
			t.Errorf("with yields of %v it waited %v in all, want about %v", wait, r.waited, worked)
		}
	}
}
