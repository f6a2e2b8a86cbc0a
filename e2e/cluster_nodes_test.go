package e2e

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
)

// A trio is three nodes of one journal, which reach each other through the test's relays.
type trio struct {
	t       *testing.T
	nodes   []*node
	network *peerNetwork
}

// A node has the same flags at every start.
type node struct {
	journal
	name    string
	flags   []string
	service *service
	// drained keeps new requests of a load away, as a load balancer does after /readyz has failed.
	drained atomic.Bool
}

// newTrio starts nothing. Segments are small, so that many are sealed, archived and fetched.
func newTrio(t *testing.T, env []string, flags ...string) *trio {
	t.Helper()
	c := &trio{t: t, network: newPeerNetwork(t)}
	listens := map[string]string{}
	for _, name := range []string{"a", "b", "c"} {
		c.nodes = append(c.nodes, &node{journal: newJournal(t, env...), name: name})
		listens[name] = loopback(freePort(t))
	}
	for _, n := range c.nodes {
		var peers []string
		for name, address := range listens {
			if name != n.name {
				address = c.network.route(n.name, name, address)
			}
			peers = append(peers, name+"="+address)
		}
		n.flags = slices.Concat([]string{
			"--node", n.name, "--peers", strings.Join(peers, ","), "--segment-size", "128KiB", "--snapshot-every", "3000", "--keep-snapshots", "2",
		}, flags)
	}
	return c
}

// launch returns once the node listens, which is before it is ready.
func (n *node) launch() {
	n.t.Helper()
	n.service = n.serve(n.flags...)
}

func (n *node) url(path string) string { return "http://" + n.addr + path }

func (n *node) ready() error {
	_, err := request(http.MethodGet, n.url("/readyz"), nil)
	return err
}

func (n *node) awaitUnready() {
	n.t.Helper()
	await(n.t, n.name+" to fail /readyz", func() error {
		if n.ready() == nil {
			return errors.New("it is ready")
		}
		return nil
	})
}

// wipe kills a node, and deletes its folder.
func (n *node) wipe() {
	n.t.Helper()
	n.service.kill()
	must(n.t, os.RemoveAll(n.dir))
}

// These types are written from the manual, like status.
type (
	clusterStatus struct {
		Node, Leader string
		Members      []memberStatus
		History      struct{ Missing, Damaged, Fetched uint64 }
	}
	memberStatus struct {
		Name, Role string
		InputSeq   uint64 `json:"input_seq"`
		Up         bool
	}
)

func (n *node) clusterStatus() (status clusterStatus, _ error) {
	answer, err := request(http.MethodGet, n.url("/v1/cluster"), nil)
	if err == nil {
		err = json.Unmarshal(answer, &status)
	}
	return status, err
}

// launch returns the leader of the cluster that the three have formed.
func (c *trio) launch() *node {
	c.t.Helper()
	for _, n := range c.nodes {
		n.launch()
	}
	return c.awaitWhole()
}

func (c *trio) others(but *node) []*node {
	return slices.DeleteFunc(slices.Clone(c.nodes), func(n *node) bool { return n == but })
}

// awaitWhole returns the leader, once every node is ready, has all history, and sees three voters under that leader.
func (c *trio) awaitWhole() (leader *node) {
	c.t.Helper()
	await(c.t, "three voters under one leader", func() error {
		leaders := map[string]bool{}
		for _, n := range c.nodes {
			if !n.service.running() {
				c.t.Fatalf("node %s has ended with %v", n.name, n.service.cmd.ProcessState)
			}
			status, err := n.clusterStatus()
			if err := errors.Join(err, n.ready()); err != nil {
				return err
			}
			absent := slices.ContainsFunc(status.Members, func(m memberStatus) bool { return !m.Up || m.Role == "learner" })
			if absent || len(status.Members) != len(c.nodes) || status.Leader == "" || status.History.Missing > 0 {
				return fmt.Errorf("the status is %+v", status)
			}
			if leaders[status.Leader] = true; status.Leader == n.name {
				leader = n
			}
		}
		if len(leaders) != 1 {
			return fmt.Errorf("the nodes follow %v", leaders)
		}
		return nil
	})
	return leader
}

// stop waits until every folder has every input, and then stops all nodes at once.
func (c *trio) stop() {
	c.t.Helper()
	last := c.awaitWhole().service.status()
	for _, n := range c.nodes {
		n.service.await(n.name+" to write the last input", func() error {
			if seq := n.status().Input.LastSeq; seq < last.Input.LastSeq {
				return fmt.Errorf("its folder has %d of %d", seq, last.Input.LastSeq)
			}
			return nil
		})
	}
	for _, n := range c.nodes {
		n.service.signal(syscall.SIGTERM)
	}
	for _, n := range c.nodes {
		n.service.wait(0)
	}
}

// wantSameFolders checks the stopped nodes, and returns what the replay check gives for each.
func (c *trio) wantSameFolders() checkReport {
	c.t.Helper()
	first := c.nodes[0]
	report, sealed := first.sound(), first.sealedSegments()
	if len(sealed) < 6 {
		c.t.Fatalf("only %d segments are sealed, which is too few to compare", len(sealed))
	}
	for _, n := range c.others(first) {
		if got := n.sound(); got != report {
			c.t.Errorf("the check of %s gives %+v, and that of %s %+v", n.name, got, first.name, report)
		}
		if got := n.sealedSegments(); !maps.Equal(got, sealed) {
			c.t.Errorf("the sealed segments of %s are %v, and those of %s %v", n.name, got, first.name, sealed)
		}
	}
	c.t.Logf("all nodes have the same %d sealed segments, and %d inputs whose check gives %s", len(sealed), report.Inputs, report.SHA256)
	return report
}

// sealedSegments hashes each segment but the last of its log. Each node archives by itself, so an archive counts as
// the bytes that it was made of.
func (n *node) sealedSegments() map[string]string {
	n.t.Helper()
	now, sums := n.status(), map[string]string{}
	for log, segments := range map[string][]segmentStatus{"input": now.Input.Segments, "events": now.Events.Segments} {
		for _, s := range segments[:len(segments)-1] {
			content, err := os.ReadFile(filepath.Join(n.dir, s.File))
			must(n.t, err)
			if s.Where == "archive" {
				unzipped, err := gzip.NewReader(bytes.NewReader(content))
				must(n.t, err)
				content, err = io.ReadAll(unzipped)
				must(n.t, err)
			}
			sums[fmt.Sprint(log, " ", s.FirstSeq)] = fmt.Sprintf("%.8x", sha256.Sum256(content))
		}
	}
	return sums
}
