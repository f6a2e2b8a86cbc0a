package e2e

import (
	"testing"

	"github.com/chromedp/chromedp/kb"
)

func TestConsoleHistoryShowsTheBookAsItWas(t *testing.T) {
	s := newJournal(t).serve()
	list(s, "ACME")
	rest(s, "maker", "sell", 20, 22)
	b := openBrowser(t, s.url)
	b.sees("#entry-state", "Book of ACME after input 1", "The book is empty.")
	b.click("#later", 2)
	b.sees("#entry-state", "Book of ACME after input 3", "20.00", "21.00", "no bids")
	b.seesNone("#entry-state", "22.00")
	b.sees("#book", "22.00")
	b.fill("#jump-to", "0"+kb.Enter)
	b.seesNo("#entry-state")
}
