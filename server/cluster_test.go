package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/cluster"
	"github.com/daybook/daybook/internal/exchange"
	"github.com/daybook/daybook/internal/peer"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/tests/sweep"
)

// A member is one node and its server. As a network, it can be made to hear its peers late.
type member struct {
	client
	name, dir string
	ports     *sync.Map
	lag       atomic.Int64
	node      *cluster.Node
	stop      func()
}

func (m *member) Listen(ctx context.Context, address string) (net.Listener, error) {
	l, err := peer.TCP{}.Listen(ctx, "127.0.0.1:0")
	if err == nil {
		m.ports.Store(address, l.Addr().String())
	}
	return laggingListener{l, &m.lag}, err
}

func (m *member) Dial(ctx context.Context, address string) (net.Conn, error) {
	if port, ok := m.ports.Load(address); ok {
		return peer.TCP{}.Dial(ctx, port.(string))
	}
	return nil, errors.New("connection refused")
}

type laggingListener struct {
	net.Listener
	lag *atomic.Int64
}

func (l laggingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return laggingConn{conn, l.lag}, err
}

type laggingConn struct {
	net.Conn
	lag *atomic.Int64
}

func (c laggingConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	time.Sleep(time.Duration(c.lag.Load()))
	return n, err
}

func (m *member) start(t *testing.T) {
	logger := slog.New(slog.NewTextHandler(t.Output(), nil)).With("node", m.name)
	config := peer.With(cluster.Config{Name: m.name, Peers: map[string]string{"a": "a:1", "b": "b:1", "c": "c:1"}}, m, 0)
	def := exchange.Definition()
	m.node = must.Get(cluster.Open(t.Context(), m.dir, def, daybook.Options{Setup: exchange.DefaultSetup().Append(nil), SegmentSize: 1 << 20, Logger: logger}, config))
	s := must.Get(New(t.Context(), m.node.Journal, def, Options{Service: ExchangeService(), Logger: logger, Node: m.node}))
	web := httptest.NewServer(s)
	m.client = client{t: t, address: web.Listener.Addr().String(), http: web.Client()}
	m.stop = sync.OnceFunc(func() {
		s.Close()
		web.Close()
		m.node.Close()
		m.ports.Delete(m.name + ":1")
	})
	t.Cleanup(m.stop)
}

// startCluster returns three members that are ready, the leader first.
func startCluster(t *testing.T) (leader *member, followers []*member) {
	sweep.OnlyInFull(t)
	t.Parallel()
	var starting sync.WaitGroup
	all, ports := map[string]*member{}, new(sync.Map)
	for _, name := range []string{"a", "b", "c"} {
		m := &member{name: name, dir: t.TempDir(), ports: ports}
		all[name] = m
		starting.Go(func() { m.start(t) })
	}
	starting.Wait()
	for _, m := range all {
		m.awaitReadyz(http.StatusOK)
	}
	must.Eventually(t, "there is a leader", func() bool {
		leader = all[decoded[cluster.Status](all["a"].get("/v1/cluster").is(200)).Leader]
		return leader != nil
	})
	for _, m := range all {
		if m != leader {
			followers = append(followers, m)
		}
	}
	return leader, followers
}

func (c client) awaitReadyz(status int) {
	c.t.Helper()
	must.Eventually(c.t, fmt.Sprint("readyz gives ", status), func() bool { return c.get("/readyz").status == status })
}

func TestANodeThatLagsReadsWhatAnotherHasAnswered(t *testing.T) {
	leader, followers := startCluster(t)
	late := followers[0]
	leader.post(listCommand("X")).is(200)
	late.get("/v1/symbols").is(200, `"X"`)
	late.lag.Store(int64(20 * time.Millisecond))
	id := 0
	// Each order is one event, after that of the listing.
	order := func() (seq int) {
		id++
		leader.do("POST", commandsPath, orderCommand("A", id, "buy", fmt.Sprint(id), "1"), keyHeader, fmt.Sprint("key", id)).is(200)
		return id + 1
	}
	for _, read := range []func(seq int){
		func(seq int) { late.get(fmt.Sprint("/v1/events?from=", seq)).is(200, fmt.Sprint(`"next":`, seq+1)) },
		func(seq int) { late.get("/v1/symbols").is(200, fmt.Sprint(`"last_event":`, seq)) },
		func(seq int) { late.get("/v1/books/X").is(200, fmt.Sprint(`"seq":`, seq)) },
		func(seq int) { late.get(fmt.Sprint("/v1/history?input=", seq)).is(200, `"accepted"`) },
		func(seq int) { late.get("/v1/pulse").is(200, fmt.Sprint(`"last_input":`, seq)) },
		func(int) { late.get("/v1/orders?account=A").is(200, fmt.Sprint(`"id":`, id)) },
		func(int) { late.get(fmt.Sprint("/v1/inputs?key=key", id)).is(200) },
		func(seq int) {
			if opening := late.subscribe("").openingID; !strings.Contains(opening, fmt.Sprint(":", seq, ":")) {
				t.Errorf("a stream of new events begins after %s, and the last event is %d", opening, seq)
			}
		},
		func(int) {
			there := leader.subscribe("").openingID
			must.Equal(t, "where the stream resumes", late.subscribe("", "Last-Event-ID", there).openingID, there)
		},
	} {
		for range 3 {
			read(order())
		}
	}
}

func TestANodeWithoutAMajorityRefusesAndStillShowsItsState(t *testing.T) {
	leader, followers := startCluster(t)
	alone := followers[0]
	alone.post(listCommand("X")).is(200)
	stream := alone.subscribe("")
	followers[1].stop()
	leader.stop()

	if end := stream.message(); end["event"] != "problem" || !strings.Contains(end["data"], `"no_majority"`) || stream.message() != nil {
		t.Errorf("the stream ends with %v", end)
	}
	refuses := func() {
		t.Helper()
		alone.get("/readyz").is(503)
		for _, path := range []string{"/v1/events", "/v1/events/stream", "/v1/symbols", "/v1/books/X", "/v1/orders?account=A", "/v1/inputs?key=k"} {
			alone.get(path).is(503, `"code":"no_majority"`)
		}
		alone.post(listCommand("Y")).is(503, `"code":"no_majority"`, `"outcome":"not_applied"`, `"retryable":true`)
		// The other nodes may have applied an earlier attempt.
		alone.do("POST", commandsPath, listCommand("Y"), keyHeader, "k").is(503, `"code":"no_majority"`, `"outcome":"unknown"`, `"retryable":true`)
		for _, path := range []string{"/healthz", "/", "/v1/status", "/v1/timeline"} {
			alone.get(path).is(200)
		}
		must.Eventually(t, "the pulse says why", func() bool { return strings.Contains(alone.get("/v1/pulse").is(200).body, "majority") })
		alone.get("/v1/cluster").is(200, `"leader":""`, `"up":false`)
	}
	refuses()
	alone.stop()
	alone.start(t)
	refuses()

	leader.start(t)
	alone.awaitReadyz(http.StatusOK)
	alone.post(listCommand("Y")).is(200)
	alone.get("/v1/symbols").is(200, `"X"`, `"Y"`)
}

func TestAnInputThatALeaderCannotCommitIsNotCalledSafeToRepeat(t *testing.T) {
	leader, followers := startCluster(t)
	followers[0].stop()
	followers[1].stop()
	r := leader.post(listCommand("X")).is(503)
	// On a slow machine the leader may have stepped down before the input came.
	if p := decoded[problem](r); p.Outcome != notApplied {
		r.is(503, `"outcome":"unknown"`, `"retryable":false`)
		must.Equal(t, "Retry-After", r.header.Get("Retry-After"), "")
	}
}

func TestAServiceThatIsNoClusterSaysSo(t *testing.T) {
	f := start(t, rigging{traders: []string{"A"}})
	for _, route := range []string{"GET /v1/cluster", "POST /v1/cluster/transfer", "DELETE /v1/cluster/members/a"} {
		method, path, _ := strings.Cut(route, " ")
		f.do(method, path, "").is(404, `"code":"no_cluster"`, "--node")
		f.as("A").do(method, path, "").is(403)
	}
}

func TestOnlyAnOperatorIsToldWhatANodeWaitsFor(t *testing.T) {
	keys := func(token string) (Caller, bool) { return Caller{Operator: true}, token == "secret" }
	web := httptest.NewServer(Starting(keys, func() string { return "the peer at 10.0.0.2" }))
	defer web.Close()
	anyone := client{t: t, address: web.Listener.Addr().String(), http: web.Client()}
	anyone.get("/healthz").is(200)
	if r := anyone.get("/readyz").is(503, `"code":"starting"`, "waiting"); strings.Contains(r.body, "10.0.0.2") {
		t.Errorf("a probe is told %s", r.body)
	}
	anyone.get("/v1/cluster", "Authorization", "Bearer secret").is(503, "10.0.0.2")
	anyone.post(listCommand("X")).is(503, `"outcome":"not_applied"`)
	anyone.do("POST", commandsPath, listCommand("X"), keyHeader, "k").is(503, `"outcome":"unknown"`)
}
