// Package retry is the one policy for pausing between attempts: exponential backoff with
// jitter, so that clients which failed together do not come back together.
package retry

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// jitter is how far a pause may lie from the middle of its range, as a fraction of that.
// A third makes the shortest pause half of the longest.
const jitter = 1.0 / 3

// A Policy bounds the pauses between attempts. The bound starts at First and doubles with
// each failure up to Max. Each pause is random, between half of its bound and all of it.
type Policy struct{ First, Max time.Duration }

// A Backoff gives the pauses of one run of failures. It is for one goroutine.
type Backoff struct{ pauses backoff.ExponentialBackOff }

// Start returns a Backoff that has seen no failure.
func (p Policy) Start() *Backoff {
	middle := func(bound time.Duration) time.Duration { return time.Duration(float64(bound) / (1 + jitter)) }
	return &Backoff{backoff.ExponentialBackOff{
		InitialInterval: middle(p.First), MaxInterval: middle(p.Max), Multiplier: 2, RandomizationFactor: jitter,
	}}
}

// Next returns the pause after one more failure.
func (b *Backoff) Next() time.Duration { return b.pauses.NextBackOff() }

// Wait sleeps for the next pause, as [Sleep] does.
func (b *Backoff) Wait(ctx context.Context) error { return Sleep(ctx, b.Next()) }

// Reset makes the next pause the shortest again, after a success.
func (b *Backoff) Reset() { b.pauses.Reset() }

// Sleep waits for d. If ctx ends first, it returns at once with ctx's error.
func Sleep(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
	return ctx.Err()
}
