package crash

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/tests/sweep"
	"github.com/daybook/daybook/internal/vfs"
	"github.com/daybook/daybook/internal/vfs/simfs"
)

// remoteLife uploads a few segments of each log, and evicts them at once. Its last run
// has work only after a failure.
func remoteLife(disk *simfs.Disk, p *promised) error {
	ctx := context.Background()
	j, err := p.open(ctx, fixture.SimOptions(disk.Start()))
	if err != nil {
		return err
	}
	return errors.Join(p.archive(ctx, j), p.submit(ctx, j, 6), p.takeSnapshot(ctx, j), p.archive(ctx, j), p.archive(ctx, j), p.close(j))
}

// remoteScenario begins with archives, and a bucket that the journal has yet to hear of.
func remoteScenario(t *testing.T) simfs.Scenario[*promised] {
	s := restartScenario(remoteLife)
	simulate(t, func() { must.Do(shortLife(s.Disk, s.Promises)) })
	s.Disk.PowerCut(simfs.LoseAll)
	s.Promises.bucket = fixture.NewBucket()
	return s
}

// excusedInRemoteLife is like [excusedInWholeLife], for the syncs that only a journal with a
// bucket has.
var excusedInRemoteLife = []syncName{
	// The copy of a torn catalog is evidence for an operator. Nobody was told of it.
	"sync remote/CATALOG.aside-N.tmp after *",
	"syncdir remote after rename CATALOG.aside-N",
	// The journal's folder is synced again, for the next segment, before anything is evicted.
	"syncdir . after mkdir remote",
	// It takes a move to another bucket to miss this one, and the test of that fails without it.
	"syncdir remote after nothing",
	// This is the same sync, when it follows the note of what was shipped, which need not last.
	"syncdir remote after * shipped",
}

func TestSimCrashDuringUploadAndEviction(t *testing.T) {
	s := remoteScenario(t)
	report := survivesCrashes(t, s)
	if testing.Short() {
		return
	}
	sites := slices.DeleteFunc(report.Syncs, func(site simfs.Site) bool {
		// The search for a crash that misses the sync of a rewritten entry is long. Archived snapshots have
		// tests of their own.
		return !strings.Contains(site.Name(), "remote") || strings.Contains(site.Name(), "snapshots.catalog") || site.After == "rewrite" && !exhaustive()
	})
	requireEverySyncNeeded(t, s, sites, excusedInRemoteLife...)
}

func TestSimCrashWhileUploadsMoveToAnotherBucket(t *testing.T) {
	sweep.OnlyInFull(t)
	s := restartScenario(func(disk *simfs.Disk, p *promised) error {
		return fixture.ArchiveOnSim(disk.Start(), daybook.ArchiveOptions{Remote: p.remote()})
	})
	s.Promises.bucket = fixture.NewBucket()
	opts := fixture.SimOptions(s.Disk.Start())
	opts.Remote = s.Promises.remote()
	opts.Remote.URL = "mem://old"
	simulate(t, func() {
		ctx := context.Background()
		j := must.Get(daybook.Open(ctx, fixture.SimDir, fixture.ChainDef, opts))
		must.Get(j.Archive(ctx))
		must.Do(errors.Join(s.Promises.submit(ctx, j, 9), s.Promises.close(j)))
	})
	s.Disk.PowerCut(simfs.LoseAll)

	survivesCrashes(t, s)
	// The sync has several names, since the note of what was shipped may change just before it.
	securesCatalog := func(site simfs.Site) bool {
		return site.Kind == simfs.SyncDir && strings.HasPrefix(site.Line, "remote/catalog.go:")
	}
	if omit(t, s, securesCatalog) == nil {
		t.Error("nothing failed without the sync of the catalogs' folder before an eviction")
	}
}

func TestSimFailureDuringUploadAndEviction(t *testing.T) {
	s := remoteScenario(t)
	s.Promises.syncsFail, s.Cuts, s.Again = true, 0, 0
	survivesFaults(t, s, simfs.Fail, func(op simfs.Op) bool {
		return strings.Contains(op.Path, "/remote") && (changes(op) || someReads(5)(op))
	})
}

func TestSimFailsWithoutTheRewriteOfTheCatalogsLastEntry(t *testing.T) {
	if testing.Short() {
		t.Skip("long, and not concurrent")
	}
	s := remoteScenario(t)
	s.Promises.syncsFail, s.Cuts, s.Again = true, 6, 0 // a cut must spare the eviction
	rewrites := func(op simfs.Op) bool { return op.Rewrite && strings.HasSuffix(op.Path, ".catalog") }
	syncsOfNewEntries := func(op simfs.Op) bool { return strings.HasSuffix(op.Path, ".catalog") && op.Site().After == "write" }
	requireFailureWithout(t, s, rewrites, simfs.Fail, syncsOfNewEntries)
}

func TestSimCrashDuringRepairOfTheCatalogs(t *testing.T) {
	ctx, b, sound := context.Background(), fixture.NewBucket(), simfs.New(1)
	opts := b.Options()
	opts = vfs.With(opts, sound.Start())
	j := must.Get(daybook.Open(ctx, fixture.ReferenceDir, fixture.ChainDef, opts))
	fixture.SubmitThrough(j, 260)
	must.Get(j.Snapshot(ctx))
	must.Get(j.Archive(ctx))
	want := must.Get(fixture.Collect(j.Reader().Inputs(ctx, 1)))
	must.Do(j.Close())
	// One event object must be made again, and the first input segment be fetched.
	delete(b.Objects, b.Keys("/events/")[1])
	first := "archive/input-00000000000000000000.log.gz"

	for name, harmed := range map[string]map[string]*string{
		"lost":    {"remote/location": nil, "remote/input.catalog": nil, "remote/events.catalog": nil, first: nil},
		"damaged": {"remote/location": new("noise"), "remote/input.catalog": new("noise")},
	} {
		t.Run(name, func(t *testing.T) {
			disk := sound.Clone(1)
			for _, file := range slices.Sorted(maps.Keys(harmed)) {
				fixture.ReplaceFile(disk, file, harmed[file])
			}
			repair := func(fsys vfs.FS) error {
				report, err := daybook.Repair(ctx, fixture.ReferenceDir, fixture.ChainDef, vfs.With(daybook.RepairOptions{Apply: true, Remote: b.Remote()}, fsys))
				if err == nil && !report.OK {
					err = fmt.Errorf("the repair gives %+v", report)
				}
				return err
			}
			resume := func(fsys vfs.FS) error {
				r := must.Get(daybook.OpenReader(fixture.ReferenceDir, vfs.With(daybook.ReadOptions{Connect: b.Connect}, fsys)))
				if inputs, err := fixture.Collect(r.Inputs(ctx, 1)); !slices.Equal(inputs, want[:len(inputs)]) || err == nil && len(inputs) < len(want) {
					return fmt.Errorf("the interrupted repair gives %d inputs as all", len(inputs))
				}
				return repair(fsys)
			}
			crashAdminTask(t, disk, repair, resume, func(fsys vfs.FS) error {
				_, err := holdsWith(vfs.With(daybook.ReadOptions{Connect: b.Connect}, fsys), fixture.ReferenceDir, want)
				return err
			}, "sync remote/CATALOG.tmp after write", "sync remote/location.tmp after write")
		})
	}
}
