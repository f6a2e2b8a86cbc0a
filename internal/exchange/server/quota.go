package server

import (
	"context"
	"sync"

	"github.com/daybook/daybook/internal/exchange"
)

// A quota shares out a fixed amount of something, and never makes a caller wait. One
// trader gets at most half, so that it cannot shut out the rest.
type quota struct {
	total int
	// refusal is the answer to a caller who asks for too much.
	refusal string

	mu        sync.Mutex
	used      int
	byAccount map[exchange.Name]int
}

func newQuota(total int, refusal string) *quota {
	return &quota{total: total, refusal: refusal, byAccount: make(map[exchange.Name]int)}
}

// take must be matched by a give, unless it fails.
func (q *quota) take(c caller, n int) error { return q.takeLeaving(c, n, 0) }

// takeLeaving is take that fails unless spare is left for others.
func (q *quota) takeLeaving(c caller, n, spare int) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.used+n+spare > q.total || !c.Operator && q.byAccount[c.Account]+n > q.total/2 {
		return busy(q.refusal)
	}
	if q.used += n; !c.Operator {
		q.byAccount[c.Account] += n
	}
	return nil
}

func (q *quota) give(c caller, n int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.used -= n; !c.Operator {
		q.byAccount[c.Account] -= n // the keys file bounds the accounts
	}
}

// turns lets a few callers at a time do something, in order of arrival.
type turns struct {
	slots chan struct{}
	queue *quota
}

func newTurns(n int, refusal string) *turns {
	return &turns{slots: make(chan struct{}, n), queue: newQuota(maxQueued, refusal)}
}

// begin waits for a turn, unless the queue is full. The caller ends the turn.
func (t *turns) begin(ctx context.Context, c caller) error {
	if err := t.queue.take(c, 1); err != nil {
		return err
	}
	defer t.queue.give(c, 1)
	select {
	case t.slots <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t *turns) end() { <-t.slots }
