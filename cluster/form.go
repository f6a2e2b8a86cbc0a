package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/commit"
	"github.com/daybook/daybook/internal/consensus"
	"github.com/daybook/daybook/internal/heal"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/raftlog"
	"github.com/daybook/daybook/internal/wal"
)

// A cluster is only ever formed by peers that are all up, and none of which is a member of one. So nodes that
// have lost their disks cannot begin a second history while one that remembers the first is away.

// findCluster takes one step for a folder that is no member: it joins a cluster, or finds that it is to found one.
func (n *node) findCluster(ctx context.Context, site journal.Site, own *journal.Folder) error {
	if n.self.Load().isMember() { // an earlier try has come that far
		return n.refill(ctx, site)
	}
	all := n.peers.reached()
	for _, h := range all {
		if h.Machine != n.def.Name {
			return fmt.Errorf("%w: the peer %s runs %.80q, and this node runs %q", journal.ErrWrongMachine, h.Name, h.Machine, n.def.Name)
		}
	}
	if leader, found := leaderAmong(all); found {
		return n.join(ctx, site, own, leader)
	}
	if err := leaderless(append(all, *n.self.Load())); err != nil {
		return err
	}
	for _, name := range n.peers.others() {
		if c := n.peers.contact(name); !c.up() {
			return notYetf("all peers to be up, to form the cluster: %s is not: %v", name, c.err)
		}
	}
	founder, err := chooseFounder(*n.self.Load(), all)
	if err != nil {
		return err
	}
	if founder != n.config.Name {
		return notYetf("%s to form the cluster", founder)
	}
	return errFounder
}

// leaderless returns the wait for a leader, if any of some nodes belongs to a cluster.
func leaderless(all []hello) error {
	var members []string
	for _, h := range all {
		if h.isMember() || h.WasMember {
			members = append(members, h.Name)
		}
	}
	if slices.Sort(members); members == nil {
		return nil
	}
	return notYetf("the cluster of %s to have a leader, which takes a majority of voters that still have their folders. "+
		"If its members have changed, list the present ones in this node's peers. "+
		"If a majority is gone for good, use `cluster leave` on one folder, and start the other nodes on empty ones", members)
}

// chooseFounder gives every node the same answer: the one with the longest journal, or else the first by name.
func chooseFounder(self hello, others []hello) (string, error) {
	best := self
	for _, h := range others {
		switch {
		case !slices.Equal(h.Peers, self.Peers):
			return "", invalidf("to form a cluster all nodes must list the same peers: this one has %s, and %s has %.700s", self.Peers, h.Name, fmt.Sprint(h.Peers))
		case h.Journal != "" && best.Journal != "" && h.Journal != best.Journal:
			return "", fmt.Errorf("%w: %s has journal %.40s and %s has %.40s. Keep one, and start the other nodes on empty folders",
				ErrOtherCluster, best.Name, best.Journal, h.Name, h.Journal)
		}
		if cmp.Or(cmp.Compare(h.Journal, best.Journal), cmp.Compare(h.Input, best.Input), cmp.Compare(best.Name, h.Name)) > 0 {
			best = h
		}
	}
	return best.Name, nil
}

// found makes a cluster of this folder's journal, with this node as its one voter. The member file comes
// last, so a crash leaves either a whole member or an ordinary journal.
func (n *node) found(ctx context.Context, segmentSize int64) error {
	// An ordinary start creates, recovers, resumes or forks the journal, whichever it needs.
	opts := n.opts
	opts.NoClock, opts.Observer = true, daybook.Observer{}
	j, err := daybook.Open(ctx, n.dir, n.def, opts)
	if err != nil {
		return err
	}
	if err := j.Close(); err != nil {
		return err
	}

	f, lock, err := journal.Lock(n.site)
	if err != nil {
		return err
	}
	defer lock.Close()
	m, id := journal.Membership{Journal: f.ID, SegmentSize: segmentSize, Node: n.config.Name}, newLogID()
	rand.Read(m.Cluster[:])
	state := consensus.State{Index: 1, Term: 1, Roster: consensus.Roster{Version: 1, Forming: true}}
	for _, name := range n.config.names() {
		member := consensus.Member{Name: name, Address: n.config.Peers[name]}
		if name == n.config.Name {
			member.ID, member.Voter = id, true
		}
		state.Roster.Members = append(state.Roster.Members, member)
	}
	if state.At, err = commit.BeginReplicated(ctx, f, wal.WriterOptions{SegmentSize: segmentSize, Logger: n.logger}); err != nil {
		return err
	}
	if state.Cursors, err = f.Cursors.List(); err != nil {
		return err
	}
	for i := range state.Cursors {
		state.Cursors[i].Damage = nil // it stays at 0, and holds everything
	}
	first := raftlog.Contents{Member: id, Hard: &pb.HardState{Term: &state.Term, Commit: &state.Index}, Base: state.Snapshot()}
	if err := n.logPlace(f.Site, m).Create(first); err != nil {
		return err
	}
	if err := f.SetMembership(m); err != nil {
		return err
	}
	n.become(m)
	n.logger.Info("forming a cluster", "peers", n.config.names(), "journal", f.Name(), "inputs", state.At.Input)
	return nil
}

// join fills the folder from the leader. Whatever Raft log it has is of no member, and goes first.
func (n *node) join(ctx context.Context, site journal.Site, own *journal.Folder, leader hello) error {
	if leader.Roster.Named(n.config.Name).Name == "" {
		return notYetf("an operator to add %s to the cluster, whose leader is %s", n.config.Name, leader.Name)
	}
	n.membership = journal.Membership{Stage: journal.Seeding, Cluster: leader.Cluster, Journal: leader.Files, SegmentSize: leader.SegmentSize, Node: n.config.Name}
	if _, err := wal.SegmentSize(leader.SegmentSize); err != nil {
		return err
	}
	from, err := journal.FindForReader(n.siteOf(ctx, leader.Name))
	if err == nil && own != nil {
		err = heal.CheckPrefix(ctx, own, from)
	}
	// A leader writes its journal a little after the commit, and a new or deposed one may not have all yet.
	if !errors.Is(err, heal.ErrFewer) || leader.Written < leader.Input {
		n.aheadSince = time.Time{}
	} else if n.aheadSince.IsZero() {
		n.aheadSince = time.Now()
	}
	if errors.Is(err, heal.ErrFewer) && (n.aheadSince.IsZero() || time.Since(n.aheadSince) < patience) {
		return notYetf("the leader's journal to have all the inputs that this folder has")
	} else if err != nil {
		return peersFault(err)
	}
	if err := n.logPlace(site, n.membership).Discard(); err != nil {
		return err
	}
	if err := site.SetMembership(n.membership); err != nil {
		return err
	}
	n.become(n.membership)
	n.logger.Info("joining the cluster", "leader", leader.Name, "inputs", leader.Input)
	return n.seed(ctx, site, from)
}
