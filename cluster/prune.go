package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/replica"
	"github.com/daybook/daybook/internal/retry"
)

const (
	// prunePoll is how often a node that has pruned looks whether the others have followed.
	prunePoll = 100 * time.Millisecond
	// membersWait is how long it waits for that, and bucketWait how long for the leader's deletes.
	membersWait, bucketWait = time.Minute, time.Hour
)

// Peers implements [link.Node]. A member that is away might need the very inputs that a prune would delete.
func (n *node) Peers(ctx context.Context) (map[string]*journal.Folder, error) {
	n.peers.pollAll(ctx)
	folders := map[string]*journal.Folder{}
	for _, name := range n.peers.others() {
		if c := n.peers.contact(name); !c.up() || !c.Running {
			return nil, invalidf("a prune needs every member, and %s is not running: start it, or remove it from the cluster", name)
		}
		folders[name] = journal.At(n.siteOf(ctx, name), n.folder.ID)
	}
	return folders, nil
}

// followPrunes takes over the latest start that a peer has told of.
func (n *node) followPrunes(ctx context.Context) {
	own, _ := n.folder.Start() // a damaged one is replaced like a missing one
	n.pruned.Store(own.Input)
	for _, peer := range n.peers.fellows() {
		if peer.Pruned <= own.Input {
			continue
		}
		ctx, cancel := context.WithCancel(ctx)
		start, err := n.healer.LaterStart(ctx, journal.At(n.siteOf(ctx, peer.Name), n.folder.ID))
		if start.Any() && err == nil {
			err = n.journal.Background.Begin(ctx, start)
		}
		if cancel(); err != nil {
			n.logger.Debug("cannot take over a peer's prune yet", "peer", peer.Name, "error", err)
		} else if start.Any() {
			n.logger.Info("pruned the oldest history, as a peer has", "peer", peer.Name, "first_input", start.Input+1, "first_event", start.Event+1)
			n.pruned.Store(start.Input)
			return
		}
	}
}

// AwaitPruned implements [link.Node].
func (n *node) AwaitPruned(ctx context.Context) error {
	start, err := n.folder.Start()
	if err != nil {
		return err
	}
	n.pruned.Store(start.Input)
	err = until(ctx, membersWait, prunePoll, func(ctx context.Context) error {
		n.peers.pollAll(ctx)
		for _, name := range n.peers.others() {
			if n.peers.contact(name).Pruned < start.Input {
				return fmt.Errorf("the node %s has not followed yet", name)
			}
		}
		return nil
	})
	saved, errSaved := n.folder.Link.ReadLocation()
	if err = errors.Join(err, errSaved); err != nil || saved.URL == "" {
		return err
	}
	client, err := n.folder.Link.ClientAt(saved.Location)
	if err != nil {
		return err
	}
	return until(ctx, bucketWait, 5*prunePoll, func(ctx context.Context) error {
		swept, err := replica.IsSwept(ctx, client, n.folder.ID, start)
		if err == nil && !swept {
			return errors.New("the leader has not finished deleting objects: its status says if that fails")
		}
		return err
	})
}

// until repeats a check until it passes, and gives its last error once the time is up.
func until(ctx context.Context, limit, pause time.Duration, check func(context.Context) error) error {
	for giveUp := time.Now().Add(limit); ; {
		err := check(ctx)
		if err == nil || time.Now().After(giveUp) {
			return err
		}
		if err := retry.Sleep(ctx, pause); err != nil {
			return err
		}
	}
}
