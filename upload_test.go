package daybook_test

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

	. "github.com/daybook/daybook"
)

func TestEvictedHistoryReadsAsItDid(t *testing.T) {
	t.Parallel()
	dir, b := history(t, smallOptions(), 600), newMemBucket()
	local, before := wantWhole(t, readerOf(dir), 600), statusOf(readerOf(dir))
	report := must(archiveTo(dir, b.remote()))
	wantEqual(t, "the report", report, ArchiveReport{Archived: report.Archived, Uploaded: report.Archived, Evicted: report.Archived - 1})
	wantEqual(t, "the objects", len(b.keys("")), report.Archived)
	wantEqual(t, "what is left in the archive", strings.Join(glob(dir, "archive/*"), " "), filepath.Join(dir, "archive/input-00000000000000000000.log.gz"))
	r := b.readerOf(dir)
	wantEqual(t, "the hash", wantWhole(t, r, 600).SHA256, local.SHA256)

	b.behave(outage)
	b.count("get")
	s := statusOf(r)
	for i, l := range []LogStatus{s.Input, s.Events} {
		was := []LogStatus{before.Input, before.Events}[i]
		wantEqual(t, "the live segments", l.Live.Segments, 1)
		wantEqual(t, "the segments", l.Live.Segments+l.Archived.Segments+l.Remote.Segments, was.Live.Segments)
		wantEqual(t, "the bytes", l.Live.Bytes+l.Archived.Bytes+l.Remote.Bytes, was.Live.Bytes)
		second := l.Segments[1]
		wantEqual(t, "the second segment", second, Segment{
			FirstSeq: was.Segments[1].FirstSeq, LastSeq: was.Segments[1].LastSeq, Where: "remote", File: second.File,
			Bytes: was.Segments[1].Bytes, StoredBytes: int64(len(b.objects[second.File])),
		})
	}
	lastOf := func(l LogStatus) uint64 { return l.Segments[len(l.Segments)-1].FirstSeq - 1 }
	wantEqual(t, "the bucket", *s.Bucket, BucketStatus{
		Location: b.remote().Location, InputSeq: lastOf(s.Input), EventSeq: lastOf(s.Events), InputsBehind: 600 - lastOf(s.Input),
	})
	brief := must(r.Status(t.Context(), StatusOptions{}))
	wantEqual(t, "the totals without the list", [2]Totals{brief.Input.Remote, brief.Events.Remote}, [2]Totals{s.Input.Remote, s.Events.Remote})
	verified := must(r.Verify(t.Context(), VerifyOptions{Local: true}))
	wantEqual(t, "a local verify", verified.OK && verified.Segments == 3, true)
	check(openChain(t, dir, b.options()).Close())
	wantEqual(t, "the requests of status, a local verify and a start", b.count("get")+len(s.Problems), 0)
}

func TestAStartNeedsNoBucketWhenTheLastSegmentsAreEmpty(t *testing.T) {
	t.Parallel()
	// The snapshot is at the end of an input segment. What followed was lost in a crash.
	ends := statusOf(readerOf(history(t, smallOptions(), 200))).Input.Segments
	last, b := ends[2].LastSeq, newMemBucket()
	dir := t.TempDir()
	j := openChain(t, dir, b.options())
	submitThrough(j, last)
	must(j.Snapshot(t.Context()))
	must(j.Submit(t.Context(), bytes.Repeat([]byte("0"), 3000)))
	must(j.Archive(t.Context()))
	dir = cloneDir(t, dir)
	check(os.Truncate(glob(dir, "input-*.log")[0], 64))

	b.count("get")
	j = openChain(t, dir, b.options())
	wantEqual(t, "the requests", b.count("get"), 0)
	submitThrough(j, last+50)
	wantWhole(t, j.Reader(), last+50)
}

func TestKeepLocalEvictsTheOldest(t *testing.T) {
	t.Parallel()
	dir, b := history(t, smallOptions(), 900), newMemBucket()
	remote := b.remote()
	remote.KeepLocal = nil
	report := must(archiveTo(dir, remote))
	wantEqual(t, "what is evicted unless asked", report.Evicted, 0)
	wantEqual(t, "the archives", len(glob(dir, "archive/*")), report.Uploaded)

	const keep = 5000
	must(archiveTo(dir, Remote{Connect: b.connect, KeepLocal: new(int64(keep))})) // the bucket is remembered
	s := statusOf(b.readerOf(dir))
	kept := s.Input.Archived.StoredBytes - s.Input.Segments[0].StoredBytes + s.Events.Archived.StoredBytes
	if kept > keep || kept < keep-1500 || b.count("put") != report.Uploaded {
		t.Fatalf("%d bytes are kept of %d, or something was uploaded twice", kept, keep)
	}
	for _, segments := range [][]Segment{s.Input.Segments[1:], s.Events.Segments} {
		places := slices.CompactFunc(segments, func(a, b Segment) bool { return a.Where == b.Where })
		wantEqual(t, "the places", len(places) == 3 && places[0].Where == "remote" && places[1].Where == "archive", true)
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
		runInBubble(t, name, func(t *testing.T) {
			dir, b := history(t, smallOptions(), 200), newMemBucket()
			b.behave(bucketMood{keeps: keeps})
			report, err := archiveTo(dir, b.remote())
			wantError(t, err, ErrBucket, "acknowledged")
			wantEqual(t, "the archives", len(glob(dir, "archive/*")), report.Archived)
			wantWhole(t, readerOf(dir), 200)
			wantEqual(t, "what is pending", statusOf(readerOf(dir)).Bucket.Pending.Segments, report.Archived)

			b.behave(bucketMood{})
			wantEqual(t, "the uploads after that", must(archiveTo(dir, b.remote())).Uploaded, report.Archived)
			wantWhole(t, b.readerOf(dir), 200)
		})
	}
}

func TestEvictionReadsAnOldObjectBackAndRewriteLeavesItAlone(t *testing.T) {
	t.Parallel()
	dir, b := history(t, smallOptions(), 300), newMemBucket()
	remote := b.remote()
	remote.KeepLocal = nil
	must(archiveTo(dir, remote))
	objects := b.clone().objects
	rewritten := must(Archive(t.Context(), dir, ArchiveOptions{Codec: "packed", Rewrite: true, Remote: remote}))
	if rewritten.Archived != len(objects) || !maps.EqualFunc(objects, b.clone().objects, bytes.Equal) {
		t.Fatalf("the rewrite did %+v, of %d", rewritten, len(objects))
	}
	// Since they were uploaded, one object has gone and one has rotted.
	keys := b.keys("/input/")
	b.change(func(objects map[string][]byte) {
		delete(objects, keys[1])
		objects[keys[2]] = slices.Concat(objects[keys[2]][:20], []byte("rot"), objects[keys[2]][23:])
	})
	wantEqual(t, "the report", must(archiveTo(dir, b.remote())), ArchiveReport{Uploaded: 2, Evicted: len(objects) - 1})
	wantWhole(t, b.readerOf(dir), 300)

	// Of the two objects that one segment now has, a new catalog takes the sound one.
	check(os.Remove(filepath.Join(dir, "remote/input.catalog")))
	must(archiveTo(dir, b.remote()))
	wantWhole(t, b.readerOf(dir), 300)
}

func TestADamagedArchiveIsNotUploadedAndHoldsNoOtherUp(t *testing.T) {
	t.Parallel()
	dir, b := history(t, smallOptions(), 300), newMemBucket()
	total := must(archiveTo(dir, Remote{})).Archived
	bad := glob(dir, "archive/events-*")[1]
	flipBit(bad, 40)
	report, err := archiveTo(dir, b.remote())
	wantDamage(t, err, filepath.Base(bad))
	wantEqual(t, "the uploads", report.Uploaded, total-1)

	flipBit(bad, 40)
	wantEqual(t, "the upload into the middle", must(archiveTo(dir, b.remote())), ArchiveReport{Uploaded: 1, Evicted: 1})
	wantWhole(t, b.readerOf(dir), 300)
}

func TestAFailingBucketDelaysNothingAndIsCaughtUpWith(t *testing.T) {
	for name, mood := range map[string]bucketMood{"down": outage, "silent": silence} {
		runInBubble(t, name, func(t *testing.T) {
			dir, b := t.TempDir(), newMemBucket()
			var log logBook
			var mu sync.Mutex
			var runs []TaskRun
			opts := b.options()
			opts.NoArchive, opts.SnapshotInterval, opts.Logger = false, -1, log.logger()
			opts.Observer.Task = func(run TaskRun) {
				mu.Lock()
				defer mu.Unlock()
				if run.Task == "upload" {
					runs = append(runs, run)
				}
			}
			b.behave(mood)
			j, began := openChain(t, dir, opts), time.Now()
			for _, last := range []uint64{100, 200, 300} {
				submitThrough(j, last)
				must(j.Snapshot(t.Context()))
				synctest.Wait()
			}
			s := statusOf(j.Reader())
			if time.Since(began) > 0 || s.Input.Archivable > 0 || s.Bucket.Pending.Segments != len(glob(dir, "archive/*")) || s.Bucket.InputsBehind != 300 {
				t.Fatalf("after %v the status is %+v, %+v", time.Since(began), s.Input, s.Bucket)
			}
			_, err := j.Archive(t.Context())
			wantError(t, err, ErrBucket, "mem://bucket/prefix")
			wantEqual(t, "the failure", statusOf(j.Reader()).Failures[0].Task, "upload")
			wantEqual(t, "the log", log.has("task=upload"), true)

			b.count("list")
			time.Sleep(time.Hour)
			if n := b.count("list"); n == 0 || n > 100*5 { // a run every 45 s on average, of five tries
				t.Fatalf("%d requests in an hour", n)
			}
			b.behave(bucketMood{})
			time.Sleep(3 * time.Minute)
			s = statusOf(j.Reader())
			wantEqual(t, "what is pending or failing", s.Bucket.Pending.Segments+len(s.Failures), 0)
			mu.Lock()
			defer mu.Unlock()
			wantError(t, runs[0].Err, ErrBucket)
			uploaded := 0
			for _, run := range runs {
				uploaded += run.Segments
			}
			wantEqual(t, "the segments of all runs", uploaded, len(b.keys("")))
		})
	}
}

func TestWhatIsArchivedDuringARetryIsUploadedToo(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		b, release := newMemBucket(), make(chan struct{})
		opts := b.options()
		opts.NoArchive, opts.SnapshotInterval = false, -1
		b.behave(outage)
		j := openChain(t, t.TempDir(), opts)
		submitThrough(j, 200)
		must(j.Snapshot(t.Context()))
		_, err := j.Archive(t.Context())
		wantError(t, err, ErrBucket)

		b.behave(bucketMood{before: func(_ context.Context, kind, _ string) error {
			if kind == "put" {
				<-release
			}
			return nil
		}})
		eventually(t, "the retry is under way", func() bool { return b.count("put") > 0 })
		submitThrough(j, 400)
		must(j.Snapshot(t.Context()))
		synctest.Wait()
		close(release)
		synctest.Wait()
		wantEqual(t, "what is pending", statusOf(j.Reader()).Bucket.Pending.Segments, 0)
	})
}

func TestCloseDoesNotWaitForAnUploadThatHangs(t *testing.T) {
	for name, heeds := range map[string]bool{"until it is cancelled": true, "whatever it is told": false} {
		runInBubble(t, name, func(t *testing.T) {
			dir, b, release := t.TempDir(), newMemBucket(), make(chan struct{})
			b.behave(bucketMood{before: func(ctx context.Context, kind, key string) error {
				if kind == "put" && heeds {
					return silence.before(ctx, kind, key)
				} else if kind == "put" {
					<-release
				}
				return nil
			}})
			opts := b.options()
			opts.NoArchive = false
			j := openChain(t, dir, opts)
			submitThrough(j, 200)
			must(j.Snapshot(t.Context()))
			submitThrough(j, 210)
			synctest.Wait()
			wantEqual(t, "the uploads under way", b.count("put"), 1)

			archives, began := len(glob(dir, "archive/*")), time.Now()
			check(j.Close())
			if took := time.Since(began); took > closeGrace || heeds && took > 0 {
				t.Fatalf("Close took %v", took)
			}
			close(release)
			synctest.Wait()
			wantEqual(t, "the archives", len(glob(dir, "archive/*")), archives)
			wantEqual(t, "the shutdown snapshot", openChain(t, dir, smallOptions()).Recovery(), Recovery{Snapshot: 210})
		})
	}
}

func TestChangingOrDroppingTheBucketLosesNothing(t *testing.T) {
	t.Parallel()
	dir, old := remoteHistory(t, 300)
	moved := newMemBucket()
	connect := func(at Location) (Bucket, error) {
		if at.Endpoint == "http://moved" {
			return moved, nil
		}
		return old, nil
	}
	r := must(OpenReader(dir, ReadOptions{Connect: connect}))
	extend(t, dir, 450)
	var log logBook
	report := must(Archive(t.Context(), dir, ArchiveOptions{Remote: Remote{Connect: connect}, KeepSnapshots: 1, Logger: log.logger()}))
	wantEqual(t, "a writer with no bucket", report.Archived > 0 && report.Uploaded == 0 && log.has("has a bucket"), true)
	wantWhole(t, r, 450)

	remote := old.remote()
	remote.Endpoint, remote.Connect = "http://moved", connect
	_, err := archiveTo(dir, remote)
	wantError(t, err, ErrBucket, "lacks", "copy")
	wantWhole(t, r, 450)

	// Without the catalog, only the gap shows that something is elsewhere.
	bare := cloneDir(t, dir)
	check(os.RemoveAll(filepath.Join(bare, "remote")))
	_, err = archiveTo(bare, remote)
	wantError(t, err, ErrBucket, "repair")
	wantEqual(t, "the uploads", moved.count("put"), 0)

	moved = old.clone()
	old.behave(outage)
	wantEqual(t, "the uploads", must(archiveTo(dir, remote)).Uploaded, report.Archived)
	wantWhole(t, r, 450)
	remote.Endpoint = ""
	must(archiveTo(dir, remote))
	wantEqual(t, "the endpoint that is remembered", statusOf(r).Bucket.Endpoint, "http://moved")
	remote.URL = "mem://bucket/other"
	must(archiveTo(dir, remote))
	wantEqual(t, "where a new URL leads", statusOf(r).Bucket.Location, Location{URL: remote.URL, Endpoint: "http://moved"})
}

func TestBadRemotesAreRefused(t *testing.T) {
	t.Parallel()
	connect := newMemBucket().connect
	for words, remote := range map[string]Remote{
		"Connect":        {Location: Location{URL: "mem://b"}},
		"keep 0 or more": {Location: Location{URL: "mem://b"}, Connect: connect, KeepLocal: new(int64(-1))},
		"at most":        {Location: Location{URL: strings.Repeat("x", 5000)}, Connect: connect},
		"needs a bucket": {Connect: connect, KeepLocal: new(int64(0))},
	} {
		dir := filepath.Join(t.TempDir(), "new")
		_, err := Open(t.Context(), dir, chainDef, Options{Remote: remote})
		wantError(t, err, ErrInvalid, words)
		if _, err := os.Stat(dir); !errors.Is(err, os.ErrNotExist) {
			t.Fatalf("a journal was made despite %q", words)
		}
		_, err = archiveTo(history(t, smallOptions(), 1), remote)
		wantError(t, err, ErrInvalid, words)
	}
}

func TestASilentBucketIsSpokenOfSoonAndGivenUpWithinAMinute(t *testing.T) {
	for _, silentTo := range []string{"list", "put", "get"} {
		runInBubble(t, silentTo, func(t *testing.T) {
			b := newMemBucket()
			b.behave(bucketMood{before: func(ctx context.Context, kind, key string) error {
				if kind != silentTo {
					return nil
				}
				return silence.before(ctx, kind, key)
			}})
			var log logBook
			opts := b.options()
			opts.NoArchive, opts.SnapshotInterval, opts.Logger = false, -1, log.logger()
			j, began := openChain(t, t.TempDir(), opts), time.Now()
			submitThrough(j, 200)
			must(j.Snapshot(t.Context()))
			time.Sleep(31 * time.Second) // a run is under way
			wantEqual(t, "the warning", log.has("the bucket is silent"), true)
			_, err := j.Archive(t.Context())
			wantError(t, err, ErrBucket, "no answer")
			if took := time.Since(began); took > 62*time.Second {
				t.Fatalf("it took %v", took)
			}
		})
	}
}
