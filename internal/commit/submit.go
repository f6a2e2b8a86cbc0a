package commit

import (
	"cmp"
	"context"
	"errors"
	"math"
	"strings"
	"time"

	"github.com/daybook/daybook/internal/idempotency"
	"github.com/daybook/daybook/internal/machine"
	"github.com/daybook/daybook/internal/record"
	"github.com/daybook/daybook/internal/segment"
)

// A Batch is the inputs of one call.
type Batch struct {
	Len int
	// At returns an input's data, and its time, which is zero if it is to be stamped.
	At func(i int) (time.Time, []byte)
	// Caller is who gets paused if its inputs keep making the machine panic.
	Caller string
	// Tag is that of the first input, from [Batch.TagFor], if the call has a key.
	Tag record.Tag
}

// TagFor returns the tag that the batch's first input has under a key.
func (b Batch) TagFor(key record.Digest) record.Tag {
	if b.Len == 1 {
		return record.Tag{Role: record.Only, Digest: key}
	}
	tag := record.Tag{Role: record.First, Digest: key, Count: uint32(b.Len)}
	length := make([]byte, 0, segment.LengthSize)
	for i := range b.Len {
		_, data := b.At(i)
		tag.CRC = segment.Checksum(segment.Checksum(tag.CRC, segment.AppendLength(length, len(data))), data)
	}
	return tag
}

func (b Batch) arrival(i int, stamp int64) machine.Arrival {
	given, data := b.At(i)
	if given.IsZero() {
		return machine.Arrival{Nanos: stamp, Data: data}
	}
	return machine.Arrival{Nanos: given.UnixNano(), OwnTime: true, Data: data}
}

// A Position is the seqs of the last input and the last event at some place in history.
type Position struct{ Input, Event uint64 }

// A Ticket stands for a batch that has been applied, and is on its way to the store.
type Ticket struct {
	// Group is nil for a repeat that is durable.
	Group         *Group
	Before, After Position
	// Repeat says that the key was known, and that nothing has been applied. The first call's records
	// then follow Before, and After is not set.
	Repeat bool
}

// Applied is the records of a call, which are valid only while they are being shown.
type Applied struct {
	Inputs, Events []byte
	// Timers lists the seqs of those inputs that are timers, which fired between the call's own.
	Timers []uint64
}

// Submit applies a batch. If see is set, it is shown the batch's records.
func (s *Sequencer) Submit(ctx context.Context, batch Batch, see func(Applied)) (Ticket, error) {
	s.opts.Pacer.wait(ctx, s.ended) // before the turn, which views and snapshots need too
	if err := s.turn.take(ctx); err != nil {
		return Ticket{}, cmp.Or(s.Err(), err)
	}
	defer s.endTurn()
	if batch.Tag.Begins() {
		if ticket, known := s.find(batch.Tag.Digest); known {
			return ticket, s.Err()
		}
	}
	// Another caller may have made the machine panic while this one waited for its turn.
	if err := s.Screen(batch); err != nil {
		return Ticket{}, err
	}
	if err := s.enter(ctx); err != nil {
		return Ticket{}, err
	}
	defer s.leave()
	now := s.readClock()
	f := s.feeder
	if f.Next != machine.Never {
		if err := s.fireBefore(ctx, batch.arrival(0, s.stamp), now); err != nil {
			return Ticket{}, err
		}
	}
	before := Position{f.Input, f.Event}
	timers, err := s.apply(batch)
	if err != nil {
		return Ticket{}, err
	}
	if batch.Tag.Begins() {
		s.keys.Add(batch.Tag.Digest, idempotency.Place{Input: before.Input + 1, Event: before.Event + 1})
		s.counts.keys.Store(int64(s.keys.Len()))
	}
	if see != nil {
		see(Applied{Inputs: f.Inputs, Events: f.Events, Timers: timers})
	}
	group := s.join(now, before.Event)
	s.planTimer(now)
	return Ticket{Group: group, Before: before, After: Position{f.Input, f.Event}}, nil
}

// Find returns the ticket of a repeat, if the key is known. It applies nothing.
func (s *Sequencer) Find(ctx context.Context, key record.Digest) (_ Ticket, known bool, _ error) {
	if err := s.turn.take(ctx); err != nil {
		return Ticket{}, false, cmp.Or(s.Err(), err)
	}
	defer s.turn.end()
	ticket, known := s.find(key)
	return ticket, known, s.Err()
}

func (s *Sequencer) find(key record.Digest) (_ Ticket, known bool) {
	at, known := s.keys.Find(key)
	if !known {
		return Ticket{}, false
	}
	ticket := Ticket{Repeat: true, Before: Position{at.Input - 1, at.Event - 1}}
	if at.Input > s.Durable().Input {
		ticket.Group = s.queue.Newest()
	}
	return ticket, true
}

// readClock brings the stamp up to date. The clock can be set back, and stamps cannot.
func (s *Sequencer) readClock() time.Time {
	now := time.Now()
	s.stamp = max(s.stamp, now.UnixNano())
	return now
}

// apply runs the machine. The queue gets the records only once all are applied, so an input
// that breaks the machine is never logged and cannot block the next start.
func (s *Sequencer) apply(batch Batch) (timers []uint64, err error) {
	f, tag, between := s.feeder, batch.Tag, record.Unkeyed
	var in machine.Arrival
	// A machine that calls runtime.Goexit never returns, which only deferred code can tell.
	err = machine.ErrGoexit
	defer func() {
		if err == nil {
			return
		}
		culprit := record.Input{Seq: f.Input, Time: record.Time(in.Nanos), Data: in.Data}
		if timer, ok := errors.AsType[*machine.TimerError](err); ok {
			culprit = timer.Input // the call's own inputs may have set it, so refusing them may do
		}
		// The copy keeps every batch, and what it refers to, off the heap.
		err = s.machineFailed(strings.Clone(batch.Caller), culprit, err)
	}()
	for i := range batch.Len {
		if in = batch.arrival(i, s.stamp); i > 0 && f.Due(in.Nanos) {
			seq := f.Input
			if _, err := f.FireBefore(in, between, math.MaxInt); err != nil {
				return nil, err
			}
			for ; seq < f.Input; seq++ {
				timers = append(timers, seq+1)
			}
		}
		if err := f.Feed(in.Nanos, &tag, in.Data); err != nil {
			return nil, err
		}
		if tag.Role == record.First {
			tag.Role, between = record.Next, record.Between
		}
	}
	if s.ownTime = in.OwnTime; len(timers) > 0 {
		s.counts.timers.Add(uint64(len(timers)))
	}
	return timers, nil
}

// join moves the records that the feeder has gathered to the open group. Their events follow the seq before.
func (s *Sequencer) join(now time.Time, before uint64) *Group {
	f := s.feeder
	s.opts.Pacer.charge(len(f.Inputs), len(f.Events), f.Event-before)
	size := len(f.Inputs) + len(f.Events)
	g, leads, _ := s.queue.Join(func(g *Group) error {
		if len(g.Inputs) == 0 {
			g.Began = now
		}
		g.last = f.Last
		g.Inputs, f.Inputs = move(g.Inputs, f.Inputs)
		g.Events, f.Events = move(g.Events, f.Events)
		return nil
	})
	if leads {
		s.toLead <- g
	}
	s.lastLogged = f.Last
	s.watcher.Applied(f.Input, size)
	return g
}

// move adds from to the end of to, and returns an empty buffer in from's place.
func move(to, from []byte) (_, empty []byte) {
	if len(to) == 0 {
		return from, to
	}
	return append(to, from...), reusable(from)
}

// enter waits until the queue has room. It still has when the caller joins, since only the
// holder of the turn does that.
func (s *Sequencer) enter(ctx context.Context) error {
	if err := s.awaitRoom(ctx); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	err := cmp.Or(s.refusal, ctx.Err())
	s.submitting = err == nil
	return err
}

func (s *Sequencer) awaitRoom(ctx context.Context) error {
	if s.opts.Leads != nil {
		if !s.opts.Leads() {
			return cmp.Or(s.Err(), ErrNotLeader)
		}
		if err := s.opts.Refusal(); err != nil {
			return cmp.Or(s.Err(), err)
		}
	}
	if empty, _ := s.queue.AwaitRoom(ctx); empty && s.Err() == nil && ctx.Err() == nil {
		return s.watcher.Admit()
	}
	return nil
}

// leave does what a refusal that came after enter had to leave undone.
func (s *Sequencer) leave() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.submitting = false
	if s.refusal != nil {
		close(s.toLead)
	}
}
