// Package consensus runs Raft for one node: elections, members, proposals and read barriers.
//
// It knows the journal only as a position. What is committed comes out as a queue of input records, each
// with the [State] after it, for package quorum to apply.
package consensus

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/daybook/daybook/internal/cursor"
	"github.com/daybook/daybook/internal/snapshot"
)

// MaxMembers bounds a cluster. Each one more costs the leader a copy of every input.
const MaxMembers = 9

// A State is what the entries up to one index come to, apart from the machine. It is Raft's snapshot:
// history itself is in the journals, where a node that is behind reads it. Its lists are never changed.
type State struct {
	Index uint64 `json:"index"`
	Term  uint64 `json:"term"`
	// At is the end of history.
	At      snapshot.Point  `json:"at"`
	Roster  Roster          `json:"roster"`
	Cursors []cursor.Cursor `json:"cursors,omitempty"`
}

// A Roster lists a cluster's members.
type Roster struct {
	// Version rises with each change.
	Version uint64   `json:"version"`
	Members []Member `json:"members"`
	// Forming holds until all the first members vote. No input is taken before that.
	Forming bool `json:"forming,omitempty"`
}

// A Member is a name in a cluster.
type Member struct {
	Name    string `json:"name"`
	Address string `json:"address"`
	// Added says that an operator has given the address, so it overrides each node's own settings.
	Added bool `json:"added,omitempty"`
	// ID is that of the Raft log which has the name now, or 0 until one joins. It is never used twice.
	ID    uint64 `json:"id"`
	Voter bool   `json:"voter"`
}

// Named returns the member of a name, or the zero value.
func (r Roster) Named(name string) Member {
	return r.find(func(m Member) bool { return m.Name == name })
}

// WithID returns the member that has an id, or the zero value.
func (r Roster) WithID(id uint64) Member {
	return r.find(func(m Member) bool { return m.ID == id && id != 0 })
}

func (r Roster) find(is func(Member) bool) Member {
	if i := slices.IndexFunc(r.Members, is); i >= 0 {
		return r.Members[i]
	}
	return Member{}
}

// With returns the next roster, in which m is added or replaces the member of its name.
func (r Roster) With(m Member) Roster {
	r.Version++
	r.Members = slices.Clone(r.Members)
	if i := slices.IndexFunc(r.Members, func(old Member) bool { return old.Name == m.Name }); i >= 0 {
		r.Members[i] = m
	} else {
		r.Members = append(r.Members, m)
	}
	return r.settled()
}

// Without returns the next roster, which lacks a name.
func (r Roster) Without(name string) Roster {
	r.Version++
	r.Members = slices.DeleteFunc(slices.Clone(r.Members), func(m Member) bool { return m.Name == name })
	return r.settled()
}

func (r Roster) settled() Roster {
	r.Forming = r.Forming && slices.ContainsFunc(r.Members, func(m Member) bool { return !m.Voter })
	return r
}

// Check refuses a list from a peer that no leader could have made.
func (r Roster) Check() error {
	if len(r.Members) > MaxMembers {
		return fmt.Errorf("a list has %d members, and a cluster may have %d", len(r.Members), MaxMembers)
	}
	if r.Version > 0 && len(r.Voters()) == 0 {
		return errors.New("a list of members has no voter")
	}
	for i, m := range r.Members {
		twin := func(other Member) bool { return other.Name == m.Name || other.ID == m.ID && m.ID != 0 }
		if m.Name == "" || m.Voter && m.ID == 0 || raft.IsLocalMsgTarget(m.ID) || slices.ContainsFunc(r.Members[:i], twin) {
			return fmt.Errorf("the member %.80q has no name or no id of its own", m.Name)
		}
	}
	return nil
}

// Voters returns the ids of the members that vote.
func (r Roster) Voters() (ids []uint64) {
	for _, m := range r.Members {
		if m.Voter {
			ids = append(ids, m.ID)
		}
	}
	return ids
}

// changeTo returns Raft's side of a step to the next roster, which may change one id.
func (r Roster) changeTo(next Roster) *pb.ConfChange {
	for _, m := range r.Members {
		if m.ID != 0 && next.WithID(m.ID).ID == 0 {
			return &pb.ConfChange{Type: pb.ConfChangeRemoveNode.Enum(), NodeId: &m.ID}
		}
	}
	for _, m := range next.Members {
		switch old := r.WithID(m.ID); {
		case m.Voter && !old.Voter:
			return &pb.ConfChange{Type: pb.ConfChangeAddNode.Enum(), NodeId: &m.ID}
		case m.ID != old.ID:
			return &pb.ConfChange{Type: pb.ConfChangeAddLearnerNode.Enum(), NodeId: &m.ID}
		}
	}
	return &pb.ConfChange{Type: pb.ConfChangeUpdateNode.Enum(), NodeId: new(uint64(0))} // which Raft passes over
}

// Snapshot returns the state as Raft takes it.
func (s State) Snapshot() *pb.Snapshot {
	data, _ := json.Marshal(s) // numbers and strings always encode
	return &pb.Snapshot{Data: data, Metadata: &pb.SnapshotMetadata{Index: &s.Index, Term: &s.Term, ConfState: s.Roster.conf()}}
}

func (r Roster) conf() *pb.ConfState {
	conf := &pb.ConfState{Voters: r.Voters()}
	for _, m := range r.Members {
		if m.ID != 0 && !m.Voter {
			conf.Learners = append(conf.Learners, m.ID)
		}
	}
	return conf
}

func (r Roster) is(c *pb.ConfState) bool {
	want := r.conf()
	joint := len(c.GetVotersOutgoing())+len(c.GetLearnersNext()) > 0 || c.GetAutoLeave()
	return !joint && slices.Equal(c.GetVoters(), want.Voters) && slices.Equal(c.GetLearners(), want.Learners)
}

// StateOf is the reverse of [State.Snapshot].
func StateOf(snap *pb.Snapshot) (s State, _ error) {
	if err := json.Unmarshal(snap.GetData(), &s); err != nil {
		return s, fmt.Errorf("read the cluster's state: %w", err)
	}
	if meta := snap.GetMetadata(); s.Index != meta.GetIndex() || s.Term != meta.GetTerm() || !s.Roster.is(meta.GetConfState()) {
		return s, fmt.Errorf("the cluster's state at entry %d does not fit its description", meta.GetIndex())
	}
	// Each cursor becomes a file of its name.
	for i, c := range s.Cursors {
		if err := (cursor.Change{Name: c.Name, Next: cursor.State{Annotation: c.Annotation}}).Check(); err != nil {
			return s, fmt.Errorf("read the cluster's state: %w", err)
		}
		if c.Damage != nil || i > 0 && c.Name <= s.Cursors[i-1].Name {
			return s, fmt.Errorf("the cluster's state has the cursor %s out of order, or damaged", c.Name)
		}
	}
	return s, s.Roster.Check()
}
