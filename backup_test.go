package daybook_test

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
)

// portable leaves out the files that a backup does not copy.
func portable(files map[string]string) map[string]string {
	delete(files, fixture.PrimaryMarker)
	delete(files, fixture.BackupMarker)
	delete(files, fixture.TimesFile)
	delete(files, fixture.DigestFile)
	return files
}

func TestBackupCopiesOnlyWhatIsNew(t *testing.T) {
	dir, to := fixture.History(t, fixture.SmallOptions(), 300, 400), filepath.Join(t.TempDir(), "new", "backup")
	must.Do(fixture.ReaderOf(dir).SetCursor(t.Context(), "old", 5))
	before := fixture.Contents(fixture.Unmarked(dir))
	first := fixture.BackUp(t, dir, to)
	must.Equal(t, "the first backup", fmt.Sprint(first.Inputs, first.Files), fmt.Sprint(400, len(before)-2))
	if !maps.Equal(portable(fixture.Contents(to)), before) || !maps.Equal(fixture.Contents(dir), before) {
		t.Fatal("the backup of a closed journal is not its exact copy")
	}
	must.Equal(t, "the files of a second backup", fixture.BackUp(t, dir, to).Files, 0)

	j := fixture.OpenChain(t, dir, fixture.SmallOptions())
	fixture.SubmitThrough(j, 401)
	must.Equal(t, "the files after one more input", fixture.BackUp(t, dir, to).Files, 2)

	must.Do(j.Reader().DropCursor(t.Context(), "old"))
	must.Do(j.Reader().SetCursor(t.Context(), "new", 500))
	for _, last := range []uint64{500, 600, 700} {
		fixture.SubmitThrough(j, last)
		must.Get(j.Snapshot(t.Context()))
	}
	must.Get(j.Archive(t.Context()))
	must.Do(j.Close())
	fixture.BackUp(t, dir, to)
	if !maps.Equal(portable(fixture.Contents(to)), portable(fixture.Contents(dir))) {
		t.Fatalf("the backup has %v", slices.Sorted(maps.Keys(fixture.Contents(to))))
	}
}

func TestBackupBesideAWriterThatIsArchiving(t *testing.T) {
	opts := fixture.SmallOptions()
	opts.NoArchive, opts.SnapshotEvery, opts.KeepSnapshots = false, 50, 1
	dir, to := t.TempDir(), t.TempDir()
	j := fixture.OpenChain(t, dir, opts)
	ctx, stop := context.WithCancel(t.Context())
	var writer sync.WaitGroup
	defer writer.Wait()
	defer stop()
	writer.Go(func() {
		for last := uint64(7); ctx.Err() == nil && last < 5000; last += 7 {
			fixture.SubmitThrough(j, last)
		}
	})
	for round := range 12 {
		acknowledged := j.Durable().Input
		report := must.Get([]*daybook.Reader{fixture.ReaderOf(dir), j.Reader()}[round%2].Backup(t.Context(), to, daybook.BackupOptions{Quick: round%3 > 0}))
		if report.Inputs < acknowledged {
			t.Fatalf("the backup has %d inputs, and %d were acknowledged before it", report.Inputs, acknowledged)
		}
		fixture.WantWhole(t, fixture.ReaderOf(to), report.Inputs)
		must.Do(fixture.OpenChain(t, fixture.CloneDir(t, to), fixture.SmallOptions()).Close())
	}
}

func TestBackupMendsItsCopyAndRefusesDamage(t *testing.T) {
	dir, to := fixture.History(t, fixture.SmallOptions(), 200, 300), t.TempDir()
	must.Get(fixture.ArchiveOffline(t, dir))
	fixture.BackUp(t, dir, to)
	for _, pattern := range []string{"archive/input-*", "input-*", "events-*", "snapshots/*"} {
		fixture.FlipBit(fixture.Newest(fixture.Glob(to, pattern)), 80)
	}
	must.Do(os.Remove(fixture.Glob(to, "archive/events-*")[1]))
	must.Equal(t, "the files copied again", fixture.BackUp(t, dir, to).Files, 5)
	fixture.WantWhole(t, fixture.ReaderOf(to), 300)

	j := fixture.OpenChain(t, dir, fixture.SmallOptions())
	fixture.SubmitThrough(j, 600)
	must.Do(j.Close())
	segments := fixture.Glob(dir, "input-*")
	fixture.FlipBit(segments[len(segments)-2], 500)
	_, err := fixture.ReaderOf(dir).Backup(t.Context(), to, daybook.BackupOptions{})
	fixture.WantDamage(t, err, filepath.Base(segments[len(segments)-2]))
	fixture.WantWhole(t, fixture.ReaderOf(to), 300)
}

func TestBackupWritesOverNothing(t *testing.T) {
	a, b := fixture.Fork(t)
	ahead, notes := fixture.CloneDir(t, a), t.TempDir()
	j := fixture.OpenChain(t, ahead, fixture.SmallOptions())
	fixture.SubmitThrough(j, 301)
	must.Do(j.Close())
	fixture.WriteFile(notes, "notes.txt", "mine")
	for to, words := range map[string]string{
		fixture.Unmarked(b): "has been written to", fixture.Unmarked(ahead): "up to seq 301", notes: "notes.txt", a: "the journal itself",
		fixture.History(t, fixture.SmallOptions(), 1): "it holds journal",
	} {
		before := fixture.Contents(to)
		_, err := fixture.ReaderOf(a).Backup(t.Context(), to, daybook.BackupOptions{})
		must.Fail(t, err, daybook.ErrOccupied, words)
		if !maps.Equal(fixture.Contents(to), before) {
			t.Fatalf("the folder was changed before %v", err)
		}
	}
}

func TestRestoreForksHistory(t *testing.T) {
	dir, to := fixture.History(t, fixture.SmallOptions(), 400, 500), filepath.Join(t.TempDir(), "fork")
	must.Get(fixture.ArchiveOffline(t, dir))
	old := fixture.ReaderOf(dir)
	must.Do(old.SetCursor(t.Context(), "behind", 200))
	must.Do(old.SetCursor(t.Context(), "ahead", 700))
	before := fixture.Contents(dir)

	report := must.Get(old.Restore(t.Context(), to, fixture.ChainDef, daybook.RestoreOptions{UntilSeq: new(uint64(302)), Options: daybook.Options{SegmentSize: 4 << 10}}))
	r := fixture.ReaderOf(to)
	must.Equal(t, "the hash", report.SHA256, fixture.WantWhole(t, r, 302).SHA256)
	if !slices.Equal(must.Get(fixture.Collect(r.Events(t.Context(), 1))), must.Get(fixture.Collect(old.Events(t.Context(), 1)))[:fixture.EventsThrough(302)]) {
		t.Fatal("the restored events are not the old ones")
	}
	info, parent, status := must.Get(r.Info(t.Context())), must.Get(old.Info(t.Context())), fixture.StatusOf(r)
	if info.Journal == parent.Journal || info.Journal != report.Journal || info.Parent != parent.Journal || info.Fork != 302 {
		t.Fatalf("the new journal is %+v, and the old %+v", info, parent)
	}
	must.Equal(t, "the cursors", fmt.Sprint(status.Cursors), fmt.Sprintf("map[ahead:%d behind:200]", fixture.EventsThrough(302)))
	fixture.WantArchivedTo(t, status.Input, 302, "snapshot")
	fixture.WantArchivedTo(t, status.Events, 200, "cursor:behind")
	must.Equal(t, "whether the old journal is unchanged", maps.Equal(fixture.Contents(dir), before), true)

	j := fixture.OpenChain(t, to, fixture.SmallOptions())
	must.Equal(t, "the recovery", j.Recovery(), daybook.Recovery{Snapshot: 302})
	fixture.SubmitThrough(j, 400)
	fixture.WantWhole(t, r, 400)
}

func TestRestoreFindsItsEnd(t *testing.T) {
	dir, start := t.TempDir(), time.Date(2012, 6, 21, 9, 30, 0, 0, time.UTC)
	j := fixture.OpenChain(t, dir, fixture.SmallOptions())
	for i, second := range []time.Duration{0, 1, 1, 3, 2, 4} {
		must.Get(j.SubmitBatch(t.Context(), []daybook.Input{{Data: fixture.NthInput(uint64(i + 1)), Time: start.Add(second * time.Second)}}))
	}
	for want, opts := range map[uint64]daybook.RestoreOptions{
		6: {}, 0: {UntilSeq: new(uint64(0))}, 1: {UntilTime: start}, 3: {UntilTime: start.Add(time.Second)},
		5: {UntilTime: start.Add(3 * time.Second)},
	} {
		to := t.TempDir()
		must.Equal(t, "the inputs restored", must.Get(fixture.ReaderOf(dir).Restore(t.Context(), to, fixture.ChainDef, opts)).Inputs, want)
		fixture.WantWhole(t, fixture.ReaderOf(to), want)
	}
	for _, opts := range []daybook.RestoreOptions{{UntilSeq: new(uint64(7))}, {UntilTime: start.Add(time.Hour)}} {
		to := t.TempDir()
		_, err := fixture.ReaderOf(dir).Restore(t.Context(), to, fixture.ChainDef, opts)
		must.Fail(t, err, daybook.ErrPastEnd, "6")
		must.Equal(t, "the files left", len(fixture.Contents(to)), 0)
	}
}

func TestRestoreRefusesAndLeavesNoJournal(t *testing.T) {
	dir, to := fixture.History(t, fixture.SmallOptions(), 100), t.TempDir()
	_, err := fixture.ReaderOf(dir).Restore(t.Context(), dir, fixture.ChainDef, daybook.RestoreOptions{})
	must.Fail(t, err, daybook.ErrOccupied)

	_, err = fixture.ReaderOf(dir).Restore(t.Context(), to, fixture.DriftingAt(50), daybook.RestoreOptions{})
	must.Fail(t, err, nil, "diverges", "input 50", "delete that folder")
	_, err = daybook.Open(t.Context(), to, fixture.ChainDef, fixture.SmallOptions())
	must.Fail(t, err, daybook.ErrNoJournal, "a restore into it")
	_, err = daybook.OpenReader(to, daybook.ReadOptions{})
	must.Fail(t, err, daybook.ErrNoJournal, "a restore into it")
	_, err = fixture.ReaderOf(dir).Restore(t.Context(), to, fixture.ChainDef, daybook.RestoreOptions{})
	must.Fail(t, err, daybook.ErrOccupied)
}

func TestDamagedBackupStillGuardsItsInputs(t *testing.T) {
	a, b := fixture.Fork(t)
	for _, harm := range []func(segments []string){
		func(s []string) { fixture.FlipBit(fixture.Newest(s), 200); fixture.FlipBit(s[len(s)-2], -50) },
		func(s []string) { fixture.FlipBit(fixture.Newest(s), 20); must.Do(os.Remove(s[len(s)-2])) },
	} {
		to := fixture.Unmarked(fixture.CloneDir(t, b))
		harm(fixture.Glob(to, "input-*"))
		before := fixture.Contents(to)
		_, err := fixture.ReaderOf(a).Backup(t.Context(), to, daybook.BackupOptions{})
		must.Fail(t, err, daybook.ErrOccupied)
		must.Equal(t, "whether the backup is unchanged", maps.Equal(fixture.Contents(to), before), true)
	}
}

func TestBackupAndRestoreStayOutOfTheJournal(t *testing.T) {
	dir, links := fixture.History(t, fixture.SmallOptions(), 200), t.TempDir()
	must.Get(fixture.ArchiveOffline(t, dir))
	must.Do(os.Symlink(dir, filepath.Join(links, "same")))
	must.Do(os.Mkdir(filepath.Join(links, "shared"), 0o700))
	must.Do(os.Symlink(filepath.Join(dir, "archive"), filepath.Join(links, "shared", "archive")))
	fixture.WriteFile(links, "file", "")
	for _, to := range []string{filepath.Join(dir, "cursors"), links + "/same", links + "/same/new", links + "/shared", links + "/file"} {
		_, err := fixture.ReaderOf(dir).Backup(t.Context(), to, daybook.BackupOptions{})
		must.Fail(t, err, daybook.ErrOccupied)
		_, err = fixture.ReaderOf(dir).Restore(t.Context(), to, fixture.ChainDef, daybook.RestoreOptions{})
		must.Fail(t, err, daybook.ErrOccupied)
	}
	must.Do(os.MkdirAll(filepath.Join(dir, "cursors", "old"), 0o700))
	fixture.WantWhole(t, fixture.ReaderOf(dir), 200)
}

func TestSnapshotOfAnotherHistoryIsBlamedAndNotSpread(t *testing.T) {
	const name = "snapshots/00000000000000000300.snap"
	a, b := fixture.Fork(t)
	to := t.TempDir()
	fixture.BackUp(t, a, to)
	fixture.WriteFile(a, name, fixture.Contents(b)[name])
	_, err := fixture.ReaderOf(a).Backup(t.Context(), to, daybook.BackupOptions{})
	fixture.WantDamage(t, err, name)
	fixture.WantWhole(t, fixture.ReaderOf(to), 300)

	fixture.FlipBit(fixture.Glob(a, "events-*")[1], 500)
	if report := fixture.RepairNow(t, a); len(report.Steps) != 1 || len(report.Problems) != 1 || report.Problems[0].File != name {
		t.Fatalf("the repair gives %+v", report)
	}
	must.Equal(t, "the restore's warning", must.Get(fixture.ReaderOf(a).Restore(t.Context(), t.TempDir(), fixture.ChainDef, daybook.RestoreOptions{})).Warnings[0].File, name)
}

func TestRestoreFindsADivergenceThatOnlyASnapshotShows(t *testing.T) {
	dir := fixture.History(t, fixture.SmallOptions(), 100)
	for _, path := range fixture.Glob(dir, "events-*") {
		must.Do(os.Remove(path))
	}
	_, err := fixture.ReaderOf(dir).Restore(t.Context(), t.TempDir(), fixture.DriftingAt(50), daybook.RestoreOptions{})
	must.Fail(t, err, nil, "diverges")
	must.Equal(t, "the inputs restored", must.Get(fixture.ReaderOf(dir).Restore(t.Context(), t.TempDir(), fixture.ChainDef, daybook.RestoreOptions{})).Inputs, 100)
}
