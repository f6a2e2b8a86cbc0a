package exchange

import "iter"

// A book is one listed symbol.
type book struct {
	symbol     Name
	tick, lot  Decimal
	halted     bool
	bids, asks bookSide
}

type bookSide struct {
	root   ref // of the tree of levels
	orders int
}

func (b *book) side(s Side) *bookSide {
	if s == Buy {
		return &b.bids
	}
	return &b.asks
}

// checkSteps returns why the book cannot take this price and quantity, or zero.
func (b *book) checkSteps(price, qty Decimal) Reason {
	switch {
	case price%b.tick != 0:
		return BadPrice
	case qty%b.lot != 0:
		return BadQty
	}
	return 0
}

// rest opens order r at the back of the queue at its price.
func (e *Engine) rest(r, bookRef ref, at rank, qty Decimal) {
	side := e.books.at(bookRef).side(at.side())
	levelRef := e.levels.addQty(side.root, at, qty)
	if levelRef == 0 {
		levelRef = e.levels.put(level{rank: at, book: bookRef, qty: qty.total()})
		side.root = e.levels.insert(side.root, levelRef)
	}

	o, l := e.orders.at(r), e.levels.at(levelRef)
	o.qty, o.level, o.prev, o.next = qty, levelRef, l.tail, 0
	if l.tail == 0 {
		l.head = r
	} else {
		e.orders.at(l.tail).next = r
	}
	l.tail = r
	side.orders++
	e.open++
}

// takeOff takes qty off open order r, and the order off the book if that is all
// of it. The caller releases the order when it has no more use for it.
func (e *Engine) takeOff(r ref, qty Decimal) {
	o := e.orders.at(r)
	l := e.levels.at(o.level)
	side := e.books.at(l.book).side(l.rank.side())
	if o.qty -= qty; o.qty > 0 {
		e.levels.addQty(side.root, l.rank, -qty)
		return
	}

	if o.prev == 0 {
		l.head = o.next
	} else {
		e.orders.at(o.prev).next = o.next
	}
	if o.next == 0 {
		l.tail = o.prev
	} else {
		e.orders.at(o.next).prev = o.prev
	}
	if l.head == 0 {
		side.root = e.levels.remove(side.root, l.rank)
		e.levels.drop(o.level)
	} else {
		e.levels.addQty(side.root, l.rank, -qty)
	}
	o.level = 0
	side.orders--
	e.open--
}

// OpenOrders returns how many orders rest on all books together.
func (e *Engine) OpenOrders() int { return e.open }

// IsListed reports whether symbol has a book.
func (e *Engine) IsListed(symbol Name) bool { return e.bySymbol[symbol] != 0 }

// Depth yields each price on one side of a book, best first, with the quantity
// that is open there. The engine must not change meanwhile.
func (e *Engine) Depth(symbol Name, side Side) iter.Seq2[Decimal, Total] {
	return func(yield func(Decimal, Total) bool) {
		for l := range e.levels.inOrder(e.books.get(e.bySymbol[symbol]).side(side).root) {
			if !yield(l.rank.price(), l.qty) {
				return
			}
		}
	}
}
