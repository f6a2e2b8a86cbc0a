package retry

import (
	"context"
	"time"
)

// usualPatience outlasts a server's restart or a spell of throttling.
const usualPatience = 10 * time.Minute

type patienceKey struct{}

// WithPatience returns a context under which a failure is waited out for at most d. It is
// for background work, which reports a failure and then tries again by itself.
func WithPatience(ctx context.Context, d time.Duration) context.Context {
	return context.WithValue(ctx, patienceKey{}, d)
}

// Patience returns how long to wait out a failure that is likely to pass. That is at most
// half of the time that ctx has left, so that a caller with a deadline gets the failure
// itself and not a timeout.
func Patience(ctx context.Context) time.Duration {
	d, ok := ctx.Value(patienceKey{}).(time.Duration)
	if !ok {
		d = usualPatience
	}
	if deadline, ok := ctx.Deadline(); ok {
		d = min(d, time.Until(deadline)/2)
	}
	return d
}
