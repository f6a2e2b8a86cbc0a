package main

import (
	"cmp"
	"container/heap"
	"time"
)

// A hold is a payment whose money is set aside, until the payee captures it or it expires.
type hold struct {
	payment
	Expires time.Time `json:"expires"`
}

// NextTimer and TimerInput ask the journal for an input when the first hold runs out.
func (l *ledger) NextTimer() time.Time {
	if len(l.expiries) == 0 {
		return time.Time{}
	}
	return l.expiries[0].at
}

func (l *ledger) TimerInput() []byte { return []byte(`{"type":"expire"}`) }

// expire goes by the input's time, so an operator who sends one early does no harm.
func (l *ledger) expire(now time.Time, emit func([]byte)) {
	for len(l.expiries) > 0 && !l.expiries[0].at.After(now) {
		id := l.expiries[0].hold
		h := l.Holds[id]
		l.end(id, h.From)
		emit(event{Type: "expired", payment: h.payment, Hold: id}.encode())
	}
}

func (l *ledger) place(id uint64, h hold) event {
	l.Balances[h.From] -= h.Cents
	l.Holds[id] = h
	heap.Push(&l.expiries, expiry{h.Expires, id})
	return event{Type: "held", payment: h.payment, Hold: id, Expires: h.Expires}
}

// capture need not look at the time, since a timer comes before any later input.
func (l *ledger) capture(id uint64, payee string) event {
	h := l.Holds[id]
	if h.To != payee {
		return event{Type: "no_hold", payment: payment{To: payee}, Hold: id}
	}
	l.end(id, payee)
	return event{Type: "posted", payment: h.payment, Hold: id}
}

// end closes a hold, and gives its money to an account.
func (l *ledger) end(id uint64, account string) {
	l.Balances[account] += l.Holds[id].Cents
	delete(l.Holds, id)
	for len(l.expiries) > 0 && l.Holds[l.expiries[0].hold] == (hold{}) {
		heap.Pop(&l.expiries)
	}
}

// indexHolds rebuilds the expiries, which a snapshot leaves out.
func (l *ledger) indexHolds() {
	for id, h := range l.Holds {
		heap.Push(&l.expiries, expiry{h.Expires, id})
	}
}

// expiries is a heap, earliest first. A captured hold stays in it until it reaches the top,
// so the top is always an open hold.
type expiries []expiry

type expiry struct {
	at   time.Time
	hold uint64
}

// Less breaks ties by the hold, so that the order does not depend on how the heap was built.
func (e expiries) Less(i, j int) bool {
	return cmp.Or(e[i].at.Compare(e[j].at), cmp.Compare(e[i].hold, e[j].hold)) < 0
}

func (e expiries) Len() int      { return len(e) }
func (e expiries) Swap(i, j int) { e[i], e[j] = e[j], e[i] }
func (e *expiries) Push(x any)   { *e = append(*e, x.(expiry)) }

func (e *expiries) Pop() any {
	last := (*e)[len(*e)-1]
	*e = (*e)[:len(*e)-1]
	return last
}
