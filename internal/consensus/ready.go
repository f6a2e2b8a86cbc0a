package consensus

import (
	"fmt"
	"math"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/daybook/daybook/internal/commit"
	"github.com/daybook/daybook/internal/journal"
)

// maxCursors bounds the cursors of a cluster, which every node keeps in memory.
const maxCursors = 1000

// handle does what Raft asks, in the order that its safety rests on: nothing that speaks for this node's
// log or vote is sent before that is durable.
func (g *Group) handle(rd raft.Ready) error {
	before := g.hard
	if !raft.IsEmptyHardState(rd.HardState) {
		g.hard = rd.HardState
	}
	if rd.SoftState != nil {
		g.leader = rd.Lead
	}
	// A leader's entries may go out while it writes them, since it does not count itself until it has.
	early := g.leader == g.self && g.hard.GetTerm() == before.GetTerm() && rd.SoftState == nil
	if early {
		g.send(rd.Messages)
	}
	if !raft.IsEmptySnap(rd.Snapshot) {
		if err := g.restore(rd); err != nil {
			return err
		}
	}
	// What is committed is durable on a majority, so it need not wait for this node's disk.
	roster := g.state.Roster.Version
	for _, raw := range rd.CommittedEntries {
		if err := g.apply(raw); err != nil {
			return fmt.Errorf("entry %d of the Raft log: %w", raw.GetIndex(), err)
		}
	}
	g.publish()
	// The commit index is otherwise saved only along with entries. A node that forgot a change of members
	// could stand for election among members that are long gone.
	if rd.MustSync || g.state.Roster.Version != roster {
		if err := g.disk.Save(g.hard, rd.Entries); err != nil {
			return err
		}
	}
	if err := g.cache.Append(rd.Entries); err != nil {
		return err
	}
	if !early {
		g.send(rd.Messages)
	}
	g.barriers.release(rd.ReadStates)
	g.node.Advance(rd)
	for _, m := range rd.Messages {
		if m.GetType() == pb.MsgSnap { // if it is lost, the next heartbeat leads to another
			g.node.ReportSnapshot(m.GetTo(), raft.SnapshotFinish)
		}
	}
	g.askForBarrier()
	return nil
}

func (g *Group) send(messages []*pb.Message) {
	for _, m := range messages {
		to := g.state.Roster.WithID(m.GetTo())
		to.ID = m.GetTo() // a node that is behind may not know its leader's name yet
		g.host.Send(to, m)
	}
}

// restore jumps to a state that the journal has reached already: see [Group.step]. The state and the hard
// state are saved in one record, so no crash can leave one without the other.
func (g *Group) restore(rd raft.Ready) (err error) {
	if g.state, err = StateOf(rd.Snapshot); err != nil {
		return err
	}
	if err := g.disk.Checkpoint(g.hard, rd.Snapshot, rd.Entries); err != nil {
		return err
	}
	g.base = g.state.Index
	g.host.Commit(Committed{After: g.state})
	return g.cache.ApplySnapshot(rd.Snapshot)
}

func (g *Group) apply(raw *pb.Entry) error {
	e, err := decode(raw)
	if err != nil {
		return err
	}
	s, result := &g.state, outcome{done: true}
	s.Index, s.Term = raw.GetIndex(), raw.GetTerm()
	switch {
	case e.Records != nil && e.From != s.At:
		return fmt.Errorf("its inputs follow input %d of another history than this one, which ends at input %d", e.From.Input, s.At.Input)
	case e.Records != nil:
		s.At = e.To
	case e.Roster != nil:
		g.node.ApplyConfChange(s.Roster.changeTo(*e.Roster)) // so the two lists cannot come apart
		s.Roster, g.changing = *e.Roster, false
	case e.Cursor != nil:
		result = g.changeCursor(e)
	}
	g.host.Commit(Committed{Inputs: e.Inputs, After: *s})
	if waiter, ok := g.waiters[e.Ticket]; ok {
		delete(g.waiters, e.Ticket)
		result.state = *s
		waiter <- result
	}
	return nil
}

func (g *Group) changeCursor(e entry) outcome {
	c, s := e.Cursor, &g.state
	if c.Next.Seq > s.At.Event {
		return outcome{err: fmt.Errorf("cannot set the cursor %q to %d, which is %w: the last event is %d", c.Name, c.Next.Seq, journal.ErrPastEnd, s.At.Event)}
	}
	list, done, err := c.Apply(s.Cursors)
	switch {
	case err != nil:
		return outcome{err: fmt.Errorf("%w: the cluster has none named %q", journal.ErrNoCursor, c.Name)}
	case len(list) > max(len(s.Cursors), maxCursors):
		return outcome{err: journal.OptionError(fmt.Sprintf("a cluster may have %d cursors: drop one", maxCursors))}
	}
	s.Cursors = list
	return outcome{done: done}
}

// publish shows a new view, and fails whoever waits for a leader that is gone.
func (g *Group) publish() {
	old := g.View()
	if old.Leader == g.leader && old.Term == g.hard.GetTerm() && old.Roster.Version == g.state.Roster.Version {
		return
	}
	g.view.Store(&View{Self: g.self, Leader: g.leader, Term: g.hard.GetTerm(), Roster: g.state.Roster})
	if old.Leader != g.leader || old.Term != g.hard.GetTerm() {
		for ticket, waiter := range g.waiters {
			delete(g.waiters, ticket)
			waiter <- outcome{err: ErrDeposed}
		}
		g.changing = false
		g.barriers.retry()
	}
	g.host.Changed()
}

// ErrDeposed means that the node has lost the lead after it proposed a change, which may yet take effect.
var ErrDeposed = fmt.Errorf("%w any more", commit.ErrNotLeader)

// trim drops from the disk the entries that the journal holds. Those since the checkpoint before stay in
// memory, for followers that are a little behind.
func (g *Group) trim() error {
	if g.disk.Written() < g.trimAt {
		return nil
	}
	durable := g.host.Durable()
	last, _ := g.cache.LastIndex()
	// While most of the log has yet to reach the journal, a checkpoint would only copy it.
	// The journal is ahead of what this log has committed if it was filled under an earlier log.
	if durable.Index <= g.base || durable.Index > g.state.Index || durable.Index-g.base < last-durable.Index {
		return nil
	}
	var rest []*pb.Entry
	if durable.Index < last {
		var err error
		if rest, err = g.cache.Entries(durable.Index+1, last+1, math.MaxUint64); err != nil {
			return err
		}
	}
	if err := g.disk.Checkpoint(g.hard, durable.Snapshot(), rest); err != nil {
		return err
	}
	first, _ := g.cache.FirstIndex()
	before := g.base
	if g.base = durable.Index; before < first {
		return nil
	}
	return g.cache.Compact(before)
}
