package server

import (
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/must"
)

func (c client) pulse(seen string) pulse {
	c.t.Helper()
	return decoded[pulse](c.get("/v1/pulse?seen=" + seen).is(http.StatusOK))
}

func TestPulseTellsEveryoneWhyInputsAreRefused(t *testing.T) {
	f := start(t, rigging{traders: []string{"A"}, journal: daybook.Options{MinFree: 1 << 60}})
	if reason := f.pulse("").Refusing; !strings.Contains(reason, f.dir) {
		t.Errorf("an operator is told %q", reason)
	}
	must.Equal(t, "what an account is told", f.as("A").pulse("").Refusing, daybook.ErrLowDisk.Error())
	if p := f.as("A").pulse(""); p.LastInput == nil || p.KeyWindow == 0 {
		t.Errorf("an account that may submit cannot tell how long its keys last from %+v", p)
	}
	f.get("/v1/pulse?seen=7").is(http.StatusBadRequest, "query.seen")
}

func TestPulseNoticesAFolderThatWasRolledBack(t *testing.T) {
	dir, older := t.TempDir(), t.TempDir()
	serve := func(dir string) *fixture { return start(t, rigging{dir: dir, traders: []string{"A"}}) }
	stop := func(f *fixture) {
		f.shutDown()
		noError(t, f.journal.Close())
	}
	f := serve(dir)
	f.post(listCommand("ACME")).is(http.StatusOK)
	shared := f.pulse("").Position
	stop(f)
	noError(t, os.CopyFS(older, os.DirFS(dir)))

	f = serve(dir)
	f.post(listCommand("LOST")).is(http.StatusOK)
	byOperator, byAccount := f.pulse(shared), f.as("A").pulse("")
	if byOperator.Fork != nil || byOperator.Position == byAccount.Position {
		t.Fatalf("an operator got %+v, and an account %+v", byOperator, byAccount)
	}
	stop(f)

	f = serve(older)
	f.post(listCommand("OTHER")).is(http.StatusOK)
	if f.pulse(byOperator.Position).Fork == nil || f.as("A").pulse(byAccount.Position).Fork == nil || f.pulse(shared).Fork != nil {
		t.Error("only the positions of the lost event should give a fork")
	}
}
