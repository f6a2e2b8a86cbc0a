package e2e

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"
)

const (
	clientCount = 64
	symbolCount = 8
	// roundLength is the number of commands after which a client has no order open.
	roundLength = 5
	// arrayLength is the number of commands in a request.
	arrayLength = 20 * roundLength
	// breather is a client's pause between requests once a rush is over.
	breather = 500 * time.Millisecond
)

// A load is 64 clients that trade as fast as they are answered, and remember what was
// acknowledged. It may be started and stopped many times, across restarts of a service.
type load struct {
	t       *testing.T
	clients [clientCount]client
	acked   atomic.Int64 // commands
	rushTo  atomic.Int64 // in acked
	listed  bool

	service  *service
	stopping atomic.Bool
	failure  atomic.Pointer[error]
	running  sync.WaitGroup
}

type client struct {
	sent uint64
	acks []ack
}

// An ack says that a client's nth command was given a seq.
type ack struct {
	seq, n uint64
	client int
}

func newLoad(t *testing.T) *load {
	l := &load{t: t}
	l.rushTo.Store(math.MaxInt64)
	return l
}

// rush lets the clients send that many more commands as fast as they can, and then slows
// them to 12,800 a second. Left alone they take all the processor that there is, and a
// wait for background work would leave a history of any length to check.
func (l *load) rush(commands int64) { l.rushTo.Store(l.acked.Load() + commands) }

// list lists the symbols that the clients trade.
func (l *load) list(s *service) {
	l.t.Helper()
	for i := range symbolCount {
		s.call(http.MethodPost, "/v1/commands", fmt.Sprintf(`{"type":"list","symbol":"S%d","tick":"1","lot":"1"}`, i))
	}
	l.listed = true
}

// start sets the clients going. A request that fails is a fault, unless the test has
// sent the service a signal.
func (l *load) start(s *service) {
	l.t.Helper()
	if !l.listed {
		l.list(s)
	}
	l.service = s
	l.stopping.Store(false)
	for i := range l.clients {
		l.running.Go(func() {
			for !l.stopping.Load() {
				if err := l.send(i); err != nil {
					if !s.signalled.Load() {
						l.failure.CompareAndSwap(nil, &err)
					}
					return
				}
				if l.acked.Load() >= l.rushTo.Load() {
					time.Sleep(breather)
				}
			}
		})
	}
	l.t.Cleanup(func() {
		s.kill()
		l.running.Wait()
	})
}

func (l *load) send(i int) error {
	c := &l.clients[i]
	first := c.sent
	c.sent += arrayLength
	body := append(make([]byte, 0, 128*arrayLength), '[')
	for n := first; n < c.sent; n++ {
		body = append(appendCommand(body, i, n), ',')
	}
	body[len(body)-1] = ']'

	answer, err := request(http.MethodPost, l.service.url+"/v1/commands", bytes.NewReader(body))
	if err != nil {
		return err
	}
	seqs := gjson.GetBytes(answer, "#.seq").Array()
	if len(seqs) != arrayLength || bytes.Contains(answer, []byte(`"rejected"`)) {
		return fmt.Errorf("want %d commands to be carried out, got %s", arrayLength, answer)
	}
	for k, seq := range seqs {
		c.acks = append(c.acks, ack{seq: seq.Uint(), n: first + uint64(k), client: i})
	}
	l.acked.Add(arrayLength)
	return nil
}

// appendCommand appends a client's nth command, with its fields in the order in which
// `daybook cat` prints them. In each round the client quotes both sides, trades against
// its offer from a second account, and cancels both quotes.
func appendCommand(b []byte, client int, n uint64) []byte {
	const order = `{"type":"order","account":"%s%d","id":%d,"symbol":"S%d","side":"%s","price":"%d","qty":"%d","tif":"%s"}`
	id, symbol := n+1, client%symbolCount
	noise := (n*clientCount + uint64(client)) * 0x9e3779b97f4a7c15 >> 32
	offset, qty := noise%100, 1+noise/100%500
	switch n % roundLength {
	case 0:
		return fmt.Appendf(b, order, "maker", client, id, symbol, "sell", 10001+offset, 500+qty, "gtc")
	case 1:
		return fmt.Appendf(b, order, "maker", client, id, symbol, "buy", 9999-offset, qty, "gtc")
	case 2:
		return fmt.Appendf(b, order, "taker", client, id, symbol, "buy", 10100+offset, qty, "ioc")
	default:
		return fmt.Appendf(b, `{"type":"cancel","account":"maker%d","id":%d}`, client, id-3)
	}
}

// await is the function await, but gives up as soon as a request has failed.
func (l *load) await(what string, ready func() error) {
	l.t.Helper()
	l.service.await(what, func() error {
		l.t.Helper()
		l.wantNoFailure()
		return ready()
	})
}

// awaitMore returns once that many more commands have been acknowledged.
func (l *load) awaitMore(commands int64) {
	l.t.Helper()
	goal := l.acked.Load() + commands
	l.await(fmt.Sprintf("%d more commands", commands), func() error {
		if acked := l.acked.Load(); acked < goal {
			return fmt.Errorf("%d are still to come", goal-acked)
		}
		return nil
	})
}

// stop returns once each client has its last answer, or has lost the service.
func (l *load) stop() {
	l.t.Helper()
	l.stopping.Store(true)
	l.running.Wait()
	l.wantNoFailure()
}

func (l *load) wantNoFailure() {
	l.t.Helper()
	if err := l.failure.Load(); err != nil {
		l.t.Fatalf("a client failed: %v", *err)
	}
}

// forgetAfter forgets the acknowledgements of the inputs after a seq, and returns how many
// there were. The load must be stopped.
func (l *load) forgetAfter(seq uint64) (forgotten int) {
	for i := range l.clients {
		c := &l.clients[i]
		before := len(c.acks)
		c.acks = slices.DeleteFunc(c.acks, func(a ack) bool { return a.seq > seq })
		forgotten += before - len(c.acks)
	}
	return forgotten
}

// wantJournaled checks that each acknowledged command is in the input log, at the seq
// that its answer gave. The load must be stopped.
func (l *load) wantJournaled(j journal) {
	l.t.Helper()
	acks := make([]ack, 0, l.acked.Load())
	for _, c := range l.clients {
		acks = append(acks, c.acks...)
	}
	if len(acks) == 0 {
		l.t.Fatal("no command was acknowledged")
	}
	slices.SortFunc(acks, func(a, b ack) int { return cmp.Compare(a.seq, b.seq) })

	var sent []byte
	j.cat(func(line []byte) {
		seq := gjson.GetBytes(line, "seq").Uint()
		for ; len(acks) > 0 && acks[0].seq <= seq; acks = acks[1:] {
			a := acks[0]
			sent = appendCommand(sent[:0], a.client, a.n)
			if a.seq != seq || !bytes.HasSuffix(line, sent[1:]) {
				l.t.Fatalf("%s was acknowledged as input %d, but the journal has %s", sent, a.seq, line)
			}
		}
	}, "input")
	if len(acks) > 0 {
		l.t.Fatalf("%d acknowledged commands are lost, from input %d on", len(acks), acks[0].seq)
	}
}
