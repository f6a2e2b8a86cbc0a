package daybook_test

import (
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/daybook/daybook/internal/vfs/simfs"
)

// needlessSyncs lists the syncs that no promise of this simulator rests on, by the start
// of their names, and why. Leaving out any other must make it fail.
var needlessSyncs = []string{
	// The torn bytes are evidence for an operator. Nobody was told of them.
	"sync in vfs.Publish from store.Tail.keepTorn",
	"syncdir in vfs.Publish from store.Tail.keepTorn",
	// A header that is lost leaves an unborn segment, which recovery removes, and the
	// file is synced again before its first record.
	"sync in vfs.Publish from store.Writer.begin",
	// Recovery follows, and syncs the same folder before Open returns.
	"syncdir in vfs.Publish from store.Log.Create",
	// The sound archive that takes its name syncs the same folder.
	"syncdir in vfs.SetAside from store.Archiver.keepIfEquivalent",
	// An original that comes back is compared and deleted again.
	"syncdir in store.Archiver.Archive from ",
	// The role's file is empty, and the input log's writer syncs the same folder next.
	"syncdir in daybook.folder.setRole from ",
	// The keeper prunes only after it has synced a snapshot into the same folder.
	"syncdir in snapshot.Folder.Prune from daybook.keeper.",

	// The next three are needed, and the tests of package store fail without each.
	// Here the two logs share a folder, so each one's sync of it covers the other's.
	"syncdir in store.Tail.Secure from ",
	// It takes a torn write of several batches of inputs to miss this one.
	"sync in store.Writer.prepare from ",
	// It takes damage after a clean close to miss the last mark.
	"sync in store.Writer.Close from ",
}

// wantTeeth leaves out each sync in turn. A soak run also checks that those listed as
// needless still are, which is slow because nothing ends the search.
func wantTeeth[P simfs.Promises[P]](t *testing.T, s simfs.Scenario[P], sites []simfs.Site, needless []string) {
	unused, excuses := slices.Clone(needless), 0
	for i, site := range sites {
		covers := func(prefix string) bool { return strings.HasPrefix(site.Name(), prefix) }
		excused := slices.ContainsFunc(needless, covers)
		if excused {
			if excuses++; i > 0 && sites[i-1].Name() == site.Name() {
				t.Errorf("two lines share the excuse of the %s", site.Name())
			}
		}
		unused = slices.DeleteFunc(unused, covers)
		if excused && *simSoak == 0 {
			continue
		}
		t.Run("without the "+site.Name(), func(t *testing.T) {
			t.Parallel()
			switch err := s.Omit(site); {
			case err == nil && !excused:
				t.Errorf("nothing failed without the sync at line %d: give the simulator the case, or list why it is needless", site.Line)
			case err != nil && excused:
				t.Errorf("the sync is listed as needless, and without it: %v", err)
			case err != nil:
				t.Log(err)
			}
		})
	}
	t.Logf("%d sync sites, %d of them listed as needless", len(sites), excuses)
	if len(unused) > 0 {
		t.Errorf("these are listed as needless, and never ran: %q", unused)
	}
}

func TestSimFailsWithoutTheRewriteOfAnUnprovenTail(t *testing.T) {
	if testing.Short() {
		t.Skip("long, and not concurrent")
	}
	t.Parallel()
	s := failingScenario()
	s.Work, s.Again = shortLife, 4
	inputSyncs := func(op simfs.Op) bool {
		return op.Kind == simfs.Sync && strings.HasPrefix(path.Base(op.Path), "input-")
	}
	wantSurvived(t)(s.Fail(simfs.Fail, inputSyncs))

	s.Hook = func(op simfs.Op) simfs.Fault {
		if op.Kind == simfs.Write && op.Site().Caller == "store.Tail.Secure" {
			return simfs.Skip
		}
		return simfs.None
	}
	// Whether a failed sync loses the pages is up to the seed.
	for range 10 {
		if _, err := s.Fail(simfs.Fail, inputSyncs); err != nil {
			t.Log(err)
			return
		}
		s.Seed++
	}
	t.Fatal("nothing failed without the rewrite")
}

func TestSimFailsWithoutTheComparisonBeforeTheDelete(t *testing.T) {
	t.Parallel()
	s := failingScenario()
	s.Work = shortLife
	// The end of an archive has bytes that nothing reads, such as a gzip member's time.
	blockWrites := func(op simfs.Op) bool {
		return op.Kind == simfs.Write && strings.Contains(op.Path, "/archive/") && op.Offset == 0
	}
	wantSurvived(t)(s.Fail(simfs.Corrupt, blockWrites))

	// With the intended bytes left in the cache, the comparison cannot object.
	s.Hook = func(op simfs.Op) simfs.Fault {
		if op.Kind == simfs.Uncache {
			return simfs.Skip
		}
		return simfs.None
	}
	_, err := s.Fail(simfs.Corrupt, blockWrites)
	if t.Log(err); err == nil {
		t.Fatal("nothing failed without the comparison")
	}
}
