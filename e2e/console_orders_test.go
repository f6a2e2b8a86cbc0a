package e2e

import (
	"bytes"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	goclient "github.com/daybook/daybook/client"
)

func list(s *service, symbol string) {
	s.t.Helper()
	s.call(http.MethodPost, "/v1/commands", fmt.Sprintf(`{"type": "list", "symbol": %q, "tick": "0.01", "lot": "1"}`, symbol))
}

// rest places orders of 10 ACME with the ids from first to last, each at its id as the price.
func rest(s *service, account, side string, first, last int) {
	s.t.Helper()
	var orders []string
	for id := first; id <= last; id++ {
		orders = append(orders, fmt.Sprintf(`{"type": "order", "account": %q, "id": %d, "symbol": "ACME", "side": %q, "price": "%[2]d", "qty": "10"}`, account, id, side))
	}
	s.call(http.MethodPost, "/v1/commands", "["+strings.Join(orders, ",")+"]")
}

// wantSent checks how many commands of a type the journal has from the console's account.
func (j journal) wantSent(kind string, want int) {
	j.t.Helper()
	got := 0
	j.cat(func(line []byte) {
		if bytes.Contains(line, []byte(`"type":"`+kind+`"`)) && bytes.Contains(line, []byte(`"account":"console"`)) {
			got++
		}
	}, "input")
	if got != want {
		j.t.Fatalf("the journal has %d commands of type %s from the console, want %d", got, kind, want)
	}
}

func (b *browser) seesOrders(n int) {
	b.t.Helper()
	b.until(`'rows: ' + document.querySelectorAll('#orders tr').length + '.'`, fmt.Sprintf("rows: %d.", n))
}

func TestConsolePlacesOneOrderForARepeatedPress(t *testing.T) {
	j := newJournal(t)
	s := j.serve()
	list(s, "ACME")
	rest(s, "maker", "sell", 20, 39)
	b := openBrowser(t, s.url)
	for i, repeat := range []func(){
		func() { b.click("#place", 2) },
		func() { b.doubleTap("#place") },
		func() { b.pressOften("#qty", 2) },
		func() { b.pressOften("#place", 13) },
	} {
		b.prepare("10", "")
		repeat()
		b.sees("#ticket-outcome", "Buy 10 ACME at market was accepted", fmt.Sprintf("10 traded at %d.", 20+i))
		j.wantSent("order", i+1)
	}
}

func TestConsoleShowsTheResultOfWhatTheBrowserResends(t *testing.T) {
	j := newJournal(t)
	s := j.serve("--key-window", "5")
	list(s, "ACME")
	rest(s, "maker", "sell", 20, 20)
	relay := newWebRelay(t, s.url)
	b := openBrowser(t, relay.url)
	b.expectFailedRequests(outageNoise)

	b.prepare("14", "20")
	relay.cutOnce(deliver)
	b.keys(kb.Enter)
	b.sees("#ticket-outcome", "was accepted", "10 traded at 20, 4 on the book")
	b.sees("#orders button")
	relay.cutOnce(deliver)
	b.press("#orders button")
	b.sees("#cancel-outcome", "is done, with 4 left")
	j.wantSent("order", 1)
	j.wantSent("cancel", 1)

	t.Log("the first try arrives, and the browser's second is refused")
	b.prepare("3", "19")
	relay.cutOnce(refuse)
	b.keys(kb.Enter)
	b.sees("#ticket-outcome", "has been found", "Buy 3 ACME at 19 was accepted")
	b.seesNone("#ticket-outcome", "refused")

	t.Log("an order whose key has left the window is not said to be absent")
	relay.cutInputs(loseAnswer)
	b.buy("4", "18")
	b.sees("#ticket-outcome", "Buy 4 ACME at 18 got no answer")
	other, err := goclient.New(s.url, goclient.Options{})
	must(t, err)
	defer other.Close()
	for range 5 {
		_, err := other.Submit(t.Context(), []byte(`{"type": "cancel", "account": "maker", "id": 1}`))
		must(t, err)
	}
	relay.mend()
	b.sees("#ticket-outcome", "Buy 4 ACME at 18 may have been applied", "no longer")
	b.seesNone("#ticket-outcome", "Send again")
	j.wantSent("order", 3)
}

func TestConsoleFindsOutWhatBecameOfALostAnswer(t *testing.T) {
	j := newJournal(t)
	s := j.serve()
	list(s, "ACME")
	relay := newWebRelay(t, s.url)
	b := openBrowser(t, relay.url)
	b.expectFailedRequests(outageNoise)

	t.Log("after a double-click, another order and a reload, the first is sent again")
	relay.cutInputs(loseAnswer)
	b.prepare("1", "11")
	b.click("#place", 2)
	b.sees("#ticket-outcome", "Buy 1 ACME at 11 got no answer")
	relay.cutInputs(deliver)
	b.buy("2", "12")
	b.sees("#ticket-outcome", "Buy 2 ACME at 12 was accepted", "Buy 1 ACME at 11 got no answer")
	b.reload()
	b.buy("1", "11.00")
	b.sees("#ticket-outcome", "Buy 1 ACME at 11 was accepted", "not applied twice")
	j.wantSent("order", 2)

	t.Log("the page finds the answer by itself, though the server was killed")
	relay.cutInputs(loseAnswer)
	b.buy("3", "13")
	b.sees("#ticket-outcome", "Buy 3 ACME at 13 got no answer")
	s.kill()
	j.serve()
	posts := relay.postCount()
	relay.mend()
	b.sees("#ticket-outcome", "has been found", "Buy 3 ACME at 13 was accepted")
	if relay.postCount() != posts {
		t.Error("the page sent the order again by itself")
	}
	b.buy("3", "13")
	b.sees("#ticket-outcome", "not applied twice")
	j.wantSent("order", 3)

	t.Log("the same order is then a new one")
	b.buy("3", "13")
	b.seesOrders(4)

	t.Log("an order that did not arrive is placed only if the user asks")
	relay.cutInputs(loseRequest)
	b.buy("4", "14")
	b.sees("#ticket-outcome", "Buy 4 ACME at 14 got no answer")
	relay.mend()
	b.sees("#ticket-outcome", "Buy 4 ACME at 14 has not arrived")
	j.wantSent("order", 4)
	b.click("#ticket-outcome button", 2)
	b.sees("#ticket-outcome", "Buy 4 ACME at 14 was accepted")
	b.holds("#qty", "")
	b.seesOrders(5)
	j.wantSent("order", 5)

	t.Log("a cancel's answer is found too")
	relay.cutInputs(loseAnswer)
	b.press("#orders button")
	b.sees("#cancel-outcome", "got no answer")
	relay.mend()
	b.sees("#cancel-outcome", "has been found", "is done, with 1 left")
	b.press("#cancel-outcome button:last-child")
	b.seesNo("#cancel-outcome li")
	j.wantSent("cancel", 1)
}

func TestConsoleCancelsOneOrderAndKeepsOrdersInView(t *testing.T) {
	j := newJournal(t)
	s := j.serve()
	list(s, "ACME")
	rest(s, "console", "buy", 1, 13)
	b := openBrowser(t, s.url)
	b.seesOrders(10)
	x, y := b.locate("#orders button")
	b.repeat(2, func() {
		b.do(chromedp.MouseClickXY(x, y))
		// On a fast machine, the list is read again before the second click.
		b.sees("#cancel-outcome", "is done")
		evaluate[bool](b, "(performance.clearResourceTimings(), true)")
		b.until("performance.getEntriesByType('resource').filter(e => e.name.includes('/v1/orders')).length >= 2", "true")
	})
	b.sees("#orders tr:last-child .price", "11")
	j.wantSent("cancel", 1)

	t.Log("a double-click on another button does not reach a Cancel that takes its place")
	b.press("#more-orders")
	b.seesOrders(2)
	x, y = b.locate("#first-orders")
	b.repeat(2, func() {
		b.do(chromedp.MouseClickXY(x, y))
		b.seesOrders(10)
		// This is where a row's button ends up on a phone with large text.
		evaluate[string](b, fmt.Sprintf("%s.style.cssText = 'position: fixed; left: %fpx; top: %fpx'", query("#orders button"), x-10, y-10))
	})
	b.seesNone("#cancel-outcome", "Sending", "order 2 ")
	j.wantSent("cancel", 1)

	t.Log("an emptied page gives way to the first")
	b.press("#more-orders")
	b.sees("#orders tr:first-child .price", "12")
	b.press("#orders tr:first-child button")
	b.sees("#cancel-outcome", "order 12", "is done")
	b.press("#orders tr:last-child button")
	b.seesOrders(10)
	b.seesNo("#first-orders")

	t.Log("a new order is shown, though the first page is full")
	b.buy("7", "0.55")
	b.sees("#orders", "0.55")
}

func TestConsoleShowsNothingOfTheLastTrader(t *testing.T) {
	j := newJournal(t)
	s := j.serve()
	list(s, "ACME")
	s.stop()
	file := filepath.Join(t.TempDir(), "keys.toml")
	alice := j.newTokens(file, []string{"--account", "alice"})[0]
	s = j.serve("--keys", file)
	relay := newWebRelay(t, s.url)
	b := openBrowser(t, "about:blank")
	b.expectFailedRequests(outageNoise + `|status of 401`)
	b.do(chromedp.Navigate(relay.url))
	b.fill("#token", alice+kb.Enter)
	b.buy("777", "55.55")
	b.sees("#orders", "777")
	relay.cutInputs(loseRequest)
	b.buy("888", "66.66")
	b.sees("#ticket-outcome", "got no answer")

	bob := j.newTokens(file, []string{"--account", "bob"})[0]
	s.signal(syscall.SIGHUP)
	b.sees("#sign-in-error", "does not know that token")
	b.fill("#token", bob+kb.Enter)
	b.sees("#orders-title", "bob")
	b.seesNone(".open-orders", "777", "55.55")
	b.seesNone("#ticket", "777", "888", "66.66")
	b.holds("#qty", "")
	b.holds("#price", "")
	b.until("'found: ' + JSON.stringify(sessionStorage).match(/alice|66\\.66/)", "found: null")

	t.Log("the back button does not undo signing out")
	b.do(chromedp.Navigate(relay.url + "/?again"))
	b.press("#sign-out")
	b.sees("#token")
	evaluate[bool](b, "(history.back(), true)")
	b.until("location.search === ''", "true")
	b.sees("#token")
}

func TestConsoleTicket(t *testing.T) {
	j := newJournal(t)
	b := openBrowser(t, j.serve().url)
	b.expectFailedRequests(`/v1/commands.*status of 400`)

	t.Log("an operator lists the first symbols")
	b.sees("#symbol-note", "No symbol is listed yet")
	b.fill("#list-symbol", ".."+kb.Enter)
	b.sees("#list-outcome", "refused", "New symbol")
	for _, symbol := range []string{"ABC", "ACME"} {
		b.sees("#list-it:not([aria-disabled])")
		b.fill("#list-symbol", symbol)
		b.click("#list-it", 2)
		b.sees("#list-outcome", symbol+" is listed, with tick 0.01 and lot 1")
		b.sees("#book-title", symbol)
	}

	t.Log("the symbol and the account outlast a reload")
	b.fill("#account", "oak")
	b.reload()
	b.sees("#ticket-title", "ACME")
	b.sees("#orders-title", "oak")
	b.prepare("5", "9.5")
	b.sees("#place", "Buy 5 ACME at 9.5")

	t.Log("only an order with a price can be kept open")
	b.holds("#tif", "gtc")
	b.prepare("5", "")
	b.holds("#tif", "ioc")
	b.until(`[...document.querySelectorAll('#tif option')].some(o => o.text === 'Keep it open' && !(o.hidden && o.disabled))`, "false")
	b.prepare("5", "9.5")
	b.holds("#tif", "gtc")

	t.Log("bad values are refused in the form's words")
	b.fill("#account", "seventeen-letters"+kb.Enter)
	b.sees("#ticket-outcome", "refused", "Account: `seventeen-letters` must be 1 to 16")
	b.fill("#account", "console")
	b.buy("many", "9.5")
	b.sees("#ticket-outcome", "Quantity: `many` is not a number")
	b.prepare("5", "9.5")
	b.fill("#expires", "soon"+kb.Enter)
	b.sees("#ticket-outcome", "Expires: `soon`")
	j.wantSent("order", 0)

	t.Log("an order expires at a time, or after a span")
	b.prepare("5", "9.5")
	b.fill("#expires", "2199-01-02 03:04"+kb.Enter)
	b.sees("#orders", "2199-01-02 03:04:00 UTC")
	b.prepare("6", "9.5")
	b.fill("#expires", "1s"+kb.Enter)
	b.sees("#ticket-outcome", "Buy 6 ACME at 9.5 was accepted")
	await(t, "the order to expire", func() error {
		if events := j.run("cat", "events"); !strings.Contains(events, `"expired"`) {
			return fmt.Errorf("the events are %s", events)
		}
		return nil
	})
	b.seesOrders(1)
}
