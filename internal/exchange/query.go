package exchange

import "iter"

// A Listing is the terms on which a symbol trades.
type Listing struct {
	Tick, Lot Decimal
	Halted    bool
}

// Listing returns a symbol's terms, or false if it has no book.
func (e *Engine) Listing(symbol Name) (Listing, bool) {
	r := e.bySymbol[symbol]
	b := e.books.get(r)
	return Listing{Tick: b.tick, Lot: b.lot, Halted: b.halted}, r != 0
}

// An OpenOrder is an order that rests on a book. Qty is what is left of it.
type OpenOrder struct {
	Account    Name
	ID         uint64
	Symbol     Name
	Side       Side
	Price, Qty Decimal
	Expires    Expiry
}

// Order looks up an open order in constant time.
func (e *Engine) Order(account Name, id uint64) (OpenOrder, bool) {
	r := e.orders.find(orderKey{account, id})
	if !e.orders.get(r).isOpen() {
		return OpenOrder{}, false
	}
	return e.describe(r), true
}

// IsTaken reports whether a new order with this account and id would be a duplicate.
func (e *Engine) IsTaken(account Name, id uint64) bool {
	return e.orders.find(orderKey{account, id}) != 0
}

// Best returns the order that is first in line on one side of a book, if there is any.
func (e *Engine) Best(symbol Name, side Side) (OpenOrder, bool) {
	root := e.books.get(e.bySymbol[symbol]).side(side).root
	if root == 0 {
		return OpenOrder{}, false
	}
	return e.describe(e.levels.get(e.levels.best(root)).head), true
}

// Setup returns the setup that the engine was made with.
func (e *Engine) Setup() Setup { return e.setup }

// Orders yields every open order, in no stated order. The engine must not change
// meanwhile.
func (e *Engine) Orders() iter.Seq[OpenOrder] {
	return func(yield func(OpenOrder) bool) {
		for r := range e.orders.len {
			if e.orders.get(r).isOpen() && !yield(e.describe(r)) {
				return
			}
		}
	}
}

func (e *Engine) describe(r ref) OpenOrder {
	o := e.orders.get(r)
	l := e.levels.get(o.level)
	return OpenOrder{
		Account: o.account, ID: o.id, Symbol: e.books.get(l.book).symbol,
		Side: l.rank.side(), Price: l.rank.price(), Qty: o.qty, Expires: e.expiries.of(r),
	}
}

// Symbols yields every listed symbol, in no stated order. The engine must not change
// meanwhile.
func (e *Engine) Symbols() iter.Seq2[Name, Listing] {
	return func(yield func(Name, Listing) bool) {
		for b := range e.books.from(1) {
			if !yield(b.symbol, Listing{Tick: b.tick, Lot: b.lot, Halted: b.halted}) {
				return
			}
		}
	}
}
