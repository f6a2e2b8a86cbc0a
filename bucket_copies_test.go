package daybook_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/daybook/daybook"
)

// forkTo makes a copy of a closed journal that goes on by itself up to last, with
// segments of the given size, and uploads to the same prefix.
func forkTo(t *testing.T, dir string, b *memBucket, size int64, last uint64) string {
	t.Helper()
	twin, opts := cloneDir(t, dir), smallOptions()
	opts.SegmentSize = size
	j := openChain(t, twin, opts)
	submitThrough(j, last) // at other times than in any other copy
	check(j.Close())
	must(archiveTo(twin, b.remote()))
	return twin
}

func repairFrom(t *testing.T, dir string, remote Remote) (RepairReport, error) {
	return Repair(t.Context(), dir, chainDef, RepairOptions{Apply: true, Remote: remote})
}

func TestACopysObjectsNeverEnterTheCatalog(t *testing.T) {
	t.Parallel()
	base, shared := remoteHistory(t, 100)
	for _, size := range []int64{5 << 10, 16 << 10} {
		b := shared.clone()
		twins := []string{forkTo(t, base, b, size, 900), forkTo(t, base, b, 6<<10, 900)}
		for _, dir := range twins {
			want := wantWhole(t, b.readerOf(dir), 900).SHA256
			wantEqual(t, "the steps for a sound journal", len(must(repairFrom(t, dir, Remote{Connect: b.connect})).Steps), 0)

			check(os.RemoveAll(filepath.Join(dir, "remote")))
			wantEqual(t, "the repair", must(repairFrom(t, dir, b.remote())).OK, true)
			wantEqual(t, "the hash", wantWhole(t, b.readerOf(dir), 900).SHA256, want)
		}

		// Before a missing object, nothing tells which of the two histories is the journal's.
		dir := twins[0]
		ours := must(collect(b.readerOf(dir).Inputs(t.Context(), 1)))
		segments := statusOf(b.readerOf(dir)).Input.Segments
		delete(b.objects, segments[len(segments)-2].File)
		check(os.Remove(filepath.Join(dir, "remote/input.catalog")))
		wantEqual(t, "the repair", must(repairFrom(t, dir, Remote{Connect: b.connect})).OK, false)
		for seq := uint64(1); seq < segments[len(segments)-3].FirstSeq; seq += 10 {
			for in, err := range b.readerOf(dir).Inputs(t.Context(), seq) {
				if err == nil {
					wantEqual(t, "an input", lineOf(in), ours[seq-1])
				}
				break
			}
		}
	}
}

func TestRestoreTakesTheOnlyHistoryThatReachesAnInput(t *testing.T) {
	t.Parallel()
	base, b := remoteHistory(t, 100)
	short, long := statusOf(readerOf(forkTo(t, base, b, 5<<10, 400))), forkTo(t, base, b, 4<<10, 700)
	last := statusOf(readerOf(long)).Bucket.InputSeq
	for _, opts := range []RestoreOptions{{}, {UntilSeq: &short.Bucket.InputSeq}} {
		_, _, err := b.restore(t, "", opts)
		wantDamage(t, err, "second copy", fmt.Sprint("until input ", last, " takes the longer"))
	}
	to, report, err := b.restore(t, "", RestoreOptions{UntilSeq: &last})
	check(err)
	got, want := must(collect(readerOf(to).Inputs(t.Context(), 1))), must(collect(b.readerOf(long).Inputs(t.Context(), 1)))
	wantEqual(t, "whether it has the longer history", slices.Equal(got, want[:last]), true)
	wantEqual(t, "whether it warns", strings.Contains(fmt.Sprint(report.Warnings), "second copy"), true)
}

func TestAFolderThatWasRolledBackIsToldOnceItsUploadsDiffer(t *testing.T) {
	t.Parallel()
	base, b := remoteHistory(t, 100)
	extend(t, base, 300) // both will upload these
	for _, rolledBack := range []bool{false, true} {
		var log logBook
		dir := cloneDir(t, base)
		extend(t, dir, 500)
		must(Archive(t.Context(), dir, ArchiveOptions{Remote: b.remote(), KeepSnapshots: 1, Logger: log.logger()}))
		wantEqual(t, "the warning", log.has("another history"), rolledBack)
	}
}

func TestOldFilesBesideANewerCatalogAreNoWholeHistory(t *testing.T) {
	t.Parallel()
	dir, b := remoteHistory(t, 200)
	stale := cloneDir(t, dir)
	extend(t, dir, 500)
	must(archiveTo(dir, b.remote()))
	check(os.RemoveAll(filepath.Join(stale, "remote")))
	check(os.CopyFS(filepath.Join(stale, "remote"), os.DirFS(filepath.Join(dir, "remote"))))
	last := statusOf(readerOf(dir)).Bucket.InputSeq

	_, err := Open(t.Context(), stale, chainDef, b.options())
	wantDamage(t, err, fmt.Sprint("remote/input.catalog shows that the log reached seq ", last))
	_, err = collect(b.readerOf(stale).Inputs(t.Context(), 1))
	wantDamage(t, err)
	wantEqual(t, "a local verify", must(b.readerOf(stale).Verify(t.Context(), VerifyOptions{Local: true})).OK, false)

	report := must(repairFrom(t, stale, Remote{Connect: b.connect}))
	wantEqual(t, "the first input that is lost", report.Lost[0].First, last+1)
	to := t.TempDir()
	must(b.readerOf(stale).Restore(t.Context(), to, chainDef, RestoreOptions{UntilSeq: &last, Options: smallOptions()}))
	wantWhole(t, readerOf(to), last)
}

func TestACopysArchiveDoesNotTakeAnObjectsPlace(t *testing.T) {
	t.Parallel()
	base, b := remoteHistory(t, 100)
	dir, twin := forkTo(t, base, b, 4<<10, 400), cloneDir(t, base)
	extend(t, twin, 400)
	must(archiveTo(twin, Remote{}))
	stray := glob(twin, "archive/input-*")[2]
	writeFile(dir, "archive/"+filepath.Base(stray), string(must(os.ReadFile(stray))))

	_, err := archiveTo(dir, b.remote())
	wantDamage(t, err, filepath.Base(stray), "other records")
	check(os.Remove(filepath.Join(dir, "archive", filepath.Base(stray))))
	wantWhole(t, b.readerOf(dir), 400)
}

func TestABucketThatHasLostEverythingIsGivenNoMore(t *testing.T) {
	t.Parallel()
	dir, b := remoteHistory(t, 200)
	extend(t, dir, 400)
	// The same location leads elsewhere now, as after a change of AWS_ENDPOINT_URL.
	other := newMemBucket()
	report, err := archiveTo(dir, other.remote())
	wantError(t, err, ErrBucket, "has none of")
	wantEqual(t, "what went there", report.Uploaded+report.Evicted, 0)
	wantWhole(t, b.readerOf(dir), 400)

	// One lost object is damage, and no reason to let the disk fill.
	delete(b.objects, slices.Max(b.keys("/input/")))
	wantEqual(t, "the evictions", must(archiveTo(dir, b.remote())).Evicted, report.Archived)
}

func TestRepairTellsAWrongBucketFromOneThatLacksAnObject(t *testing.T) {
	t.Parallel()
	dir, b := remoteHistory(t, 300)
	typo := newMemBucket().remote()
	typo.URL += "x"
	for _, lost := range [][]string{{"location"}, {"input.catalog", "events.catalog"}, {""}} {
		dir := cloneDir(t, dir)
		for _, name := range lost {
			check(os.RemoveAll(filepath.Join(dir, "remote", name)))
		}
		before := len(contents(dir))
		_, err := repairFrom(t, dir, typo)
		wantError(t, err, ErrBucket, typo.URL)
		wantEqual(t, "the files", len(contents(dir)), before)

		b := b.clone()
		delete(b.objects, b.keys("/events/")[1])
		wantEqual(t, "the repair", must(repairFrom(t, dir, b.remote())).OK, true)
		wantWhole(t, b.readerOf(dir), 300)
	}
}

func TestAnObjectInALaterCodecIsNotPassedOver(t *testing.T) {
	t.Parallel()
	_, b := remoteHistory(t, 200)
	newest := slices.Max(b.keys("/input/"))
	b.objects[newest+".bak"] = b.objects[newest]
	_, _, err := b.restore(t, "", RestoreOptions{})
	check(err)

	b.objects[strings.TrimSuffix(newest, "gz")+"next"] = b.objects[newest]
	delete(b.objects, newest)
	_, _, err = b.restore(t, "", RestoreOptions{})
	wantError(t, err, nil, ".log.next", "newer")
}
