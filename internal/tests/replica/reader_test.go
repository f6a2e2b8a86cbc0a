package replica

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
)

// A readOnlyBucket may only get and list, and can be cut off by itself.
type readOnlyBucket struct {
	daybook.Bucket
	away atomic.Bool
}

func (r *readOnlyBucket) remote(b *fixture.Bucket) daybook.Remote {
	remote := b.Remote()
	remote.Connect = func(daybook.Location) (daybook.Bucket, error) { return r, nil }
	return remote
}

func (*readOnlyBucket) Put(context.Context, string, io.ReadSeeker, int64) error {
	panic("a reader writes to the bucket")
}

func (r *readOnlyBucket) Get(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	if r.away.Load() {
		return nil, daybook.ErrBucketBusy
	}
	return r.Bucket.Get(ctx, key, offset, length)
}

func TestAReaderFollowsThroughArchivingOutagesAndForks(t *testing.T) {
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	fixture.InBubble(t, func(t *testing.T) {
		b := fixture.NewBucket()
		j := fixture.OpenChain(t, t.TempDir(), b.Options())
		trickle(j, 3)
		link := &readOnlyBucket{Bucket: b}
		r := must.Get(daybook.OpenBucketReader(t.Context(), link.remote(b)))
		s := must.Get(r.Subscribe(t.Context(), daybook.Checkpoint{}))
		defer s.Close()
		var seen []string
		readThrough := func(input uint64) {
			t.Helper()
			for len(seen) < int(fixture.EventsThrough(input)) {
				if !s.Next() {
					t.Fatal(s.Err())
				}
				seen = append(seen, fixture.LineOf(s.Event()))
			}
			want := must.Get(j.Reader().CheckpointAt(t.Context(), uint64(len(seen))))
			if !s.CaughtUp() || s.Checkpoint() != want {
				t.Fatalf("at %v, want %v and to have caught up", s.Checkpoint(), want)
			}
		}
		trickle(j, 5)
		readThrough(8)

		// The entries that the reader needs are archived and deleted, three times over.
		for _, last := range []uint64{300, 600, 900} {
			link.away.Store(true)
			fixture.SubmitThrough(j, last-200)
			time.Sleep(time.Minute)
			if failures := fixture.StatusOf(r.Reader).Failures; len(failures) != 1 {
				t.Errorf("the failures are %v", failures)
			}
			fixture.SubmitThrough(j, last)
			must.Get(j.Snapshot(t.Context()))
			must.Get(j.Archive(t.Context()))
			link.away.Store(false)
			readThrough(last)
		}
		if copies := fixture.Glob(temp, "daybook-bucket-*/*"); len(copies) != 2 || filepath.Base(copies[1]) != "3" {
			t.Errorf("the copies are %v", copies)
		}

		j = fixture.OpenChain(t, t.TempDir(), resuming(b))
		must.Do(j.Reader().SetCursor(t.Context(), "report", 5))
		fixture.SubmitThrough(j, 910)
		readThrough(910)
		if want := must.Get(fixture.Collect(j.Reader().Events(t.Context(), 1))); !slices.Equal(seen, want) {
			t.Errorf("the reader has seen %d events, which are not the journal's %d", len(seen), len(want))
		}
		time.Sleep(time.Second)
		fixture.WantWhole(t, r.Reader, 910)
		if err := r.SetCursor(t.Context(), "report", 6); !errors.Is(err, daybook.ErrInvalid) || must.Get(r.Cursor(t.Context(), "report")) != 5 {
			t.Errorf("setting a cursor gave %v", err)
		}

		must.Do(r.Close())
		if s.Next() || !errors.Is(s.Err(), daybook.ErrClosed) || len(fixture.Glob(temp, "daybook-bucket-*")) > 0 {
			t.Errorf("after Close there is %v, and %v", s.Err(), fixture.Glob(temp, "*"))
		}
	})
}

func TestAFollowerIsToldOfADenial(t *testing.T) {
	fixture.InBubble(t, func(t *testing.T) {
		b := fixture.NewBucket()
		closed(t, b, 5)
		r := must.Get(daybook.OpenBucketReader(t.Context(), b.Remote()))
		defer r.Close()
		b.Inject(fixture.BucketFaults{Before: func(context.Context, string, string) error { return fs.ErrPermission }})
		if lines, err := fixture.Collect(r.FollowInputs(t.Context(), 1)); len(lines) != 5 || !errors.Is(err, fs.ErrPermission) {
			t.Errorf("got %d inputs and %v", len(lines), err)
		}
	})
}
