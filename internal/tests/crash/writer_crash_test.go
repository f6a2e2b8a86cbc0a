package crash

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"hash/crc32"
	"path"
	"slices"
	"strings"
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

var soak = flag.Duration("sim.soak", 0, "try every crash in every recovery, and new seeds for this long")

// exhaustive reports whether every crash point is tried, and not a sample of them.
func exhaustive() bool { return sweep.Full() || *soak > 0 }

// sampleRate is the OneIn of a scenario that is sampled at one in n. With -short it is sparser still.
func sampleRate(n int) int {
	switch {
	case exhaustive():
		return 1
	case testing.Short():
		return 4 * n
	}
	return n
}

// simulate runs f on a simulated clock and with seeded ids, so that timers fire only where the
// work sleeps, and each run does the same operations however busy the machine is.
func simulate(t *testing.T, f func()) {
	t.Helper()
	cryptotest.SetGlobalRandom(t, sweep.Seed())
	fixture.InBubble(t, func(*testing.T) { f() })
}

// survivesCrashes stops a scenario's work before each of its changes to the disk.
func survivesCrashes[P simfs.Promises[P]](t *testing.T, s simfs.Scenario[P]) (report simfs.Report) {
	t.Helper()
	var err error
	simulate(t, func() { report, err = s.Crash() })
	if t.Log(report); err != nil {
		t.Fatal(err)
	}
	return report
}

// survivesFaults gives the fault to each operation that picks accepts, one in each run.
func survivesFaults[P simfs.Promises[P]](t *testing.T, s simfs.Scenario[P], fault simfs.Fault, picks func(simfs.Op) bool) {
	t.Helper()
	var report simfs.Report
	var err error
	simulate(t, func() { report, err = s.Fail(fault, picks) })
	if t.Log(report); err != nil {
		t.Fatal(err)
	}
	if report.Points == 0 {
		t.Fatal("no operation was given the fault")
	}
}

// restartScenario puts work through crashes from which a restart is the way back.
func restartScenario(work func(*simfs.Disk, *promised) error) simfs.Scenario[*promised] {
	s := simfs.Scenario[*promised]{
		Disk: simfs.New(0), Promises: newPromised(),
		Work: work, Recover: restart, Audit: auditRecovered,
		Seed: sweep.Seed(), Cuts: 1, Again: 1, OneIn: sampleRate(30), Generalize: kindOfFile,
	}
	switch {
	case *soak > 0:
		s.Cuts, s.Again = 3, -1
	case testing.Short():
		s.Cuts, s.Again = 0, 0
	}
	return s
}

// idleLongEnough is a pause in which a writer appends and syncs a mark.
const idleLongEnough = 150 * time.Millisecond

// wholeLife does a little of everything that writes. It carries on after an error, as
// a service that is restarted would.
func wholeLife(disk *simfs.Disk, p *promised) error {
	ctx := context.Background()
	var errs []error
	note := func(err error) { errs = append(errs, err) }
	session := func(c *codec.Codec, keep int, work func(*daybook.Journal)) {
		opts := fixture.SimOptions(disk.Start())
		opts.Codec, opts.KeepSnapshots = c.Name, keep
		j, err := p.open(ctx, opts)
		if note(err); err == nil {
			work(j)
			note(p.close(j))
		}
	}
	submit := func(j *daybook.Journal, batches ...int) {
		for _, count := range batches {
			note(p.submit(ctx, j, count))
		}
	}

	session(codec.All[0], 2, func(j *daybook.Journal) {
		submit(j, 1, 1, 2, 1, 1, 3)
		note(p.moveCursor(ctx, j.Reader(), "slow", 2))
		note(p.takeSnapshot(ctx, j))
		submit(j, 1)
		time.Sleep(idleLongEnough)
		submit(j, 2)
		note(p.takeSnapshot(ctx, j))
		note(p.archive(ctx, j))
		submit(j, 1)
	})
	for _, c := range codec.All[1:] {
		note(fixture.ArchiveOnSim(disk.Start(), daybook.ArchiveOptions{Codec: c.Name, Rewrite: true, SnapshotShare: p.share}))
	}
	session(codec.All[len(codec.All)-1], 1, func(j *daybook.Journal) {
		submit(j, 1, 8)
		other, err := daybook.OpenReader(fixture.SimDir, vfs.With(daybook.ReadOptions{}, disk.Start()))
		if note(err); err == nil {
			note(p.moveCursor(ctx, other, "slow", j.Durable().Event))
		}
		note(p.takeSnapshot(ctx, j))
		note(p.archive(ctx, j))
		note(p.moveCursor(ctx, j.Reader(), "slow", noCursor))
		submit(j, 6)
	})
	if errors.Join(errs...) == nil {
		note(gzipByHand(disk, p))
	}
	note(fixture.ArchiveOnSim(disk.Start(), daybook.ArchiveOptions{SnapshotShare: p.share}))
	return errors.Join(errs...)
}

// shortLife ends one segment of each log, and archives it.
func shortLife(disk *simfs.Disk, p *promised) error {
	ctx := context.Background()
	j, err := p.open(ctx, fixture.SimOptions(disk.Start()))
	if err != nil {
		return err
	}
	return errors.Join(p.submit(ctx, j, 2), p.submit(ctx, j, 7), p.takeSnapshot(ctx, j), p.archive(ctx, j), p.close(j))
}

// gzipByHand compresses the oldest live input segment as an operator's gzip would, which
// syncs nothing. The archiver must not rely on that copy before it is durable.
func gzipByHand(disk *simfs.Disk, p *promised) error {
	paths := disk.Paths()
	live := paths[slices.IndexFunc(paths, func(name string) bool { return strings.HasPrefix(name, fixture.SimDir+"/input-") })]
	p.update(func() { p.stray = true })
	f, err := disk.Start().Create(path.Join(fixture.SimDir, "archive", path.Base(live)+".gz"))
	if err != nil {
		return err
	}
	_, err = f.WriteAt(fixture.Gzipped([]byte(disk.Files()[live])), 0)
	return errors.Join(err, f.Close())
}

func TestSimCrashAtEveryOperation(t *testing.T) {
	if testing.Short() {
		survivesCrashes(t, restartScenario(shortLife))
		return
	}
	s := restartScenario(wholeLife)
	report := survivesCrashes(t, s)
	requireEverySyncNeeded(t, s, report.Syncs, excusedInWholeLife...)
	requireSyncsNeeded(t, s, syncOfASeal)
}

// failingScenario is for [simfs.Scenario.Fail], which runs the work once for each fault.
func failingScenario() simfs.Scenario[*promised] {
	s := restartScenario(wholeLife)
	s.Promises.syncsFail = true
	if *soak == 0 {
		s.Cuts, s.Again = 0, 0
	}
	return s
}

func changes(op simfs.Op) bool { return op.Kind.Changes() }

// someReads picks one in n of the operations that change nothing. There are so many that only a
// soak run tries them all.
func someReads(n uint32) func(simfs.Op) bool {
	return func(op simfs.Op) bool {
		return !changes(op) && (*soak > 0 || crc32.ChecksumIEEE(fmt.Append(nil, op, op.Offset, sweep.Seed()))%n == 0)
	}
}

func TestSimFailureOfEveryChangeBreaksNoPromise(t *testing.T) {
	s := failingScenario()
	s.OneIn = sampleRate(40)
	survivesFaults(t, s, simfs.Fail, changes)
}

func TestSimReadErrorsBreakNoPromise(t *testing.T) {
	survivesFaults(t, failingScenario(), simfs.Fail, someReads(23))
}
