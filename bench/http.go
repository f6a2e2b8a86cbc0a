package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/command"
	"github.com/daybook/daybook/internal/commit"
	"github.com/daybook/daybook/internal/exchange"
	exchangeserver "github.com/daybook/daybook/internal/exchange/server"
	"github.com/daybook/daybook/internal/keys"
	"github.com/daybook/daybook/server"
)

const httpClients = 64

// serving posts one order a request, each with its trader's token, to the exchange and to
// a server that does nothing with them. The clients share the machine with the server, so
// they are as lean as can be: a costly client would make any two servers look alike.
func (b *bench) serving() {
	const orders, rate, steadyFor = 500 * httpClients, 5000, 2 * time.Second
	file := b.writeKeys()
	set := must(server.ReadKeys(file.path))
	dir := b.scratch()
	defer os.RemoveAll(dir)
	j := b.open(dir, manual(fullSegment))
	defer j.Close()
	list := exchange.Command{Type: exchange.List, Symbol: exchange.MustName("ACME"), Tick: exchange.One / 100, Lot: exchange.One}
	must(j.Submit(b.ctx, list.Append(nil)))

	ctx, stop := context.WithCancel(b.ctx)
	var servers sync.WaitGroup
	defer servers.Wait()
	defer stop()
	connect := func(serve func(context.Context, net.Listener) error) (traders []*trader) {
		listener := must(net.Listen("tcp", "127.0.0.1:0"))
		servers.Go(func() { check(serve(ctx, listener)) })
		for i, token := range file.traders {
			conn := must(net.Dial("tcp", listener.Addr().String()))
			context.AfterFunc(ctx, func() { conn.Close() })
			traders = append(traders, &trader{number: i, token: token, conn: conn, answers: bufio.NewReader(conn)})
		}
		return traders
	}
	sides := [][]*trader{connect(serveNothing), connect(must(server.New(b.ctx, j, exchange.Definition(), server.Options{Service: exchangeserver.Service(), Keys: set})).Serve), connect(b.serveBare)}

	flatOut := func(traders []*trader) trial {
		return func() time.Duration {
			return timed(func() { eachOrder(traders, orders, func(t *trader, _ int) { t.order() }) })
		}
	}
	took := interleave(7, flatOut(sides[0]), flatOut(sides[1]), flatOut(sides[2]))
	var p50, p99 [3][]time.Duration
	for range 5 {
		for i, traders := range sides {
			settle()
			waits := orderSteadily(traders, rate, steadyFor)
			p50[i], p99[i] = append(p50[i], quantile(waits, 0.5)), append(p99[i], quantile(waits, 0.99))
		}
	}
	sent := uint64(1)
	for _, t := range sides[1] {
		sent += uint64(t.sent)
	}
	same("the inputs in the journal", j.Durable().Input, sent)
	check(j.View(b.ctx, func(_ daybook.Machine, at daybook.Position) { same("whether orders traded", at.Event > at.Input, true) }))

	atRate := " at " + command.Count(rate) + " a second"
	t := b.report.table(fmt.Sprintf("Orders over HTTP from %d clients", httpClients), "server", "orders a second", "p50"+atRate, "p99"+atRate)
	for i, name := range []string{"a handler that does nothing", "the exchange, durable", "a handler that only waits for a shared write and fdatasync"} {
		t.add(name, perSecond(orders, took[i]), millis(quantile(p50[i], 0.5)), millis(quantile(p99[i], 0.5)))
	}
	b.report.atLeast("orders a second over HTTP ÷ a handler that does nothing", ratio(took[0], took[1]), 0.65)
	b.report.atMost("p99 over HTTP"+atRate+" ÷ a handler that does nothing", ratio(quantile(p99[1], 0.5), quantile(p99[0], 0.5)), 2)

	b.fillWindow(j)
	withKeys := func(on bool) trial {
		return func() time.Duration {
			for _, t := range sides[1] {
				t.keyed = on
			}
			return flatOut(sides[1])()
		}
	}
	took = interleave(7, withKeys(false), withKeys(true))
	must(j.Recall(b.ctx, "T0", sides[1][0].lastKey))
	t = b.report.table("Orders a second over HTTP with a full window of keys", "clients", "without keys", "each with a key")
	t.add(strconv.Itoa(httpClients), perSecond(orders, took[0]), perSecond(orders, took[1]))
	b.report.atLeast("commands a second with keys ÷ without, over HTTP", ratio(took[0], took[1]), keyedBound)
}

// A keysFile has a key for each trader and one for an operator. These are their tokens.
type keysFile struct {
	path, operator string
	traders        []string
}

func (b *bench) writeKeys() keysFile {
	token, key := keys.New("")
	file, text := keysFile{path: filepath.Join(b.scratch(), "keys.toml"), operator: token}, key.TOML()
	for i := range httpClients {
		token, key := keys.New(fmt.Sprint("T", i))
		file.traders = append(file.traders, token)
		text += key.TOML()
	}
	check(os.WriteFile(file.path, []byte(text), 0o600))
	return file
}

func serveNothing(ctx context.Context, listener net.Listener) error {
	return serveFixed(ctx, listener, func(*http.Request) {})
}

// serveBare shows what durability alone costs behind net/http. It writes each body to a file that is filled with
// zeros, in groups that share an fdatasync, and does nothing else.
func (b *bench) serveBare(ctx context.Context, listener net.Listener) error {
	const size = 16 * mebibyte
	dir := b.scratch()
	defer os.RemoveAll(dir)
	file, offset := createZeroed(dir, size+mebibyte), int64(0)
	defer file.Close()
	queue := commit.NewQueue(func(g *commit.Group) error {
		offset = (offset + int64(must(file.WriteAt(g.Inputs, offset)))) % size
		return file.Sync()
	})
	return serveFixed(ctx, listener, func(r *http.Request) {
		body := make([]byte, r.ContentLength)
		must(io.ReadFull(r.Body, body))
		g, leads, _ := queue.Join(func(g *commit.Group) error {
			g.Inputs = append(g.Inputs, body...)
			return nil
		})
		if leads {
			queue.Lead(g)
		}
		check(g.Wait(b.ctx))
	})
}

// serveFixed is net/http with timeouts, as the exchange has it, and one answer for all.
func serveFixed(ctx context.Context, listener net.Listener, work func(*http.Request)) error {
	answer := []byte(`{"seq":100000,"events":[{"seq":100000,"input":100000,"time":"2025-01-06T14:30:00.123456789Z","type":"accepted",` +
		`"symbol":"ACME","account":"T10","id":1000,"side":"buy","price":"100.01","qty":"100","tif":"gtc"}]}` + "\n")
	contentType := []string{"application/json"}
	web := &http.Server{
		ReadHeaderTimeout: time.Minute, ReadTimeout: time.Minute, WriteTimeout: time.Minute, IdleTimeout: time.Minute,
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			work(r)
			w.Header()["Content-Type"] = contentType
			must(w.Write(answer))
		}),
	}
	context.AfterFunc(ctx, func() { web.Close() })
	if err := web.Serve(listener); ctx.Err() == nil {
		return err
	}
	return nil
}

// eachOrder deals n orders out in turn, and has each trader send its own one by one.
func eachOrder(traders []*trader, n int, send func(t *trader, order int)) {
	var all sync.WaitGroup
	for i, t := range traders {
		all.Go(func() {
			for order := i; order < n; order += len(traders) {
				send(t, order)
			}
		})
	}
	all.Wait()
}

// orderSteadily times each order from when it was due, so that a stall counts against
// every order that it held up, sent or not.
func orderSteadily(traders []*trader, rate int, length time.Duration) []time.Duration {
	gap := time.Second / time.Duration(rate)
	waits, began := make([]time.Duration, length/gap), time.Now()
	eachOrder(traders, len(waits), func(t *trader, order int) {
		due := began.Add(time.Duration(order) * gap)
		time.Sleep(time.Until(due))
		t.order()
		waits[order] = time.Since(due)
	})
	return waits
}

// A trader is one connection. Half of them buy and half sell, over ten prices.
type trader struct {
	number, sent int
	token        string
	conn         net.Conn
	answers      *bufio.Reader
	body, buf    []byte
	// keyed sends an idempotency key with each order.
	keyed   bool
	lastKey string
}

func (t *trader) order() {
	t.sent++
	check(t.send(t.sent))
}

// send returns nil once the order with that id has been accepted.
func (t *trader) send(id int) error {
	t.body = fmt.Appendf(t.body[:0], `{"type":"order","account":"T%d","id":%d,"symbol":"ACME","side":"%s","price":"100.0%d","qty":"100"}`,
		t.number, id, [...]string{"buy", "sell"}[t.number%2], (id*7+t.number)%10)
	t.buf = fmt.Appendf(t.buf[:0], "POST /v1/commands HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %s\r\n", t.token)
	if t.keyed {
		t.lastKey = keyOf(id)
		t.buf = fmt.Appendf(t.buf, "Idempotency-Key: \"%s\"\r\n", t.lastKey)
	}
	t.buf = fmt.Appendf(t.buf, "Content-Type: application/json\r\nContent-Length: %d\r\n\r\n%s", len(t.body), t.body)
	if _, err := t.conn.Write(t.buf); err != nil {
		return err
	}

	length := 0
	for {
		line, err := t.answers.ReadSlice('\n')
		if err != nil {
			return err
		}
		if len(line) <= len("\r\n") {
			break
		}
		if digits, ok := bytes.CutPrefix(line, []byte("Content-Length:")); ok {
			length = must(strconv.Atoi(string(bytes.TrimSpace(digits))))
		}
	}
	t.buf = append(t.buf[:0], make([]byte, length)...)
	if _, err := io.ReadFull(t.answers, t.buf); err != nil {
		return err
	}
	if !bytes.Contains(t.buf, []byte(`"type":"accepted"`)) {
		return fmt.Errorf("an order got %q", t.buf)
	}
	return nil
}
