package seglog

import (
	"context"
	"sync/atomic"

	"github.com/daybook/daybook/internal/commit"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/wal"
)

// An appender lets many goroutines append to one writer. Those that wait together share one
// write and one fsync.
type appender struct {
	writer  *wal.Writer
	horizon *wal.Horizon
	queue   *commit.Queue
	// next is the seq of the next record to be queued. The queue's lock guards it.
	next   uint64
	closed atomic.Bool
	// failure is the error of a commit, which a caller that never waits must hear of too.
	failure atomic.Pointer[error]
}

func newAppender(w *wal.Writer, h *wal.Horizon) *appender {
	a := &appender{writer: w, horizon: h}
	a.queue = commit.NewQueue(a.commit)
	a.next, _ = w.Position()
	h.Advance(a.next)
	return a
}

// append returns the seq of the last of the records, once all of them are durable.
func (a *appender) append(records [][]byte) (last uint64, _ error) {
	p, leads, err := a.join(records)
	if err != nil {
		return 0, err
	}
	if leads {
		a.queue.Lead(p.group)
	}
	return p.Wait(context.Background())
}

// enqueue leaves the commit to a goroutine, which close waits for through the queue.
func (a *appender) enqueue(records [][]byte) (Pending, error) {
	p, leads, err := a.join(records)
	if leads {
		go a.queue.Lead(p.group)
	}
	return p, err
}

func (a *appender) join(records [][]byte) (_ Pending, leads bool, _ error) {
	var last uint64
	g, leads, err := a.queue.Join(func(g *commit.Group) error {
		if a.closed.Load() {
			return ErrClosed
		}
		if err := a.failure.Load(); err != nil {
			return *err
		}
		joined := g.Inputs
		for _, data := range records {
			joined = append(segment.AppendLength(joined, len(data)), data...)
		}
		a.next += uint64(len(records))
		g.Inputs, last = joined, a.next-1
		return nil
	})
	return Pending{group: g, last: last}, leads, err
}

func (a *appender) commit(g *commit.Group) error {
	if _, err := a.writer.Commit(g.Inputs); err != nil {
		a.failure.Store(new(err))
		a.horizon.End(err)
		return err
	}
	next, _ := a.writer.Position()
	a.horizon.Advance(next)
	return nil
}

// close waits for the appends under way, and closes the writer.
func (a *appender) close() error {
	if a.closed.Swap(true) {
		return ErrClosed
	}
	_ = a.queue.Flush(context.Background())
	a.horizon.End(ErrClosed)
	return a.writer.Close()
}
