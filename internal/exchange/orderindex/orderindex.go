// Package orderindex keeps each account's open orders sorted by id, from the exchange's events.
package orderindex

import (
	"cmp"
	"iter"
	"slices"
	"sort"

	"github.com/daybook/daybook/internal/exchange"
)

// An Index lists each account's open orders by id. The engine has no use for such
// a list, so it is kept from the events, off the order path, at 16 bytes an order.
type Index map[exchange.Name]runs

// An indexed order has its quantity, because a trade does not say whether it was the last.
type indexed struct {
	id  uint64
	qty exchange.Decimal
}

// runs is a sorted list, cut up so that a change moves little of it. No run is empty,
// and no two neighbours would fit in half of one.
type runs [][]indexed

const maxRun = 256

// New indexes the orders that are open now.
func New(orders iter.Seq[exchange.OpenOrder]) Index {
	x := Index{}
	for o := range orders {
		if x[o.Account] == nil {
			x[o.Account] = make(runs, 1)
		}
		all := &x[o.Account][0]
		*all = append(*all, indexed{o.ID, o.Qty})
	}
	for account, unsorted := range x {
		slices.SortFunc(unsorted[0], func(a, b indexed) int { return cmp.Compare(a.id, b.id) })
		var rs runs
		for run := range slices.Chunk(unsorted[0], maxRun) {
			rs = append(rs, slices.Clone(run))
		}
		x[account] = rs
	}
	return x
}

// Apply brings the index up to date with the next event.
func (x Index) Apply(ev *exchange.Event) {
	switch ev.Type {
	case exchange.Accepted:
		if ev.TIF == exchange.GTC {
			x.add(ev.Account, indexed{ev.ID, ev.Qty})
		}
	case exchange.Reduced, exchange.Replaced:
		x.change(ev.Account, ev.ID, func(exchange.Decimal) exchange.Decimal { return ev.Qty })
	case exchange.Cancelled:
		x.change(ev.Account, ev.ID, func(exchange.Decimal) exchange.Decimal { return 0 })
	case exchange.Trade:
		fill := func(qty exchange.Decimal) exchange.Decimal { return qty - ev.Qty }
		x.change(ev.Account, ev.ID, fill)
		x.change(ev.MakerAccount, ev.MakerID, fill)
	}
}

// find returns where id is or would go. There must be a run.
func (rs runs) find(id uint64) (run, place int, found bool) {
	run = sort.Search(len(rs)-1, func(i int) bool { return rs[i+1][0].id > id })
	place, found = slices.BinarySearchFunc(rs[run], id, func(o indexed, id uint64) int { return cmp.Compare(o.id, id) })
	return run, place, found
}

func (x Index) add(account exchange.Name, o indexed) {
	rs := x[account]
	if len(rs) == 0 {
		x[account] = runs{{o}}
		return
	}
	i, place, _ := rs.find(o.id)
	switch run := rs[i]; {
	case len(run) < maxRun:
		rs[i] = slices.Insert(run, place, o)
	case i == len(rs)-1 && place == maxRun:
		// Ids mostly rise, and then every run is left full.
		x[account] = append(rs, []indexed{o})
	default:
		rs[i] = run[:maxRun/2]
		x[account] = slices.Insert(rs, i+1, slices.Clone(run[maxRun/2:]))
		x.add(account, o)
	}
}

// change sets what is left of an order, if it is listed, and drops it at zero.
func (x Index) change(account exchange.Name, id uint64, left func(exchange.Decimal) exchange.Decimal) {
	rs := x[account]
	if len(rs) == 0 {
		return
	}
	i, place, found := rs.find(id)
	if !found {
		return
	}
	o := &rs[i][place]
	if o.qty = left(o.qty); o.qty > 0 {
		return
	}
	if rs[i] = slices.Delete(rs[i], place, place+1); len(rs[i]) == 0 {
		rs = slices.Delete(rs, i, i+1)
	} else if len(rs[i]) < cap(rs[i])/4 {
		rs[i] = slices.Clone(rs[i])
	}
	if rs = rs.join(i).join(i - 1); len(rs) == 0 {
		delete(x, account)
	} else {
		x[account] = rs
	}
}

// join makes one run of i and the next, if both are there and small.
func (rs runs) join(i int) runs {
	if i < 0 || i+1 >= len(rs) || len(rs[i])+len(rs[i+1]) > maxRun/2 {
		return rs
	}
	rs[i] = append(rs[i], rs[i+1]...)
	return slices.Delete(rs, i+1, i+2)
}

// IDs returns an account's first n ids from the id from on.
func (x Index) IDs(account exchange.Name, from uint64, n int) (ids []uint64) {
	rs := x[account]
	if len(rs) == 0 {
		return nil
	}
	i, place, _ := rs.find(from)
	for _, run := range rs[i:] {
		for _, o := range run[place:] {
			if ids = append(ids, o.id); len(ids) == n {
				return ids
			}
		}
		place = 0
	}
	return ids
}
