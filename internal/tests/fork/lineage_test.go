package fork

import (
	"bytes"
	"compress/gzip"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/record"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/vfs"
	"github.com/daybook/daybook/internal/wal"
)

func wantAncestors(t *testing.T, dir string, want ...daybook.Ancestor) {
	t.Helper()
	info, status, parent := infoOf(t, dir), fixture.StatusOf(fixture.ReaderOf(dir)), want[len(want)-1]
	if !slices.Equal(info.Ancestors, want) || info.Parent != parent.Journal || info.Fork != parent.Input || info.Journal == parent.Journal {
		t.Fatalf("the info is %+v, want the ancestors %+v", info, want)
	}
	if status.Journal != info.Journal || status.Parent != info.Parent || *status.Fork != info.Fork {
		t.Fatalf("the status is %+v, and the info %+v", status, info)
	}
}

// upTo describes the journal in dir as an ancestor that is shared up to an input.
func upTo(t *testing.T, dir string, input uint64) daybook.Ancestor {
	return daybook.Ancestor{Journal: infoOf(t, dir).Journal, Input: input, Event: fixture.EventsThrough(input)}
}

func TestABackupTakesANewIDOnceAWriterOpensIt(t *testing.T) {
	parent, child, backup := family(t)
	must.Equal(t, "the id of a backup that nobody wrote to", infoOf(t, backup).Journal, infoOf(t, parent).Journal)
	wantAncestors(t, child, upTo(t, parent, 100))
	info, shared := infoOf(t, child), fixture.EventsThrough(100)
	must.Equal(t, "the writers of the events at the fork", info.WriterOf(shared)+info.WriterOf(shared+1), info.Parent+info.Journal)

	fixture.Extend(t, child, 320)
	must.Equal(t, "the id after a restart", infoOf(t, child).Journal, info.Journal)
	fixture.WantWhole(t, fixture.ReaderOf(child), 320)
	wantAncestors(t, childOf(t, child, 330), upTo(t, parent, 100), upTo(t, child, 320))
}

func TestEachCopyForksEvenWithNoInputBetween(t *testing.T) {
	for _, last := range []uint64{0, 100} {
		first := fixture.History(t, fixture.SmallOptions(), last)
		second := childOf(t, first, last)
		third := childOf(t, second, last+50)
		wantAncestors(t, third, upTo(t, first, last), upTo(t, second, last))
		fixture.WantWhole(t, fixture.ReaderOf(third), last+50)
	}
}

func TestABackupThatIsCopiedOverItsJournalForksOnce(t *testing.T) {
	parent := fixture.History(t, fixture.SmallOptions(), 100)
	dir := backupOf(t, parent)
	fixture.WriteFile(dir, fixture.PrimaryMarker, "")
	fixture.Extend(t, dir, 110)
	fixture.Extend(t, dir, 120)
	wantAncestors(t, dir, upTo(t, parent, 100))
}

func TestARefusedOpenDoesNotFork(t *testing.T) {
	backup := backupOf(t, fixture.Killed(t, 120, 100))
	before := fixture.Contents(backup)
	_, err := daybook.Open(t.Context(), backup, fixture.DriftingAt(110), fixture.SmallOptions())
	must.Fail(t, err, nil, "diverges")
	must.Equal(t, "whether the files are as they were", maps.Equal(fixture.Contents(backup), before), true)
}

func TestOnlyInputSegmentsAfterAForkAreOfVersion2(t *testing.T) {
	parent, child, _ := family(t)
	must.Get(daybook.Archive(t.Context(), child, daybook.ArchiveOptions{KeepSnapshots: 1}))
	for dir, firstNew := range map[string]uint64{parent: 1000, child: 101} {
		status := fixture.StatusOf(fixture.ReaderOf(dir))
		for i, s := range slices.Concat(status.Input.Segments, status.Events.Segments) {
			b, want := must.Get(os.ReadFile(filepath.Join(dir, s.File))), byte(1)
			if s.Where == "archive" {
				b = must.Get(io.ReadAll(must.Get(gzip.NewReader(bytes.NewReader(b)))))
			}
			if i < len(status.Input.Segments) && s.FirstSeq >= firstNew {
				want = 2
			}
			must.Equal(t, "the version of "+s.File, b[8], want)
		}
	}
	must.Equal(t, "the lineage files of a journal that never forked", len(fixture.Glob(parent, lineageFile+"*")), 0)
}

func TestARestoreRecordsItsAncestors(t *testing.T) {
	parent, child, _ := family(t)
	noEvents := fixture.CloneDir(t, child)
	for _, path := range slices.Concat(fixture.Glob(noEvents, "events-*"), fixture.Glob(noEvents, "snapshots/*")) {
		must.Do(os.Remove(path))
	}
	for _, from := range []string{child, noEvents} {
		for _, until := range []uint64{0, 50, 203, 204, 300} { // input 204 has no event
			to := t.TempDir()
			report := must.Get(fixture.ReaderOf(from).Restore(t.Context(), to, fixture.ChainDef, daybook.RestoreOptions{UntilSeq: &until}))
			wantAncestors(t, to, upTo(t, parent, min(until, 100)), upTo(t, child, until))
			must.Equal(t, "the ids in the report", report.Journal+report.Parent, infoOf(t, to).Journal+infoOf(t, child).Journal)
			must.Equal(t, "the lineage files", len(fixture.Glob(to, lineageFile+"*")), 0)
		}
	}
}

func TestABackupGoesOnlyIntoItsOwnLineage(t *testing.T) {
	parent, child, backup := family(t)
	idle := childOf(t, backup, 100) // its inputs are all the parent's too
	for what, c := range map[string]struct{ from, to string }{
		"the parent":                  {child, parent},
		"the parent, without a role":  {child, fixture.Unmarked(fixture.CloneDir(t, backup))},
		"a later backup of a parent":  {child, backupOf(t, parent)},
		"a backup that was opened":    {parent, idle},
		"the backup of a descendant":  {parent, backupOf(t, idle)},
		"the backup of a second fork": {child, backupOf(t, idle)},
	} {
		before := fixture.Contents(c.to)
		_, err := fixture.ReaderOf(c.from).Backup(t.Context(), c.to, daybook.BackupOptions{})
		must.Fail(t, err, daybook.ErrOccupied)
		must.Equal(t, "whether "+what+" is as it was", maps.Equal(fixture.Contents(c.to), before), true)
	}
	fixture.BackUp(t, child, backup)
	wantAncestors(t, backup, upTo(t, parent, 100))
	fixture.WantWhole(t, fixture.ReaderOf(backup), 300)
	must.Equal(t, "the files that a second run copies", fixture.BackUp(t, child, backup).Files, 0)
}

// A journal that comes from a bucket is written in this way.
func TestAFolderThatIsWrittenLineageFirstIsValid(t *testing.T) {
	_, child, _ := family(t)
	from, dir := must.Get(journal.Find(journal.Site{FS: vfs.Of(daybook.ReadOptions{}), Dir: child})), t.TempDir()
	fixture.WriteFile(dir, lineageFile, fixture.Contents(child)[lineageFile])
	to := journal.At(journal.Site{FS: from.FS, Dir: dir}, from.ID)
	zero := from.Inputs.Read(t.Context(), 0)
	defer zero.Close()
	zero.Next()
	must.Do(to.Inputs.Folder.Create(record.AppendCopy(nil, zero.Record())))
	for i, log := range to.Logs() {
		w := must.Get(log.Folder.OpenWriter(must.Get(log.Tail(t.Context())), wal.WriterOptions{SegmentSize: 8 << 10}))
		it := from.Logs()[i].Read(t.Context(), 1)
		for _, records := it.NextRun(); len(records) > 0; _, records = it.NextRun() {
			must.Do(w.Append(records))
		}
		it.Close()
		must.Do(w.Close())
	}
	fixture.WantWhole(t, fixture.ReaderOf(dir), 300)
	fixture.Extend(t, dir, 310)
	must.Equal(t, "the id", infoOf(t, dir).Journal, infoOf(t, child).Journal)
	must.Equal(t, "the version of the last segment", must.Get(os.ReadFile(fixture.Newest(fixture.Glob(dir, "input-*.log"))))[8], 2)
}
