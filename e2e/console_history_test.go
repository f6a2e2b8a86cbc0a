package e2e

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

func TestConsoleHistoryAgreesWithItsForm(t *testing.T) {
	s := newJournal(t).serve()
	fillSegments(s)
	relay := newWebRelay(t, s.url)
	b := openBrowser(t, relay.url)
	b.expectFailedRequests(`/v1/history.*status of 40[04]`)
	b.sees("#entry .input", "Input 1")
	b.holds("#jump-to", "1")

	t.Log("every click counts, though no answer has come")
	release := relay.hold("/v1/history")
	b.click("#later", 5)
	release()
	b.sees("#entry .input", "Input 6")
	b.holds("#jump-to", "6")

	t.Log("another kind of jump is chosen while an answer is on its way")
	release = relay.hold("/v1/history")
	b.jump("input", "6")
	b.focus("#jump-by")
	b.keys(kb.ArrowDown)
	release()
	b.holds("#jump-by", "event")
	b.holds("#jump-to", "6")

	t.Log("the time that is filled in opens the same input, though others share it")
	b.focus("#jump-by")
	b.keys(kb.End)
	b.press("#jump-to")
	b.sees("#entry:not([aria-busy]) .input", "Input 6", evaluate[string](b, query("#jump-to")+".value"))
	b.press("#earlier")
	b.sees("#entry .input", "Input 5")
	b.holds("#jump-by", "input")
	b.holds("#jump-to", "5")

	t.Log("an error stands alone, in the form's words")
	for _, bad := range []struct{ by, to, want string }{
		{"input", "five", "Input seq must be a whole number"},
		{"event", "0", "Event seq must be a whole number from 1"},
		{"time", "noon", `The time "noon"`},
		{"event", "9999", "the last event is 301"},
		{"time", "2199-01-01", "the last input is 301"},
		{"input", "302", "the last input is 301"},
	} {
		b.jump(bad.by, bad.to)
		b.sees("#history-error", bad.want)
		b.seesNo("#entry")
		b.holds("#jump-to", bad.to)
	}

	t.Log("an input that was past the end is shown once it exists")
	s.call(http.MethodPost, "/v1/commands", `{"type": "order", "account": "taker", "id": 1, "symbol": "ACME", "side": "buy", "qty": "1245"}`)
	b.sees("#entry .input", "Input 302")
	b.seesNo("#history-error:not(:empty)")

	t.Log("its 250 events are paged both ways")
	b.jump("event", "480")
	b.sees("#entry [aria-current]", "Event 480")
	b.seesOnScreen(query("#entry [aria-current]"))
	b.sees("#event-range", "Events 402 to 501")
	b.click("#more-events", 2)
	b.sees("#event-range", "Events 502 to 551")
	b.click("#earlier-events", 2)
	b.sees("#event-range", "Events 302 to 401")
	b.holds("#jump-to", "302")
	b.seesOnScreen(query("#entry-events li"))
}

func TestConsoleOnAPhone(t *testing.T) {
	s := newJournal(t).serve(consoleFlags...)
	archiveSegments(s)
	rest(s, "maker", "sell", 1000, 2500)
	const long = "WWWWWWWWWWWWWWWW"
	list(s, long)
	s.call(http.MethodPost, "/v1/commands", fmt.Sprintf(`{"type": "order", "account": "console", "id": 9007199254740991, "symbol": %q, "side": "buy",
		"price": "9999999999.99", "qty": "9999999999", "expires": "2199-01-02T03:04:05.123456789Z"}`, long))
	b := openBrowser(t, s.url)
	b.do(chromedp.EmulateViewport(390, 700))

	t.Log("a finger can hit each block, and the ranges can be read without a tooltip")
	b.sees("#input-log .span.archive")
	b.until(`Math.min(...[...document.querySelectorAll('.span')].map(span => span.offsetWidth)) >= 24`, "true")
	b.press("#input-log summary")
	b.sees("#input-log .span-list", "Archived", "inputs ", " to ", "Live")

	t.Log("Enter on a block takes the focus to its record")
	b.press("#input-log .span:last-child")
	b.until(`document.activeElement.matches('#entry .input')`, "true")
	b.seesOnScreen("document.activeElement")

	b.focus("#jump-by")
	b.keys(kb.End)

	t.Log("nothing sticks out or is squeezed, even with text of twice the size")
	for _, size := range []string{"100%", "200%"} {
		evaluate[bool](b, fmt.Sprintf("(document.documentElement.style.fontSize = %q, %s.hidden = false)", size, query("#sign-out")))
		for _, button := range []string{"#orders button", "#sign-out", "#place", "#send-input"} {
			b.sees(button)
			evaluate[bool](b, fmt.Sprintf("(scrollBy(0, %s.getBoundingClientRect().top - 300), true)", query(button)))
			b.seesOnScreen(query(button))
		}
		b.until("document.documentElement.scrollWidth <= innerWidth", "true")
		b.until(fmt.Sprintf("%[1]s.value.length > 19 && %[1]s.scrollWidth <= %[1]s.clientWidth", query("#jump-to")), "true")
		b.until(fmt.Sprintf("%[1]s.offsetWidth > %[1]s.offsetHeight", query("#entry .seq")), "true")
		b.until(fmt.Sprintf("%[1]s.offsetWidth > 2 * %[1]s.offsetHeight", query("#earlier")), "true")
	}
}
