package consensus

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/daybook/daybook/internal/commit"
	"github.com/daybook/daybook/internal/cursor"
	"github.com/daybook/daybook/internal/journal"
)

// ErrBusy refuses a change of members while another is under way, or the leader is new.
var ErrBusy = errors.New("another change of members is under way")

// An outcome answers a request.
type outcome struct {
	state State
	done  bool
	err   error
}

// leadsAt asks Raft itself, since the view may be a step behind.
func (g *Group) leadsAt(term uint64) bool {
	s := g.node.BasicStatus()
	return s.RaftState == raft.StateLeader && s.GetTerm() == term
}

// Propose appends entries, one after another, if the node still leads in a term. If not, the loop calls
// dropped. It does not wait for either.
func (g *Group) Propose(ctx context.Context, term uint64, all []Inputs, dropped func()) error {
	m := &pb.Message{Type: pb.MsgProp.Enum(), From: &g.self}
	for _, in := range all {
		m.Entries = append(m.Entries, &pb.Entry{Data: in.encode()})
	}
	return g.do(ctx, func() {
		if g.tipTerm != term && g.state.Term == term {
			g.tip, g.tipTerm = g.state.At, term
		}
		// Inputs that did not follow those before them would stop every node, at every start.
		if !g.leadsAt(term) || g.tipTerm != term || g.tip != all[0].From || g.node.Step(m) != nil {
			dropped()
			return
		}
		g.tip = all[len(all)-1].To
	})
}

// request has the loop propose a change under a new ticket, and waits until that is committed.
func (g *Group) request(ctx context.Context, propose func(ticket uint64) (proposed bool, _ error)) (outcome, error) {
	result := make(chan outcome, 1)
	err := g.do(ctx, func() {
		ticket := rand.Uint64() | 1
		if !g.leadsAt(g.View().Term) {
			result <- outcome{err: commit.ErrNotLeader}
		} else if proposed, err := propose(ticket); errors.Is(err, raft.ErrProposalDropped) {
			result <- outcome{err: commit.ErrNotLeader}
		} else if err != nil || !proposed {
			result <- outcome{state: g.state, err: err}
		} else {
			g.waiters[ticket] = result
		}
	})
	if err != nil {
		return outcome{}, err
	}
	o, err := await(ctx, g, result)
	if errors.Is(err, ErrEnded) {
		err = ErrDeposed
	}
	return o, errors.Join(err, o.err)
}

// ChangeCursor returns once a change is committed. done is false if a swap has found another state.
func (g *Group) ChangeCursor(ctx context.Context, c cursor.Change) (done bool, _ error) {
	if err := c.Check(); err != nil {
		return false, err
	}
	o, err := g.request(ctx, func(ticket uint64) (bool, error) {
		return true, g.node.Propose(append([]byte{cursorKind}, request{Ticket: ticket, Cursor: &c}.encode()...))
	})
	return o.done, err
}

// ChangeRoster takes one step, which may add, promote or remove one id, and returns the state after it. next
// runs in the loop. It returns the roster that it is given if there is nothing to do.
//
// A step is refused if the voters that are up would then be no majority, since nothing could undo it.
func (g *Group) ChangeRoster(ctx context.Context, next func(Roster) (Roster, error)) (State, error) {
	o, err := g.request(ctx, func(ticket uint64) (bool, error) {
		// Until a leader has committed in its own term, its log may hold a change that it has yet to apply.
		if g.changing || g.state.Term != g.View().Term {
			return false, ErrBusy
		}
		now := g.state.Roster
		roster, err := next(now)
		if err != nil || roster.Version == now.Version {
			return false, err
		}
		if err := g.checkQuorum(roster); err != nil {
			return false, err
		}
		change := now.changeTo(roster)
		change.Context = request{Ticket: ticket, Roster: &roster}.encode()
		err = g.node.ProposeConfChange(change)
		g.changing = err == nil
		return true, err
	})
	return o.state, err
}

func (g *Group) checkQuorum(r Roster) error {
	voters, up := r.Voters(), 0
	for _, id := range voters {
		if g.up(id) {
			up++
		}
	}
	switch {
	case len(r.Members) > MaxMembers:
		return journal.OptionError(fmt.Sprintf("a cluster may have %d members", MaxMembers))
	case up <= len(voters)/2:
		return journal.OptionError(fmt.Sprintf("after that change only %d of the cluster's %d voters would be up, which is no majority", up, len(voters)))
	}
	return nil
}
