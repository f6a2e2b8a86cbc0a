package commit

import (
	"context"
	"sync/atomic"
)

// A turn is the lock on the machine. It is made of channels, so that a caller with a
// deadline can stop waiting for it.
//
// A view has to wait for an fsync once it has the turn, and inputs wait behind it. So that
// many views cost no more than one, only one view at a time asks for the turn. It then
// relays the turn to the views that were waiting, one after another.
type turn struct {
	held chan struct{}
	// asking is held by the view that asks for the turn, until the last that shares it is done.
	asking chan struct{}
	// relay passes the turn to another view, with the number that may still follow that one.
	relay   chan int64
	waiting *atomic.Int64
}

func newTurn() turn {
	return turn{held: make(chan struct{}, 1), asking: make(chan struct{}, 1), relay: make(chan int64), waiting: new(atomic.Int64)}
}

func (t turn) take(ctx context.Context) error {
	select {
	case t.held <- struct{}{}: // the usual case, and cheaper without the second channel
		return nil
	default:
	}
	select {
	case t.held <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t turn) end() { <-t.held }

// share takes the turn for a view. prepare runs once for all the views that share it.
func (t turn) share(ctx context.Context, prepare func(context.Context) error) (end func(), _ error) {
	t.waiting.Add(1)
	defer t.waiting.Add(-1)
	select {
	case left := <-t.relay:
		return func() { t.passOn(left) }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	case t.asking <- struct{}{}:
	}
	if err := t.take(ctx); err != nil {
		<-t.asking
		return nil, err
	}
	if err := prepare(ctx); err != nil {
		t.passOn(0)
		return nil, err
	}
	// Views that come later wait for the next round, or inputs would never get a turn.
	left := t.waiting.Load() - 1
	return func() { t.passOn(left) }, nil
}

func (t turn) passOn(left int64) {
	if left > 0 {
		select {
		case t.relay <- left - 1:
			return
		default:
		}
	}
	t.end()
	<-t.asking
}
