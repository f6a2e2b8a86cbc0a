package daybook_test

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

	. "github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/codec"
	"github.com/daybook/daybook/internal/vfs"
	"github.com/daybook/daybook/internal/vfs/simfs"
)

var (
	simSeed = flag.Uint64("sim.seed", 0, "run the simulations with this seed alone")
	simSoak = flag.Duration("sim.soak", 0, "try every crash in every recovery, and new seeds for this long")
)

// simScenario puts work through crashes from which a restart is the way back.
func simScenario(work func(*simfs.Disk, *simPromises) error) simfs.Scenario[*simPromises] {
	s := simfs.Scenario[*simPromises]{
		Disk: simfs.New(0), Promises: newSimPromises(),
		Work: work, Recover: restart, Audit: auditRecovered,
		Seed: *simSeed, Cuts: 1, Again: 1,
	}
	switch {
	case *simSoak > 0:
		s.Cuts, s.Again = 3, -1
	case testing.Short():
		s.Cuts, s.Again = 0, 0
	}
	return s
}

// wholeLife does a little of everything that writes. It carries on after an error, as
// a service that is restarted would.
func wholeLife(disk *simfs.Disk, p *simPromises) error {
	ctx := context.Background()
	var errs []error
	note := func(err error) { errs = append(errs, err) }
	session := func(c *codec.Codec, keep int, work func(*Journal)) {
		opts := simOptions(disk.Start())
		opts.Codec, opts.KeepSnapshots = c.Name, keep
		j, err := p.open(ctx, opts)
		if note(err); err == nil {
			work(j)
			note(p.close(j))
		}
	}
	submit := func(j *Journal, batches ...int) {
		for _, count := range batches {
			note(p.submit(ctx, j, count))
		}
	}

	session(codec.All[0], 2, func(j *Journal) {
		submit(j, 1, 1, 2, 1, 1, 3)
		note(p.moveCursor(ctx, j.Reader(), "slow", 2))
		note(p.takeSnapshot(ctx, j))
		submit(j, 1, 2)
		note(p.takeSnapshot(ctx, j))
		note(p.archive(ctx, j))
		submit(j, 1)
	})
	for _, c := range codec.All[1:] {
		note(simArchive(disk.Start(), ArchiveOptions{Codec: c.Name, Rewrite: true}))
	}
	session(codec.All[len(codec.All)-1], 1, func(j *Journal) {
		submit(j, 1, 8)
		other, err := OpenReader(simDir, vfs.With(ReadOptions{}, disk.Start()))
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
	note(simArchive(disk.Start(), ArchiveOptions{}))
	return errors.Join(errs...)
}

// shortLife ends one segment of each log, and archives it.
func shortLife(disk *simfs.Disk, p *simPromises) error {
	ctx := context.Background()
	j, err := p.open(ctx, simOptions(disk.Start()))
	if err != nil {
		return err
	}
	return errors.Join(p.submit(ctx, j, 2), p.submit(ctx, j, 7), p.takeSnapshot(ctx, j), p.archive(ctx, j), p.close(j))
}

// gzipByHand compresses the oldest live input segment as an operator's gzip would, which
// syncs nothing. The archiver must not rely on that copy before it is durable.
func gzipByHand(disk *simfs.Disk, p *simPromises) error {
	paths := disk.Paths()
	live := paths[slices.IndexFunc(paths, func(name string) bool { return strings.HasPrefix(name, simDir+"/input-") })]
	p.update(func() { p.stray = true })
	f, err := disk.Start().Create(path.Join(simDir, "archive", path.Base(live)+".gz"))
	if err != nil {
		return err
	}
	_, err = f.WriteAt(gzipped([]byte(disk.Files()[live])), 0)
	return errors.Join(err, f.Close())
}

func wantSurvived(t *testing.T) func(simfs.Report, error) {
	return func(report simfs.Report, err error) {
		t.Helper()
		if t.Log(report); err != nil {
			t.Fatal(err)
		}
	}
}

func TestSimCrashAtEveryOperation(t *testing.T) {
	t.Parallel()
	s := simScenario(wholeLife)
	if testing.Short() {
		s = simScenario(shortLife)
	}
	report, err := s.Crash()
	wantSurvived(t)(report, err)
	if !testing.Short() {
		wantTeeth(t, s, report.Syncs, needlessSyncs)
	}
}

// failingScenario is for [simfs.Scenario.Fail], which runs the work once for each fault.
func failingScenario() simfs.Scenario[*simPromises] {
	s := simScenario(wholeLife)
	if s.Promises.syncsFail = true; *simSoak == 0 {
		s.Cuts, s.Again = 0, 0
	}
	return s
}

// oneIn picks every nth operation of some kind. With -short it picks fewer still.
func oneIn(n int, kind func(simfs.Kind) bool) func(simfs.Op) bool {
	if *simSoak > 0 {
		n = 1
	} else if testing.Short() {
		n *= 13
	}
	return func(op simfs.Op) bool {
		return kind(op.Kind) && int(crc32.ChecksumIEEE(fmt.Append(nil, op, op.Offset, *simSeed)))%n == 0
	}
}

func TestSimFailureOfEveryChangeBreaksNoPromise(t *testing.T) {
	t.Parallel()
	wantSurvived(t)(failingScenario().Fail(simfs.Fail, oneIn(1, simfs.Kind.Changes)))
}

func TestSimReadErrorsBreakNoPromise(t *testing.T) {
	t.Parallel()
	wantSurvived(t)(failingScenario().Fail(simfs.Fail, oneIn(23, func(k simfs.Kind) bool { return !k.Changes() })))
}
