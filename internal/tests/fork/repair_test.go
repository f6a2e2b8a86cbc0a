package fork

import (
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
)

func repair(t *testing.T, dir, backup string) daybook.RepairReport {
	return must.Get(daybook.Repair(t.Context(), dir, fixture.ChainDef, daybook.RepairOptions{Apply: true, Backup: backup}))
}

func TestALostLineageNeverBringsAnOldIDBack(t *testing.T) {
	parent, child, _ := family(t)
	grandchild := childOf(t, child, 330)
	older, own := backupOf(t, child), backupOf(t, grandchild)
	for name, harm := range map[string]func(dir string){
		"removed": func(dir string) { must.Do(os.Remove(filepath.Join(dir, lineageFile))) },
		"damaged": func(dir string) { fixture.FlipBit(filepath.Join(dir, lineageFile), 50) },
		"older":   func(dir string) { fixture.WriteFile(dir, lineageFile, fixture.Contents(child)[lineageFile]) },
	} {
		t.Run(name, func(t *testing.T) {
			ctx, dir := t.Context(), fixture.CloneDir(t, grandchild)
			harm(dir)
			r, before := fixture.ReaderOf(dir), fixture.Contents(dir)
			_, errOpen := daybook.Open(ctx, dir, fixture.ChainDef, fixture.SmallOptions())
			_, errInfo := r.Info(ctx)
			_, errSubscribe := r.Subscribe(ctx, daybook.Checkpoint{})
			_, errBackup := r.Backup(ctx, t.TempDir(), daybook.BackupOptions{})
			for _, err := range []error{errOpen, errInfo, errSubscribe, errBackup} {
				fixture.WantDamage(t, err, lineageFile)
			}
			status := fixture.StatusOf(r)
			must.Equal(t, "the status's id and problem", status.Journal+status.Problems[0].File, lineageFile)
			must.Equal(t, "what verify finds", must.Get(r.Verify(ctx, daybook.VerifyOptions{})).Problems[0].File, lineageFile)
			must.Equal(t, "the planned steps", len(must.Get(daybook.Repair(ctx, dir, fixture.ChainDef, daybook.RepairOptions{})).Steps), 1)
			must.Equal(t, "whether the files are as they were", maps.Equal(fixture.Contents(dir), before), true)

			restored := t.TempDir()
			must.Equal(t, "the warnings of a restore", len(must.Get(r.Restore(ctx, restored, fixture.ChainDef, daybook.RestoreOptions{})).Warnings), 1)
			must.Equal(t, "the writer of its first event", infoOf(t, restored).WriterOf(1), infoOf(t, restored).Journal)

			withOwn := fixture.CloneDir(t, dir)
			must.Equal(t, "whether its own backup repairs it", repair(t, withOwn, own).OK, true)
			must.Equal(t, "the id after that", infoOf(t, withOwn).Journal, infoOf(t, grandchild).Journal)

			must.Equal(t, "whether an older backup repairs it", repair(t, dir, older).OK, true)
			fixture.Extend(t, dir, 340)
			info := infoOf(t, dir)
			for _, old := range []string{parent, child, grandchild} {
				must.Equal(t, "whether it is back under an old id", info.Journal == infoOf(t, old).Journal, false)
			}
			must.Equal(t, "the writer of its first event", info.WriterOf(1), info.Journal)
			fixture.BackUp(t, dir, fixture.CloneDir(t, own))
		})
	}
}

func TestRepairTakesOnlySharedHistoryFromAnAncestor(t *testing.T) {
	parent, child, _ := family(t)
	later, want := backupOf(t, parent), fixture.Contents(child)
	must.Equal(t, "whether the parent's later inputs are no loss", repair(t, child, later).OK, true)

	// The parent went on in the segment that the fork ended.
	for _, s := range fixture.StatusOf(fixture.ReaderOf(child)).Input.Segments {
		if s.LastSeq == 100 {
			must.Do(os.Remove(filepath.Join(child, s.File)))
		}
	}
	must.Equal(t, "whether the segment before the fork is repaired", repair(t, child, later).OK, true)
	fixture.WantWhole(t, fixture.ReaderOf(child), 300)
	must.Equal(t, "the lineage", fixture.Contents(child)[lineageFile], want[lineageFile])
}

func TestRepairTakesNothingFromASiblingAfterTheFork(t *testing.T) {
	parent := fixture.History(t, fixture.SmallOptions(), 100)
	child, sibling := childOf(t, parent, 104), childOf(t, parent, 104)
	fixture.FlipBit(fixture.Newest(fixture.Glob(child, "input-*.log")), 100)
	report := repair(t, child, sibling)
	if len(report.Lost) != 1 || report.Lost[0].First != 101 {
		t.Fatalf("the report is %+v, want the inputs from 101 on as lost", report)
	}
}

func TestARepairedSegmentKeepsItsVersion(t *testing.T) {
	_, child, _ := family(t)
	last := fixture.Newest(fixture.Glob(child, "input-*.log"))
	want := string(must.Get(os.ReadFile(last)))
	fixture.FlipBit(last, 57)
	must.Equal(t, "whether it is repaired", repair(t, child, "").OK, true)
	must.Equal(t, "whether the segment is as it was", string(must.Get(os.ReadFile(last))) == want, true)
}
