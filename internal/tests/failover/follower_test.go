package failover

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
)

// catchUpTime is long enough for a reader of the bucket to list it, and so to find any entry.
const catchUpTime = 6 * time.Second

// follow starts a reader of the bucket on a host of its own. The function that it returns checks
// that the reader has been given the final history, each record once, and nothing else.
func follow(t *testing.T, bucket *fixture.Bucket, via network) (wantSeen func(final history)) {
	ctx, h := context.Background(), newHost(t, "follower", daybook.AckDisk, bucket)
	h.network = via
	r, err := daybook.OpenBucketReader(ctx, h.remote())
	must.Succeed(t, err)
	var (
		seen                 history
		errInputs, errEvents error
		following            sync.WaitGroup
	)
	following.Go(func() {
		for in, err := range r.FollowInputs(ctx, 1) {
			if errInputs = err; err == nil {
				seen.inputs = append(seen.inputs, string(in.Data))
			}
		}
	})
	following.Go(func() {
		for event, err := range r.FollowEvents(ctx, 1) {
			if errEvents = err; err == nil {
				seen.events = append(seen.events, string(event.Data))
			}
		}
	})
	stop := sync.OnceFunc(func() {
		if err := r.Close(); err != nil {
			t.Error(err)
		}
		following.Wait()
	})
	t.Cleanup(stop)
	return func(final history) {
		t.Helper()
		time.Sleep(catchUpTime)
		stop()
		if !errors.Is(errInputs, daybook.ErrClosed) || !errors.Is(errEvents, daybook.ErrClosed) {
			t.Fatalf("the follower has ended with %v and %v", errInputs, errEvents)
		}
		if !seen.equal(final) {
			t.Fatalf("the follower has seen %d inputs and %d events, which are not the journal's %d and %d",
				len(seen.inputs), len(seen.events), len(final.inputs), len(final.events))
		}
	}
}
