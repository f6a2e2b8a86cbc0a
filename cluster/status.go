package cluster

import (
	"context"
	"time"

	"github.com/daybook/daybook/internal/consensus"
)

// statusWait is how long a status waits for peers that were up a moment ago.
const statusWait = 250 * time.Millisecond

// A Role is a member's part in its cluster.
type Role string

// The roles that a member can have.
const (
	// Leader orders the inputs.
	Leader Role = "leader"
	// Follower votes, and counts towards a majority.
	Follower Role = "follower"
	// Learner does neither until it has caught up. It may not have been started yet.
	Learner Role = "learner"
)

// A Status is what one node knows of its cluster.
type Status struct {
	// Node is its own name, and Leader is empty if it knows of none.
	Node   string `json:"node"`
	Leader string `json:"leader"`
	Term   uint64 `json:"term"`
	// Elections counts the times that it has learned of a leader since it was opened, the first included.
	Elections uint64 `json:"elections"`
	// Refusing says why the cluster takes no inputs, if too few of its voters have room on their disks.
	Refusing string   `json:"refusing,omitempty"`
	Members  []Member `json:"members"`
	History  History  `json:"history"`
}

// A Member is one node of a cluster.
type Member struct {
	Name    string `json:"name"`
	Address string `json:"address"`
	Role    Role   `json:"role"`
	// InputSeq is the last input that it has applied, and Lag how far that is behind the furthest member. For
	// one that is not Up, InputSeq is what it last said.
	InputSeq uint64 `json:"input_seq"`
	Lag      uint64 `json:"lag"`
	// Up says that it runs, answers the node that was asked, and reaches its leader. If not, Error says why.
	Up    bool   `json:"up"`
	Error string `json:"error,omitempty"`
	// Seen is when it last answered, and Version the [daybook.Definition.Version] that it had.
	Seen    time.Time `json:"seen,omitzero"`
	Version string    `json:"version,omitempty"`
	// LowDisk says that it takes no inputs for lack of room.
	LowDisk bool `json:"low_disk,omitempty"`
}

// History says how complete a node's own copy of history is. Its readers get the rest from a peer.
type History struct {
	// Missing counts the inputs and events that it has yet to fetch, and Damaged the segments that it has
	// yet to replace. Error says what keeps it from that.
	Missing uint64 `json:"missing"`
	Damaged int    `json:"damaged"`
	Error   string `json:"error,omitempty"`
	// Fetched and Repaired count the files that it has fetched and replaced since it was opened.
	Fetched  uint64 `json:"fetched"`
	Repaired uint64 `json:"repaired"`
}

// Status asks the peers that are up, for at most a quarter of a second. It needs no majority.
func (n *Node) Status(ctx context.Context) Status { return n.node.status(ctx) }

func (n *node) status(ctx context.Context) Status {
	ctx, cancel := context.WithTimeout(ctx, statusWait)
	defer cancel()
	n.peers.refresh(ctx)
	r, healing := n.reign.Load(), n.healer.Stats()
	s := Status{
		Node: n.config.Name, Leader: n.leaderOf(r), Term: r.view.Term, Elections: n.elections.Load(),
		History: History{Missing: healing.Missing, Damaged: healing.Damaged, Fetched: healing.Fetched, Repaired: healing.Repaired},
	}
	if healing.LastFailure != nil {
		s.History.Error = healing.LastFailure.Error()
	}
	if err := n.Refusal(); err != nil {
		s.Refusing = err.Error()
	}
	var furthest uint64
	for _, place := range n.peers.members().Members {
		m := n.memberStatus(place)
		if m.Name == s.Leader {
			m.Role = Leader
		}
		s.Members, furthest = append(s.Members, m), max(furthest, m.InputSeq)
	}
	for i := range s.Members {
		s.Members[i].Lag = furthest - s.Members[i].InputSeq
	}
	return s
}

func (n *node) memberStatus(place consensus.Member) Member {
	name := place.Name
	c := n.peers.contact(name)
	if name == n.config.Name {
		c = contact{hello: n.hello(), seen: time.Now(), err: n.journal.Sequencer.Err()}
	}
	m := Member{Name: name, Address: n.peers.address(name), Role: Learner, Seen: c.seen.UTC(), Version: c.Version, LowDisk: c.Full}
	if c.Cluster == n.membership.Cluster {
		m.InputSeq = c.Input
	}
	// A node that has lost its Raft log has no vote, even while the roster still gives one to that log.
	if place.Voter && (!c.up() || !c.Running || c.ID == place.ID) {
		m.Role = Follower
	}
	switch {
	case c.err != nil:
		m.Error = c.err.Error()
	case c.seen.IsZero():
		m.Error = "it has not been asked yet"
	case c.isMember() && c.Cluster != n.membership.Cluster:
		m.Error = "it is a member of another cluster"
	case !c.Running:
		m.Error = "it is starting"
	case c.Astray != "":
		m.Error = c.Astray
	default:
		m.Up = true
	}
	return m
}
