package cluster

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/daybook/daybook/internal/consensus"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/quorum"
	"github.com/daybook/daybook/internal/raftlog"
	"github.com/daybook/daybook/internal/retry"
	"github.com/daybook/daybook/internal/segment"
)

// Raft's promises are those of a log, and not of a name. So a node whose log is gone, damaged or possibly
// old takes a new id, and the leader gives its name to that: first as a learner, and then as a voter.

// backfillWait is how long a learner may go on fetching older history before it becomes a voter without that.
const backfillWait = 10 * time.Second

var errReplaced = errors.New("the cluster has given this node's name to another Raft log")

// newLogID avoids 0 and the highest ids, which Raft keeps for itself.
func newLogID() uint64 { return 1 + rand.Uint64N(1<<62) }

func (n *node) logPlace(site journal.Site, m journal.Membership) raftlog.Place {
	return raftlog.Place{Site: site, Cluster: m.Cluster, TrimAt: n.trimAt, Logger: n.logger}
}

// takePart runs Raft, with one log after another.
func (n *node) takePart(ctx context.Context) error {
	place := n.logPlace(n.folder.Site, n.membership)
	for {
		log, saved, err := n.openLog(ctx, place)
		if err != nil {
			return err
		}
		h := &host{Store: n.store, node: n}
		if h.group, err = consensus.New(log, saved, h, n.trimAt, n.logger); err != nil {
			return err
		}
		n.describe(func(h *hello) { h.ID = saved.Member })
		n.store.Join(h.group)
		h.Changed()

		work, working := errgroup.WithContext(ctx)
		work.Go(func() error { return h.group.Run(working) })
		work.Go(func() error { return n.keepPlace(working, h.group) })
		err = work.Wait()
		n.beginReign(nil)
		if !errors.Is(err, consensus.ErrForgot) && !errors.Is(err, errReplaced) {
			return err
		}
		n.logger.Warn("this node joins its cluster as a new member", "reason", err)
		if err := place.Discard(); err != nil {
			return err
		}
	}
}

// openLog replaces a log that cannot be trusted, but only once there is a leader to take the new one in.
func (n *node) openLog(ctx context.Context, place raftlog.Place) (*raftlog.Log, raftlog.Contents, error) {
	log, saved, err := place.Open(ctx)
	var doubt string
	switch {
	case err == nil && !saved.Copied:
		return log, saved, nil
	case err == nil:
		doubt = "its Raft log is a copy, and so may be an old one"
		n.describe(func(h *hello) { h.Copied = true })
	case errors.Is(err, raftlog.ErrNone):
		doubt = "it has no Raft log"
	case segment.IsDamage(err):
		doubt = "its Raft log is damaged: " + err.Error()
	default:
		return nil, saved, err
	}

	moved := false
	err = n.keepTrying(ctx, func() error {
		all := n.peers.fellows()
		if _, found := leaderAmong(all); found {
			return nil
		}
		// If every node's folder is a copy, the whole cluster has been moved, and there is nothing newer.
		if moved = saved.Copied && len(all) == len(n.peers.others()) && !slices.ContainsFunc(all, func(h hello) bool { return !h.Copied }); moved {
			return nil
		}
		if err := n.checkNotOutnumbered(); err != nil {
			return err
		}
		return notYetf("the other nodes to elect a leader, since %s", doubt)
	})
	if err == nil && moved {
		if err = log.Checkpoint(saved.Hard, saved.Base, saved.Entries); err == nil {
			return log, saved, nil
		}
	}
	if log != nil {
		log.Close()
	}
	if err != nil {
		return nil, saved, err
	}
	if !n.isNew {
		n.logger.Warn("this node joins its cluster as a new member", "reason", doubt)
	}
	if err := place.Create(raftlog.Contents{Member: newLogID(), Hard: &pb.HardState{}, Base: consensus.State{}.Snapshot()}); err != nil {
		return nil, saved, err
	}
	return place.Open(ctx)
}

// keepPlace asks the leader for whatever this log's id still lacks of being a voter.
func (n *node) keepPlace(ctx context.Context, group *consensus.Group) error {
	began, logAt := time.Now(), time.Now().Add(2*backfillWait)
	for pauses := waitRetry.Start(); ; {
		if err := n.checkNotOutnumbered(); err != nil {
			return err
		}
		view := group.View()
		place, pause := n.peers.members().Named(n.config.Name), pollEvery
		leader, found := leaderAmong(n.peers.fellows())
		var err error
		switch {
		case place.ID == view.Self && place.Voter:
		case !found && !view.Leads():
		case place.Name == "" && (view.Roster.Version > 0 || time.Since(began) > patience): // a deposed leader may not know of a new member
			return fmt.Errorf("%w: add it again, or delete %s", ErrRemoved, n.dir)
		case place.ID != view.Self && view.Roster.Version > 0:
			return errReplaced
		default:
			err = n.askForPlace(ctx, leader.Name, view.Self, place.ID == view.Self, began)
			pause = pauses.Next()
			n.peers.refresh(ctx)
		}
		if err != nil && time.Now().After(logAt) {
			n.logger.Warn("this node does not vote yet", "error", err)
			logAt = time.Now().Add(logWaitEvery)
		}
		if err := retry.Sleep(ctx, pause); err != nil {
			return err
		}
	}
}

func (n *node) askForPlace(ctx context.Context, leader string, id uint64, isLearner bool, since time.Time) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if isLearner {
		if err := n.CatchUp(ctx); err != nil {
			return err
		}
		select {
		case <-n.healer.Whole():
		case <-time.After(time.Until(since.Add(backfillWait))):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	_, err := n.sendOrder(ctx, leader, order{Admit: &consensus.Member{Name: n.config.Name, ID: id, Voter: isLearner}})
	return err
}

// admit is the leader's side of that. It gives a name only to the log that answers at the name's address.
func (n *node) admit(ctx context.Context, group *consensus.Group, want consensus.Member) error {
	h, err := n.peers.greet(ctx, want.Name)
	switch {
	case err != nil:
		return fmt.Errorf("the leader cannot reach %s: %v", want.Name, err) //nolint:errorlint // it must not pass for an error of this call
	case h.ID != want.ID || h.Cluster != n.membership.Cluster || want.ID == 0:
		return fmt.Errorf("another process answers as %s at %s", want.Name, n.peers.address(want.Name))
	}
	for done := false; !done; {
		_, err := group.ChangeRoster(ctx, func(r consensus.Roster) (consensus.Roster, error) {
			m := r.Named(want.Name)
			switch done = m.ID == want.ID && (m.Voter || !want.Voter); {
			case m.Name == "":
				return r, ErrRemoved
			case done:
				return r, nil
			case m.ID == want.ID:
				m.Voter = true
			case want.Voter:
				return r, errReplaced
			case m.ID != 0:
				m.ID, m.Voter = 0, false
			default:
				m.ID = want.ID
			}
			return r.With(m), nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// A host is the node as one group sees it.
type host struct {
	*quorum.Store
	node  *node
	group *consensus.Group
}

func (h *host) Commit(c consensus.Committed) { h.Committed(c) }

func (h *host) Stalled() bool { return h.node.retiring.Load() || h.Store.Stalled() }

func (h *host) Changed() {
	h.node.beginReign(h.group)
	h.Store.Changed()
}

func (h *host) Send(to consensus.Member, m *pb.Message) {
	if to.Name == "" {
		to.Name = h.node.peers.nameOf(to.ID)
	}
	if to.Name == "" || to.Name == h.node.config.Name {
		return
	}
	if payload, err := proto.Marshal(m); err == nil {
		h.node.peers.lanesTo(to.Name).raft.Send(raftMessage, payload)
	}
}
