package simulate

import (
	"slices"
	"sync"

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

// unstarted is a market that is only looked at, for its names.
var unstarted = sync.OnceValue(func() *market { return newMarket(0) })

// CouldSend reports whether c names no account or symbol but a market's own.
func CouldSend(c exchange.Command) bool {
	m := unstarted()
	ownAccount := slices.ContainsFunc(m.accounts, func(a account) bool { return a.name == c.Account })
	ownSymbol := slices.ContainsFunc(m.instruments, func(in instrument) bool { return in.symbol == c.Symbol })
	switch c.Type {
	case exchange.Order:
		return ownAccount && ownSymbol
	case exchange.Reduce, exchange.Replace, exchange.Cancel:
		return ownAccount
	case exchange.List, exchange.Halt, exchange.Resume:
		return ownSymbol
	}
	return false
}
