package daybook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/daybook/daybook/internal/snapshot"
	"github.com/daybook/daybook/internal/store"
)

// A sequencer puts inputs in one order. Each caller applies its own in its turn, and
// leaves the records in the open group. The commit goroutine takes that group,
// makes it durable, and takes whatever has gathered meanwhile. So callers that wait
// together share a sync, and the machine runs while the disk does.
type sequencer struct {
	inputs, events             *store.Writer
	inputHorizon, eventHorizon store.Horizon
	// admit is asked before a group gets its first input. applied is told of each
	// call's last input, and of the size of its records. Both run in the caller's turn.
	admit   func() error
	applied func(input uint64, bytes int)
	// committed, if set, is told of each group that has become durable.
	committed func(Commit)

	// turn is held by whoever uses the machine, and guards the fields below it. It is a
	// channel so that a caller can stop waiting for it.
	turn    chan struct{}
	applier *applier
	// records holds the inputs of the call that is being applied.
	records []byte
	// stamp is the latest time that an input has been stamped with.
	stamp int64
	// newest is the group that holds the last applied input, if there has been one.
	newest *group

	// Views share a turn: see [sequencer.view].
	viewers atomic.Int64
	viewing chan struct{}
	relay   chan int64

	// mu guards the fields below it. No user's code and no I/O runs under it.
	mu      sync.Mutex
	durable snapshot.Point
	open    *group
	// applying says that a caller has been let in, and has yet to add its records.
	applying bool
	// work wakes the commit goroutine.
	work sync.Cond
	// refusal is why no more inputs are taken. broken is set too if the machine's
	// state cannot be trusted, and diskErr too if the logs cannot.
	refusal, broken, diskErr error

	// ended is closed when the commit goroutine is done.
	ended chan struct{}
}

// A group is the records that share one sync.
type group struct {
	inputs, events []byte
	// began is when the first input came.
	began time.Time
	// taken is made by a caller that finds the group full, and closed when it is no
	// longer the open one.
	taken chan struct{}
	// done is closed once the group is durable, or err is set.
	done chan struct{}
	err  error
}

func (g *group) full() bool { return len(g.inputs)+len(g.events) >= store.QueueBytes }

func newSequencer(m Machine, inputs, events *store.Writer, maxRecord int, stamp int64) *sequencer {
	s := &sequencer{
		inputs: inputs, events: events, stamp: stamp, open: &group{done: make(chan struct{})},
		turn: make(chan struct{}, 1), viewing: make(chan struct{}, 1), relay: make(chan int64), ended: make(chan struct{}),
	}
	s.work.L = &s.mu
	s.durable = s.publish()
	s.applier = newApplier(m, s.durable, maxRecord)
	return s
}

// takeTurn waits until the caller may use the machine.
func (s *sequencer) takeTurn(ctx context.Context) error {
	select {
	case s.turn <- struct{}{}:
		return nil
	default:
	}
	select {
	case s.turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *sequencer) endTurn() { <-s.turn }

// submit applies inputs next to each other. see, if set, is shown their records
// and the seqs before them, in the caller's turn.
func (s *sequencer) submit(ctx context.Context, inputs []Input, see func(before Position, inputs, events []byte)) (Pending, error) {
	if err := s.takeTurn(ctx); err != nil {
		return Pending{}, cmp.Or(s.err(), err)
	}
	defer s.endTurn()
	now, err := s.enter(ctx)
	if err != nil {
		return Pending{}, err
	}
	// The wall clock can be set back. Stamps cannot.
	s.stamp = max(s.stamp, now.UnixNano())

	a := s.applier
	before := Position{Input: a.input, Event: a.event}
	if err := s.apply(inputs); err != nil {
		return Pending{}, err
	}
	if see != nil {
		see(before, s.records, a.events)
	}
	size := len(s.records) + len(a.events)
	s.join(now)
	s.applied(a.input, size)
	return Pending{group: s.newest, end: Position{Input: a.input, Event: a.event}}, nil
}

// enter waits until the open group takes inputs, and returns the time then. Unless it
// fails, the commit goroutine will wait for the caller's records.
func (s *sequencer) enter(ctx context.Context) (time.Time, error) {
	for admitted := false; ; {
		s.mu.Lock()
		g, err := s.open, cmp.Or(s.refusal, ctx.Err())
		switch {
		case err != nil:
			s.mu.Unlock()
			return time.Time{}, err
		case g.full():
			taken := make(chan struct{})
			g.taken = taken
			s.mu.Unlock()
			select {
			case <-taken:
			case <-ctx.Done():
			}
		case len(g.inputs) == 0 && !admitted:
			s.mu.Unlock()
			if err := s.admit(); err != nil {
				return time.Time{}, err
			}
			admitted = true
		default:
			s.applying = true
			s.mu.Unlock()
			return time.Now(), nil
		}
	}
}

// apply runs the machine. A group gets the records only once all are applied, so an input
// that breaks the machine is never logged and cannot block the next start.
func (s *sequencer) apply(inputs []Input) (err error) {
	// A machine that calls runtime.Goexit, as t.Fatal does, never returns. Only deferred
	// code can tell.
	failure := errGoexit
	defer func() {
		if failure != nil {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.applying = false
			err = s.stop(fmt.Errorf("input %d was not logged, because %w", s.applier.input, failure))
		}
	}()
	for _, in := range inputs {
		nanos := s.stamp
		if !in.Time.IsZero() {
			nanos = in.Time.UnixNano()
		}
		s.records = appendInput(s.records, nanos, in.Data)
		if err := s.applier.apply(nanos, in.Data); err != nil {
			failure = err
			return nil
		}
	}
	failure = nil
	return nil
}

// join moves the applied records into the open group.
func (s *sequencer) join(now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	g, a := s.open, s.applier
	if len(g.inputs) == 0 {
		g.began = now
		g.inputs, s.records = s.records, g.inputs
		g.events, a.events = a.events, g.events
	} else {
		g.inputs, s.records = append(g.inputs, s.records...), reusable(s.records)
		g.events, a.events = append(g.events, a.events...), reusable(a.events)
	}
	s.newest, s.applying = g, false
	s.work.Signal()
}

// view calls see when every applied input is durable, and keeps it so until see
// returns. It works after close, for the shutdown snapshot.
//
// A view has to wait for a sync, and inputs wait behind it. So that many views cost no
// more than one, only one at a time asks for a turn. It then relays that turn to those
// that were waiting, along with the number of them that are left.
func (s *sequencer) view(ctx context.Context, see func(Machine, snapshot.Point)) error {
	left, err := s.awaitView(ctx)
	if err != nil {
		return err
	}
	defer func() {
		if left > 0 {
			select {
			case s.relay <- left - 1:
				return
			default:
			}
		}
		s.endTurn()
		<-s.viewing
	}()
	s.mu.Lock()
	at, err := s.durable, cmp.Or(s.broken, ctx.Err())
	s.mu.Unlock()
	if err == nil {
		see(s.applier.machine, at)
	}
	return err
}

// awaitView returns with the turn, and with how many more views may share it.
func (s *sequencer) awaitView(ctx context.Context) (left int64, err error) {
	s.viewers.Add(1)
	defer s.viewers.Add(-1)
	select {
	case left := <-s.relay:
		return left, nil
	case <-ctx.Done():
		return 0, ctx.Err()
	case s.viewing <- struct{}{}:
	}
	if err = s.takeTurn(ctx); err == nil && s.newest != nil {
		select {
		case <-s.newest.done:
		case <-ctx.Done():
			err = ctx.Err()
			s.endTurn()
		}
	}
	if err != nil {
		<-s.viewing
		return 0, err
	}
	return s.viewers.Load() - 1, nil
}

// stop gives up on the machine's state, and returns why. The caller holds mu.
func (s *sequencer) stop(cause error) error {
	if s.broken == nil {
		s.broken = fmt.Errorf("%w: %w", ErrStopped, cause)
		s.refusal = s.broken
	}
	s.work.Signal()
	return s.broken
}

// failDisk stops the journal after a write, a sync or a check of either log has failed.
func (s *sequencer) failDisk(cause error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.diskErr = cmp.Or(s.diskErr, fmt.Errorf("%w: %w", ErrStopped, cause))
	return cmp.Or(s.diskErr, s.stop(cause))
}

// checkFiles stops the journal unless the files that it writes to are still the ones at
// its path, with what it wrote in them.
func (s *sequencer) checkFiles() error {
	for _, w := range []*store.Writer{s.inputs, s.events} {
		if err := w.Check(); err != nil {
			return s.failDisk(err)
		}
	}
	return nil
}

// err returns why inputs are refused, or nil.
func (s *sequencer) err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.refusal
}

// drain refuses further inputs and waits for those that are under way.
func (s *sequencer) drain() {
	s.mu.Lock()
	s.refusal = cmp.Or(s.refusal, ErrClosed)
	s.work.Signal()
	s.mu.Unlock()
	<-s.ended
}

// closeLogs follows drain. It returns why the journal stopped, if it did.
func (s *sequencer) closeLogs() error {
	s.mu.Lock()
	broken, diskErr := s.broken, s.diskErr
	s.mu.Unlock()
	if diskErr != nil {
		s.inputs.Abandon()
		s.events.Abandon()
		return diskErr
	}
	return errors.Join(broken, s.inputs.Close(), s.events.Close())
}
