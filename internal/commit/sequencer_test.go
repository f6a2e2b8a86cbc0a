package commit

import (
	"context"
	"errors"
	"io"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/daybook/daybook/internal/idempotency"
	"github.com/daybook/daybook/internal/machine"
	"github.com/daybook/daybook/internal/record"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/snapshot"
	"github.com/daybook/daybook/internal/tests/must"
)

// A slowStore takes a second for each commit, and counts them.
type slowStore struct {
	Store
	receipt Receipt
	commits int
	err     error
}

func (s *slowStore) Commit(inputs, events []byte) (Receipt, error) {
	time.Sleep(time.Second)
	s.commits++
	end := &s.receipt.End
	end.InputCRC, end.EventCRC = segment.Checksum(end.InputCRC, inputs), segment.Checksum(end.EventCRC, events)
	for event := range record.Events(events) {
		s.receipt.End.Input, s.receipt.End.Event = record.Cause(event), s.receipt.End.Event+1
	}
	return s.receipt, s.err
}

func (*slowStore) End(error) {}

// A counter gives one event for each input.
type counter struct{ inputs uint64 }

func (c *counter) Apply(_ record.Input, emit func([]byte)) { c.inputs++; emit(nil) }
func (*counter) Snapshot() (io.WriterTo, error)            { return nil, errors.ErrUnsupported }
func (*counter) Restore(io.Reader) error                   { return errors.ErrUnsupported }

type unwatched struct{}

func (unwatched) Admit() error        { return nil }
func (unwatched) Applied(uint64, int) {}
func (unwatched) Committed(Stats)     {}

func start(store Store, m machine.Machine) *Sequencer {
	return must.Get(NewSequencer(store, State{Machine: m, Keys: idempotency.NewWindow(1)}, unwatched{}, Options{MaxRecord: 100}))
}

func submit(ctx context.Context, s *Sequencer, data []byte) error {
	ticket, err := s.Submit(ctx, Batch{Len: 1, At: func(int) (time.Time, []byte) { return time.Time{}, data }}, nil)
	if err != nil {
		return err
	}
	return ticket.Group.Wait(ctx)
}

func TestManyViewsAndInputsShareTheirCommits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const callers, rounds = 50, 10
		store := new(slowStore)
		s := start(store, new(counter))
		began := time.Now()
		var all sync.WaitGroup
		for range callers {
			all.Go(func() {
				for range rounds {
					must.Do(submit(t.Context(), s, nil))
					must.Do(s.View(t.Context(), func(now State) {
						if applied := now.Machine.(*counter).inputs; applied != now.At.Input {
							t.Errorf("a view saw %d inputs, and %d were durable", applied, now.At.Input)
						}
					}))
				}
			})
		}
		all.Wait()
		s.Drain()
		must.Equal(t, "the durable inputs", s.Durable().Input, callers*rounds)
		// One at a time, they would take a commit each.
		if took := time.Since(began); store.commits > 8*rounds || took > 8*rounds*time.Second {
			t.Errorf("%d rounds took %d commits and %v", rounds, store.commits, took)
		}
	})
}

func TestFullQueueHoldsAnInputBackUntilItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		machine := new(counter)
		s := start(new(slowStore), machine)
		for range 2 { // one is being committed, and one waits
			go func() { must.Do(submit(t.Context(), s, make([]byte, QueueBytes))) }()
			synctest.Wait()
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		must.Fail(t, submit(ctx, s, nil), context.DeadlineExceeded)
		s.Drain()
		must.Equal(t, "the inputs applied", machine.inputs, 2)
	})
}

func TestFailedStoreIsNotUsedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &slowStore{err: io.ErrShortWrite}
		s := start(store, new(counter))
		errs := make(chan error)
		for range 2 {
			go func() { errs <- submit(t.Context(), s, nil) }()
			synctest.Wait()
		}
		for range 2 {
			must.Fail(t, <-errs, ErrStopped, io.ErrShortWrite.Error())
		}
		<-s.Done()
		must.Fail(t, s.Check(), ErrStopped)
		must.Equal(t, "the commits", store.commits, 1)
		must.Equal(t, "the durable inputs", s.Durable().Input, 0)
	})
}

func TestEndDoesNotWaitForAView(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := start(new(slowStore), new(counter))
		go func() { must.Do(s.View(t.Context(), func(State) { <-s.Done() })) }()
		synctest.Wait()
		s.Drain()
		must.Fail(t, s.Err(), ErrClosed)
	})
}

type newCounter struct{ Rescuer }

func (newCounter) Rebuild(context.Context, snapshot.Point) (machine.Machine, error) {
	return new(counter), nil
}

// An overdue timer takes the time of the input before it, which must be one that is in the log.
func TestDeposedLeaderForgetsTheTimeOfWhatItDidNotCommit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, committed := new(slowStore), time.Now().UnixNano()
		s := start(store, new(counter))
		defer s.Drain()
		s.opts.Rescue = newCounter{}
		must.Succeed(t, submit(t.Context(), s, nil))
		store.err = ErrNotLeader
		must.Fail(t, submit(t.Context(), s, nil), ErrNotLeader)
		must.Succeed(t, s.View(t.Context(), func(now State) { must.Equal(t, "the last input's time", now.Last, committed) }))
	})
}
