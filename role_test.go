package daybook_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"testing"

	. "github.com/daybook/daybook"
)

// unmarked makes a folder as release 1 would have left it.
func unmarked(dir string) string {
	for _, path := range glob(dir, "ROLE.*") {
		check(os.Remove(path))
	}
	return dir
}

func backupOf(t *testing.T, dir string) string {
	t.Helper()
	to := t.TempDir()
	backUp(t, dir, to)
	return to
}

func wantNoBackupInto(t *testing.T, from, to string) {
	t.Helper()
	before := contents(to)
	_, err := readerOf(from).Backup(t.Context(), to, BackupOptions{})
	wantError(t, err, ErrNotBackup, to)
	wantError(t, err, ErrOccupied)
	wantEqual(t, "whether the target is unchanged", maps.Equal(contents(to), before), true)
}

func TestBackupRefusesAJournalInUse(t *testing.T) {
	setCursor := func(dir, name string, seq uint64) { check(readerOf(dir).SetCursor(t.Context(), name, seq)) }
	for name, prepare := range map[string]func(journal, backup string){
		"as they are":            func(string, string) {},
		"the journal unmarked":   func(j, _ string) { unmarked(j) },
		"the backup unmarked":    func(_, b string) { unmarked(b) },
		"a cursor has moved":     func(j, b string) { setCursor(unmarked(j), "reader", 9); unmarked(b) },
		"a cursor is new":        func(j, b string) { setCursor(unmarked(j), "new", 0); unmarked(b) },
		"a snapshot is new":      func(j, b string) { unmarked(j); check(os.Remove(newest(glob(unmarked(b), "snapshots/*")))) },
		"the journal has bucket": func(j, b string) { must(archiveTo(j, newMemBucket().remote())); unmarked(j); unmarked(b) },
		"the writer was killed": func(j, b string) {
			check(os.Truncate(newest(glob(unmarked(j), "input-*")), 8<<10))
			unmarked(b)
		},
	} {
		t.Run(name, func(t *testing.T) {
			journal := history(t, smallOptions(), 100, 200)
			setCursor(journal, "reader", 5)
			backup := backupOf(t, journal)
			prepare(journal, backup)
			wantNoBackupInto(t, backup, journal)
		})
	}
}

func TestBackupThatAWriterHasOpenedIsNoBackup(t *testing.T) {
	journal := history(t, smallOptions(), 100)
	backup := backupOf(t, journal)
	inPlace := cloneDir(t, backup)
	check(openChain(t, inPlace, smallOptions()).Close())
	wantNoBackupInto(t, journal, inPlace)
	wantNoBackupInto(t, backup, inPlace)
	backUp(t, inPlace, backup)
}

func TestUnmarkedBackupIsRefreshedAndLosesNothing(t *testing.T) {
	journal := history(t, smallOptions(), 100, 200, 300)
	r := readerOf(journal)
	for _, name := range []string{"ahead", "back", "dropped"} {
		check(r.SetCursor(t.Context(), name, 50))
	}
	backup := unmarked(backupOf(t, journal))

	// Nothing tells these two apart, so neither may be marked.
	check(r.SetCursor(t.Context(), "ahead", 60))
	backUp(t, unmarked(journal), backup)
	wantEqual(t, "the marks", len(glob(backup, "ROLE.*")), 0)

	extend(t, journal, 400)
	check(r.SetCursor(t.Context(), "back", 10))
	check(r.DropCursor(t.Context(), "dropped"))
	for _, want := range []string{"map[ahead:60 back:50 dropped:50] 100 200 300 400", "map[ahead:60 back:10] 200 300 400"} {
		backUp(t, unmarked(journal), backup)
		check(wantMarkers(statusOf(readerOf(backup)), want))
	}
	wantWhole(t, readerOf(backup), 400)
}

func TestBackupReportsDamagedSnapshotsAndCursorsAndKeepsItsOwn(t *testing.T) {
	journal := history(t, smallOptions(), 100, 200, 300)
	check(readerOf(journal).SetCursor(t.Context(), "reader", 50))
	backup := backupOf(t, journal)
	extend(t, journal, 400)
	for _, path := range append(glob(journal, "snapshots/*"), filepath.Join(journal, "cursors", "reader")) {
		flipBit(path, -1)
	}
	report, err := readerOf(journal).Backup(t.Context(), backup, BackupOptions{})
	wantDamage(t, err, "snapshots/")
	wantEqual(t, "the inputs and problems", fmt.Sprint(report.Inputs, len(report.Problems)), "400 4")
	check(wantMarkers(statusOf(readerOf(backup)), "map[reader:50] 100 200 300"))
	wantWhole(t, readerOf(backup), 400)
}
