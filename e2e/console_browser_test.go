package e2e

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	cdplog "github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

// A browser is a tab of a real Chromium. It is worked by keyboard, which shows that the
// page can be and never misses a button that has just moved, unless the pointer is the point.
//
// Whatever Chromium writes to the tab's console fails the test, unless it is expected.
type browser struct {
	t   *testing.T
	ctx context.Context

	mu         sync.Mutex
	expected   []*regexp.Regexp
	complaints []string
}

func openBrowser(t *testing.T, url string) *browser {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(tool(t, "chromium")), chromedp.WindowSize(1280, 900), chromedp.DisableGPU,
		chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		// The one port of freePort's that Chromium would refuse.
		chromedp.Flag("explicitly-allowed-ports", "10080"),
		// Even with its background networking off, Chromium looks up its maker's hosts.
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
	)
	ctx, closeBrowser := chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	b := &browser{t: t, ctx: ctx}
	t.Cleanup(func() {
		b.mu.Lock()
		for _, complaint := range b.complaints {
			t.Errorf("in the browser's console: %s", complaint)
		}
		b.mu.Unlock()
		closeTab()
		closeBrowser()
	})
	must(t, chromedp.Listen(ctx, b.hear))
	b.do(chromedp.Navigate(url))
	return b
}

func (b *browser) hear(event any) {
	var complaint string
	switch e := event.(type) {
	case *runtime.EventExceptionThrown:
		complaint = (&chromedp.ExceptionError{ExceptionDetails: e.ExceptionDetails}).Error()
	case *runtime.EventConsoleAPICalled:
		complaint = fmt.Sprintf("the page called console.%s", e.Type)
	case *cdplog.EventEntryAdded:
		if e.Entry.Level == cdplog.EntryLevelVerbose {
			return // hints, such as that a busy machine ran a script slowly
		}
		complaint = fmt.Sprintf("%s: %s: %s", e.Entry.Source, e.Entry.URL, e.Entry.Text)
	default:
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if !slices.ContainsFunc(b.expected, func(r *regexp.Regexp) bool { return r.MatchString(complaint) }) {
		b.complaints = append(b.complaints, complaint)
	}
}

// expectFailedRequests lets some requests fail from now on. Chromium itself writes a line
// to the console for each, however well the page deals with it.
func (b *browser) expectFailedRequests(pattern string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.expected = append(b.expected, regexp.MustCompile(`^network: .*(`+pattern+`)`))
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	must(b.t, chromedp.Do(ctx, steps...))
}

// until waits for a JavaScript expression to give a string that has each of the words.
func (b *browser) until(expression string, words ...string) {
	b.t.Helper()
	await(b.t, expression, func() error {
		ctx, cancel := context.WithTimeout(b.ctx, patience)
		defer cancel()
		got, err := chromedp.Run(ctx, chromedp.Evaluate[string]("String("+expression+")"))
		for _, word := range words {
			if err == nil && !strings.Contains(got, word) {
				err = fmt.Errorf("want %q in %q", word, got)
			}
		}
		return err
	})
}

func query(selector string) string { return fmt.Sprintf("document.querySelector(%q)", selector) }

// sees waits until an element is visible and has each of the words.
func (b *browser) sees(selector string, words ...string) {
	b.t.Helper()
	b.until(fmt.Sprintf(`%[1]s?.checkVisibility() ? "shown: " + %[1]s.innerText : "hidden"`, query(selector)), append(words, "shown: ")...)
}

// seesNo waits until an element is hidden or gone.
func (b *browser) seesNo(selector string) {
	b.t.Helper()
	b.until("!"+query(selector)+"?.checkVisibility()", "true")
}

func (b *browser) focus(selector string) {
	b.t.Helper()
	b.until(fmt.Sprintf("(%s?.focus(), document.activeElement?.matches(%q))", query(selector), selector), "true")
}

func (b *browser) keys(keys string) {
	b.t.Helper()
	b.do(chromedp.KeyEvent(keys))
}

func (b *browser) press(selector string) {
	b.t.Helper()
	b.focus(selector)
	b.keys(kb.Enter)
}

// fill types over what a field holds.
func (b *browser) fill(selector, keys string) {
	b.t.Helper()
	b.focus(selector)
	b.do(chromedp.Evaluate[chromedp.Void]("document.activeElement.select()"), chromedp.KeyEvent(keys))
}

func evaluate[T any](b *browser, expression string) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	got, err := chromedp.Run(ctx, chromedp.Evaluate[T](expression))
	must(b.t, err)
	return got
}

// holds waits until a field has exactly this value.
func (b *browser) holds(selector, value string) {
	b.t.Helper()
	b.until("'[' + "+query(selector)+".value + ']'", "["+value+"]")
}

// seesNone waits until an element has none of the words, in any case.
func (b *browser) seesNone(selector string, words ...string) {
	b.t.Helper()
	b.until(fmt.Sprintf("'found: ' + %s.innerText.match(/%s/i)", query(selector), strings.Join(words, "|")), "found: null")
}

// seesOnScreen waits until the middle of the element that an expression gives is in the
// window and uncovered, and neither of its sides sticks out.
func (b *browser) seesOnScreen(element string) {
	b.t.Helper()
	b.until(fmt.Sprintf(`((e, r = e.getBoundingClientRect()) => r.left >= 0 && r.right <= innerWidth &&
		e.contains(document.elementFromPoint(r.x + r.width / 2, r.y + r.height / 2)))(%s)`, element), "true")
}

// repeat presses some times, as a hurried hand does: 150 to 250 ms apart, which is long enough
// for an answer to arrive. The page's clock counts only those pauses, so that a loaded machine
// cannot stretch them into presses that are meant.
func (b *browser) repeat(times int, press func()) {
	b.t.Helper()
	now := evaluate[float64](b, "performance.now()")
	for range times {
		evaluate[bool](b, fmt.Sprintf("(performance.now = () => %f, true)", now))
		press()
		pause := 150 + rand.N(100)
		time.Sleep(time.Duration(pause) * time.Millisecond)
		now += float64(pause)
	}
	evaluate[bool](b, "delete performance.now")
}

// locate scrolls to an element, and returns its middle.
func (b *browser) locate(selector string) (x, y float64) {
	b.t.Helper()
	// The history browser is the last part to be filled in, which moves what is below it.
	b.sees("#entry:not([hidden]), #history-error:not(:empty)")
	b.sees(selector)
	at := evaluate[[]float64](b, fmt.Sprintf(`(e => {
		e.scrollIntoView({ block: 'center' });
		const r = e.getBoundingClientRect();
		return [r.x + r.width / 2, r.y + r.height / 2];
	})(%s)`, query(selector)))
	return at[0], at[1]
}

// click clicks one spot some times, whatever has moved there meanwhile.
func (b *browser) click(selector string, times int) {
	b.t.Helper()
	x, y := b.locate(selector)
	b.repeat(times, func() { b.do(chromedp.MouseClickXY(x, y)) })
}

func (b *browser) doubleTap(selector string) {
	b.t.Helper()
	x, y := b.locate(selector)
	b.repeat(2, func() { b.do(chromedp.TapXY(x, y)) })
}

// pressOften presses Enter in an element some times, wherever the focus has gone meanwhile.
func (b *browser) pressOften(selector string, times int) {
	b.t.Helper()
	b.focus(selector)
	b.repeat(times, func() { b.keys(kb.Enter) })
}

// reload returns once the new page has replaced the old one.
func (b *browser) reload() {
	b.t.Helper()
	b.do(chromedp.Reload())
	b.sees("#journal-id", "journal")
}
