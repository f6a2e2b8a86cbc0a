// Package commit puts inputs in one order, and makes them durable in groups that share an
// fsync.
//
// A [Queue] forms the groups, for seglog too. A [Sequencer] runs the machine in front of
// one, and hands each group to a [Store]. [Recover] makes both ready after a crash.
package commit

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// QueueBytes bounds the records that wait for the next commit. The last caller to get in
// may exceed it by what it brings.
const QueueBytes = 2 << 20

// A Group is the records that share one commit.
type Group struct {
	// Inputs and Events are whole records, end to end. A log without a machine has no Events.
	Inputs, Events []byte
	// Began is for the caller that adds the first record to set, if the commit is timed.
	Began time.Time
	// last is the time of the last input, for a sequencer.
	last int64
	// marks are the places in it whose checksums a snapshot waits for, and end is set by its commit.
	marks []*mark
	end   mark

	// before is the group that has to be committed first.
	before *Group
	// waiters counts the callers that wait for done, or have yet to wake from that. The last to go
	// tells woken.
	waiters atomic.Int32
	woken   chan struct{}
	// closed is closed when the group stops taking records, and done when err is set.
	closed, done chan struct{}
	err          error
}

// A Queue gathers records while a commit is under way, and commits them together when that
// one is done. So the disk's own latency sets the size of a group.
//
// It has no timer, and starts no goroutine. The first caller to join a group leads its commit,
// and may do so on its own goroutine, so that it pays for nothing but its write and fsync.
type Queue struct {
	commit func(*Group) error

	mu sync.Mutex
	// open takes new records, and is nil while there are none. newest is the last group made.
	open, newest *Group
	// spares has the buffers of finished groups, for the next. One group fills while another is committed, so
	// there are at most two.
	spares []buffers
}

type buffers struct{ inputs, events []byte }

// NewQueue returns a queue that calls commit for one group at a time, in order.
func NewQueue(commit func(*Group) error) *Queue { return &Queue{commit: commit} }

// AwaitRoom waits until the queue takes records, and reports whether it is empty.
func (q *Queue) AwaitRoom(ctx context.Context) (empty bool, _ error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	err := q.awaitRoom(ctx)
	return q.open == nil, err
}

// awaitRoom releases mu while it waits.
func (q *Queue) awaitRoom(ctx context.Context) error {
	for q.open != nil && len(q.open.Inputs)+len(q.open.Events) >= QueueBytes {
		closed := q.open.closed
		q.mu.Unlock()
		select {
		case <-closed:
		case <-ctx.Done():
		}
		q.mu.Lock()
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	return nil
}

// Join waits for room, and then calls add with the open group, under the queue's lock. If
// add fails, it must have added nothing. A caller that leads must call [Queue.Lead].
func (q *Queue) Join(add func(*Group) error) (_ *Group, leads bool, _ error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	_ = q.awaitRoom(context.Background())
	g := q.open
	if leads = g == nil; leads {
		g = &Group{before: q.newest, woken: make(chan struct{}, 1), closed: make(chan struct{}), done: make(chan struct{})}
		if last := len(q.spares) - 1; last >= 0 {
			g.Inputs, g.Events = q.spares[last].inputs, q.spares[last].events
			q.spares = slices.Delete(q.spares, last, last+1)
		}
	}
	if err := add(g); err != nil {
		return nil, false, err
	}
	if leads {
		q.open, q.newest = g, g
	}
	return g, leads, nil
}

// Lead commits g, once the group before it is done.
func (q *Queue) Lead(g *Group) {
	if before := g.before; before != nil {
		<-before.done
		// Its callers are waking, and most will be back at once. Letting them run first
		// saves them an fsync of their own.
		for before.waiters.Load() > 0 {
			<-before.woken
		}
	}
	q.mu.Lock()
	q.open = nil
	q.mu.Unlock()
	close(g.closed)

	g.err = q.commit(g)

	q.mu.Lock()
	q.spares = append(q.spares, buffers{reusable(g.Inputs), reusable(g.Events)})
	g.Inputs, g.Events, g.before = nil, nil, nil
	q.mu.Unlock()
	close(g.done)
}

// Newest returns the last group that was made, or nil.
func (q *Queue) Newest() *Group {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.newest
}

// Flush waits until every group so far is done, however it ended.
func (q *Queue) Flush(ctx context.Context) error {
	if newest := q.Newest(); newest == nil || newest.await(ctx) {
		return nil
	}
	return ctx.Err()
}

// Wait returns the result of the group's commit, or ctx's error if that ends first.
func (g *Group) Wait(ctx context.Context) error {
	if !g.await(ctx) {
		return ctx.Err()
	}
	return g.err
}

// await reports whether the group is done. That is the better answer if ctx has ended too.
func (g *Group) await(ctx context.Context) bool {
	if g.isDone() {
		return true
	}
	g.waiters.Add(1)
	defer g.leave()
	if ctx.Done() == nil {
		<-g.done // much cheaper than a select, with many callers to wake
		return true
	}
	select {
	case <-g.done:
		return true
	case <-ctx.Done():
		return g.isDone()
	}
}

func (g *Group) leave() {
	if g.waiters.Add(-1) == 0 {
		select {
		case g.woken <- struct{}{}:
		default:
		}
	}
}

func (g *Group) isDone() bool {
	select {
	case <-g.done:
		return true
	default:
		return false
	}
}

// reusable empties a buffer, or drops it if one large call has made it grow.
func reusable(buf []byte) []byte {
	if cap(buf) > 2*QueueBytes {
		return nil
	}
	return buf[:0]
}
