package exchange

import (
	"bytes"
	"io"
	"math/rand/v2"
	"runtime"
	"testing"

	"github.com/daybook/daybook"
)

// A driver submits commands without allocating, and drops their events.
type driver struct {
	*Engine
	data []byte
	// expires is given to each order that sell places.
	expires Expiry
}

var maker, taker, deepSymbol = MustName("maker"), MustName("taker"), MustName("X")

func (d *driver) run(c Command) {
	d.data = c.Append(d.data[:0])
	d.Apply(daybook.Input{Data: d.data}, func([]byte) {})
}

func (d *driver) sell(id uint64, price Decimal) {
	d.run(Command{Type: Order, Account: maker, ID: id, Symbol: deepSymbol, Side: Sell, Price: price, Qty: 2, TIF: GTC, Expires: d.expires})
}

// newDeepBook rests n orders, each at its own price and better than the last. Their
// ids differ only in high bits, which a weak hash would drop.
func newDeepBook(setup Setup, n int) *driver {
	d := &driver{Engine: newEngine(setup)}
	d.run(Command{Type: List, Symbol: deepSymbol, Tick: 1, Lot: 1})
	for i := range n {
		d.sell(uint64(i+1)<<32, Decimal(n-i))
	}
	return d
}

func TestSteadyTradingDoesNotAllocate(t *testing.T) {
	d := newDeepBook(Setup{Rules: rulesVersion, IDWindow: 1000, MaxOpenOrders: 1000}, 0)
	var id uint64
	// One run of many rounds, because AllocsPerRun rounds its average down.
	allocs := testing.AllocsPerRun(1, func() {
		for range 20_000 {
			id += 2
			d.expires = Expiry(id/2%2) * ExpiryAt(testStart) // every other round has none
			price := Decimal(1 + id%50)
			d.sell(id, price)
			d.sell(id, price)
			d.sell(id+1, price+1)
			d.run(Command{Type: Reduce, Account: maker, ID: id, Qty: 1})
			d.run(Command{Type: Replace, Account: maker, ID: id, Price: price + 2, Qty: 3})
			d.run(Command{Type: Order, Account: taker, ID: id, Symbol: deepSymbol, Side: Buy, Qty: 3, TIF: FOK})
			d.run(Command{Type: Cancel, Account: maker, ID: id})
		}
	})
	if allocs != 0 || d.OpenOrders() != 0 {
		t.Errorf("%v allocations, and %d orders left open", allocs, d.OpenOrders())
	}
}

func TestEmptyEngineIsSmall(t *testing.T) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	d := newDeepBook(DefaultSetup(), 0)
	runtime.ReadMemStats(&after)
	if size := after.TotalAlloc - before.TotalAlloc; size > 64<<10 {
		t.Errorf("an engine with %d orders takes %d bytes", d.OpenOrders(), size)
	}
}

// Were any of these steps linear in the size of the book, this would not finish.
func TestDeepBookStaysQuick(t *testing.T) {
	const n = 200_000
	d := newDeepBook(DefaultSetup(), n)
	for i := range uint64(n) {
		d.run(Command{Type: Order, Account: taker, ID: i + 1, Symbol: deepSymbol, Side: Buy, Qty: 2*n + 1, TIF: FOK})
	}
	for i := uint64(1); i <= n; i += 2 {
		d.run(Command{Type: Cancel, Account: maker, ID: i << 32})
	}
	d.Engine = restart(t, d.Engine)
	checkTree(t, &d.levels, d.books.at(1).asks.root)
	if d.OpenOrders() != n/2 {
		t.Errorf("%d orders are open, want %d", d.OpenOrders(), n/2)
	}
}

func TestManyOrdersExpireAtOneMomentInBoundedSteps(t *testing.T) {
	n := uint64(1_000_000)
	if testing.Short() {
		n = 20_000
	}
	d := newDeepBook(DefaultSetup(), 0)
	d.expires = ExpiryAt(testStart)
	for i := range n {
		d.sell(n-i, Decimal(1+i%1000))
	}
	e := d.Clone()

	next := n
	for e.NextTimer().Equal(testStart) {
		c := timerCommand(t, e)
		events := apply(t, e, c)
		if c.ID != next || len(events) != maxExpiredAtOnce {
			t.Fatalf("the timer for order %d gave %d events, and order %d was next", c.ID, len(events), next)
		}
		for _, ev := range events {
			if ev.ID != next || ev.Reason != Expired {
				t.Fatalf("got %+v, want the expiry of order %d", ev, next)
			}
			next--
		}
	}
	if next != 0 || e.OpenOrders() != 0 || e.orders.count > e.setup.IDWindow {
		t.Errorf("%d orders did not expire, %d are open, and %d are kept", next, e.OpenOrders(), e.orders.count)
	}
	if first, _ := d.Order(maker, n); first.Expires != d.expires || timerCommand(t, d.Engine).ID != n {
		t.Errorf("the clone's expiries changed the original, whose first order is %+v", first)
	}
}

func BenchmarkMillionLevels(b *testing.B) {
	const n = 1_000_000
	d := newDeepBook(DefaultSetup(), n)
	b.Run("replace", func(b *testing.B) {
		rng := rand.New(rand.NewPCG(1, 0))
		for b.Loop() {
			d.run(Command{Type: Replace, Account: maker, ID: (1 + rng.Uint64N(n)) << 32, Price: Decimal(1 + rng.IntN(100*n)), Qty: 2})
		}
	})
	b.Run("freeze", func(b *testing.B) {
		for b.Loop() {
			if _, err := d.Snapshot(); err != nil {
				b.Fatal(err)
			}
		}
	})
	b.Run("write", func(b *testing.B) {
		frozen, err := d.Snapshot()
		for err == nil && b.Loop() {
			_, err = frozen.WriteTo(io.Discard)
		}
		if err != nil {
			b.Fatal(err)
		}
	})
	b.Run("restore", func(b *testing.B) {
		data := snapshotBytes(b, d.Engine)
		for b.Loop() {
			if err := newEngine(d.setup).Restore(bytes.NewReader(data)); err != nil {
				b.Fatal(err)
			}
		}
	})
}
