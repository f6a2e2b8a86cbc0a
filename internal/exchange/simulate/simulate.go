// Package simulate makes up order flow for demonstrations, tests and benchmarks.
package simulate

import (
	"iter"
	"math/rand/v2"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/exchange"
)

// Market yields exactly n valid commands, each with a time later than the last.
// The seed alone decides them, on every platform, and a shorter run is a prefix of
// a longer one. It begins by listing its symbols, and never has more than 4,000
// orders open.
func Market(seed uint64, n int) iter.Seq2[exchange.Command, time.Time] {
	return func(yield func(exchange.Command, time.Time) bool) {
		m := newMarket(seed)
		for range n {
			if !yield(m.step()) {
				return
			}
		}
	}
}

const (
	// maxOpen bounds the open orders. Their number hovers at about half of it.
	maxOpen = 4000
	// haltLength is how many commands a halt lasts.
	haltLength = 60
	// maxDistance is the most ticks between a new order and the fair price.
	maxDistance = 64
)

var openingBell = time.Date(2025, time.January, 6, 14, 30, 0, 0, time.UTC)

type instrument struct {
	symbol    exchange.Name
	tick, lot exchange.Decimal
	// fair wanders, and is drawn back to opening. Both count ticks.
	opening, fair int
}

type account struct {
	name   exchange.Name
	lastID uint64
}

// A market runs its commands through an engine of its own and watches the events,
// as traders do. Without that it would keep cancelling orders that have traded.
type market struct {
	rng         *rand.Rand
	now         time.Time
	instruments []instrument
	accounts    []account

	listed   int
	halted   *instrument
	haltLeft int

	engine  *exchange.Engine
	resting restingOrders
	observe func(event []byte)
	encoded []byte
}

func newMarket(seed uint64) *market {
	const cent, share = exchange.One / 100, exchange.One
	setup := exchange.DefaultSetup()
	setup.IDWindow = 1 // no id is ever reused
	engine, err := exchange.NewEngine(setup)
	if err != nil {
		panic(err)
	}
	m := &market{
		rng: rand.New(rand.NewPCG(seed, 0)),
		now: openingBell,
		instruments: []instrument{
			{symbol: exchange.MustName("ACME"), tick: cent, lot: share, opening: 18_750},
			{symbol: exchange.MustName("BOLT"), tick: cent, lot: share, opening: 4_210},
			{symbol: exchange.MustName("CRUX"), tick: 5 * cent, lot: share, opening: 12_400},
			{symbol: exchange.MustName("GOLD/USD"), tick: 10 * cent, lot: share / 1000, opening: 26_400},
		},
		engine:  engine,
		resting: restingOrders{places: make(map[orderKey]int)},
	}
	for _, name := range []string{"alder", "birch", "cedar", "elm", "fir", "hazel", "larch", "maple", "oak", "pine", "rowan", "willow"} {
		m.accounts = append(m.accounts, account{name: exchange.MustName(name)})
	}
	m.observe = m.resting.observe
	return m
}

func (m *market) step() (exchange.Command, time.Time) {
	c := m.choose()
	m.encoded = c.Append(m.encoded[:0])
	m.engine.Apply(daybook.Input{Data: m.encoded}, m.observe)
	// Real flow comes in bursts: gaps of a microsecond up to some milliseconds.
	m.now = m.now.Add(time.Microsecond + time.Duration(m.rng.IntN(4096<<m.rng.IntN(12))))
	return c, m.now
}

func (m *market) choose() exchange.Command {
	if m.listed < len(m.instruments) {
		in := &m.instruments[m.listed]
		m.listed++
		in.fair = in.opening
		return exchange.Command{Type: exchange.List, Symbol: in.symbol, Tick: in.tick, Lot: in.lot}
	}
	if m.halted == nil && m.oneIn(2000) {
		m.halted, m.haltLeft = m.pickInstrument(), haltLength
		return exchange.Command{Type: exchange.Halt, Symbol: m.halted.symbol}
	}
	if m.halted != nil {
		if m.haltLeft--; m.haltLeft == 0 {
			symbol := m.halted.symbol
			m.halted = nil
			return exchange.Command{Type: exchange.Resume, Symbol: symbol}
		}
	}
	// The fuller the books, the likelier a command about an open order. At maxOpen
	// it is certain. The floor gives a short run its share of them too.
	if open := len(m.resting.orders); open > 0 && m.rng.IntN(maxOpen) < max(open, maxOpen*2/5) {
		return m.amend()
	}
	return m.order()
}

func (m *market) order() exchange.Command {
	in := m.pickInstrument()
	m.wander(in)
	trader := &m.accounts[m.skewed(len(m.accounts))]
	trader.lastID++
	c := exchange.Command{
		Type: exchange.Order, Account: trader.name, ID: trader.lastID,
		Symbol: in.symbol, Side: exchange.Buy, Qty: m.qty(in), TIF: exchange.GTC,
	}
	if m.oneIn(2) {
		c.Side = exchange.Sell
	}
	switch percent := m.rng.IntN(100); {
	case percent < 94:
		c.Price = m.passivePrice(in, c.Side)
	case percent < 98:
		c.TIF, c.Price = exchange.IOC, in.price(c.Side, -3)
	case percent < 99:
		c.TIF, c.Price = exchange.FOK, in.price(c.Side, -3)
	default:
		c.TIF = exchange.IOC
	}
	return c
}

func (m *market) amend() exchange.Command {
	// Most orders are withdrawn young, and young ones lie near the end.
	orders := m.resting.orders
	place := m.rng.IntN(len(orders))
	if !m.oneIn(4) {
		place = len(orders) - 1 - m.skewed(min(len(orders), 32))
	}
	o := orders[place]
	in := m.instrument(o.symbol)

	c := exchange.Command{Type: exchange.Cancel, Account: o.account, ID: o.id}
	switch percent := m.rng.IntN(100); {
	case percent < 4:
		c.Type, c.Qty = exchange.Reduce, max(o.qty/in.lot/2, 1)*in.lot
	case percent < 14 && in != m.halted:
		c.Type, c.Price, c.Qty = exchange.Replace, m.passivePrice(in, o.side), m.qty(in)
	case m.oneIn(200) && m.resting.lastFilled.id != 0:
		// A cancel that lost the race with a trade, and will be rejected.
		c.Account, c.ID = m.resting.lastFilled.account, m.resting.lastFilled.id
	}
	return c
}

// wander now and then moves the fair price by a tick. The further it has strayed
// the likelier it turns back, so it stays within a quarter of the opening price.
func (m *market) wander(in *instrument) {
	if !m.oneIn(8) {
		return
	}
	reach := in.opening / 4
	if m.rng.IntN(2*reach)-reach >= in.fair-in.opening {
		in.fair++
	} else {
		in.fair--
	}
}

// price returns the price that lies some ticks behind the fair one, as seen from side.
func (in *instrument) price(side exchange.Side, behind int) exchange.Decimal {
	if side == exchange.Buy {
		behind = -behind
	}
	return exchange.Decimal(in.fair+behind) * in.tick
}

func (m *market) passivePrice(in *instrument, side exchange.Side) exchange.Decimal {
	return in.price(side, 1+m.skewed(1+m.rng.IntN(maxDistance)))
}

// qty is mostly a few hundred lots, in round numbers.
func (m *market) qty(in *instrument) exchange.Decimal {
	lots := 100 * (1 + m.skewed(6))
	if m.oneIn(4) {
		lots = 1 + m.rng.IntN(99)
	}
	return exchange.Decimal(lots) * in.lot
}

func (m *market) pickInstrument() *instrument {
	for {
		if in := &m.instruments[m.skewed(len(m.instruments))]; in != m.halted {
			return in
		}
	}
}

func (m *market) instrument(symbol exchange.Name) *instrument {
	i := 0
	for m.instruments[i].symbol != symbol {
		i++
	}
	return &m.instruments[i]
}

// All chance is drawn as integers, since floating point differs between platforms.

func (m *market) oneIn(n int) bool { return m.rng.IntN(n) == 0 }

// skewed returns a number below n, a small one more often than a large one.
func (m *market) skewed(n int) int { return min(m.rng.IntN(n), m.rng.IntN(n)) }
