package simulate

import (
	"crypto/sha256"
	"fmt"
	"testing"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/exchange"
)

func digest(seed uint64, n int) string {
	h := sha256.New()
	for c, at := range Market(seed, n) {
		h.Write(c.AppendJSONAt(nil, at))
	}
	return fmt.Sprintf("%.8x", h.Sum(nil))
}

// Published figures name a seed, so its market must not change by accident.
func TestSeedDecidesMarket(t *testing.T) {
	const want = "dc1eb47fb65870c2"
	if got := digest(1, 10_000); got != want {
		t.Errorf("seed 1 gives %s, want %s", got, want)
	}
	if digest(2, 10_000) == want {
		t.Error("seed 2 gives the market of seed 1")
	}
}

func TestMarketHasExactLength(t *testing.T) {
	for want := range 8 {
		got := 0
		for range Market(1, want) {
			got++
		}
		if got != want {
			t.Errorf("got %d commands, want %d", got, want)
		}
	}
}

func TestMarketIsRealistic(t *testing.T) {
	const n = 300_000
	engine, err := exchange.NewEngine(exchange.DefaultSetup())
	if err != nil {
		t.Fatal(err)
	}
	counts := map[fmt.Stringer]int{}
	var last time.Time
	for c, at := range Market(7, n) {
		if err := c.Validate(); err != nil || !at.After(last) || engine.OpenOrders() > maxOpen {
			t.Fatalf("%s after %v, with %d orders open: %v", c.AppendJSONAt(nil, at), last, engine.OpenOrders(), err)
		}
		last = at
		counts[c.Type]++
		engine.Apply(daybook.Input{Data: c.Append(nil)}, func(data []byte) { counts[exchange.EventType(data[0])]++ })
	}
	t.Log(counts, engine.OpenOrders(), last)

	const commandTypes, eventTypes = int(exchange.Resume), int(exchange.Resumed)
	switch {
	case len(counts) != commandTypes+eventTypes:
		t.Error("some type of command or event never occurs")
	case counts[exchange.Order]+counts[exchange.Cancel] < n*8/10:
		t.Error("orders and cancels are less than 80% of the commands")
	case counts[exchange.Trade] < n/50 || counts[exchange.Trade] > n/4:
		t.Error("trades are not between 2% and 25% of the commands")
	case counts[exchange.Rejected] > n/100:
		t.Error("more than 1% of the commands are rejected")
	}
}

func BenchmarkMarket(b *testing.B) {
	m := newMarket(1)
	for b.Loop() {
		m.step()
	}
}
