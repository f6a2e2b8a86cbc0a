package simulate

import (
	"iter"
	"slices"

	"github.com/daybook/daybook/internal/exchange"
)

// Join returns an endless [Market] for an exchange that may have seen one before: e,
// after so many inputs. It first cancels the orders that an earlier market left open and
// lifts its halt, and it uses only ids that no earlier one can have reached. It is done
// with e when it returns.
func Join(seed uint64, e *exchange.Engine, inputs uint64) iter.Seq[exchange.Command] {
	m := newMarket(seed)
	var opening []exchange.Command
	for o := range e.Orders() {
		if slices.ContainsFunc(m.accounts, func(a account) bool { return a.name == o.Account }) &&
			slices.ContainsFunc(m.instruments, func(in instrument) bool { return in.symbol == o.Symbol }) {
			opening = append(opening, exchange.Command{Type: exchange.Cancel, Account: o.Account, ID: o.ID})
		}
	}
	for range m.instruments {
		list, _ := m.step()
		if listing, listed := e.Listing(list.Symbol); !listed {
			opening = append(opening, list)
		} else if listing.Halted {
			opening = append(opening, exchange.Command{Type: exchange.Resume, Symbol: list.Symbol})
		}
	}
	for i := range m.accounts {
		m.accounts[i].lastID = inputs
	}
	return func(yield func(exchange.Command) bool) {
		for _, c := range opening {
			if !yield(c) {
				return
			}
		}
		for {
			if c, _ := m.step(); !yield(c) {
				return
			}
		}
	}
}
