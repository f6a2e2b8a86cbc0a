package server

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/exchange"
	"github.com/daybook/daybook/internal/keys"
	"github.com/daybook/daybook/metrics"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// patience bounds every wait of a test.
const patience = 2 * time.Minute

// A fixture is a server on loopback, over a journal of its own.
type fixture struct {
	// client is an operator.
	client
	server  *Server
	journal *daybook.Journal
	dir     string
	// tokens are by account, if the server has keys.
	tokens map[string]string
	// shutDown returns when Serve has.
	shutDown func()
}

// A rigging is what a test wants other than usual.
type rigging struct {
	// machine and service are the exchange's unless machine is set.
	machine daybook.Definition
	service Service
	// traders, if any, get keys, and so does an operator.
	traders []string
	dir     string
	journal daybook.Options
	// before is given the journal before the server is, and adjust the server before it serves.
	before func(*daybook.Journal)
	adjust func(*Server)
	// exposed makes the listener say that it is on every address, though it is on loopback.
	exposed bool
}

func start(t *testing.T, r rigging) *fixture {
	t.Helper()
	f := &fixture{dir: r.dir, tokens: map[string]string{}}
	if f.dir == "" {
		f.dir = t.TempDir()
	}
	figures := metrics.New()
	t.Cleanup(figures.Close)
	opts := Options{Program: "daybook", Logger: slog.New(slog.NewTextHandler(t.Output(), nil)), Metrics: figures.Handler()}
	r.journal.Logger, opts.Service = opts.Logger, r.service
	if r.machine.Name == "" {
		r.machine, r.journal.Setup, opts.Service = exchange.Definition(), exchange.DefaultSetup().Append(nil), ExchangeService()
	}
	if r.journal.SegmentSize == 0 {
		r.journal.SegmentSize = 1 << 20
	}
	var err error
	f.journal, err = daybook.Open(t.Context(), f.dir, r.machine, r.journal)
	noError(t, err)
	t.Cleanup(func() { f.journal.Close() })
	figures.Watch(f.journal)
	if r.before != nil {
		r.before(f.journal)
	}
	if len(r.traders) > 0 {
		opts.Keys = f.makeKeys(t, r.traders)
	}
	f.server, err = prepare(t.Context(), f.journal, r.machine, opts)
	noError(t, err)
	if r.adjust != nil {
		r.adjust(f.server)
	}
	f.server.start()

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	noError(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	served := make(chan error, 1)
	go func() { served <- f.server.Serve(ctx, narrowListener{listener, r.exposed}) }()
	f.client = client{t: t, address: listener.Addr().String(), token: f.tokens[""], http: &http.Client{Transport: &http.Transport{}, Timeout: patience}}
	f.shutDown = sync.OnceFunc(func() {
		cancel()
		if err := <-served; err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(func() {
		f.http.CloseIdleConnections()
		f.shutDown()
	})
	return f
}

func (f *fixture) makeKeys(t *testing.T, traders []string) Keys {
	token, key := keys.New("")
	f.tokens[""] = token
	file := []string{key.TOML()}
	for _, account := range traders {
		f.tokens[account], key = keys.New(account)
		file = append(file, key.TOML())
	}
	f.tokens["Prometheus"], key = keys.NewForMetrics()
	path := filepath.Join(t.TempDir(), "keys.toml")
	noError(t, os.WriteFile(path, []byte(strings.Join(file, "")+key.TOML()), 0o600))
	set, err := ReadKeys(path)
	noError(t, err)
	return set
}

// A narrowListener keeps the kernel from buffering megabytes, so that a client who stops
// reading soon blocks its writer.
type narrowListener struct {
	net.Listener
	exposed bool
}

func (l narrowListener) Addr() net.Addr {
	if l.exposed {
		return &net.TCPAddr{IP: net.IPv4zero}
	}
	return l.Listener.Addr()
}

func (l narrowListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err == nil {
		err = conn.(*net.TCPConn).SetWriteBuffer(128 << 10)
	}
	return conn, err
}

type client struct {
	t              *testing.T
	http           *http.Client
	address, token string
}

func (f *fixture) as(account string) client {
	c := f.client
	c.token = f.tokens[account]
	return c
}

// open sends a request, with headers as pairs of name and value.
func (c client) open(method, path string, body io.Reader, headers ...string) *http.Response {
	c.t.Helper()
	req, err := http.NewRequest(method, "http://"+c.address+path, body)
	noError(c.t, err)
	if c.token != "" {
		req.Header.Set("Authorization", "Bearer "+c.token)
	}
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	if host := req.Header.Get("Host"); host != "" {
		req.Host = host
	}
	resp, err := c.http.Do(req)
	noError(c.t, err)
	return resp
}

type reply struct {
	t       *testing.T
	request string
	status  int
	header  http.Header
	body    string
}

func (c client) do(method, path, body string, headers ...string) reply {
	c.t.Helper()
	return c.doReader(method, path, strings.NewReader(body), headers...)
}

func (c client) doReader(method, path string, body io.Reader, headers ...string) reply {
	c.t.Helper()
	resp := c.open(method, path, body, headers...)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	noError(c.t, err)
	return reply{t: c.t, request: method + " " + path, status: resp.StatusCode, header: resp.Header, body: string(text)}
}

func (c client) get(path string, headers ...string) reply {
	c.t.Helper()
	return c.do(http.MethodGet, path, "", headers...)
}

// post sends one command as it is, and several as an array.
func (c client) post(commands ...string) reply {
	c.t.Helper()
	if len(commands) == 1 {
		return c.do(http.MethodPost, commandsPath, commands[0])
	}
	return c.do(http.MethodPost, commandsPath, "["+strings.Join(commands, ",")+"]")
}

// stall sends the start of a request and reads nothing.
func (c client) stall(request string) net.Conn {
	c.t.Helper()
	conn, err := net.Dial("tcp", c.address)
	noError(c.t, err)
	c.t.Cleanup(func() { conn.Close() })
	noError(c.t, conn.SetDeadline(time.Now().Add(patience)))
	_, err = io.WriteString(conn, request)
	noError(c.t, err)
	return conn
}

func (c client) stallGet(path string) net.Conn {
	c.t.Helper()
	return c.stall("GET " + path + " HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer " + c.token + "\r\n\r\n")
}

// is checks the status and that the body holds each text. An error must be a problem document.
func (r reply) is(status int, texts ...string) reply {
	r.t.Helper()
	if r.status != status {
		r.t.Fatalf("%s: got %d %.500s, want %d", r.request, r.status, r.body, status)
	}
	if status >= 400 {
		if p := decoded[problem](r); p.Status != status || p.Title == "" || p.Detail == "" || r.header.Get("Content-Type") != problemType {
			r.t.Errorf("%s: %s %s is not a problem document", r.request, r.header.Get("Content-Type"), r.body)
		}
	}
	for _, text := range texts {
		if !strings.Contains(r.body, text) {
			r.t.Errorf("%s: %.500s lacks %s", r.request, r.body, text)
		}
	}
	return r
}

func decoded[T any](r reply) (v T) {
	r.t.Helper()
	if err := json.Unmarshal([]byte(r.body), &v); err != nil {
		r.t.Fatalf("%s: %v in %.500s", r.request, err, r.body)
	}
	return v
}

// A subscription is an open stream.
type subscription struct {
	t     *testing.T
	lines *bufio.Reader
	io.Closer
	// openingID is the id that the stream began with.
	openingID string
}

func (c client) subscribe(query string, headers ...string) subscription {
	c.t.Helper()
	resp := c.open(http.MethodGet, "/v1/events/stream"+query, nil, headers...)
	c.t.Cleanup(func() { resp.Body.Close() })
	if resp.StatusCode != http.StatusOK || resp.Header.Get("Content-Type") != streamType {
		c.t.Fatalf("the stream began with %s, %s", resp.Status, resp.Header.Get("Content-Type"))
	}
	s := subscription{t: c.t, lines: bufio.NewReader(resp.Body), Closer: resp.Body}
	opening := s.message()
	if s.openingID = opening["id"]; s.openingID == "" || len(opening) != 1 {
		c.t.Fatalf("the stream began with %v, and not with an id alone", opening)
	}
	return s
}

// message returns the next message's fields, with a comment under "". It is nil at the end.
func (s subscription) message() map[string]string {
	s.t.Helper()
	fields := map[string]string{}
	for {
		line, err := s.lines.ReadString('\n')
		if err == io.EOF && line == "" && len(fields) == 0 {
			return nil
		}
		noError(s.t, err)
		if line == "\n" {
			return fields
		}
		name, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ": ")
		fields[name] = value
	}
}

// event returns the next event, and its id.
func (s subscription) event() (id string, event exchangeEvent) {
	s.t.Helper()
	m := s.message()
	for m[""] != "" {
		m = s.message()
	}
	if err := json.Unmarshal([]byte(m["data"]), &event); err != nil || !strings.Contains(m["id"], fmt.Sprint(":", event.Seq, ":")) {
		s.t.Fatalf("%v is not an event: %v", m, err)
	}
	return m["id"], event
}

const executeCommand = `{"type":"execute","symbol":"X","side":"sell","price":"1","qty":"1","maker_account":"A","maker_id":1}`

func listCommand(symbol string) string {
	return fmt.Sprintf(`{"type":"list","symbol":%q,"tick":"0.01","lot":"1"}`, symbol)
}

func orderCommand(account string, id int, side, price, qty string) string {
	return fmt.Sprintf(`{"type":"order","account":%q,"id":%d,"symbol":"X","side":%q,"price":%q,"qty":%q}`, account, id, side, price, qty)
}

// restOrders lists X and gives A n bids, with ids from 1. Each is one event.
func restOrders(t *testing.T, n int) func(*daybook.Journal) {
	return func(j *daybook.Journal) {
		list := exchange.Command{Type: exchange.List, Symbol: exchange.MustName("X"), Tick: exchange.One / 100, Lot: exchange.One}
		inputs := []daybook.Input{{Data: list.Append(nil)}}
		for id := range n {
			c := exchange.Command{
				Type: exchange.Order, Account: exchange.MustName("A"), ID: uint64(id + 1), Symbol: list.Symbol,
				Side: exchange.Buy, Price: exchange.One, Qty: exchange.One, TIF: exchange.GTC,
			}
			inputs = append(inputs, daybook.Input{Data: c.Append(nil)})
		}
		_, err := j.SubmitBatch(t.Context(), inputs)
		noError(t, err)
	}
}

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
