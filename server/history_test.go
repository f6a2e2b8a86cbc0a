package server

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/exchange"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/timeline"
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
		Record      exchangeEvent
	}
	Next, Previous uint64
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

func TestHistoryPagesAreTheSameBothWays(t *testing.T) {
	f := startWithSweep(t)
	for _, want := range []struct{ asked, first, previous, next uint64 }{{502, 452, 451, 0}, {451, 352, 351, 452}, {351, 252, 0, 352}} {
		if e := f.history("event=%d", want.asked); e.Events[0].Record.Seq != want.first || e.Previous != want.previous || e.Next != want.next {
			t.Errorf("got events from %d between %d and %d, want %+v", e.Events[0].Record.Seq, e.Previous, e.Next, want)
		}
	}
	f.get("/v1/history?event=503").is(http.StatusNotFound, "the last event is 502")
	f.get("/v1/history?input=253").is(http.StatusNotFound, "the last input is 252")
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

func TestDamageFailsOnlyTheLookUpsThatNeedIt(t *testing.T) {
	const orders = 600
	f := start(t, rigging{before: archived(t, orders), journal: daybook.Options{SegmentSize: 4 << 10}})
	segments := decoded[daybook.Status](f.get("/v1/status?segments=true").is(http.StatusOK)).Events.Segments
	damaged := segments[len(segments)/2]
	// A status reads only the ends of a file, so it cannot find this by itself.
	path := filepath.Join(f.dir, damaged.File)
	data, err := os.ReadFile(path)
	noError(t, err)
	data[len(data)/2] ^= 0xff
	noError(t, os.WriteFile(path, data, 0o600))
	f.get("/metrics").is(http.StatusOK, "daybook_journal_problems 0")

	// Each input has one event, with the same seq.
	for seq := uint64(1); seq <= orders; seq++ {
		for _, query := range []string{"history?input=%d", "history?event=%d", "events?limit=1&from=%d"} {
			last := damaged.LastSeq
			if strings.HasPrefix(query, "history") {
				last++ // only the damaged segment can tell whether the next input's events begin in it
			}
			if r := f.get("/v1/" + fmt.Sprintf(query, seq)); damaged.FirstSeq <= seq && seq <= last {
				r.is(http.StatusInternalServerError, damaged.File)
			} else {
				r.is(http.StatusOK, fmt.Sprintf(`{"seq":%d,"input":%[1]d,`, seq))
			}
		}
	}
	if _, ev := f.subscribe(fmt.Sprint("?from=", damaged.LastSeq+1)).event(); ev.Seq != damaged.LastSeq+1 {
		t.Errorf("the stream after the damage began with %+v", ev)
	}

	for path, status := range map[string]daybook.Status{
		"status":   decoded[daybook.Status](f.get("/v1/status").is(http.StatusOK)),
		"timeline": decoded[timeline.Timeline](f.get("/v1/timeline").is(http.StatusOK)).Status,
	} {
		if len(status.Problems) != 1 || status.Problems[0].File != damaged.File {
			t.Errorf("the %s has the problems %+v", path, status.Problems)
		}
	}
	must.Eventually(t, "the metrics show the damage", func() bool {
		return strings.Contains(f.get("/metrics").body, "daybook_journal_problems 1")
	})
}

func TestHistoryFindsTheFirstInputWhereTimesGoBack(t *testing.T) {
	// Two files of one day were loaded, and the second ends earlier than the first.
	opening := time.Date(2012, time.June, 21, 13, 30, 0, 0, time.UTC)
	halt := exchange.Command{Type: exchange.Halt, Symbol: exchange.MustName("X")}
	var inputs []daybook.Input
	for _, step := range []time.Duration{time.Minute, time.Second} {
		for i := range 390 {
			inputs = append(inputs, daybook.Input{Time: opening.Add(time.Duration(i) * step), Data: halt.Append(nil)})
		}
	}
	f := start(t, rigging{journal: daybook.Options{SegmentSize: 4 << 10}, before: func(j *daybook.Journal) {
		_, err := j.SubmitBatch(t.Context(), inputs)
		noError(t, err)
	}})
	for text, want := range map[string]uint64{
		"2012-06-21T13:35:00Z": 6, "2012-06-21T19:00:00Z": 331, "2012-06-21T19:00:00+0000": 331, "2012-06-21T15:00:00-04:00": 331,
	} {
		if got := f.history("time=%s", text).Input.Record.Seq; got != want {
			t.Errorf("%s gave input %d, want %d", text, got, want)
		}
	}
	f.get("/v1/history?time=2012-06-21T20:00:00Z").is(http.StatusNotFound, "past the end")
}
