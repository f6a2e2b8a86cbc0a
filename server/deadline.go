package server

import (
	"context"
	"sync/atomic"
	"time"
)

// A sharedDeadline gives the inputs that arrive close together one context. A timer
// for each would cost more than parsing it does.
type sharedDeadline struct {
	current atomic.Pointer[deadline]
}

type deadline struct {
	ctx context.Context
	// cancel is never called. The context ends by itself, and holds only a timer till then.
	cancel context.CancelFunc
	// stale is when it no longer leaves a newcomer the whole timeout.
	stale time.Time
}

// after returns a context that ends after timeout, or up to a thirtieth later.
func (s *sharedDeadline) after(timeout time.Duration) context.Context {
	d := s.current.Load()
	if d == nil || time.Until(d.stale) < 0 {
		d = &deadline{stale: time.Now().Add(timeout / 30)}
		d.ctx, d.cancel = context.WithDeadline(context.Background(), d.stale.Add(timeout))
		s.current.Store(d)
	}
	return d.ctx
}
