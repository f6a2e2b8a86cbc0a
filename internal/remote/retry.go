package remote

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"sync/atomic"
	"time"

	"github.com/daybook/daybook/internal/retry"
)

const (
	// A request whose failure is unlikely to pass is tried maxTries times without progress. A try
	// that times out counts as stallTries.
	maxTries   = 5
	stallTries = 3

	// A bucket that has answered this recently exists, so its failure is likely to pass.
	recently = time.Minute

	// A request is slow if it has moved fewer than slowRate bytes a second after slowAfter.
	slowAfter = 2 * time.Second
	slowRate  = 256 << 10
	// warnEvery is the least time between two warnings of a kind.
	warnEvery = 10 * time.Second
)

var bucketRetry = retry.Policy{First: 100 * time.Millisecond, Max: 10 * time.Second}

// A request is one try. It calls moved whenever it has sent or received some bytes. further says
// that it made progress before it failed.
type request func(ctx context.Context, moved func(bytes int)) (further bool, err error)

// retry tries a request until it succeeds or is given up.
//
//	no such object, or access is denied       given up at once
//	the bucket is busy, or has just answered  waited out for as long as [retry.Patience] says
//	anything else                             tried maxTries times
func (c *Client) retry(ctx context.Context, what string, stall time.Duration, try request) error {
	pauses, progress := bucketRetry.Start(), &progress{client: c, what: what}
	var (
		failures, tries int
		since           time.Time
		limit           time.Duration
		passing         bool
	)
	for {
		began := time.Now()
		further, err := tryOnce(ctx, stall, progress, try)
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case err == nil:
			c.answered(true)
			return nil
		case errors.Is(err, ErrNoObject):
			c.answered(true)
			return ErrNoObject
		case errors.Is(err, fs.ErrPermission):
			return c.at.failure(what, err)
		case further:
			c.answered(false)
			failures, tries, passing = 0, 0, false
			pauses.Reset()
			continue
		}

		progress.restart() // a client may read a body only to sign it, which is no sign of a slow bucket
		failures++
		if failures == 1 {
			since, limit = began, retry.Patience(ctx)
		}
		stalled := errors.Is(err, ErrSilent)
		tries++
		if stalled {
			tries += stallTries - 1
		}
		passing = c.likelyToPass(err, passing)
		pause, waited := pauses.Next(), time.Since(since)
		switch {
		case !passing && tries >= maxTries:
			return c.at.failure(what, err)
		case passing && waited+pause > limit && tries >= maxTries:
			return c.at.failure(what, fmt.Errorf("%w (tried for %v)", err, waited.Round(time.Second)))
		case stalled:
			c.warn(&c.health.failing, "the bucket is silent, and is being asked again", "request", what, "waited", waited.Round(time.Second))
		case passing && failures > 1 && limit > 0:
			c.warn(&c.health.failing, "waiting for the bucket, which is being asked again", "request", what,
				"waited", waited.Round(time.Second), "limit", limit.Round(time.Second), "error", err)
		}
		if err := retry.Sleep(ctx, pause); err != nil {
			return err
		}
	}
}

// tryOnce ends a try that moves no byte for the time stall, with [ErrSilent].
func tryOnce(ctx context.Context, stall time.Duration, progress *progress, try request) (further bool, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watch := time.AfterFunc(stall, func() { cancel(ErrSilent) })
	defer watch.Stop()
	further, err = try(ctx, func(bytes int) {
		watch.Reset(stall)
		progress.add(bytes)
	})
	if err != nil && errors.Is(context.Cause(ctx), ErrSilent) {
		err = fmt.Errorf("%w for %v", ErrSilent, stall)
	}
	return further, err
}

// likelyToPass judges a failure. passing is the judgement of the one before, in this run.
func (c *Client) likelyToPass(err error, passing bool) bool {
	// An uploader gives up on a silent bucket: its archives stay on the disk, and whoever waits for
	// it should hear of the failure soon.
	if errors.Is(err, ErrRefused) || errors.Is(err, ErrSilent) && c.uploading {
		return false
	}
	c.health.mu.Lock()
	defer c.health.mu.Unlock()
	return passing || errors.Is(err, ErrBusy) || time.Since(c.health.answered) < recently
}

// A health is what all requests to one bucket know of it.
type health struct {
	// moved counts the bytes that were sent and received.
	moved atomic.Int64

	mu       sync.Mutex
	answered time.Time
	// failing and slow are when each was last warned of.
	failing, slow time.Time
	// unresolved says that a failure has been logged, and its end has not.
	unresolved bool
}

// answered notes that a request has made progress or, with done, has succeeded.
func (c *Client) answered(done bool) {
	h := c.health
	h.mu.Lock()
	resolved := done && h.unresolved
	h.answered, h.unresolved = time.Now(), h.unresolved && !done
	h.mu.Unlock()
	if resolved {
		c.logger.Info("the bucket answers again", "bucket", c.at.String())
	}
}

// warn logs, unless a warning of that kind was logged a moment ago: a scan has many
// requests in flight. last is the kind's field in c.health.
func (c *Client) warn(last *time.Time, message string, args ...any) {
	h := c.health
	h.mu.Lock()
	due := time.Since(*last) >= warnEvery
	if due {
		*last, h.unresolved = time.Now(), h.unresolved || last == &h.failing
	}
	h.mu.Unlock()
	if due {
		c.logger.Warn(message, append([]any{"bucket", c.at.String()}, args...)...)
	}
}

// A progress measures one request from its first byte on, and warns while it is slow.
type progress struct {
	client *Client
	what   string

	mu sync.Mutex
	// bytes have moved since the time since.
	bytes int64
	since time.Time
}

func (p *progress) add(bytes int) {
	c := p.client
	total := c.health.moved.Add(int64(bytes))
	if rate, measured := p.measure(bytes); measured && rate < slowRate {
		c.warn(&c.health.slow, "the bucket is slow, and the work goes on", "request", p.what, "bytes_per_second", rate, "bytes_so_far", total)
	}
}

func (p *progress) restart() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.bytes, p.since = 0, time.Time{}
}

// measure returns the bytes a second each time that slowAfter has passed.
func (p *progress) measure(bytes int) (rate int64, measured bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	if p.since.IsZero() {
		p.since = now
	}
	p.bytes += int64(bytes)
	took := now.Sub(p.since)
	if took < slowAfter {
		return 0, false
	}
	rate = int64(float64(p.bytes) / took.Seconds())
	p.bytes, p.since = 0, now
	return rate, true
}
