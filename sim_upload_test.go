package daybook_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	. "github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/vfs"
	"github.com/daybook/daybook/internal/vfs/simfs"
)

// remoteLife uploads a few segments of each log, and evicts them at once. Its last run
// has work only after a failure.
func remoteLife(disk *simfs.Disk, p *simPromises) error {
	ctx := context.Background()
	j, err := p.open(ctx, simOptions(disk.Start()))
	if err != nil {
		return err
	}
	return errors.Join(p.archive(ctx, j), p.submit(ctx, j, 6), p.takeSnapshot(ctx, j), p.archive(ctx, j), p.archive(ctx, j), p.close(j))
}

// remoteScenario begins with archives, and a bucket that the journal has yet to hear of.
func remoteScenario() simfs.Scenario[*simPromises] {
	s := simScenario(remoteLife)
	check(shortLife(s.Disk, s.Promises))
	s.Disk.PowerCut(simfs.LoseAll)
	s.Promises.bucket = newMemBucket()
	return s
}

// uploadSyncs are those that only a journal with a bucket has.
func uploadSyncs(sites []simfs.Site) []simfs.Site {
	return slices.DeleteFunc(sites, func(site simfs.Site) bool {
		return !slices.ContainsFunc([]string{"Remote", "Catalog", "catalog", "Log.record"}, func(word string) bool { return strings.Contains(site.Name(), word) })
	})
}

func TestSimCrashDuringUploadAndEviction(t *testing.T) {
	t.Parallel()
	s := remoteScenario()
	report, err := s.Crash()
	wantSurvived(t)(report, err)
	if !testing.Short() {
		wantTeeth(t, s, uploadSyncs(report.Syncs), []string{syncOfTheLocation})
	}
}

// It takes a move to another bucket to miss this one.
const syncOfTheLocation = "syncdir in store.Log.secureCatalog"

func TestSimCrashWhileUploadsMoveToAnotherBucket(t *testing.T) {
	if testing.Short() {
		t.Skip("long, and not concurrent")
	}
	t.Parallel()
	s := simScenario(func(disk *simfs.Disk, p *simPromises) error {
		return simArchive(disk.Start(), ArchiveOptions{Remote: p.remote()})
	})
	s.Promises.bucket = newMemBucket()
	opts := simOptions(s.Disk.Start())
	opts.Remote = s.Promises.remote()
	opts.Remote.URL = "mem://old"
	j := must(Open(t.Context(), simDir, chainDef, opts))
	must(j.Archive(t.Context()))
	check(errors.Join(s.Promises.submit(t.Context(), j, 9), s.Promises.close(j)))
	s.Disk.PowerCut(simfs.LoseAll)

	report, err := s.Crash()
	wantSurvived(t)(report, err)
	wantTeeth(t, s, []simfs.Site{report.Syncs[slices.IndexFunc(report.Syncs, func(site simfs.Site) bool {
		return strings.HasPrefix(site.Name(), syncOfTheLocation)
	})]}, nil)
}

func TestSimFailureDuringUploadAndEviction(t *testing.T) {
	t.Parallel()
	s := remoteScenario()
	s.Promises.syncsFail, s.Cuts, s.Again = true, 0, 0
	wantSurvived(t)(s.Fail(simfs.Fail, func(op simfs.Op) bool {
		return strings.Contains(op.Path, "/remote") && (op.Kind.Changes() || oneIn(5, func(simfs.Kind) bool { return true })(op))
	}))
}

func TestSimFailsWithoutTheRewriteOfTheCatalogsLastEntry(t *testing.T) {
	if testing.Short() {
		t.Skip("long, and not concurrent")
	}
	t.Parallel()
	s := remoteScenario()
	s.Promises.syncsFail, s.Cuts, s.Again = true, 6, 0 // a cut must spare the eviction
	s.Hook = func(op simfs.Op) simfs.Fault {
		if op.Kind == simfs.Write && op.Site().Func == "store.Log.secureCatalog" {
			return simfs.Skip
		}
		return simfs.None
	}
	// Whether a failed sync loses the pages is up to the seed.
	for range 10 {
		if _, err := s.Fail(simfs.Fail, func(op simfs.Op) bool { return op.Kind == simfs.Sync && op.Site().Func == "store.Log.record" }); err != nil {
			t.Log(err)
			return
		}
		s.Seed++
	}
	t.Fatal("nothing failed without the rewrite")
}

func TestSimCrashDuringRepairOfTheCatalogs(t *testing.T) {
	t.Parallel()
	ctx, b, sound := context.Background(), newMemBucket(), simfs.New(1)
	opts := b.options()
	opts = vfs.With(opts, sound.Start())
	j := must(Open(ctx, specimenDir, chainDef, opts))
	submitThrough(j, 260)
	must(j.Snapshot(ctx))
	must(j.Archive(ctx))
	want := must(collect(j.Reader().Inputs(ctx, 1)))
	check(j.Close())
	// One event object must be made again, and the first input segment be fetched.
	delete(b.objects, b.keys("/events/")[1])
	first := "archive/input-00000000000000000000.log.gz"

	for name, harmed := range map[string]map[string]*string{
		"lost":    {"remote/location": nil, "remote/input.catalog": nil, "remote/events.catalog": nil, first: nil},
		"damaged": {"remote/location": new("noise"), "remote/input.catalog": new("noise")},
	} {
		t.Run(name, func(t *testing.T) {
			disk := sound.Clone(1)
			for _, file := range slices.Sorted(maps.Keys(harmed)) {
				harm(disk, file, harmed[file])
			}
			repair := func(fsys vfs.FS) error {
				report, err := Repair(ctx, specimenDir, chainDef, vfs.With(RepairOptions{Apply: true, Remote: b.remote()}, fsys))
				if err == nil && !report.OK {
					err = fmt.Errorf("the repair gives %+v", report)
				}
				return err
			}
			resume := func(fsys vfs.FS) error {
				r := must(OpenReader(specimenDir, vfs.With(ReadOptions{Connect: b.connect}, fsys)))
				if inputs, err := collect(r.Inputs(ctx, 1)); !slices.Equal(inputs, want[:len(inputs)]) || err == nil && len(inputs) < len(want) {
					return fmt.Errorf("the interrupted repair gives %d inputs as all", len(inputs))
				}
				return repair(fsys)
			}
			crashWayBack(t, disk, repair, resume, func(fsys vfs.FS) error {
				_, err := holdsWith(vfs.With(ReadOptions{Connect: b.connect}, fsys), specimenDir, want)
				return err
			}, "sync in vfs.Publish from store.publishRemote")
		})
	}
}
