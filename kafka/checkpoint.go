package kafka

import (
	"context"
	"errors"
	"fmt"

	"github.com/daybook/daybook"
)

// A checkpoint is the publisher's cursor, which an operator may set or drop at any time.
type checkpoint struct {
	*Publisher
	// state is what the publisher last read or stored.
	state daybook.CursorState
	// tried is the seq that a failed write may have left in the file all the same.
	tried uint64
}

// read returns the zero state for a missing cursor.
func (c *checkpoint) read(ctx context.Context) (state daybook.CursorState, exists bool, err error) {
	state, err = c.reader.CursorState(ctx, c.opts.Cursor)
	if err != nil && !errors.Is(err, daybook.ErrNoCursor) {
		return state, false, fmt.Errorf("cannot read the cursor %q: %w", c.opts.Cursor, err)
	}
	return state, err == nil, nil
}

func (c *checkpoint) swap(ctx context.Context, old, next daybook.CursorState) (bool, error) {
	c.tried = next.Seq
	swapped, err := c.reader.SwapCursor(ctx, c.opts.Cursor, old, next)
	if err != nil {
		return false, fmt.Errorf("cannot store the cursor %q: %w", c.opts.Cursor, err)
	}
	if swapped {
		c.state = next
	}
	return swapped, nil
}

// load reads where to publish from. It creates the cursor if there is none, and moves it
// if it stands for a topic of another name.
func (c *checkpoint) load(ctx context.Context) error {
	info, err := c.reader.Info(ctx)
	if err != nil {
		return err
	}
	for {
		state, _, err := c.read(ctx)
		if err != nil {
			return err
		}
		next := aim(state, info, c.opts.Topic)
		// A cursor without a note is swapped even so, which makes it record being set.
		if next == state && state.Note != "" {
			c.state, c.tried = state, state.Seq
			return nil
		}
		swapped, err := c.swap(ctx, state, next)
		if swapped && next.Seq != state.Seq {
			c.health.logger.Info("the Kafka topic or the journal has changed, so the cursor moves to this topic's place", "was", state.Seq, "now", next.Seq)
		}
		if swapped || err != nil {
			return err
		}
	}
}

// store writes next, unless someone else has set the cursor: then overruled is true. A
// cursor that was dropped or damaged is written again once there is something new to say.
func (c *checkpoint) store(ctx context.Context, next daybook.CursorState) (overruled bool, _ error) {
	for {
		state, exists, err := c.read(ctx)
		switch {
		case err != nil && !isDamage(err):
			return false, err
		case exists && (state.Manual || state.Seq != c.state.Seq && state.Seq != c.tried):
			return true, nil
		case exists && state == next, !exists && err == nil && next == c.state:
			c.state = next
			return false, nil
		}
		if swapped, err := c.swap(ctx, state, next); swapped || err != nil {
			return false, err
		}
	}
}

// advance is store for the seq up to which a stream's events are acknowledged.
func (c *checkpoint) advance(ctx context.Context, s *stream) (overruled bool, _ error) {
	return c.store(ctx, daybook.CursorState{Seq: s.acked.Load(), Note: c.state.Note})
}
