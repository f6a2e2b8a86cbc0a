package cluster_test

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/cluster"
	"github.com/daybook/daybook/internal/peer"
	"github.com/daybook/daybook/internal/peer/simnet"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A trio is the nodes a, b and c of a chain, with small segments and a Raft log that is soon trimmed. Its
// folders are real, and its network and clock are simulated. Faults are for internal/tests/cluster.
type trio struct {
	t       *testing.T
	root    string
	network *simnet.Network
	def     daybook.Definition
	opts    daybook.Options
	peers   map[string]string
	nodes   map[string]*cluster.Node
	log     fixture.Log
}

var abc = []string{"a", "b", "c"}

func newTrio(t *testing.T) *trio {
	c := &trio{t: t, root: t.TempDir(), network: simnet.New(1), def: fixture.ChainDef, opts: fixture.SmallOptions(), nodes: map[string]*cluster.Node{}}
	c.peers = map[string]string{"a": "a:1", "b": "b:1", "c": "c:1"}
	t.Cleanup(func() {
		var closing sync.WaitGroup
		for _, n := range c.nodes {
			closing.Go(func() { n.Close() })
		}
		closing.Wait()
	})
	return c
}

func (c *trio) dir(name string) string { return filepath.Join(c.root, name) }

func (c *trio) open(ctx context.Context, name string) (*cluster.Node, error) {
	opts := c.opts
	opts.Logger = slog.New(slog.NewTextHandler(io.MultiWriter(c.t.Output(), &c.log), nil)).With("node", name)
	return cluster.Open(ctx, c.dir(name), c.def, opts, peer.With(cluster.Config{Name: name, Peers: c.peers}, c.network.Attach(name), 16<<10))
}

func (c *trio) start(names ...string) *trio {
	c.t.Helper()
	nodes, errs := make([]*cluster.Node, len(names)), make([]error, len(names))
	var opening sync.WaitGroup
	for i, name := range names {
		opening.Go(func() { nodes[i], errs[i] = c.open(c.t.Context(), name) })
	}
	opening.Wait()
	for i, name := range names {
		if nodes[i] != nil {
			c.nodes[name] = nodes[i]
		}
	}
	must.Succeed(c.t, errors.Join(errs...))
	return c
}

func (c *trio) stop(names ...string) {
	c.t.Helper()
	for _, name := range names {
		must.Succeed(c.t, c.nodes[name].Close())
		delete(c.nodes, name)
	}
}

func (c *trio) wipe(name string) { must.Do(os.RemoveAll(c.dir(name))) }

// roles waits until every running node is a voter, and returns the leader and the others.
func (c *trio) roles() (leader string, followers []string) {
	c.t.Helper()
	must.Eventually(c.t, "all nodes vote and one leads", func() bool {
		leader, followers = "", nil
		for name, n := range c.nodes {
			if _, err := n.Sync(c.t.Context()); err != nil {
				return false
			}
			for _, m := range n.Status(c.t.Context()).Members {
				switch {
				case m.Name != name:
				case m.Role == cluster.Leader:
					leader = name
				case m.Role == cluster.Follower:
					followers = append(followers, name)
				}
			}
		}
		return leader != "" && len(followers) == len(c.nodes)-1
	})
	return leader, followers
}

// submitThrough has a node submit the usual inputs up to a seq.
func (c *trio) submitThrough(name string, last uint64) {
	c.t.Helper()
	n := c.nodes[name]
	for seq := must.Get(n.Sync(c.t.Context())).Input + 1; seq <= last; {
		r := daybook.Request{Key: string(fixture.NthInput(seq))}
		for ; seq <= last && len(r.Inputs) < 7; seq++ {
			r.Inputs = append(r.Inputs, daybook.Input{Data: fixture.NthInput(seq)})
		}
		must.Get(n.SubmitRequest(c.t.Context(), r))
	}
}

// wantSame checks that every running node has the usual inputs up to a seq, in the same segments.
func (c *trio) wantSame(last uint64) {
	c.t.Helper()
	var first map[string]string
	for name, n := range c.nodes {
		must.Get(n.Sync(c.t.Context()))
		must.Eventually(c.t, name+" has all history", func() bool {
			time.Sleep(100 * time.Millisecond)
			report, err := n.Reader().Verify(c.t.Context(), daybook.VerifyOptions{})
			return err == nil && report.OK
		})
		fixture.WantWhole(c.t, fixture.ReaderOf(c.dir(name)), last)
		sealed := map[string]string{}
		for _, pattern := range []string{"input-*.log", "events-*.log"} {
			files := fixture.Glob(c.dir(name), pattern)
			for _, file := range files[:len(files)-1] {
				if data, err := os.ReadFile(file); err == nil {
					sealed[filepath.Base(file)] = string(data)
				}
			}
		}
		if first == nil {
			first = sealed
		}
		for file, data := range sealed {
			if other, both := first[file]; both && other != data {
				c.t.Fatalf("%s differs on %s", file, name)
			}
		}
	}
}
