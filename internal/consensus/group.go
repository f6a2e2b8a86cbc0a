package consensus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/daybook/daybook/internal/commit"
	"github.com/daybook/daybook/internal/raftlog"
	"github.com/daybook/daybook/internal/snapshot"
)

const (
	// A leader sends a heartbeat every 100 ms, and is replaced after 0.6 to 1.2 s of silence.
	tick           = 25 * time.Millisecond
	heartbeatTicks = 4
	electionTicks  = 24

	// maxMessage bounds the entries of one message, unless it has only one, and maxInflight those that a
	// follower has yet to acknowledge.
	maxMessage  = 1 << 20
	maxInflight = 8 << 20
)

var (
	// ErrForgot means that the node's log lacks entries that it has acknowledged, as after its disk was
	// rolled back. It must not vote under its id again.
	ErrForgot = errors.New("the Raft log lacks entries that this node has acknowledged")
	// ErrEnded answers a call on a group that no longer runs.
	ErrEnded = fmt.Errorf("%w: it has left its cluster's Raft group", commit.ErrNotLeader)
)

// A Host is the node that a [Group] runs in. Its methods are called from the group's one goroutine, and
// must not wait.
type Host interface {
	// Send may lose a message.
	Send(to Member, m *pb.Message)
	// Commit is given what has been committed, in order.
	Commit(Committed)
	// Changed says that the group has a new [View].
	Changed()
	// Durable returns the newest committed state whose inputs and cursors are durable in the journal.
	Durable() State
	// Fetch asks that the journal be brought up to a state, and reports whether it is there already. If
	// not, it calls again when it is.
	Fetch(to State, again func()) (there bool)
	// Backlogged says that the journal has no room for more inputs now.
	Backlogged() bool
	// Stalled says that the node is not fit to lead, as when the journal's disk hangs.
	Stalled() bool
}

// Committed is an entry, or a jump to a later state, which has no Records.
type Committed struct {
	Inputs
	After State
}

// A View is what a node knows of its group.
type View struct {
	// Leader is 0 if none is known.
	Self, Leader, Term uint64
	Roster             Roster
}

// Leads reports whether the node is Raft's leader.
func (v View) Leads() bool { return v.Leader != 0 && v.Leader == v.Self }

// A Group is one node's part in Raft, from one start to one stop of its log.
type Group struct {
	host   Host
	logger *slog.Logger
	trimAt int64

	inbox chan *pb.Message
	calls chan func()
	ended chan struct{}
	view  atomic.Pointer[View]

	// Only the loop uses the fields below.
	self  uint64
	node  *raft.RawNode
	disk  *raftlog.Log
	cache *raft.MemoryStorage
	hard  *pb.HardState
	// state is what the committed entries come to, and base is the index of the log's checkpoint.
	state State
	base  uint64
	// leader is 0 if none is known, and waiters has those who wait for a request, by its ticket.
	leader  uint64
	waiters map[uint64]chan<- outcome
	// tip is the end of the inputs that this node has proposed in the term tipTerm.
	tip     snapshot.Point
	tipTerm uint64
	// changing says that a change of members has been proposed and not applied.
	changing bool
	barriers barriers
	// hurry counts down the ticks of a hurried election, and lost is the leader whose end began it.
	hurry int
	lost  uint64
	// heard is when each member last spoke.
	heard map[uint64]time.Time
	ticks int
	// failure ends the loop.
	failure error
}

// New prepares a group from an open log, which it closes when it ends.
func New(disk *raftlog.Log, saved raftlog.Contents, host Host, trimAt int64, logger *slog.Logger) (_ *Group, err error) {
	g := &Group{
		host: host, logger: logger, trimAt: trimAt,
		inbox: make(chan *pb.Message, 64), calls: make(chan func(), 256), ended: make(chan struct{}),
		self: saved.Member, disk: disk, cache: raft.NewMemoryStorage(), hard: saved.Hard,
		waiters: map[uint64]chan<- outcome{}, heard: map[uint64]time.Time{}, barriers: barriers{number: rand.Uint64()},
	}
	defer func() {
		if err != nil {
			disk.Close()
		}
	}()
	defer containPanic(&err)
	if g.state, err = StateOf(saved.Base); err != nil {
		return nil, err
	}
	g.base = g.state.Index
	if err := errors.Join(g.cache.ApplySnapshot(saved.Base), g.cache.Append(saved.Entries), g.cache.SetHardState(saved.Hard)); err != nil {
		return nil, err
	}
	g.node, err = raft.NewRawNode(&raft.Config{
		ID: g.self, Storage: storage{g.cache, &g.state}, Applied: g.base, Logger: raftLogger{logger},
		ElectionTick: electionTicks, HeartbeatTick: heartbeatTicks, CheckQuorum: true, PreVote: true, StepDownOnRemoval: true,
		MaxSizePerMsg: maxMessage, MaxCommittedSizePerReady: maxInflight, MaxInflightMsgs: 256, MaxInflightBytes: maxInflight,
		DisableProposalForwarding: true, // only the leader stamps and applies an input
	})
	g.view.Store(&View{Self: g.self, Term: g.hard.GetTerm(), Roster: g.state.Roster})
	return g, err
}

// storage gives Raft the newest state for a snapshot, since making one costs nothing.
type storage struct {
	*raft.MemoryStorage
	state *State
}

func (s storage) Snapshot() (*pb.Snapshot, error) { return s.state.Snapshot(), nil }

// containPanic, deferred, turns the library's refusal of an impossible state into an error.
func containPanic(err *error) {
	if v := recover(); v != nil {
		*err = fmt.Errorf("the Raft library has met a state that cannot be: %v", v)
	}
}

// View never waits.
func (g *Group) View() View { return *g.view.Load() }

// Run is the loop, which ends with ctx or with a failure.
//
// It waits for the disk itself. So a leader whose disk hangs sends no heartbeats, and is replaced.
func (g *Group) Run(ctx context.Context) (err error) {
	defer func() { err = cmp.Or(err, g.disk.Close()) }() // after a failure of the disk, Close would only repeat it
	defer close(g.ended)
	defer containPanic(&err)
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	g.host.Commit(Committed{After: g.state})
	g.hurry = 1 // a lone voter need not wait, and nobody heeds this while there is a leader
	for {
		for g.failure == nil && g.node.HasReady() {
			g.failure = g.handle(g.node.Ready())
		}
		if g.failure != nil {
			return g.failure
		}
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
			g.tick()
		case m := <-g.inbox:
			g.step(m)
		case call := <-g.calls:
			call()
		}
		// What has arrived meanwhile shares the next fsync.
		for n := len(g.inbox); n > 0; n-- {
			g.step(<-g.inbox)
		}
		for n := len(g.calls); n > 0; n-- {
			(<-g.calls)()
		}
		g.askForBarrier()
	}
}

// do runs a function in the loop, and does not wait for that.
func (g *Group) do(ctx context.Context, call func()) error {
	select {
	case g.calls <- call:
		return nil
	case <-g.ended:
		return ErrEnded
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// await returns what the loop sends.
func await[T any](ctx context.Context, g *Group, result <-chan T) (none T, _ error) {
	select {
	case r := <-result:
		return r, nil
	case <-g.ended:
		return none, ErrEnded
	case <-ctx.Done():
		return none, context.Cause(ctx)
	}
}

// ask runs a function in the loop, and returns its result.
func ask[T any](ctx context.Context, g *Group, call func() T) (none T, _ error) {
	result := make(chan T, 1)
	if err := g.do(ctx, func() { result <- call() }); err != nil {
		return none, err
	}
	return await(ctx, g, result)
}

// raftLogger passes on only what the library finds wrong. The node logs elections in its own words.
type raftLogger struct{ log *slog.Logger }

func (l raftLogger) Debug(...any)                {}
func (l raftLogger) Debugf(string, ...any)       {}
func (l raftLogger) Info(...any)                 {}
func (l raftLogger) Infof(string, ...any)        {}
func (l raftLogger) Warning(v ...any)            { l.log.Debug(fmt.Sprint(v...)) }
func (l raftLogger) Warningf(f string, v ...any) { l.log.Debug(fmt.Sprintf(f, v...)) }
func (l raftLogger) Error(v ...any)              { l.log.Error(fmt.Sprint(v...)) }
func (l raftLogger) Errorf(f string, v ...any)   { l.log.Error(fmt.Sprintf(f, v...)) }
func (l raftLogger) Fatal(v ...any)              { panic(fmt.Sprint(v...)) }
func (l raftLogger) Fatalf(f string, v ...any)   { panic(fmt.Sprintf(f, v...)) }
func (l raftLogger) Panic(v ...any)              { panic(fmt.Sprint(v...)) }
func (l raftLogger) Panicf(f string, v ...any)   { panic(fmt.Sprintf(f, v...)) }
