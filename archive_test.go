package daybook_test

import (
	"bytes"
	"compress/gzip"
	"io"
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

func TestArchivingChangesNothingThatReadersSee(t *testing.T) {
	dir := fixture.History(t, fixture.SmallOptions(), 300, 600, 700, 800)
	r, live := fixture.ReaderOf(dir), fixture.Contents(dir)
	inputs, events := must.Get(fixture.Collect(r.Inputs(t.Context(), 1))), must.Get(fixture.Collect(r.Events(t.Context(), 1)))
	before, due := fixture.WantWhole(t, r, 800), fixture.StatusOf(r)

	report := must.Get(fixture.ArchiveOffline(t, dir))
	must.Equal(t, "the segments archived", report.Archived, due.Input.Archivable+due.Events.Archivable)
	status := fixture.StatusOf(r)
	fixture.WantArchivedTo(t, status.Input, 600, "snapshot")
	fixture.WantArchivedTo(t, status.Events, fixture.EventsThrough(600), "snapshot")
	must.Equal(t, "the hash", fixture.WantWhole(t, r, 800).SHA256, before.SHA256)
	must.Equal(t, "the input log's bytes", status.Input.Live.Bytes+status.Input.Archived.Bytes, due.Input.Live.Bytes)

	for from := uint64(1); from <= 802; from += 37 {
		if got := must.Get(fixture.Collect(r.Inputs(t.Context(), from))); !slices.Equal(got, inputs[min(from-1, 800):]) {
			t.Fatalf("the inputs from %d differ", from)
		}
		if got := must.Get(fixture.Collect(r.Events(t.Context(), from))); !slices.Equal(got, events[from-1:]) {
			t.Fatalf("the events from %d differ", from)
		}
	}
	archives := fixture.Glob(dir, "archive/*.log.*")
	must.Equal(t, "the number of archives", len(archives), report.Archived)
	for _, path := range archives {
		segment := must.Get(io.ReadAll(must.Get(gzip.NewReader(bytes.NewReader(must.Get(os.ReadFile(path)))))))
		if string(segment) != live[strings.TrimSuffix(filepath.Base(path), ".gz")] {
			t.Fatalf("gunzip of %s is not the segment", path)
		}
	}
	must.Equal(t, "a second run's count", must.Get(fixture.ArchiveOffline(t, dir)).Archived, 0)
	fixture.SubmitThrough(fixture.OpenChain(t, dir, fixture.SmallOptions()), 810)
	fixture.WantWhole(t, r, 810)
}

func TestCursorHoldsTheEventLogUntilItMoves(t *testing.T) {
	opts := fixture.SmallOptions()
	opts.NoArchive, opts.KeepSnapshots = false, 1
	dir := t.TempDir()
	j := fixture.OpenChain(t, dir, opts)
	fixture.SubmitThrough(j, 600)
	other := fixture.ReaderOf(dir) // as another process would
	must.Do(other.SetCursor(t.Context(), "slow", 200))
	must.Do(other.SetCursor(t.Context(), "fast", fixture.EventsThrough(600)))
	must.Get(j.Snapshot(t.Context()))
	must.Get(j.Archive(t.Context()))
	fixture.WantArchivedTo(t, fixture.StatusOf(other).Input, 600, "snapshot")
	fixture.WantArchivedTo(t, fixture.StatusOf(other).Events, 200, "cursor:slow")

	settled := func() bool { return fixture.StatusOf(other).Events.Archivable == 0 }
	must.Do(other.SetCursor(t.Context(), "slow", 500))
	must.Eventually(t, "the moved cursor's segments are archived", settled)
	fixture.WantArchivedTo(t, fixture.StatusOf(other).Events, 500, "cursor:slow")

	must.Do(j.Reader().DropCursor(t.Context(), "slow"))
	must.Eventually(t, "the dropped cursor's segments are archived", settled)
	fixture.WantArchivedTo(t, fixture.StatusOf(other).Events, fixture.EventsThrough(600), "snapshot")

	archives := fixture.Glob(dir, "archive/*.gz")
	must.Do(other.SetCursor(t.Context(), "fast", 1))
	must.Get(j.Archive(t.Context()))
	if !slices.Equal(fixture.Glob(dir, "archive/*.gz"), archives) {
		t.Fatal("setting a cursor back moved files")
	}
	fixture.WantWhole(t, other, 600)
}

func TestSnapshotsAndArchivingHappenByThemselves(t *testing.T) {
	opts := fixture.SmallOptions()
	opts.NoArchive, opts.SnapshotEvery, opts.KeepSnapshots = false, 100, 2
	j := fixture.OpenChain(t, t.TempDir(), opts)
	for last := uint64(100); last <= 500; last += 100 {
		fixture.SubmitThrough(j, last)
		must.Eventually(t, "the snapshot is there", func() bool {
			s := fixture.StatusOf(j.Reader()).Snapshots
			return len(s) > 0 && s[len(s)-1].InputSeq == last
		})
	}
	must.Eventually(t, "history is archived", func() bool {
		s := fixture.StatusOf(j.Reader())
		return len(s.Snapshots) == 2 && s.Input.Archivable+s.Events.Archivable == 0
	})
	fixture.WantArchivedTo(t, fixture.StatusOf(j.Reader()).Input, 400, "snapshot")
}

func TestArchiveOfTheRightNameIsNotTrusted(t *testing.T) {
	const name = "input-00000000000000000000.log"
	foreign := fixture.Contents(fixture.History(t, fixture.SmallOptions(), 100))[name]
	for what, content := range map[string]func(own map[string]string) []byte{
		"empty":     func(map[string]string) []byte { return nil },
		"not gzip":  func(map[string]string) []byte { return []byte("hello") },
		"cut short": func(own map[string]string) []byte { return fixture.Gzipped([]byte(own[name][:2000])) },
		"with more": func(own map[string]string) []byte { return fixture.Gzipped([]byte(own[name] + "x")) },
		"another log's": func(own map[string]string) []byte {
			return fixture.Gzipped([]byte(own["events-00000000000000000001.log"]))
		},
		"another journal's": func(map[string]string) []byte { return fixture.Gzipped([]byte(foreign)) },
	} {
		t.Run(what, func(t *testing.T) {
			dir := fixture.History(t, fixture.SmallOptions(), 100)
			bad, path := content(fixture.Contents(dir)), filepath.Join(dir, "archive", name+".gz")
			must.Do(os.Mkdir(filepath.Dir(path), 0o700))
			must.Do(os.WriteFile(path, bad, 0o600))
			if must.Get(fixture.ReaderOf(dir).Verify(t.Context(), daybook.VerifyOptions{})).OK {
				t.Fatal("verify passes the bad copy")
			}
			must.Get(fixture.ArchiveOffline(t, dir))
			fixture.WantWhole(t, fixture.ReaderOf(dir), 100)
			must.Equal(t, "what was set aside", string(must.Get(os.ReadFile(path+".aside-1"))), string(bad))
			must.Equal(t, "the live copies", len(fixture.Glob(dir, name)), 0)
		})
	}
}

func TestSegmentCompressedByPlainGzipIsReadAndCanBeIndexed(t *testing.T) {
	dir := fixture.History(t, fixture.SmallOptions(), 200)
	path := fixture.Glob(dir, "input-*.log")[1]
	archive := filepath.Join(dir, "archive", filepath.Base(path)+".gz")
	plain := fixture.Gzipped(must.Get(os.ReadFile(path)))
	must.Do(os.Mkdir(filepath.Dir(archive), 0o700))
	must.Do(os.WriteFile(archive, plain, 0o600))

	must.Get(fixture.ArchiveOffline(t, dir))
	must.Equal(t, "the equivalent archive", string(must.Get(os.ReadFile(archive))), string(plain))
	fixture.WantWhole(t, fixture.ReaderOf(dir), 200)
	fixture.WantArchivedTo(t, fixture.StatusOf(fixture.ReaderOf(dir)).Input, 200, "snapshot")

	must.Equal(t, "the rewritten count", must.Get(daybook.Archive(t.Context(), dir, daybook.ArchiveOptions{Codec: "gzip", Rewrite: true})).Archived, 1)
	must.Equal(t, "a second rewrite's count", must.Get(daybook.Archive(t.Context(), dir, daybook.ArchiveOptions{Codec: "gzip", Rewrite: true})).Archived, 0)
	_, err := daybook.Archive(t.Context(), dir, daybook.ArchiveOptions{Rewrite: true})
	must.Fail(t, err, daybook.ErrInvalid, "Codec")
	fixture.WantWhole(t, fixture.ReaderOf(dir), 200)
}

func TestDamagedSegmentStaysLiveAndTheRestIsArchived(t *testing.T) {
	dir := fixture.History(t, fixture.SmallOptions(), 400)
	damaged := fixture.Glob(dir, "input-*.log")[2]
	fixture.FlipBit(damaged, 1000)
	before := must.Get(os.ReadFile(damaged))

	report, err := fixture.ArchiveOffline(t, dir)
	fixture.WantDamage(t, err, filepath.Base(damaged))
	must.Equal(t, "the damaged segment", string(must.Get(os.ReadFile(damaged))), string(before))
	must.Equal(t, "the live input segments", len(fixture.Glob(dir, "input-*.log")), 2)
	must.Equal(t, "the files in the archive", len(fixture.Glob(dir, "archive/*.log.*")), report.Archived)
}

func TestLeftoverDraftIsIgnoredAndThenDeleted(t *testing.T) {
	dir := fixture.History(t, fixture.SmallOptions(), 200)
	must.Do(os.Mkdir(filepath.Join(dir, "archive"), 0o700))
	for _, name := range []string{"input-00000000000000000000.log.gz.tmp", "events-00000000000000009999.log.gz.tmp"} {
		must.Do(os.WriteFile(filepath.Join(dir, "archive", name), []byte("half"), 0o600))
	}
	fixture.WantWhole(t, fixture.ReaderOf(dir), 200)
	must.Get(fixture.ArchiveOffline(t, dir))
	must.Equal(t, "the drafts left", len(fixture.Glob(dir, "archive/*.tmp")), 0)
	fixture.WantWhole(t, fixture.ReaderOf(dir), 200)
}

func TestArchiveMayBeALinkToAnotherDisk(t *testing.T) {
	dir, disk := t.TempDir(), filepath.Join(t.TempDir(), "disk")
	must.Do(os.Mkdir(disk, 0o700))
	must.Do(os.Symlink(disk, filepath.Join(dir, "archive")))
	j := fixture.OpenChain(t, dir, fixture.SmallOptions())
	fixture.SubmitThrough(j, 200)
	must.Do(j.Close())
	must.Equal(t, "the files on the other disk", must.Get(fixture.ArchiveOffline(t, dir)).Archived, len(fixture.Glob(disk, "*.log.*")))
	fixture.WantWhole(t, fixture.ReaderOf(dir), 200)

	must.Do(os.Rename(disk, disk+".unmounted"))
	_, err := daybook.Open(t.Context(), dir, fixture.ChainDef, fixture.SmallOptions())
	must.Fail(t, err, nil, "is its disk mounted")
}

func TestNothingIsDroppedOrArchivedOnABadSnapshotsWord(t *testing.T) {
	dir := fixture.History(t, fixture.SmallOptions(), 200, 300, 400)
	for _, path := range fixture.Glob(dir, "snapshots/*") {
		fixture.FlipBit(path, -1)
	}
	before := fixture.Contents(dir)
	report := must.Get(daybook.Archive(t.Context(), dir, daybook.ArchiveOptions{KeepSnapshots: 1, Logger: fixture.SmallOptions().Logger}))
	if report.Archived != 0 || !maps.Equal(fixture.Contents(dir), before) {
		t.Fatal("the archiver acted with no sound snapshot")
	}

	dir = fixture.History(t, fixture.SmallOptions(), 200, 300, 400)
	fixture.FlipBit(fixture.Glob(dir, "snapshots/*")[2], -1)
	j := fixture.OpenChain(t, dir, fixture.SmallOptions())
	fixture.SubmitThrough(j, 500)
	must.Get(j.Snapshot(t.Context()))
	must.Get(j.Archive(t.Context()))
	fixture.WantArchivedTo(t, fixture.StatusOf(j.Reader()).Input, 200, "snapshot")
}

func TestArchiveRefusesAJournalThatIsOpen(t *testing.T) {
	dir := t.TempDir()
	fixture.OpenChain(t, dir, fixture.SmallOptions())
	_, err := fixture.ArchiveOffline(t, dir)
	must.Fail(t, err, daybook.ErrLocked, dir)
}
