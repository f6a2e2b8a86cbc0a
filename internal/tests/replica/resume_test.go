package replica

import (
	"errors"
	"testing"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
)

func resuming(b *fixture.Bucket) daybook.Options {
	opts := b.Options()
	opts.Remote.Resume = true
	return opts
}

func TestALostDiskCostsNoMoreThanTheLag(t *testing.T) {
	for name, archived := range map[string]bool{"all in the tail": false, "with archives": true} {
		fixture.RunInBubble(t, name, func(t *testing.T) {
			b := fixture.NewBucket()
			j := fixture.OpenChain(t, t.TempDir(), resuming(b))
			fixture.SubmitThrough(j, 400)
			if archived {
				must.Get(j.Snapshot(t.Context()))
				must.Get(j.Archive(t.Context()))
			}
			fixture.SubmitThrough(j, 500)
			must.Do(j.Reader().SetCursor(t.Context(), "report", 77))
			time.Sleep(time.Second + time.Millisecond)
			if status := fixture.StatusOf(j.Reader()).Bucket; status.InputSeq != 500 || status.InputsBehind != 0 {
				t.Errorf("the status of the bucket is %+v", status)
			}

			again := fixture.OpenChain(t, t.TempDir(), resuming(b))
			fixture.WantWhole(t, again.Reader(), 500)
			status := fixture.StatusOf(again.Reader())
			if status.Cursors["report"] != 77 || status.Parent != fixture.StatusOf(j.Reader()).Journal || *status.Fork != 500 {
				t.Errorf("resumed as %+v", status)
			}
			if got := again.Recovery(); archived && (got.Snapshot != 400 || got.Replayed != 100 || status.Events.Remote.Segments == 0) {
				t.Errorf("recovered by %+v, with %+v in the bucket", got, status.Events.Remote)
			}
			fixture.SubmitThrough(again, 900)
			must.Get(again.Snapshot(t.Context()))
			must.Get(again.Archive(t.Context()))
			must.Do(again.Close())

			fixture.SubmitThrough(j, 501)
			<-j.Done()
			if !errors.Is(j.Err(), daybook.ErrReplaced) {
				t.Errorf("the old writer has ended with %v", j.Err())
			}
			r := must.Get(daybook.OpenBucketReader(t.Context(), b.Remote()))
			defer r.Close()
			fixture.WantWhole(t, r.Reader, 900)
		})
	}
}
