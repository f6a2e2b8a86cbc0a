package daybook

import (
	"runtime"
	"time"

	"github.com/daybook/daybook/internal/snapshot"
	"github.com/daybook/daybook/internal/store"
)

// commitLoop is the commit goroutine. It ends when inputs are refused and the last
// group is done.
func (s *sequencer) commitLoop() {
	defer close(s.ended)
	var spare group
	for {
		g, err := s.take(spare)
		if g == nil {
			s.inputHorizon.End(err)
			s.eventHorizon.End(err)
			return
		}
		if g.err = err; err == nil {
			g.err = s.commit(g)
		}
		spare = group{inputs: reusable(g.inputs), events: reusable(g.events)}
		g.inputs, g.events = nil, nil
		close(g.done)
		// The callers that were just answered are mostly back at once. Letting them run
		// first saves them a sync of their own.
		runtime.Gosched()
	}
}

// take waits for a group that is worth a commit, and opens the next one in spare's
// memory. Its error is the disk's, or else why there will be no more groups.
func (s *sequencer) take(spare group) (*group, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.open.inputs) == 0 {
		if s.refusal != nil && !s.applying {
			return nil, s.refusal
		}
		s.work.Wait()
	}
	g := s.open
	s.open = &group{inputs: spare.inputs, events: spare.events, done: make(chan struct{})}
	if g.taken != nil {
		close(g.taken)
	}
	return g, s.diskErr
}

// commit is the order of writes that everything else rests on: no event is written,
// and nothing is shown to anyone, before the inputs behind it are synced.
func (s *sequencer) commit(g *group) error {
	if err := s.inputs.Append(g.inputs); err != nil {
		return s.failDisk(err)
	}
	written := time.Now()
	if err := s.inputs.Sync(); err != nil {
		return s.failDisk(err)
	}
	fsync := time.Since(written)
	if err := s.inputs.CheckPath(); err != nil {
		return s.failDisk(err)
	}
	// Another process can read an event, and set a cursor on it, as soon as it is written.
	// A reader in this one would take that cursor for a sign of lost inputs.
	next, _ := s.inputs.Position()
	s.inputHorizon.Advance(next)
	if err := s.events.Append(g.events); err != nil {
		return s.failDisk(err)
	}
	if err := s.events.CheckPath(); err != nil {
		return s.failDisk(err)
	}
	before, durable := s.durable, s.publish()
	s.mu.Lock()
	s.durable = durable
	s.mu.Unlock()
	if s.committed != nil {
		s.committed(Commit{
			Inputs: int(durable.Input - before.Input), Events: int(durable.Event - before.Event),
			Duration: time.Since(g.began), Fsync: fsync,
		})
	}
	return nil
}

// publish lets this process's readers see all that has been written.
func (s *sequencer) publish() snapshot.Point {
	end := pointOf(s.inputs, s.events)
	s.inputHorizon.Advance(end.Input + 1)
	s.eventHorizon.Advance(end.Event + 1)
	return end
}

// pointOf returns the end of what two writers have written.
func pointOf(inputs, events *store.Writer) snapshot.Point {
	nextInput, inputCRC := inputs.Position()
	nextEvent, eventCRC := events.Position()
	return snapshot.Point{Input: nextInput - 1, Event: nextEvent - 1, InputCRC: inputCRC, EventCRC: eventCRC}
}

// reusable empties a buffer, or drops it if one large call has made it grow.
func reusable(buf []byte) []byte {
	if cap(buf) > 2*store.QueueBytes {
		return nil
	}
	return buf[:0]
}
