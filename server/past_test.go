package server

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/daybook/daybook/internal/tests/must"
)

func TestABookAsItWas(t *testing.T) {
	f := start(t, rigging{})
	f.post(listCommand("X"), orderCommand("A", 1, "buy", "1", "2"), orderCommand("B", 1, "sell", "1", "2")).is(200)

	f.get("/v1/books/X?at=0").is(404, "was not listed")
	f.get("/v1/books/X?at=1").is(200, `"seq":1`, `"bids":[]`)
	f.get("/v1/books/X?at=2").is(200, `"seq":2`, `"bids":[{"price":"1","qty":"2"}]`)
	f.get("/v1/books/X?at=3").is(200, `"bids":[]`)
	f.get("/v1/books/X?at=4").is(404, "the last is 3")
	f.get("/v1/books/X?at="+url.QueryEscape(time.Now().Add(time.Hour).Format(time.RFC3339))).is(200, `"seq":4`)
	f.get("/v1/books/X?at=2001-01-01T00:00:00+02:00").is(404, "was not listed")
	for at, why := range map[string]string{"-1": "is no seq", "2001-01-01T00:00:00": "no time zone", "99999999999999999999": "too large"} {
		f.get("/v1/books/X?at="+at).is(400, why)
	}
}

func TestASnapshotThatAPastStateCannotUseIsLogged(t *testing.T) {
	var log strings.Builder
	f := start(t, rigging{adjust: func(s *Server) { s.log = slog.New(slog.NewTextHandler(&log, nil)) }})
	f.post(listCommand("X")).is(200)
	must.Get(f.journal.Snapshot(t.Context()))
	file := must.Get(filepath.Glob(filepath.Join(f.dir, "snapshots", "*.snap")))[0]
	noError(t, os.Truncate(file, 10))

	f.get("/v1/books/X?at=1").is(200, `"seq":1`)
	f.shutDown()
	if !strings.Contains(log.String(), filepath.Base(file)) {
		t.Errorf("the log does not name the snapshot: %.500s", &log)
	}
}

func TestRequestsForThePastWaitWithoutHoldingUpThePresent(t *testing.T) {
	f := start(t, rigging{})
	f.post(listCommand("X")).is(200)
	noError(t, f.server.replayers.Begin(t.Context(), caller{Operator: true}))
	var waiting sync.WaitGroup
	statuses := make([]int, 2*maxViewers)
	for i := range statuses {
		waiting.Go(func() { statuses[i] = f.get(fmt.Sprint("/v1/books/X?at=1&depth=", i+1)).status })
	}
	must.Eventually(t, "all are waiting", func() bool { return f.server.replayers.Queue.InUse() == len(statuses) })
	f.get("/v1/books/X").is(200)
	f.server.replayers.End()
	waiting.Wait()
	for _, status := range statuses {
		must.Equal(t, "the status", status, http.StatusOK)
	}
	must.Equal(t, "the turns that are still taken", f.server.copiers.InUse()+f.server.decoders.InUse()+f.server.replayers.InUse(), 0)
}
