package replica

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
)

// closed returns the folder of a closed journal that has b for its bucket.
func closed(t *testing.T, b *fixture.Bucket, last uint64) string {
	dir := t.TempDir()
	j := fixture.OpenChain(t, dir, b.Options())
	fixture.SubmitThrough(j, last)
	must.Do(j.Close())
	return dir
}

func wantRefusal(t *testing.T, dir string, opts daybook.Options, want error) {
	t.Helper()
	j, err := daybook.Open(t.Context(), dir, fixture.ChainDef, opts)
	if err == nil {
		j.Close()
	}
	if !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}

func wantInBucket(t *testing.T, b *fixture.Bucket, last uint64) {
	t.Helper()
	r := must.Get(daybook.OpenBucketReader(t.Context(), b.Clone().Remote()))
	defer r.Close()
	fixture.WantWhole(t, r.Reader, last)
}

func connectOnly(b *fixture.Bucket) daybook.Options {
	opts := fixture.SmallOptions()
	opts.Remote.Connect = b.Connect
	return opts
}

func acking(b *fixture.Bucket) daybook.Options {
	opts := b.Options()
	opts.Remote.Ack = daybook.AckBucket
	return opts
}

// trickle submits n inputs, one each second.
func trickle(j *daybook.Journal, n int) {
	for range n {
		fixture.SubmitThrough(j, j.Durable().Input+1)
		time.Sleep(time.Second)
	}
}

func TestOneObjectGoesUpForEachLagAndNoneWhileIdle(t *testing.T) {
	fixture.InBubble(t, func(t *testing.T) {
		b := fixture.NewBucket()
		j := fixture.OpenChain(t, t.TempDir(), b.Options())
		time.Sleep(time.Minute)
		b.Count("put")
		for n := range uint64(100) {
			fixture.SubmitThrough(j, n+1)
			time.Sleep(100 * time.Millisecond)
			if behind := fixture.StatusOf(j.Reader()).Bucket.InputsBehind; behind > 10 {
				t.Fatalf("the bucket is %d inputs behind", behind)
			}
		}
		time.Sleep(2 * time.Second)
		if n := b.Count("put"); n < 10 || n > 11 {
			t.Errorf("%d objects in ten seconds", n)
		}
		time.Sleep(5 * time.Minute) // a snapshot falls due
		for _, kind := range []string{"put", "get", "list", "delete"} {
			b.Count(kind)
		}
		time.Sleep(6 * time.Minute)
		if n := b.Count("put") + b.Count("get") + b.Count("list") + b.Count("delete"); n > 0 {
			t.Errorf("%d requests in six idle minutes", n)
		}
	})
}

func TestAQuietJournalsTailStaysShort(t *testing.T) {
	fixture.InBubble(t, func(t *testing.T) {
		b := fixture.NewBucket()
		j := fixture.OpenChain(t, t.TempDir(), b.Options())
		trickle(j, 300)
		time.Sleep(time.Second)
		if tail, state := len(b.Keys("/tail/")), b.Keys("/state/"); tail > 130 || len(state) > 2 {
			t.Errorf("the tail has %d objects, and the state is %v", tail, state)
		}
		wantInBucket(t, b, 300)
		must.Get(j.Snapshot(t.Context()))
		must.Get(j.Archive(t.Context()))
		wantInBucket(t, b, 300)
	})
}

func TestABucketThatIsAwayShowsAndDelaysNothing(t *testing.T) {
	for name, faults := range map[string]fixture.BucketFaults{"outage": fixture.Outage, "silence": fixture.Silence} {
		fixture.RunInBubble(t, name, func(t *testing.T) {
			b, dir := fixture.NewBucket(), t.TempDir()
			j := fixture.OpenChain(t, dir, b.Options())
			trickle(j, 2)
			time.Sleep(time.Second)
			b.Inject(faults)
			began := time.Now()
			trickle(j, 70)
			status := fixture.StatusOf(j.Reader())
			failing := slices.ContainsFunc(status.Failures, func(f daybook.Failure) bool { return f.Task == "tail" })
			if outside := fixture.StatusOf(b.ReaderOf(dir)).Bucket; !failing || outside.InputsBehind != 70 || time.Since(began) != 70*time.Second {
				t.Errorf("after %v the failures are %v, and the bucket is %+v", time.Since(began), status.Failures, outside)
			}
			b.Inject(fixture.BucketFaults{})
			time.Sleep(35 * time.Second)
			wantInBucket(t, b, 72)

			b.Inject(faults)
			fixture.SubmitThrough(j, 80)
			began = time.Now()
			if err := j.Close(); err != nil || time.Since(began) > 3*time.Second {
				t.Errorf("Close gave %v after %v", err, time.Since(began))
			}
		})
	}
}

func TestAJournalGoesOnUploadingUntilItIsDetached(t *testing.T) {
	fixture.InBubble(t, func(t *testing.T) {
		b := fixture.NewBucket()
		dir := closed(t, b, 300)
		must.Get(fixture.ArchiveTo(dir, b.Remote()))
		copied, parent := fixture.CloneDir(t, dir), fixture.StatusOf(b.ReaderOf(dir)).Journal
		j := fixture.OpenChain(t, dir, connectOnly(b))
		fixture.SubmitThrough(j, 310)
		must.Do(j.Close())
		wantInBucket(t, b, 310)

		wantRefusal(t, copied, connectOnly(b), daybook.ErrBehindBucket)
		detach := connectOnly(b)
		detach.Remote.Detach = true
		b.Count("put")
		for i, opts := range []daybook.Options{detach, detach, connectOnly(b)} {
			j = fixture.OpenChain(t, copied, opts)
			fixture.SubmitThrough(j, 320+uint64(i))
			fixture.WantWhole(t, j.Reader(), 320+uint64(i))
			if s := fixture.StatusOf(j.Reader()); s.Parent != parent || *s.Fork != 300 || !s.Bucket.Detached {
				t.Errorf("the copy is %+v", s)
			}
			must.Do(j.Close())
		}
		if n, pins := b.Count("put"), b.Keys("/detached/"); n > 3 || len(pins) != 1 {
			t.Errorf("a detached copy has sent %d objects, where each start sends only its pin: %v", n, pins)
		}
	})
}

func TestAFolderThatIsBehindIsRefused(t *testing.T) {
	fixture.InBubble(t, func(t *testing.T) {
		b := fixture.NewBucket()
		dir := closed(t, b, 10)
		short, other, backup := fixture.CloneDir(t, dir), fixture.CloneDir(t, dir), t.TempDir()
		fixture.BackUp(t, dir, backup)
		j := fixture.OpenChain(t, dir, b.Options())
		fixture.SubmitThrough(j, 20)
		time.Sleep(time.Second)
		fixture.Extend(t, other, 30) // at other times, so its inputs differ

		for _, behind := range []string{short, other, backup} {
			wantRefusal(t, behind, b.Options(), daybook.ErrBehindBucket)
		}
		if _, err := fixture.ArchiveTo(short, b.Remote()); !errors.Is(err, daybook.ErrBehindBucket) {
			t.Errorf("archiving gave %v", err)
		}
		if s := fixture.StatusOf(fixture.ReaderOf(backup)); s.Parent != "" || s.Bucket != nil {
			t.Errorf("the refusal has changed the backup: %+v", s)
		}
		fixture.SubmitThrough(j, 25)
		must.Do(j.Close())
		wantInBucket(t, b, 25)

		// The old disk has all that the bucket has, but the journal has gone on without it.
		must.Do(fixture.OpenChain(t, t.TempDir(), resuming(b)).Close())
		wantRefusal(t, dir, b.Options(), daybook.ErrBehindBucket)
	})
}

func TestAnsweringFromTheBucketShowsNothingBeforeIt(t *testing.T) {
	fixture.InBubble(t, func(t *testing.T) {
		b, dir := fixture.NewBucket(), t.TempDir()
		j := fixture.OpenChain(t, dir, acking(b))
		fixture.SubmitThrough(j, 10)
		wantInBucket(t, b, 10)

		b.Inject(fixture.Outage)
		var waiting sync.WaitGroup
		waiting.Go(func() { fixture.SubmitThrough(j, 11) })
		time.Sleep(time.Minute)
		fixture.WantWhole(t, b.ReaderOf(dir), 10)
		if s := fixture.StatusOf(j.Reader()); j.Durable().Input != 10 || len(s.Failures) == 0 {
			t.Errorf("input %d is durable, and the failures are %v", j.Durable().Input, s.Failures)
		}
		b.Inject(fixture.Latency(20 * time.Millisecond))
		waiting.Wait()
		wantInBucket(t, b, 11)

		b.Count("put")
		for range 64 {
			waiting.Go(func() { must.Get(j.Submit(t.Context(), fixture.NthInput(12))) })
		}
		waiting.Wait()
		if n := b.Count("put"); n > 2 {
			t.Errorf("64 inputs took %d requests", n)
		}

		b.Inject(fixture.Silence)
		waiting.Go(func() {
			if _, err := j.Submit(t.Context(), fixture.NthInput(13)); !errors.Is(err, daybook.ErrBucket) {
				t.Errorf("an input that waited through Close has got %v", err)
			}
		})
		time.Sleep(time.Second)
		if err := j.Close(); !errors.Is(err, daybook.ErrStopped) {
			t.Errorf("Close gave %v", err)
		}
		waiting.Wait()
	})
}

// A plainBucket has only the three methods of release 1.
type plainBucket struct{ daybook.Bucket }

func TestALesserBucketRefusesOnlyWhatItMust(t *testing.T) {
	noDeletes := fixture.BucketFaults{Before: func(_ context.Context, kind, _ string) error {
		if kind == "delete" {
			return fs.ErrPermission
		}
		return nil
	}}
	for name, faults := range map[string]fixture.BucketFaults{"three methods": {}, "ignored conditions": {IgnoresConditions: true}, "denied deletes": noDeletes} {
		fixture.RunInBubble(t, name, func(t *testing.T) {
			b := fixture.NewBucket()
			b.Inject(faults)
			opts := resuming(b)
			if name == "three methods" {
				opts.Remote.Connect = func(daybook.Location) (daybook.Bucket, error) { return plainBucket{b}, nil }
			}
			old := fixture.OpenChain(t, t.TempDir(), opts)
			fixture.SubmitThrough(old, 300)
			must.Get(old.Snapshot(t.Context()))
			must.Get(old.Archive(t.Context()))
			trickle(old, 5)
			if failures := fixture.StatusOf(old.Reader()).Failures; len(failures) > 0 || !faults.IgnoresConditions && b.Count("delete") > 1 {
				t.Errorf("the failures are %v", failures)
			}

			dir := t.TempDir()
			j := fixture.OpenChain(t, dir, opts)
			fixture.WantWhole(t, j.Reader(), 305)
			must.Do(j.Close())
			fixture.SubmitThrough(old, 306)
			if err := old.Close(); !errors.Is(err, daybook.ErrReplaced) {
				t.Errorf("the old writer has ended with %v", err)
			}
			if opts.Remote.Ack = daybook.AckBucket; strings.Contains(name, "deletes") {
				fixture.SubmitThrough(fixture.OpenChain(t, dir, opts), 310)
			} else {
				wantRefusal(t, dir, opts, daybook.ErrInvalid)
			}
		})
	}
}

func TestAWriterSendsAgainWhatSomeoneDeletes(t *testing.T) {
	for _, part := range []string{"/tail/00000000000000000004", "/state/", "/"} {
		for when, restart := range map[string]bool{"while it runs": false, "while it is closed": true} {
			fixture.RunInBubble(t, strings.Trim(part, "/")+" "+when, func(t *testing.T) {
				b, dir := fixture.NewBucket(), t.TempDir()
				j := fixture.OpenChain(t, dir, b.Options())
				trickle(j, 6)
				if restart {
					must.Do(j.Close())
				}
				doomed := b.Keys(part)
				if len(doomed) == 0 {
					t.Fatal("there is nothing to delete")
				}
				b.Change(func(objects map[string][]byte) {
					maps.DeleteFunc(objects, func(key string, _ []byte) bool { return slices.Contains(doomed, key) })
				})
				if restart {
					fixture.OpenChain(t, dir, b.Options())
				} else {
					must.Get(j.Snapshot(t.Context()))
				}
				time.Sleep(2 * time.Second)
				wantInBucket(t, b, 6)
			})
		}
	}
}

func TestAnEmptiedBucketIsNotVouchedFor(t *testing.T) {
	fixture.InBubble(t, func(t *testing.T) {
		b := fixture.NewBucket()
		dir, opts := closed(t, b, 400), b.Options()
		opts.Remote.KeepLocal = nil
		must.Get(fixture.ArchiveTo(dir, opts.Remote))
		b.Change(func(objects map[string][]byte) { clear(objects) })
		j := fixture.OpenChain(t, dir, opts)
		time.Sleep(2 * time.Second)
		if failures := fixture.StatusOf(j.Reader()).Failures; len(failures) != 1 || !strings.Contains(failures[0].Error, "run repair") {
			t.Errorf("the failures are %v", failures)
		}
		must.Do(j.Close())
		must.Get(fixture.RepairFrom(t, dir, daybook.Remote{Connect: b.Connect}))
		must.Get(fixture.ArchiveTo(dir, opts.Remote))
		wantInBucket(t, b, 400)
	})
}
