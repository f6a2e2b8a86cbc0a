package exchange

import (
	"cmp"
	"math"
	"time"

	"github.com/daybook/daybook"
)

// An Expiry is the time at which an order expires. The zero Expiry stands for none.
//
// It counts nanoseconds from the earliest time that a journal can store, so that the start
// of 1970 is a time like any other, and a later time is a larger number.
type Expiry uint64

// ExpiryAt returns the Expiry at t, which must pass [CheckTime].
func ExpiryAt(t time.Time) Expiry { return expiryOfUnixNano(t.UnixNano()) }

func expiryOfUnixNano(nanos int64) Expiry { return Expiry(nanos - math.MinInt64) }

func (x Expiry) unixNano() int64 { return int64(x) + math.MinInt64 }

// Time returns x in UTC, or the zero time for none.
func (x Expiry) Time() time.Time {
	if x == 0 {
		return time.Time{}
	}
	return time.Unix(0, x.unixNano()).UTC()
}

// String returns x in RFC 3339, or an empty string for none.
func (x Expiry) String() string {
	if x == 0 {
		return ""
	}
	return x.Time().Format(time.RFC3339Nano)
}

// isDue reports whether x is set, and has come by the time now.
func (x Expiry) isDue(now time.Time) bool { return x != 0 && x <= ExpiryAt(now) }

// maxExpiredAtOnce bounds the orders that one [Expire] cancels, and so its events. It is part
// of the matching rules: with another number, a journal would replay to other events.
const maxExpiredAtOnce = 1000

var _ daybook.Timers = (*Engine)(nil)

// NextTimer returns when the next open order expires, or the zero time if none does.
func (e *Engine) NextTimer() time.Time { return e.expiries.first().at.Time() }

// TimerInput returns the [Expire] command for that order. It names the order, so it differs
// from the one before it even when many orders expire at one moment.
func (e *Engine) TimerInput() []byte {
	o := e.orders.get(e.expiries.first().order)
	c := Command{Type: Expire, Account: o.account, ID: o.id}
	return c.Append(nil)
}

// expire cancels the orders that are due by now, provided that the order that c
// names is one of them. Like [Engine.amend], it completes c with that order's symbol.
func (e *Engine) expire(c *Command, now time.Time, out emitter) Reason {
	named, isOpen := e.Order(c.Account, c.ID)
	if !isOpen {
		return UnknownOrder
	}
	c.Symbol = named.Symbol
	if !named.Expires.isDue(now) {
		return NotDue
	}
	for range maxExpiredAtOnce {
		next := e.expiries.first()
		if !next.at.isDue(now) {
			break
		}
		o := e.describe(next.order)
		out.emit(&Event{Type: Cancelled, Symbol: o.Symbol, Account: o.Account, ID: o.ID, Qty: o.Qty, Reason: Expired})
		e.takeOff(next.order, o.Qty)
		e.release(next.order)
	}
	return 0
}

// release is called when a command is done with order r. If the order is no longer open, it
// loses its expiry, and also its id unless that is recent.
func (e *Engine) release(r ref) {
	if e.expiries.has(r) && !e.orders.get(r).isOpen() {
		e.expiries.remove(r)
	}
	e.orders.release(r)
}

// A deadline is the expiry of one open order.
type deadline struct {
	at Expiry
	// arrival puts orders that expire at the same time in the order of their acceptance.
	arrival uint64
	order   ref
}

func compareDeadlines(a, b deadline) int {
	if a.at != b.at {
		return cmp.Compare(a.at, b.at)
	}
	return cmp.Compare(a.arrival, b.arrival)
}

// An expiryQueue is a binary heap of deadlines, from which any one can be removed. It stands
// apart from the orders so that it takes no memory until an order has an expiry. Package
// container/heap would allocate for each deadline.
type expiryQueue struct {
	heap pagedList[uint32, deadline]
	// places has, by an order's ref, its index in heap plus one, or zero if it has no expiry.
	places   []uint32
	arrivals uint64
}

// first returns the earliest deadline, which is zero if there is none.
func (q *expiryQueue) first() deadline {
	if q.heap.len == 0 {
		return deadline{}
	}
	return *q.heap.get(0)
}

func (q *expiryQueue) has(r ref) bool { return int(r) < len(q.places) && q.places[r] != 0 }

// of returns the expiry of order r, or zero.
func (q *expiryQueue) of(r ref) Expiry {
	if !q.has(r) {
		return 0
	}
	return q.heap.get(q.places[r] - 1).at
}

// add gives an expiry to an order that has none.
func (q *expiryQueue) add(r ref, at Expiry) {
	if missing := int(r) + 1 - len(q.places); missing > 0 {
		q.places = append(q.places, make([]uint32, missing)...)
	}
	q.arrivals++
	q.heap.push(deadline{})
	q.settle(q.heap.len-1, deadline{at: at, arrival: q.arrivals, order: r})
}

// remove takes away the expiry of an order that has one.
func (q *expiryQueue) remove(r ref) {
	hole, last := q.places[r]-1, q.heap.pop()
	q.places[r] = 0
	if hole < q.heap.len {
		q.settle(hole, last)
	}
}

// settle moves a hole in the heap up or down to where d belongs, and puts d there.
func (q *expiryQueue) settle(hole uint32, d deadline) {
	for hole > 0 {
		parent := (hole - 1) / 2
		if compareDeadlines(*q.heap.get(parent), d) < 0 {
			break
		}
		q.set(hole, *q.heap.get(parent))
		hole = parent
	}
	for child := 2*hole + 1; child < q.heap.len; child = 2*hole + 1 {
		if child+1 < q.heap.len && compareDeadlines(*q.heap.get(child + 1), *q.heap.get(child)) < 0 {
			child++
		}
		if compareDeadlines(d, *q.heap.get(child)) < 0 {
			break
		}
		q.set(hole, *q.heap.get(child))
		hole = child
	}
	q.set(hole, d)
}

func (q *expiryQueue) set(i uint32, d deadline) { *q.heap.at(i), q.places[d.order] = d, i+1 }
