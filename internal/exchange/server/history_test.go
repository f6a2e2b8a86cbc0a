package server

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/daybook/daybook"
)

// An entryAsRead is an [entry] as a client decodes it.
type entryAsRead struct {
	Input struct {
		Where, File string
		Record      struct {
			Seq  uint64
			Time time.Time
		}
	}
	Events []struct {
		Where, File string
		Record      eventSchema
	}
	Next uint64
}

func (c client) history(query string, args ...any) entryAsRead {
	c.t.Helper()
	return decoded[entryAsRead](c.get("/v1/history?" + fmt.Sprintf(query, args...)).is(http.StatusOK))
}

// startWithSweep has 250 archived bids, and then in input 252 one order that takes them
// all, with the events 252 to 502.
func startWithSweep(t *testing.T) *fixture {
	f := start(t, rigging{
		traders: []string{"A"}, before: restOrders(t, 250),
		journal: daybook.Options{SegmentSize: 4 << 10, KeepSnapshots: 1, NoArchive: true},
	})
	f.do(http.MethodPost, "/v1/snapshots", "").is(http.StatusOK)
	_, err := f.journal.Archive(t.Context())
	noError(t, err)
	f.post(orderCommand("B", 1<<53-1, "sell", "1", "250")).is(http.StatusOK)
	return f
}

func TestHistoryJumps(t *testing.T) {
	f := startWithSweep(t)
	f.get("/v1/history?input=0").is(http.StatusOK, `"type":"setup"`, `"events":[]`)
	f.get("/v1/history?input=252").is(http.StatusOK, `"where":"live"`, `"id":9007199254740991`)
	for _, query := range []string{"input=7", "event=7"} {
		f.get("/v1/history?"+query).is(http.StatusOK,
			`"input":{"where":"archive","file":"archive/input-00000000000000000000.log.gz","record":{"seq":7,"time":"`,
			`"type":"order","account":"A","id":6,`,
			`"events":[{"where":"archive","file":"archive/events-00000000000000000001.log.gz","record":{"seq":7,"input":7,`)
		if e := f.history("%s", query); len(e.Events) != 1 || e.Next != 0 {
			t.Errorf("%s gave %+v", query, e)
		}
	}

	sweep := f.history("input=252").Input.Record.Time
	for at, want := range map[time.Time]uint64{{}: 1, sweep.Add(-1): 252, sweep.In(time.FixedZone("", 2*3600)): 252} {
		if got := f.history("time=%s", url.QueryEscape(at.Format(time.RFC3339Nano))).Input.Record.Seq; got != want {
			t.Errorf("%v gave input %d, want %d", at, got, want)
		}
	}
	f.get("/v1/history?time="+sweep.Add(1).Format(time.RFC3339Nano)).is(http.StatusNotFound, "past the end")
}

func TestHistoryPagesThroughAnInputsEvents(t *testing.T) {
	f := startWithSweep(t)
	status, err := f.journal.Reader().Status(t.Context(), daybook.StatusOptions{Segments: true})
	noError(t, err)
	segments, seq := status.Events.Segments, uint64(252)
	for e := f.history("event=351"); ; e = f.history("event=%d", e.Next) {
		if e.Input.Record.Seq != 252 || len(e.Events) > maxEntryEvents {
			t.Fatalf("got input %d with %d events", e.Input.Record.Seq, len(e.Events))
		}
		for _, event := range e.Events {
			for segments[0].LastSeq < seq {
				segments = segments[1:]
			}
			if event.Record.Seq != seq || event.File != segments[0].File || event.Where != segments[0].Where {
				t.Fatalf("got %+v, want event %d from %+v", event, seq, segments[0])
			}
			seq++
		}
		if e.Next == 0 {
			break
		}
	}
	if seq != 503 {
		t.Errorf("the pages end before event %d", seq)
	}
}

func TestHistoryRefusals(t *testing.T) {
	f := startWithSweep(t)
	for query, words := range map[string]string{
		"":                           "give one of",
		"input=1&event=1":            "give one of",
		"input=-1":                   "not a seq",
		"input=18446744073709551616": "not a seq",
		"event=0":                    "from 1 up",
		"event=1.5":                  "not a seq",
		"time=noon":                  "is not a time",
	} {
		f.get("/v1/history?"+query).is(http.StatusBadRequest, words)
	}
	for _, query := range []string{"input=253", "event=503", "input=18446744073709551615", "event=18446744073709551615", "time=9999-01-01T00:00:00Z"} {
		f.get("/v1/history?"+query).is(http.StatusNotFound, "past the end")
	}
	f.as("A").get("/v1/history?input=2").is(http.StatusForbidden)
	f.as("nobody").get("/v1/history?input=2").is(http.StatusUnauthorized)

	// Damage is not taken for the end of history, or for an input without events.
	file := f.history("input=100").Events[0].File
	noError(t, os.WriteFile(filepath.Join(f.dir, file), []byte("rubbish"), 0o600))
	f.get("/v1/history?input=100").is(http.StatusInternalServerError, file)
}
