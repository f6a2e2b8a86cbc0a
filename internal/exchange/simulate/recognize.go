package simulate

import (
	"slices"

	"github.com/daybook/daybook/internal/exchange"
)

// Opening returns the commands that every market begins with, which list its symbols.
func Opening() []exchange.Command {
	m := newMarket(0)
	opening := make([]exchange.Command, len(m.instruments))
	for i := range opening {
		opening[i], _ = m.step()
	}
	return opening
}

// A Recognizer tells whether a journal's commands, from the first on, could all have come
// from runs of [Join].
type Recognizer struct {
	// market is never run. It holds the names, and each account's last id.
	market  *market
	opening []exchange.Command
	// seq counts the commands, and lastOrder is the seq of the latest order.
	seq, lastOrder uint64
}

// NewRecognizer returns a Recognizer that has seen no commands.
func NewRecognizer() *Recognizer { return &Recognizer{market: newMarket(0), opening: Opening()} }

// Accepts reports whether a market could have sent c next.
func (r *Recognizer) Accepts(c exchange.Command) bool {
	r.seq++
	if r.seq <= uint64(len(r.opening)) {
		return c == r.opening[r.seq-1]
	}
	trader := slices.IndexFunc(r.market.accounts, func(a account) bool { return a.name == c.Account })
	ownSymbol := slices.ContainsFunc(r.market.instruments, func(in instrument) bool { return in.symbol == c.Symbol })
	switch c.Type {
	case exchange.Order:
		return trader >= 0 && ownSymbol && c.Expires == 0 && r.acceptsID(&r.market.accounts[trader], c.ID)
	case exchange.Reduce, exchange.Replace, exchange.Cancel:
		return trader >= 0
	case exchange.Halt, exchange.Resume:
		return ownSymbol
	}
	return false
}

// acceptsID tells a market's orders from those of a trader who has one of its names. In a
// market each account counts up by one, from the seq at which the run joined the journal.
func (r *Recognizer) acceptsID(trader *account, id uint64) bool {
	if id != trader.lastID+1 {
		if id <= r.lastOrder || id > r.seq {
			return false
		}
		for i := range r.market.accounts {
			r.market.accounts[i].lastID = id - 1
		}
	}
	trader.lastID, r.lastOrder = id, r.seq
	return true
}
