package wal

import (
	"time"

	"github.com/daybook/daybook/internal/segment"
)

// A writer counts as idle when a whole period of idleAfter has passed without an append.
const idleAfter = 50 * time.Millisecond

// Only a later batch proves that a batch was synced. Without that proof, damage to the last
// batch looks like a write that a crash cut short, and recovery would drop records that were
// acknowledged. So a writer that falls idle appends a mark.

// watchForIdle is called after each write, with w.appending held.
func (w *Writer) watchForIdle() {
	w.busy = true
	if w.opts.SyncsOften && !w.opts.Replicated && w.idle == nil {
		w.busy, w.idle = false, time.AfterFunc(idleAfter, w.markIfIdle)
	}
}

func (w *Writer) markIfIdle() {
	w.appending.lock()
	defer w.appending.unlock()
	switch {
	case w.closed, w.err() != nil, w.marked == w.at.Next:
		w.idle = nil
	case w.busy, w.durable.Load() < w.at.Next:
		w.busy = false
		w.idle.Reset(idleAfter)
	default:
		w.idle = nil
		_ = w.fail(w.mark()) // the next call gives it
	}
}

// mark appends a mark that covers every record, and syncs it. If a batch could follow
// before that sync, a power cut might keep the batch and lose the mark, which reads as damage.
func (w *Writer) mark() error {
	if err := w.check(); err != nil {
		return err
	}
	if err := w.add(segment.Mark, 0, nil); err != nil {
		return err
	}
	if err := w.flush(); err != nil {
		return err
	}
	w.syncing.lock()
	defer w.syncing.unlock()
	return w.file.Sync()
}
