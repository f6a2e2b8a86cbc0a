package bucket

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
)

// forkTo makes a copy of a closed journal that goes on by itself up to last, with
// segments of the given size, and uploads to the same prefix. Only release 1 let it.
func forkTo(t *testing.T, dir string, b *fixture.Bucket, size int64, last uint64) string {
	t.Helper()
	twin, opts := fixture.CloneDir(t, dir), fixture.SmallOptions()
	opts.SegmentSize = size
	fixture.WithoutIdling(t, func(t *testing.T) {
		j := fixture.OpenChain(t, twin, opts)
		fixture.SubmitThrough(j, last) // at other times than in any other copy
		must.Do(j.Close())
	})
	archiveAsRelease1(twin, b)
	return twin
}

// archiveAsRelease1 archives and uploads a closed journal, with no tail to keep it out or to follow it.
func archiveAsRelease1(dir string, b *fixture.Bucket) {
	must.Get(fixture.ArchiveTo(dir, b.AsRelease1().Remote()))
	b.AsRelease1()
	must.Do(os.Remove(filepath.Join(dir, "remote/shipped")))
	must.Do(os.Remove(filepath.Join(dir, "remote/snapshots.catalog")))
}

// release1History is [fixture.RemoteHistory] with only archives in the bucket.
func release1History(t *testing.T, last uint64) (string, *fixture.Bucket) {
	t.Helper()
	dir, b := fixture.History(t, fixture.SmallOptions(), last), fixture.NewBucket()
	archiveAsRelease1(dir, b)
	return dir, b
}

func TestACopysObjectsNeverEnterTheCatalog(t *testing.T) {
	t.Parallel()
	base, shared := fixture.RemoteHistory(t, 100)
	for _, size := range []int64{5 << 10, 16 << 10} {
		b := shared.Clone()
		twins := []string{forkTo(t, base, b, size, 900), forkTo(t, base, b, 6<<10, 900)}
		for _, dir := range twins {
			want := fixture.WantWhole(t, b.ReaderOf(dir), 900).SHA256
			must.Equal(t, "the steps for a sound journal", len(must.Get(fixture.RepairFrom(t, dir, daybook.Remote{Connect: b.Connect})).Steps), 0)

			must.Do(os.RemoveAll(filepath.Join(dir, "remote")))
			must.Equal(t, "the repair", must.Get(fixture.RepairFrom(t, dir, b.Remote())).OK, true)
			must.Equal(t, "the hash", fixture.WantWhole(t, b.ReaderOf(dir), 900).SHA256, want)
		}

		// Before a missing object, nothing tells which of the two histories is the journal's.
		dir := twins[0]
		ours := must.Get(fixture.Collect(b.ReaderOf(dir).Inputs(t.Context(), 1)))
		segments := fixture.StatusOf(b.ReaderOf(dir)).Input.Segments
		delete(b.Objects, segments[len(segments)-2].File)
		must.Do(os.Remove(filepath.Join(dir, "remote/input.catalog")))
		must.Equal(t, "the repair", must.Get(fixture.RepairFrom(t, dir, daybook.Remote{Connect: b.Connect})).OK, false)
		for seq := uint64(1); seq < segments[len(segments)-3].FirstSeq; seq += 10 {
			for in, err := range b.ReaderOf(dir).Inputs(t.Context(), seq) {
				if err == nil {
					must.Equal(t, "an input", fixture.LineOf(in), ours[seq-1])
				}
				break
			}
		}
	}
}

func TestRestoreTakesTheOnlyHistoryThatReachesAnInput(t *testing.T) {
	t.Parallel()
	base, b := fixture.RemoteHistory(t, 100)
	short, long := fixture.StatusOf(fixture.ReaderOf(forkTo(t, base, b, 5<<10, 400))), forkTo(t, base, b, 4<<10, 700)
	last := fixture.StatusOf(fixture.ReaderOf(long)).Bucket.InputSeq
	for _, opts := range []daybook.RestoreOptions{{}, {UntilSeq: &short.Bucket.InputSeq}} {
		_, _, err := restoreFrom(t, b, "", opts)
		fixture.WantDamage(t, err, "second copy", fmt.Sprint("until input ", last, " takes the longer"))
	}
	to, report, err := restoreFrom(t, b, "", daybook.RestoreOptions{UntilSeq: &last})
	must.Do(err)
	got, want := must.Get(fixture.Collect(fixture.ReaderOf(to).Inputs(t.Context(), 1))), must.Get(fixture.Collect(b.ReaderOf(long).Inputs(t.Context(), 1)))
	must.Equal(t, "whether it has the longer history", slices.Equal(got, want[:last]), true)
	must.Equal(t, "whether it warns", strings.Contains(fmt.Sprint(report.Warnings), "second copy"), true)
}

func TestAFolderThatWasRolledBackIsToldOnceItsUploadsDifferFromThoseOfRelease1(t *testing.T) {
	t.Parallel()
	base, b := fixture.RemoteHistory(t, 100)
	fixture.Extend(t, base, 300) // both will upload these
	for _, rolledBack := range []bool{false, true} {
		var log fixture.Log
		dir := fixture.CloneDir(t, base)
		fixture.Extend(t, dir, 500)
		must.Get(daybook.Archive(t.Context(), dir, daybook.ArchiveOptions{Remote: b.AsRelease1().Remote(), KeepSnapshots: 1, Logger: log.Logger()}))
		must.Equal(t, "the warning", log.Has("another history"), rolledBack)
	}
}

func TestOldFilesBesideANewerCatalogAreNoWholeHistory(t *testing.T) {
	t.Parallel()
	dir, b := release1History(t, 200)
	stale := fixture.CloneDir(t, dir)
	fixture.Extend(t, dir, 500)
	archiveAsRelease1(dir, b)
	must.Do(os.RemoveAll(filepath.Join(stale, "remote")))
	must.Do(os.CopyFS(filepath.Join(stale, "remote"), os.DirFS(filepath.Join(dir, "remote"))))
	last := fixture.StatusOf(fixture.ReaderOf(dir)).Bucket.InputSeq

	_, err := daybook.Open(t.Context(), stale, fixture.ChainDef, b.Options())
	fixture.WantDamage(t, err, fmt.Sprint("remote/input.catalog shows that the log reached seq ", last))
	_, err = fixture.Collect(b.ReaderOf(stale).Inputs(t.Context(), 1))
	fixture.WantDamage(t, err)
	must.Equal(t, "a local verify", must.Get(b.ReaderOf(stale).Verify(t.Context(), daybook.VerifyOptions{Local: true})).OK, false)

	report := must.Get(fixture.RepairFrom(t, stale, daybook.Remote{Connect: b.Connect}))
	must.Equal(t, "the first input that is lost", report.Lost[0].First, last+1)
	to := t.TempDir()
	must.Get(b.ReaderOf(stale).Restore(t.Context(), to, fixture.ChainDef, daybook.RestoreOptions{UntilSeq: &last, Options: fixture.SmallOptions()}))
	fixture.WantWhole(t, fixture.ReaderOf(to), last)
}

func TestACopysArchiveDoesNotTakeAnObjectsPlace(t *testing.T) {
	t.Parallel()
	base, b := fixture.RemoteHistory(t, 100)
	dir, twin := forkTo(t, base, b, 4<<10, 400), fixture.CloneDir(t, base)
	fixture.Extend(t, twin, 400)
	must.Get(fixture.ArchiveTo(twin, daybook.Remote{}))
	stray := fixture.Glob(twin, "archive/input-*")[2]
	fixture.WriteFile(dir, "archive/"+filepath.Base(stray), string(must.Get(os.ReadFile(stray))))

	_, err := fixture.ArchiveTo(dir, b.Remote())
	fixture.WantDamage(t, err, filepath.Base(stray), "other records")
	must.Do(os.Remove(filepath.Join(dir, "archive", filepath.Base(stray))))
	fixture.WantWhole(t, b.ReaderOf(dir), 400)
}

func TestABucketThatHasLostEverythingIsGivenNoMore(t *testing.T) {
	t.Parallel()
	dir, b := fixture.RemoteHistory(t, 200)
	fixture.Extend(t, dir, 400)
	// The same location leads elsewhere now, as after a change of AWS_ENDPOINT_URL.
	other := fixture.NewBucket()
	report, err := fixture.ArchiveTo(dir, other.Remote())
	must.Fail(t, err, daybook.ErrBucket, "lacks all the evicted")
	must.Equal(t, "what went there", report.Uploaded+report.Evicted, 0)
	fixture.WantWhole(t, b.ReaderOf(dir), 400)

	// One lost object is damage, and no reason to let the disk fill.
	delete(b.Objects, slices.Max(b.Keys("/input/")))
	must.Equal(t, "the evictions", must.Get(fixture.ArchiveTo(dir, b.Remote())).Evicted, report.Archived)
}

func TestRepairTellsAWrongBucketFromOneThatLacksAnObject(t *testing.T) {
	t.Parallel()
	dir, b := fixture.RemoteHistory(t, 300)
	typo := fixture.NewBucket().Remote()
	typo.URL += "x"
	for _, lost := range [][]string{{"location"}, {"input.catalog", "events.catalog"}, {""}} {
		dir := fixture.CloneDir(t, dir)
		for _, name := range lost {
			must.Do(os.RemoveAll(filepath.Join(dir, "remote", name)))
		}
		before := len(fixture.Contents(dir))
		_, err := fixture.RepairFrom(t, dir, typo)
		must.Fail(t, err, daybook.ErrBucket, typo.URL)
		must.Equal(t, "the files", len(fixture.Contents(dir)), before)

		b := b.Clone()
		delete(b.Objects, b.Keys("/events/")[1])
		must.Equal(t, "the repair", must.Get(fixture.RepairFrom(t, dir, b.Remote())).OK, true)
		fixture.WantWhole(t, b.ReaderOf(dir), 300)
	}
}

func TestAnObjectInALaterCodecIsNotPassedOver(t *testing.T) {
	t.Parallel()
	_, b := release1History(t, 200)
	newest := slices.Max(b.Keys("/input/"))
	b.Objects[newest+".bak"] = b.Objects[newest]
	_, _, err := restoreFrom(t, b, "", daybook.RestoreOptions{})
	must.Do(err)

	b.Objects[strings.TrimSuffix(newest, "gz")+"next"] = b.Objects[newest]
	delete(b.Objects, newest)
	_, _, err = restoreFrom(t, b, "", daybook.RestoreOptions{})
	must.Fail(t, err, nil, ".log.next", "newer")
}
