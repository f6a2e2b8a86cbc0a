package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

// consoleFlags leave it to the test when a snapshot is taken, and let the first one move
// the safe points.
var consoleFlags = []string{"--segment-size", "4KiB", "--keep-snapshots", "1", "--snapshot-interval", "24h"}

// outageNoise matches what Chromium says of requests during an outage, and of the look-up
// of an input that did not arrive.
const outageNoise = `net::ERR_|status of 503|/v1/inputs\?key=.*status of 404`

// fillSegments lists ACME and rests 300 offers from 200.00 up, which is some segments of
// each log. Input and event n+1 are the order n.
func fillSegments(s *service) {
	s.t.Helper()
	s.call(http.MethodPost, "/v1/commands", `{"type": "list", "symbol": "ACME", "tick": "0.01", "lot": "1"}`)
	for id := 1; id <= 300; {
		var orders []string
		for ; len(orders) < 20; id++ {
			orders = append(orders, fmt.Sprintf(`{"type": "order", "account": "maker", "id": %d, "symbol": "ACME", "side": "sell", "price": "%d", "qty": "5"}`, id, 199+id))
		}
		s.call(http.MethodPost, "/v1/commands", "["+strings.Join(orders, ",")+"]")
	}
}

func (b *browser) buy(qty, price string) {
	b.t.Helper()
	b.prepare(qty, price)
	b.keys(kb.Enter)
}

// prepare fills in the ticket, once it is done with the last order.
func (b *browser) prepare(qty, price string) {
	b.t.Helper()
	b.sees("#place:not([aria-disabled])", "ACME")
	b.fill("#price", kb.Backspace+price)
	b.fill("#qty", qty)
}

// newTokens writes a keys file, and returns a token for each list of flags.
func (j journal) newTokens(file string, flags ...[]string) (tokens []string) {
	j.t.Helper()
	var keys string
	for _, f := range flags {
		p := j.start(append([]string{"key"}, f...)...)
		keys += p.wait(0)
		words := strings.Fields(p.stderr.String())
		tokens = append(tokens, words[len(words)-1])
	}
	must(j.t, os.WriteFile(file, []byte(keys), 0o600))
	return tokens
}

func (b *browser) jump(by, to string) {
	b.t.Helper()
	b.focus("#jump-by")
	b.keys(map[string]string{"input": kb.Home, "event": kb.Home + kb.ArrowDown, "time": kb.End}[by])
	b.fill("#jump-to", to+kb.Enter)
}

func TestConsole(t *testing.T) {
	j := newJournal(t)
	s := j.serve(consoleFlags...)
	b := openBrowser(t, s.url)
	b.sees("#symbol-note", "No symbol is listed yet")
	b.sees("#verdict", "Your history is safe on this disk")
	fillSegments(s)

	t.Log("an order is placed, trades in part, and is cancelled")
	b.buy("12", "200.50")
	b.sees("#ticket-outcome", "Buy 12 ACME at 200.50 was accepted", "5 traded at 200, 7 on the book")
	b.sees("#trades", "Buy", "200.00")
	b.sees("#book-title", "ACME")
	b.sees("#bids", "200.50", "7")
	b.sees("#orders", "Buy ACME", "200.5")
	// The button keeps the focus while its row changes.
	b.focus("#orders button")
	s.call(http.MethodPost, "/v1/commands", `{"type": "order", "account": "maker", "id": 9007199254740991, "symbol": "ACME", "side": "sell", "qty": "3"}`)
	b.until(query("#orders tr")+".cells[3].innerText", "4")
	b.keys(kb.Enter)
	b.sees("#cancel-outcome", "is done, with 4 left")
	b.seesNo("#orders tr")
	b.sees("#spread", "no bids")
	b.buy("1", "200.001")
	b.sees("#ticket-outcome", "rejected: the price is not a multiple of the tick")

	t.Log("a snapshot turns a segment from live to archived, but for what a cursor holds")
	s.call(http.MethodPut, "/v1/cursors/audit", `{"seq": 7}`)
	b.sees("#input-log .holder", "no snapshot yet")
	b.sees("#input-log .span.live:first-child")
	b.seesNo(".span.archive")
	b.press("#snapshot")
	b.sees("#input-log .span.archive:first-child")
	b.sees("#input-log .holder", "The oldest snapshot holds the safe point")
	b.sees("#events-log .holder", "The cursor audit holds the safe point", "gone for good", "daybook cursor drop audit", "place is lost")
	b.sees("#events-log .cursors .holds", "audit at 7")
	b.sees("#events-log .span.live:first-child")
	b.sees("#saved-note", "times smaller")
	s.call(http.MethodDelete, "/v1/cursors/audit", "")
	b.sees("#events-log .span.archive:nth-child(2)")
	b.sees("#events-log .holder", "The oldest snapshot")

	t.Log("an archived event is opened from the strip, and others by seq and by time")
	second := j.status().Events.Segments[1]
	b.focus("#events-log .span:first-child")
	b.keys(kb.ArrowRight + kb.Enter)
	b.sees("#entry [aria-current]", fmt.Sprintf("Event %d", second.FirstSeq), fmt.Sprintf("order %d of maker", second.FirstSeq-1), "read from the archive", second.File)
	b.jump("input", "303")
	b.sees("#entry", "Input 303", "order 9007199254740991 of maker", "3 ACME at 200.5", "read from a live segment")
	b.jump("time", "2020-02-02 9:30")
	b.sees("#entry .input", "ACME, with tick 0.01", "read from the archive")
	b.press("#later")
	b.sees("#entry .input", "Input 2", "order 1 of maker")

	t.Log("nothing sticks out of a narrow screen")
	b.do(chromedp.EmulateViewport(360, 700))
	b.until("innerWidth + ' ' + (document.documentElement.scrollWidth <= innerWidth)", "360 true")

	t.Log("the page outlasts a restart")
	b.expectFailedRequests(outageNoise)
	s.stop()
	b.sees("#outage", "The server could not be reached")
	b.press("#later")
	b.sees("#history-error", "could not be reached")
	b.buy("2", "199")
	b.sees("#ticket-outcome", "may have arrived")
	s = j.serve(consoleFlags...)
	b.sees("#connection", "Connected")
	b.sees("#entry .input", "Input 3", "order 2 of maker")
	b.sees("#ticket-outcome", "has not arrived")
	b.press("#ticket-outcome button")
	b.sees("#orders", "Buy ACME", "199")
	b.sees("#input-log .log-heading", "306 inputs")
	b.until(query("#outage")+".innerText + "+query("#history-error")+".innerText === ''", "true")
	b.seesNo("#fork-note")

	t.Log("it says so when another journal takes the address, and keeps nothing of the last")
	b.sees("#ticket-outcome", "accepted")
	s.stop()
	// A refresh that straddles the change may ask the new journal for the old one's book.
	b.expectFailedRequests(`/v1/books/ACME.*status of 404`)
	j.dir = t.TempDir()
	j.serve(consoleFlags...)
	b.sees("#fork-note", "another journal")
	b.sees("#entry .input", "Input 0")
	b.seesNo("#orders tr, #trades tr, .span.archive, .outcome:not(:empty)")
}

func TestConsoleOpensOnArchiving(t *testing.T) {
	b := openBrowser(t, newJournal(t).serve("--simulate").url)
	b.sees("#input-log .span.archive")
	b.sees("#events-log .span.archive")
	b.sees("#trades tr")
	b.until("/^[1-9]/.test("+query("#rate")+".innerText)", "true")
}

func TestConsoleAsksForAToken(t *testing.T) {
	j := newJournal(t)
	file := filepath.Join(t.TempDir(), "keys.toml")
	tokens := j.newTokens(file, []string{"--account", "alice"}, []string{"--operator"})
	trader, operator := tokens[0], tokens[1]
	s := j.serve(consoleFlags...)
	fillSegments(s)
	s.stop()
	s = j.serve("--keys", file)

	b := openBrowser(t, "about:blank")
	b.expectFailedRequests(`/v1/me: .*status of 401`)
	b.do(chromedp.Navigate(s.url))
	b.sees("#sign-in", "needs a token")
	b.seesNo("#market")
	b.fill("#token", "wrong"+kb.Enter)
	b.sees("#sign-in-error", "does not know that token")

	b.fill("#token", trader+kb.Enter)
	b.sees("#account-note", "alice", "only an operator's token")
	b.seesNo("#journal")
	b.buy("6", "200")
	b.sees("#orders-title", "alice")
	b.sees("#orders", "Buy ACME")
	b.sees("#trades", "Buy", "200.00")
	// A maker is shown its own side, and not the taker's.
	// The trade is found though 2,000 events of others follow it at once.
	req, err := http.NewRequest(http.MethodPost, s.url+"/v1/commands",
		strings.NewReader(`[{"type": "order", "account": "bob", "id": 1, "symbol": "ACME", "side": "sell", "qty": "1"}`+
			strings.Repeat(`, {"type": "cancel", "account": "bob", "id": 1}`, 2000)+"]"))
	must(t, err)
	req.Header.Set("Authorization", "Bearer "+operator)
	resp, err := web.Do(req)
	must(t, err)
	must(t, resp.Body.Close())
	b.sees("#trades tr:first-child:not(:last-child)", "Buy")

	b.press("#sign-out")
	b.sees("#sign-in")
	b.fill("#token", operator+kb.Enter)
	b.sees("#input-log .span")
	b.do(chromedp.Reload())
	b.sees("#entry", "Input 1")
	b.until(fmt.Sprintf("![location.href, ...performance.getEntries().map(e => e.name)].join().includes(%q)", operator), "true")
}

func TestConsoleKeepsTextAsText(t *testing.T) {
	const markup = `<img src=x onerror=alert(1)>`
	j := newJournal(t)
	j.dir = filepath.Join(t.TempDir(), markup)
	s := j.serve(consoleFlags...)
	fillSegments(s)
	// A folder in the way fails the archiver, whose error has the journal's path in it.
	obstacle := filepath.Join(j.dir, "archive", "input-00000000000000000000.log.gz.tmp")
	must(t, os.MkdirAll(filepath.Join(obstacle, "full"), 0o700))

	b := openBrowser(t, s.url)
	b.press("#snapshot")
	b.sees("#troubles", "Archiving failed", markup)
	b.sees("#verdict", "needs attention", "archiving is failing")
	b.jump("input", markup)
	b.sees("#history-error", markup)
	b.until("'images: ' + document.querySelectorAll('main img').length", "images: 0")

	must(t, os.Rename(obstacle, filepath.Join(t.TempDir(), "aside")))
	b.sees("#verdict", "Your history is safe")
	b.seesNo("#troubles li")
}
