package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/heal"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/link"
	"github.com/daybook/daybook/internal/peerfs"
	"github.com/daybook/daybook/internal/pruned"
	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/retry"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/tiering"
	"github.com/daybook/daybook/internal/wal"
)

const (
	// farBehind is the number of inputs from which a peer's snapshot is taken in place of a replay.
	farBehind = 4_000_000
	// fileWait is how long a peer may take over one read of its folder.
	fileWait = 10 * time.Second
	// A wait is logged once it has lasted quietWait, and again every logWaitEvery.
	quietWait, logWaitEvery = time.Second, 30 * time.Second
)

var waitRetry = retry.Policy{First: 10 * time.Millisecond, Max: 200 * time.Millisecond}

// notYet is the error of a step that may succeed later. It says what the node is waiting for.
type notYet string

func (e notYet) Error() string { return string(e) }

func notYetf(format string, args ...any) error { return notYet(fmt.Sprintf(format, args...)) }

// keepTrying asks the peers how they are before each try.
func (n *node) keepTrying(ctx context.Context, try func() error) error {
	logAt := time.Now().Add(quietWait)
	for pauses := waitRetry.Start(); ; {
		n.peers.pollAll(ctx)
		err := try()
		reason, waiting := errors.AsType[notYet](err)
		if !waiting {
			return err
		}
		if n.config.Waiting != nil {
			n.config.Waiting(string(reason))
		}
		if time.Now().After(logAt) {
			n.logger.Warn("this node is waiting", "for", string(reason))
			logAt = time.Now().Add(logWaitEvery)
		}
		if err := pauses.Wait(ctx); err != nil {
			return fmt.Errorf("%w while waiting for %s", err, string(reason))
		}
	}
}

// Start implements [link.Node]. It makes the folder a member with a journal that opens, and opens that.
func (n *node) Start(ctx context.Context, start *tiering.Start) (tiering.Started, error) {
	n.site, start.Member = start.Site, true
	if err := cmp.Or(start.Policy.Bucket.CheckMember(), n.checkFolder()); err != nil {
		return tiering.Started{}, err
	}
	if err := n.prepare(ctx, start.SegmentSize); err != nil {
		return tiering.Started{}, err
	}
	if start.SegmentSize != n.membership.SegmentSize && n.opts.SegmentSize != 0 {
		n.logger.Info("the cluster keeps the segment size that it was formed with", "bytes", n.membership.SegmentSize)
	}
	start.SegmentSize = n.membership.SegmentSize
	started, err := start.Run(ctx)
	if !segment.IsDamage(err) {
		return started, err
	}
	n.logger.Warn("this node's journal is damaged, so it is filled again from a peer", "error", err)
	damage := err
	if err := n.locked(func(site journal.Site) error { return n.refill(ctx, site) }); err != nil {
		return tiering.Started{}, errors.Join(err, damage)
	}
	return start.Run(ctx)
}

// checkFolder refuses a folder that holds something else, and leaves not so much as a lock file in it.
func (n *node) checkFolder() error {
	member, err := n.site.IsMember()
	if member || err != nil {
		return err
	}
	if _, err = journal.Find(n.site); !errors.Is(err, journal.ErrNoJournal) {
		return err
	}
	// An interrupted resume is for the founder's own start to finish.
	foreign, err := wal.FirstForeignFile(n.site.FS, n.site.Dir)
	if err != nil || foreign == "" || n.opts.Remote.Resume {
		return err
	}
	return fmt.Errorf("%w in %s, and it holds other things, such as %q: choose a new or empty folder", journal.ErrNoJournal, n.site.Dir, foreign)
}

func (n *node) locked(work func(journal.Site) error) error {
	site, lock, err := n.site.MakeAndLock()
	if err != nil {
		return err
	}
	defer lock.Close()
	return work(site)
}

// errFounder says that this node is to make the cluster of its own journal.
var errFounder = errors.New("this node is the founder")

func (n *node) prepare(ctx context.Context, segmentSize int64) error {
	err := n.locked(func(site journal.Site) error {
		own, err := n.examine(ctx, site)
		if err != nil {
			return err
		}
		if err := n.listen(ctx); err != nil {
			return err
		}
		if n.isNew = !n.self.Load().isMember(); n.isNew {
			return n.keepTrying(ctx, func() error { return n.findCluster(ctx, site, own) })
		}
		return n.resume(ctx, site, own)
	})
	if errors.Is(err, errFounder) {
		return n.found(ctx, segmentSize)
	}
	return err
}

// examine reads what the folder is, and makes this node's hello of it. own is nil without a journal.
func (n *node) examine(ctx context.Context, site journal.Site) (own *journal.Folder, _ error) {
	h := hello{Name: n.config.Name, Machine: n.def.Name, Version: n.def.Version, Peers: n.config.names()}
	own, err := journal.Find(site)
	if err == nil {
		var end segment.Position
		end, err = own.Inputs.NewestKnown(ctx)
		h.Journal, h.Input = own.Name(), max(end.Next, 1)-1
	}
	if err != nil && !errors.Is(err, journal.ErrNoJournal) && !segment.IsDamage(err) {
		return nil, err
	}
	n.self.Store(&h)

	switch m, err := site.Membership(); {
	case segment.IsDamage(err):
		n.logger.Warn("this node does not know its cluster any more, so it joins as a new member", "error", err)
		n.describe(func(h *hello) { h.WasMember = true })
	case err != nil || m == journal.Membership{}:
		return own, err
	case m.Node != n.config.Name:
		return nil, fmt.Errorf("%w as %s: %s is the folder of the node %s", ErrOtherCluster, n.config.Name, site.Dir, m.Node)
	case m.Stage == journal.Leaving:
		return nil, fmt.Errorf("%w: %s has begun to leave it, so let it finish that", ErrOtherCluster, site.Dir)
	case own != nil && own.ID != m.Journal && own.ID != segment.ID{}:
		return nil, fmt.Errorf("%w: %s now holds journal %s, and the cluster's files are of %s", ErrOtherCluster, site.Dir, own.Name(), m.Journal)
	default:
		n.become(m)
	}
	return own, nil
}

func (n *node) become(m journal.Membership) {
	n.membership = m
	n.peers.setCluster(m.Cluster)
	n.describe(func(h *hello) { h.Cluster, h.Files, h.SegmentSize = m.Cluster, m.Journal, m.SegmentSize })
}

// resume is for a folder that is a member. It needs no peer unless its journal is gone.
func (n *node) resume(ctx context.Context, site journal.Site, own *journal.Folder) error {
	// A backup that has been copied over the folder must not give it a new id.
	overwritten, err := site.MustFork()
	if err != nil {
		return err
	}
	if n.isNew = n.membership.Stage == journal.Seeding; n.isNew || own == nil || overwritten {
		return n.refill(ctx, site)
	}
	brief, cancel := context.WithTimeout(ctx, helloWait/4)
	defer cancel()
	n.peers.pollAll(brief)
	if err := n.checkNotOutnumbered(); err != nil {
		return err
	}
	if all := n.peers.fellows(); len(all) > 0 && (all[0].Written > n.self.Load().Input+farBehind || all[0].Pruned > n.self.Load().Input) {
		n.logger.Info("this node is far behind, so it starts from a peer's snapshot", "has", n.self.Load().Input, "cluster_has", all[0].Written)
		return n.refill(ctx, site)
	}
	return nil
}

// checkNotOutnumbered refuses a folder whose place has been taken by another cluster.
func (n *node) checkNotOutnumbered() error {
	var strangers []string
	for _, h := range n.peers.reached() {
		if h.isMember() && h.Cluster != n.membership.Cluster {
			strangers = append(strangers, h.Name)
		}
	}
	if len(strangers) > len(n.peers.members().Members)/2 {
		return fmt.Errorf("%w: the peers %s are members of another one than %s is. To join them, start this node on an empty folder", ErrOtherCluster, strangers, n.dir)
	}
	return nil
}

// refill makes a member's journal fit to open, from a peer. Its Raft log stays, and so does its vote.
func (n *node) refill(ctx context.Context, site journal.Site) error {
	return n.keepTrying(ctx, func() error {
		if err := n.checkNotOutnumbered(); err != nil {
			return err
		}
		err := notYetf("a peer to fill its folder from, of which none is running")
		for _, source := range n.sources(ctx) {
			if err = n.seed(ctx, site, source.Folder); !errors.As(err, new(notYet)) {
				break
			}
		}
		return err
	})
}

func (n *node) seed(ctx context.Context, site journal.Site, from *journal.Folder) error {
	if err := heal.Seed(ctx, site, from, n.logger); err != nil || n.membership.Stage == journal.Joined {
		return peersFault(err)
	}
	m := n.membership
	m.Stage = journal.Joined
	return site.SetMembership(m)
}

// peersFault turns a failure that another try or another peer may not have into a wait.
func peersFault(err error) error {
	if errors.Is(err, peerfs.ErrUnavailable) || errors.Is(err, journal.ErrNoJournal) || errors.Is(err, remote.ErrBucket) || errors.Is(err, pruned.Err) || segment.IsDamage(err) {
		return notYetf("a peer whose folder can be read: %v", err)
	}
	return err
}

// awaitJoined returns once a new node can serve.
func (n *node) awaitJoined(ctx context.Context) error {
	return n.keepTrying(ctx, func() error {
		err := n.CatchUp(ctx)
		switch {
		case ctx.Err() != nil, errors.Is(err, link.ErrNoMajority):
			if _, found := leaderAmong(n.peers.fellows()); !found && !n.reign.Load().view.Leads() {
				return leaderless(append(n.peers.fellows(), n.hello()))
			}
			return notYetf("the leader to take it in")
		case errors.Is(err, daybook.ErrLowDisk):
			return notYetf("room: %v", err)
		case err == nil && n.reign.Load().view.Roster.Forming:
			return notYetf("all of %s to join", n.config.names())
		}
		return err
	})
}
