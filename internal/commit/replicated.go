package commit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/daybook/daybook/internal/idempotency"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/machine"
	"github.com/daybook/daybook/internal/record"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/snapshot"
	"github.com/daybook/daybook/internal/wal"
)

// This file is what a node of a cluster needs beyond a journal on one disk.

// ErrNotLeader refuses an input on a node that does not order inputs now. From a [Store], it means
// that the node has lost that place with a group in flight, which does not stop the sequencer.
var ErrNotLeader = errors.New("this node does not lead its cluster")

// Settle returns once no group is in flight, and the machine holds only what has been committed.
func (s *Sequencer) Settle(ctx context.Context) error {
	if err := s.turn.take(ctx); err != nil {
		return err
	}
	defer s.turn.end()
	return s.settle(ctx)
}

// settle needs the turn.
func (s *Sequencer) settle(ctx context.Context) error {
	if err := s.queue.Flush(ctx); err != nil {
		return err
	}
	if !s.stale.Load() {
		return nil
	}
	s.counts.rebuilding.Store(true)
	defer s.counts.rebuilding.Store(false)
	if err := s.rebuild(); err != nil {
		return s.giveUp(fmt.Errorf("the machine could not be rebuilt after its node lost the lead: %w", err))
	}
	return nil
}

// WakeClock has the clock look at the timers again, as it must on a node that begins to lead.
func (s *Sequencer) WakeClock() {
	select {
	case s.timerMoved <- struct{}{}:
	default:
	}
}

// Follow applies input records that were ordered elsewhere, and follow what has been committed. It
// gives their events to keep, which returns the new end of history. If that or the machine fails, the
// sequencer stops. [Options.Leads] must be false meanwhile.
func (s *Sequencer) Follow(ctx context.Context, inputs []byte, keep func(events []byte) (snapshot.Point, error)) (err error) {
	if err := s.turn.take(ctx); err != nil {
		return err
	}
	defer s.turn.end()
	if err := s.settle(ctx); err != nil {
		return err
	}
	if err := s.Err(); err != nil {
		return err
	}
	f, began := s.feeder, time.Now()
	err = machine.ErrGoexit
	defer func() {
		if err != nil {
			err = s.giveUp(fmt.Errorf("at input %d, which the cluster has committed, %w", f.Input, err))
		}
	}()
	if err := s.applyOrdered(inputs, began); err != nil {
		return err
	}
	end, err := keep(f.Events)
	if err != nil {
		return err
	}
	s.watcher.Applied(f.Input, len(inputs)+len(f.Events))
	f.Events, s.lastLogged, s.ownTime = reusable(f.Events), f.Last, false
	s.counts.keys.Store(int64(s.keys.Len()))
	s.planTimer(began)
	s.advance(Receipt{End: end}, f.Last, began)
	return nil
}

func (s *Sequencer) applyOrdered(inputs []byte, now time.Time) error {
	f := s.feeder
	for len(inputs) > 0 {
		var input []byte
		input, inputs = segment.Cut(inputs, record.InputPrefix)
		if tag := record.TagOf(input); tag.Begins() {
			s.keys.Add(tag.Digest, idempotency.Place{Input: f.Input + 1, Event: f.Event + 1})
		}
		nanos, data := record.SplitInput(input)
		f.Last, s.stamp = nanos, machine.StampAfter(s.stamp, nanos, now.UnixNano())
		if err := f.Apply(nanos, data); err != nil {
			return err
		}
	}
	return f.AskTime()
}

// A Piece is some consecutive input records and all their events.
type Piece struct{ Inputs, Events []byte }

// CommitPieces is [Disk.Commit] for a replicated journal. The event log's batches end where the input
// log's do, so that recovery, and a node that catches up, cut them in the same places.
func (d *Disk) CommitPieces(pieces []Piece) (Receipt, error) {
	var inputs, events [][]byte
	for _, p := range pieces {
		inputs = append(inputs, p.Inputs)
	}
	next, _ := d.inputs.Position()
	var rest []byte
	left := 0 // the inputs of the piece in hand that are in no batch yet
	fsync, err := d.inputs.CommitEach(inputs, func(end uint64) {
		if left == 0 {
			left, rest, pieces = record.CountInputs(pieces[0].Inputs), pieces[0].Events, pieces[1:]
		}
		run := rest
		if left -= int(end - next); left > 0 {
			run = record.EventsBefore(rest, end)
		}
		events, rest, next = append(events, run), rest[len(run):], end
	}, d.events)
	if err != nil {
		return Receipt{}, err
	}
	return d.publish(fsync, events...)
}

// BeginReplicated ends the last segment of each log of a cleanly closed journal, whose later
// segments are to be replicated. It returns the end of history. The caller holds the lock.
func BeginReplicated(ctx context.Context, f *journal.Folder, opts wal.WriterOptions) (snapshot.Point, error) {
	opts.Replicated = true
	var writers [2]*wal.Writer
	for i, log := range f.Logs() {
		tail, err := log.Tail(ctx)
		if err != nil {
			return snapshot.Point{}, err
		}
		w, err := log.Folder.OpenWriter(tail, opts)
		if err != nil {
			return snapshot.Point{}, err
		}
		// Release 1 would append to a node's folder, so the input log gets a segment that it refuses.
		if err := cmp.Or(w.Rotate([]uint32{segment.Trunk, 0}[i]), w.Close()); err != nil {
			return snapshot.Point{}, err
		}
		writers[i] = w
	}
	return EndOf(writers[0], writers[1]), nil
}
