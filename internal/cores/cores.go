// Package cores shares the processor between inputs, which must not wait, and bulk work such as
// archiving, which can.
//
// Neither scheduler does that by itself. The kernel often wakes a thread on a core that is in use,
// even while another is idle, and leaves it there until its next tick, milliseconds later. Go lets a
// goroutine run for 10 ms, and looks at the network no sooner while all of its threads are busy. So
// bulk work calls [Yield] every tenth of a millisecond or so.
//
// A lower thread priority would be simpler, but is not safe. On a busy host such a thread can go
// without a core for a second, and every input would wait for it at the next garbage collection.
//
// The state is the process's, as the cores are. None of it changes any result.
package cores

import (
	"io"
	"runtime"
	"sync/atomic"
	"time"
)

const (
	// claimLasts is how long after a commit more inputs are expected.
	claimLasts = 250 * time.Millisecond
	// Bulk work gives way to other threads at the first of these intervals. Giving way to other
	// goroutines costs more, as it wakes a thread, and is done at the second.
	threadSlice    = 50 * time.Microsecond
	goroutineSlice = 500 * time.Microsecond
	// longestStep is the most work that is credited between two calls. After longer, it was probably idle.
	longestStep = 2 * time.Millisecond
	maxCredit   = 20 * time.Millisecond
)

var (
	start   = time.Now()
	process = sharer{now: func() time.Duration { return time.Since(start) }, yieldThread: yieldThread, yieldGoroutine: runtime.Gosched}
)

// Claim says that inputs are flowing. A writer calls it with each commit.
func Claim() { process.claim() }

// Spare reports whether bulk work may take a second core. The last free one is kept for inputs.
func Spare() bool { return runtime.GOMAXPROCS(0) > 2 || !process.claimed() }

// Yield lets inputs go first. Without any, it costs about a nanosecond.
func Yield() {
	if process.claimedAt.Load() != 0 {
		process.yield()
	}
}

// Yielding returns a writer that calls [Yield] before each write to w.
func Yielding(w io.Writer) io.Writer { return yielding{w} }

type yielding struct{ w io.Writer }

func (y yielding) Write(p []byte) (int, error) {
	Yield()
	return y.w.Write(p)
}

// A sharer's fields are read and set one by one. If two goroutines overlap, one yield more or less is made.
type sharer struct {
	now                         func() time.Duration
	yieldThread, yieldGoroutine func()

	// claimedAt is 0 once the claim has run out.
	claimedAt duration
	// resumedAt is when the last yield ended, and rescheduledAt the last that let goroutines run.
	resumedAt, rescheduledAt duration
	// credit is how much longer bulk work has run than waited, within maxCredit either way. A yield goes behind all
	// that can run, so without this limit many clients would fill segments faster than they are archived.
	credit duration
}

type duration struct{ nanos atomic.Int64 }

func (d *duration) Load() time.Duration   { return time.Duration(d.nanos.Load()) }
func (d *duration) Store(v time.Duration) { d.nanos.Store(int64(v)) }

func (s *sharer) claim() { s.claimedAt.Store(s.now()) }

func (s *sharer) claimed() bool { return s.claimHolds(s.now()) }

func (s *sharer) claimHolds(now time.Duration) bool {
	at := s.claimedAt.Load()
	if (now - at).Abs() > claimLasts {
		s.claimedAt.nanos.CompareAndSwap(int64(at), 0)
		return false
	}
	return at != 0
}

func (s *sharer) yield() {
	now := s.now()
	worked := (now - s.resumedAt.Load()).Abs()
	if worked < threadSlice || !s.claimHolds(now) {
		return
	}
	s.resumedAt.Store(now)
	credit := min(s.credit.Load()+min(worked, longestStep), maxCredit)
	if s.credit.Store(credit); credit <= 0 {
		return
	}
	if (now - s.rescheduledAt.Load()).Abs() >= goroutineSlice {
		s.rescheduledAt.Store(now)
		s.yieldGoroutine()
	}
	s.yieldThread()
	after := s.now()
	s.resumedAt.Store(after)
	s.credit.Store(max(s.credit.Load()-(after-now), -maxCredit))
}
