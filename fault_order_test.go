package daybook_test

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/sweep"
	"github.com/daybook/daybook/internal/vfs"
	"github.com/daybook/daybook/internal/vfs/simfs"
)

// A simBench is a journal on a simulated disk and a simulated clock.
type simBench struct {
	*testing.T
	disk *simfs.Disk
	log  logBook
}

func onSimBench(t *testing.T, test func(*simBench)) {
	t.Helper()
	inBubble(t, func(t *testing.T) { test(&simBench{T: t, disk: simfs.New(sweep.Seed())}) })
}

// open starts a writer's process, which is closed when the test ends, if not sooner.
func (b *simBench) open(changes ...func(*Options)) *Journal {
	opts := simOptions(b.disk.Start())
	opts.Logger = b.log.logger()
	for _, change := range changes {
		change(&opts)
	}
	return openChain(b.T, simDir, opts)
}

func (b *simBench) outsider() *Reader {
	return must(OpenReader(simDir, vfs.With(ReadOptions{}, b.disk.Start())))
}

// An opPattern picks the operations of one kind on the files that a glob matches, from
// the journal's folder.
type opPattern struct {
	kind simfs.Kind
	glob string
}

func (p opPattern) matches(op simfs.Op) bool {
	return op.Kind == p.kind && must(path.Match(p.glob, strings.TrimPrefix(op.Path, simDir+"/")))
}

var inputSync = opPattern{simfs.Sync, "input-*.log"}

// on replaces the disk's hook with one that calls do for the nth match, from 1.
func (b *simBench) on(p opPattern, do func(nth int64) simfs.Fault) (matches *atomic.Int64) {
	matches = new(atomic.Int64)
	b.disk.SetHook(func(op simfs.Op) simfs.Fault {
		if p.matches(op) {
			return do(matches.Add(1))
		}
		return simfs.None
	})
	return matches
}

// hold makes the matches wait until release is called.
func (b *simBench) hold(p opPattern) (matches *atomic.Int64, release func()) {
	gate := make(chan struct{})
	release = sync.OnceFunc(func() { close(gate) })
	b.Cleanup(release)
	return b.on(p, func(int64) simfs.Fault { <-gate; return simfs.None }), release
}

func (b *simBench) failOnce(p opPattern) {
	b.on(p, func(nth int64) simfs.Fault {
		if nth == 1 {
			return simfs.Fail
		}
		return simfs.None
	})
}

// elapse lets simulated time pass, and all that falls due in it happen.
func elapse(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func TestNobodySeesAnythingOfAnInputBeforeItsFsync(t *testing.T) {
	onSimBench(t, func(b *simBench) {
		j := b.open()
		submitThrough(j, 2)
		_, release := b.hold(inputSync)

		ctx, seen := b.Context(), make(chan string, 10)
		sights := map[string]func(){
			"the answer": func() { must(j.Submit(ctx, nthInput(3))) },
			"a view":     func() { check(j.View(ctx, func(Machine, Position) {})) },
			"a snapshot": func() { must(j.Snapshot(ctx)) },
		}
		go func() { sights["the answer"](); seen <- "the answer" }()
		synctest.Wait()
		for who, r := range map[string]*Reader{"the writer": j.Reader(), "another process": b.outsider()} {
			sights["an event in "+who] = func() {
				for _, err := range r.FollowEvents(ctx, eventsThrough(2)+1) {
					check(err)
					return
				}
			}
			sights["the input in "+who] = func() {
				for _, err := range r.FollowInputs(ctx, 3) {
					check(err)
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
		if files := fmt.Sprint(b.disk.Paths()); strings.Contains(files, ".snap") {
			b.Errorf("a snapshot was begun before the fsync: %s", files)
		}
		release()
		elapse(time.Second)
		wantEqual(b.T, "the sights after the fsync", len(seen), len(sights))
	})
}

func TestTheWritersReaderHasAnInputBeforeAnyoneHasItsEvents(t *testing.T) {
	onSimBench(t, func(b *simBench) {
		j := b.open()
		_, release := b.hold(opPattern{simfs.Write, "events-*.log"})
		pending := must(j.Enqueue(b.Context(), []Input{{Data: nthInput(1)}}))
		synctest.Wait()
		if report, err := j.Reader().Check(b.Context(), chainDef, CheckOptions{}); err != nil || report.Inputs != 1 {
			b.Errorf("while the events were being written, check gave %+v, %v", report, err)
		}
		release()
		must(pending.Wait(b.Context()))
	})
}

func TestCallersThatWaitTogetherShareOneFsync(t *testing.T) {
	onSimBench(t, func(b *simBench) {
		j := b.open()
		syncs, release := b.hold(inputSync)
		var callers sync.WaitGroup
		for range 50 {
			callers.Go(func() { must(j.Submit(b.Context(), []byte("1"))) })
			synctest.Wait()
		}
		release()
		callers.Wait()
		wantEqual(b.T, "the fsyncs for the first caller and the 49 behind it", syncs.Load(), 2)
	})
}

func TestAnInputCostsOneFsyncAndNoneOfTheEventLog(t *testing.T) {
	onSimBench(t, func(b *simBench) {
		j := b.open(func(o *Options) { o.SegmentSize = 1 << 20 })
		var inputs, others atomic.Int64
		b.disk.SetHook(func(op simfs.Op) simfs.Fault {
			if inputSync.matches(op) {
				inputs.Add(1)
			} else if op.Kind == simfs.Sync || op.Kind == simfs.SyncDir {
				others.Add(1)
			}
			return simfs.None
		})
		began := time.Now()
		for n := range uint64(100) {
			must(j.Submit(b.Context(), nthInput(n+1)))
		}
		wantEqual(b.T, "the fsyncs of the input log", inputs.Load(), 100)
		wantEqual(b.T, "the other fsyncs", others.Load(), 0)
		wantEqual(b.T, "the simulated time spent on timers", time.Since(began), 0)
	})
}

func TestCancellingAfterApplyLeavesTheOutcomeUnknown(t *testing.T) {
	onSimBench(t, func(b *simBench) {
		j := b.open()
		_, release := b.hold(inputSync)
		ctx, cancel := context.WithTimeout(b.Context(), time.Second)
		defer cancel()
		_, err := j.Submit(ctx, nthInput(1))
		wantError(b.T, err, ErrUnknownOutcome)
		wantError(b.T, err, context.DeadlineExceeded)

		if _, err = j.Submit(ctx, []byte("too late")); errors.Is(err, ErrUnknownOutcome) || err == nil {
			b.Fatalf("an input that was cancelled beforehand got %v", err)
		}
		release()
		must(j.Submit(b.Context(), nthInput(2)))
		wantWhole(b.T, j.Reader(), 2)
	})
}

func TestReadersNeverWrite(t *testing.T) {
	onSimBench(t, func(b *simBench) {
		j := b.open()
		submitThrough(j, 200)
		must(j.Snapshot(b.Context()))
		must(j.Archive(b.Context()))
		check(j.Reader().SetCursor(b.Context(), "kafka", 7))
		// A torn tail is what a reader might be tempted to mend.
		b.failOnce(opPattern{simfs.Write, "input-*.log"})
		_, err := j.Submit(b.Context(), simFiller)
		wantError(b.T, err, ErrStopped)

		b.disk.SetHook(func(op simfs.Op) simfs.Fault {
			if op.Kind.Changes() && op.Kind != simfs.Sync || op.Kind == simfs.OpenWrite {
				b.Errorf("a reader did %s", op)
			}
			return simfs.None
		})
		defer b.disk.SetHook(nil)
		r := b.outsider()
		wantWhole(b.T, r, 200)
		statusOf(r)
		must(r.Info(b.Context()))
		must(r.Cursor(b.Context(), "kafka"))
		ctx, cancel := context.WithTimeout(b.Context(), 10*time.Second)
		defer cancel()
		_, err = collect(r.FollowEvents(ctx, 1))
		wantError(b.T, err, context.DeadlineExceeded)
	})
}
