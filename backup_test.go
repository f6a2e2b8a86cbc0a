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

	. "github.com/daybook/daybook"
)

func backUp(t *testing.T, dir, to string) BackupReport {
	t.Helper()
	return must(readerOf(dir).Backup(t.Context(), to, BackupOptions{}))
}

// portable leaves out the files that a backup does not copy.
func portable(files map[string]string) map[string]string {
	delete(files, primaryMarker)
	delete(files, backupMarker)
	delete(files, timesFile)
	return files
}

func TestBackupCopiesOnlyWhatIsNew(t *testing.T) {
	dir, to := history(t, smallOptions(), 300, 400), filepath.Join(t.TempDir(), "new", "backup")
	check(readerOf(dir).SetCursor(t.Context(), "old", 5))
	before := contents(unmarked(dir))
	first := backUp(t, dir, to)
	wantEqual(t, "the first backup", fmt.Sprint(first.Inputs, first.Files), fmt.Sprint(400, len(before)-2))
	if !maps.Equal(portable(contents(to)), before) || !maps.Equal(contents(dir), before) {
		t.Fatal("the backup of a closed journal is not its exact copy")
	}
	wantEqual(t, "the files of a second backup", backUp(t, dir, to).Files, 0)

	j := openChain(t, dir, smallOptions())
	submitThrough(j, 401)
	wantEqual(t, "the files after one more input", backUp(t, dir, to).Files, 2)

	check(j.Reader().DropCursor(t.Context(), "old"))
	check(j.Reader().SetCursor(t.Context(), "new", 500))
	for _, last := range []uint64{500, 600, 700} {
		submitThrough(j, last)
		must(j.Snapshot(t.Context()))
	}
	must(j.Archive(t.Context()))
	check(j.Close())
	backUp(t, dir, to)
	if !maps.Equal(portable(contents(to)), portable(contents(dir))) {
		t.Fatalf("the backup has %v", slices.Sorted(maps.Keys(contents(to))))
	}
}

func TestBackupBesideAWriterThatIsArchiving(t *testing.T) {
	opts := smallOptions()
	opts.NoArchive, opts.SnapshotEvery, opts.KeepSnapshots = false, 50, 1
	dir, to := t.TempDir(), t.TempDir()
	j := openChain(t, dir, opts)
	ctx, stop := context.WithCancel(t.Context())
	var writer sync.WaitGroup
	defer writer.Wait()
	defer stop()
	writer.Go(func() {
		for last := uint64(7); ctx.Err() == nil && last < 5000; last += 7 {
			submitThrough(j, last)
		}
	})
	for round := range 12 {
		acknowledged := j.Durable().Input
		report := must([]*Reader{readerOf(dir), j.Reader()}[round%2].Backup(t.Context(), to, BackupOptions{Quick: round%3 > 0}))
		if report.Inputs < acknowledged {
			t.Fatalf("the backup has %d inputs, and %d were acknowledged before it", report.Inputs, acknowledged)
		}
		wantWhole(t, readerOf(to), report.Inputs)
		check(openChain(t, cloneDir(t, to), smallOptions()).Close())
	}
}

func TestBackupMendsItsCopyAndRefusesDamage(t *testing.T) {
	dir, to := history(t, smallOptions(), 200, 300), t.TempDir()
	must(archiveOffline(t, dir))
	backUp(t, dir, to)
	for _, pattern := range []string{"archive/input-*", "input-*", "events-*", "snapshots/*"} {
		flipBit(newest(glob(to, pattern)), 80)
	}
	check(os.Remove(glob(to, "archive/events-*")[1]))
	wantEqual(t, "the files copied again", backUp(t, dir, to).Files, 5)
	wantWhole(t, readerOf(to), 300)

	j := openChain(t, dir, smallOptions())
	submitThrough(j, 600)
	check(j.Close())
	segments := glob(dir, "input-*")
	flipBit(segments[len(segments)-2], 500)
	_, err := readerOf(dir).Backup(t.Context(), to, BackupOptions{})
	wantDamage(t, err, filepath.Base(segments[len(segments)-2]))
	wantWhole(t, readerOf(to), 300)
}

func TestBackupWritesOverNothing(t *testing.T) {
	a, b := fork(t)
	ahead, notes := cloneDir(t, a), t.TempDir()
	j := openChain(t, ahead, smallOptions())
	submitThrough(j, 301)
	check(j.Close())
	writeFile(notes, "notes.txt", "mine")
	for to, words := range map[string]string{
		unmarked(b): "has been written to", unmarked(ahead): "up to seq 301", notes: "notes.txt", a: "the journal itself",
		history(t, smallOptions(), 1): "it holds journal",
	} {
		before := contents(to)
		_, err := readerOf(a).Backup(t.Context(), to, BackupOptions{})
		wantError(t, err, ErrOccupied, words)
		if !maps.Equal(contents(to), before) {
			t.Fatalf("the folder was changed before %v", err)
		}
	}
}

func TestRestoreForksHistory(t *testing.T) {
	dir, to := history(t, smallOptions(), 400, 500), filepath.Join(t.TempDir(), "fork")
	must(archiveOffline(t, dir))
	old := readerOf(dir)
	check(old.SetCursor(t.Context(), "behind", 200))
	check(old.SetCursor(t.Context(), "ahead", 700))
	before := contents(dir)

	report := must(old.Restore(t.Context(), to, chainDef, RestoreOptions{UntilSeq: new(uint64(302)), Options: Options{SegmentSize: 4 << 10}}))
	r := readerOf(to)
	wantEqual(t, "the hash", report.SHA256, wantWhole(t, r, 302).SHA256)
	if !slices.Equal(must(collect(r.Events(t.Context(), 1))), must(collect(old.Events(t.Context(), 1)))[:eventsThrough(302)]) {
		t.Fatal("the restored events are not the old ones")
	}
	info, parent, status := must(r.Info(t.Context())), must(old.Info(t.Context())), statusOf(r)
	if info.Journal == parent.Journal || info.Journal != report.Journal || info.Parent != parent.Journal || info.Fork != 302 {
		t.Fatalf("the new journal is %+v, and the old %+v", info, parent)
	}
	wantEqual(t, "the cursors", fmt.Sprint(status.Cursors), fmt.Sprintf("map[ahead:%d behind:200]", eventsThrough(302)))
	wantArchivedTo(t, status.Input, 302, "snapshot")
	wantArchivedTo(t, status.Events, 200, "cursor:behind")
	wantEqual(t, "whether the old journal is unchanged", maps.Equal(contents(dir), before), true)

	j := openChain(t, to, smallOptions())
	wantEqual(t, "the recovery", j.Recovery(), Recovery{Snapshot: 302})
	submitThrough(j, 400)
	wantWhole(t, r, 400)
}

func TestRestoreFindsItsEnd(t *testing.T) {
	dir, start := t.TempDir(), time.Date(2012, 6, 21, 9, 30, 0, 0, time.UTC)
	j := openChain(t, dir, smallOptions())
	for i, second := range []time.Duration{0, 1, 1, 3, 2, 4} {
		must(j.SubmitBatch(t.Context(), []Input{{Data: nthInput(uint64(i + 1)), Time: start.Add(second * time.Second)}}))
	}
	for want, opts := range map[uint64]RestoreOptions{
		6: {}, 0: {UntilSeq: new(uint64(0))}, 1: {UntilTime: start}, 3: {UntilTime: start.Add(time.Second)},
		5: {UntilTime: start.Add(3 * time.Second)},
	} {
		to := t.TempDir()
		wantEqual(t, "the inputs restored", must(readerOf(dir).Restore(t.Context(), to, chainDef, opts)).Inputs, want)
		wantWhole(t, readerOf(to), want)
	}
	for _, opts := range []RestoreOptions{{UntilSeq: new(uint64(7))}, {UntilTime: start.Add(time.Hour)}} {
		to := t.TempDir()
		_, err := readerOf(dir).Restore(t.Context(), to, chainDef, opts)
		wantError(t, err, ErrPastEnd, "6")
		wantEqual(t, "the files left", len(contents(to)), 0)
	}
}

func TestRestoreRefusesAndLeavesNoJournal(t *testing.T) {
	dir, to := history(t, smallOptions(), 100), t.TempDir()
	_, err := readerOf(dir).Restore(t.Context(), dir, chainDef, RestoreOptions{})
	wantError(t, err, ErrOccupied)

	_, err = readerOf(dir).Restore(t.Context(), to, driftingAt(50), RestoreOptions{})
	wantError(t, err, nil, "diverges", "input 50", "delete that folder")
	_, err = Open(t.Context(), to, chainDef, smallOptions())
	wantError(t, err, ErrNoJournal, "a restore into it")
	_, err = OpenReader(to, ReadOptions{})
	wantError(t, err, ErrNoJournal, "a restore into it")
	_, err = readerOf(dir).Restore(t.Context(), to, chainDef, RestoreOptions{})
	wantError(t, err, ErrOccupied)
}

func TestDamagedBackupStillGuardsItsInputs(t *testing.T) {
	a, b := fork(t)
	for _, harm := range []func(segments []string){
		func(s []string) { flipBit(newest(s), 200); flipBit(s[len(s)-2], -50) },
		func(s []string) { flipBit(newest(s), 20); check(os.Remove(s[len(s)-2])) },
	} {
		to := unmarked(cloneDir(t, b))
		harm(glob(to, "input-*"))
		before := contents(to)
		_, err := readerOf(a).Backup(t.Context(), to, BackupOptions{})
		wantError(t, err, ErrOccupied)
		wantEqual(t, "whether the backup is unchanged", maps.Equal(contents(to), before), true)
	}
}

func TestBackupAndRestoreStayOutOfTheJournal(t *testing.T) {
	dir, links := history(t, smallOptions(), 200), t.TempDir()
	must(archiveOffline(t, dir))
	check(os.Symlink(dir, filepath.Join(links, "same")))
	check(os.Mkdir(filepath.Join(links, "shared"), 0o700))
	check(os.Symlink(filepath.Join(dir, "archive"), filepath.Join(links, "shared", "archive")))
	writeFile(links, "file", "")
	for _, to := range []string{filepath.Join(dir, "cursors"), links + "/same", links + "/same/new", links + "/shared", links + "/file"} {
		_, err := readerOf(dir).Backup(t.Context(), to, BackupOptions{})
		wantError(t, err, ErrOccupied)
		_, err = readerOf(dir).Restore(t.Context(), to, chainDef, RestoreOptions{})
		wantError(t, err, ErrOccupied)
	}
	check(os.MkdirAll(filepath.Join(dir, "cursors", "old"), 0o700))
	wantWhole(t, readerOf(dir), 200)
}

func TestSnapshotOfAnotherHistoryIsBlamedAndNotSpread(t *testing.T) {
	const name = "snapshots/00000000000000000300.snap"
	a, b := fork(t)
	to := t.TempDir()
	backUp(t, a, to)
	writeFile(a, name, contents(b)[name])
	_, err := readerOf(a).Backup(t.Context(), to, BackupOptions{})
	wantDamage(t, err, name)
	wantWhole(t, readerOf(to), 300)

	flipBit(glob(a, "events-*")[1], 500)
	if report := repairNow(t, a); len(report.Steps) != 1 || len(report.Problems) != 1 || report.Problems[0].File != name {
		t.Fatalf("the repair gives %+v", report)
	}
	wantEqual(t, "the restore's warning", must(readerOf(a).Restore(t.Context(), t.TempDir(), chainDef, RestoreOptions{})).Warnings[0].File, name)
}

func TestRestoreFindsADivergenceThatOnlyASnapshotShows(t *testing.T) {
	dir := history(t, smallOptions(), 100)
	for _, path := range glob(dir, "events-*") {
		check(os.Remove(path))
	}
	_, err := readerOf(dir).Restore(t.Context(), t.TempDir(), driftingAt(50), RestoreOptions{})
	wantError(t, err, nil, "diverges")
	wantEqual(t, "the inputs restored", must(readerOf(dir).Restore(t.Context(), t.TempDir(), chainDef, RestoreOptions{})).Inputs, 100)
}
