package store

import (
	"errors"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/daybook/daybook/internal/segment"
)

// ErrClosed is what a [Group] gives once it is closed.
var ErrClosed = errors.New("the log is closed")

// A Group lets many goroutines append durably to a log without a prefix. Those
// that wait together share one write and one sync.
//
// It has no goroutine and no timer. The first caller into a round leads it, so a
// lone caller pays for nothing but its own write and sync.
type Group struct {
	writer  *Writer
	horizon *Horizon

	mu sync.Mutex
	// open takes new records. Either may be nil.
	open, committing *round
	spare            []byte
	next             uint64
	closed           bool
}

// A round is the records that share one sync.
type round struct {
	records []byte
	// callers counts those that have joined and have yet to wake from their wait.
	callers atomic.Int32
	// begun is closed when the round stops taking records, and done when err is set.
	begun, done chan struct{}
	err         error
}

// NewGroup returns a group that appends with w and moves h after each sync.
func NewGroup(w *Writer, h *Horizon) *Group {
	next, _ := w.Position()
	h.Advance(next)
	return &Group{writer: w, horizon: h, next: next}
}

// Append logs records next to each other. It returns the seq of the last one once
// all of them are durable.
func (g *Group) Append(records [][]byte) (uint64, error) {
	g.mu.Lock()
	for g.open != nil && len(g.open.records) >= QueueBytes {
		begun := g.open.begun
		g.mu.Unlock()
		<-begun
		g.mu.Lock()
	}
	if g.closed {
		g.mu.Unlock()
		return 0, ErrClosed
	}
	r, before := g.open, g.committing
	if r == nil {
		r = &round{records: g.spare, begun: make(chan struct{}), done: make(chan struct{})}
		g.open, g.spare = r, nil
	}
	for _, data := range records {
		r.records = append(segment.AppendLength(r.records, len(data)), data...)
	}
	g.next += uint64(len(records))
	last, leads := g.next-1, r.callers.Add(1) == 1
	g.mu.Unlock()

	if leads {
		g.lead(r, before)
	}
	<-r.done
	if r.callers.Add(-1); r.err != nil {
		return 0, r.err
	}
	return last, nil
}

// lead commits r, once the round before it is done.
func (g *Group) lead(r, before *round) {
	if before != nil {
		<-before.done
		// Its callers are waking, and most will be back at once. Letting them run first
		// saves them a sync of their own.
		for before.callers.Load() > 0 {
			runtime.Gosched()
		}
	}
	g.mu.Lock()
	g.open, g.committing = nil, r
	next := g.next
	g.mu.Unlock()
	close(r.begun)

	if r.err = g.writer.Append(r.records); r.err == nil {
		r.err = g.writer.Sync()
	}
	if r.err == nil {
		r.err = g.writer.CheckPath()
	}
	if r.err == nil {
		g.horizon.Advance(next)
	} else {
		g.horizon.End(r.err)
	}

	g.mu.Lock()
	if cap(r.records) <= 2*QueueBytes {
		g.spare = r.records[:0]
	}
	r.records = nil
	g.mu.Unlock()
	close(r.done)
}

// Close waits for the appends under way, and closes the writer.
func (g *Group) Close() error {
	g.mu.Lock()
	closed, rounds := g.closed, [...]*round{g.committing, g.open}
	g.closed = true
	g.mu.Unlock()
	if closed {
		return ErrClosed
	}
	for _, r := range rounds {
		if r != nil {
			<-r.done
		}
	}
	g.horizon.End(ErrClosed)
	return g.writer.Close()
}
