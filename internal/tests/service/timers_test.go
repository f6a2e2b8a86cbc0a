package service

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
)

func noClock(r *rig) { r.opts.NoClock = true }

// sleep returns once whatever was due by then has happened.
func sleep(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func TestTimersFireOnTimeOnceAndInOrder(t *testing.T) {
	onRig(t, func(r *rig) {
		r.send("", "in 1h late", "in 1h later")
		sleep(100 * time.Millisecond)
		r.send("", "in 5ms invalid") // earlier than the clock means to wake, and Validate is not asked
		must.Equal(r, "the next timer", r.writer().NextTimer.Sub(r.began), 105*time.Millisecond)
		sleep(5*time.Millisecond - 1)
		must.Equal(r, "the inputs just before it", r.j.Durable().Input, 3)
		sleep(1)
		must.Equal(r, "the inputs at its time", r.j.Durable().Input, 4)

		sleep(time.Until(r.began.Add(time.Hour)))
		must.Equal(r, "the inputs after an hour", r.j.Durable().Input, 6)
		must.Equal(r, "the timers fired, and whether none is left", fmt.Sprint(r.writer().TimersFired, r.writer().NextTimer.IsZero()), "3 true")
		r.kill()
		sleep(time.Minute)
		r.wantLog("0s in 1h late", "0s in 1h later", "100ms in 5ms invalid", "105ms invalid", "1h0m0s late", "1h0m0s later")
		r.wantReplay()
	})
}

func TestOverdueTimersFireAtOpenBeforeAnyViewOrInput(t *testing.T) {
	onRig(t, func(r *rig) {
		r.send("", "in 2m b", "in 1m a", "in 2h c")
		r.restart(time.Hour)
		must.Equal(r, "the timers that the first view sees", len(r.state().Timers), 1)
		r.send("", "pay")
		r.wantLog("0s in 2m b", "0s in 1m a", "0s in 2h c", "1m0s a", "2m0s b", "1h0m0s pay")
	})
}

func TestATimerInThePastHasTheTimeOfTheInputBefore(t *testing.T) {
	onRig(t, func(r *rig) {
		sleep(time.Minute)
		r.send("", "in -1h a", "in -2h b")
		r.opts.NoClock = false
		r.restart(time.Hour)
		r.state()
		r.wantLog("1m0s in -1h a", "1m0s a", "1m0s in -2h b", "1m0s b")
	}, noClock)
}

func TestTimersComeBeforeLaterInputsThatBringTheirOwnTimes(t *testing.T) {
	onRig(t, func(r *rig) {
		at := func(seconds time.Duration, text string) daybook.Input {
			return timed(r.began.Add(seconds*time.Second), text)
		}
		results := must.Get(r.j.SubmitBatch(r.Context(), []daybook.Input{
			at(0, "in 2s a"), at(0, "in 3s b"), at(0, "in 9s c"), at(1, "early"), at(2, "twice"), at(5, "late"),
		}))
		must.Equal(r, "the answer, which leaves the timers out", summary(results[3:]), "[4: early false][first of two false][8: late false]")
		must.Equal(r, "the last seq", results[5].Seq, 8)
		pending := must.Get(r.j.Enqueue(r.Context(), []daybook.Input{at(10, "last")}))
		must.Equal(r, "the end", must.Get(pending.Wait(r.Context())).Input, 10)
		r.wantLog("0s in 2s a", "0s in 3s b", "0s in 9s c", "1s early", "2s a", "2s twice", "3s b", "5s late", "9s c", "10s last")
		must.Equal(r, "the timers fired", r.writer().TimersFired, 3)
	})
}

func TestWithNoClockOnlyInputsFireTimers(t *testing.T) {
	onRig(t, func(r *rig) {
		r.send("", "in 1s a")
		sleep(time.Minute)
		r.restart(time.Minute)
		sleep(time.Minute)
		r.wantLog("0s in 1s a")
		r.send("", "pay")
		r.wantLog("0s in 1s a", "1s a", "3m0s pay")
	}, noClock)
}

func TestCopyingTheInputsGivesTheSameEvents(t *testing.T) {
	var inputs []daybook.Input
	var events []string
	onRig(t, func(r *rig) {
		r.send("k", "in 1s ring", "in 1s ring", "in 1s in 1s chained", "in -1s past", "ring")
		sleep(time.Second)
		r.send("", "ring", "in 1s a")
		r.restart(time.Hour)
		r.send("", "last")
		for in, err := range r.j.Reader().Inputs(r.Context(), 1) {
			must.Do(err)
			inputs = append(inputs, timed(in.Time, string(in.Data)))
		}
		events = must.Get(fixture.Collect(r.j.Reader().Events(r.Context(), 1)))
	})
	must.Equal(t, "the inputs", len(inputs), 14)
	for _, clock := range []bool{false, true} {
		for _, size := range []int{1, 2, 3, len(inputs)} {
			onRig(t, func(r *rig) {
				for batch := range slices.Chunk(inputs, size) {
					must.Get(r.j.SubmitBatch(r.Context(), batch))
					if sleep(2 * time.Second); !clock {
						r.restart(0)
					}
				}
				copied := must.Get(fixture.Collect(r.j.Reader().Events(r.Context(), 1)))
				must.Equal(r, fmt.Sprintf("the copy in batches of %d", size), fmt.Sprint(copied), fmt.Sprint(events))
			}, func(r *rig) { r.opts.NoClock = !clock; time.Sleep(24 * time.Hour) })
		}
	}
}

func TestAnImportHoldsBackOnlyTimersThatAreOverdue(t *testing.T) {
	onRig(t, func(r *rig) {
		submit := func(ago time.Duration, text string) {
			must.Get(r.j.SubmitBatch(r.Context(), []daybook.Input{timed(time.Now().Add(-ago), text)}))
			sleep(10 * time.Second)
		}
		submit(time.Hour, "in 1h5s future")
		must.Equal(r, "the inputs once a timer that lay ahead is due", r.j.Durable().Input, 2)
		submit(30*time.Second, "in 1s recent")
		must.Equal(r, "the inputs after one that is under a minute old", r.j.Durable().Input, 4)
		submit(time.Hour, "in 1s old")
		must.Equal(r, "the inputs during an import", r.j.Durable().Input, 5)
		r.send("", "in 1s live")
		sleep(time.Second)
		must.Equal(r, "the inputs once a stamped one has come", r.j.Durable().Input, 8)
	})
}

func TestATimerWaitsForDiskSpaceAndNoInputPassesIt(t *testing.T) {
	onRig(t, func(r *rig) {
		r.send("", "in 1s a")
		r.sim.Disk.SetFree(0)
		sleep(time.Minute)
		must.Equal(r, "whether the status says why", r.writer().Refusing != "", true)
		must.Equal(r, "the overdue timer", r.writer().NextTimer.Sub(r.began), time.Second)
		r.wantLog("0s in 1s a")
		r.sim.Disk.SetFree(1 << 30)
		sleep(100 * time.Millisecond)
		r.wantLog("0s in 1s a", "1s a")
	})
}

// A clockwork is a machine whose timers are a function of how many inputs it has had. Its state is not kept.
type clockwork struct {
	fixture.Stateless
	applied int
	timer   func(applied int) (time.Time, string)
}

func (c *clockwork) Apply(daybook.Input, func([]byte)) { c.applied++ }
func (c *clockwork) NextTimer() time.Time              { at, _ := c.timer(c.applied); return at }
func (c *clockwork) TimerInput() []byte                { _, input := c.timer(c.applied); return []byte(input) }

// withTimers gives a rig a clockwork.
func withTimers(timer func(began time.Time, applied int) (time.Time, string)) func(*rig) {
	return func(r *rig) {
		largeSegments(r)
		r.def.New = func([]byte) (daybook.Machine, error) {
			return &clockwork{timer: func(applied int) (time.Time, string) { return timer(r.began, applied) }}, nil
		}
	}
}

// ticking has a timer of 1 KiB for each second.
var ticking = withTimers(func(began time.Time, applied int) (time.Time, string) {
	return began.Add(time.Duration(applied+1) * time.Second), filler[:1<<10]
})

func TestCatchingUpAfterALongDowntimeTakesBoundedMemory(t *testing.T) {
	largest := 0
	onRig(t, func(r *rig) {
		r.restart(4 * time.Hour)
		must.Do(r.j.View(r.Context(), func(_ daybook.Machine, at daybook.Position) { must.Equal(r, "the timers", at.Input, 4*3600) }))
		must.Do(r.j.Close())
		if largest<<10 > 5<<20 {
			r.Errorf("one commit had %d KiB", largest)
		}
	}, ticking, func(r *rig) { r.opts.Observer.Commit = func(c daybook.Commit) { largest = max(largest, c.Inputs) } })
}

func TestCloseDoesNotWaitForAllOverdueTimers(t *testing.T) {
	onRig(t, func(r *rig) {
		must.Do(r.j.Close())
		time.Sleep(24 * time.Hour)
		var release func()
		r.opts.Observer.Commit = func(daybook.Commit) { release() }
		gate := make(chan struct{})
		release = func() { <-gate }
		r.open()
		synctest.Wait()
		closed := make(chan error)
		go func() { closed <- r.j.Close() }()
		synctest.Wait()
		close(gate)
		must.Succeed(r, <-closed)
		if fired := r.j.Durable().Input; fired == 0 || fired > 10_000 {
			r.Errorf("%d timers have fired, want those of a few commits", fired)
		}
	}, ticking)
}

func TestALoopOfTimersStopsTheJournalAndLogsNothing(t *testing.T) {
	for name, loop := range map[string]struct {
		timer func(due time.Time, applied int) (time.Time, string)
		says  string
	}{
		"never cleared": {func(due time.Time, _ int) (time.Time, string) { return due, "tick" }, `in a row for the input "tick"`},
		"two in turn":   {func(due time.Time, n int) (time.Time, string) { return due, "ab"[n%2:] }, "do not move on"},
		"a nanosecond on": {func(due time.Time, n int) (time.Time, string) {
			return due.Add(time.Duration(n) - time.Millisecond), "tick"
		}, "do not move on"},
		"ever earlier": {func(due time.Time, n int) (time.Time, string) {
			return due.Add(-time.Duration(n) * time.Hour), "tick"
		}, "do not move on"},
	} {
		t.Run(name, func(t *testing.T) {
			onRig(t, func(r *rig) {
				time.Sleep(time.Second)
				r.send("", "sets the timer")
				for range 2 {
					<-r.j.Done()
					must.Fail(r, r.j.Close(), daybook.ErrTimerLoop, loop.says)
					must.Fail(r, r.j.Err(), daybook.ErrStopped)
					r.wantLog("1s sets the timer")
					r.open()
				}
			}, withTimers(func(began time.Time, applied int) (time.Time, string) {
				if applied == 0 {
					return time.Time{}, ""
				}
				return loop.timer(began.Add(time.Second), applied)
			}))
		})
	}
}

func TestALoopInsideABatchLogsNoneOfIt(t *testing.T) {
	onRig(t, func(r *rig) {
		_, err := r.try("", "k", "sets the timer", "pay")
		must.Fail(r, err, daybook.ErrTimerLoop)
		r.wantLog()
	}, withTimers(func(began time.Time, applied int) (time.Time, string) {
		if applied == 0 {
			return time.Time{}, ""
		}
		return began, "tick"
	}))
}

// As with holds that all end at midnight, and an input that expires whichever is first.
func TestManyEqualTimersThatInputsHaveSetAreNoLoop(t *testing.T) {
	const holds = 3000
	onRig(t, func(r *rig) {
		r.send("", slices.Repeat([]string{"hold"}, holds)...)
		sleep(time.Second)
		must.Succeed(r, r.j.Err())
		must.Equal(r, "the inputs", r.j.Durable().Input, 2*holds)
	}, withTimers(func(began time.Time, applied int) (time.Time, string) {
		if applied >= 2*holds {
			return time.Time{}, ""
		}
		return began.Add(time.Second), "expire"
	}))
}

// This test is on the real clock, since a simulated one stands still while the machine runs.
func TestAMachineThatAlwaysWantsATimerNowIsStopped(t *testing.T) {
	def := agendaDef
	def.New = func([]byte) (daybook.Machine, error) {
		return &clockwork{timer: func(int) (time.Time, string) { return time.Now(), "tick" }}, nil
	}
	opts := fixture.SmallOptions()
	opts.SegmentSize = 1 << 20
	j := must.Get(daybook.Open(t.Context(), t.TempDir(), def, opts))
	defer j.Close()
	must.Eventually(t, "the journal stops or has logged too much", func() bool { return j.Err() != nil || j.Durable().Input > 100_000 })
	must.Fail(t, j.Err(), daybook.ErrTimerLoop, "reads a clock")
}

func TestATimerThatPanicsStopsTheJournalAndIsSaved(t *testing.T) {
	for input, says := range map[string]string{"panic late": "told to late", noInput: "asked for the input", "huge": "too large", "exit": "Goexit"} {
		t.Run(input, func(t *testing.T) {
			onRig(t, func(r *rig) {
				r.send("", "in 1s "+input)
				<-r.j.Done()
				must.Fail(r, r.j.Close(), daybook.ErrStopped, "a timer cannot be skipped", says)
				r.wantLog("0s in 1s " + input)
				failure, _ := errors.AsType[*daybook.PanicError](r.j.Err())
				must.Equal(r, "the saved file", fixture.StatusOf(r.sim.OtherProcess()).Panics[0].File, failure.File)
				if input != noInput {
					must.Equal(r, "the saved input", r.sim.Disk.Files()[r.dir+"/"+failure.File], input)
				}
			})
		})
	}
}
