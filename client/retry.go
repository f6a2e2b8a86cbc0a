package client

import (
	"context"
	"fmt"
	"math/bits"
	"time"

	"github.com/daybook/daybook/internal/retry"
)

var pauses = retry.Policy{First: 50 * time.Millisecond, Max: 2 * time.Second}

// For as long as a failover may take, a failure that another node would not have is followed by only a short pause.
const failoverTime = 3 * time.Second

var failoverPauses = retry.Policy{First: 20 * time.Millisecond, Max: 100 * time.Millisecond}

// A failure is the end of one attempt, and what follows from it.
type failure struct {
	err error
	// retry says that another attempt may succeed, after at least wait.
	retry bool
	wait  time.Duration
	// notApplied says that the attempt is known to have left no input in the journal.
	notApplied bool
	// unavailable says that the fault lies with the node or proxy that answered, so that another may do better.
	unavailable bool
	// elsewhere says that the node is gone or has stepped aside, so that wait holds for it alone.
	elsewhere bool
	// progressed says that the attempt worked for a while, so that the pauses start short again.
	progressed bool
}

// retry repeats an attempt until it returns nil or a lasting failure, or ctx ends.
func (c *Client) retry(ctx context.Context, attempt func() *failure) error {
	backoff, failures := pauses.Start(), uint(0)
	hurried := failoverPauses.Start()
	var last error
	var failingSince time.Time
	for ctx.Err() == nil {
		f := attempt()
		switch {
		case f == nil:
			return nil
		case !f.retry:
			return f.err
		case ctx.Err() != nil:
			continue // the attempt was interrupted, so the one before it says more
		case f.progressed:
			backoff.Reset()
			hurried.Reset()
			failures = 0
		}
		last = f.err
		if failures++; failures == 1 {
			failingSince = time.Now()
		}
		var pause time.Duration
		if f.elsewhere && time.Since(failingSince) < failoverTime {
			pause = hurried.Next()
		} else {
			// Adding the two spreads out the clients that were all told to wait equally long.
			pause = f.wait + backoff.Next()
		}
		if bits.OnesCount(failures) == 1 {
			c.opts.Logger.WarnContext(ctx, "a request to the service failed, and will be retried",
				"service", c.base.String(), "failures", failures, "pause", pause, "error", f.err)
		}
		_ = retry.Sleep(ctx, pause) // the loop's condition sees a context that has ended
	}
	if last == nil {
		return ctx.Err()
	}
	return fmt.Errorf("%w, and the last attempt failed: %w", ctx.Err(), last)
}
