package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/commit"
	"github.com/daybook/daybook/internal/consensus"
	"github.com/daybook/daybook/internal/cursor"
)

// An order is something other than an input that only the leader can do. It has one of these.
type order struct {
	Cursor   *cursor.Change    `json:"cursor,omitempty"`
	Admit    *consensus.Member `json:"admit,omitempty"`
	Add      *consensus.Member `json:"add,omitempty"`
	Remove   string            `json:"remove,omitempty"`
	Transfer *string           `json:"transfer,omitempty"`
}

// Add makes room for a new member, which is then started on an empty folder with itself among its peers. It
// does not count towards a majority until it has caught up. For a name that is a member, Add sets the address.
func (n *Node) Add(ctx context.Context, name, address string) error {
	if err := n.node.config.checkPeer(name, address); err != nil {
		return err
	}
	_, err := n.node.order(ctx, order{Add: &consensus.Member{Name: name, Address: address}})
	return err
}

// Remove takes a member out of the cluster, which then stops with [ErrRemoved]. A leader hands over first.
// It gives [daybook.ErrInvalid] if the voters that are up would then be no majority, or fewer than two would be left.
func (n *Node) Remove(ctx context.Context, name string) error {
	if n.node.peers.members().Named(name).Name == "" {
		if err := n.node.CatchUp(ctx); err != nil {
			return err
		}
	}
	if n.node.peers.members().Named(name).Name == "" {
		return noMember(name)
	}
	_, err := n.node.order(ctx, order{Remove: name})
	return err
}

// Transfer returns once a member leads. With an empty name it is any voter but the present leader.
// Inputs wait meanwhile, and none fails.
func (n *Node) Transfer(ctx context.Context, name string) error {
	if _, err := n.node.order(ctx, order{Transfer: &name}); err != nil {
		return err
	}
	return n.node.CatchUp(ctx)
}

func noMember(name string) error { return invalidf("the cluster has no member named %.80q", name) }

// ChangeCursor implements [link.Node].
func (n *node) ChangeCursor(ctx context.Context, c cursor.Change) (done bool, _ error) {
	if err := c.Check(); err != nil {
		return false, err
	}
	return n.order(ctx, order{Cursor: &c})
}

// order has the leader carry one out. A change of a cursor that may have been made is not sent again, since
// it could undo a later one. The others do no harm twice.
func (n *node) order(ctx context.Context, o order) (done bool, _ error) {
	err := n.withLeader(ctx, func(r *reign) (again bool, err error) {
		if r.view.Leads() {
			done, err = n.carryOut(ctx, r.group, o)
		} else {
			ctx, cancel := within(ctx, r.answers)
			defer cancel()
			done, err = n.sendOrder(ctx, n.leaderOf(r), o)
		}
		if o.Cursor != nil && errors.Is(err, daybook.ErrUnknownOutcome) {
			return false, err
		}
		return errors.Is(err, commit.ErrNotLeader) || errors.Is(err, consensus.ErrBusy) || errors.Is(err, errNoAnswer), err
	})
	return done, err
}

func (n *node) sendOrder(ctx context.Context, leader string, o order) (done bool, _ error) {
	text, _ := json.Marshal(o) // numbers and strings always encode
	cluster := n.membership.Cluster
	reply, err := n.call(ctx, leader, orderCall, append(cluster[:], text...))
	return len(reply) > 0 && reply[0] != 0, err
}

func parseOrder(text []byte) (o order, _ error) {
	if len(text) > maxOrder || json.Unmarshal(text, &o) != nil {
		return order{}, errMalformed
	}
	return o, nil
}

func (n *node) serveOrder(ctx context.Context, text []byte) []byte {
	o, err := parseOrder(text)
	if err != nil {
		return encodeFailure(err)
	}
	r := n.reign.Load()
	if !r.view.Leads() {
		return encodeFailure(commit.ErrNotLeader)
	}
	done, err := n.carryOut(ctx, r.group, o)
	if err != nil {
		return encodeFailure(err)
	}
	return protowire.AppendVarint([]byte{succeeded}, protowire.EncodeBool(done))
}

func (n *node) carryOut(ctx context.Context, group *consensus.Group, o order) (done bool, err error) {
	switch {
	case o.Cursor != nil:
		if done, err = group.ChangeCursor(ctx, *o.Cursor); errors.Is(err, consensus.ErrDeposed) || err != nil && ctx.Err() != nil {
			err = fmt.Errorf("%w: %w", daybook.ErrUnknownOutcome, err)
		}
	case o.Admit != nil:
		err = n.admit(ctx, group, *o.Admit)
	case o.Add != nil:
		err = n.add(ctx, group, o.Add.Name, o.Add.Address)
	case o.Remove != "":
		err = n.remove(ctx, group, o.Remove)
	case o.Transfer != nil:
		err = n.transfer(ctx, group, *o.Transfer)
	default:
		err = errors.New("the leader does not know that order: upgrade it")
	}
	return done, err
}

func (n *node) add(ctx context.Context, group *consensus.Group, name, address string) error {
	if err := n.config.checkPeer(name, address); err != nil {
		return err
	}
	_, err := group.ChangeRoster(ctx, func(r consensus.Roster) (consensus.Roster, error) {
		for _, m := range r.Members {
			if m.Name != name && n.peers.address(m.Name) == address {
				return r, invalidf("%s is the address of the member %s", address, m.Name)
			}
		}
		m := r.Named(name)
		if m.Name != "" && n.peers.address(name) == address {
			return r, nil
		}
		// A wrong address for a voter that is up could cost the majority, which nothing could then undo.
		if m.ID != 0 && (name == n.config.Name || n.peers.contact(name).up()) {
			return r, invalidf("%s is a member, and is up at %s: stop it before you give it another address", name, n.peers.address(name))
		}
		m.Name, m.Address, m.Added = name, address, true
		return r.With(m), nil
	})
	return err
}

func (n *node) remove(ctx context.Context, group *consensus.Group, name string) error {
	if r := group.View().Roster; r.Named(name).Voter && len(r.Voters()) <= 2 {
		return invalidf("a cluster needs two voters, so %s cannot be removed: add another first, or make the last node leave", name)
	}
	if name == n.config.Name {
		if err := n.handOver(ctx, group, 0); err != nil {
			return err
		}
		return commit.ErrNotLeader // so the order goes to the successor
	}
	_, err := group.ChangeRoster(ctx, func(r consensus.Roster) (consensus.Roster, error) {
		if r.Named(name).Name == "" {
			return r, nil
		}
		return r.Without(name), nil
	})
	return err
}

func (n *node) transfer(ctx context.Context, group *consensus.Group, name string) error {
	switch m := group.View().Roster.Named(name); {
	case name == n.config.Name:
		return nil
	case name != "" && m.Name == "":
		return noMember(name)
	case name != "" && !m.Voter:
		return invalidf("%s cannot lead, since it has not caught up and does not vote yet", name)
	case name == "":
		return n.handOver(ctx, group, 0)
	default: // whoever leads next says whether it has worked
		return cmp.Or(n.handOver(ctx, group, m.ID), commit.ErrNotLeader)
	}
}
