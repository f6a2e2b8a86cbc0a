package past

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/vfs"
)

// wantRunning compares a writer's digest with that of its records, and returns how often it has read the bucket.
func (r *rig) wantRunning(j *daybook.Journal) (requests int) {
	r.Helper()
	r.bucket.CountForArchives("get")
	got := must.Get(j.Digest(r.Context()))
	requests = r.bucket.CountForArchives("get")
	must.Equal(r.T, "the running digest", got, must.Get(j.Reader().Digest(r.Context())))
	must.Equal(r.T, "its inputs", got.Inputs, j.Durable().Input)
	must.Equal(r.T, "those in the status", j.WriterStatus().DigestSeq, got.Inputs)
	return requests
}

func TestTheRunningDigestNeverReadsOldHistoryAgain(t *testing.T) {
	r := newRig(t).withBucket()
	j := r.open()
	r.wantRunning(j)
	grow(j, 404) // which has no event
	must.Equal(t, "the requests", r.wantRunning(j), 0)
	grow(j, last)
	must.Do(j.Close())
	_, err := j.Digest(t.Context())
	must.Fail(t, err, daybook.ErrClosed)
	must.Equal(t, "the requests after a restart", r.wantRunning(r.open()), 0)
}

func TestArchivingWithoutAWriterHashesToo(t *testing.T) {
	r := newRig(t).withBucket()
	r.opts.SegmentSize = 128 << 10
	j := r.open()
	must.Get(j.SubmitBatch(t.Context(), slices.Repeat([]daybook.Input{{Data: fixture.NthInput(1)}}, 20_000)))
	must.Do(j.Close())
	report := must.Get(daybook.Archive(t.Context(), dir, vfs.With(daybook.ArchiveOptions{Remote: r.bucket.Remote()}, r.disk.Start())))
	must.Equal(t, "whether history has left the disk", report.Evicted > 0, true)
	must.Equal(t, "the requests", r.wantRunning(r.open()), 0)
}

func TestWithoutACheckpointCallersShareOnePass(t *testing.T) {
	fixture.InBubble(t, func(t *testing.T) {
		r := rigFor(t).withBucket().written()
		lose := func() *daybook.Journal {
			must.Do(vfs.Publish(r.disk.Start(), vfs.Draft{Path: dir + "/" + fixture.DigestFile, Write: vfs.Bytes([]byte("lost"))}))
			return r.open()
		}
		j := lose()
		onePass := r.wantRunning(j)
		must.Equal(t, "whether it has read the bucket", onePass > 0, true)
		must.Do(j.Close())

		j = lose()
		r.bucket.Inject(fixture.BucketFaults{OnlyArchives: true, Before: fixture.Outage.Before})
		_, err := j.Digest(t.Context())
		must.Fail(t, err, daybook.ErrBucket)
		must.Equal(t, "the failed task", fixture.StatusOf(j.Reader()).Failures[0].Task, "digest")

		var requests atomic.Int64
		answer := make(chan struct{})
		r.bucket.Inject(fixture.BucketFaults{OnlyArchives: true, Before: func(context.Context, string, string) error {
			requests.Add(1)
			<-answer
			return nil
		}})
		var callers sync.WaitGroup
		for range 5 {
			callers.Go(func() { must.Get(j.Digest(t.Context())) })
		}
		brief, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err = j.Digest(brief)
		must.Fail(t, err, daybook.ErrHashing, "of 530")
		must.Get(j.Submit(t.Context(), fixture.NthInput(last+1)))
		close(answer)
		callers.Wait()
		must.Equal(t, "whether they took one pass", requests.Load() <= int64(onePass), true)
		must.Equal(t, "the failures", len(fixture.StatusOf(j.Reader()).Failures), 0)
		must.Do(j.Close())
		must.Equal(t, "the requests after a restart", r.wantRunning(r.open()), 0)
	})
}

func TestACheckpointOfOtherInputsIsNotUsed(t *testing.T) {
	t.Parallel()
	a, b := fixture.Fork(t)
	must.Get(daybook.Archive(t.Context(), a, daybook.ArchiveOptions{KeepSnapshots: 1}))
	short := fixture.CloneDir(t, b)
	fixture.Extend(t, a, 600)
	must.Get(daybook.Archive(t.Context(), a, daybook.ArchiveOptions{KeepSnapshots: 1}))
	fixture.Extend(t, b, 700)
	for _, other := range []string{b, short} {
		fixture.WriteFile(other, fixture.DigestFile, string(must.Get(os.ReadFile(filepath.Join(a, fixture.DigestFile)))))
		want := must.Get(fixture.ReaderOf(other).Digest(t.Context()))
		must.Equal(t, "the digest", must.Get(fixture.OpenChain(t, other, fixture.SmallOptions()).Digest(t.Context())), want)
	}
}

func TestADigestCoversLongRecordsAndLeavesOutKeys(t *testing.T) {
	t.Parallel()
	hashOf := func(key, last string) string {
		j := fixture.OpenChain(t, t.TempDir(), fixture.SmallOptions())
		inputs := []daybook.Input{{Time: epoch, Data: []byte("echo" + strings.Repeat("x", 100<<10) + last)}, {Time: epoch, Data: fixture.NthInput(3)}}
		must.Get(j.SubmitRequest(t.Context(), daybook.Request{Key: key, Inputs: inputs}))
		return must.Get(j.Digest(t.Context())).Hash
	}
	plain := hashOf("", "a")
	must.Equal(t, "the hash with a key", hashOf("key", "a"), plain)
	must.Equal(t, "whether the last byte counts", hashOf("", "b") != plain, true)
}
