// Package quota shares out a server's memory and work among its callers.
package quota

import (
	"context"
	"sync"

	"github.com/daybook/daybook/internal/keys"
)

// maxQueued bounds the callers that wait for one kind of turn.
const maxQueued = 256

// A BusyError says which quota has run out.
type BusyError struct{ cause string }

func (e *BusyError) Error() string { return e.cause + ": try again shortly" }

// A Quota shares out a fixed amount of something, and never makes a caller wait. One
// account gets at most half, so that it cannot shut out the rest.
type Quota struct {
	// Total may be changed only before the quota is used.
	Total   int
	refusal *BusyError

	mu        sync.Mutex
	used      int
	byAccount map[string]int
}

// New returns a quota that tells refusal to a caller who asks for too much.
func New(total int, refusal string) *Quota {
	return &Quota{Total: total, refusal: &BusyError{refusal}, byAccount: make(map[string]int)}
}

// Take must be matched by [Quota.Give], unless it fails with a [*BusyError].
func (q *Quota) Take(c keys.Holder, n int) error { return q.TakeLeaving(c, n, 0) }

// TakeLeaving is [Quota.Take] that fails unless spare is left for others.
func (q *Quota) TakeLeaving(c keys.Holder, n, spare int) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.used+n+spare > q.Total || !c.Operator && q.byAccount[c.Account]+n > q.Total/2 {
		return q.refusal
	}
	q.used += n
	if !c.Operator {
		q.byAccount[c.Account] += n
	}
	return nil
}

// Give returns what the caller has taken, or a part of it.
func (q *Quota) Give(c keys.Holder, n int) {
	if n == 0 {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.used -= n
	if c.Operator {
		return
	}
	if left := q.byAccount[c.Account] - n; left > 0 {
		q.byAccount[c.Account] = left
	} else {
		delete(q.byAccount, c.Account)
	}
}

// InUse returns how much is taken.
func (q *Quota) InUse() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.used
}

// Turns lets a few callers at a time do something, in order of arrival.
type Turns struct {
	// Queue counts the callers who are waiting.
	Queue *Quota
	slots chan struct{}
}

// NewTurns returns turns for n callers at a time.
func NewTurns(n int, refusal string) *Turns {
	return &Turns{slots: make(chan struct{}, n), Queue: New(maxQueued, refusal)}
}

// Begin waits for a turn, unless the queue is full. The caller ends the turn.
func (t *Turns) Begin(ctx context.Context, c keys.Holder) error {
	if err := t.Queue.Take(c, 1); err != nil {
		return err
	}
	defer t.Queue.Give(c, 1)
	select {
	case t.slots <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// End ends a turn.
func (t *Turns) End() { <-t.slots }

// Lend lets others have the caller's turn while it does work, and then waits to get one back.
func (t *Turns) Lend(work func()) {
	t.End()
	defer func() { t.slots <- struct{}{} }()
	work()
}

// InUse returns how many turns have begun and not ended.
func (t *Turns) InUse() int { return len(t.slots) }
