// Package link is where a journal and a cluster meet. Package cluster implements [Node], and package daybook
// calls it, so a program with one node links no Raft, and a node is a journal like any other.
package link

import (
	"context"
	"errors"

	"github.com/daybook/daybook/internal/commit"
	"github.com/daybook/daybook/internal/cursor"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/snapshot"
	"github.com/daybook/daybook/internal/tiering"
)

// ErrNoMajority is documented in package daybook.
var ErrNoMajority = errors.New("this node cannot reach a majority of its cluster")

// A Node is a journal's way to its cluster. Request and Result are those of package daybook.
type Node[Request, Result any] interface {
	// Start stands in for [tiering.Start.Run], and may change the settings to the cluster's.
	Start(context.Context, *tiering.Start) (tiering.Started, error)
	// Store stands in for [tiering.Started.Store].
	Store(tiering.Started) (_ commit.Store, draining func(drain func()))
	// Leads is [commit.Options.Leads].
	Leads() bool
	// Refusal is [commit.Options.Refusal].
	Refusal() error
	// Folder returns the folder for readers, who go on at a peer where it is damaged or incomplete.
	Folder() *journal.Folder
	// Run follows Folder, and begins the node's work.
	Run(Journal[Request, Result])

	// Submit has the leader apply a request.
	Submit(context.Context, Request) (Answer[Result], error)
	// ChangeCursor has the leader commit a change, and reports whether a swap found what it expected.
	ChangeCursor(context.Context, cursor.Change) (done bool, _ error)

	// CatchUp returns once the machine has every input that was committed before the call.
	CatchUp(context.Context) error
	// Applied returns the end of what is committed and in the machine, and Cursors the cursors at that point.
	Applied() snapshot.Point
	Cursors() []cursor.Cursor
	// Flush returns once the folder has those too, and so its readers do.
	Flush(context.Context) error

	// Peers returns the folders of all other members by their names, for as long as the context lasts.
	Peers(context.Context) (map[string]*journal.Folder, error)
	// AwaitPruned returns once every member and the bucket have followed this node's prune.
	AwaitPruned(context.Context) error
}

// A Journal is the parts of an open journal that its node works with.
type Journal[Request, Result any] struct {
	Sequencer  *commit.Sequencer
	Background *tiering.Background
	// Submit applies a request here, or gives [commit.ErrNotLeader]. Validate only checks one.
	Submit   func(context.Context, Request) (Answer[Result], error)
	Validate func(Request) error
}

// An Answer is the results of a request. After is the position after them, unless it had a key.
type Answer[Result any] struct {
	Results []Result
	After   commit.Position
}

// A Choice is embedded in a journal's public options, under an unexported name.
type Choice[Request, Result any] struct{ node Node[Request, Result] }

func (c *Choice[Request, Result]) linkChoice() *Choice[Request, Result] { return c }

type chooser[Options, Request, Result any] interface {
	*Options
	linkChoice() *Choice[Request, Result]
}

// With returns opts changed to open a journal as a node.
func With[Options, Request, Result any, P chooser[Options, Request, Result]](opts Options, node Node[Request, Result]) Options {
	P(&opts).linkChoice().node = node
	return opts
}

// Of returns what [With] has set, or nil.
func Of[Request, Result any](c Choice[Request, Result]) Node[Request, Result] { return c.node }

type staleKey struct{}

// AllowStale returns a context whose reads take what this node has, and do not ask the leader. It is for
// work that goes on to follow the journal, and has to begin even while there is no majority.
func AllowStale(ctx context.Context) context.Context { return context.WithValue(ctx, staleKey{}, true) }

// AllowsStale reports whether a context comes from [AllowStale].
func AllowsStale(ctx context.Context) bool { return ctx.Value(staleKey{}) != nil }
