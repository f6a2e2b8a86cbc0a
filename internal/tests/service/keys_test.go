package service

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/tests/sweep"
	"github.com/daybook/daybook/internal/vfs/simfs"
)

func TestARepeatGetsTheFirstAnswerAndIsNotApplied(t *testing.T) {
	onRig(t, func(r *rig) {
		calls := append(r.variedCalls("k", 8), r.call("last, with no event", inputsOf("quiet")...))
		applied := r.state().Applied
		time.Sleep(time.Hour)
		r.wantRepeats(calls...)
		must.Equal(r, "the inputs applied", r.state().Applied, applied)
		must.Equal(r, "the keys and repeats", fmt.Sprint(r.writer().Keys, r.writer().Repeats), "9 9")
		r.wantReplay()
	})
}

func TestNeitherTheMachineNorAReaderSeesAKey(t *testing.T) {
	onRig(t, func(r *rig) {
		first := must.Get(r.j.SubmitOnce(r.Context(), "secret", []byte("pay")))
		must.Equal(r, "the event", string(first.Events[0].Data), "1: pay")
		r.send("secret too", "a", "b")
		r.wantLog("0s pay", "0s a", "0s b")
		r.snapshot()
		for path, content := range r.sim.Disk.Files() {
			must.Equal(r, "whether "+path+" has a key's text", strings.Contains(content, "secret"), false)
		}
	})
}

func TestAKeyWithOtherInputsIsRefused(t *testing.T) {
	onRig(t, func(r *rig) {
		one, many := r.call("one", inputsOf("ab")...), r.call("many", inputsOf("a", "b", "c")...)
		for key, bodies := range map[string][][]string{
			"one":  {{"ac"}, {""}, {"a", "b"}, {"ab", "ab"}, {"invalid"}, {}},
			"many": {{"a"}, {"a", "b"}, {"a", "b", "d"}, {"a", "b", "c", "d"}, {"ab", "", "c"}, {"c", "b", "a"}},
		} {
			for _, body := range bodies {
				_, err := r.try("ann", key, body...)
				must.Fail(r, err, daybook.ErrKeyReused)
			}
		}
		must.Equal(r, "the inputs", r.j.Durable().Input, 4)
		r.wantRepeats(one, many)
	})
}

func TestEachCallerHasItsOwnKeys(t *testing.T) {
	onRig(t, func(r *rig) {
		for i, scope := range [][2]string{{"", "abc"}, {"a", "bc"}, {"ab", "c"}, {"ann", "abc"}, {"ann", "abc\x00"}} {
			result := must.Get(r.try(scope[0], scope[1], "pay"))[0]
			must.Equal(r, "the seq and whether it is a repeat", fmt.Sprint(result.Seq, result.Repeat), fmt.Sprint(i+1, false))
		}
		_, err := r.j.Recall(r.Context(), "bob", "abc")
		must.Fail(r, err, daybook.ErrUnknownKey)
	})
}

func TestARefusedCallLeavesItsKeyFree(t *testing.T) {
	onRig(t, func(r *rig) {
		_, err := r.j.SubmitOnce(r.Context(), "", nil)
		must.Fail(r, err, daybook.ErrInvalid, "empty")
		_, err = r.try("ann", strings.Repeat("k", 256), "pay")
		must.Fail(r, err, daybook.ErrInvalid, "255")

		key := strings.Repeat("k", 255)
		for _, body := range [][]string{{}, {"pay", "invalid"}, {strings.Repeat("x", maxRecord+1)}, {"pay", "panic"}} {
			_, err = r.try("ann", key, body...)
			must.Fail(r, err, nil)
		}
		r.wantRepeats(r.call(key, inputsOf("pay")...))
		r.wantLog("0s pay")
	})
}

func TestARepeatIsAnsweredThoughItWouldBeRefusedToday(t *testing.T) {
	onRig(t, func(r *rig) {
		c := r.call("k", inputsOf("pay")...)
		r.sim.Disk.SetFree(0)
		_, err := r.try("ann", "new", "pay")
		must.Fail(r, err, daybook.ErrLowDisk)
		r.wantRepeats(c)

		r.sim.Disk.SetFree(1 << 30)
		r.call("new", inputsOf("pay")...)
		r.def.Validate = func([]byte) error { return errors.New("stricter now") }
		r.restart(0)
		r.wantRepeats(c)
	})
}

func TestRepeatsInFlightWaitForTheFirstToBeDurable(t *testing.T) {
	onRig(t, func(r *rig) {
		r.send("earlier", "pay")
		_, release := r.sim.Hold(fixture.InputSync)
		answers := make(chan []daybook.Result, 50)
		for range cap(answers) {
			go func() { answers <- must.Get(r.try("ann", "k", "twice", "pay")) }()
		}
		synctest.Wait()
		must.Equal(r, "the answers before the fsync", len(answers), 0)
		must.Equal(r, "whether a durable key is answered meanwhile", r.send("earlier", "pay")[0].Repeat, true)

		ctx, cancel := context.WithTimeout(r.Context(), time.Millisecond)
		defer cancel()
		_, err := r.j.Recall(ctx, "ann", "k")
		must.Fail(r, err, daybook.ErrUnknownOutcome)

		release()
		firsts := 0
		for range cap(answers) {
			answer := <-answers
			if !answer[0].Repeat {
				firsts++
			}
			wantAnswer(r, asRepeat(answer), must.Get(r.j.Recall(r.Context(), "ann", "k")))
		}
		must.Equal(r, "the first answers", firsts, 1)
		must.Equal(r, "the inputs", r.j.Durable().Input, 3)
	})
}

func TestARepeatIsNotAcknowledgedIfTheFirstFsyncFails(t *testing.T) {
	onRig(t, func(r *rig) {
		r.send("earlier", "pay")
		fail := make(chan struct{})
		r.sim.On(fixture.InputSync, func(int64) simfs.Fault { <-fail; return simfs.Fail })
		errs := make(chan error)
		for range 2 {
			go func() { _, err := r.try("ann", "k", "pay"); errs <- err }()
		}
		synctest.Wait()
		close(fail)
		must.Fail(r, <-errs, daybook.ErrUnknownOutcome)
		must.Fail(r, <-errs, daybook.ErrUnknownOutcome)
		_, err := r.try("ann", "k", "pay")
		must.Fail(r, err, daybook.ErrStopped)
	})
}

func TestManyGoroutinesApplyEachKeyOnceWhileSnapshotsAreTaken(t *testing.T) {
	onRig(t, func(r *rig) {
		const keys = 100
		var firsts atomic.Int64
		var all sync.WaitGroup
		for g := range 6 {
			all.Go(func() {
				for i := range keys {
					key := fmt.Sprint((i + g/2*31) % keys)
					result := must.Get(r.try("", key, key))[0]
					if !result.Repeat {
						firsts.Add(1)
					}
					if got, want := string(result.Events[0].Data), fmt.Sprintf("%d: %s", result.Seq, key); got != want {
						r.Errorf("got %q, want %q", got, want)
					}
					if i%40 == g {
						r.snapshot()
					}
				}
			})
		}
		all.Wait()
		must.Equal(r, "the first answers", firsts.Load(), keys)
		r.kill()
		must.Equal(r, "the keys after a kill", r.writer().Keys, keys)
	})
}

func TestTheWindowKeepsTheNewestKeys(t *testing.T) {
	onRig(t, func(r *rig) {
		calls := r.variedCalls("k", 8)
		check := func(kept int) {
			r.Helper()
			r.wantForgotten(calls[:len(calls)-kept]...)
			r.wantRepeats(calls[len(calls)-kept:]...)
			must.Equal(r, "the keys", r.writer().Keys, kept)
		}
		check(5)
		r.kill()
		check(5)
		r.opts.KeyWindow = 3
		r.restart(0)
		check(3)

		// A larger window has what the snapshot had, and then grows.
		r.opts.KeyWindow = 100
		r.restart(0)
		calls = append(calls, r.variedCalls("later", 4)...)
		check(9)
		r.wantRepeats(r.call("k0", inputsOf("a forgotten key is a new one")...))
	}, func(r *rig) { r.opts.KeyWindow = 5 })
}

func TestAWriterWithNoWindowSetKeepsALargerOne(t *testing.T) {
	sweep.OnlyInFull(t)
	const senders, each = 1024, 1025
	onRig(t, func(r *rig) {
		first := r.send("first", "a")
		var sending sync.WaitGroup
		for s := range senders {
			sending.Go(func() {
				for i := range each {
					must.Get(r.try("", fmt.Sprint(s, " ", i), "a"))
				}
			})
		}
		sending.Wait()
		r.opts.KeyWindow = 0
		r.restart(0)
		must.Equal(r, "the window", r.writer().KeyWindow, senders*each+1)
		wantAnswer(r, r.send("first", "a"), asRepeat(first))
	}, largeSegments, func(r *rig) { r.opts.KeyWindow, r.opts.SnapshotEvery, r.opts.NoArchive = 2<<20, -1, true })
}

func TestTheWindowIsAMillionKeysUnlessSet(t *testing.T) {
	onRig(t, func(r *rig) {
		must.Equal(r, "the window", r.writer().KeyWindow, 1<<20)
		for _, size := range []int{-1, 1<<30 + 1} {
			_, err := daybook.Open(r.Context(), t.TempDir(), agendaDef, daybook.Options{KeyWindow: size})
			must.Fail(r, err, nil, "the window is from 1 to")
		}
	})
}

// A repeat reads old history, which takes file descriptors and megabytes of buffers.
func TestOnlyAFewRepeatsReadHistoryAtOnce(t *testing.T) {
	onRig(t, func(r *rig) {
		calls := r.variedCalls("k", 60)
		r.snapshot()
		must.Get(r.j.Archive(r.Context()))
		r.wantRepeats(calls[0])
		readers, release := r.sim.Hold(fixture.Ops(simfs.Open, "archive/input-*"))
		var all sync.WaitGroup
		for range 100 {
			all.Go(func() { must.Get(r.j.SubmitRequest(r.Context(), calls[0].Request)) })
		}
		synctest.Wait()
		reading := readers.Load()
		r.call("new", inputsOf("is not held up")...)
		release()
		all.Wait()
		must.Equal(r, "the repeats that read at once", reading, 8)
	})
}

func TestRepeatsAllOverALiveSegmentScanItOnce(t *testing.T) {
	onRig(t, func(r *rig) {
		const size, count = 16 << 10, 750
		var calls []call
		for i := range count {
			calls = append(calls, r.call(fmt.Sprint(i), inputsOf("quiet "+strings.Repeat("x", size))...))
		}
		var read atomic.Int64
		r.sim.Disk.SetHook(func(op simfs.Op) simfs.Fault {
			if fixture.Ops(simfs.Read, "input-*").Matches(op) {
				read.Add(int64(op.Length))
			}
			return simfs.None
		})
		// Going backwards, no look-up can continue from where the one before has ended.
		lookups := int64(0)
		for i := count - 1; i >= 0; i -= 25 {
			must.Get(r.j.Recall(r.Context(), "ann", calls[i].Key))
			lookups++
		}
		if limit := size*count + lookups<<20; read.Load() > limit {
			r.Errorf("%d look-ups have read %d bytes of a segment of %d, want at most %d", lookups, read.Load(), size*count, limit)
		}
	}, largeSegments)
}
