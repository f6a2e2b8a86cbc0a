package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/cluster"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/tests/sweep"
)

// A trio is the processes a, b and c, which speak TLS with each other.
type trio struct {
	t           *testing.T
	root, peers string
	flags       []string
	nodes       map[string]*service
}

var trioNames = []string{"a", "b", "c"}

// nextPort lies below the ports that the kernel hands out, so no other socket takes one while its node is down.
var nextPort atomic.Int32

func freeAddress() string {
	for {
		address := fmt.Sprint("127.0.0.1:", 10_000+os.Getpid()%200*100+int(nextPort.Add(1)))
		if l, err := net.Listen("tcp", address); err == nil {
			l.Close()
			return address
		}
	}
}

func newTrio(t *testing.T, flags ...string) *trio {
	sweep.OnlyInFull(t)
	c := &trio{t: t, root: t.TempDir(), flags: flags, nodes: map[string]*service{}}
	c.peers = fmt.Sprintf("a=%s,b=%s,c=%s", freeAddress(), freeAddress(), freeAddress())
	c.certify()
	return c
}

func (c *trio) certify() {
	start(c.t, nil, "cluster", "certs", "--out", filepath.Join(c.root, "certs"), "a=127.0.0.1", "b=127.0.0.1", "c=127.0.0.1", "d=127.0.0.1").finish(0)
}

func (c *trio) folder(name string) journal { return journal{c.t, filepath.Join(c.root, name)} }

func (c *trio) args(name string) []string {
	file := func(base string) string { return filepath.Join(c.root, "certs", name, base) }
	return append([]string{
		"--node", name, "--peers", c.peers, "--peer-cert", file("cert.pem"), "--peer-key", file("key.pem"), "--peer-ca", file("ca.pem"),
		"--segment-size", "64KiB", "--drain", "100ms",
	}, c.flags...)
}

func (c *trio) launch(name string, args ...string) *service {
	c.nodes[name] = c.folder(name).serve(nil, append(c.args(name), args...)...)
	return c.nodes[name]
}

func (c *trio) start(names ...string) *trio {
	for _, name := range names {
		c.launch(name)
	}
	for _, name := range names {
		c.nodes[name].awaitReadyz(http.StatusOK)
	}
	return c
}

func (s *service) awaitReadyz(want int) {
	s.t.Helper()
	s.until(fmt.Sprint("readyz gives ", want), func() bool {
		status, _ := s.try("GET", "/readyz", "")
		return status == want
	})
}

// settled waits until a node knows of a leader, and of so many voters that are up.
func (s *service) settled(voters int) (status cluster.Status) {
	s.t.Helper()
	s.until("the cluster has settled", func() bool {
		status = cluster.Status{}
		must.Succeed(s.t, json.Unmarshal([]byte(s.ask("GET", "/v1/cluster", "")), &status))
		up := slices.DeleteFunc(slices.Clone(status.Members), func(m cluster.Member) bool { return !m.Up || m.Role == cluster.Learner })
		return status.Leader != "" && len(up) == voters
	})
	return status
}

// call runs a command against a node, and wants an exit status.
func (s *service) call(status int, args ...string) (stdout, stderr string) {
	s.t.Helper()
	p := start(s.t, nil, append(args, "--url", s.url)...)
	return p.finish(status), p.stderr.String()
}

func wantText(t *testing.T, got string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(got, text) {
			t.Errorf("%q lacks %q", got, text)
		}
	}
}

func TestANodeAnswersAndStopsWhileItWaitsForItsPeers(t *testing.T) {
	a := newTrio(t).launch("a")
	a.ask("GET", "/healthz", "")
	a.until("readyz says why it fails", func() bool {
		status, answer := a.try("GET", "/readyz", "")
		return status == http.StatusServiceUnavailable && strings.Contains(answer, "b is not")
	})
	_, stderr := a.call(1, "cluster", "status")
	wantText(t, stderr, "waiting for all peers")
	a.stop()
	_, stderr = a.call(1, "cluster", "status")
	wantText(t, stderr, "no answer from", "--url")
}

func TestADrainingNodeHasHandedOverAndStillServes(t *testing.T) {
	c := newTrio(t, "--drain", "1h").start(trioNames...)
	name := c.nodes["a"].settled(3).Leader
	leader := c.nodes[name]
	leader.settled(3)
	leader.signal(syscall.SIGTERM)
	leader.awaitReadyz(http.StatusServiceUnavailable)
	if now := leader.settled(3).Leader; now == name {
		t.Errorf("%s fails readyz, and still leads", name)
	}
	leader.submit(listX)
	wantText(t, leader.ask("GET", "/v1/symbols", ""), `"X"`)
}

// No order has a key and none is sent twice, so any failure after a connection was made would show.
func TestRollingRestartFailsNoRequest(t *testing.T) {
	c := newTrio(t)
	var urls []string
	for _, name := range trioNames {
		urls = append(urls, c.launch(name, "--listen", freeAddress()).url)
	}
	c.nodes["a"].awaitReadyz(http.StatusOK)
	c.nodes["b"].awaitReadyz(http.StatusOK)
	c.nodes["c"].awaitReadyz(http.StatusOK)
	c.nodes["a"].submit(listX)

	var ids, answered atomic.Uint64
	var done atomic.Bool
	var clients sync.WaitGroup
	finish := func() { done.Store(true); clients.Wait() }
	defer finish()
	for i := range 6 {
		clients.Go(func() {
			web := &http.Client{Transport: &http.Transport{}}
			defer web.CloseIdleConnections()
			for at := i; !done.Load(); {
				resp, err := web.Post(urls[at%3]+"/v1/commands", "", strings.NewReader(bid(ids.Add(1))))
				if errors.Is(err, syscall.ECONNREFUSED) {
					at++
					continue
				} else if err != nil {
					t.Error(err)
					return
				}
				var body bytes.Buffer
				_, err = body.ReadFrom(resp.Body)
				resp.Body.Close()
				switch {
				case err == nil && resp.StatusCode == http.StatusOK:
					answered.Add(1)
				case strings.Contains(body.String(), `"code":"starting"`): // a balancer would not have sent it there yet
					at++
				default:
					t.Errorf("%s %s %v", resp.Status, &body, err)
					return
				}
			}
		})
	}
	for i, name := range trioNames {
		before := answered.Load()
		node := c.nodes[name]
		node.settled(3)
		node.call(0, "cluster", "transfer", name)
		node.until("orders are answered", func() bool { return t.Failed() || answered.Load() > before+50 })
		node.stop()
		node.wantStderr("handed over the lead")
		c.launch(name, "--listen", strings.TrimPrefix(urls[i], "http://")).awaitReadyz(http.StatusOK)
	}
	finish()
	c.nodes["a"].ask("GET", "/v1/events?limit=1", "")
	must.Equal(t, "the number of inputs", c.nodes["a"].status().Input.LastSeq, 1+answered.Load())
}

func TestOperatorsChangeMembersAndCursors(t *testing.T) {
	c := newTrio(t).start(trioNames...)
	a := c.nodes["a"]
	a.settled(3)
	a.submit(listX, bid(1))
	out, _ := a.call(0, "cluster", "transfer", "b")
	wantText(t, out, "leader     b", "follower")
	wantText(t, c.nodes["b"].ask("GET", "/metrics", ""), "daybook_cluster_leader 1\n", `daybook_cluster_member_up{member="c"} 1`)
	_, stderr := a.call(2, "cluster", "transfer", "x")
	wantText(t, stderr, `no member named "x"`)
	a.call(2, "cluster", "add", "d", "nowhere")

	wantText(t, c.folder("a").run("status"), "node       a")
	refused := c.folder("a").start("cursor", "set", "billing", "1")
	refused.finish(1)
	refused.wantStderr("cursor set|drop --url")
	a.call(0, "cursor", "set", "billing", "1")
	a.call(2, "cursor", "set", "billing", "99")
	out, _ = c.nodes["c"].call(0, "cursor", "drop", "billing")
	wantText(t, out, "Dropped the cursor billing")
	a.call(2, "cursor", "drop", "billing")

	// The nodes that run take a new authority at SIGHUP, or d could not join.
	must.Succeed(t, os.RemoveAll(filepath.Join(c.root, "certs")))
	c.certify()
	for _, node := range c.nodes {
		node.signal(syscall.SIGHUP)
	}
	address := freeAddress()
	a.call(0, "cluster", "add", "d", address)
	c.peers += ",d=" + address
	c.start("d").nodes["d"].settled(4)
	a.settled(4)
	out, _ = a.call(0, "cluster", "remove", "c", "--json")
	if strings.Contains(out, `"name":"c"`) {
		t.Errorf("after the removal: %s", out)
	}
	c.nodes["c"].finish(1)
	c.nodes["c"].wantStderr("cluster add NAME")

	running := c.folder("a").start("cluster", "leave")
	running.finish(1)
	running.wantStderr("Stop the node first")
	c.nodes["b"].kill()
	c.nodes["d"].kill()
	a.awaitReadyz(http.StatusServiceUnavailable)
	out, stderr = a.call(1, "cluster", "status")
	wantText(t, out+stderr, "leader     none", "down: ", "knows of no leader")
	a.stop()

	for _, args := range [][]string{{"serve", "--listen", "127.0.0.1:0"}, {"load", os.DevNull}, {"repair", "--apply"}} {
		p := c.folder("a").start(args...)
		p.finish(1)
		p.wantStderr("serve --node a --peers")
	}
	other := start(t, nil, c.folder("a").serveArgs(c.args("b")...)...)
	other.finish(1)
	other.wantStderr("Check --dir, --node and --peers")
	bad := filepath.Join(c.root, "a", "cursors", "bad")
	must.Do(os.MkdirAll(filepath.Dir(bad), 0o700))
	must.Do(os.WriteFile(bad, []byte("no cursor"), 0o600))
	damaged := c.folder("a").start("verify")
	damaged.finish(3)
	damaged.wantStderr("repairs itself from its peers")
	must.Do(os.Remove(bad))
	wantText(t, c.folder("a").run("cluster", "leave"), "Nothing was changed")
	must.Equal(t, "the inputs that are kept", result[cluster.LeaveReport](c.folder("a"), "cluster", "leave", "--apply").InputSeq, 2)
	alone := c.folder("a").serve(nil)
	alone.submit(bid(2))
	_, stderr = alone.call(1, "cluster", "status")
	wantText(t, stderr, "is no cluster")
	alone.stop()
}

func TestCommandsReachANodeWithATokenOverTLS(t *testing.T) {
	t.Parallel()
	certFile, keyFile, _ := selfSigned(t)
	key := start(t, nil, "key", "--operator")
	keys := writeLines(t, []string{key.finish(0)})
	s := newJournal(t).serve(nil, "--keys", keys, "--tls-cert", certFile, "--tls-key", keyFile)
	_, stderr := s.call(1, "cursor", "set", "billing", "0")
	wantText(t, stderr, "with --ca")
	_, stderr = s.call(1, "cursor", "set", "billing", "0", "--ca", certFile)
	wantText(t, stderr, "DAYBOOK_TOKEN")
	s.call(0, "cursor", "set", "billing", "0", "--ca", certFile, "--token-file", writeLines(t, []string{key.stderr.String()}))
}

func TestTheLeaderSimulatesAndPublishesAndItsSuccessorGoesOn(t *testing.T) {
	sweep.OnlyInFull(t)
	brokers := must.Get(kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "daybook.events")))
	defer brokers.Close()
	c := newTrio(t, "--kafka", brokers.ListenAddrs()[0], "--simulate", "--simulate-rate", "200").start(trioNames...)
	// advances waits until the market has gone on, and Kafka has what it did.
	advances := func(s *service) (published uint64) {
		t.Helper()
		goal := s.status().Events.LastSeq + 50
		s.until("new events are published", func() bool { published = s.status().Cursors["kafka"]; return published > goal })
		return published
	}
	advances(c.nodes["a"])
	c.nodes["b"].submit(listX) // which only tries out the market
	for _, end := range []func(*service){(*service).kill, (*service).stop} {
		leader := c.nodes["a"].settled(3).Leader
		end(c.nodes[leader])
		advances(c.nodes[trioNames[(slices.Index(trioNames, leader)+1)%3]])
		c.start(leader)
		wantText(t, c.nodes[leader].ask("GET", "/metrics", ""), "daybook_cluster_leader 0\n", `daybook_task_runs_total{task="kafka"} 0`+"\n")
	}
	c.nodes["a"].call(0, "cluster", "transfer")
	published := advances(c.nodes["a"])

	consumer := must.Get(kgo.NewClient(kgo.SeedBrokers(brokers.ListenAddrs()...), kgo.ConsumeTopics("daybook.events")))
	defer consumer.Close()
	firsts := 0
	for highest := uint64(0); highest < published; {
		fetches := consumer.PollFetches(t.Context())
		must.Succeed(t, fetches.Err())
		for _, r := range fetches.Records() {
			i := slices.IndexFunc(r.Headers, func(h kgo.RecordHeader) bool { return h.Key == "seq" })
			seq := must.Get(strconv.ParseUint(string(r.Headers[i].Value), 10, 64))
			if seq > highest+1 {
				t.Fatalf("event %d follows event %d", seq, highest)
			} else if seq == 1 {
				firsts++
			}
			highest = max(highest, seq)
		}
	}
	must.Equal(t, "how often the first event was sent", firsts, 1)
}

func TestAClusterWithRealOrdersRefusesASimulatedMarket(t *testing.T) {
	c := newTrio(t).start(trioNames...)
	c.nodes["c"].stop()
	// The orders come after its start, so it must find them when it begins to lead.
	late := c.launch("c", "--simulate")
	late.awaitReadyz(http.StatusOK)
	late.settled(3)
	c.nodes["a"].submit(listX, bid(1))
	late.call(0, "cluster", "transfer", "c")
	late.submit(bid(2))
	late.stop()
	late.wantStderr("input 1 of the journal")
	must.Equal(t, "the number of inputs", result[daybook.Status](c.folder("c"), "status").Input.LastSeq, 3)
	again := c.launch("c", "--simulate")
	again.finish(2)
	again.wantStderr("would fill and cancel real orders")
}

func TestClusterDemoLosesNothingAndLeavesNothing(t *testing.T) {
	sweep.OnlyInFull(t)
	temporary := t.TempDir()
	// A node that took this setting would refuse to start.
	env := []string{"TMPDIR=" + temporary, "DAYBOOK_KEYS=missing.toml"}
	out := start(t, env, "demo", "--cluster", "--commands", "5000").finish(0)
	wantText(t, out, "Service paused for", "Nothing was lost", "all 5,000 orders")

	interrupted := start(t, env, "demo", "--cluster", "--commands", "1000000")
	interrupted.readLine()
	logs := must.Get(filepath.Glob(filepath.Join(temporary, "*", "a.log")))
	_, url, _ := strings.Cut(string(must.Get(os.ReadFile(logs[0]))), "url=http://")
	interrupted.signal(os.Interrupt).finish(1)
	interrupted.wantStderr("interrupted")
	must.Equal(t, "the number of files left", len(must.Get(os.ReadDir(temporary))), 0)
	// The port is free again, so its node has gone.
	must.Get(net.Listen("tcp", strings.Fields(url)[0])).Close()
}
