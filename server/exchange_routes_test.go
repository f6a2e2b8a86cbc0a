package server

import (
	"net/url"
	"slices"
	"testing"

	"github.com/daybook/daybook/internal/exchange"
	"github.com/daybook/daybook/internal/tests/must"
)

func TestBooks(t *testing.T) {
	f := start(t, rigging{})
	f.post(listCommand("X"), orderCommand("A", 1, "buy", "9", "1"), orderCommand("A", 2, "buy", "9.5", "2"), orderCommand("B", 1, "buy", "9.5", "3"),
		orderCommand("B", 2, "sell", "11", "4"), orderCommand("B", 3, "sell", "10", "5"), `{"type":"halt","symbol":"X"}`).is(200)
	f.get("/v1/books/X").is(200, `"halted":true,"seq":7,"bids":[{"price":"9.5","qty":"5"},{"price":"9","qty":"1"}],"asks":[{"price":"10","qty":"5"},{"price":"11","qty":"4"}]`)
	f.get("/v1/books/X?depth=1").is(200, `"bids":[{"price":"9.5","qty":"5"}],"asks":[{"price":"10","qty":"5"}]`)
	f.get("/v1/books/x").is(404, "not listed")
	f.get("/v1/books/X%20Y").is(400, "1 to 16 characters")
	f.get("/v1/books/").is(400)

	for _, symbol := range []string{"BTC/USD", "BRK.B", "BTC//USD", "/", "..", "A/../X", "X/"} {
		// A journal of release 1 may hold symbols that can no longer be listed over HTTP.
		list := exchange.Command{Type: exchange.List, Symbol: exchange.MustName(symbol), Tick: exchange.One / 100, Lot: exchange.One}
		must.Get(f.journal.Submit(t.Context(), list.Append(nil)))
		for _, path := range []string{symbol, url.PathEscape(symbol)} {
			f.get("/v1/books/"+path).is(200, `"symbol":"`+symbol+`"`, `"bids":[],"asks":[]`)
		}
	}
	f.get("/v1/symbols").is(200, `"last_event":14,"symbols":[{"symbol":"..",`, `{"symbol":"X","tick":"0.01","lot":"1","halted":true}`)
}

func TestOrderPages(t *testing.T) {
	f := start(t, rigging{before: restOrders(t, 5)})
	f.post(orderCommand("A", 9, "buy", "0.5", "4"), orderCommand("B", 1, "sell", "1", "1"), `{"type":"reduce","account":"A","id":9,"qty":1}`).is(200)
	ids := func(query string) (ids []uint64) {
		page := decoded[orderPage](f.get("/v1/orders?account=A&limit=3" + query).is(200))
		for _, o := range page.Orders {
			ids = append(ids, o.ID)
		}
		return append(ids, page.Next)
	}
	if got := ids(""); !slices.Equal(got, []uint64{2, 3, 4, 5}) {
		t.Errorf("the first page and its next are %v", got)
	}
	f.post(`{"type":"cancel","account":"A","id":5}`).is(200)
	f.get("/v1/orders?account=A&from=5").is(200, `{"orders":[{"account":"A","id":9,"symbol":"X","side":"buy","price":"0.5","qty":"3"}]}`)
	f.get("/v1/orders?account=B").is(200, `{"orders":[]}`)
	f.get("/v1/orders").is(400, "name an account")
	f.get("/v1/orders?account=A+B").is(400)
}
