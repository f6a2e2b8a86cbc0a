package crash

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/cryptotest"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/codec"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/sweep"
	"github.com/daybook/daybook/internal/vfs"
	"github.com/daybook/daybook/internal/vfs/simfs"
)

// A randomRun is one seeded run: a writer's process with several callers, readers in that
// process and in others, and faults at random, over several boots of one machine.
type randomRun struct {
	t        *testing.T
	disk     *simfs.Disk
	promises *promised
	faults   *randomFaults
}

func TestSimRandomFaultsBesideConcurrentUsersBreakNoPromise(t *testing.T) {
	first, count := uint64(1), sweep.Size[uint64](2, 8)
	switch {
	case sweep.Seed() != 0:
		first, count = sweep.Seed(), 1
	case *soak > 0:
		first, count = rand.Uint64N(1<<40), 1<<40
	}
	total, began := map[string]int{}, time.Now()
	for seed := first; seed < first+count && !t.Failed() && (*soak == 0 || time.Since(began) < *soak); seed++ {
		// A panic or a deadlock ends the test binary, so the seed is in the name too.
		t.Run(fmt.Sprint("seed=", seed), func(sub *testing.T) {
			defer func() {
				if sub.Failed() {
					sub.Logf("to see it again: DAYBOOK_TEST_SEED=%d go test -run %s -count 10 -failfast ./internal/tests/crash", seed, t.Name())
				}
			}()
			for what, n := range runWithRandomFaults(sub, seed).counts {
				total[what] += n
			}
			total["seeds"]++
		})
	}
	t.Log(total)
}

func runWithRandomFaults(t *testing.T, seed uint64) *randomFaults {
	cryptotest.SetGlobalRandom(t, seed) // journal ids, which change the size of archives
	// On one core, and with no collector to interrupt them, goroutines that wake at the
	// same instant nearly always run in the same order.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	s := &randomRun{disk: simfs.New(seed), promises: newPromised()}
	s.promises.share = 100
	if seed%2 == 0 {
		s.promises.bucket = fixture.NewBucket()
		defer func() { s.faults.counts["objects"] = len(s.promises.bucket.Objects) }()
	}
	fixture.InBubble(t, func(t *testing.T) {
		random := rand.New(rand.NewPCG(seed, 0))
		s.t, s.faults = t, newRandomFaults(s.disk, seed, random)
		s.promises.syncsFail = s.faults.failEvery > 0
		for range 3 {
			s.boot(random)
		}
		s.disk.SetHook(nil)
		s.disk.SetFree(1 << 30)
		if err := cmp.Or(restart(s.disk, s.promises), auditRecovered(s.disk, s.promises)); err != nil {
			t.Errorf("once the faults were over: %v", err)
		}
	})
	s.faults.counts["inputs acknowledged"] = len(s.promises.inputs)
	return s.faults
}

// boot runs from power on to a power cut.
func (s *randomRun) boot(random *rand.Rand) {
	s.disk.SetHook(s.faults.hook)
	crew := newWorkers(context.Background(), random)
	crew.repeat(s.writerProcess)
	crew.repeat(func(ctx context.Context, random *rand.Rand) { s.readerProcess(ctx, random, s.followEvents) })
	crew.repeat(func(ctx context.Context, random *rand.Rand) { s.readerProcess(ctx, random, s.followInputs) })
	crew.repeat(func(ctx context.Context, random *rand.Rand) { s.readerProcess(ctx, random, s.inspectOnce) })
	crew.repeat(func(ctx context.Context, random *rand.Rand) { s.readerProcess(ctx, random, s.inspectOnce) })
	crew.repeat(func(ctx context.Context, random *rand.Rand) { s.readerProcess(ctx, random, s.cursorMover("outside")) })
	crew.repeat(s.faults.pressure)

	pause(context.Background(), random, 400*time.Millisecond)
	s.disk.PowerCut(simfs.Loss(random.IntN(4) / 3))
	s.faults.count("power cuts")
	crew.stop()
	if err := auditCrashed(s.disk.Clone(0), s.promises); err != nil && !s.t.Failed() {
		s.t.Errorf("after a power cut: %v", err)
	}
}

// A workers is goroutines that each do one thing over and over, with a seed of their own.
type workers struct {
	ctx    context.Context
	cancel context.CancelFunc
	random *rand.Rand
	wg     sync.WaitGroup
}

func newWorkers(ctx context.Context, random *rand.Rand) *workers {
	c := &workers{random: random}
	c.ctx, c.cancel = context.WithCancel(ctx)
	return c
}

func (c *workers) repeat(do func(context.Context, *rand.Rand)) {
	random := rand.New(rand.NewPCG(c.random.Uint64(), 0))
	c.wg.Go(func() {
		for pause(c.ctx, random, 10*time.Millisecond) {
			do(c.ctx, random)
		}
	})
}

func (c *workers) stop() {
	c.cancel()
	c.wg.Wait()
}

// pause lets up to limit pass on the simulated clock, and reports whether ctx is live.
func pause(ctx context.Context, random *rand.Rand, limit time.Duration) bool {
	select {
	case <-time.After(1 + time.Duration(random.Int64N(int64(limit)))):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// judge fails the test unless err is what an injected fault or a shutdown explains.
// Damage never is.
func (s *randomRun) judge(who string, err error) {
	_, damage := errors.AsType[*daybook.DamageError](err)
	if !damage && !errors.Is(err, errBroken) {
		for _, excuse := range []error{
			nil, simfs.ErrKilled, syscall.EIO, syscall.ENOSPC, context.Canceled, context.DeadlineExceeded,
			daybook.ErrClosed, daybook.ErrLowDisk, daybook.ErrLocked,
		} {
			if errors.Is(err, excuse) {
				return
			}
		}
		// Reports give a file's error as text.
		if text := err.Error(); strings.Contains(text, syscall.EIO.Error()) || strings.Contains(text, simfs.ErrKilled.Error()) {
			return
		} else if s.faults.evicts && (strings.Contains(text, "an earlier failed sync") || strings.Contains(text, "has gone while")) {
			return // pages that a failed sync had lost left the cache between two reads
		}
	}
	if !s.t.Failed() {
		s.t.Errorf("at %v, %s: %v", time.Since(s.faults.began), who, err)
	}
}

func (s *randomRun) writerProcess(ctx context.Context, random *rand.Rand) {
	process := s.disk.Start()
	defer process.Kill()
	archiveCodec := codec.All[random.IntN(len(codec.All))].Name
	if random.IntN(5) == 0 && s.promises.seen().Input > 0 {
		s.judge("rewrite", fixture.ArchiveOnSim(process, daybook.ArchiveOptions{Codec: archiveCodec, Rewrite: true}))
	}
	if random.IntN(2) == 0 {
		defer time.AfterFunc(time.Duration(random.Int64N(int64(200*time.Millisecond))), func() {
			process.Kill()
			s.faults.count("kills")
		}).Stop()
	}

	opts := fixture.SimOptions(process)
	opts.Codec, opts.NoArchive, opts.KeepSnapshots = archiveCodec, false, 1+random.IntN(3)
	opts.SnapshotEvery, opts.SegmentSize = 3+random.Int64N(20), 4096+random.Int64N(3)*1500
	j, err := s.promises.open(context.Background(), opts)
	if s.judge("open", err); err != nil {
		return
	}
	s.faults.count("recoveries")

	crew := newWorkers(ctx, random)
	for range 1 + random.IntN(4) {
		crew.repeat(func(ctx context.Context, random *rand.Rand) {
			ctx, cancel := context.WithTimeout(ctx, time.Duration(random.Int64N(int64(30*time.Millisecond))))
			defer cancel()
			s.judge("submit", s.promises.submit(ctx, j, 1+random.IntN(3)))
		})
	}
	for _, read := range []readerUse{s.followEvents, s.followInputs, s.inspectOnce, s.cursorMover("inside")} {
		crew.repeat(func(ctx context.Context, random *rand.Rand) {
			s.judge("the writer's reader", read(ctx, random, reader{j.Reader(), true}))
		})
	}
	crew.repeat(func(ctx context.Context, random *rand.Rand) {
		if pause(ctx, random, 50*time.Millisecond) {
			s.judge("snapshot", s.promises.takeSnapshot(ctx, j))
		}
	})
	select {
	case <-j.Done():
	case <-ctx.Done():
	case <-time.After(time.Duration(random.Int64N(int64(300 * time.Millisecond)))):
	}
	s.judge("close", s.promises.close(j))
	crew.stop()
}

// A readerUse is one use of a reader.
type readerUse func(context.Context, *rand.Rand, reader) error

func (s *randomRun) readerProcess(ctx context.Context, random *rand.Rand, read readerUse) {
	process, created := s.disk.Start(), s.promises.seen().Input > 0
	defer process.Kill()
	s.faults.setPace(process, random)
	r, err := daybook.OpenReader(fixture.SimDir, vfs.With(daybook.ReadOptions{Connect: s.promises.remote().Connect}, process))
	if errors.Is(err, daybook.ErrNoJournal) && !created {
		return
	}
	if err == nil {
		err = read(ctx, random, reader{Reader: r})
	}
	s.judge("another process", err)
	if open := process.OpenFiles(); open > 0 {
		s.t.Errorf("a reader has left %d files open", open)
	}
}

func (s *randomRun) followEvents(ctx context.Context, random *rand.Rand, r reader) error {
	next := 1 + random.Uint64N(s.promises.seen().Event+5)
	for e, err := range r.FollowEvents(ctx, next) {
		if err == nil && e.Seq != next {
			err = broken("a follower got event %d in the place of %d", e.Seq, next)
		}
		if err == nil {
			err = s.promises.sawEvent(e)
		}
		if next++; err != nil {
			return err
		}
		s.faults.count("records followed")
	}
	return broken("a follower ended without an error")
}

func (s *randomRun) followInputs(ctx context.Context, random *rand.Rand, r reader) error {
	if !r.inWriter && s.promises.syncsFail {
		return nil
	}
	next := 1 + random.Uint64N(s.promises.seen().Input+5)
	for in, err := range r.FollowInputs(ctx, next) {
		if err == nil && in.Seq != next {
			err = broken("a follower got input %d in the place of %d", in.Seq, next)
		}
		if err == nil {
			err = s.promises.sawInput(in)
		}
		if next++; err != nil {
			return err
		}
		s.faults.count("records followed")
	}
	return broken("a follower ended without an error")
}

func (s *randomRun) inspectOnce(ctx context.Context, _ *rand.Rand, r reader) error {
	_, _, err := fixture.Inspect(ctx, r.Reader, true)
	if err == nil {
		s.faults.count("inspections")
	}
	return err
}

// cursorMover sets a cursor to one of the last events that it reads.
func (s *randomRun) cursorMover(name string) readerUse {
	return func(ctx context.Context, random *rand.Rand, r reader) error {
		var last uint64
		for e, err := range r.Events(ctx, max(20, s.promises.seen().Event)-random.Uint64N(20)) {
			if err != nil {
				return err
			}
			last = e.Seq
		}
		if random.IntN(5) == 0 {
			last = noCursor
		}
		err := s.promises.moveCursor(ctx, r.Reader, name, last)
		// Events that a failed sync lost can leave the cache after they were read, and are
		// then missing until the next Open.
		if errors.Is(err, daybook.ErrNoCursor) || errors.Is(err, daybook.ErrPastEnd) && s.faults.evicts && s.promises.syncsFail {
			return nil
		}
		return err
	}
}
