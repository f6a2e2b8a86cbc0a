package server

import (
	"fmt"
	"io"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/must"
)

func listSymbols(f *fixture, n int) {
	for first := 0; first < n; first += maxBatch {
		var commands []string
		for i := range maxBatch {
			commands = append(commands, listCommand(fmt.Sprint("S", first+i)))
		}
		f.post(commands...).is(200)
	}
}

func TestSymbolsAreAlwaysCurrent(t *testing.T) {
	f := start(t, rigging{})
	want := symbolList{Journal: f.server.info.Journal, Symbols: []listing{}}
	after := func(command string, symbols ...listing) {
		t.Helper()
		f.post(command).is(200)
		want.LastEvent, want.Symbols = want.LastEvent+1, symbols
		if got := f.get("/v1/symbols").is(200).body; got != string(marshal(want)) {
			t.Errorf("after %s got %s, want %+v", command, got, want)
		}
	}
	f.get("/v1/symbols").is(200, string(marshal(want)))
	x, haltedX, a := listing{"X", "0.01", "1", false}, listing{"X", "0.01", "1", true}, listing{"A/B", "0.01", "1", false}
	after(listCommand("X"), x)
	after(orderCommand("A", 1, "buy", "1", "1"), x)
	after(`{"type":"halt","symbol":"X"}`, haltedX)
	after(listCommand("A/B"), a, haltedX)
	after(`{"type":"resume","symbol":"X"}`, a, x)
}

func TestStuckClientsShareTheSymbols(t *testing.T) {
	const symbols = 3 * maxBatch
	f := start(t, rigging{adjust: func(s *Server) { s.timeouts.send = 2 * patience }})
	listSymbols(f, symbols)
	stall := func() io.Closer {
		conn := f.stallGet("/v1/symbols")
		_, err := conn.Read(make([]byte, 1))
		noError(t, err)
		return conn
	}
	stuck := []io.Closer{stall()}
	one := f.server.sending.InUse()
	for range 20 {
		stuck = append(stuck, stall())
	}
	got := decoded[symbolList](f.get("/v1/symbols").is(200)).Symbols
	if len(got) != symbols || !slices.IsSortedFunc(got, func(a, b listing) int { return strings.Compare(a.Symbol, b.Symbol) }) {
		t.Errorf("got %d symbols, or out of order", len(got))
	}
	if held := f.server.sending.InUse(); held != one || one == 0 {
		t.Errorf("one client holds %d bytes, and all hold %d", one, held)
	}

	// A copy that is out of date counts for as long as a client holds it.
	f.post(`{"type":"halt","symbol":"S0"}`).is(200)
	stuck = append(stuck, stall())
	if held := f.server.sending.InUse(); held != 2*one {
		t.Errorf("one copy holds %d bytes, and two hold %d", one, held)
	}
	for _, conn := range stuck {
		noError(t, conn.Close())
	}
	must.Eventually(t, "both copies are given back", func() bool { return f.server.sending.InUse() == 0 })
}

func TestStatusIsWrittenAsItWouldBeMarshalled(t *testing.T) {
	status := daybook.Status{
		Machine: `"segments":[`, Cursors: map[string]uint64{"segments": 1},
		Input:  daybook.LogStatus{Segments: slices.Repeat([]daybook.Segment{{FirstSeq: 1, Where: "archive"}}, 500)},
		Events: daybook.LogStatus{Segments: []daybook.Segment{{Where: "live"}, {FirstSeq: 9, Where: "live"}}},
	}
	w := httptest.NewRecorder()
	writeStatus(w, status)
	if got, want := w.Body.String(), string(marshal(status)); got != want {
		t.Errorf("got %.500s, want %.500s", got, want)
	}
}

func TestUnreadTradesThatFindNoRoomAreDropped(t *testing.T) {
	const bids = 20_000
	f := start(t, rigging{before: restOrders(t, bids), adjust: func(s *Server) {
		s.timeouts.send, s.timeouts.stall, s.sweeps.Total = 2*patience, 50*time.Millisecond, 0
	}})
	sweep := orderCommand("B", 1, "sell", "1", fmt.Sprint(bids))
	_, err := f.stall(postHead(len(sweep)) + sweep).Read(make([]byte, 1))
	noError(t, err)
	must.Eventually(t, "the client is cut off", func() bool { return f.server.connections.Len() == 0 })
	f.get("/v1/books/X").is(200, `"bids":[]`)
}
