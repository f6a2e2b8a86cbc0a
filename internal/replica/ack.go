package replica

import (
	"context"
	"fmt"
	"time"

	"github.com/daybook/daybook/internal/commit"
	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/retry"
)

var ackRetry = retry.Policy{First: 50 * time.Millisecond, Max: 2 * time.Second}

// An AckStore is the [commit.Store] of a journal that answers from its bucket. It sends each group
// before it writes it, so no reader of the folder, in any process, sees what the bucket has not.
type AckStore struct {
	*commit.Disk
	writer *Writer
	// ctx ends the request in hand, and waiting ends the tries.
	ctx, waiting       context.Context
	abort, stopWaiting context.CancelFunc
}

// NewAckStore returns a store that waits for the bucket for as long as it takes.
func NewAckStore(disk *commit.Disk, w *Writer) *AckStore {
	s := &AckStore{Disk: disk, writer: w}
	s.ctx, s.abort = context.WithCancel(retry.WithPatience(context.Background(), 0))
	s.waiting, s.stopWaiting = context.WithCancel(s.ctx)
	return s
}

// Drain runs drain, which waits for the last commits. They no longer wait for a bucket that fails or is silent.
func (s *AckStore) Drain(drain func()) {
	s.stopWaiting()
	moving, cancel := s.writer.WhileMoving(context.Background())
	defer cancel()
	context.AfterFunc(moving, s.abort)
	drain()
}

// Commit implements [commit.Store].
func (s *AckStore) Commit(newInputs, newEvents []byte) (receipt commit.Receipt, err error) {
	w := s.writer
	var errDisk error
	// The turn ends between tries, so that the task which ships the tail meets the failure and reports it.
	for pauses := ackRetry.Start(); ; {
		err := w.do(s.ctx, func() error {
			if err := w.sendEarly(s.ctx, [2][]byte{newInputs, newEvents}); err != nil {
				return err
			}
			receipt, errDisk = s.Disk.Commit(newInputs, newEvents)
			w.unwritten = errDisk != nil
			return nil
		})
		switch {
		case err == nil:
			return receipt, errDisk
		case Fatal(err):
			return receipt, err
		case pauses.Wait(s.waiting) != nil:
			return receipt, fmt.Errorf("%w: the journal was closed while inputs waited for it, which it may or may not have: %v", remote.ErrBucket, err) //nolint:errorlint // the cause may be the context's
		}
	}
}

// sendEarly sends a group that follows all that is durable. After a failure it must be given the same group.
func (w *Writer) sendEarly(ctx context.Context, records [2][]byte) error {
	for !w.unwritten && (!w.listed || w.sending != nil || !w.head.To.reaches(w.end())) {
		if err := w.shipOne(ctx); err != nil {
			return err
		}
	}
	if !w.unwritten {
		if !w.manifest.whole() { // the bucket could not give the input back
			return errNotWhole(w.fence.url())
		}
		w.encoder.addGroup(w.head.To, records)
		if err := w.prepare(header{Early: true, Cursors: w.head.Cursors}, 0); err != nil {
			return err
		}
		w.unwritten = true
	}
	return w.send(ctx)
}
