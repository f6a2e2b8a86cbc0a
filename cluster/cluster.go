package cluster

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"regexp"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/consensus"
	"github.com/daybook/daybook/internal/heal"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/link"
	"github.com/daybook/daybook/internal/peer"
)

const (
	// maxRecord leaves room in a message between peers for one input of that size.
	maxRecord = 64 << 20
	// trimAt is how much is written to the Raft log before it is trimmed.
	trimAt = 16 << 20
)

// Errors to match with [errors.Is]. They come from [Open], or later as the cause of a [daybook.ErrStopped].
var (
	// ErrOtherCluster means that a folder and its peers do not belong together: they hold different journals,
	// or the folder has inputs that the cluster lacks, or it is another node's.
	ErrOtherCluster = heal.ErrOtherHistory
	// ErrRemoved means that the node has been removed from its cluster.
	ErrRemoved = errors.New("this node has been removed from its cluster")
)

// Config says which node this is, and where its peers are.
type Config struct {
	// Name is this node's, and one of Peers. It has 1 to 64 letters, digits and . _ -, and begins with a letter or digit.
	Name string
	// Peers has the HOST:PORT at which each node is reached, by name. It lists from 2 to 9, and it takes 3 to
	// survive the loss of one. Once a cluster has formed, only [Node.Add] and [Node.Remove] change its members.
	Peers map[string]string
	// Listen is the address to listen on for peers, if that is not this node's in Peers.
	Listen string
	// TLS has this node's certificate, which must be good for a server and for a client, and in RootCAs the
	// authority that signs those of all nodes. Whoever has such a certificate is trusted as a peer, so use that
	// authority for nothing else. Without TLS, every address must be on loopback.
	TLS *tls.Config
	// CurrentTLS, if set beside TLS, is asked for each new connection's settings, so that the certificate and the
	// authority can be replaced while the node runs.
	CurrentTLS func() *tls.Config
	// Waiting, if set, is told again and again what the node is waiting for, while it cannot take part.
	Waiting func(reason string)

	network //nolint:unused // peer.Of reads it
}

// network lets this module's tests replace the network.
type network = peer.Choice //nolint:unused // see Config

var namePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$`)

// invalidf returns a [daybook.ErrInvalid] that does not speak of an input.
func invalidf(format string, args ...any) error { return invalid{fmt.Errorf(format, args...)} }

type invalid struct{ error }

func (e invalid) Unwrap() []error { return []error{e.error, journal.OptionError(e.Error())} }

// Check gives [daybook.ErrInvalid] for settings that [Open] would refuse. It does no I/O.
func (c Config) Check() error {
	switch _, listed := c.Peers[c.Name]; {
	case len(c.Peers) < 2 || len(c.Peers) > consensus.MaxMembers:
		return invalidf("a cluster needs from 2 to %d peers, this node included, and the list has %d", consensus.MaxMembers, len(c.Peers))
	case !listed:
		return invalidf("this node's name, %.80q, is not among the peers, which are %s", c.Name, c.names())
	case c.TLS != nil && c.TLS.RootCAs == nil:
		return invalidf("the peers' TLS needs the authority that signs their certificates, or any public certificate would pass for a peer's")
	case c.TLS != nil && c.TLS.InsecureSkipVerify:
		return invalidf("the peers' TLS must verify certificates")
	}
	names := map[string]string{}
	for _, name := range c.names() {
		address := c.Peers[name]
		if err := c.checkPeer(name, address); err != nil {
			return err
		}
		if other, taken := names[address]; taken {
			return invalidf("the peers %s and %s both have the address %s", other, name, address)
		}
		names[address] = name
	}
	if err := c.checkAddress(cmp.Or(c.Listen, c.Peers[c.Name])); err != nil {
		return invalidf("cannot listen for peers: %w", err)
	}
	return nil
}

func (c Config) checkPeer(name, address string) error {
	if !namePattern.MatchString(name) {
		return invalidf("bad name of a node %.80q: use 1 to 64 letters, digits and . _ -, and begin with a letter or digit", name)
	}
	if err := c.checkAddress(address); err != nil {
		return invalidf("the peer %s: %w", name, err)
	}
	if !peer.Reachable(address) {
		return invalidf("the peer %s: %.200q needs the host at which others reach it, and a port from 1 to 65535", name, address)
	}
	return nil
}

func (c Config) checkAddress(address string) error {
	if simulated, _ := peer.Of(c); simulated != nil {
		return nil
	}
	return peer.TCP{TLS: c.TLS}.Check(address)
}

// A Node is one member of a cluster, and its journal. Its methods may be called from many goroutines.
//
// Its Close calls [Node.HandOver] first.
type Node struct {
	*daybook.Journal
	node *node
}

// Open is [daybook.Open] for a node of a cluster. ctx bounds only the opening.
//
// A folder that is a member already opens at once, whether or not its peers are up. Any other waits until it
// has formed or joined the cluster, and logs what it is waiting for.
//
// The cluster keeps the SegmentSize that it was formed with. MaxRecordSize is at most 64 MiB, and should be the
// same on every node.
func Open(ctx context.Context, dir string, def daybook.Definition, opts daybook.Options, config Config) (*Node, error) {
	if err := config.Check(); err != nil {
		return nil, err
	}
	if opts.MaxRecordSize > maxRecord {
		return nil, invalidf("a cluster's records may have %d bytes, and MaxRecordSize is %d", maxRecord, opts.MaxRecordSize)
	}
	opts.Logger = cmp.Or(opts.Logger, slog.Default())
	n := newNode(dir, def, opts, config)
	j, err := daybook.Open(ctx, dir, def, link.With[daybook.Options, daybook.Request, daybook.Result](opts, n))
	if err != nil {
		n.hangUp()
		return nil, err
	}
	if n.isNew {
		if err := n.awaitJoined(ctx); err != nil {
			return nil, cmp.Or(j.Close(), err)
		}
	}
	return &Node{Journal: j, node: n}, nil
}

// WhileLeading calls work each time that this node begins to lead, with a context that ends when it no longer
// does. It returns when ctx has ended or the node has, and work has returned.
//
// It is for work that one node should do, such as publishing events. Two nodes may overlap for a moment.
func (n *Node) WhileLeading(ctx context.Context, work func(context.Context)) {
	n.node.whileLeading(ctx, work)
}
