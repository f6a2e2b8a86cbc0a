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

	. "github.com/daybook/daybook"
)

func archiveOffline(t *testing.T, dir string) (ArchiveReport, error) {
	return Archive(t.Context(), dir, ArchiveOptions{Logger: smallOptions().Logger})
}

func gzipped(data []byte) []byte {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	must(w.Write(data))
	check(w.Close())
	return b.Bytes()
}

// wantArchivedTo checks that exactly the finished segments up to the safe point are
// archived.
func wantArchivedTo(t *testing.T, log LogStatus, safePoint uint64, heldBy string) {
	t.Helper()
	wantEqual(t, "the safe point", log.SafePoint, safePoint)
	wantEqual(t, "its holder", log.HeldBy, heldBy)
	wantEqual(t, "the archivable count", log.Archivable, 0)
	for i, s := range log.Segments {
		due := s.LastSeq <= safePoint && i+1 < len(log.Segments)
		if (s.Where == "archive") != due {
			t.Fatalf("%s ends at %d, and the safe point is %d", s.File, s.LastSeq, safePoint)
		}
	}
}

func TestArchivingChangesNothingThatReadersSee(t *testing.T) {
	dir := history(t, smallOptions(), 300, 600, 700, 800)
	r, live := readerOf(dir), contents(dir)
	inputs, events := must(collect(r.Inputs(t.Context(), 1))), must(collect(r.Events(t.Context(), 1)))
	before, due := wantWhole(t, r, 800), statusOf(r)

	report := must(archiveOffline(t, dir))
	wantEqual(t, "the segments archived", report.Archived, due.Input.Archivable+due.Events.Archivable)
	status := statusOf(r)
	wantArchivedTo(t, status.Input, 600, "snapshot")
	wantArchivedTo(t, status.Events, eventsThrough(600), "snapshot")
	wantEqual(t, "the hash", wantWhole(t, r, 800).SHA256, before.SHA256)
	wantEqual(t, "the input log's bytes", status.Input.Live.Bytes+status.Input.Archived.Bytes, due.Input.Live.Bytes)

	for from := uint64(1); from <= 802; from += 37 {
		if got := must(collect(r.Inputs(t.Context(), from))); !slices.Equal(got, inputs[min(from-1, 800):]) {
			t.Fatalf("the inputs from %d differ", from)
		}
		if got := must(collect(r.Events(t.Context(), from))); !slices.Equal(got, events[from-1:]) {
			t.Fatalf("the events from %d differ", from)
		}
	}
	archives := glob(dir, "archive/*")
	wantEqual(t, "the number of archives", len(archives), report.Archived)
	for _, path := range archives {
		segment := must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(must(os.ReadFile(path)))))))
		if string(segment) != live[strings.TrimSuffix(filepath.Base(path), ".gz")] {
			t.Fatalf("gunzip of %s is not the segment", path)
		}
	}
	wantEqual(t, "a second run's count", must(archiveOffline(t, dir)).Archived, 0)
	submitThrough(openChain(t, dir, smallOptions()), 810)
	wantWhole(t, r, 810)
}

func TestCursorHoldsTheEventLogUntilItMoves(t *testing.T) {
	opts := smallOptions()
	opts.NoArchive, opts.KeepSnapshots = false, 1
	dir := t.TempDir()
	j := openChain(t, dir, opts)
	submitThrough(j, 600)
	other := readerOf(dir) // as another process would
	check(other.SetCursor(t.Context(), "slow", 200))
	check(other.SetCursor(t.Context(), "fast", eventsThrough(600)))
	must(j.Snapshot(t.Context()))
	must(j.Archive(t.Context()))
	wantArchivedTo(t, statusOf(other).Input, 600, "snapshot")
	wantArchivedTo(t, statusOf(other).Events, 200, "cursor:slow")

	settled := func() bool { return statusOf(other).Events.Archivable == 0 }
	check(other.SetCursor(t.Context(), "slow", 500))
	eventually(t, "the moved cursor's segments are archived", settled)
	wantArchivedTo(t, statusOf(other).Events, 500, "cursor:slow")

	check(j.Reader().DropCursor(t.Context(), "slow"))
	eventually(t, "the dropped cursor's segments are archived", settled)
	wantArchivedTo(t, statusOf(other).Events, eventsThrough(600), "snapshot")

	archives := glob(dir, "archive/*.gz")
	check(other.SetCursor(t.Context(), "fast", 1))
	must(j.Archive(t.Context()))
	if !slices.Equal(glob(dir, "archive/*.gz"), archives) {
		t.Fatal("setting a cursor back moved files")
	}
	wantWhole(t, other, 600)
}

func TestSnapshotsAndArchivingHappenByThemselves(t *testing.T) {
	opts := smallOptions()
	opts.NoArchive, opts.SnapshotEvery, opts.KeepSnapshots = false, 100, 2
	j := openChain(t, t.TempDir(), opts)
	for last := uint64(100); last <= 500; last += 100 {
		submitThrough(j, last)
		eventually(t, "the snapshot is there", func() bool {
			s := statusOf(j.Reader()).Snapshots
			return len(s) > 0 && s[len(s)-1].InputSeq == last
		})
	}
	eventually(t, "history is archived", func() bool {
		s := statusOf(j.Reader())
		return len(s.Snapshots) == 2 && s.Input.Archivable+s.Events.Archivable == 0
	})
	wantArchivedTo(t, statusOf(j.Reader()).Input, 400, "snapshot")
}

func TestArchiveOfTheRightNameIsNotTrusted(t *testing.T) {
	const name = "input-00000000000000000000.log"
	foreign := contents(history(t, smallOptions(), 100))[name]
	for what, content := range map[string]func(own map[string]string) []byte{
		"empty":             func(map[string]string) []byte { return nil },
		"not gzip":          func(map[string]string) []byte { return []byte("hello") },
		"cut short":         func(own map[string]string) []byte { return gzipped([]byte(own[name][:2000])) },
		"with more":         func(own map[string]string) []byte { return gzipped([]byte(own[name] + "x")) },
		"another log's":     func(own map[string]string) []byte { return gzipped([]byte(own["events-00000000000000000001.log"])) },
		"another journal's": func(map[string]string) []byte { return gzipped([]byte(foreign)) },
	} {
		t.Run(what, func(t *testing.T) {
			dir := history(t, smallOptions(), 100)
			bad, path := content(contents(dir)), filepath.Join(dir, "archive", name+".gz")
			check(os.Mkdir(filepath.Dir(path), 0o700))
			check(os.WriteFile(path, bad, 0o600))
			if must(readerOf(dir).Verify(t.Context(), VerifyOptions{})).OK {
				t.Fatal("verify passes the bad copy")
			}
			must(archiveOffline(t, dir))
			wantWhole(t, readerOf(dir), 100)
			wantEqual(t, "what was set aside", string(must(os.ReadFile(path+".aside-1"))), string(bad))
			wantEqual(t, "the live copies", len(glob(dir, name)), 0)
		})
	}
}

func TestSegmentCompressedByPlainGzipIsReadAndCanBeIndexed(t *testing.T) {
	dir := history(t, smallOptions(), 200)
	path := glob(dir, "input-*.log")[1]
	archive := filepath.Join(dir, "archive", filepath.Base(path)+".gz")
	plain := gzipped(must(os.ReadFile(path)))
	check(os.Mkdir(filepath.Dir(archive), 0o700))
	check(os.WriteFile(archive, plain, 0o600))

	must(archiveOffline(t, dir))
	wantEqual(t, "the equivalent archive", string(must(os.ReadFile(archive))), string(plain))
	wantWhole(t, readerOf(dir), 200)
	wantArchivedTo(t, statusOf(readerOf(dir)).Input, 200, "snapshot")

	wantEqual(t, "the rewritten count", must(Archive(t.Context(), dir, ArchiveOptions{Codec: "gzip", Rewrite: true})).Archived, 1)
	wantEqual(t, "a second rewrite's count", must(Archive(t.Context(), dir, ArchiveOptions{Codec: "gzip", Rewrite: true})).Archived, 0)
	_, err := Archive(t.Context(), dir, ArchiveOptions{Rewrite: true})
	wantError(t, err, ErrInvalid, "Codec")
	wantWhole(t, readerOf(dir), 200)
}

func TestDamagedSegmentStaysLiveAndTheRestIsArchived(t *testing.T) {
	dir := history(t, smallOptions(), 400)
	damaged := glob(dir, "input-*.log")[2]
	flipBit(damaged, 1000)
	before := must(os.ReadFile(damaged))

	report, err := archiveOffline(t, dir)
	wantDamage(t, err, filepath.Base(damaged))
	wantEqual(t, "the damaged segment", string(must(os.ReadFile(damaged))), string(before))
	wantEqual(t, "the live input segments", len(glob(dir, "input-*.log")), 2)
	wantEqual(t, "the files in the archive", len(glob(dir, "archive/*")), report.Archived)
}

func TestLeftoverDraftIsIgnoredAndThenDeleted(t *testing.T) {
	dir := history(t, smallOptions(), 200)
	check(os.Mkdir(filepath.Join(dir, "archive"), 0o700))
	for _, name := range []string{"input-00000000000000000000.log.gz.tmp", "events-00000000000000009999.log.gz.tmp"} {
		check(os.WriteFile(filepath.Join(dir, "archive", name), []byte("half"), 0o600))
	}
	wantWhole(t, readerOf(dir), 200)
	must(archiveOffline(t, dir))
	wantEqual(t, "the drafts left", len(glob(dir, "archive/*.tmp")), 0)
	wantWhole(t, readerOf(dir), 200)
}

func TestArchiveMayBeALinkToAnotherDisk(t *testing.T) {
	dir, disk := t.TempDir(), filepath.Join(t.TempDir(), "disk")
	check(os.Mkdir(disk, 0o700))
	check(os.Symlink(disk, filepath.Join(dir, "archive")))
	j := openChain(t, dir, smallOptions())
	submitThrough(j, 200)
	check(j.Close())
	wantEqual(t, "the files on the other disk", must(archiveOffline(t, dir)).Archived, len(glob(disk, "*")))
	wantWhole(t, readerOf(dir), 200)

	check(os.Rename(disk, disk+".unmounted"))
	_, err := Open(t.Context(), dir, chainDef, smallOptions())
	wantError(t, err, nil, "is its disk mounted")
}

func TestNothingIsDroppedOrArchivedOnABadSnapshotsWord(t *testing.T) {
	dir := history(t, smallOptions(), 200, 300, 400)
	for _, path := range glob(dir, "snapshots/*") {
		flipBit(path, -1)
	}
	before := contents(dir)
	report := must(Archive(t.Context(), dir, ArchiveOptions{KeepSnapshots: 1, Logger: smallOptions().Logger}))
	if report.Archived != 0 || !maps.Equal(contents(dir), before) {
		t.Fatal("the archiver acted with no sound snapshot")
	}

	dir = history(t, smallOptions(), 200, 300, 400)
	flipBit(glob(dir, "snapshots/*")[2], -1)
	j := openChain(t, dir, smallOptions())
	submitThrough(j, 500)
	must(j.Snapshot(t.Context()))
	must(j.Archive(t.Context()))
	wantArchivedTo(t, statusOf(j.Reader()).Input, 200, "snapshot")
}

func TestArchiveRefusesAJournalThatIsOpen(t *testing.T) {
	dir := t.TempDir()
	openChain(t, dir, smallOptions())
	_, err := archiveOffline(t, dir)
	wantError(t, err, ErrLocked, dir)
}
