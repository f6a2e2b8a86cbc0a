package e2e

import (
	"errors"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

func TestConsoleOfAnotherMachine(t *testing.T) {
	program := filepath.Join(t.TempDir(), "tally")
	if out, err := exec.Command("go", "build", "-C", "..", "-o", program, "e2e/testdata/tally/main.go").CombinedOutput(); err != nil {
		t.Fatalf("building tally: %v\n%s", err, out)
	}
	j := newJournal(t)
	serve := func(env ...string) *process {
		p := start(t, env, program, "serve", "--dir", j.dir, "--listen", j.addr)
		p.await("the service to listen", func() error {
			if !strings.Contains(p.stdout.String(), "listening on") {
				return errors.New("it has not printed its address")
			}
			return nil
		})
		return p
	}
	p := serve()
	relay := newWebRelay(t, "http://"+j.addr)
	b := openBrowser(t, relay.url)
	b.expectFailedRequests(outageNoise + `|/v1/inputs: .*status of 500`)
	submit := func(input string) {
		t.Helper()
		b.sees("#send-input:not([aria-disabled])")
		b.fill("#input-body", input)
		b.click("#send-input", 2)
	}
	b.until("document.title", "tally")
	b.sees("#verdict", "Your history is safe")

	t.Log("an input is applied once, and its records are shown as cat prints them")
	submit("2")
	b.sees("#input-outcome", "is input 1, and gave 2 events")
	b.press("#open-input")
	for _, log := range []string{"input", "events"} {
		lines := strings.Split(strings.TrimSpace(start(t, nil, program, "cat", log, "--dir", j.dir).wait(0)), "\n")
		b.sees("#entry", lines[len(lines)-1])
	}
	b.sees("#entry", "9007199254740993")
	b.seesNone("body", `\btrad(e|ing)`, "market", "symbol", "exchange", `\borders?\b(?<!in order)`)

	t.Log("a lost answer is found, and the timer is shown")
	relay.cutInputs(loseAnswer)
	submit("wake")
	b.sees("#input-outcome", "got no answer")
	relay.mend()
	b.sees("#input-outcome", "has been found", "is input 2, and gave 0 events")
	b.press("#open-input")
	b.sees("#entry", "Input 2", "It gave no event")
	b.sees("#next-timer", "2199-01-02 03:04:05 UTC")
	b.sees("#keys", "2 of at most 1,048,576")

	t.Log("a panic is refused and listed")
	submit("panic")
	b.sees("#input-outcome .error", "was refused", "cannot count <b>that</b>")
	b.sees("#panics", "cannot count <b>that</b>", filepath.Join(j.dir, "panics"))
	b.sees("#verdict", "1 input made the machine panic")

	t.Log("any bytes can be sent as base64")
	b.focus("#input-form")
	b.keys(kb.End)
	submit("/wA=")
	b.sees("#input-outcome", "is input 3")
	b.press("#open-input")
	b.sees("#entry .input", `"base64":"/wA="`)

	t.Log("the machine adds a page of its own")
	p.stop()
	serve("TALLY_PAGES=1")
	b.do(chromedp.Reload())
	b.sees("#total", "2")
}
