package wal

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/daybook/daybook/internal/cores"
)

// A Horizon is the seq up to which a writer lets the readers in its own process
// go. It moves only from the end of one append to the end of another.
type Horizon struct {
	next atomic.Uint64

	mu      sync.Mutex
	changed chan struct{} // made by the first reader to wait
	err     error
}

// Next returns the first seq that may not be read yet.
func (h *Horizon) Next() uint64 { return h.next.Load() }

// Advance opens every record before next to readers.
func (h *Horizon) Advance(next uint64) {
	cores.Claim()
	h.mu.Lock()
	defer h.mu.Unlock()
	h.next.Store(next)
	h.wake()
}

// End gives err to each reader that has reached the horizon and waits for more.
func (h *Horizon) End(err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.err == nil {
		h.err = err
	}
	h.wake()
}

func (h *Horizon) wake() {
	if h.changed != nil {
		close(h.changed)
		h.changed = nil
	}
}

// Wait returns nil once seq may be read, or else the error of ctx or of [Horizon.End].
func (h *Horizon) Wait(ctx context.Context, seq uint64) error {
	for {
		h.mu.Lock()
		if h.changed == nil {
			h.changed = make(chan struct{})
		}
		next, changed, err := h.Next(), h.changed, h.err
		h.mu.Unlock()
		if seq < next {
			return nil
		}
		if err != nil {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
