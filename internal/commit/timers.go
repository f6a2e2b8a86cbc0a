package commit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/daybook/daybook/internal/machine"
	"github.com/daybook/daybook/internal/record"
)

const (
	// maxSleep bounds how late a timer is after the wall clock has jumped forward.
	maxSleep = time.Second
	// admitRetry is the pause of a timer that has been refused for lack of disk space.
	admitRetry = 100 * time.Millisecond
	// An input whose own time is older than importAge is taken for imported history.
	importAge = time.Minute
	// maxDrifts bounds the ticks in a row after which a timer that follows the wall clock is due again.
	maxDrifts = 1000
)

// StartClock fires timers by the wall clock from now on. Those that are overdue come before every
// later input and view.
func (s *Sequencer) StartClock() {
	_ = s.turn.take(context.Background())
	if !s.feeder.HasTimers() {
		s.turn.end()
		return
	}
	s.clock.Go(func() {
		sleep := time.NewTimer(s.tick())
		defer sleep.Stop()
		for {
			select {
			case <-s.ended:
				return
			case <-s.timerMoved:
			case <-sleep.C:
			}
			wait := s.untilTimer()
			if wait <= 0 {
				_ = s.turn.take(context.Background())
				wait = s.tick()
			}
			sleep.Reset(wait)
		}
	})
}

func (s *Sequencer) untilTimer() time.Duration {
	return min(time.Until(record.Time(s.wakeAt.Load())), maxSleep)
}

// tick fires the timers that are due, ends the turn, and returns how long to sleep.
func (s *Sequencer) tick() time.Duration {
	defer s.endTurn()
	ctx, now := context.Background(), s.readClock()
	if s.wakeAt.Load() > s.stamp {
		return s.untilTimer()
	}
	if s.enter(ctx) != nil {
		return admitRetry
	}
	defer s.leave()
	if s.fireBefore(ctx, machine.Arrival{Nanos: s.stamp}, now) != nil {
		return admitRetry
	}
	wait := s.untilTimer()
	if wait > 0 {
		s.drifts = 0
	} else if err := s.checkDrift(); err != nil {
		_ = s.giveUp(err)
	}
	return wait
}

// checkDrift catches a machine that always asks for a timer at the present moment. No single tick shows
// that loop, because each timer lies just after the time at which the tick began.
func (s *Sequencer) checkDrift() error {
	switch drifts, err := s.feeder.Drifts(); {
	case err != nil || !drifts:
		s.drifts = 0
		return err
	case s.drifts >= maxDrifts:
		return fmt.Errorf("%w: NextTimer gives a later time whenever it is called, so it reads a clock", machine.ErrTimerLoop)
	}
	s.drifts++
	return nil
}

// planTimer tells the clock when to wake.
//
// While history is being imported, a timer that is long overdue by the wall clock may not be due by
// the inputs' times. It then waits for the next input, or the events would depend on how the
// importer cuts its batches.
func (s *Sequencer) planTimer(now time.Time) {
	f := s.feeder
	if !f.HasTimers() {
		return
	}
	s.counts.nextTimer.Store(f.Next)
	at := f.Next
	if s.ownTime && at < now.UnixNano() && f.Last < now.Add(-importAge).UnixNano() {
		at = machine.Never
	}
	if at < s.wakeAt.Swap(at) {
		s.WakeClock()
	}
}

// fireBefore logs the timers that are due before an arrival. After a long downtime there may be more
// than fit in memory, so it waits for the queue as callers do.
func (s *Sequencer) fireBefore(ctx context.Context, next machine.Arrival, now time.Time) error {
	for s.feeder.Due(next.Nanos) {
		before := Position{s.feeder.Input, s.feeder.Event}
		done, err := s.fireSome(next)
		if err != nil {
			return err
		}
		if fired := s.feeder.Input - before.Input; fired > 0 {
			s.counts.timers.Add(fired)
			s.join(now, before.Event)
			s.planTimer(now)
		}
		if done {
			break
		}
		if err := s.awaitRoom(ctx); err != nil {
			return err
		}
		if err := cmp.Or(s.Err(), ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}

// fireSome stops the sequencer if the machine fails. A timer cannot be refused as an input can,
// since the machine would ask for it again, and no later input may pass it.
func (s *Sequencer) fireSome(next machine.Arrival) (done bool, err error) {
	err = machine.ErrGoexit
	defer func() {
		if err == nil {
			return
		}
		if errors.Is(err, machine.ErrGoexit) {
			err = &machine.TimerError{Input: s.feeder.Firing, Err: err}
		}
		if timer, ok := errors.AsType[*machine.TimerError](err); ok && !errors.Is(err, machine.ErrTimerLoop) {
			err = fmt.Errorf("a timer cannot be skipped, and %w", s.report("", timer.Input, err))
		}
		err = s.giveUp(err)
	}()
	return s.feeder.FireBefore(next, record.Unkeyed, QueueBytes)
}
