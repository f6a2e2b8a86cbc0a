package service

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/vfs/simfs"
)

// fails sends a call that the machine must fail on, and waits for any rebuild that takes no time.
func (r *rig) fails(caller string, texts ...string) *daybook.PanicError {
	r.Helper()
	_, err := r.try(caller, "", texts...)
	failure, ok := errors.AsType[*daybook.PanicError](err)
	if !ok || errors.Is(err, daybook.ErrStopped) || errors.Is(err, daybook.ErrUnknownOutcome) {
		r.Fatalf("got the error %v, want a refusal for a panic", err)
	}
	synctest.Wait()
	return failure
}

// rebuilds counts the machines that are made after Open, and makes each take some time.
type rebuilds struct {
	takes time.Duration
	made  atomic.Int64
}

func (b *rebuilds) watch(r *rig) {
	r.def.New = func(setup []byte) (daybook.Machine, error) {
		if r.j != nil {
			b.made.Add(1)
			time.Sleep(b.takes)
		}
		return agendaDef.New(setup)
	}
}

func TestAnInputThatPanicsIsRefusedAndSavedAndTheJournalGoesOn(t *testing.T) {
	var machines rebuilds
	onRig(t, func(r *rig) {
		r.send("", "a", "b")
		r.snapshot()
		r.send("", "in 1s ring")
		failure := r.fails("ann", "is not logged either", "panic now")
		must.Equal(r, "the error's input", string(failure.Input.Data), "panic now")
		must.Fail(r, failure, nil, "told to now", "agenda).Apply", failure.File)
		must.Equal(r, "whether the stack is apart from the reason", strings.Contains(failure.Stack, "agenda).Apply") && !strings.Contains(failure.Reason, "\n"), true)
		must.Equal(r, "whether only the inputs after the snapshot were replayed", r.sim.Log.Has("replayed=1 "), true)

		files := r.sim.Disk.Files()
		must.Equal(r, "the saved input", files[r.dir+"/"+failure.File], "panic now")
		report := files[r.dir+"/"+strings.TrimSuffix(failure.File, ".input")+".txt"]
		must.Equal(r, "whether the report has the caller and the stack", strings.Contains(report, `"ann"`) && strings.Contains(report, failure.Stack), true)
		saved := fixture.StatusOf(r.sim.OtherProcess()).Panics
		must.Equal(r, "the status", fmt.Sprint(saved), fmt.Sprint([]daybook.SavedPanic{{File: failure.File, Time: r.began.UTC(), Reason: failure.Reason}}))

		for range 10 {
			again := r.fails("bob", "pay", "panic now")
			must.Equal(r, "whether the same bytes are refused as a repeat", again.Repeat && again.File == failure.File && again.Stack == failure.Stack, true)
		}
		must.Equal(r, "the rebuilds and the panics", fmt.Sprint(machines.made.Load(), r.writer().Panics), "1 1")

		must.Equal(r, "the next answer", summary(must.Get(r.try("bob", "", "c"))), "[4: c false]")
		sleep(time.Second)
		r.wantLog("0s a", "0s b", "0s in 1s ring", "0s c", "1s ring")
		r.wantReplay()
		r.restart(0)
		must.Equal(r, "whether a restart tries those bytes again", r.fails("ann", "panic now").Repeat, false)
	}, machines.watch)
}

func TestEveryWayToFailOnAnInputIsSurvived(t *testing.T) {
	for input, says := range map[string]string{
		"huge": "too large", "unreadable": "cannot validate that", "in 1s " + noTime: "asked for the time", "exit": "Goexit",
	} {
		t.Run(input, func(t *testing.T) {
			onRig(t, func(r *rig) {
				r.send("", "a")
				var first sync.WaitGroup
				first.Go(func() { _, _ = r.try("", "", input) }) // a Goexit ends the caller's goroutine
				first.Wait()
				failure := r.fails("", input)
				must.Fail(r, failure, nil, "the same input came before", says)
				must.Equal(r, "whether it matches ErrTooLarge", errors.Is(failure, daybook.ErrTooLarge), input == "huge")
				must.Equal(r, "the saved input", r.sim.Disk.Files()[r.dir+"/"+failure.File], input)
				must.Equal(r, "the next answer", summary(r.send("", "b")), "[2: b false]")
			})
		})
	}
}

func TestATimerThatFailsInsideABatchRefusesOnlyThatBatch(t *testing.T) {
	onRig(t, func(r *rig) {
		must.Fail(r, r.fails("", "in 0s "+noInput, "pay"), nil, "asked for the input")
		r.send("", "", "pay")
		r.wantLog("0s ", "0s pay")
	})
}

func TestWithoutTheOptionAPanicStopsTheJournalAndIsSaved(t *testing.T) {
	onRig(t, func(r *rig) {
		_, err := r.try("", "", "panic")
		must.Fail(r, err, daybook.ErrStopped, "told to", "saved in panics/")
		<-r.j.Done()
		r.kill()
		must.Equal(r, "the saved inputs", len(fixture.StatusOf(r.j.Reader()).Panics), 1)
	}, func(r *rig) { r.opts.SurvivePanics = false })
}

func TestOtherCallsWaitForARebuild(t *testing.T) {
	for name, other := range map[string]func(*rig){
		"an input": func(r *rig) { must.Equal(r, "the answer", summary(r.send("", "b")), "[2: b false]") },
		"a repeat": func(r *rig) { must.Equal(r, "the answer", summary(r.send("k", "in 2m ring")), "[1: in 2m ring true]") },
		"a view":   func(r *rig) { must.Equal(r, "the inputs that the machine has had", r.state().Applied, 1) },
		"a snapshot": func(r *rig) {
			r.snapshot()
			r.wantReplay()
		},
		"Close": func(r *rig) {
			must.Do(r.j.Close())
			must.Equal(r, "the snapshots", len(fixture.StatusOf(r.sim.OtherProcess()).Snapshots), 1)
			must.Get(r.sim.OtherProcess().Check(r.Context(), agendaDef, daybook.CheckOptions{}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			onRig(t, func(r *rig) {
				r.send("k", "in 2m ring")
				_ = r.fails("ann", "panic")
				must.Equal(r, "whether it is rebuilding", r.writer().Rebuilding, true)
				must.Equal(r, "whether the same bytes are refused meanwhile", r.fails("ann", "panic").Repeat, true)
				must.Equal(r, "how long those calls took", time.Since(r.began), 0)

				ctx, cancel := context.WithTimeout(r.Context(), time.Second)
				defer cancel()
				_, err := r.j.Submit(ctx, []byte("impatient"))
				must.Fail(r, err, context.DeadlineExceeded)

				other(r)
				sleep(time.Until(r.began.Add(time.Minute)))
				must.Equal(r, "whether it is still rebuilding", r.writer().Rebuilding, false)
			}, (&rebuilds{takes: time.Minute}).watch)
		})
	}
}

func TestInputsThatWereNotYetDurableSurviveAPanicAfterThem(t *testing.T) {
	onRig(t, func(r *rig) {
		_, release := r.sim.Hold(fixture.InputSync)
		must.Get(r.j.Enqueue(r.Context(), inputsOf("a")))
		synctest.Wait()
		pending := must.Get(r.j.Enqueue(r.Context(), inputsOf("b")))
		_ = r.fails("", "panic")
		release()
		must.Get(pending.Wait(r.Context()))
		must.Equal(r, "the next answer", summary(r.send("", "c")), "[3: c false]")
	})
}

func TestARebuildDoesNotUseASnapshotThatHasDecayed(t *testing.T) {
	onRig(t, func(r *rig) {
		r.send("", "pad")
		r.sim.Disk.SetHook(func(op simfs.Op) simfs.Fault {
			if op.Kind == simfs.Write && strings.Contains(op.Path, "/snapshots/") && op.Length > 64<<10 {
				return simfs.Corrupt
			}
			return simfs.None
		})
		r.snapshot()
		synctest.Wait()
		r.sim.Disk.SetHook(nil)
		r.sim.Disk.Evict()
		_ = r.fails("", "panic")
		must.Equal(r, "whether the state is intact", bytes.Equal(r.state().pad, padding), true)
		must.Equal(r, "whether the snapshot was reported", r.sim.Log.Has("skipped a snapshot"), true)
	})
}

func TestARebuildThatFailsStopsTheJournal(t *testing.T) {
	onRig(t, func(r *rig) {
		r.send("", "a")
		r.sim.On(fixture.Ops(simfs.Read, "input-*"), func(int64) simfs.Fault { return simfs.Fail })
		_ = r.fails("", "panic")
		<-r.j.Done()
		must.Fail(r, r.j.Err(), daybook.ErrStopped, "could not be rebuilt")
		must.Fail(r, r.j.View(r.Context(), nil), daybook.ErrStopped)
		r.kill()
		must.Equal(r, "the next answer", summary(r.send("", "b")), "[2: b false]")
	})
}

func TestACallerIsPausedAfterItsFourthPanicAndForgivenLater(t *testing.T) {
	onRig(t, func(r *rig) {
		c := r.call("k", inputsOf("pay")...)
		for i := range 4 {
			must.Get(r.try("ann", "", "pay"))
			_ = r.fails("ann", fmt.Sprint("panic ", i))
		}
		_, err := r.try("ann", "", "pay")
		paused, ok := errors.AsType[*daybook.PausedError](err)
		must.Equal(r, "whether she is paused for a second", ok && time.Until(paused.Until) == time.Second, true)
		r.wantRepeats(c)
		must.Get(r.try("bob", "", "pay"))
		sleep(time.Second)
		must.Get(r.try("ann", "", "pay"))

		sleep(11 * time.Minute)
		_ = r.fails("ann", "panic again")
		must.Get(r.try("ann", "", "pay"))
	})
}

func TestAStreamOfPanicsCannotKeepTheJournalRebuilding(t *testing.T) {
	const length = 1000 * time.Second
	for _, callers := range []int{1, 3, 40} {
		machines := rebuilds{takes: time.Second}
		onRig(t, func(r *rig) {
			var sent atomic.Int64
			var all sync.WaitGroup
			for i := range 2 * callers {
				all.Go(func() {
					for time.Since(r.began) < length {
						_, err := r.try(fmt.Sprint(i/2), "", fmt.Sprint("panic ", sent.Add(1)))
						if paused, ok := errors.AsType[*daybook.PausedError](err); ok {
							time.Sleep(time.Until(paused.Until))
						}
					}
				})
			}
			for range 10 {
				must.Get(r.try("innocent", "", "pay"))
				time.Sleep(length / 10)
			}
			all.Wait()
			// Nothing can foresee a caller's first panic, and the first three callers get three more.
			if limit := int64(length/10/machines.takes) + int64(callers) + 9; machines.made.Load() > limit {
				r.Errorf("%d callers have caused %d rebuilds of a second in %s, want at most %d", callers, machines.made.Load(), length, limit)
			}
		}, machines.watch)
	}
}

func TestOnlyTheNewestFailedInputsAreSaved(t *testing.T) {
	onRig(t, func(r *rig) {
		var files []string
		for i := range 25 {
			files = append(files, r.fails(fmt.Sprint(i), fmt.Sprint("unreadable ", i)).File)
		}
		saved := fixture.StatusOf(r.sim.OtherProcess()).Panics
		must.Equal(r, "the listed files", fmt.Sprintln(len(saved), saved[0].File, saved[19].File), fmt.Sprintln(20, files[24], files[5]))
		kept := slices.DeleteFunc(r.sim.Disk.Paths(), func(path string) bool { return !strings.Contains(path, "/panics/") })
		must.Equal(r, "the files", len(kept), 40)

		r.removeFiles("/panics/")
		must.Equal(r, "the listed files once they are deleted", len(fixture.StatusOf(r.sim.OtherProcess()).Panics), 0)
	})
}

func TestAPanicIsSurvivedThoughItCannotBeSaved(t *testing.T) {
	onRig(t, func(r *rig) {
		r.sim.FailOnce(fixture.Ops(simfs.Write, "panics/*"))
		must.Equal(r, "the file", r.fails("", "panic").File, "")
		must.Equal(r, "whether that is logged", r.sim.Log.Has("cannot save the input"), true)
		r.send("", "a")
	})
}

// The reason is logged, and is kept in memory for each input that is refused.
func TestAPanicThatQuotesALargeInputHasAShortReason(t *testing.T) {
	onRig(t, func(r *rig) {
		if reason := r.fails("", "panic "+strings.Repeat("é", maxRecord/4)).Reason; len(reason) > 5000 || !strings.HasSuffix(reason, "é…") {
			r.Errorf("the reason has %d bytes, and ends in %q", len(reason), reason[len(reason)-10:])
		}
	})
}
