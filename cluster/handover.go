package cluster

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/daybook/daybook/internal/commit"
	"github.com/daybook/daybook/internal/consensus"
	"github.com/daybook/daybook/internal/retry"
)

const (
	// transferWait is a little longer than Raft gives a transfer before it takes proposals again.
	transferWait = 700 * time.Millisecond
	// firstAnswers is how long a new leader may have yet to hear from voters that are up.
	firstAnswers = 300 * time.Millisecond
)

// HandOver is for a node that is about to stop. If it leads, it brings the bucket up to date and gives the lead to
// another voter, and no input fails for that. From then on it stands for no election, but still serves.
//
// The error says why a leader is still leading, as when no other voter is up.
func (n *Node) HandOver(ctx context.Context) error { return n.node.retire(ctx) }

func (n *node) retire(ctx context.Context) error {
	defer n.retiring.Store(true)
	r := n.reign.Load()
	if !r.view.Leads() || n.retiring.Load() {
		return nil
	}
	// All nodes may be stopping, and then no successor completes the bucket.
	if err := n.store.Flush(ctx); err != nil {
		return err
	}
	n.journal.Background.CompleteBucket(ctx)
	if err := n.handOver(ctx, r.group, 0); !errors.Is(err, commit.ErrNotLeader) {
		return err
	}
	return nil
}

// handOver gives the lead to a voter, or with 0 to the best. It lets the inputs under way finish first, so that
// none is left in doubt, and this node need not rebuild its machine.
func (n *node) handOver(ctx context.Context, group *consensus.Group, to uint64) error {
	select {
	case n.handing <- struct{}{}:
		defer func() { <-n.handing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	r := n.reign.Load()
	if !r.view.Leads() {
		return commit.ErrNotLeader
	}
	successors, err := group.Successors(ctx)
	for err == nil && time.Since(r.since) < firstAnswers && (len(successors) == 0 || to != 0 && !slices.Contains(successors, to)) {
		if err = retry.Sleep(ctx, 5*time.Millisecond); err == nil {
			successors, err = group.Successors(ctx)
		}
	}
	isFull := func(id uint64) bool { return n.peers.contact(n.peers.nameOf(id)).Full }
	if roomy := slices.DeleteFunc(slices.Clone(successors), isFull); to == 0 && len(roomy) > 0 {
		successors = roomy
	}
	switch {
	case err != nil:
		return err
	case to != 0 && isFull(to):
		return invalidf("%s cannot lead, since its disk is nearly full", n.peers.nameOf(to))
	case to != 0 && !slices.Contains(successors, to):
		return invalidf("%s cannot lead, since it is not up", n.peers.nameOf(to))
	case to != 0:
		successors = []uint64{to}
	case len(successors) == 0:
		return invalidf("no other voter is up to take the lead")
	}

	began := time.Now()
	defer n.store.Pause()()
	if err := n.journal.Sequencer.Settle(ctx); err != nil {
		return err
	}
	for _, id := range successors {
		if err := group.Transfer(ctx, id); err != nil {
			return err
		}
		// Raft drops proposals until the transfer is over, so the pause must last even if ctx ends.
		select {
		case <-r.over.Done():
			n.handedOver.Store(new(time.Now()))
			n.logger.Info("handed over the lead", "to", n.peers.nameOf(id), "took", time.Since(began).Round(time.Millisecond))
			return nil
		case <-time.After(transferWait):
		}
	}
	return invalidf("%s has not taken the lead within %v: it is behind, or stopping", n.peers.nameOf(successors[0]), transferWait)
}
