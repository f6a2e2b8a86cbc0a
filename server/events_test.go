package server

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/s3test"
	"github.com/daybook/daybook/internal/tail"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/tests/sweep"
	"github.com/daybook/daybook/s3"
)

// archived is restOrders, with all but the last segment then archived.
func archived(t *testing.T, n int) func(*daybook.Journal) {
	return func(j *daybook.Journal) {
		restOrders(t, n)(j)
		_, err := j.Snapshot(t.Context())
		noError(t, err)
		_, err = j.Archive(t.Context())
		noError(t, err)
	}
}

func TestHistoryIsWholeWhereverItLives(t *testing.T) {
	const old, added = 15_000, tail.MaxEvents + 500
	const last = 1 + old + added
	f := start(t, rigging{before: archived(t, old), journal: daybook.Options{SegmentSize: 256 << 10}})
	early := f.subscribe("?from=1")
	restOrders(t, added-1)(f.journal) // one event each, though some are rejections
	if status := decoded[daybook.Status](f.get("/v1/status").is(200)); status.Events.Archived.Segments == 0 || status.Events.LastSeq != last {
		t.Fatalf("the events are %+v", status.Events)
	}

	for next := uint64(1); ; {
		page := decoded[exchangePage](f.get(fmt.Sprint("/v1/events?limit=7777&from=", next)).is(200))
		for _, ev := range page.Events {
			if next++; ev.Seq != next-1 {
				t.Fatalf("got event %d, want %d", ev.Seq, next-1)
			}
		}
		if page.Next != next || page.Journal != f.server.info.Journal || len(page.Events) == 0 && next != last+1 {
			t.Fatalf("a page of %d gives next %d, want %d", len(page.Events), page.Next, next)
		}
		if len(page.Events) == 0 {
			break
		}
	}
	for seq := 1; seq <= last; seq++ {
		if m := early.message(); !strings.HasPrefix(m["id"], fmt.Sprint(f.server.info.Journal, ":", seq, ":")) && m[""] == "" {
			t.Fatalf("got %v, want event %d", m, seq)
		} else if m[""] != "" {
			seq--
		}
	}
	// Both sides of the edge of memory.
	for from := last - tail.MaxEvents - 1; from < last-tail.MaxEvents+3; from++ {
		f.get(fmt.Sprint("/v1/events?limit=1&from=", from)).is(200, fmt.Sprintf(`[{"seq":%d,`, from))
	}
	f.get("/v1/events?from=0&limit=1").is(200, `"next":2}`)
	f.get("/v1/events?from=999999").is(200, `"events":[],"next":999999}`)
	f.get("/v1/events?from=-1").is(400, "query.from")
}

func TestTradersPageScansABoundedStretch(t *testing.T) {
	f := start(t, rigging{traders: []string{"B"}, before: restOrders(t, maxScan+10)})
	b := f.as("B")
	b.post(orderCommand("B", 1, "buy", "1", "1"), orderCommand("B", 2, "buy", "1", "1")).is(200)
	f.post(listCommand("Y")).is(200)
	b.get("/v1/events").is(200, `"events":[],"next":100001}`)
	b.get("/v1/events?from=100001&limit=1").is(200, `[{"seq":100012,`, `"next":100013}`)
	b.get("/v1/events?from=100013").is(200, `[{"seq":100013,`, `"next":100015}`)
	if _, ev := b.subscribe("?from=1").event(); ev.Seq != 100012 {
		t.Errorf("the stream began with %+v", ev)
	}
}

func TestPagesReadTheirOwnWrites(t *testing.T) {
	f := start(t, rigging{before: restOrders(t, 0)})
	for round := range 20 {
		restOrders(t, 500)(f.journal) // which keeps the tail busy
		r := decoded[exchangeResult](f.post(orderCommand("B", round+1, "buy", "1", "1")).is(200))
		f.get(fmt.Sprint("/v1/orders?account=B&from=", round+1)).is(200, `"account":"B"`)
		f.get(fmt.Sprint("/v1/events?from=", r.Events[0].Seq)).is(200, `"account":"B"`)
	}
}

func TestDamageIsNeverAShortHistory(t *testing.T) {
	f := start(t, rigging{before: archived(t, 200), journal: daybook.Options{SegmentSize: 4096}})
	files, err := filepath.Glob(filepath.Join(f.dir, "archive", "events-*"))
	noError(t, err)
	noError(t, os.Remove(files[1]))
	f.get("/v1/events").is(500, "missing")

	stream, events := f.subscribe("?from=1"), 0
	m := stream.message()
	for ; m["id"] != ""; m = stream.message() {
		events++
	}
	if events == 0 || m["event"] != "problem" || stream.message() != nil {
		t.Errorf("the stream gave %d events and then %v", events, m)
	}
}

func TestUnreachableBucketIsNeverAShortHistory(t *testing.T) {
	bucket := s3test.Start()
	t.Cleanup(bucket.Close)
	for name, value := range bucket.Env() {
		t.Setenv(name, value)
	}
	f := start(t, rigging{traders: []string{"A"}, before: archived(t, 200), journal: daybook.Options{
		SegmentSize: 4096,
		Remote:      daybook.Remote{Location: daybook.Location{URL: "s3://" + s3test.Bucket, Endpoint: bucket.URL}, Connect: s3.Connect, KeepLocal: new(int64(0))},
	}})
	must.Eventually(t, "the archives are evicted", func() bool {
		status := decoded[daybook.Status](f.get("/v1/status").is(200))
		return status.Events.Remote.Segments > 0 && status.Events.Archived.Segments == 0
	})

	for _, fault := range sweep.Size([]s3test.Fault{s3test.Deny}, []s3test.Fault{s3test.Deny, s3test.HangUp}) { // a hang-up is retried for 10 s
		bucket.Set(fault)
		if r := f.get("/v1/events").is(503, "bucket"); r.header.Get("Retry-After") == "" {
			t.Error("the answer does not say when to try again")
		}
	}
	bucket.Set(s3test.Deny)
	f.get("/v1/history?event=1").is(503, "bucket")
	if r := f.as("A").get("/v1/events").is(503); strings.Contains(r.body, "s3:") {
		t.Errorf("a trader is told %s", r.body)
	}
	if m := f.subscribe("?from=1").message(); m["event"] != "problem" || !strings.Contains(m["data"], `"status":503`) {
		t.Errorf("the stream began with %v", m)
	}
	// Whatever needs no bucket goes on.
	f.post(listCommand("Y")).is(200)
	f.get("/v1/events?from=202").is(200, `"listed"`)
	f.get("/v1/status").is(200)
	f.get("/readyz").is(200)

	bucket.Set(nil)
	if page := decoded[exchangePage](f.get("/v1/events").is(200)); len(page.Events) != 202 {
		t.Errorf("with the bucket back there are %d events", len(page.Events))
	}
}

func TestStreamResumes(t *testing.T) {
	f := start(t, rigging{before: restOrders(t, 3)})
	id, _ := f.subscribe("?from=2").event()
	resumed, fresh, atEnd := f.subscribe("?from=1", "Last-Event-ID", id), f.subscribe(""), f.subscribe("?from=5")
	f.post(listCommand("Y")).is(200)
	var got []uint64
	for _, s := range []subscription{resumed, resumed, resumed, fresh, atEnd, f.subscribe("?from=0")} {
		_, ev := s.event()
		got = append(got, ev.Seq)
	}
	if want := []uint64{3, 4, 5, 5, 5, 1}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}

	for _, id := range []string{"0123456789abcdef0123456789abcdef:1", f.server.info.Journal + ":6", f.server.info.Journal + ":18446744073709551615", f.server.info.Journal, "1"} {
		f.get("/v1/events/stream", "Last-Event-ID", id).is(409, "not in this history")
	}
	f.get("/v1/events/stream?from=7").is(409, "the last event is 5")
}

func TestStreamThatHadNoEventResumesAfterARestart(t *testing.T) {
	f := start(t, rigging{adjust: func(s *Server) { s.timeouts.heartbeat = 5 * time.Millisecond }})
	onEmptyJournal := f.subscribe("").openingID
	f.post(listCommand("X"), listCommand("Y")).is(200)
	wantNext := map[string]uint64{
		onEmptyJournal:                   1,
		f.subscribe("?from=2").openingID: 2,
		f.subscribe("").openingID:        3,
	}
	if got := f.subscribe("?from=3", "Last-Event-ID", onEmptyJournal).openingID; got != onEmptyJournal || len(wantNext) != 3 {
		t.Errorf("a stream that resumed at %s began with %s, and the others with %v", onEmptyJournal, got, wantNext)
	}
	f.shutDown()
	noError(t, f.journal.Close())

	f = start(t, rigging{dir: f.dir})
	f.post(listCommand("Z")).is(200)
	for id, want := range wantNext {
		if _, ev := f.subscribe("", "Last-Event-ID", id).event(); ev.Seq != want {
			t.Errorf("after %s came event %d, want %d", id, ev.Seq, want)
		}
	}
}

func TestQuietStreamHasHeartbeats(t *testing.T) {
	f := start(t, rigging{adjust: func(s *Server) { s.timeouts.heartbeat = 5 * time.Millisecond }})
	stream := f.subscribe("")
	for range 3 {
		if m := stream.message(); m[""] == "" {
			t.Fatalf("got %v, want a comment", m)
		}
	}
}

func TestStreamsAreBoundedAndShared(t *testing.T) {
	f := start(t, rigging{traders: []string{"A", "B"}, adjust: func(s *Server) { s.streams.Total = 4 }})
	first := f.as("A").subscribe("")
	f.as("A").subscribe("")
	f.as("A").get("/v1/events/stream").is(429, "too many streams")
	f.as("B").subscribe("")
	f.subscribe("")
	f.get("/v1/events/stream").is(429)
	noError(t, first.Close())
	must.Eventually(t, "the stream is given back", func() bool { return f.server.streams.InUse() == 3 })
	f.as("A").subscribe("")
}

func TestStuckReadersHoldNothingUp(t *testing.T) {
	const stuck = maxCatchingUp + maxDecoders + 1
	f := start(t, rigging{before: archived(t, 2*maxPage), adjust: func(s *Server) {
		s.timeouts.send, s.timeouts.lease = 2*patience, 20*time.Millisecond
		s.sending.Total = 9 << 20
	}})
	for range stuck {
		f.stallGet("/v1/events/stream?from=1")
	}
	// Two pages of nearly 2 MB leave no room for a third, but some for a smaller one.
	for i := range 2 {
		f.stallGet("/v1/events?limit=10000")
		must.Eventually(t, "a page is stuck", func() bool { return f.server.sending.InUse() > i<<21+1<<20 })
	}
	must.Eventually(t, "the streams are open", func() bool { return f.server.streams.InUse() == stuck })
	f.get("/v1/events?limit=10000").is(429, "too many large answers")
	f.get("/v1/events?limit=1000").is(200, `"next":1001}`)
	f.post(orderCommand("B", 1, "sell", "1", "1")).is(200, "trade")
	if _, ev := f.subscribe("?from=7").event(); ev.Seq != 7 {
		t.Errorf("the stream began with %+v", ev)
	}
	f.shutDown()
}

func TestSlowStreamMissesNothingWhenItsLeaseEnds(t *testing.T) {
	const orders = 1000
	f := start(t, rigging{before: restOrders(t, orders), adjust: func(s *Server) { s.timeouts.lease = 0 }})
	stream := f.subscribe("?from=1")
	for seq := range uint64(orders + 1) {
		if _, ev := stream.event(); ev.Seq != seq+1 {
			t.Fatalf("got event %d, want %d", ev.Seq, seq+1)
		}
	}
}

func TestStuckReadersAreCutOff(t *testing.T) {
	f := start(t, rigging{before: restOrders(t, maxPage), adjust: func(s *Server) { s.timeouts.send = 500 * time.Millisecond }})
	conns := []io.Reader{f.stallGet("/v1/events/stream?from=1"), f.stallGet("/v1/events?limit=10000")}
	for _, conn := range conns {
		_, err := conn.Read(make([]byte, 1))
		noError(t, err)
	}
	must.Eventually(t, "both are cut off", func() bool { return f.server.connections.Len() == 0 })
	if held := f.server.streams.InUse() + f.server.sending.InUse() + len(f.server.catchingUp) + f.server.decoders.InUse(); held != 0 {
		t.Errorf("%d is still held", held)
	}
}

func TestReadersOfHistoryTakeTurns(t *testing.T) {
	f := start(t, rigging{before: restOrders(t, 1), adjust: func(s *Server) { s.decoders.Queue.Total = 1 }})
	for range maxDecoders {
		noError(t, f.server.decoders.Begin(t.Context(), caller{Operator: true}))
	}
	waiting := f.stallGet("/v1/events")
	must.Eventually(t, "a reader waits", func() bool { return f.server.decoders.Queue.InUse() == 1 })
	f.get("/v1/events").is(429, "waiting to read history")
	f.post(listCommand("Y")).is(200)
	f.get("/v1/events?from=3").is(200, `"symbol":"Y"`) // from memory
	f.server.decoders.End()
	wantStatus(t, waiting, 200)
}

// Listing the archive allocates for each file, so allocations show whether a page does that.
func TestPageCostsNoMoreInALongHistory(t *testing.T) {
	allocationsPerPage := func(orders int) float64 {
		f := start(t, rigging{
			before: archived(t, orders), journal: daybook.Options{SegmentSize: 4 << 10},
			adjust: func(s *Server) { s.background = nil },
		})
		defer f.journal.Close()
		defer f.shutDown()
		from := 1
		return testing.AllocsPerRun(50, func() {
			f.get(fmt.Sprint("/v1/events?limit=10&from=", from)).is(200)
			from += 10
		})
	}
	if short, long := allocationsPerPage(600), allocationsPerPage(12_000); long > 1.5*short {
		t.Errorf("a page takes %.0f allocations, and in a history 20 times as long %.0f", short, long)
	}
}
