package consensus

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"

	"github.com/daybook/daybook/internal/commit"
)

const (
	// hurriedTicks is how long followers take turns at standing for election, once their leader's
	// connection has closed.
	hurriedTicks = electionTicks
	// A member that has spoken within lately is taken to be up.
	lately = 3 * heartbeatTicks * tick
	// checkTicks is how often an idle node looks whether its log is still in place.
	checkTicks = 20
	// maxNumber keeps a peer's terms and indexes far from wrapping around.
	maxNumber = 1 << 62
)

// fromPeers is the messages that a peer may send. The others are a node's own to itself.
var fromPeers = []pb.MessageType{
	pb.MsgApp, pb.MsgAppResp, pb.MsgHeartbeat, pb.MsgHeartbeatResp, pb.MsgReadIndex, pb.MsgReadIndexResp,
	pb.MsgPreVote, pb.MsgPreVoteResp, pb.MsgVote, pb.MsgVoteResp, pb.MsgSnap, pb.MsgTimeoutNow,
}

// Verify refuses a message from the network that Raft must not be given.
func Verify(m *pb.Message) error {
	switch kind := m.GetType(); {
	case !slices.Contains(fromPeers, kind), m.GetFrom() == 0, raft.IsLocalMsgTarget(m.GetFrom()):
		return fmt.Errorf("a peer may not send the message %v", kind)
	case (m.GetTerm() == 0) != (kind == pb.MsgReadIndex), kind == pb.MsgReadIndex && len(m.Entries) != 1,
		max(m.GetTerm(), m.GetIndex(), m.GetSnapshot().GetMetadata().GetIndex()) > maxNumber,
		(kind == pb.MsgHeartbeat || kind == pb.MsgHeartbeatResp) && len(m.Context) != 0 && len(m.Context) != 8:
		return fmt.Errorf("the message %v is malformed", kind)
	case kind == pb.MsgSnap:
		s, err := StateOf(m.GetSnapshot())
		if err == nil && (s.Term == 0 || s.Term > m.GetTerm() || s.Roster.Version == 0) {
			return fmt.Errorf("the message %v is malformed", kind)
		}
		return err
	case kind != pb.MsgApp:
		return nil
	}
	term := max(m.GetLogTerm(), 1)
	for i, e := range m.Entries {
		if term = max(term, e.GetTerm()); e.GetIndex() != m.GetIndex()+1+uint64(i) || e.GetTerm() != term || term > m.GetTerm() {
			return fmt.Errorf("entry %d is out of its place", e.GetIndex())
		}
		if err := verify(e); err != nil {
			return err
		}
	}
	return nil
}

// Deliver hands the loop a message that has passed [Verify]. One for another id is dropped: it is meant for
// a log that this node has lost, and for whose promises it cannot answer.
func (g *Group) Deliver(ctx context.Context, m *pb.Message) {
	if m.GetTo() != g.self || m.GetFrom() == g.self {
		return
	}
	select {
	case g.inbox <- m:
	case <-g.ended:
	case <-ctx.Done():
	}
}

func (g *Group) step(m *pb.Message) {
	if g.state.Roster.WithID(m.GetFrom()).ID != 0 {
		g.heard[m.GetFrom()] = time.Now()
	}
	last, _ := g.cache.LastIndex()
	switch m.GetType() {
	case pb.MsgHeartbeat:
		// A leader commits to each follower only what that one has acknowledged in the leader's term, and so
		// has saved along with that term. A log that is long enough may still end in entries of another.
		if m.GetCommit() > last || m.GetCommit() > 0 && m.GetTerm() > g.hard.GetTerm() {
			g.failure = ErrForgot
			return
		}
	case pb.MsgAppResp:
		if m.GetIndex() > last {
			return // it cannot be for entries of this leader's, and Raft would count it
		}
	case pb.MsgApp:
		if slices.ContainsFunc(m.Entries, hasInputs) && g.host.Backlogged() {
			return // the leader sends them again
		}
	case pb.MsgSnap:
		// Taking a snapshot acknowledges all history up to it, so the journal gets there first.
		state, _ := StateOf(m.GetSnapshot())
		again := func() { g.Deliver(context.Background(), m) }
		if !g.host.Fetch(state, again) {
			return
		}
	case pb.MsgTimeoutNow:
		if g.host.Stalled() {
			return
		}
	default:
	}
	_ = g.node.Step(m) // it refuses only an answer from one who is no member any more
}

func (g *Group) tick() {
	g.ticks++
	g.barriers.tick()
	if g.failure = cmp.Or(g.failure, g.trim()); g.failure == nil && g.ticks%checkTicks == 0 {
		g.failure = g.disk.Check()
	}
	stalled := g.host.Stalled()
	switch {
	case stalled && g.leader == g.self:
		g.node.TransferLeader(g.successor())
	case stalled:
		g.node.TickQuiesced() // it is the one way to let time pass without standing for election
		return
	}
	g.node.Tick()
	if g.hurry > 0 {
		g.standInTurn()
	}
}

// Disconnected says that a member's connection has closed. If that is the leader, its process has probably
// ended, which is far earlier news than a timeout. If it has not, no harm is done: a member that still
// hears from the leader supports nobody else.
func (g *Group) Disconnected(ctx context.Context, id uint64) {
	_ = g.do(ctx, func() {
		delete(g.heard, id)
		if id == g.leader && id != g.self {
			_ = g.node.ForgetLeader()
			g.hurry, g.lost = hurriedTicks, id
		}
	})
}

// standInTurn lets one voter stand at every other tick, so that votes are not split.
func (g *Group) standInTurn() {
	if g.node.BasicStatus().Lead != raft.None {
		g.hurry = 0
		return
	}
	voters := slices.DeleteFunc(g.state.Roster.Voters(), func(id uint64) bool { return id == g.lost })
	if passed := hurriedTicks - g.hurry; len(voters) == 1 || passed%2 == 0 && len(voters) > 0 && voters[passed/2%len(voters)] == g.self {
		// One that has won its pre-vote is waiting for disks, and standing again would only undo that.
		if g.node.BasicStatus().RaftState != raft.StateCandidate || passed >= hurriedTicks/2 {
			_ = g.node.Campaign()
		}
	}
	g.hurry--
}

// up reports whether a member has lately been heard from.
func (g *Group) up(id uint64) bool { return id == g.self || time.Since(g.heard[id]) < lately }

// successor returns the voter that is up and has most of the log, or 0.
func (g *Group) successor() (best uint64) {
	var match uint64
	g.node.WithProgress(func(id uint64, _ raft.ProgressType, p tracker.Progress) {
		if id != g.self && !p.IsLearner && g.up(id) && p.Match > match {
			best, match = id, p.Match
		}
	})
	return best
}

// Successors returns the voters that could take over now, the best first.
func (g *Group) Successors(ctx context.Context) ([]uint64, error) {
	return ask(ctx, g, func() []uint64 {
		best := g.successor()
		if best == 0 {
			return nil
		}
		return append([]uint64{best}, slices.DeleteFunc(g.state.Roster.Voters(), func(id uint64) bool { return id == best || id == g.self || !g.up(id) })...)
	})
}

// Transfer begins to hand the lead to a voter. Raft takes no proposals until that has worked, or has timed out.
func (g *Group) Transfer(ctx context.Context, to uint64) error {
	leads, err := ask(ctx, g, func() bool {
		if g.leader == g.self {
			g.node.TransferLeader(to)
		}
		return g.leader == g.self
	})
	if err == nil && !leads {
		return commit.ErrNotLeader
	}
	return err
}

// StepDown makes a leader a follower. The library has no call for that, but news of a later term is always safe.
func (g *Group) StepDown(ctx context.Context) {
	_ = g.do(ctx, func() {
		if s := g.node.BasicStatus(); s.RaftState == raft.StateLeader {
			_ = g.node.Step(&pb.Message{Type: pb.MsgHeartbeatResp.Enum(), From: &g.self, Term: new(s.GetTerm() + 1)})
		}
	})
}
