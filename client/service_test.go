package client_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/client"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/server"
)

var quiet = slog.New(slog.DiscardHandler)

// echo has no state. It emits each part of its input between commas.
type echo struct{}

func (echo) Apply(in daybook.Input, emit func([]byte)) {
	if string(in.Data) == "panic" {
		panic("as asked")
	}
	for part := range bytes.SplitSeq(in.Data, []byte(",")) {
		emit(part)
	}
}

func (echo) Snapshot() (io.WriterTo, error) { return strings.NewReader(""), nil }
func (echo) Restore(io.Reader) error        { return nil }

var definition = daybook.Definition{
	Name: "echo", New: func([]byte) (daybook.Machine, error) { return echo{}, nil },
	Validate: func(input []byte) error {
		if string(input) == "nonsense" {
			return errors.New("that makes no sense")
		}
		return nil
	},
}

// A service is a real server on a journal, behind a relay whose address outlives restarts.
type service struct {
	t     *testing.T
	relay net.Listener

	journal *daybook.Journal
	stop    func()
	// address is the server's, and revoked ends every token.
	address atomic.Pointer[string]
	revoked atomic.Bool
	// budget gives the number of bytes of answers after which the relay cuts a new connection.
	budget atomic.Pointer[func() int64]
}

func startService(t *testing.T) *service {
	s := &service{t: t, relay: must.Get(net.Listen("tcp", "127.0.0.1:0"))}
	s.cutAfter(func() int64 { return 1 << 40 })
	s.start(t.TempDir())
	var relaying sync.WaitGroup
	relaying.Go(func() {
		for conn, err := s.relay.Accept(); err == nil; conn, err = s.relay.Accept() {
			relaying.Go(func() { s.carry(conn) })
		}
	})
	t.Cleanup(func() {
		s.relay.Close()
		s.stop()
		relaying.Wait()
	})
	return s
}

// start serves a folder. The token "operator" is an operator's, and "ann" and "bob" are those
// accounts', who may submit and see what begins with their names.
func (s *service) start(dir string) {
	s.journal = must.Get(daybook.Open(s.t.Context(), dir, definition, daybook.Options{Logger: quiet, SurvivePanics: true, SegmentSize: 64 << 10, SnapshotShare: 100}))
	handler := must.Get(server.New(s.t.Context(), s.journal, definition, server.Options{
		Logger: quiet,
		Keys: func(token string) (server.Caller, bool) {
			if token == "operator" {
				return server.Caller{Operator: true}, !s.revoked.Load()
			}
			return server.Caller{Account: token}, token == "ann" || token == "bob"
		},
		Service: server.Service{
			MaySubmit: func(account string, input []byte) error {
				if !bytes.HasPrefix(input, []byte(account)) {
					return errors.New("that is not yours")
				}
				return nil
			},
			Show: func(account string, event []byte) ([]byte, bool) {
				return event, bytes.HasPrefix(event, []byte(account))
			},
		},
	}))
	listening := httptest.NewServer(handler)
	s.address.Store(new(listening.Listener.Addr().String()))
	s.stop = func() {
		s.address.Store(nil)
		handler.Close()
		listening.CloseClientConnections()
		listening.Close()
		must.Succeed(s.t, s.journal.Close())
	}
}

func (s *service) cutAfter(budget func() int64) { s.budget.Store(&budget) }

// cutAtRandom loses a quarter of first answers whole, and cuts the other connections anywhere.
func (s *service) cutAtRandom(most int64) {
	s.cutAfter(func() int64 { return max(0, rand.Int64N(most+most/3)-most/3) })
}

func (s *service) carry(conn net.Conn) {
	defer conn.Close()
	address := s.address.Load()
	if address == nil {
		return
	}
	upstream, err := net.Dial("tcp", *address)
	if err != nil {
		return
	}
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		_, _ = io.Copy(upstream, conn)
		upstream.Close()
	}()
	// The cut waits for one more byte, so even a budget of 0 lets the server do its work.
	_, _ = io.CopyN(conn, upstream, (*s.budget.Load())())
	_, _ = io.CopyN(io.Discard, upstream, 1)
	conn.Close()
	upstream.Close()
	<-sent
}

func (s *service) client(token string) *client.Client {
	return newClient(s.t, "http://"+s.relay.Addr().String(), client.Options{Token: token})
}

func newClient(t *testing.T, url string, opts client.Options) *client.Client {
	opts.Logger = quiet
	c := must.Get(client.New(url, opts))
	t.Cleanup(c.Close)
	return c
}

// logged returns the journal's events.
func (s *service) logged() (events []string) {
	for event, err := range s.journal.Reader().Events(s.t.Context(), 1) {
		must.Succeed(s.t, err)
		events = append(events, describe(event))
	}
	return events
}

func describe(e daybook.Event) string {
	return fmt.Sprintf("%d of %d at %d, last %t: %q", e.Seq, e.Input, e.Time.UnixNano(), e.Last, e.Data)
}
