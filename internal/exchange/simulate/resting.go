package simulate

import "github.com/daybook/daybook/internal/exchange"

type orderKey struct {
	account exchange.Name
	id      uint64
}

type restingOrder struct {
	orderKey
	symbol exchange.Name
	side   exchange.Side
	qty    exchange.Decimal
}

// restingOrders follows from events which orders are open. It keeps them in a
// slice, so that one can be drawn at random.
type restingOrders struct {
	orders     []restingOrder
	places     map[orderKey]int
	lastFilled orderKey
}

func (r *restingOrders) observe(data []byte) {
	ev, err := exchange.DecodeEvent(data)
	if err != nil {
		panic(err) // the engine has just encoded it
	}
	key := orderKey{ev.Account, ev.ID}
	switch ev.Type {
	case exchange.Accepted:
		r.places[key] = len(r.orders)
		r.orders = append(r.orders, restingOrder{key, ev.Symbol, ev.Side, ev.Qty})
	case exchange.Reduced, exchange.Replaced:
		r.orders[r.places[key]].qty = ev.Qty
	case exchange.Cancelled:
		r.remove(key)
	case exchange.Trade:
		r.fill(key, ev.Qty)
		r.fill(orderKey{ev.MakerAccount, ev.MakerID}, ev.Qty)
	}
}

func (r *restingOrders) fill(key orderKey, qty exchange.Decimal) {
	o := &r.orders[r.places[key]]
	if o.qty -= qty; o.qty == 0 {
		r.remove(key)
		r.lastFilled = key
	}
}

func (r *restingOrders) remove(key orderKey) {
	place, last := r.places[key], len(r.orders)-1
	r.orders[place] = r.orders[last]
	r.places[r.orders[place].orderKey] = place
	r.orders = r.orders[:last]
	delete(r.places, key)
}
