package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/daybook/daybook/internal/s3test"
)

// archiveSegments fills some segments, and returns once they are archived.
func archiveSegments(s *service) {
	s.t.Helper()
	fillSegments(s)
	s.call(http.MethodPost, "/v1/snapshots", "")
	s.await("the archives", func() error {
		if status := s.status(); status.Input.Archivable+status.Events.Archivable > 0 {
			return fmt.Errorf("the status is %+v", status)
		}
		return nil
	})
}

// runSuggested pastes a command from the page into a shell, in another folder.
func (b *browser) runSuggested(selector string, status int) string {
	b.t.Helper()
	line := evaluate[string](b, query(selector)+".innerText")
	return start(b.t, []string{"PATH=" + filepath.Dir(binary)}, "/bin/sh", "-c", "cd / && "+line).wait(status)
}

func TestConsoleMarksDamageAndGaps(t *testing.T) {
	j := newJournal(t)
	j.dir = filepath.Join(t.TempDir(), "Oak's $HOME journal")
	s := j.serve(consoleFlags...)
	archiveSegments(s)
	b := openBrowser(t, s.url)
	b.expectFailedRequests(`/v1/history.*status of 500`)
	b.sees("#safety", "Your history is safe on this disk", "up to input 301", "no bucket")

	t.Log("damage that a look-up meets is marked")
	segment := j.status().Input.Segments[2]
	file := filepath.Join(j.dir, segment.File)
	sound, err := os.ReadFile(file)
	must(t, err)
	damaged := append([]byte{}, sound...)
	damaged[len(damaged)/2] ^= 0xff
	must(t, os.WriteFile(file, damaged, 0o600))
	b.jump("input", strconv.FormatUint(segment.FirstSeq, 10))
	b.sees("#history-error", segment.File)
	b.seesNo("#entry")
	b.sees("#verdict", "Your history is damaged")
	b.sees("#troubles", segment.File, "daybook verify --dir", "daybook repair --dir")
	b.until(query("#input-log .span.damaged")+"?.ariaLabel", "Damaged: "+segment.File)
	if report := b.runSuggested("#troubles .command", 3); !strings.Contains(report, segment.File) {
		t.Errorf("the suggested command printed %q", report)
	}

	t.Log("every sign of it goes once the file is sound again")
	must(t, os.WriteFile(file, sound, 0o600))
	b.sees("#verdict", "Your history is safe")
	b.sees("#entry .input", fmt.Sprintf("Input %d", segment.FirstSeq))
	b.seesNo(".span.damaged, #troubles li, #history-error:not(:empty)")

	t.Log("one missing archive, or all of them, is a gap")
	aside := filepath.Join(t.TempDir(), "aside")
	for _, moved := range []string{file, filepath.Dir(file)} {
		must(t, os.Rename(moved, aside))
		b.sees("#verdict", "damaged", "a gap")
		b.until(query("#input-log .span.missing")+"?.ariaLabel", "Missing: no file holds inputs")
		b.sees("#troubles", "archive/input-")
		b.seesNone("#saved-note", "Nothing is archived")
		must(t, os.Rename(aside, moved))
		b.sees("#verdict", "Your history is safe")
		b.seesNo(".span.missing")
	}

	t.Log("the command that drops a cursor works as printed")
	s.call(http.MethodPut, "/v1/cursors/audit", `{"seq": 7}`)
	b.sees("#events-log .holder .command", "cursor drop audit")
	b.runSuggested("#events-log .holder .command", 0)
	b.sees("#events-log .holder", "The oldest snapshot")
}

// serveWithBucket starts a new journal's service, and a bucket for it that can be made to fail.
func serveWithBucket(t *testing.T) (journal, *service, *s3test.Server) {
	bucket := s3test.Start()
	t.Cleanup(bucket.Close)
	j := newJournal(t)
	for name, value := range bucket.Env() {
		j.env = append(j.env, name+"="+value)
	}
	return j, j.serve("--remote", "s3://"+s3test.Bucket+"/console", "--s3-endpoint", bucket.URL), bucket
}

func TestConsoleSaysHowFarTheBucketHasTheHistory(t *testing.T) {
	_, s, bucket := serveWithBucket(t)
	list(s, "ACME")
	b := openBrowser(t, s.url)
	b.sees("#safety", "Your history is safe.", "The disk has it up to input 1.", "The bucket has it up to input 1.")

	bucket.Set(s3test.HangUp)
	rest(s, "maker", "sell", 20, 22)
	b.sees("#safety", "The disk has it up to input 4.", "The bucket has it up to input 1, 3 inputs behind.")
	// This skips the 15 seconds for which a bucket may stand still.
	evaluate[bool](b, "(performance.now = () => Performance.prototype.now.call(performance) + 15_000, true)")
	b.sees("#verdict", "needs attention")

	bucket.Set(nil)
	b.sees("#safety", "Your history is safe.", "The bucket has it up to input 4.")
	b.seesNo("#troubles li")
}

func TestConsoleSaysThatTradingHasStopped(t *testing.T) {
	j := newJournal(t)
	s := j.serve()
	list(s, "ACME")
	s.stop()
	file := filepath.Join(t.TempDir(), "keys.toml")
	tokens := j.newTokens(file, []string{"--operator"}, []string{"--account", "alice"})
	s = j.serve("--keys", file, "--min-free", "1000TiB")
	b := openBrowser(t, "about:blank")
	b.expectFailedRequests(outageNoise + `|status of 401`)
	b.do(chromedp.Navigate(s.url))

	b.fill("#token", tokens[0]+kb.Enter)
	b.sees("#outage", "Trading has stopped", "disk")
	b.sees("#verdict", "needs attention", "refused")
	b.seesNone("#connection", "Connected")
	b.press("#sign-out")
	b.fill("#token", tokens[1]+kb.Enter)
	b.sees("#account-note", "alice")
	b.sees("#outage", "Trading has stopped", "disk")
	b.seesNone("#outage", filepath.Base(filepath.Dir(j.dir)))
	b.buy("1", "5")
	b.sees("#ticket-outcome .error", "Buy 1 ACME at 5 was refused", "disk")

	t.Log("the banner and the refusal go with their cause")
	s.stop()
	j.serve("--keys", file)
	b.sees("#connection", "Connected")
	b.seesNo("#outage:not(:empty)")
	b.sees("#ticket-outcome", "was not applied. You can send it again")
	b.seesNo("#ticket-outcome .error")
}

func TestConsoleGoesStaleWhileTheServerHangs(t *testing.T) {
	s := newJournal(t).serve()
	b := openBrowser(t, s.url)
	b.sees("#verdict", "Your history is safe")
	// The timer that gives up tells how long the page has chosen to wait, however loaded the machine is.
	evaluate[bool](b, `{
		const plain = setTimeout;
		const lost = () => document.body.dataset.connection === 'lost';
		window.setTimeout = (f, delay) => plain(() => {
			const before = lost();
			f();
			if (!before && lost()) window.waited = delay;
		}, delay);
		sessionStorage.removeItem('daybook.pulse');
		true
	}`)
	// The request that hangs must be one that began after this.
	b.until("sessionStorage.getItem('daybook.pulse')", "journal")
	s.signal(syscall.SIGSTOP)
	b.sees("#connection", "Stale")
	b.sees("#outage", "stopped answering")
	b.sees("#safety", "may not be safe", "As last seen")
	// Up to a second passes before the page asks.
	if waited := evaluate[float64](b, "window.waited"); waited+1000 > 5000 {
		t.Errorf("the page waited %v ms for an answer", waited)
	}
	s.signal(syscall.SIGCONT)
	b.sees("#connection", "Connected")
	b.sees("#verdict", "Your history is safe")
}

func TestConsoleSaysThatArchivingIsOff(t *testing.T) {
	s := newJournal(t).serve(append([]string{"--no-archive"}, consoleFlags...)...)
	fillSegments(s)
	s.call(http.MethodPost, "/v1/snapshots", "")
	b := openBrowser(t, s.url)
	b.sees("#input-log .places", "archiving is off")
	b.sees("#saved-note", "Archiving is off")
	b.seesNone("#journal", "due for archiving", "free to archive", "Nothing is archived yet")
}

func TestConsoleNoticesAFork(t *testing.T) {
	const lastPulse = "sessionStorage.getItem('daybook.pulse')"
	j := newJournal(t)
	s := j.serve()
	list(s, "ACME")
	s.stop()
	backup, plainCopy := filepath.Join(t.TempDir(), "backup"), filepath.Join(t.TempDir(), "copy")
	j.run("backup", "--to", backup)
	must(t, os.CopyFS(plainCopy, os.DirFS(j.dir)))
	s = j.serve()
	rest(s, "maker", "sell", 20, 22)
	relay := newWebRelay(t, s.url)
	b := openBrowser(t, relay.url)
	b.expectFailedRequests(outageNoise)
	b.jump("input", "4")
	b.sees("#entry", "order 22 of maker")
	b.until(lastPulse, `"last_input":4`)

	t.Log("a plain copy has the same id, and has grown past what the page saw")
	relay.set(func(*http.Request) fate { return loseRequest })
	b.sees("#connection", "Reconnecting")
	s.stop()
	j.dir = plainCopy
	s = j.serve()
	rest(s, "other", "sell", 30, 39)
	relay.mend()
	b.sees("#fork-note", "The history has forked", "older copy")
	b.sees("#entry .input", "Input 1")
	b.press("#fork-dismiss")
	b.seesNo("#fork-note")

	t.Log("a backup gets a new id, and ends sooner")
	b.jump("input", "11")
	b.sees("#entry", "order 39 of other")
	b.until(lastPulse, `"last_input":11`)
	s.stop()
	j.dir = backup
	j.serve()
	b.sees("#fork-note", "The history has forked", "now ends at input 1", "had seen input 11", "are gone")
	b.sees("#entry .input", "Input 1")
	b.seesNone("#history", "of other")
}
