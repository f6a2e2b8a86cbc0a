package commit

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/daybook/daybook/internal/machine"
	"github.com/daybook/daybook/internal/record"
	"github.com/daybook/daybook/internal/snapshot"
)

// A Failure is an input that made the machine fail, and was not logged.
type Failure struct {
	Caller string
	Input  record.Input
	// Cause is a [*machine.PanicError], unless the machine has failed in another way.
	Cause error
	// File is where the input has been saved, or empty.
	File string
	// Repeat says that these bytes failed earlier, and have not been applied again.
	Repeat bool
}

// A Rescuer deals with a machine that has failed.
type Rescuer interface {
	// Save keeps the input for the operator, and returns its file.
	Save(Failure) string
	// Rebuild returns a new machine in the state at a durable point.
	Rebuild(ctx context.Context, at snapshot.Point) (machine.Machine, error)
}

// Explainer turns a sequencer's refusals into the errors that the user gets.
type Explainer interface {
	Failed(Failure) error
	Paused(until time.Time) error
}

// report saves an input that has failed, and returns the error for it.
func (s *Sequencer) report(caller string, in record.Input, cause error) error {
	return s.opts.Explain.Failed(s.save(caller, in, cause))
}

func (s *Sequencer) save(caller string, in record.Input, cause error) Failure {
	s.counts.panics.Add(1)
	failure := Failure{Caller: caller, Input: in, Cause: cause}
	s.saving.Lock()
	defer s.saving.Unlock()
	failure.File = s.opts.Rescue.Save(failure)
	return failure
}

// machineFailed returns the answer to a call that has left the machine in an unknown state. The caller
// holds the turn.
func (s *Sequencer) machineFailed(caller string, in record.Input, cause error) error {
	if errors.Is(cause, machine.ErrTimerLoop) {
		return s.giveUp(cause)
	}
	if !s.opts.SurvivePanics {
		return s.giveUp(fmt.Errorf("input %d was not logged, because %w", in.Seq, s.report(caller, in, cause)))
	}
	s.failedCaller = &caller
	return s.Blame(caller, in, cause)
}

// Blame saves an input that the machine's code has failed on, refuses its bytes from now on, and counts
// it against its caller. It returns the error for it.
func (s *Sequencer) Blame(caller string, in record.Input, cause error) error {
	failure := s.save(caller, in, cause)
	s.quarantine.add(failure, time.Now())
	return s.opts.Explain.Failed(failure)
}

// Screen refuses a batch that has an input which failed before, or whose caller is paused.
func (s *Sequencer) Screen(batch Batch) error {
	list := s.quarantine.current.Load()
	if list == nil {
		return nil
	}
	for i := range batch.Len {
		at, data := batch.At(i)
		if failure, found := list.find(data); found {
			failure.Input.Time, failure.Input.Data, failure.Repeat = at, data, true
			return s.opts.Explain.Failed(failure)
		}
	}
	if until := list.offenders[batch.Caller].pausedUntil; !until.IsZero() && time.Now().Before(until) {
		return s.opts.Explain.Paused(until)
	}
	return nil
}

// endTurn hands the turn to a rebuild if the machine has failed, so that its caller is answered at once
// and everyone else waits.
func (s *Sequencer) endTurn() {
	if s.failedCaller == nil {
		s.turn.end()
		return
	}
	caller := *s.failedCaller
	s.failedCaller = nil
	s.counts.rebuilding.Store(true)
	go func() {
		defer s.turn.end()
		defer s.counts.rebuilding.Store(false)
		began := time.Now()
		if err := s.rebuild(); err != nil {
			_ = s.giveUp(fmt.Errorf("the machine could not be rebuilt after a panic: %w", err))
		}
		s.quarantine.charge(caller, time.Since(began), time.Now())
	}()
}

// rebuild replaces the machine with one that holds just what has been committed.
func (s *Sequencer) rebuild() error {
	ctx := context.Background()
	s.feeder = new(machine.Feeder) // the old machine's memory is free for the next
	_ = s.queue.Flush(ctx)
	s.mu.Lock()
	at, last, err := s.durable, s.lastDurable, s.broken
	s.mu.Unlock()
	if err != nil {
		return err
	}
	if s.stale.Swap(false) {
		s.lastLogged = last // or a timer would take the time of an input that is in no log
		s.keys.DropAfter(at.Input)
	}
	if s.opts.Leads != nil { // a node's folder may be a moment behind what its cluster has committed
		if err := s.Secure(); err != nil {
			return err
		}
	}
	m, err := s.opts.Rescue.Rebuild(ctx, at)
	if err != nil {
		return err
	}
	s.feeder, err = machine.NewFeeder(machine.NewApplier(m, at, s.opts.MaxRecord), s.lastLogged)
	if err == nil {
		s.planTimer(time.Now())
	}
	return err
}

// giveUp stops the sequencer because its machine cannot go on, and returns the error for that.
func (s *Sequencer) giveUp(cause error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stop(cause)
	return s.broken
}
