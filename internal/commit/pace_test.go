package commit

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/daybook/daybook/internal/tests/must"
)

const (
	mebibyte  = 1 << 20
	testLimit = 64 * mebibyte
)

// A race is a caller that could log 100 MiB a second, and a worker that follows it.
type race struct {
	*Pacer
	logged, done, mostBehind int64
	longestWait              time.Duration
}

// run lets the worker report the bytes that it has done ten times a second, and returns what the caller has
// logged in each second on average.
func (r *race) run(length time.Duration, workerRate int64, report func(done, backlog int64)) int64 {
	const call = 100 << 10
	before, began := r.logged, time.Now()
	for reported := began; time.Since(began) < length; time.Sleep(time.Second / 1024) {
		asked := time.Now()
		r.wait(context.Background(), nil)
		r.longestWait = max(r.longestWait, time.Since(asked))
		r.charge(call/2, call/2, call/2/128)
		r.logged += call
		r.mostBehind = max(r.mostBehind, r.logged-r.done)
		if since := time.Since(reported); since >= time.Second/10 && workerRate > 0 {
			done := min(int64(float64(workerRate)*since.Seconds()), r.logged-r.done)
			r.done, reported = r.done+done, time.Now()
			report(done, r.logged-r.done)
		}
	}
	return int64(float64(r.logged-before) / time.Since(began).Seconds())
}

func (r *race) inBytes(done, backlog int64) { r.DidBytes("archive", done, backlog) }

func wantRate(t *testing.T, what string, got int64, mebibytes float64) {
	t.Helper()
	if ratio := float64(got) / mebibyte / mebibytes; ratio < 0.97 || ratio > 1.03 {
		t.Errorf("%s, inputs log %.2f MiB a second, want %g", what, float64(got)/mebibyte, mebibytes)
	}
}

func TestInputsSettleSmoothlyAtTheRateOfAWorker(t *testing.T) {
	for name, report := range map[string]func(r *race, done, backlog int64){
		"in bytes": (*race).inBytes,
		// The events are half of the bytes, so this one is as far behind at twice the backlog.
		"in events": func(r *race, done, backlog int64) { r.DidEvents("kafka", uint64(done/256), uint64(backlog/128)) },
		"on another node": func() func(*race, int64, int64) {
			follower := NewPacer(testLimit)
			return func(r *race, done, backlog int64) {
				follower.DidBytes("archive", done, backlog)
				r.Meet("archive on b", follower.Demand("archive"))
			}
		}(),
	} {
		synctest.Test(t, func(t *testing.T) {
			r := &race{Pacer: NewPacer(testLimit)}
			progress := func(done, backlog int64) { report(r, done, backlog) }
			r.run(10*time.Second, 20*mebibyte, progress)
			wantRate(t, name, r.run(100*time.Second, 20*mebibyte, progress), 20)
			if pace := r.Pace(); r.mostBehind > testLimit || r.longestWait > 10*time.Millisecond || len(pace.Behind) != 1 || pace.Slowed < 80*time.Second {
				t.Errorf("%s: the backlog reached %d, a call waited %v, and the pace is %+v", name, r.mostBehind, r.longestWait, pace)
			}
		})
	}
}

func TestOnlyAWorkerThatIsBehindAndMovingSlowsInputs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &race{Pacer: NewPacer(testLimit)}
		wantRate(t, "beside a worker that keeps up", r.run(5*time.Second, 200*mebibyte, r.inBytes), 100)
		wantRate(t, "beside one that has stopped", r.run(20*time.Second, 0, nil), 100)
		must.Equal(t, "the time that inputs have waited", r.Pace().Slowed, 0)

		r.run(time.Second, 20*mebibyte, r.inBytes)
		wantRate(t, "while it catches up", r.run(5*time.Second, 20*mebibyte, r.inBytes), 15)
		wantRate(t, "just after it has got stuck", r.run(stallAfter-time.Second/10, 0, nil), 15)
		r.run(time.Second/5, 0, nil)
		wantRate(t, "while it is stuck", r.run(5*time.Second, 0, nil), 100)

		r.run(time.Second, 100, r.inBytes)
		wantRate(t, "while it crawls", r.run(10*time.Second, 100, r.inBytes), 1)
		r.Release("archive")
		wantRate(t, "after it has failed", r.run(time.Second, 0, nil), 100)
		must.Equal(t, "the workers that are behind", len(r.Pace().Behind), 0)
	})
}

func TestSlowedCallerHoldsUpNoViewAndCanGiveUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		machine, pacer := new(counter), NewPacer(testLimit)
		s := start(new(slowStore), machine)
		s.opts.Pacer = pacer
		pacer.Meet("archive on b", Demand{BytesPerSecond: 1})
		must.Succeed(t, submit(t.Context(), s, make([]byte, 60*mebibyte))) // a minute's worth, committed in a second

		began, next := time.Now(), make(chan error)
		go func() { next <- submit(t.Context(), s, nil) }()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second/2)
		defer cancel()
		must.Fail(t, submit(ctx, s, nil), context.DeadlineExceeded)
		must.Succeed(t, s.View(t.Context(), func(State) { must.Equal(t, "the inputs applied", machine.inputs, 1) }))
		must.Equal(t, "the time until the view", time.Since(began), time.Second/2)

		must.Succeed(t, <-next)
		must.Equal(t, "the time until the demand had lapsed, and a commit", time.Since(began), stallAfter)
		s.Drain()
	})
}
