package cluster

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/commit"
	"github.com/daybook/daybook/internal/cursor"
	"github.com/daybook/daybook/internal/heal"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/link"
	"github.com/daybook/daybook/internal/peer"
	"github.com/daybook/daybook/internal/quorum"
	"github.com/daybook/daybook/internal/retry"
	"github.com/daybook/daybook/internal/snapshot"
	"github.com/daybook/daybook/internal/tiering"
)

const (
	// pollEvery is how often a node asks its peers how they are, and catalogsEvery how often a follower asks
	// what is in the bucket.
	pollEvery     = 500 * time.Millisecond
	catalogsEvery = time.Second
	// linger is how long a node that has handed over still answers, while its peers learn of that.
	linger = 100 * time.Millisecond
)

// A node is the [link.Node] of one journal.
type node struct {
	dir    string
	def    daybook.Definition
	opts   daybook.Options
	config Config
	logger *slog.Logger
	trimAt int64

	// life ends when the node hangs up, and workers are the goroutines that end with it.
	life    context.Context
	end     context.CancelFunc
	workers sync.WaitGroup
	network peer.Network
	peers   *directory
	// self is the part of this node's hello that seldom changes.
	self atomic.Pointer[hello]

	// These are set during the start. Other goroutines may use them once running is closed.
	running chan struct{}
	site    journal.Site
	// isNew says that the folder has become a member during this start.
	isNew bool
	// aheadSince is since when a folder that wants to join has had more inputs than the leader.
	aheadSince time.Time
	membership journal.Membership
	folder     *journal.Folder
	store      *quorum.Store
	healer     *heal.Healer
	journal    link.Journal[daybook.Request, daybook.Result]

	reign atomic.Pointer[reign]
	// elections counts the terms whose leader it has learned of, and electedIn is the last of them.
	elections, electedIn atomic.Uint64
	// pruned is the last input that has been pruned here.
	pruned atomic.Uint64
	// calls counts the inputs under way. None begins once closing is set.
	calls   atomic.Int64
	closing atomic.Bool
	// handing is held during a handover. A node that is retiring stands for no election.
	handing  chan struct{}
	retiring atomic.Bool
	// handedOver is when the last handover ended.
	handedOver atomic.Pointer[time.Time]
	// refusal is set while it takes nodes with nearly full disks to make a majority.
	refusal atomic.Pointer[error]
}

func newNode(dir string, def daybook.Definition, opts daybook.Options, config Config) *node {
	n := &node{dir: dir, def: def, opts: opts, config: config, logger: opts.Logger, running: make(chan struct{}), handing: make(chan struct{}, 1)}
	n.life, n.end = context.WithCancel(context.Background())
	n.network, n.trimAt = peer.Of(config)
	if n.trimAt = cmp.Or(n.trimAt, trimAt); n.network == nil {
		n.network = peer.TCP{TLS: config.TLS, Current: config.CurrentTLS}
	}
	n.peers = newDirectory(n.life, n.network, config)
	return n
}

func (n *node) isRunning() bool {
	select {
	case <-n.running:
		return true
	default:
		return false
	}
}

// Store implements [link.Node].
func (n *node) Store(started tiering.Started) (commit.Store, func(drain func())) {
	n.folder, n.store = started.Folder, quorum.New(started.Disk, started.Folder.Cursors, n.logger)
	return n.store, n.close
}

// Folder implements [link.Node].
func (n *node) Folder() *journal.Folder {
	n.healer = heal.New(n.folder, func(ctx context.Context) (folders []*journal.Folder) {
		for _, source := range n.sources(ctx) {
			folders = append(folders, source.Folder)
		}
		return folders
	}, n.logger)
	return n.healer.Folder()
}

// Run implements [link.Node].
func (n *node) Run(j link.Journal[daybook.Request, daybook.Result]) {
	n.journal = j
	n.beginReign(nil)
	close(n.running)
	n.vital(func(ctx context.Context) error {
		return n.store.Apply(ctx, quorum.Sides{Sequencer: j.Sequencer, Admit: j.Background.Admit, Sources: n.sources})
	})
	n.vital(n.takePart)
	n.workers.Go(func() { n.healer.Run(n.life) })
	n.workers.Go(func() { n.whileLeading(n.life, n.keepBucket) })
	lost := map[string]bool{}
	n.every(pollEvery, func(ctx context.Context) { n.watchPeers(ctx, lost) })
	n.every(pollEvery, n.watchRoom)
	n.every(pollEvery, n.meetDemands)
	n.every(catalogsEvery, n.followCatalogs)
	n.every(pollEvery, n.followPrunes)
	n.workers.Go(func() { n.healer.ShareSnapshots(n.life) })
	// A node that has stopped closes its connections, which is how its peers learn of it soonest.
	n.workers.Go(func() {
		select {
		case <-j.Sequencer.Done():
			n.end()
		case <-n.life.Done():
		}
	})
}

// watchPeers asks the peers how they are. It logs each outage once, and keeps in lost those that last.
func (n *node) watchPeers(ctx context.Context, lost map[string]bool) {
	n.peers.pollAll(ctx)
	for _, name := range n.peers.others() {
		c := n.peers.contact(name)
		switch {
		case c.lost() && !lost[name]:
			n.logger.Warn("cannot reach a peer", "peer", name, "error", c.err)
		case !c.lost() && lost[name]:
			n.logger.Info("a peer answers again", "peer", name)
		}
		lost[name] = c.lost()
	}
}

// vital runs work without which the node cannot go on.
func (n *node) vital(work func(context.Context) error) {
	n.workers.Go(func() {
		defer n.end()
		if err := work(n.life); err != nil && n.life.Err() == nil && !errors.Is(err, commit.ErrStopped) {
			_ = n.journal.Sequencer.Fail(err) // it is what every caller gets from now on
		}
	})
}

func (n *node) every(pause time.Duration, work func(context.Context)) {
	n.workers.Go(func() {
		for retry.Sleep(n.life, pause) == nil {
			work(n.life)
		}
	})
}

// Leads implements [link.Node].
func (n *node) Leads() bool { return n.store.Leads() }

// Applied implements [link.Node].
func (n *node) Applied() snapshot.Point { return n.store.Applied() }

// Cursors implements [link.Node].
func (n *node) Cursors() []cursor.Cursor { return n.store.Cursors() }

// Flush implements [link.Node].
func (n *node) Flush(ctx context.Context) error { return n.store.Flush(ctx) }

// within returns a context that ends with ctx or with span.
func within(ctx, span context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(span, func() { cancel(context.Cause(span)) })
	return ctx, func() { stop(); cancel(nil) }
}

func (n *node) whileLeading(ctx context.Context, work func(context.Context)) {
	ctx, cancel := within(ctx, n.life)
	defer cancel()
	for {
		spell, err := n.store.AwaitSpell(ctx)
		if err != nil {
			return
		}
		leading, cancel := within(ctx, spell)
		if n.store.Flush(leading) == nil {
			work(leading)
		}
		<-leading.Done()
		cancel()
	}
}

func (n *node) keepBucket(leading context.Context) {
	n.journal.Background.Lead(leading, tiering.Leadership{Written: n.store.Written, Confirm: func(ctx context.Context) error {
		before := n.reign.Load()
		if err := n.CatchUp(ctx); err != nil {
			return err
		}
		if before.over.Err() != nil || !before.view.Leads() {
			return commit.ErrNotLeader
		}
		return nil
	}})
}

func (n *node) followCatalogs(ctx context.Context) {
	r := n.reign.Load()
	leader := n.leaderOf(r)
	if leader == "" || leader == n.config.Name {
		return
	}
	// It holds the catalogs, which this node needs at once if it is the next to lead.
	ctx, cancel := within(ctx, r.over)
	defer cancel()
	if err := n.journal.Background.FollowCatalogs(ctx, journal.At(n.siteOf(ctx, leader), n.folder.ID)); err != nil {
		n.logger.Debug("cannot learn from the leader what the bucket has", "error", err)
	}
}

// close runs at the start of the journal's Close.
func (n *node) close(drain func()) {
	ctx, cancel := context.WithTimeout(n.life, 30*time.Second)
	defer cancel()
	if err := n.retire(ctx); err != nil && ctx.Err() == nil {
		n.logger.Info("stopping without a handover", "reason", err)
	}
	n.closing.Store(true)
	for began := time.Now(); n.calls.Load() > 0 && time.Since(began) < patience && ctx.Err() == nil; {
		_ = retry.Sleep(ctx, time.Millisecond)
	}
	if at := n.handedOver.Load(); at != nil {
		_ = retry.Sleep(ctx, linger-time.Since(*at))
	}
	n.store.Pause()
	_ = n.journal.Sequencer.Settle(ctx) // a group that is still in flight gets an unknown outcome
	n.hangUp()
	drain()
}

// hangUp ends all of the node's own work.
func (n *node) hangUp() {
	n.end()
	n.workers.Wait()
	n.peers.wait()
}
