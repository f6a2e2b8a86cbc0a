package exchange

import (
	"bytes"
	"cmp"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// A model follows the rules in the plainest way, with no thought for speed.
type model struct {
	setup    Setup
	listings map[Name]Command
	halted   map[Name]bool
	open     []*Command // in order of arrival, with Qty what is left
	accepted []orderKey
	// arrivals has the place in accepted of each key's latest order.
	arrivals map[orderKey]int
	now      Expiry
}

func (m *model) apply(c Command) []Event {
	i := slices.IndexFunc(m.open, func(o *Command) bool { return o.Account == c.Account && o.ID == c.ID })
	amends := c.Type == Reduce || c.Type == Replace || c.Type == Cancel || c.Type == Expire
	if amends && i >= 0 {
		c.Symbol = m.open[i].Symbol
	}
	ev := Event{Symbol: c.Symbol, Account: c.Account, ID: c.ID}
	listing, listed := m.listings[c.Symbol]
	recent := m.accepted[max(0, len(m.accepted)-m.setup.IDWindow):]

	switch {
	case c.Type == List && listed:
		ev.Reason = AlreadyListed
	case c.Type == List:
	case !amends && !listed:
		ev.Reason = UnknownSymbol
	case amends && i < 0:
		ev.Reason = UnknownOrder
	case c.Type == Expire && (m.open[i].Expires == 0 || m.open[i].Expires > m.now):
		ev.Reason = NotDue
	case c.Type == Order && (i >= 0 || slices.Contains(recent, orderKey{c.Account, c.ID})):
		ev.Reason = DuplicateID
	case (c.Type == Order || c.Type == Replace) && m.halted[c.Symbol]:
		ev.Reason = SymbolHalted
	case c.Price%listing.Tick != 0:
		ev.Reason = BadPrice
	case c.Qty%listing.Lot != 0:
		ev.Reason = BadQty
	case c.TIF == GTC && len(m.open) == m.setup.MaxOpenOrders:
		ev.Reason = TooManyOrders
	}

	switch {
	case ev.Reason != 0:
		ev.Type = Rejected
	case c.Type == List:
		m.listings[c.Symbol] = c
		ev.Type, ev.Tick, ev.Lot = Listed, c.Tick, c.Lot
	case c.Type == Halt:
		m.halted[c.Symbol], ev.Type = true, Halted
	case c.Type == Resume:
		m.halted[c.Symbol], ev.Type = false, Resumed
	case c.Type == Order:
		m.arrivals[orderKey{c.Account, c.ID}] = len(m.accepted)
		m.accepted = append(m.accepted, orderKey{c.Account, c.ID})
		ev.Type, ev.Side, ev.Price, ev.Qty, ev.TIF, ev.Expires = Accepted, c.Side, c.Price, c.Qty, c.TIF, c.Expires
		if c.Expires != 0 && c.Expires <= m.now {
			return []Event{ev, expiredEvent(&c)}
		}
		return append([]Event{ev}, m.match(c)...)
	case c.Type == Expire:
		return m.expire()
	case c.Type == Replace:
		c.Side, c.TIF, c.Expires = m.open[i].Side, GTC, m.open[i].Expires
		m.open = slices.Delete(m.open, i, i+1)
		ev.Type, ev.Price, ev.Qty = Replaced, c.Price, c.Qty
		return append([]Event{ev}, m.match(c)...)
	case c.Type == Reduce && c.Qty < m.open[i].Qty:
		m.open[i].Qty -= c.Qty
		ev.Type, ev.Qty = Reduced, m.open[i].Qty
	default:
		ev.Type, ev.Qty, ev.Reason = Cancelled, m.open[i].Qty, Requested
		m.open = slices.Delete(m.open, i, i+1)
	}
	return []Event{ev}
}

// expiring returns the open orders that have an expiry, in the order in which they expire.
func (m *model) expiring() []*Command {
	orders := slices.DeleteFunc(slices.Clone(m.open), func(o *Command) bool { return o.Expires == 0 })
	arrival := func(o *Command) int { return m.arrivals[orderKey{o.Account, o.ID}] }
	slices.SortFunc(orders, func(a, b *Command) int { return cmp.Or(cmp.Compare(a.Expires, b.Expires), arrival(a)-arrival(b)) })
	return orders
}

func (m *model) expire() (events []Event) {
	for _, o := range m.expiring() {
		if o.Expires <= m.now {
			events = append(events, expiredEvent(o))
			m.open = slices.DeleteFunc(m.open, func(other *Command) bool { return other == o })
		}
	}
	return events
}

func expiredEvent(o *Command) Event {
	return Event{Type: Cancelled, Symbol: o.Symbol, Account: o.Account, ID: o.ID, Qty: o.Qty, Reason: Expired}
}

// queue returns one side of a book in order of priority.
func (m *model) queue(symbol Name, side Side) []*Command {
	queue := slices.DeleteFunc(slices.Clone(m.open), func(o *Command) bool { return o.Symbol != symbol || o.Side != side })
	slices.SortStableFunc(queue, func(a, b *Command) int {
		if side == Buy {
			return cmp.Compare(b.Price, a.Price)
		}
		return cmp.Compare(a.Price, b.Price)
	})
	return queue
}

func (m *model) match(c Command) (events []Event) {
	queue := m.queue(c.Symbol, c.Side.Opposite())
	cancel := Event{Type: Cancelled, Symbol: c.Symbol, Account: c.Account, ID: c.ID, Qty: c.Qty, Reason: Unfilled}
	left, metOwn := c.Qty, false
	for _, o := range queue {
		tooDear := c.Price != 0 && ((c.Side == Buy && o.Price > c.Price) || (c.Side == Sell && o.Price < c.Price))
		if left == 0 || tooDear {
			break
		}
		if metOwn = o.Account == c.Account; metOwn {
			break
		}
		qty := min(left, o.Qty)
		left -= qty
		events = append(events, Event{
			Type: Trade, Symbol: c.Symbol, Account: c.Account, ID: c.ID, Side: c.Side,
			Price: o.Price, Qty: qty, MakerAccount: o.Account, MakerID: o.ID,
		})
	}
	if c.TIF == FOK && left > 0 {
		return []Event{cancel}
	}
	for i, trade := range events {
		queue[i].Qty -= trade.Qty
	}
	m.open = slices.DeleteFunc(m.open, func(o *Command) bool { return o.Qty == 0 })

	c.Qty, cancel.Qty = left, left
	switch {
	case left == 0:
		return events
	case metOwn:
		cancel.Reason = SelfTrade
	case c.TIF == GTC:
		m.open = append(m.open, &c)
		return events
	}
	return append(events, cancel)
}

var (
	testSymbols  = []Name{MustName("Y"), MustName("X")}
	testAccounts = []Name{MustName("A"), MustName("B"), MustName("sixteen-letters.")}
)

// drawCommand draws from small ranges, so that ids, prices and accounts collide.
func drawCommand(t *rapid.T, m *model) Command {
	symbol := rapid.SampledFrom(testSymbols).Draw(t, "symbol")
	small := func(label string, highest int) Decimal { return Decimal(rapid.IntRange(1, highest).Draw(t, label)) }
	c := Command{Type: rapid.SampledFrom([]CommandType{
		Order, Order, Order, Order, Order, Order, Order, Order, Replace, Replace, Cancel, Reduce, List, Resume, Resume, Halt, Expire,
	}).Draw(t, "type")}
	if _, listed := m.listings[symbol]; !listed && rapid.Bool().Draw(t, "list") {
		c.Type = List
	}
	if c.Type.aboutSymbol() {
		if c.Symbol = symbol; c.Type == List {
			c.Tick, c.Lot = small("tick", 2), small("lot", 2)
		}
		return c
	}

	c.Account, c.ID = rapid.SampledFrom(testAccounts).Draw(t, "account"), uint64(small("id", 40))
	if c.Type != Order && len(m.open) > 0 && small("aim", 5) < 5 {
		o := rapid.SampledFrom(m.open).Draw(t, "order")
		c.Account, c.ID = o.Account, o.ID
	}
	if c.Type != Cancel && c.Type != Expire {
		c.Qty = small("qty", 12)
	}
	switch c.Type {
	case Replace:
		c.Price = small("price", 40)
	case Order:
		c.Symbol, c.Side = symbol, Side(small("side", 2))
		if rapid.Bool().Draw(t, "expires") {
			// Many fall on one moment, and some have come already.
			c.Expires = m.now/10*10 + 10*Expiry(rapid.IntRange(-1, 12).Draw(t, "lifetime"))
		}
		c.TIF = rapid.SampledFrom([]TIF{GTC, GTC, GTC, GTC, FOK, IOC}).Draw(t, "tif")
		if c.TIF == GTC || rapid.Bool().Draw(t, "limit") {
			// Asks lie above bids on the whole, so that deep books build up.
			c.Price = small("price", 30) + 10*Decimal(c.Side-Buy)
		}
	}
	return c
}

// A failure prints the -rapid.seed that repeats it.
func TestEngineAgreesWithModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		setup := Setup{Rules: rulesVersion, IDWindow: rapid.IntRange(1, 12).Draw(t, "window"), MaxOpenOrders: 41 - rapid.IntRange(1, 40).Draw(t, "room")}
		m := &model{setup: setup, listings: map[Name]Command{}, halted: map[Name]bool{}, arrivals: map[orderKey]int{}}
		m.now = ExpiryAt(time.Unix(0, -100)) // so that the times pass through zero
		steady, restarted := newEngine(setup), newEngine(setup)

		step := func(c Command) {
			want := m.apply(c)
			for _, e := range []*Engine{steady, restarted} {
				if got := applyAt(t, e, c, m.now.Time()); !slices.Equal(got, want) {
					t.Fatalf("%s gave\n%+v, want\n%+v", c.AppendJSON(nil), got, want)
				}
			}
			checkBooks(t, steady, m)
			checkExpiries(t, steady, m)
			checkExpiries(t, restarted, m)
		}

		for range 300 {
			next := m.now + Expiry(rapid.IntRange(0, 2).Draw(t, "wait"))
			for due := m.expiring(); len(due) > 0 && due[0].Expires <= next; due = m.expiring() {
				m.now = due[0].Expires
				step(timerCommand(t, steady))
			}
			m.now = next
			step(drawCommand(t, m))
			if rapid.IntRange(0, 20).Draw(t, "restart") == 10 {
				restarted = restart(t, restarted)
			}
		}
		if !bytes.Equal(snapshotBytes(t, steady), snapshotBytes(t, restarted)) {
			t.Fatalf("restarts changed the snapshot of an equal state")
		}
	})
}

func checkExpiries(t *rapid.T, e *Engine, m *model) {
	for _, want := range m.open {
		if got, _ := e.Order(want.Account, want.ID); got.Expires != want.Expires {
			t.Fatalf("%+v should expire at %q", got, want.Expires)
		}
	}
	expiring := m.expiring()
	if int(e.expiries.heap.len) != len(expiring) {
		t.Fatalf("%d expiries are kept, want %d", int(e.expiries.heap.len), len(expiring))
	}
	var want time.Time
	if len(expiring) > 0 {
		first := expiring[0]
		want = first.Expires.Time()
		if got := timerCommand(t, e); got != (Command{Type: Expire, Account: first.Account, ID: first.ID}) {
			t.Fatalf("the timer's input is %+v, and %+v expires first", got, first)
		}
	}
	if got := e.NextTimer(); !got.Equal(want) {
		t.Fatalf("the next timer is at %v, want %v", got, want)
	}
}

func checkBooks(t *rapid.T, e *Engine, m *model) {
	if e.OpenOrders() != len(m.open) {
		t.Fatalf("%d orders are open, want %d", e.OpenOrders(), len(m.open))
	}
	if kept, most := int(e.orders.len)-1-len(e.orders.free), len(m.open)+m.setup.IDWindow; kept > most {
		t.Fatalf("%d orders are kept, and at most %d are open or recent", kept, most)
	}
	for _, symbol := range testSymbols {
		for _, side := range []Side{Buy, Sell} {
			checkTree(t, &e.levels, e.books.at(e.bySymbol[symbol]).side(side).root)
			queue := m.queue(symbol, side)
			for price, got := range e.Depth(symbol, side) {
				var want Decimal
				for ; len(queue) > 0 && queue[0].Price == price; queue = queue[1:] {
					want += queue[0].Qty
				}
				if want == 0 || got != want.total() {
					t.Fatalf("%v %v has %v at %v, want %v", symbol, side, got, price, want)
				}
			}
			if len(queue) > 0 {
				t.Fatalf("%v %v lacks the level at %v", symbol, side, queue[0].Price)
			}
		}
	}
}

// checkTree checks what no event shows: that a tree is balanced and its sums exact.
func checkTree(t failer, f *levelForest, root ref) (height int8, sum Total) {
	if root == 0 {
		return 0, Total{}
	}
	l := f.at(root)
	betterHeight, betterSum := checkTree(t, f, l.better)
	worseHeight, worseSum := checkTree(t, f, l.worse)
	height, sum = 1+max(betterHeight, worseHeight), l.qty.plus(betterSum).plus(worseSum)
	if lean := betterHeight - worseHeight; lean < -1 || lean > 1 || l.height != height || l.subtreeQty != sum {
		t.Fatalf("level %+v leans by %d, and should have height %d and sum %v", l, lean, height, sum)
	}
	return height, sum
}
