package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/cryptotest"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/cluster"
	"github.com/daybook/daybook/internal/peer/simnet"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/tests/sweep"
	"github.com/daybook/daybook/internal/vfs/simfs"
)

// A world is a cluster's hosts and their network, with a record of all that its clients have been told.
type world struct {
	*testing.T
	seed    uint64
	began   time.Time
	network *simnet.Network
	history *history
	log     fixture.Log

	// These may be changed until a node starts.
	opts      daybook.Options
	trimAt    int64
	syncTakes time.Duration
	bucket    *fixture.Bucket
	// ended is told why a node has ended, unless it was killed.
	ended func(*host, error)

	processes sync.WaitGroup
	ids       atomic.Uint64

	mu sync.Mutex
	// hosts has those that have been removed too.
	hosts, members []*host
}

// inWorld runs a test with some hosts, of which none has been started. It prints their logs if the test fails.
func inWorld(t *testing.T, hosts int, test func(*world)) {
	t.Helper()
	inSeededWorld(t, sweep.Seed(), hosts, test)
}

func inSeededWorld(t *testing.T, seed uint64, hosts int, test func(*world)) {
	t.Helper()
	// A goroutine that waits for a mutex stops the simulated clock, and a soak has no timeout.
	defer time.AfterFunc(5*time.Minute, func() {
		debug.SetTraceback("all")
		panic(fmt.Sprintf("%s hangs with DAYBOOK_TEST_SEED=%d", t.Name(), seed))
	}).Stop()
	cryptotest.SetGlobalRandom(t, seed) // ids, and Raft's timeouts
	fixture.InBubble(t, func(t *testing.T) {
		w := &world{
			T: t, seed: seed, began: time.Now(), network: simnet.New(seed), history: newHistory(),
			opts:   daybook.Options{SegmentSize: 4 << 10, SnapshotEvery: 100, SnapshotInterval: -1, KeepSnapshots: 2, KeyWindow: 1 << 14},
			trimAt: 8 << 10, syncTakes: time.Millisecond, ended: func(*host, error) {},
		}
		for range hosts {
			w.addHost()
		}
		for _, h := range w.hosts {
			h.peers = w.peers()
		}
		defer w.end()
		test(w)
	})
}

func (w *world) end() {
	if w.Failed() {
		w.logf("the test has failed")
		w.Log("\n" + w.log.String())
	}
	for _, h := range w.hosts {
		h.kill()
	}
	w.processes.Wait()
	time.Sleep(time.Minute) // for work that a Close has left behind
}

// wantCleanEnd is for [world.ended].
func (w *world) wantCleanEnd(h *host, err error) {
	if err != nil {
		w.Errorf("%s has stopped: %v", h.name, err)
	}
}

// inBackground gives do's result once there is one.
func (w *world) inBackground(do func() error) <-chan error {
	result := make(chan error, 1)
	w.processes.Go(func() { result <- do() })
	return result
}

func (w *world) useBucket() {
	w.bucket = fixture.NewBucket()
	w.opts.Remote = w.bucket.Remote()
}

func (w *world) logf(format string, args ...any) {
	fmt.Fprintf(&w.log, "%.4f -- %s\n", time.Since(w.began).Seconds(), fmt.Sprintf(format, args...))
}

type writeFunc func([]byte) (int, error)

func (f writeFunc) Write(p []byte) (int, error) { return f(p) }

func (w *world) logger(name string, p *process) *slog.Logger {
	out := writeFunc(func(line []byte) (int, error) {
		if !isClosed(p.killed) {
			fmt.Fprintf(&w.log, "%.4f %s  %s", time.Since(w.began).Seconds(), name, line)
		}
		return len(line), nil
	})
	return slog.New(slog.NewTextHandler(out, &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey {
			return slog.Attr{}
		}
		return a
	}}))
}

// addHost names them a, b, c and so on.
func (w *world) addHost() {
	w.mu.Lock()
	h := &host{world: w, name: string(rune('a' + len(w.hosts))), disk: simfs.New(w.seed + uint64(len(w.hosts)))}
	w.hosts, w.members = append(w.hosts, h), append(w.members, h)
	w.mu.Unlock()
	peers := w.peers()
	h.mu.Lock()
	defer h.mu.Unlock()
	h.peers = peers
}

func (w *world) dropMember(h *host) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.members = without(w.members, h)
}

func without(all []*host, some ...*host) []*host {
	return slices.DeleteFunc(slices.Clone(all), func(h *host) bool { return slices.Contains(some, h) })
}

// all returns the members.
func (w *world) all() []*host {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.members)
}

func (h *host) address() string { return h.name + ":1" }

func (w *world) peers() map[string]string {
	peers := map[string]string{}
	for _, h := range w.all() {
		peers[h.name] = h.address()
	}
	return peers
}

// separate blocks what some hosts send to others.
func (w *world) separate(from, to []*host, how simnet.Block) {
	for _, a := range from {
		for _, b := range to {
			w.network.SetLink(a.name, b.name, how)
		}
	}
}

// isolate cuts some hosts off from the rest, both ways.
func (w *world) isolate(some ...*host) {
	rest := without(w.all(), some...)
	w.separate(some, rest, simnet.Drop)
	w.separate(rest, some, simnet.Drop)
}

// patience is how long a cluster may take to recover by itself.
const patience = 90 * time.Second

// persist returns the last error, unless try succeeds in time.
func persist(ctx context.Context, try func() error) error {
	deadline := time.Now().Add(patience)
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		if err := try(); err == nil || time.Now().After(deadline) || ctx.Err() != nil {
			return err
		}
		time.Sleep(pause)
	}
}

func (w *world) eventually(what string, try func() error) {
	w.Helper()
	if err := persist(w.Context(), try); err != nil {
		w.Fatalf("gave up waiting until %s: %v", what, err)
	}
}

var errDown = errors.New("it is not open")

// call gives a node some seconds for a call.
func (h *host) call(do func(context.Context, *cluster.Node) error) error {
	n := h.node()
	if n == nil {
		return fmt.Errorf("%s: %w", h.name, errDown)
	}
	ctx, cancel := context.WithTimeout(context.Background(), 8*time.Second)
	defer cancel()
	if err := do(ctx, n); err != nil {
		return fmt.Errorf("%s: %w", h.name, err)
	}
	return nil
}

// checkVoting gives an error unless the node is up to date, and knows that some hosts vote.
func (h *host) checkVoting(voters []*host) error {
	return h.call(func(ctx context.Context, n *cluster.Node) error {
		if _, err := n.Sync(ctx); err != nil {
			return err
		}
		members := n.Status(ctx).Members
		for _, v := range voters {
			if !slices.ContainsFunc(members, func(m cluster.Member) bool { return m.Name == v.name && m.Role != cluster.Learner }) {
				return fmt.Errorf("%s does not vote", v.name)
			}
		}
		return nil
	})
}

// roles returns those that the node knows of, by name.
func (h *host) roles() map[string]cluster.Role {
	roles := map[string]cluster.Role{}
	for _, m := range h.node().Status(context.Background()).Members {
		roles[m.Name] = m.Role
	}
	return roles
}

// leaderAmong waits until some hosts vote and agree on one of them as their leader.
func (w *world) leaderAmong(some ...*host) (leader *host, followers []*host) {
	w.Helper()
	w.eventually("there is a leader", func() error {
		for _, h := range some {
			if err := h.checkVoting(some); err != nil {
				return err
			}
		}
		if leader = leaderOf(some); leader == nil {
			return errors.New("none of them leads")
		}
		return nil
	})
	return leader, without(some, leader)
}

// leaderOf returns the host that claims the lead in the newest term, if any. It takes no time.
func leaderOf(some []*host) (leader *host) {
	expired, cancel := context.WithCancel(context.Background())
	cancel()
	var term uint64
	for _, h := range some {
		if n := h.node(); n != nil {
			if s := n.Status(expired); s.Leader == h.name && s.Term > term {
				leader, term = h, s.Term
			}
		}
	}
	return leader
}

func start(some ...*host) {
	for _, h := range some {
		h.start()
	}
}

// startAll returns once every member votes.
func (w *world) startAll() (leader *host, followers []*host) {
	w.Helper()
	start(w.all()...)
	return w.leaderAmong(w.all()...)
}

// write has a node take some inputs, ten to a call, and waits for a leader if need be.
func (w *world) write(h *host, inputs int) {
	w.Helper()
	for ; inputs > 0; inputs -= 10 {
		r := w.newRequest(min(inputs, 10), true, 0)
		w.eventually(h.name+" takes inputs", func() error { return w.submit(h, r) })
	}
}

// finish starts every member, and fails the test unless [world.audit] passes.
func (w *world) finish() {
	w.Helper()
	w.network.OpenLinks()
	w.network.Filter(nil)
	start(w.all()...)
	must.Succeed(w, w.audit())
}
