package commit

import (
	"cmp"
	"context"

	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/snapshot"
)

// Freeze shows the machine to see, and returns its place in history once that is durable. The state
// that see gets has the seqs of that place, but not its checksums. If Freeze fails, whatever see
// has kept must be dropped.
//
// Unlike [Sequencer.View], it holds up inputs only while see runs, and not for the disk. A node of a
// cluster does wait as a view does: its groups may yet be undone, and its snapshots lie between entries.
func (s *Sequencer) Freeze(ctx context.Context, see func(State)) (at snapshot.Point, _ error) {
	if s.opts.Leads != nil {
		err := s.View(ctx, func(now State) {
			at = now.At
			see(now)
		})
		return at, err
	}
	m, g, err := s.showApplied(ctx, see)
	if err == nil && g != nil {
		err = g.Wait(ctx)
	}
	if err != nil {
		return at, err
	}
	return m.at, nil
}

// showApplied returns a mark that is complete once the group, if there is one, has been committed.
func (s *Sequencer) showApplied(ctx context.Context, see func(State)) (*mark, *Group, error) {
	if err := s.turn.take(ctx); err != nil {
		return nil, nil, err
	}
	defer s.turn.end()
	s.mu.Lock()
	at, err := s.durable, cmp.Or(s.broken, ctx.Err())
	s.mu.Unlock()
	if err != nil {
		return nil, nil, err
	}
	m := &mark{at: at}
	var g *Group
	if f := s.feeder; f.Input != at.Input {
		m.at = snapshot.Point{Input: f.Input, Event: f.Event}
		if g = s.queue.markOpen(m); g == nil {
			g = s.queue.Newest()
			m = &g.end
		}
	}
	seqs := snapshot.Point{Input: s.feeder.Input, Event: s.feeder.Event}
	see(State{Machine: s.feeder.Machine, Keys: s.keys, At: seqs, Stamp: s.stamp, Last: s.lastLogged})
	return m, g, nil
}

// A mark is a place in a group, after so many bytes of its inputs and events.
type mark struct {
	inputs, events int
	at             snapshot.Point
}

// resolve works out the running checksums, from those before the group.
func (m *mark) resolve(before snapshot.Point, g *Group) {
	m.at.InputCRC = segment.Checksum(before.InputCRC, g.Inputs[:m.inputs])
	m.at.EventCRC = segment.Checksum(before.EventCRC, g.Events[:m.events])
}

// markOpen puts m at the end of the open group and returns that, or nil if none is open.
func (q *Queue) markOpen(m *mark) *Group {
	q.mu.Lock()
	defer q.mu.Unlock()
	g := q.open
	if g != nil {
		m.inputs, m.events, g.marks = len(g.Inputs), len(g.Events), append(g.marks, m)
	}
	return g
}
