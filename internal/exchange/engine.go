package exchange

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/daybook/daybook"
)

// An Engine is the exchange's state: its books, the ids that are taken and the expiries.
// It is the [daybook.Machine] that [Definition] makes, and is not safe for
// concurrent use.
type Engine struct {
	setup    Setup
	books    slab[book]
	bySymbol map[Name]ref
	levels   levelForest
	orders   orderTable
	expiries expiryQueue
	open     int

	encoded [maxEventSize]byte
}

// NewEngine returns an engine with no books.
func NewEngine(setup Setup) (*Engine, error) {
	if err := setup.Validate(); err != nil {
		return nil, err
	}
	return newEngine(setup), nil
}

func newEngine(setup Setup) *Engine {
	return &Engine{
		setup:    setup,
		books:    newSlab[book](),
		bySymbol: make(map[Name]ref),
		levels:   levelForest{newSlab[level]()},
		orders:   newOrderTable(setup.IDWindow),
	}
}

// Clone returns an engine in the same state, which shares nothing with e.
func (e *Engine) Clone() *Engine {
	c := *e
	c.books, c.bySymbol = e.books.clone(), maps.Clone(e.bySymbol)
	c.levels.slab, c.orders.slab = e.levels.clone(), e.orders.clone()
	c.orders.buckets, c.orders.window = slices.Clone(e.orders.buckets), e.orders.window.clone()
	c.expiries.heap, c.expiries.places = e.expiries.heap.clone(), slices.Clone(e.expiries.places)
	return &c
}

// An emitter hands the events of one command to the journal.
type emitter struct {
	buf  *[maxEventSize]byte
	send func([]byte)
}

func (out emitter) emit(ev *Event) { out.send(ev.encode(out.buf)) }

// Apply carries out one encoded [Command]. It panics, with the state unchanged, on
// a malformed one, which a journal would have refused.
func (e *Engine) Apply(in daybook.Input, emit func(event []byte)) {
	var c Command
	if err := c.decode(in.Data); err != nil {
		panic(fmt.Errorf("exchange: input %d was not validated: %w", in.Seq, err))
	}
	out := emitter{buf: &e.encoded, send: emit}

	var reason Reason
	switch c.Type {
	case List:
		reason = e.list(&c, out)
	case Order:
		reason = e.order(&c, in.Time, out)
	case Reduce, Replace, Cancel:
		reason = e.amend(&c, out)
	case Halt, Resume:
		reason = e.setHalted(&c, out)
	case Execute:
		reason = e.recordTrade(&c, in.Seq, out)
	case Expire:
		reason = e.expire(&c, in.Time, out)
	}
	if reason != 0 {
		out.emit(&Event{Type: Rejected, Reason: reason, Symbol: c.Symbol, Account: c.Account, ID: c.ID})
	}
}

// Each command's method either returns a reason to reject it, having changed and
// emitted nothing, or carries it out and returns zero.

func (e *Engine) list(c *Command, out emitter) Reason {
	if e.IsListed(c.Symbol) {
		return AlreadyListed
	}
	e.bySymbol[c.Symbol] = e.books.put(book{symbol: c.Symbol, tick: c.Tick, lot: c.Lot})
	out.emit(&Event{Type: Listed, Symbol: c.Symbol, Tick: c.Tick, Lot: c.Lot})
	return 0
}

func (e *Engine) setHalted(c *Command, out emitter) Reason {
	bookRef := e.bySymbol[c.Symbol]
	if bookRef == 0 {
		return UnknownSymbol
	}
	ev := Event{Type: Resumed, Symbol: c.Symbol}
	if c.Type == Halt {
		ev.Type = Halted
	}
	e.books.at(bookRef).halted = c.Type == Halt
	out.emit(&ev)
	return 0
}

func (e *Engine) order(c *Command, now time.Time, out emitter) Reason {
	key := orderKey{c.Account, c.ID}
	bookRef := e.bySymbol[c.Symbol]
	b := e.books.at(bookRef)
	switch {
	case bookRef == 0:
		return UnknownSymbol
	case e.orders.find(key) != 0:
		return DuplicateID
	case b.halted:
		return SymbolHalted
	}
	if reason := b.checkSteps(c.Price, c.Qty); reason != 0 {
		return reason
	}
	if c.TIF == GTC && e.open >= e.setup.MaxOpenOrders {
		return TooManyOrders
	}

	r := e.orders.add(key)
	e.orders.markRecent(r)
	out.emit(&Event{
		Type: Accepted, Symbol: c.Symbol, Account: c.Account, ID: c.ID,
		Side: c.Side, Price: c.Price, Qty: c.Qty, TIF: c.TIF, Expires: c.Expires,
	})
	if c.Expires.isDue(now) {
		out.cancelled(c, c.Qty, Expired)
		return 0
	}
	e.match(r, bookRef, c, out)
	if c.Expires != 0 && e.orders.at(r).isOpen() {
		e.expiries.add(r, c.Expires)
	}
	return 0
}

// amend carries out a command on an open order. It completes c with that order's
// symbol, which a rejection reports too.
func (e *Engine) amend(c *Command, out emitter) Reason {
	r := e.orders.find(orderKey{c.Account, c.ID})
	o := e.orders.at(r)
	if !o.isOpen() {
		return UnknownOrder
	}
	l := e.levels.at(o.level)
	bookRef := l.book
	b := e.books.at(bookRef)
	c.Symbol = b.symbol
	if c.Type == Replace && b.halted {
		return SymbolHalted
	}
	if reason := b.checkSteps(c.Price, c.Qty); reason != 0 {
		return reason
	}

	switch {
	case c.Type == Replace:
		c.Side, c.TIF = l.rank.side(), GTC
		e.takeOff(r, o.qty)
		out.emit(&Event{Type: Replaced, Symbol: c.Symbol, Account: c.Account, ID: c.ID, Price: c.Price, Qty: c.Qty})
		e.match(r, bookRef, c, out)
	case c.Type == Reduce && c.Qty < o.qty:
		e.takeOff(r, c.Qty)
		out.emit(&Event{Type: Reduced, Symbol: c.Symbol, Account: c.Account, ID: c.ID, Qty: o.qty})
	default:
		out.cancelled(c, o.qty, Requested)
		e.takeOff(r, o.qty)
	}
	e.release(r)
	return 0
}

// takers is the account of the incoming side of every [Execute].
var takers = MustName("takers")

// recordTrade records a trade that has already happened on another venue. So it is not
// matched, and neither a halt nor the state of the maker can change its price or size.
func (e *Engine) recordTrade(c *Command, seq uint64, out emitter) Reason {
	bookRef := e.bySymbol[c.Symbol]
	maker, isOpen := e.Order(c.MakerAccount, c.MakerID)
	_, takerIsOpen := e.Order(takers, seq)
	switch {
	case bookRef == 0:
		return UnknownSymbol
	case isOpen && (maker.Symbol != c.Symbol || maker.Side == c.Side):
		return UnknownOrder
	case takerIsOpen:
		return DuplicateID
	}
	if reason := e.books.at(bookRef).checkSteps(c.Price, c.Qty); reason != 0 {
		return reason
	}

	out.emit(&Event{Type: Accepted, Symbol: c.Symbol, Account: takers, ID: seq, Side: c.Side, Price: c.Price, Qty: c.Qty, TIF: IOC})
	out.emit(&Event{
		Type: Trade, Symbol: c.Symbol, Price: c.Price, Qty: c.Qty,
		Side: c.Side, Account: takers, ID: seq,
		MakerAccount: c.MakerAccount, MakerID: c.MakerID,
	})
	if isOpen {
		r := e.orders.find(orderKey{c.MakerAccount, c.MakerID})
		e.takeOff(r, min(c.Qty, maker.Qty))
		e.release(r)
	}
	return 0
}

func (out emitter) cancelled(c *Command, left Decimal, reason Reason) {
	out.emit(&Event{Type: Cancelled, Symbol: c.Symbol, Account: c.Account, ID: c.ID, Qty: left, Reason: reason})
}
