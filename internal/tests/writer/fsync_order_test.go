package writer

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
	"github.com/daybook/daybook/internal/vfs/simfs"
)

// elapse lets simulated time pass, and all that falls due in it happen.
func elapse(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func TestNobodySeesAnythingOfAnInputBeforeItsFsync(t *testing.T) {
	fixture.OnSim(t, func(b *fixture.Sim) {
		j := b.Open()
		fixture.SubmitThrough(j, 2)
		_, release := b.Hold(fixture.InputSync)

		ctx, seen := b.Context(), make(chan string, 10)
		sights := map[string]func(){
			"the answer": func() { must.Get(j.Submit(ctx, fixture.NthInput(3))) },
			"a view":     func() { must.Do(j.View(ctx, func(daybook.Machine, daybook.Position) {})) },
			"a snapshot": func() { must.Get(j.Snapshot(ctx)) },
		}
		go func() { sights["the answer"](); seen <- "the answer" }()
		synctest.Wait()
		for who, r := range map[string]*daybook.Reader{"the writer": j.Reader(), "another process": b.OtherProcess()} {
			sights["an event in "+who] = func() {
				for _, err := range r.FollowEvents(ctx, fixture.EventsThrough(2)+1) {
					must.Do(err)
					return
				}
			}
			sights["the input in "+who] = func() {
				for _, err := range r.FollowInputs(ctx, 3) {
					must.Do(err)
					return
				}
			}
		}
		for what, see := range sights {
			if what != "the answer" {
				go func() { see(); seen <- what }()
			}
		}
		if elapse(time.Minute); len(seen) > 0 {
			b.Errorf("%s was seen before the fsync", <-seen)
		}
		if files := fmt.Sprint(b.Disk.Paths()); strings.Contains(files, ".snap") {
			b.Errorf("a snapshot was begun before the fsync: %s", files)
		}
		release()
		elapse(time.Second)
		must.Equal(b.T, "the sights after the fsync", len(seen), len(sights))
	})
}

func TestTheWritersReaderHasAnInputBeforeAnyoneHasItsEvents(t *testing.T) {
	fixture.OnSim(t, func(b *fixture.Sim) {
		j := b.Open()
		_, release := b.Hold(fixture.Ops(simfs.Write, "events-*.log"))
		pending := must.Get(j.Enqueue(b.Context(), []daybook.Input{{Data: fixture.NthInput(1)}}))
		synctest.Wait()
		if report, err := j.Reader().Check(b.Context(), fixture.ChainDef, daybook.CheckOptions{}); err != nil || report.Inputs != 1 {
			b.Errorf("while the events were being written, check gave %+v, %v", report, err)
		}
		release()
		must.Get(pending.Wait(b.Context()))
	})
}

func TestCallersThatWaitTogetherShareOneFsync(t *testing.T) {
	fixture.OnSim(t, func(b *fixture.Sim) {
		j := b.Open()
		syncs, release := b.Hold(fixture.InputSync)
		var callers sync.WaitGroup
		for range 50 {
			callers.Go(func() { must.Get(j.Submit(b.Context(), []byte("1"))) })
			synctest.Wait()
		}
		release()
		callers.Wait()
		must.Equal(b.T, "the fsyncs for the first caller and the 49 behind it", syncs.Load(), 2)
	})
}

func TestAnInputCostsOneFsyncAndNoneOfTheEventLog(t *testing.T) {
	fixture.OnSim(t, func(b *fixture.Sim) {
		j := b.Open(func(o *daybook.Options) { o.SegmentSize = 1 << 20 })
		var inputs, others atomic.Int64
		b.Disk.SetHook(func(op simfs.Op) simfs.Fault {
			if fixture.InputSync.Matches(op) {
				inputs.Add(1)
			} else if op.Kind == simfs.Sync || op.Kind == simfs.SyncDir {
				others.Add(1)
			}
			return simfs.None
		})
		began := time.Now()
		for n := range uint64(100) {
			must.Get(j.Submit(b.Context(), fixture.NthInput(n+1)))
		}
		must.Equal(b.T, "the fsyncs of the input log", inputs.Load(), 100)
		must.Equal(b.T, "the other fsyncs", others.Load(), 0)
		must.Equal(b.T, "the simulated time spent on timers", time.Since(began), 0)
	})
}

func TestCancellingAfterApplyLeavesTheOutcomeUnknown(t *testing.T) {
	fixture.OnSim(t, func(b *fixture.Sim) {
		j := b.Open()
		_, release := b.Hold(fixture.InputSync)
		ctx, cancel := context.WithTimeout(b.Context(), time.Second)
		defer cancel()
		_, err := j.Submit(ctx, fixture.NthInput(1))
		must.Fail(b.T, err, daybook.ErrUnknownOutcome)
		must.Fail(b.T, err, context.DeadlineExceeded)

		if _, err = j.Submit(ctx, []byte("too late")); errors.Is(err, daybook.ErrUnknownOutcome) || err == nil {
			b.Fatalf("an input that was cancelled beforehand got %v", err)
		}
		release()
		must.Get(j.Submit(b.Context(), fixture.NthInput(2)))
		fixture.WantWhole(b.T, j.Reader(), 2)
	})
}

func TestReadersNeverWrite(t *testing.T) {
	fixture.OnSim(t, func(b *fixture.Sim) {
		j := b.Open()
		fixture.SubmitThrough(j, 200)
		must.Get(j.Snapshot(b.Context()))
		must.Get(j.Archive(b.Context()))
		must.Do(j.Reader().SetCursor(b.Context(), "kafka", 7))
		// A torn tail is what a reader might be tempted to mend.
		b.FailOnce(fixture.Ops(simfs.Write, "input-*.log"))
		_, err := j.Submit(b.Context(), fixture.Filler)
		must.Fail(b.T, err, daybook.ErrStopped)

		b.Disk.SetHook(func(op simfs.Op) simfs.Fault {
			if op.Kind.Changes() && op.Kind != simfs.Sync || op.Kind == simfs.OpenWrite {
				b.Errorf("a reader did %s", op)
			}
			return simfs.None
		})
		defer b.Disk.SetHook(nil)
		r := b.OtherProcess()
		fixture.WantWhole(b.T, r, 200)
		fixture.StatusOf(r)
		must.Get(r.Info(b.Context()))
		must.Get(r.Cursor(b.Context(), "kafka"))
		ctx, cancel := context.WithTimeout(b.Context(), 10*time.Second)
		defer cancel()
		_, err = fixture.Collect(r.FollowEvents(ctx, 1))
		must.Fail(b.T, err, context.DeadlineExceeded)
	})
}
