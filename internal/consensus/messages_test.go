package consensus

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/daybook/daybook/internal/cursor"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/raftlog"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/snapshot"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/vfs/simfs"
)

func firstState() State {
	return State{Index: 1, Term: 1, Roster: Roster{Version: 1, Members: []Member{
		{Name: "a", ID: 1, Voter: true}, {Name: "b", ID: 2, Voter: true}, {Name: "c", ID: 3, Voter: true},
	}}}
}

// message is from b to a, in term 2.
func message(kind pb.MessageType, change func(*pb.Message)) *pb.Message {
	m := &pb.Message{Type: &kind, From: new(uint64(2)), To: new(uint64(1)), Term: new(uint64(2))}
	change(m)
	return m
}

func appendOf(entries ...*pb.Entry) *pb.Message {
	return message(pb.MsgApp, func(m *pb.Message) {
		m.Index, m.LogTerm, m.Commit, m.Entries = new(uint64(1)), new(uint64(1)), new(uint64(1+len(entries))), entries
		for i, e := range entries {
			if e.Index == nil {
				e.Index, e.Term = new(uint64(2+i)), m.Term
			}
		}
	})
}

func snapshotOf(change func(*State)) *pb.Message {
	s := firstState()
	s.Index, s.Cursors = 9, []cursor.Cursor{{Name: "audit"}}
	change(&s)
	return message(pb.MsgSnap, func(m *pb.Message) { m.Snapshot = s.Snapshot() })
}

func inputsEntry(change func(*Inputs)) *pb.Entry {
	records := append(segment.AppendLength(nil, 1), "TTTTTTTTx"...)
	in := Inputs{To: snapshot.Point{Input: 1, InputCRC: segment.Checksum(0, records)}, Records: records}
	change(&in)
	return &pb.Entry{Data: in.encode()}
}

func cursorEntry(name string) *pb.Entry {
	return &pb.Entry{Data: append([]byte{cursorKind}, request{Cursor: &cursor.Change{Name: name}}.encode()...)}
}

func rosterEntry(r Roster) *pb.Entry {
	return &pb.Entry{Type: pb.EntryConfChange.Enum(), Data: must.Get(proto.Marshal(&pb.ConfChange{Context: request{Roster: &r}.encode()}))}
}

func soundMessages() []*pb.Message {
	return []*pb.Message{
		appendOf(inputsEntry(func(*Inputs) {}), cursorEntry("audit"), &pb.Entry{}, &pb.Entry{Data: []byte{firstOptional}}),
		appendOf(rosterEntry(firstState().Roster.With(Member{Name: "d", ID: 4}))),
		snapshotOf(func(*State) {}),
		message(pb.MsgAppResp, func(m *pb.Message) { m.Index = new(uint64(99)) }),
		message(pb.MsgHeartbeatResp, func(m *pb.Message) { m.Context = make([]byte, 8) }),
		message(pb.MsgReadIndex, func(m *pb.Message) { m.Term, m.Entries = nil, []*pb.Entry{{}} }),
		message(pb.MsgTimeoutNow, func(*pb.Message) {}),
	}
}

func TestVerifyRefusesWhatNoPeerWouldSend(t *testing.T) {
	for _, m := range soundMessages() {
		must.Succeed(t, Verify(m))
	}
	otherVoters := snapshotOf(func(*State) {})
	otherVoters.Snapshot.Metadata.ConfState.Voters = []uint64{1}
	for _, c := range []struct {
		m    *pb.Message
		want string
	}{
		{message(pb.MsgProp, func(*pb.Message) {}), "may not send"},
		{message(pb.MsgHup, func(*pb.Message) {}), "may not send"},
		{message(pb.MsgVote, func(m *pb.Message) { m.From = nil }), "may not send"},
		{message(pb.MsgVote, func(m *pb.Message) { m.Term = nil }), "malformed"},
		{message(pb.MsgVote, func(m *pb.Message) { m.Term = new(uint64(1<<64 - 1)) }), "malformed"},
		{message(pb.MsgReadIndex, func(m *pb.Message) { m.Term = nil }), "malformed"},
		{message(pb.MsgHeartbeatResp, func(m *pb.Message) { m.Context = []byte{1} }), "malformed"},
		{message(pb.MsgSnap, func(*pb.Message) {}), "read the cluster's state"},
		{otherVoters, "does not fit"},
		{snapshotOf(func(s *State) { s.Term = 3 }), "malformed"},
		{snapshotOf(func(s *State) { s.Cursors[0].Name = "../audit" }), "../audit"},
		{snapshotOf(func(s *State) { s.Cursors = append(s.Cursors, s.Cursors...) }), "out of order"},
		{snapshotOf(func(s *State) { s.Roster.Members[1].ID = 1 }), "no id of its own"},
		{appendOf(&pb.Entry{Index: new(uint64(3)), Term: new(uint64(2))}), "out of its place"},
		{appendOf(&pb.Entry{}, &pb.Entry{Index: new(uint64(3)), Term: new(uint64(1))}), "out of its place"},
		{appendOf(&pb.Entry{Data: []byte{firstOptional - 1}}), "upgrade"},
		{appendOf(&pb.Entry{Type: pb.EntryConfChangeV2.Enum()}), "upgrade"},
		{appendOf(inputsEntry(func(in *Inputs) { in.Records = nil })), "cut short"},
		{appendOf(inputsEntry(func(in *Inputs) { in.Records[5]++ })), "checksum"},
		{appendOf(inputsEntry(func(in *Inputs) { in.To.Input++ })), "checksum"},
		{appendOf(cursorEntry("../audit")), "../audit"},
		{appendOf(rosterEntry(Roster{Version: 2})), "no voter"},
		{appendOf(rosterEntry(Roster{Version: 2, Members: make([]Member, MaxMembers+1)})), "may have 9"},
	} {
		must.Fail(t, Verify(c.m), nil, c.want)
	}
}

// An idleHost has a journal that is always up to date, and peers that never answer.
type idleHost struct{}

func (idleHost) Send(Member, *pb.Message) {}
func (idleHost) Commit(Committed)         {}
func (idleHost) Changed()                 {}
func (idleHost) Durable() State           { return State{} }
func (idleHost) Fetch(State, func()) bool { return true }
func (idleHost) Backlogged() bool         { return false }
func (idleHost) Stalled() bool            { return false }

// stepThrough gives the node a some messages without running its loop, and returns what has stopped it.
func stepThrough(leading bool, messages ...*pb.Message) error {
	ctx, logger, first := context.Background(), slog.New(slog.DiscardHandler), firstState()
	place := raftlog.Place{Site: journal.Site{FS: simfs.New(1).Start(), Dir: "/"}, Logger: logger}
	must.Do(place.Create(raftlog.Contents{Member: 1, Hard: &pb.HardState{Term: &first.Term, Commit: &first.Index}, Base: first.Snapshot()}))
	log, saved, err := place.Open(ctx)
	must.Do(err)
	defer log.Close()
	g := must.Get(New(log, saved, idleHost{}, 1<<20, logger))
	if leading {
		must.Do(g.node.Campaign())
		messages = append([]*pb.Message{message(pb.MsgPreVoteResp, func(*pb.Message) {}), message(pb.MsgVoteResp, func(*pb.Message) {})}, messages...)
	}
	settle := func() {
		for g.failure == nil && g.node.HasReady() {
			g.failure = g.handle(g.node.Ready())
		}
	}
	for _, m := range messages {
		settle()
		if g.Deliver(ctx, m); len(g.inbox) > 0 && g.failure == nil {
			g.step(<-g.inbox)
		}
	}
	for range heartbeatTicks {
		g.tick()
		settle()
	}
	if g.failure == nil {
		_, err = place.Read(ctx)
	}
	return errors.Join(g.failure, err)
}

func TestHeartbeatShowsThatALogHasForgotten(t *testing.T) {
	heartbeat := func(term, commit uint64) *pb.Message {
		return message(pb.MsgHeartbeat, func(m *pb.Message) { m.Term, m.Commit = &term, &commit })
	}
	unsure := appendOf(&pb.Entry{}, &pb.Entry{})
	unsure.Commit = nil
	must.Succeed(t, stepThrough(false, unsure, heartbeat(2, 3), heartbeat(3, 0)))
	must.Fail(t, stepThrough(false, unsure, heartbeat(2, 4)), ErrForgot)
	must.Fail(t, stepThrough(false, unsure, heartbeat(3, 3)), ErrForgot)
}

// A message that passes must not make Raft panic, or leave a log that cannot be read. A peer is trusted not to
// lie, so a well-formed lie about history may still stop the node.
func FuzzMessage(f *testing.F) {
	for _, m := range soundMessages() {
		f.Add(must.Get(proto.Marshal(m)))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		for _, leading := range []bool{false, true} {
			m := new(pb.Message)
			if proto.Unmarshal(b, m) != nil || Verify(m) != nil {
				return
			}
			if err := stepThrough(leading, m); err != nil && !errors.Is(err, ErrForgot) && !strings.Contains(err.Error(), "another history") {
				t.Fatal(err)
			}
		}
	})
}
