package exchange

import (
	"bufio"
	"io"
	"slices"
	"strconv"
)

// WriteJSON writes the books in order of symbol, each with the open quantity at every price, and then the
// open orders: book by book, bids before asks, and each side in the order in which it would trade.
func (e *Engine) WriteJSON(dst io.Writer) error {
	books := slices.SortedFunc(e.books.from(1), func(a, b book) int { return compareNames(a.symbol, b.symbol) })
	w := &arrayWriter{Writer: bufio.NewWriter(dst)}
	w.open(`{"books":[`)
	for _, b := range books {
		head := w.element(&b.symbol).decimal("tick", b.tick).decimal("lot", b.lot).key("halted")
		w.open(string(strconv.AppendBool(head, b.halted)) + `,"bids":[`)
		e.writeDepth(w, b.symbol, Buy)
		w.open(`],"asks":[`)
		e.writeDepth(w, b.symbol, Sell)
		w.add([]byte("]}"))
	}
	w.open(`],"orders":[`)
	for _, b := range books {
		e.writeOrders(w, b.bids)
		e.writeOrders(w, b.asks)
	}
	w.add([]byte("]}"))
	return w.Flush()
}

func (e *Engine) writeDepth(w *arrayWriter, symbol Name, side Side) {
	for price, qty := range e.Depth(symbol, side) {
		w.add(append(w.next(), `{"price":"`+price.String()+`","qty":"`+qty.String()+`"}`...))
	}
}

func (e *Engine) writeOrders(w *arrayWriter, side bookSide) {
	for l := range e.levels.inOrder(side.root) {
		for r := l.head; r != 0; r = e.orders.get(r).next {
			o := e.describe(r)
			w.add(w.element(&o.Symbol).name("account", &o.Account).number("id", o.ID).word("side", sideWords, uint8(o.Side)).
				decimal("price", o.Price).decimal("qty", o.Qty).expiry(o.Expires).close())
		}
	}
}

// An arrayWriter puts commas between the elements of JSON arrays. Flush gives its first error.
type arrayWriter struct {
	*bufio.Writer
	// started says that the array in hand has an element.
	started bool
}

// open writes text that ends where an array begins.
func (w *arrayWriter) open(text string) {
	_, _ = w.WriteString(text)
	w.started = false
}

// add writes text that ends an element.
func (w *arrayWriter) add(text []byte) {
	_, _ = w.Write(text)
	w.started = true
}

// next returns a buffer to append the next element to.
func (w *arrayWriter) next() []byte {
	if w.started {
		return append(w.AvailableBuffer(), ',')
	}
	return w.AvailableBuffer()
}

// element begins an object whose first field is a symbol.
func (w *arrayWriter) element(symbol *Name) object {
	return append(w.next(), `{"symbol":"`+symbol.String()+`"`...)
}
