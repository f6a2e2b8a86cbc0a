package admin

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
)

func ranges(log daybook.LogStatus) (text string) {
	for _, s := range log.Segments {
		text += fmt.Sprintf("%d-%d ", s.FirstSeq, s.LastSeq)
	}
	return text
}

func TestRepairOfASoundJournalDoesNothing(t *testing.T) {
	dir := fixture.Killed(t, 250, 100)
	before := fixture.Contents(dir)
	if report := fixture.RepairNow(t, dir); !report.OK || len(report.Steps) > 0 || !maps.Equal(fixture.Contents(dir), before) {
		t.Fatalf("the report is %+v", report)
	}
	fixture.OpenChain(t, dir, fixture.SmallOptions())
	_, err := daybook.Repair(t.Context(), dir, fixture.ChainDef, daybook.RepairOptions{Apply: true})
	must.Fail(t, err, daybook.ErrLocked)
}

func TestRepairMakesEverythingButInputsAgain(t *testing.T) {
	dir := fixture.History(t, fixture.SmallOptions(), 300, 400, 500)
	must.Get(fixture.ArchiveOffline(t, dir))
	must.Do(fixture.ReaderOf(dir).SetCursor(t.Context(), "kafka", 700))
	before, hash := fixture.StatusOf(fixture.ReaderOf(dir)), fixture.WantWhole(t, fixture.ReaderOf(dir), 500).SHA256

	archives, live := fixture.Glob(dir, "archive/events-*"), fixture.Glob(dir, "events-*")
	fixture.FlipBit(archives[0], 100)
	must.Do(os.Remove(archives[2]))
	fixture.FlipBit(live[1], 700)
	must.Do(os.Truncate(fixture.Newest(live), 70))
	fixture.FlipBit(fixture.Glob(dir, "snapshots/*")[0], 5)
	fixture.FlipBit(fixture.Glob(dir, "snapshots/*")[2], -1)
	fixture.FlipBit(filepath.Join(dir, "cursors", "kafka"), 33)
	damaged := fixture.Contents(dir)

	plan := must.Get(daybook.Repair(t.Context(), dir, fixture.ChainDef, daybook.RepairOptions{}))
	if plan.OK || len(plan.Steps) != 7 || !maps.Equal(fixture.Contents(dir), damaged) {
		t.Fatalf("the plan is %+v", plan)
	}
	if done := fixture.RepairNow(t, dir); !done.OK || !slices.Equal(done.Steps, plan.Steps) {
		t.Fatalf("the plan was %+v, and the repair %+v", plan, done)
	}
	after := fixture.StatusOf(fixture.ReaderOf(dir))
	must.Equal(t, "the hash", fixture.WantWhole(t, fixture.ReaderOf(dir), 500).SHA256, hash)
	must.Equal(t, "the segments' ranges", ranges(after.Events), ranges(before.Events))
	must.Equal(t, "the snapshots", len(after.Snapshots), 3)
	must.Equal(t, "the cursors", fmt.Sprint(after.Cursors), "map[kafka:0]")
	kept := slices.Collect(maps.Values(fixture.Contents(dir)))
	for name, content := range damaged {
		if !slices.Contains(kept, content) {
			t.Errorf("%s was not kept", name)
		}
	}
	fixture.SubmitThrough(fixture.OpenChain(t, dir, fixture.SmallOptions()), 600)
	fixture.WantWhole(t, fixture.ReaderOf(dir), 600)
}

func TestRepairMakesAWholeEventLogAgain(t *testing.T) {
	dir := fixture.History(t, fixture.SmallOptions(), 500)
	for _, path := range fixture.Glob(dir, "events-*") {
		must.Do(os.Remove(path))
	}
	report := must.Get(daybook.Repair(t.Context(), dir, daybook.Definition{}, daybook.RepairOptions{Apply: true}))
	if report.OK || !strings.Contains(report.Problems[0].Error, "takes the program that wrote the journal") {
		t.Fatalf("without a machine the report is %+v", report)
	}
	must.Equal(t, "the repair", fixture.RepairNow(t, dir).OK, true)
	fixture.WantWhole(t, fixture.ReaderOf(dir), 500)
}

func TestRepairPiecesASegmentTogetherFromTwoDamagedCopies(t *testing.T) {
	dir, backup := fixture.History(t, fixture.SmallOptions(), 200), t.TempDir()
	must.Get(fixture.ReaderOf(dir).Backup(t.Context(), backup, daybook.BackupOptions{}))
	name := filepath.Base(fixture.Glob(dir, "input-*")[1])
	original := fixture.Contents(dir)[name]
	fixture.FlipBit(filepath.Join(dir, name), 300)
	fixture.FlipBit(filepath.Join(dir, name), 3000)
	fixture.FlipBit(filepath.Join(backup, name), 1500)

	_, err := daybook.Repair(t.Context(), dir, fixture.ChainDef, daybook.RepairOptions{Backup: fixture.History(t, fixture.SmallOptions(), 1)})
	must.Fail(t, err, nil, "is no backup of")
	must.Equal(t, "the repair", must.Get(daybook.Repair(t.Context(), dir, daybook.Definition{}, daybook.RepairOptions{Apply: true, Backup: backup})).OK, true)
	must.Equal(t, "the segment", fixture.Contents(dir)[name], original)
}

func TestRepairTakesNothingFromABackupOfAnotherHistory(t *testing.T) {
	a, b := fixture.Fork(t)
	name := filepath.Base(fixture.Glob(a, "input-*")[1]) // it holds seq 101
	must.Do(os.Remove(filepath.Join(a, name)))
	report := must.Get(daybook.Repair(t.Context(), a, fixture.ChainDef, daybook.RepairOptions{Apply: true, Backup: b}))
	if len(report.Lost) != 1 || len(fixture.Glob(a, name)) > 0 {
		t.Fatalf("the report is %+v", report)
	}
}

func TestRepairUsesTheSoundCopyAndSetsAStrayAside(t *testing.T) {
	dir, other := fixture.History(t, fixture.SmallOptions(), 300), fixture.History(t, daybook.Options{SegmentSize: 6 << 10}, 300)
	name := filepath.Base(fixture.Glob(dir, "input-*")[1])
	live := fixture.Contents(dir)[name]
	must.Get(fixture.ArchiveOffline(t, dir))
	fixture.WriteFile(dir, name, live[:1000])
	stray := filepath.Base(fixture.Glob(other, "input-*")[1])
	fixture.WriteFile(dir, stray, fixture.Contents(other)[stray])

	must.Equal(t, "the planned steps", len(must.Get(daybook.Repair(t.Context(), dir, fixture.ChainDef, daybook.RepairOptions{})).Steps), 2)
	must.Equal(t, "the repair", fixture.RepairNow(t, dir).OK, true)
	must.Equal(t, "the files set aside", len(fixture.Glob(dir, "*.aside-1")), 2)
	fixture.WantWhole(t, fixture.ReaderOf(dir), 300)
}

func TestRepairSaysWhichInputsAreLostAndRestoreSavesTheRest(t *testing.T) {
	dir := fixture.History(t, fixture.SmallOptions(), 100, 300)
	segment := fixture.StatusOf(fixture.ReaderOf(dir)).Input.Segments[2]
	fixture.FlipBit(filepath.Join(dir, segment.File), 1500)
	fixture.FlipBit(fixture.Glob(dir, "events-*")[0], 500)
	fixture.FlipBit(fixture.Newest(fixture.Glob(dir, "events-*")), 100)
	readable, _ := fixture.Collect(fixture.ReaderOf(dir).Inputs(t.Context(), 1))
	inputs := fixture.Contents(dir)[segment.File]

	report := fixture.RepairNow(t, dir)
	if report.OK || len(report.Lost) != 1 || len(report.Steps) != 1 || len(report.Problems) != 1 {
		t.Fatalf("the report is %+v", report)
	}
	lost := report.Lost[0]
	must.Equal(t, "the lost inputs", fmt.Sprint(lost.File, lost.First, *lost.Last), fmt.Sprint(segment.File, len(readable)+1, len(readable)+7))
	must.Equal(t, "the damaged input segment", fixture.Contents(dir)[segment.File], inputs)

	saved := t.TempDir()
	_, err := fixture.ReaderOf(dir).Restore(t.Context(), saved, fixture.ChainDef, daybook.RestoreOptions{UntilSeq: &lost.First})
	fixture.WantDamage(t, err, segment.File)
	restored := must.Get(fixture.ReaderOf(dir).Restore(t.Context(), saved, fixture.ChainDef, daybook.RestoreOptions{UntilSeq: new(lost.First - 1)}))
	must.Equal(t, "the warnings", len(restored.Warnings), 1)
	fixture.WantWhole(t, fixture.ReaderOf(saved), lost.First-1)
}

func TestRepairCuresTheDamageBeforeALossInTheSameSegment(t *testing.T) {
	for what, index := range map[string]func(segments int) int{"finished": func(int) int { return 1 }, "last": func(n int) int { return n - 1 }} {
		t.Run(what, func(t *testing.T) {
			dir, backup, sound := fixture.History(t, fixture.SmallOptions(), 320), t.TempDir(), t.TempDir()
			must.Get(fixture.ReaderOf(dir).Backup(t.Context(), backup, daybook.BackupOptions{}))
			must.Get(fixture.ReaderOf(dir).Backup(t.Context(), sound, daybook.BackupOptions{}))
			names := fixture.Glob(dir, "input-*")
			name := filepath.Base(names[index(len(names))])
			original := fixture.Contents(dir)[name]
			fixture.FlipBit(filepath.Join(dir, name), 1500)
			fixture.FlipBit(filepath.Join(backup, name), 1500)
			want := fixture.Contents(dir)[name]
			readable, _ := fixture.Collect(fixture.ReaderOf(dir).Inputs(t.Context(), 1))
			fixture.FlipBit(filepath.Join(dir, name), 300)

			// The third repair finds that step taken.
			for i, apply := range []bool{false, true, true} {
				report := must.Get(daybook.Repair(t.Context(), dir, fixture.ChainDef, daybook.RepairOptions{Apply: apply, Backup: backup}))
				if report.OK || len(report.Steps) != 1-i/2 || len(report.Lost) != 1 || report.Lost[0].First != uint64(len(readable))+1 {
					t.Fatalf("%d inputs can be saved, and report %d is %+v", len(readable), i, report)
				}
				must.Equal(t, "whether only the later damage is left", fixture.Contents(dir)[name] == want, apply)
			}
			saved, last := t.TempDir(), uint64(len(readable))
			must.Get(fixture.ReaderOf(dir).Restore(t.Context(), saved, fixture.ChainDef, daybook.RestoreOptions{UntilSeq: &last}))
			fixture.WantWhole(t, fixture.ReaderOf(saved), last)

			must.Equal(t, "a repair from a sound backup", must.Get(daybook.Repair(t.Context(), dir, fixture.ChainDef, daybook.RepairOptions{Apply: true, Backup: sound})).OK, true)
			must.Equal(t, "the segment", fixture.Contents(dir)[name], original)
		})
	}
}

func TestRepairDoesNotCoverUpInputsThatOnlyDamagedFilesShow(t *testing.T) {
	dir := fixture.History(t, fixture.SmallOptions(), 10)
	early := fixture.Contents(dir)
	j := fixture.OpenChain(t, dir, fixture.SmallOptions())
	fixture.SubmitThrough(j, 31)
	must.Do(j.Close())
	must.Do(os.Remove(fixture.Newest(fixture.Glob(dir, "snapshots/*"))))
	fixture.WriteFile(dir, "input-00000000000000000000.log", early["input-00000000000000000000.log"])
	fixture.FlipBit(fixture.Newest(fixture.Glob(dir, "events-*")), 200)
	before := fixture.Contents(dir)

	report := fixture.RepairNow(t, dir)
	if len(report.Lost) != 1 || report.Lost[0].First != 11 || !maps.Equal(fixture.Contents(dir), before) {
		t.Fatalf("the report is %+v", report)
	}
}

func TestRepairNeverHidesADivergence(t *testing.T) {
	// With no snapshot, only the event log itself can show it.
	source := fixture.History(t, fixture.SmallOptions(), 330)
	must.Do(os.RemoveAll(filepath.Join(source, "snapshots")))
	segments := fixture.StatusOf(fixture.ReaderOf(source)).Events.Segments
	middle, last := segments[2], segments[len(segments)-1]
	inputOfEvent := func(seq uint64) (input uint64) {
		for event, err := range fixture.ReaderOf(source).Events(t.Context(), seq) {
			return must.Get(event, err).Input
		}
		return 0
	}
	remove := func(dir string) { must.Do(os.Remove(filepath.Join(dir, middle.File))) }
	for what, c := range map[string]struct {
		harm  func(dir string)
		event uint64
	}{
		"with no damage":         {func(string) {}, 10},
		"before the damage":      {remove, 10},
		"in the missing segment": {remove, middle.FirstSeq + 10},
		"after the damage":       {remove, last.FirstSeq},
		"in the damaged last one": {func(dir string) {
			fixture.WriteFile(dir, last.File, *fixture.Flipped(fixture.Contents(dir)[last.File], 100))
		}, last.FirstSeq},
	} {
		t.Run(what, func(t *testing.T) {
			dir := fixture.CloneDir(t, source)
			c.harm(dir)
			before := fixture.Contents(dir)
			report, err := daybook.Repair(t.Context(), dir, fixture.DriftingAt(inputOfEvent(c.event)), daybook.RepairOptions{Apply: true})
			if _, ok := errors.AsType[*daybook.DivergenceError](err); !ok || report.OK || !maps.Equal(fixture.Contents(dir), before) {
				t.Fatalf("the repair gives %+v, %v", report, err)
			}
		})
	}
}
