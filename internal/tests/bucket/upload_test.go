package bucket

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
)

func TestEvictedHistoryReadsAsItDid(t *testing.T) {
	t.Parallel()
	dir, b := fixture.History(t, fixture.SmallOptions(), 600), fixture.NewBucket()
	local, before := fixture.WantWhole(t, fixture.ReaderOf(dir), 600), fixture.StatusOf(fixture.ReaderOf(dir))
	report := must.Get(fixture.ArchiveTo(dir, b.Remote()))
	must.Equal(t, "the report", report, daybook.ArchiveReport{Archived: report.Archived, Uploaded: report.Archived, Evicted: report.Archived - 1})
	must.Equal(t, "the objects", len(b.Archives()), report.Archived)
	must.Equal(t, "what is left in the archive", strings.Join(fixture.Glob(dir, "archive/*.log.*"), " "), filepath.Join(dir, "archive/input-00000000000000000000.log.gz"))
	r := b.ReaderOf(dir)
	must.Equal(t, "the hash", fixture.WantWhole(t, r, 600).SHA256, local.SHA256)

	b.Inject(fixture.Outage)
	b.Count("get")
	s := fixture.StatusOf(r)
	for i, l := range []daybook.LogStatus{s.Input, s.Events} {
		was := []daybook.LogStatus{before.Input, before.Events}[i]
		must.Equal(t, "the live segments", l.Live.Segments, 1)
		must.Equal(t, "the segments", l.Live.Segments+l.Archived.Segments+l.Remote.Segments, was.Live.Segments)
		must.Equal(t, "the bytes", l.Live.Bytes+l.Archived.Bytes+l.Remote.Bytes, was.Live.Bytes)
		second := l.Segments[1]
		must.Equal(t, "the second segment", second, daybook.Segment{
			FirstSeq: was.Segments[1].FirstSeq, LastSeq: was.Segments[1].LastSeq, Where: "remote", File: second.File,
			Bytes: was.Segments[1].Bytes, StoredBytes: int64(len(b.Objects[second.File])),
		})
	}
	must.Equal(t, "the bucket", *s.Bucket, daybook.BucketStatus{
		Location: b.Remote().Location, InputSeq: 600, EventSeq: fixture.EventsThrough(600), ShippedAt: s.Bucket.ShippedAt,
	})
	brief := must.Get(r.Status(t.Context(), daybook.StatusOptions{}))
	must.Equal(t, "the totals without the list", [2]daybook.Totals{brief.Input.Remote, brief.Events.Remote}, [2]daybook.Totals{s.Input.Remote, s.Events.Remote})
	verified := must.Get(r.Verify(t.Context(), daybook.VerifyOptions{Local: true}))
	must.Equal(t, "a local verify", verified.OK && verified.Segments == 3, true)
	must.Equal(t, "the requests of status and a local verify", b.Count("get")+len(s.Problems), 0)
	b.Inject(fixture.BucketFaults{})
	b.CountForArchives("get")
	must.Do(fixture.OpenChain(t, dir, b.Options()).Close())
	must.Equal(t, "the archives that a start reads", b.CountForArchives("get"), 0)
}

func TestAStartNeedsNoBucketWhenTheLastSegmentsAreEmpty(t *testing.T) {
	t.Parallel()
	// The snapshot is at the end of an input segment. What followed was lost in a crash.
	ends := fixture.StatusOf(fixture.ReaderOf(fixture.History(t, fixture.SmallOptions(), 200))).Input.Segments
	last, b := ends[2].LastSeq, fixture.NewBucket()
	dir := t.TempDir()
	fixture.WithoutIdling(t, func(t *testing.T) {
		live := t.TempDir()
		j := fixture.OpenChain(t, live, b.Options())
		fixture.SubmitThrough(j, last)
		must.Get(j.Snapshot(t.Context()))
		must.Get(j.Submit(t.Context(), bytes.Repeat([]byte("0"), 3000)))
		must.Get(j.Archive(t.Context()))
		must.Do(os.CopyFS(dir, os.DirFS(live)))
	})
	must.Do(os.Truncate(fixture.Glob(dir, "input-*.log")[0], 64))

	// The tail has the input that was cut off, which no crash could have undone.
	b.AsRelease1().Inject(fixture.Outage)
	must.Do(os.Remove(filepath.Join(dir, "remote/snapshots.catalog")))
	b.CountForArchives("get")
	j := fixture.OpenChain(t, dir, b.Options())
	must.Equal(t, "the archives that were asked for", b.CountForArchives("get"), 0)
	fixture.SubmitThrough(j, last+50)
	b.Inject(fixture.BucketFaults{})
	fixture.WantWhole(t, j.Reader(), last+50)
}

func TestKeepLocalEvictsTheOldest(t *testing.T) {
	t.Parallel()
	dir, b := fixture.History(t, fixture.SmallOptions(), 900), fixture.NewBucket()
	remote := b.Remote()
	remote.KeepLocal = nil
	report := must.Get(fixture.ArchiveTo(dir, remote))
	must.Equal(t, "what is evicted unless asked", report.Evicted, 0)
	must.Equal(t, "the archives", len(fixture.Glob(dir, "archive/*.log.*")), report.Uploaded)

	const keep = 5000
	must.Get(fixture.ArchiveTo(dir, daybook.Remote{Connect: b.Connect, KeepLocal: new(int64(keep))})) // the bucket is remembered
	s := fixture.StatusOf(b.ReaderOf(dir))
	kept := s.Input.Archived.StoredBytes - s.Input.Segments[0].StoredBytes + s.Events.Archived.StoredBytes
	if kept > keep || kept < keep-1500 || b.CountForArchives("put") != report.Uploaded {
		t.Fatalf("%d bytes are kept of %d, or something was uploaded twice", kept, keep)
	}
	for _, segments := range [][]daybook.Segment{s.Input.Segments[1:], s.Events.Segments} {
		places := slices.CompactFunc(segments, func(a, b daybook.Segment) bool { return a.Where == b.Where })
		must.Equal(t, "the places", len(places) == 3 && places[0].Where == "remote" && places[1].Where == "archive", true)
	}
}

func TestALyingBucketEvictsNothing(t *testing.T) {
	for name, keeps := range map[string]func([]byte) []byte{
		"nothing":         func([]byte) []byte { return nil },
		"an empty object": func(b []byte) []byte { return b[:0] },
		"a short one":     func(b []byte) []byte { return b[:len(b)-1] },
		"a long one":      func(b []byte) []byte { return append(b, 0) },
		"other bytes":     func(b []byte) []byte { b[len(b)/2]++; return b },
	} {
		fixture.RunInBubble(t, name, func(t *testing.T) {
			dir, b := fixture.History(t, fixture.SmallOptions(), 200), fixture.NewBucket()
			b.Inject(fixture.BucketFaults{Keeps: keeps, OnlyArchives: true})
			report, err := fixture.ArchiveTo(dir, b.Remote())
			must.Fail(t, err, daybook.ErrBucket, "acknowledged")
			must.Equal(t, "the archives", len(fixture.Glob(dir, "archive/*.log.*")), report.Archived)
			fixture.WantWhole(t, fixture.ReaderOf(dir), 200)
			must.Equal(t, "what is pending", fixture.StatusOf(fixture.ReaderOf(dir)).Bucket.Pending.Segments, report.Archived)

			b.Inject(fixture.BucketFaults{})
			must.Equal(t, "the uploads after that", must.Get(fixture.ArchiveTo(dir, b.Remote())).Uploaded, report.Archived)
			fixture.WantWhole(t, b.ReaderOf(dir), 200)
		})
	}
}

func TestEvictionReadsAnOldObjectBackAndRewriteLeavesItAlone(t *testing.T) {
	t.Parallel()
	dir, b := fixture.History(t, fixture.SmallOptions(), 300), fixture.NewBucket()
	remote := b.Remote()
	remote.KeepLocal = nil
	must.Get(fixture.ArchiveTo(dir, remote))
	objects := b.Clone().AsRelease1().Objects
	rewritten := must.Get(daybook.Archive(t.Context(), dir, daybook.ArchiveOptions{Codec: "packed", Rewrite: true, Remote: remote}))
	if rewritten.Archived != len(objects) || !maps.EqualFunc(objects, b.Clone().AsRelease1().Objects, bytes.Equal) {
		t.Fatalf("the rewrite did %+v, of %d", rewritten, len(objects))
	}
	// Since they were uploaded, one object has gone and one has rotted.
	keys := b.Keys("/input/")
	b.Change(func(objects map[string][]byte) {
		delete(objects, keys[1])
		objects[keys[2]] = slices.Concat(objects[keys[2]][:20], []byte("rot"), objects[keys[2]][23:])
	})
	must.Equal(t, "the report", must.Get(fixture.ArchiveTo(dir, b.Remote())), daybook.ArchiveReport{Uploaded: 2, Evicted: len(objects) - 1})
	fixture.WantWhole(t, b.ReaderOf(dir), 300)

	// Of the two objects that one segment now has, a new catalog takes the sound one.
	must.Do(os.Remove(filepath.Join(dir, "remote/input.catalog")))
	must.Get(fixture.ArchiveTo(dir, b.Remote()))
	fixture.WantWhole(t, b.ReaderOf(dir), 300)
}

func TestADamagedArchiveIsNotUploadedAndHoldsNoOtherUp(t *testing.T) {
	t.Parallel()
	dir, b := fixture.History(t, fixture.SmallOptions(), 300), fixture.NewBucket()
	total := must.Get(fixture.ArchiveTo(dir, daybook.Remote{})).Archived
	bad := fixture.Glob(dir, "archive/events-*")[1]
	fixture.FlipBit(bad, 40)
	report, err := fixture.ArchiveTo(dir, b.Remote())
	fixture.WantDamage(t, err, filepath.Base(bad))
	must.Equal(t, "the uploads", report.Uploaded, total-1)

	fixture.FlipBit(bad, 40)
	must.Equal(t, "the upload into the middle", must.Get(fixture.ArchiveTo(dir, b.Remote())), daybook.ArchiveReport{Uploaded: 1, Evicted: 1})
	fixture.WantWhole(t, b.ReaderOf(dir), 300)
}

func TestAFailingBucketDelaysNothingAndIsCaughtUpWith(t *testing.T) {
	for name, faults := range map[string]fixture.BucketFaults{"down": fixture.Outage, "silent": fixture.Silence} {
		fixture.RunInBubble(t, name, func(t *testing.T) {
			dir, b := t.TempDir(), fixture.NewBucket()
			var log fixture.Log
			var mu sync.Mutex
			var runs []daybook.TaskRun
			opts := b.Options()
			opts.NoArchive, opts.SnapshotInterval, opts.Logger = false, -1, log.Logger()
			opts.Observer.Task = func(run daybook.TaskRun) {
				if run.Task != "upload" {
					return
				}
				time.Sleep(time.Millisecond) // a call that was answered before its run is on record would find no failure
				mu.Lock()
				defer mu.Unlock()
				runs = append(runs, run)
			}
			b.Inject(faults)
			j, began := fixture.OpenChain(t, dir, opts), time.Now()
			for _, last := range []uint64{100, 200, 300} {
				fixture.SubmitThrough(j, last)
				must.Get(j.Snapshot(t.Context()))
				synctest.Wait()
			}
			s := fixture.StatusOf(j.Reader())
			if time.Since(began) > 0 || s.Input.Archivable > 0 || s.Bucket.Pending.Segments != len(fixture.Glob(dir, "archive/*.log.*")) || s.Bucket.InputsBehind != 300 {
				t.Fatalf("after %v the status is %+v, %+v", time.Since(began), s.Input, s.Bucket)
			}
			_, err := j.Archive(t.Context())
			must.Fail(t, err, daybook.ErrBucket, "mem://bucket/prefix")
			must.Equal(t, "the failure", fixture.StatusOf(j.Reader()).Failures[0].Task, "upload")
			must.Equal(t, "the log", log.Has("task=upload"), true)

			b.Count("list")
			time.Sleep(time.Hour)
			if n := b.Count("list"); n == 0 || n > 3*3600 { // the tail is tried every few seconds, five times over
				t.Fatalf("%d requests in an hour", n)
			}
			b.Inject(fixture.BucketFaults{})
			time.Sleep(3 * time.Minute)
			s = fixture.StatusOf(j.Reader())
			must.Equal(t, "what is pending or failing", s.Bucket.Pending.Segments+len(s.Failures), 0)
			mu.Lock()
			defer mu.Unlock()
			must.Fail(t, runs[0].Err, daybook.ErrBucket)
			uploaded := 0
			for _, run := range runs {
				uploaded += run.Segments
			}
			must.Equal(t, "the segments of all runs", uploaded, len(b.Archives()))
		})
	}
}

func TestWhatIsArchivedDuringARetryIsUploadedToo(t *testing.T) {
	fixture.InBubble(t, func(t *testing.T) {
		b, release := fixture.NewBucket(), make(chan struct{})
		opts := b.Options()
		opts.NoArchive, opts.SnapshotInterval = false, -1
		b.Inject(fixture.Outage)
		j := fixture.OpenChain(t, t.TempDir(), opts)
		fixture.SubmitThrough(j, 200)
		must.Get(j.Snapshot(t.Context()))
		_, err := j.Archive(t.Context())
		must.Fail(t, err, daybook.ErrBucket)

		b.Inject(fixture.BucketFaults{OnlyArchives: true, Before: func(_ context.Context, kind, _ string) error {
			if kind == "put" {
				<-release
			}
			return nil
		}})
		must.Eventually(t, "the retry is under way", func() bool { return b.CountForArchives("put") > 0 })
		fixture.SubmitThrough(j, 400)
		must.Get(j.Snapshot(t.Context()))
		synctest.Wait()
		close(release)
		synctest.Wait()
		must.Equal(t, "what is pending", fixture.StatusOf(j.Reader()).Bucket.Pending.Segments, 0)
	})
}

func TestCloseDoesNotWaitForAnUploadThatHangs(t *testing.T) {
	for name, heeds := range map[string]bool{"until it is cancelled": true, "whatever it is told": false} {
		fixture.RunInBubble(t, name, func(t *testing.T) {
			dir, b, release := t.TempDir(), fixture.NewBucket(), make(chan struct{})
			b.Inject(fixture.BucketFaults{OnlyArchives: true, Before: func(ctx context.Context, kind, key string) error {
				if kind == "put" && heeds {
					return fixture.Silence.Before(ctx, kind, key)
				} else if kind == "put" {
					<-release
				}
				return nil
			}})
			opts := b.Options()
			opts.NoArchive = false
			j := fixture.OpenChain(t, dir, opts)
			fixture.SubmitThrough(j, 200)
			must.Get(j.Snapshot(t.Context()))
			fixture.SubmitThrough(j, 210)
			synctest.Wait()
			must.Equal(t, "the uploads under way", b.CountForArchives("put"), 1)

			archives, began := len(fixture.Glob(dir, "archive/*.log.*")), time.Now()
			must.Do(j.Close())
			if took := time.Since(began); took > fixture.CloseGrace || heeds && took > 0 {
				t.Fatalf("Close took %v", took)
			}
			close(release)
			synctest.Wait()
			must.Equal(t, "the archives", len(fixture.Glob(dir, "archive/*.log.*")), archives)
			must.Equal(t, "the shutdown snapshot", fixture.OpenChain(t, dir, fixture.SmallOptions()).Recovery(), daybook.Recovery{Snapshot: 210})
		})
	}
}

func TestChangingOrDroppingTheBucketLosesNothing(t *testing.T) {
	t.Parallel()
	dir, old := fixture.RemoteHistory(t, 300)
	moved := fixture.NewBucket()
	connect := func(at daybook.Location) (daybook.Bucket, error) {
		if at.Endpoint == "http://moved" {
			return moved, nil
		}
		return old, nil
	}
	r := must.Get(daybook.OpenReader(dir, daybook.ReadOptions{Connect: connect}))
	fixture.Extend(t, dir, 450)
	var log fixture.Log
	report := must.Get(daybook.Archive(t.Context(), dir, daybook.ArchiveOptions{KeepSnapshots: 1, Logger: log.Logger()}))
	must.Equal(t, "a writer with no way to the bucket", report.Archived > 0 && report.Uploaded == 0 && log.Has("has a bucket"), true)
	fixture.WantWhole(t, r, 450)

	remote := old.Remote()
	remote.Endpoint, remote.Connect = "http://moved", connect
	_, err := fixture.ArchiveTo(dir, remote)
	must.Fail(t, err, daybook.ErrBucket, "lacks", "copy")
	fixture.WantWhole(t, r, 450)

	// Without the catalog, only the gap shows that something is elsewhere.
	bare := fixture.CloneDir(t, dir)
	must.Do(os.RemoveAll(filepath.Join(bare, "remote")))
	_, err = fixture.ArchiveTo(bare, remote)
	must.Fail(t, err, daybook.ErrBucket, "repair")
	must.Equal(t, "the uploads", moved.CountForArchives("put"), 0)

	moved = old.Clone()
	old.Inject(fixture.Outage)
	must.Equal(t, "the uploads", must.Get(fixture.ArchiveTo(dir, remote)).Uploaded, report.Archived)
	fixture.WantWhole(t, r, 450)
	remote.Endpoint = ""
	must.Get(fixture.ArchiveTo(dir, remote))
	must.Equal(t, "the endpoint that is remembered", fixture.StatusOf(r).Bucket.Endpoint, "http://moved")
	remote.URL = "mem://bucket/other"
	must.Get(fixture.ArchiveTo(dir, remote))
	must.Equal(t, "where a new URL leads", fixture.StatusOf(r).Bucket.Location, daybook.Location{URL: remote.URL, Endpoint: "http://moved"})
}

func TestBadRemotesAreRefused(t *testing.T) {
	t.Parallel()
	connect := fixture.NewBucket().Connect
	for words, remote := range map[string]daybook.Remote{
		"Connect":        {Location: daybook.Location{URL: "mem://b"}},
		"keep 0 or more": {Location: daybook.Location{URL: "mem://b"}, Connect: connect, KeepLocal: new(int64(-1))},
		"at most":        {Location: daybook.Location{URL: strings.Repeat("x", 5000)}, Connect: connect},
		"needs a bucket": {Connect: connect, KeepLocal: new(int64(0))},
	} {
		dir := filepath.Join(t.TempDir(), "new")
		_, err := daybook.Open(t.Context(), dir, fixture.ChainDef, daybook.Options{Remote: remote})
		must.Fail(t, err, daybook.ErrInvalid, words)
		if _, err := os.Stat(dir); !errors.Is(err, os.ErrNotExist) {
			t.Fatalf("a journal was made despite %q", words)
		}
		_, err = fixture.ArchiveTo(fixture.History(t, fixture.SmallOptions(), 1), remote)
		must.Fail(t, err, daybook.ErrInvalid, words)
	}
}

func TestASilentBucketIsSpokenOfSoonAndGivenUpWithinAMinute(t *testing.T) {
	for _, silentTo := range []string{"list", "put", "get"} {
		fixture.RunInBubble(t, silentTo, func(t *testing.T) {
			b := fixture.NewBucket()
			b.Inject(fixture.BucketFaults{Before: func(ctx context.Context, kind, key string) error {
				if kind != silentTo {
					return nil
				}
				return fixture.Silence.Before(ctx, kind, key)
			}})
			var log fixture.Log
			opts := b.Options()
			opts.NoArchive, opts.SnapshotInterval, opts.Logger = false, -1, log.Logger()
			j, began := fixture.OpenChain(t, t.TempDir(), opts), time.Now()
			fixture.SubmitThrough(j, 200)
			must.Get(j.Snapshot(t.Context()))
			time.Sleep(31 * time.Second) // a run is under way
			must.Equal(t, "the warning", log.Has("the bucket is silent"), true)
			_, err := j.Archive(t.Context())
			must.Fail(t, err, daybook.ErrBucket, "no answer")
			if took := time.Since(began); took > 62*time.Second {
				t.Fatalf("it took %v", took)
			}
		})
	}
}
