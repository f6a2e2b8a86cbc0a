package admin

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
)

func backupOf(t *testing.T, dir string) string {
	t.Helper()
	to := t.TempDir()
	fixture.BackUp(t, dir, to)
	return to
}

func wantNoBackupInto(t *testing.T, from, to string) {
	t.Helper()
	before := fixture.Contents(to)
	_, err := fixture.ReaderOf(from).Backup(t.Context(), to, daybook.BackupOptions{})
	must.Fail(t, err, daybook.ErrNotBackup, to)
	must.Fail(t, err, daybook.ErrOccupied)
	must.Equal(t, "whether the target is unchanged", maps.Equal(fixture.Contents(to), before), true)
}

func TestBackupRefusesAJournalInUse(t *testing.T) {
	setCursor := func(dir, name string, seq uint64) { must.Do(fixture.ReaderOf(dir).SetCursor(t.Context(), name, seq)) }
	for name, prepare := range map[string]func(journal, backup string){
		"as they are":          func(string, string) {},
		"the journal unmarked": func(j, _ string) { fixture.Unmarked(j) },
		"the backup unmarked":  func(_, b string) { fixture.Unmarked(b) },
		"a cursor has moved":   func(j, b string) { setCursor(fixture.Unmarked(j), "reader", 9); fixture.Unmarked(b) },
		"a cursor is new":      func(j, b string) { setCursor(fixture.Unmarked(j), "new", 0); fixture.Unmarked(b) },
		"a snapshot is new": func(j, b string) {
			fixture.Unmarked(j)
			must.Do(os.Remove(fixture.Newest(fixture.Glob(fixture.Unmarked(b), "snapshots/*"))))
		},
		"the journal has bucket": func(j, b string) {
			must.Get(fixture.ArchiveTo(j, fixture.NewBucket().Remote()))
			fixture.Unmarked(j)
			fixture.Unmarked(b)
		},
		"the writer was killed": func(j, b string) {
			must.Do(os.Truncate(fixture.Newest(fixture.Glob(fixture.Unmarked(j), "input-*")), 8<<10))
			fixture.Unmarked(b)
		},
	} {
		t.Run(name, func(t *testing.T) {
			journal := fixture.History(t, fixture.SmallOptions(), 100, 200)
			setCursor(journal, "reader", 5)
			backup := backupOf(t, journal)
			prepare(journal, backup)
			wantNoBackupInto(t, backup, journal)
		})
	}
}

func TestBackupThatAWriterHasOpenedIsNoBackup(t *testing.T) {
	journal := fixture.History(t, fixture.SmallOptions(), 100)
	backup := backupOf(t, journal)
	inPlace := fixture.CloneDir(t, backup)
	must.Do(fixture.OpenChain(t, inPlace, fixture.SmallOptions()).Close())
	wantNoBackupInto(t, journal, inPlace)
	wantNoBackupInto(t, backup, inPlace)
	fixture.BackUp(t, inPlace, backup)
}

func TestUnmarkedBackupIsRefreshedAndLosesNothing(t *testing.T) {
	journal := fixture.History(t, fixture.SmallOptions(), 100, 200, 300)
	r := fixture.ReaderOf(journal)
	for _, name := range []string{"ahead", "back", "dropped"} {
		must.Do(r.SetCursor(t.Context(), name, 50))
	}
	backup := fixture.Unmarked(backupOf(t, journal))

	// Nothing tells these two apart, so neither may be marked.
	must.Do(r.SetCursor(t.Context(), "ahead", 60))
	fixture.BackUp(t, fixture.Unmarked(journal), backup)
	must.Equal(t, "the marks", len(fixture.Glob(backup, "ROLE.*")), 0)

	fixture.Extend(t, journal, 400)
	must.Do(r.SetCursor(t.Context(), "back", 10))
	must.Do(r.DropCursor(t.Context(), "dropped"))
	for _, want := range []string{"map[ahead:60 back:50 dropped:50] 100 200 300 400", "map[ahead:60 back:10] 200 300 400"} {
		fixture.BackUp(t, fixture.Unmarked(journal), backup)
		must.Do(fixture.CompareSnapshotsAndCursors(fixture.StatusOf(fixture.ReaderOf(backup)), want))
	}
	fixture.WantWhole(t, fixture.ReaderOf(backup), 400)
}

func TestBackupReportsDamagedSnapshotsAndCursorsAndKeepsItsOwn(t *testing.T) {
	journal := fixture.History(t, fixture.SmallOptions(), 100, 200, 300)
	must.Do(fixture.ReaderOf(journal).SetCursor(t.Context(), "reader", 50))
	backup := backupOf(t, journal)
	fixture.Extend(t, journal, 400)
	for _, path := range append(fixture.Glob(journal, "snapshots/*"), filepath.Join(journal, "cursors", "reader")) {
		fixture.FlipBit(path, -1)
	}
	report, err := fixture.ReaderOf(journal).Backup(t.Context(), backup, daybook.BackupOptions{})
	fixture.WantDamage(t, err, "snapshots/")
	must.Equal(t, "the inputs and problems", fmt.Sprint(report.Inputs, len(report.Problems)), "400 4")
	must.Do(fixture.CompareSnapshotsAndCursors(fixture.StatusOf(fixture.ReaderOf(backup)), "map[reader:50] 100 200 300"))
	fixture.WantWhole(t, fixture.ReaderOf(backup), 400)
}
