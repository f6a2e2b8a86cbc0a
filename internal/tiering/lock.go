package tiering

import "context"

// A lock is a mutex that a caller can stop waiting for.
type lock chan struct{}

func newLock() lock { return make(lock, 1) }

// lock never succeeds once ctx has ended.
func (l lock) lock(ctx context.Context) error {
	select {
	case l <- struct{}{}:
		if ctx.Err() == nil {
			return nil
		}
		l.unlock()
	case <-ctx.Done():
	}
	return ctx.Err()
}

func (l lock) tryLock() bool {
	select {
	case l <- struct{}{}:
		return true
	default:
		return false
	}
}

func (l lock) unlock() { <-l }

func (l lock) held() bool { return len(l) > 0 }

// await returns once whoever holds the lock now has let go.
func (l lock) await() {
	l <- struct{}{}
	l.unlock()
}

// within returns a context that ends with ctx or with span.
func within(ctx, span context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(span, cancel)
	if span.Err() != nil {
		cancel()
	}
	return ctx, func() { stop(); cancel() }
}
