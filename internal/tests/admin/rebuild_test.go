package admin

import (
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/vfs"
)

func TestRebuildTakesEverySnapshotAgain(t *testing.T) {
	dir := t.TempDir()
	fixture.WriteBuggyHistory(vfs.OS, dir, 70)
	report, err := fixture.ReaderOf(dir).Check(t.Context(), fixture.FixedCounter, daybook.CheckOptions{})
	must.Fail(t, err, nil, "100.snap", "last snapshot that agreed is at input 50")
	must.Equal(t, "the last snapshot that agreed", report.LastAgreed, 50)

	fixture.FlipBit(fixture.Newest(fixture.Glob(dir, "snapshots/*")), -1)
	must.Do(os.Remove(fixture.Glob(dir, "events-*")[0]))
	before := fixture.Contents(dir)
	plan := must.Get(daybook.Repair(t.Context(), dir, fixture.FixedCounter, daybook.RepairOptions{RebuildSnapshots: true}))
	if plan.OK || len(plan.Steps) != 4 || !maps.Equal(fixture.Contents(dir), before) {
		t.Fatalf("the plan is %+v", plan)
	}
	done := must.Get(daybook.Repair(t.Context(), dir, fixture.FixedCounter, daybook.RepairOptions{RebuildSnapshots: true, Apply: true}))
	if !done.OK || !slices.Equal(done.Steps, plan.Steps) {
		t.Fatalf("the plan was %+v, and the repair %+v", plan, done)
	}
	after := fixture.Contents(dir)
	for name, content := range before {
		if strings.HasSuffix(name, ".snap") && after[name+".aside-1"] != content {
			t.Errorf("%s was not kept", name)
		}
	}
	must.Equal(t, "the snapshots that agree", must.Get(fixture.ReaderOf(dir).Check(t.Context(), fixture.FixedCounter, daybook.CheckOptions{})).Snapshots, 3)
	must.Equal(t, "the count", must.Get(fixture.OpenedCount(vfs.OS, dir)), 150)
}

func TestRebuildChangesNothingUnlessAllOfHistoryAgrees(t *testing.T) {
	dir, opts := fixture.History(t, fixture.SmallOptions(), 100, 200), daybook.RepairOptions{RebuildSnapshots: true, Apply: true}
	j := fixture.OpenChain(t, dir, fixture.SmallOptions())
	fixture.SubmitThrough(j, 210)
	dir = fixture.CloneDir(t, dir)
	before := fixture.Contents(dir)
	_, err := daybook.Repair(t.Context(), dir, fixture.DriftingAt(209), opts)
	must.Fail(t, err, nil, "diverges", "input 209")
	_, err = daybook.Repair(t.Context(), dir, daybook.Definition{}, opts)
	must.Fail(t, err, daybook.ErrInvalid, "machine")
	must.Equal(t, "whether the journal is unchanged", maps.Equal(fixture.Contents(dir), before), true)

	must.Do(os.Remove(fixture.Newest(fixture.Glob(dir, "input-*"))))
	if report := must.Get(daybook.Repair(t.Context(), dir, fixture.ChainDef, opts)); report.OK || len(fixture.Glob(dir, "snapshots/*.aside-*")) > 0 {
		t.Fatalf("with lost inputs the report is %+v", report)
	}
}

// Without a new Version, nothing makes Open look beyond the newest snapshot.
func TestRebuildThatFailsMidwayOpensWithTheRightState(t *testing.T) {
	dir, fixed, written := t.TempDir(), fixture.MiscounterDef("1", 1<<60), 0
	fixture.WriteBuggyHistory(vfs.OS, dir, 1)
	disk := hookedDisk{vfs.OS, func(name string) error {
		if strings.HasSuffix(name, ".snap.tmp") {
			written++
		}
		if written > 1 {
			return os.ErrPermission
		}
		return nil
	}}
	_, err := daybook.Repair(t.Context(), dir, fixed, vfs.With(daybook.RepairOptions{Apply: true, RebuildSnapshots: true}, disk))
	must.Fail(t, err, os.ErrPermission)
	j := must.Get(daybook.Open(t.Context(), dir, fixed, fixture.SmallOptions()))
	defer j.Close()
	var count uint64
	must.Do(j.View(t.Context(), func(m daybook.Machine, _ daybook.Position) { count = m.(*fixture.Miscounter).Count }))
	must.Equal(t, "the count", count, 150)
}
