package crash

import (
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/tests/sweep"
	"github.com/daybook/daybook/internal/vfs"
	"github.com/daybook/daybook/internal/vfs/simfs"
)

// A simulator that passes proves little unless it fails when the code is wrong. So the tests
// here leave out each sync in turn, and require that some crash then breaks a promise.
//
// A sync is known by what it does, as [simfs.Site] describes, and never by the function that
// asks for it. Run a test with -v to see the names.

// fileKinds name the files in a site. The two logs are written by the same protocols, and so
// are the archives of every codec.
var fileKinds = []struct {
	pattern *regexp.Regexp
	name    string
}{
	{regexp.MustCompile(`^(/data)?/journal$`), "."},
	{regexp.MustCompile(`^(/data)?/journal/`), ""},
	{regexp.MustCompile(`(input|events)-N\.log\.(gz|pack)`), "ARCHIVE"},
	{regexp.MustCompile(`(input|events)-N\.log`), "SEGMENT"},
	{regexp.MustCompile(`(input|events)\.catalog`), "CATALOG"},
	{regexp.MustCompile(`N-N-[Na-f-]+\.snap\.gz`), "ARCHIVED"},
	{regexp.MustCompile(`N\.snap`), "SNAPSHOT"},
	{regexp.MustCompile(`\.[A-Z]{12,}\.tmp`), ".tmp"}, // the random part of a cursor's draft
}

var knownKinds sync.Map

func kindOfFile(name string) string {
	if kind, ok := knownKinds.Load(name); ok {
		return kind.(string)
	}
	kind := name
	for _, k := range fileKinds {
		kind = k.pattern.ReplaceAllString(kind, k.name)
	}
	knownKinds.Store(name, kind)
	return kind
}

// A syncName matches the names of sites. A * in it stands for any text.
type syncName string

func (n syncName) matches(site simfs.Site) bool {
	flat := strings.NewReplacer("/", "|") // path.Match's * stops at a slash
	return must.Get(path.Match(flat.Replace(string(n)), flat.Replace(site.Name())))
}

// excusedInWholeLife lists the syncs that no promise in [wholeLife] rests on, and why. Leaving out
// any other must make it fail.
var excusedInWholeLife = []syncName{
	// The torn bytes are evidence for an operator. Nobody was told of them.
	"sync SEGMENT.torn-N.tmp after *",
	"syncdir . after rename SEGMENT.torn-N",
	// Recovery syncs the last segment of a log even if it has found no batch to rewrite there.
	"sync SEGMENT after nothing",
	// The sound archive that takes its name syncs the same folder.
	"syncdir archive after rename ARCHIVE.aside-N",
	// An original that comes back is compared and deleted again.
	"syncdir . after remove SEGMENT",
	"syncdir archive after remove ARCHIVE",
	// The role's file is empty, and the input log's writer syncs the same folder next.
	"syncdir . after create ROLE.primary",
	// The time index is only a cache. This sync is for a folder that exists already.
	"syncdir . after create input.times",

	// It takes damage to the last inputs to miss the mark of a writer that falls idle, or that
	// closes. TestSimDamageAfterAMarkIsNeverTakenForATornWrite fails without each.
	"sync SEGMENT after tiny write",
	"sync SEGMENT after tiny write, truncate",
	// It takes a torn write of several batches to miss this one. The tests of package wal fail
	// without it.
	"sync SEGMENT after allocate, truncate",
}

// syncOfASeal ends a full segment. It is needed, though it shares its name with an excused sync.
const syncOfASeal syncName = "sync SEGMENT after tiny write, truncate"

// omit returns the error of a scenario that runs without some of its syncs.
func omit[P simfs.Promises[P]](t *testing.T, s simfs.Scenario[P], picks func(simfs.Site) bool) (err error) {
	t.Helper()
	simulate(t, func() { err = s.OmitAll(picks) })
	return err
}

// requireEverySyncNeeded leaves out each of the sites in turn, but for those that are excused.
//
// A full run also checks each excuse: it must match a sync, and one without which the scenario
// still passes. Nothing ends that search early, so only a soak run takes it to the end.
func requireEverySyncNeeded[P simfs.Promises[P]](t *testing.T, s simfs.Scenario[P], sites []simfs.Site, excuses ...syncName) {
	needed := slices.DeleteFunc(slices.Clone(sites), func(site simfs.Site) bool {
		return slices.ContainsFunc(excuses, func(excuse syncName) bool { return excuse.matches(site) })
	})
	t.Logf("%d sync sites, %d of them excused", len(sites), len(sites)-len(needed))
	for _, site := range needed {
		t.Run("without "+site.Name(), func(t *testing.T) {
			err := omit(t, s, func(other simfs.Site) bool { return other == site })
			if t.Log(err); err == nil {
				t.Errorf("nothing failed without the %v: give the simulator the case, or excuse it and say why", site)
			}
		})
	}
	if !exhaustive() {
		return
	}
	if *soak == 0 {
		s.Limit = 600
	}
	for _, excuse := range excuses {
		t.Run("the excuse for "+string(excuse), func(t *testing.T) {
			matched := slices.DeleteFunc(slices.Clone(sites), func(site simfs.Site) bool { return !excuse.matches(site) })
			needless := map[string]bool{}
			for _, site := range matched {
				if omit(t, s, func(other simfs.Site) bool { return other == site }) == nil {
					needless[site.Line] = true
				}
			}
			switch {
			case len(matched) == 0:
				t.Error("no such sync ran: remove the excuse")
			case len(needless) == 0:
				t.Errorf("the simulator now fails without %v: remove the excuse", matched)
			case len(needless) > 1:
				t.Errorf("several calls share one excuse: %v", matched)
			}
		})
	}
}

// requireSyncsNeeded leaves out the syncs of each name in turn.
func requireSyncsNeeded[P simfs.Promises[P]](t *testing.T, s simfs.Scenario[P], names ...syncName) {
	for _, name := range names {
		t.Run("without "+string(name), func(t *testing.T) {
			err := omit(t, s, name.matches)
			if t.Log(err); err == nil {
				t.Error("nothing failed without it, or no such sync ran")
			}
		})
	}
}

// markPromise counts the inputs that a mark in the log vouches for.
type markPromise struct{ inputs uint64 }

func (m *markPromise) Clone() *markPromise { return new(*m) }

// Only a later batch proves that a batch was whole. So a writer that falls idle or closes
// appends an empty one, the mark, and damage to the inputs before it must then be refused.
func TestSimDamageAfterAMarkIsNeverTakenForATornWrite(t *testing.T) {
	ctx := context.Background()
	work := func(disk *simfs.Disk, m *markPromise) error {
		j := must.Get(daybook.Open(ctx, fixture.SimDir, fixture.ChainDef, fixture.SimOptions(disk.Start())))
		must.Get(j.Submit(ctx, []byte("0 input 1")))
		time.Sleep(idleLongEnough)
		synctest.Wait()
		m.inputs = 1
		must.Get(j.Submit(ctx, []byte("0 input 2")))
		err := j.Close()
		m.inputs = 2
		return err
	}
	audit := func(disk *simfs.Disk, m *markPromise) error {
		if m.inputs == 0 {
			return nil
		}
		// A snapshot would vouch for the inputs too.
		fsys, segment := disk.Clone(0).Start(), fixture.SimDir+"/input-00000000000000000000.log"
		for _, name := range must.Get(vfs.ListIfExists(fsys, fixture.SimDir+"/snapshots")) {
			must.Do(fsys.Remove(fixture.SimDir + "/snapshots/" + name))
		}
		offset := strings.Index(disk.Files()[segment], fmt.Sprint("0 input ", m.inputs))
		f := must.Get(fsys.OpenWrite(segment))
		must.Get(f.WriteAt([]byte("rot"), int64(offset)))
		must.Do(f.Close())
		j, err := daybook.Open(ctx, fixture.SimDir, fixture.ChainDef, fixture.SimOptions(fsys))
		if err == nil {
			return errors.Join(fmt.Errorf("the damaged input %d passes for a torn write", m.inputs), j.Close())
		}
		if !fixture.IsDamage(err) {
			return err
		}
		return nil
	}
	s := simfs.Scenario[*markPromise]{
		Disk: simfs.New(0), Promises: new(markPromise), Work: work, Recover: audit, Audit: audit,
		Seed: sweep.Seed(), Cuts: 3, Generalize: kindOfFile,
	}
	survivesCrashes(t, s)
	requireSyncsNeeded(t, s, "sync SEGMENT after tiny write", "sync SEGMENT after tiny write, truncate")
}

// requireFailureWithout checks that a scenario with faults fails if the operations that skips
// accepts are left out. Whether a failed sync loses its pages is up to the seed, so it tries several.
func requireFailureWithout(t *testing.T, s simfs.Scenario[*promised], skips func(simfs.Op) bool, fault simfs.Fault, picks func(simfs.Op) bool) {
	t.Helper()
	s.OneIn = 1
	s.Hook = func(op simfs.Op) simfs.Fault {
		if skips(op) {
			return simfs.Skip
		}
		return simfs.None
	}
	var err error
	for try := 0; try < 10 && err == nil; try++ {
		simulate(t, func() { _, err = s.Fail(fault, picks) })
		s.Seed++
	}
	if t.Log(err); err == nil {
		t.Fatal("nothing failed without those operations")
	}
}

func TestSimFailsWithoutTheRewriteOfAnUnprovenTail(t *testing.T) {
	if testing.Short() {
		t.Skip("long, and not concurrent")
	}
	s := failingScenario()
	s.Work, s.Again, s.OneIn = shortLife, 4, 1
	inputSyncs := func(op simfs.Op) bool {
		return op.Kind == simfs.Sync && strings.HasPrefix(path.Base(op.Path), "input-")
	}
	survivesFaults(t, s, simfs.Fail, inputSyncs)
	requireFailureWithout(t, s, func(op simfs.Op) bool { return op.Rewrite }, simfs.Fail, inputSyncs)
}

func TestSimFailsWithoutTheComparisonBeforeTheDelete(t *testing.T) {
	s := failingScenario()
	s.Work = shortLife
	// The end of an archive has bytes that nothing reads, such as a gzip member's time.
	blockWrites := func(op simfs.Op) bool {
		return op.Kind == simfs.Write && strings.Contains(op.Path, "/archive/") && op.Offset == 0
	}
	survivesFaults(t, s, simfs.Corrupt, blockWrites)
	// With the intended bytes left in the cache, the comparison cannot object.
	requireFailureWithout(t, s, func(op simfs.Op) bool { return op.Kind == simfs.Uncache }, simfs.Corrupt, blockWrites)
}
