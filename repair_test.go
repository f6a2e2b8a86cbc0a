package daybook_test

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/daybook/daybook"
)

func repairNow(t *testing.T, dir string) RepairReport {
	t.Helper()
	return must(Repair(t.Context(), dir, chainDef, RepairOptions{Apply: true}))
}

func ranges(log LogStatus) (text string) {
	for _, s := range log.Segments {
		text += fmt.Sprintf("%d-%d ", s.FirstSeq, s.LastSeq)
	}
	return text
}

func TestRepairOfASoundJournalDoesNothing(t *testing.T) {
	dir := killed(t, 250, 100)
	before := contents(dir)
	if report := repairNow(t, dir); !report.OK || len(report.Steps) > 0 || !maps.Equal(contents(dir), before) {
		t.Fatalf("the report is %+v", report)
	}
	openChain(t, dir, smallOptions())
	_, err := Repair(t.Context(), dir, chainDef, RepairOptions{Apply: true})
	wantError(t, err, ErrLocked)
}

func TestRepairMakesEverythingButInputsAgain(t *testing.T) {
	dir := history(t, smallOptions(), 300, 400, 500)
	must(archiveOffline(t, dir))
	check(readerOf(dir).SetCursor(t.Context(), "kafka", 700))
	before, hash := statusOf(readerOf(dir)), wantWhole(t, readerOf(dir), 500).SHA256

	archives, live := glob(dir, "archive/events-*"), glob(dir, "events-*")
	flipBit(archives[0], 100)
	check(os.Remove(archives[2]))
	flipBit(live[1], 700)
	check(os.Truncate(newest(live), 70))
	flipBit(glob(dir, "snapshots/*")[0], 5)
	flipBit(glob(dir, "snapshots/*")[2], -1)
	flipBit(filepath.Join(dir, "cursors", "kafka"), 33)
	damaged := contents(dir)

	plan := must(Repair(t.Context(), dir, chainDef, RepairOptions{}))
	if plan.OK || len(plan.Steps) != 7 || !maps.Equal(contents(dir), damaged) {
		t.Fatalf("the plan is %+v", plan)
	}
	if done := repairNow(t, dir); !done.OK || !slices.Equal(done.Steps, plan.Steps) {
		t.Fatalf("the plan was %+v, and the repair %+v", plan, done)
	}
	after := statusOf(readerOf(dir))
	wantEqual(t, "the hash", wantWhole(t, readerOf(dir), 500).SHA256, hash)
	wantEqual(t, "the segments' ranges", ranges(after.Events), ranges(before.Events))
	wantEqual(t, "the snapshots", len(after.Snapshots), 3)
	wantEqual(t, "the cursors", fmt.Sprint(after.Cursors), "map[kafka:0]")
	kept := slices.Collect(maps.Values(contents(dir)))
	for name, content := range damaged {
		if !slices.Contains(kept, content) {
			t.Errorf("%s was not kept", name)
		}
	}
	submitThrough(openChain(t, dir, smallOptions()), 600)
	wantWhole(t, readerOf(dir), 600)
}

func TestRepairMakesAWholeEventLogAgain(t *testing.T) {
	dir := history(t, smallOptions(), 500)
	for _, path := range glob(dir, "events-*") {
		check(os.Remove(path))
	}
	report := must(Repair(t.Context(), dir, Definition{}, RepairOptions{Apply: true}))
	if report.OK || !strings.Contains(report.Problems[0].Error, "takes the program that wrote the journal") {
		t.Fatalf("without a machine the report is %+v", report)
	}
	wantEqual(t, "the repair", repairNow(t, dir).OK, true)
	wantWhole(t, readerOf(dir), 500)
}

func TestRepairPiecesASegmentTogetherFromTwoDamagedCopies(t *testing.T) {
	dir, backup := history(t, smallOptions(), 200), t.TempDir()
	must(readerOf(dir).Backup(t.Context(), backup, BackupOptions{}))
	name := filepath.Base(glob(dir, "input-*")[1])
	original := contents(dir)[name]
	flipBit(filepath.Join(dir, name), 300)
	flipBit(filepath.Join(dir, name), 3000)
	flipBit(filepath.Join(backup, name), 1500)

	_, err := Repair(t.Context(), dir, chainDef, RepairOptions{Backup: history(t, smallOptions(), 1)})
	wantError(t, err, nil, "is no backup of")
	wantEqual(t, "the repair", must(Repair(t.Context(), dir, Definition{}, RepairOptions{Apply: true, Backup: backup})).OK, true)
	wantEqual(t, "the segment", contents(dir)[name], original)
}

func TestRepairTakesNothingFromABackupOfAnotherHistory(t *testing.T) {
	a, b := fork(t)
	name := filepath.Base(glob(a, "input-*")[1]) // it holds seq 101
	check(os.Remove(filepath.Join(a, name)))
	report := must(Repair(t.Context(), a, chainDef, RepairOptions{Apply: true, Backup: b}))
	if len(report.Lost) != 1 || len(glob(a, name)) > 0 {
		t.Fatalf("the report is %+v", report)
	}
}

func TestRepairUsesTheSoundCopyAndSetsAStrayAside(t *testing.T) {
	dir, other := history(t, smallOptions(), 300), history(t, Options{SegmentSize: 6 << 10}, 300)
	name := filepath.Base(glob(dir, "input-*")[1])
	live := contents(dir)[name]
	must(archiveOffline(t, dir))
	writeFile(dir, name, live[:1000])
	stray := filepath.Base(glob(other, "input-*")[1])
	writeFile(dir, stray, contents(other)[stray])

	wantEqual(t, "the planned steps", len(must(Repair(t.Context(), dir, chainDef, RepairOptions{})).Steps), 2)
	wantEqual(t, "the repair", repairNow(t, dir).OK, true)
	wantEqual(t, "the files set aside", len(glob(dir, "*.aside-1")), 2)
	wantWhole(t, readerOf(dir), 300)
}

func TestRepairSaysWhichInputsAreLostAndRestoreSavesTheRest(t *testing.T) {
	dir := history(t, smallOptions(), 100, 300)
	segment := statusOf(readerOf(dir)).Input.Segments[2]
	flipBit(filepath.Join(dir, segment.File), 1500)
	flipBit(glob(dir, "events-*")[0], 500)
	flipBit(newest(glob(dir, "events-*")), 100)
	readable, _ := collect(readerOf(dir).Inputs(t.Context(), 1))
	inputs := contents(dir)[segment.File]

	report := repairNow(t, dir)
	if report.OK || len(report.Lost) != 1 || len(report.Steps) != 1 || len(report.Problems) != 1 {
		t.Fatalf("the report is %+v", report)
	}
	lost := report.Lost[0]
	wantEqual(t, "the lost inputs", fmt.Sprint(lost.File, lost.First, *lost.Last), fmt.Sprint(segment.File, len(readable)+1, len(readable)+7))
	wantEqual(t, "the damaged input segment", contents(dir)[segment.File], inputs)

	saved := t.TempDir()
	_, err := readerOf(dir).Restore(t.Context(), saved, chainDef, RestoreOptions{UntilSeq: &lost.First})
	wantDamage(t, err, segment.File)
	restored := must(readerOf(dir).Restore(t.Context(), saved, chainDef, RestoreOptions{UntilSeq: new(lost.First - 1)}))
	wantEqual(t, "the warnings", len(restored.Warnings), 1)
	wantWhole(t, readerOf(saved), lost.First-1)
}

func TestRepairDoesNotCoverUpInputsThatOnlyDamagedFilesShow(t *testing.T) {
	dir := history(t, smallOptions(), 10)
	early := contents(dir)
	j := openChain(t, dir, smallOptions())
	submitThrough(j, 31)
	check(j.Close())
	check(os.Remove(newest(glob(dir, "snapshots/*"))))
	writeFile(dir, "input-00000000000000000000.log", early["input-00000000000000000000.log"])
	flipBit(newest(glob(dir, "events-*")), 200)
	before := contents(dir)

	report := repairNow(t, dir)
	if len(report.Lost) != 1 || report.Lost[0].First != 11 || !maps.Equal(contents(dir), before) {
		t.Fatalf("the report is %+v", report)
	}
}

// A drifting machine is a chain whose events for one input have changed.
type drifting struct {
	chain
	at uint64
}

func (d *drifting) Apply(in Input, emit func([]byte)) {
	d.chain.Apply(in, func(event []byte) {
		if in.Seq == d.at {
			event[0]++
		}
		emit(event)
	})
}

func driftingAt(seq uint64) Definition {
	def := chainDef
	def.New = func([]byte) (Machine, error) { return &drifting{at: seq}, nil }
	return def
}

func TestRepairNeverHidesADivergence(t *testing.T) {
	// With no snapshot, only the event log itself can show it.
	source := history(t, smallOptions(), 330)
	check(os.RemoveAll(filepath.Join(source, "snapshots")))
	segments := statusOf(readerOf(source)).Events.Segments
	middle, last := segments[2], segments[len(segments)-1]
	inputOfEvent := func(seq uint64) (input uint64) {
		for event, err := range readerOf(source).Events(t.Context(), seq) {
			return must(event, err).Input
		}
		return 0
	}
	remove := func(dir string) { check(os.Remove(filepath.Join(dir, middle.File))) }
	for what, c := range map[string]struct {
		harm  func(dir string)
		event uint64
	}{
		"with no damage":          {func(string) {}, 10},
		"before the damage":       {remove, 10},
		"in the missing segment":  {remove, middle.FirstSeq + 10},
		"after the damage":        {remove, last.FirstSeq},
		"in the damaged last one": {func(dir string) { writeFile(dir, last.File, *flipped(contents(dir)[last.File], 100)) }, last.FirstSeq},
	} {
		t.Run(what, func(t *testing.T) {
			dir := cloneDir(t, source)
			c.harm(dir)
			before := contents(dir)
			report, err := Repair(t.Context(), dir, driftingAt(inputOfEvent(c.event)), RepairOptions{Apply: true})
			if _, ok := errors.AsType[*DivergenceError](err); !ok || report.OK || !maps.Equal(contents(dir), before) {
				t.Fatalf("the repair gives %+v, %v", report, err)
			}
		})
	}
}
