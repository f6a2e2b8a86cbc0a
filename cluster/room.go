package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/daybook/daybook"
)

// A node whose disk is nearly full takes no inputs from the leader. This file is what keeps callers from
// waiting for it.

// stuckAfter is how long a leader waits for full nodes to take the inputs in flight. It is enough for both
// sides to learn of each other's state.
const stuckAfter = 3 * time.Second

// Refusal implements [link.Node].
func (n *node) Refusal() error {
	if err := n.refusal.Load(); err != nil {
		return *err
	}
	return nil
}

// watchRoom lets a voter with room lead, and has inputs refused while such voters are no majority.
func (n *node) watchRoom(ctx context.Context) {
	r := n.reign.Load()
	var roomy []uint64
	var full []string
	for _, h := range append(n.peers.fellows(), n.hello()) {
		switch {
		case !r.view.Roster.WithID(h.ID).Voter:
		case h.Full:
			full = append(full, h.Name)
		default:
			roomy = append(roomy, h.ID)
		}
	}
	half := len(r.view.Roster.Voters()) / 2
	if len(roomy) > half || len(roomy)+len(full) <= half {
		n.refusal.Store(nil)
	} else {
		slices.Sort(full)
		n.refusal.Store(new(fmt.Errorf("%w on %s, and the other nodes that are up are no majority", daybook.ErrLowDisk, strings.Join(full, " and "))))
	}
	switch {
	case !r.view.Leads():
	case len(roomy) > half && n.store.Full():
		_ = n.handOver(ctx, r.group, roomy[0]) // it is tried again
	case n.Refusal() != nil && n.store.InFlightFor() > stuckAfter:
		n.logger.Warn("giving up the lead, since no majority can take the inputs under way", "error", n.Refusal())
		r.group.StepDown(ctx)
	}
}

// Backlogged lets a full node take the last inputs of a leader that now refuses more, if it lacks no others.
// Their callers, and all reads, would otherwise wait until somebody has made room.
func (h *host) Backlogged() bool {
	if queued := h.Store.Backlogged(); queued || !h.Full() {
		return queued
	}
	leader := h.node.peers.contact(h.node.leaderOf(h.node.reign.Load()))
	return !leader.up() || !leader.Refusing || leader.Input > h.Applied().Input
}

// whileShortOfRoom bounds a wait for inputs that may not come until somebody has made room.
func (n *node) whileShortOfRoom(ctx context.Context) (context.Context, context.CancelFunc) {
	cause := n.Refusal()
	if cause == nil && n.store.Full() {
		cause = fmt.Errorf("%w, so this node cannot catch up with its cluster", daybook.ErrLowDisk)
	}
	if cause == nil {
		return ctx, func() {}
	}
	return context.WithTimeoutCause(ctx, electionWait, cause)
}
