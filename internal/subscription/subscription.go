package subscription

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/record"
	"github.com/daybook/daybook/internal/segment"
)

const (
	// gatherBytes is how many bytes of events are read ahead for one look at the lineage.
	gatherBytes = 64 << 10
	// shortLogPoll is the pause between two looks at an event log that is short of the checkpoint.
	shortLogPoll = 100 * time.Millisecond
)

// A Subscription gives the events after a checkpoint. It is for one goroutine, and must be closed.
//
// It copies the events out of the log's iterator, so that it can look ahead while the caller
// still holds one.
type Subscription struct {
	ctx context.Context
	// history is what current last gave. A reader of a bucket moves from one copy to the next.
	current func() journal.History
	history journal.History
	forks   journal.Forks
	lineage journal.Lineage

	// events is nil while the event log is short of the checkpoint. lastInput is then where
	// the input log ended when that was first seen.
	events    *history.Iterator
	lastInput *uint64
	// chained says that events is known to go on from the checkpoint, and restarted that it has
	// given nothing since the journal changed under it.
	chained, restarted bool

	// at is the checkpoint before hand. Of hand, the first given bytes have been given, the
	// first summed bytes are in sum, and seq is the last event that was given.
	at            Checkpoint
	hand, ahead   run
	given, summed int
	sum           uint32
	seq           uint64
	event         []byte
	// betweenInputs says that the checkpoint at which it began is known to end an input.
	betweenInputs bool

	// failure comes after the events that have been read, and is then err.
	failure, err error
}

// A run is some events, end to end, and the running checksum after them.
type run struct {
	records []byte
	crc     uint32
}

// Open returns a subscription to the events after from, or a [*ForkError].
func Open(ctx context.Context, current func() journal.History, from Checkpoint) (*Subscription, error) {
	if from.Seq == 0 {
		from = Checkpoint{}
	}
	s := &Subscription{ctx: ctx, current: current, at: from, seq: from.Seq, sum: from.Checksum}
	if err := s.start(); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// start makes sure that the checkpoint is in the history, and goes on from it. Every event in
// hand must have been given.
func (s *Subscription) start() (err error) {
	s.history = s.current()
	h, from := s.history, s.Checkpoint()
	s.closeEvents()
	s.at, s.chained = from, false
	if s.forks, err = h.Forks(s.ctx); err != nil {
		return err
	}
	info, err := h.InfoAtCreation(s.ctx)
	if err != nil {
		return err
	}
	s.lineage = info.After(s.forks).Lineage()
	if err := checkIDs(s.lineage, from); err != nil {
		return err
	}
	if err := h.Events.CheckKept(max(from.Seq+1, from.Seq)); err != nil {
		return err
	}
	if from.Seq > 0 {
		switch crc, err := checksumThrough(s.ctx, h.Events, from.Seq); {
		case errors.Is(err, history.ErrShort):
			return s.judgeShortLog()
		case err != nil:
			return err
		case crc != from.Checksum:
			return rolledBack(s.lineage, from)
		}
	}
	s.events, s.lastInput = h.Events.Follow(s.ctx, from.Seq+1), nil
	return nil
}

// judgeShortLog returns nil if the event log may yet reach the checkpoint.
func (s *Subscription) judgeShortLog() error {
	if s.lastInput == nil {
		last, err := s.history.Inputs.LastSeq(s.ctx)
		if err != nil {
			return err
		}
		s.lastInput = &last
	}
	possible, err := mayYetReach(s.ctx, s.history, s.seq, *s.lastInput)
	if err != nil || possible {
		return err
	}
	return rolledBack(s.lineage, s.at)
}

// Next moves to the next event, and waits for one if need be.
func (s *Subscription) Next() bool {
	if s.given == len(s.hand.records) && !s.refill() {
		return false
	}
	s.event, _ = record.CutEvent(s.hand.records[s.given:])
	s.given += segment.LengthSize + len(s.event)
	s.seq++
	return true
}

func (s *Subscription) refill() bool {
	for len(s.ahead.records) == 0 {
		if s.failure != nil {
			s.err = s.failure
			return false
		}
		s.failure = s.gather(true)
	}
	s.at = s.Checkpoint()
	s.hand, s.ahead = s.ahead, run{records: s.hand.records[:0]}
	s.given, s.summed, s.sum = 0, 0, s.at.Checksum
	if cap(s.ahead.records) > 4*gatherBytes {
		s.ahead.records = nil // it grew for one large event
	}
	return true
}

// gather reads the events that are there into ahead, which is empty. It may find none, even
// after a wait.
func (s *Subscription) gather(wait bool) error {
	if s.events == nil {
		if wait {
			select {
			case <-time.After(shortLogPoll):
			case <-s.ctx.Done():
				return s.ctx.Err()
			}
		}
		if err := s.start(); err != nil || s.events == nil {
			return err
		}
	}
	err := s.read(wait)
	if errors.Is(err, history.ErrChanged) && !s.restarted {
		s.restarted = true
		return s.restart()
	}
	if len(s.ahead.records) == 0 || s.history.Events.Limit.WriterIsHere() && !s.history.Copied {
		return err
	}
	s.history = s.current()
	// A fork writes the lineage before any event, so what it says now holds for all that was read.
	if forks, errForks := s.history.ReadForks(); errForks != nil || !slices.Equal(forks, s.forks) {
		return s.restart()
	}
	s.restarted = false
	return err
}

// restart drops what was read ahead, and judges the checkpoint again.
func (s *Subscription) restart() error {
	s.ahead.records = s.ahead.records[:0]
	if err := s.start(); err != nil || s.events == nil {
		return err
	}
	return s.gather(false)
}

func (s *Subscription) read(wait bool) error {
	it := s.events
	if wait {
		it.Wait()
	}
	for len(s.ahead.records) < gatherBytes && it.Ready() {
		if !s.chained {
			if crc, _ := it.Checksum(); crc != s.Checkpoint().Checksum {
				return rolledBack(s.lineage, s.Checkpoint())
			}
			s.chained = true
		}
		_, records := it.NextRun()
		s.ahead = run{append(s.ahead.records, records...), it.Progress().CRC}
	}
	return it.Err()
}

// Event returns the event that Next moved to. Its Data is valid until the next call of Next.
func (s *Subscription) Event() record.Event {
	if s.event == nil {
		return record.Event{}
	}
	return record.DecodeEvent(s.seq, s.event)
}

// Checkpoint returns the place after the last event that was given.
func (s *Subscription) Checkpoint() Checkpoint {
	switch {
	case s.seq == s.at.Seq:
		return s.at
	case s.given == len(s.hand.records):
		s.sum = s.hand.crc
	default:
		s.sum = segment.Checksum(s.sum, s.hand.records[s.summed:s.given])
	}
	s.summed = s.given
	return Checkpoint{Journal: s.lineage.WriterOf(s.seq), Seq: s.seq, Checksum: s.sum}
}

// CaughtUp reports whether an input's events are complete, and Next would wait for more.
func (s *Subscription) CaughtUp() bool {
	if s.given < len(s.hand.records) || s.event != nil && !s.Event().Last {
		return false
	}
	if len(s.ahead.records) == 0 && s.failure == nil {
		s.failure = s.gather(false)
	}
	return len(s.ahead.records) == 0 && s.failure == nil && (s.event != nil || s.beganBetweenInputs())
}

// beganBetweenInputs is for a subscription that has given nothing, and has found nothing to give.
func (s *Subscription) beganBetweenInputs() bool {
	if s.betweenInputs || s.seq == 0 || s.events == nil || s.history.Events.Limit.WriterIsHere() {
		return true
	}
	// An event that cannot be read cannot be asked, and must not keep its reader waiting.
	last, err := s.history.Offline().LastEvent(s.ctx)
	s.betweenInputs = err != nil || last.Seq == s.seq && last.Last
	return s.betweenInputs
}

// Err returns why Next gave false.
func (s *Subscription) Err() error { return s.err }

// Close releases the subscription's file and buffers. Its checkpoint can still be asked for.
func (s *Subscription) Close() {
	s.closeEvents()
	s.at = s.Checkpoint()
	s.hand, s.ahead, s.given = run{}, run{}, 0
	if s.err == nil {
		s.failure = fs.ErrClosed
	}
}

func (s *Subscription) closeEvents() {
	if s.events != nil {
		s.events.Close()
		s.events = nil
	}
}
