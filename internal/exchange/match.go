package exchange

// match trades order r, whose terms are in c, against its book, and then rests
// or cancels what is left.
func (e *Engine) match(r, bookRef ref, c *Command, out emitter) {
	makers := e.books.at(bookRef).side(c.Side.Opposite())
	limit := anyRank
	if c.Price != 0 {
		limit = rankOf(c.Side.Opposite(), c.Price)
	}
	if c.TIF == FOK && !e.canFill(makers.root, limit, c) {
		out.cancelled(c, c.Qty, Unfilled)
		return
	}

	left := c.Qty
	for left > 0 && makers.root != 0 {
		best := e.levels.at(e.levels.best(makers.root))
		if best.rank > limit {
			break
		}
		makerRef := best.head
		maker := e.orders.at(makerRef)
		if maker.account == c.Account {
			out.cancelled(c, left, SelfTrade)
			return
		}
		qty := min(left, maker.qty)
		out.emit(&Event{
			Type: Trade, Symbol: c.Symbol, Price: best.rank.price(), Qty: qty,
			Side: c.Side, Account: c.Account, ID: c.ID,
			MakerAccount: maker.account, MakerID: maker.id,
		})
		left -= qty
		e.takeOff(makerRef, qty)
		e.release(makerRef)
	}

	switch {
	case left == 0:
	case c.TIF == GTC:
		e.rest(r, bookRef, rankOf(c.Side, c.Price), left)
	default:
		out.cancelled(c, left, Unfilled)
	}
}

// canFill reports whether all of c would trade within limit, before it met an
// order of its own account.
func (e *Engine) canFill(root ref, limit rank, c *Command) bool {
	// The sums turn away an order that is too large without visiting the book,
	// which it could otherwise be made to do again and again at no cost.
	if !e.levels.qtyThrough(root, limit).covers(c.Qty) {
		return false
	}
	left := c.Qty
	for l := range e.levels.inOrder(root) {
		for r := l.head; r != 0; r = e.orders.get(r).next {
			maker := e.orders.get(r)
			if maker.account == c.Account {
				return false
			}
			if left -= maker.qty; left <= 0 {
				return true
			}
		}
	}
	return false
}
