package e2e

import (
	"os"
	"path/filepath"
	"testing"
)

func TestConsoleSavesADigestThatVerifies(t *testing.T) {
	j := newJournal(t)
	s := j.serve()
	list(s, "ACME")
	b := openBrowser(t, s.url)
	// The page's link is caught as it is clicked, so that no file lands in the user's downloads.
	evaluate[bool](b, `(HTMLAnchorElement.prototype.click = function () { window.saved = this.href }, true)`)
	b.click("#digest", 1)
	b.sees("#digest-outcome", "It covers input 1.")
	file := filepath.Join(t.TempDir(), "digest.txt")
	must(t, os.WriteFile(file, []byte(evaluate[string](b, `decodeURIComponent(saved.split(',')[1])`)), 0o600))
	j.run("verify", "--against", file)
}
