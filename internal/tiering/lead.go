package tiering

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/replica"
	"github.com/daybook/daybook/internal/retry"
	"github.com/daybook/daybook/internal/snapshot"
)

// claimWait is how long a caller who wants the bucket complete waits for a leader that is between two claims.
const claimWait = 2 * time.Second

// claimRetry is the pause before a leader claims the bucket again.
var claimRetry = retry.Policy{First: 50 * time.Millisecond, Max: 2 * time.Second}

var errBetweenClaims = fmt.Errorf("%w: this node has no claim on it at the moment, and may no longer be the leader", remote.ErrBucket)

// A Leadership is what a member of a cluster knows of one term in which it leads.
type Leadership struct {
	// Written returns how far the folder's readers can go.
	Written func() snapshot.Point
	// Confirm returns nil if the member still leads, at some moment after the call began.
	Confirm func(context.Context) error
}

// A role is a journal's part in the bucket's work for a time.
type role struct {
	// leads is false on a follower. shipper is nil there too, and without a bucket or between two claims.
	leads   bool
	shipper *shipper
	// ctx ends when the next role has begun, or the background work stops.
	ctx context.Context
	end context.CancelFunc
}

func (b *Background) become(leads bool, s *shipper) {
	next := &role{leads: leads, shipper: s}
	next.ctx, next.end = context.WithCancel(b.life)
	if old := b.role.Swap(next); old != nil {
		old.end()
	}
}

// Lead claims the bucket, ships the tail and uploads, until ctx ends or the journal does. It returns
// once all that has stopped. It is for a member, once in each term in which that leads, after Start and
// after every input of the earlier terms has been applied.
//
// A deposed leader may take the claim away, and this one then claims again. Any other refusal stops the
// journal, but only if the member still leads afterwards: a successor's inputs would explain it too.
func (b *Background) Lead(ctx context.Context, l Leadership) {
	ctx, cancel := within(ctx, b.life)
	defer cancel()
	if b.leading.lock(ctx) != nil {
		return
	}
	defer b.leading.unlock()
	defer b.become(false, nil)
	b.become(true, nil)

	var refusal error
	for pauses := claimRetry.Start(); ctx.Err() == nil; pauses.Wait(ctx) { //nolint:errcheck // the condition looks at ctx
		if l.Confirm(ctx) != nil {
			continue
		}
		if replica.Fatal(refusal) && !errors.Is(refusal, replica.ErrReplaced) {
			b.sequencer.Fail(refusal) //nolint:errcheck // it is what every caller gets from now on
			return
		}
		began := time.Now()
		if refusal = b.leadOnce(ctx, l); time.Since(began) > claimRetry.Max {
			pauses.Reset()
		}
		switch logger := b.mover.policy.Logger; {
		case ctx.Err() != nil:
		case errors.Is(refusal, replica.ErrReplaced):
			logger.Info("another node has claimed the bucket, so this one claims it again if it still leads")
		case !replica.Fatal(refusal):
			logger.Error("the leader cannot begin its work on the bucket", "error", refusal)
		}
	}
}

// leadOnce works under one claim, and returns why that has ended.
func (b *Background) leadOnce(ctx context.Context, l Leadership) error {
	u := newUplink(b.folder, b.mover.policy, func(ctx context.Context) error {
		if err := l.Confirm(ctx); err != nil {
			return fmt.Errorf("confirm that this node still leads: %w", err)
		}
		return nil
	})
	if err := b.catalogs.lock(ctx); err != nil {
		return err
	}
	err := u.Attach()
	if err == nil {
		err = u.Remember()
	}
	b.catalogs.unlock()
	switch {
	case errors.Is(err, ErrNoBucket):
		u.logger.Warn("no archive is evicted", "error", err)
	case err != nil:
		return err
	}
	if u.writer == nil {
		b.become(false, nil) // without a bucket, there is nothing to wait for
		<-ctx.Done()
		return ctx.Err()
	}

	ctx, refuse := context.WithCancelCause(ctx)
	defer refuse(nil)
	s := newShipper(ctx, b, u, l.Written, refuse)
	b.become(true, s)
	b.scheduler.suggestUpload()
	b.sweeps.request()
	s.run()
	b.become(true, nil)
	b.catalogs.await() // an upload may be on its way out
	return context.Cause(ctx)
}

// CompleteBucket is for a leader that is about to hand over. It gives the bucket what the journal has
// now, within the limits that a single journal's close has, and only warns if it cannot.
func (b *Background) CompleteBucket(ctx context.Context) {
	err := b.withShipper(ctx, func(ctx context.Context, s *shipper) error { return b.await(ctx, s.finishing).err })
	if err != nil && b.sequencer.Err() == nil {
		b.mover.policy.Logger.Warn("the bucket is not complete until the next leader has caught it up", "error", err)
	}
}

// withShipper calls do if the journal leads and has a bucket. If a member loses its claim meanwhile,
// do's context ends, and it is called again under the next claim.
func (b *Background) withShipper(ctx context.Context, do func(context.Context, *shipper) error) error {
	for {
		now := b.role.Load()
		switch {
		case now.shipper != nil && !b.mover.member:
			return do(ctx, now.shipper)
		case now.shipper != nil:
			limited, cancel := within(ctx, now.shipper.ctx)
			err := do(limited, now.shipper)
			if cancel(); now.shipper.ctx.Err() == nil {
				return err
			}
		case !now.leads:
			return nil
		}
		select {
		case <-now.ctx.Done():
			if b.life.Err() != nil {
				return b.sequencer.Err()
			}
		case <-time.After(claimWait):
			return errBetweenClaims
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
