package server

import (
	"bufio"
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/must"
)

func TestCommandsAreAnsweredWithTheirEvents(t *testing.T) {
	f := start(t, rigging{})
	f.post(listCommand("X")).is(200, `{"seq":1,"events":[{"seq":1,"input":1,"time":"`, `"type":"listed","symbol":"X","tick":"0.01","lot":"1"}]}`)

	results := decoded[[]exchangeResult](f.post(orderCommand("A", 1, "sell", "10", "5"), orderCommand("B", 7, "buy", "11", "2"), orderCommand("B", 7, "buy", "11", "2")).is(200))
	var got []string
	for _, result := range results {
		for _, ev := range result.Events {
			got = append(got, fmt.Sprint(result.Seq, " ", ev.Seq, " ", ev.Type, " ", ev.Price, ev.Reason, ev.MakerAccount, ev.TakerAccount))
		}
	}
	if want := []string{"2 2 accepted 10", "3 3 accepted 11", "3 4 trade 10AB", "4 5 rejected duplicate_id"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	f.post(`[`+listCommand("Y")+`]`).is(200, `[{"seq":5,`)
	f.post("\uFEFF [ ]\r\n").is(200, "[]")
}

func TestNumbersStayExactAndTimeIsStamped(t *testing.T) {
	f := start(t, rigging{})
	f.post(`{"type":"list","symbol":"X","tick":1e-8,"lot":1}`).is(200)
	before := time.Now()
	r := f.post(`{"type":"order","account":"A","id":9007199254740991,"symbol":"X","side":"buy","price":9999999999.99999999,"qty":1,"time":"2001-01-01T00:00:00Z"}`)
	r.is(200, `"id":9007199254740991`, `"price":"9999999999.99999999"`)
	if at := decoded[exchangeResult](r).Events[0].Time; at.Before(before) {
		t.Errorf("the command kept its own time, %v", at)
	}
}

func TestMalformedRequestsChangeNothing(t *testing.T) {
	f := start(t, rigging{})
	list := listCommand("X")
	for body, detail := range map[string]string{
		"":                                     "the body is empty",
		"type=list":                            "expected an opening brace",
		list + "\n" + list:                     "expected nothing more",
		"[" + list + ",{}]":                    `command 2 of the array: field \"type\" is missing`,
		"[" + list + ",]":                      "command 2 of the array",
		"[" + list:                             "closing bracket",
		"[[" + list + "]]":                     "command 1 of the array",
		strings.Repeat("[", 1e6):               "command 1 of the array",
		`{"type":"halt","symbol":"X","qty":1}`: "does not belong",
		`{"type":"setup","rules":1,"id_window":1,"max_open_orders":1}`: "a setup is not a command",
	} {
		f.post(body).is(400, detail, `"outcome":"not_applied"`)
	}
	f.do("POST", commandsPath, list, "Content-Encoding", "gzip").is(415)
	if at := f.journal.Durable(); at.Input != 0 {
		t.Errorf("%d commands were applied", at.Input)
	}
}

func TestSizeLimits(t *testing.T) {
	f := start(t, rigging{})
	list := listCommand("X")
	atLimit := list + strings.Repeat(" ", maxBodyBytes-len(list))
	chunked := func(body string) reply {
		return f.doReader("POST", commandsPath, io.MultiReader(strings.NewReader(body)))
	}
	f.post(atLimit).is(200)
	chunked(atLimit).is(200)
	f.post(atLimit+" ").is(413, "4 MiB", notApplied)
	chunked(atLimit+" ").is(413, "4 MiB", notApplied)

	f.post(slices.Repeat([]string{list}, maxBatch+1)...).is(413, "10000 commands", notApplied)
	if n := len(decoded[[]exchangeResult](f.post(slices.Repeat([]string{list}, maxBatch)...).is(200))); n != maxBatch || f.journal.Durable().Input != maxBatch+2 {
		t.Errorf("a full array gave %d results, and the journal has %d inputs", n, f.journal.Durable().Input)
	}
	for _, path := range []string{"/v1/events?limit=", "/v1/orders?account=A&limit=", "/v1/books/X?depth="} {
		f.get(path + "10000").is(200)
		f.get(path+"10001").is(413, "at most 10000")
		f.get(path + "0").is(400)
		f.get(path + "many").is(400)
	}
	must.Eventually(t, "the quotas are given back", func() bool { return f.server.receiving.InUse()+f.server.waiting.InUse() == 0 })
}

func postHead(length int) string {
	return fmt.Sprintf("POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n", commandsPath, length)
}

func wantStatus(t *testing.T, conn io.Reader, status int) {
	t.Helper()
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	noError(t, err)
	defer resp.Body.Close()
	if body, err := io.ReadAll(resp.Body); err != nil || resp.StatusCode != status {
		t.Errorf("got %s %s %v, want %d", resp.Status, body, err, status)
	}
}

func TestRefusalReachesEveryKindOfSender(t *testing.T) {
	f := start(t, rigging{adjust: func(s *Server) { s.timeouts.discard = patience }})
	// One has not sent its body yet, and one reads nothing until it has sent it all.
	wantStatus(t, f.stall(postHead(1<<30)), 413)
	wantStatus(t, f.stall(postHead(20<<20)+strings.Repeat(" ", 20<<20)), 413)
}

func TestSlowBodyTimesOut(t *testing.T) {
	f := start(t, rigging{adjust: func(s *Server) { s.timeouts.request = 50 * time.Millisecond }})
	wantStatus(t, f.stall(postHead(100)+"{"), 408)
}

// A stuckDisk holds up each commit, after its fsync and before its answers, until it is freed.
type stuckDisk struct {
	reached chan struct{}
	free    func()
	options daybook.Options
}

func newStuckDisk() stuckDisk {
	freed := make(chan struct{})
	d := stuckDisk{reached: make(chan struct{}), free: sync.OnceFunc(func() { close(freed) })}
	reach := sync.OnceFunc(func() { close(d.reached) })
	d.options.Observer.Commit = func(daybook.Commit) {
		reach()
		<-freed
	}
	return d
}

func TestWaitingCommandsAreBounded(t *testing.T) {
	disk := newStuckDisk()
	defer disk.free()
	f := start(t, rigging{journal: disk.options, adjust: func(s *Server) { s.waiting.Total = 1 }})
	list := listCommand("X")
	first := f.stall(postHead(len(list)) + list)
	<-disk.reached
	if r := f.post(list).is(429, notApplied); r.header.Get("Retry-After") == "" {
		t.Error("no Retry-After")
	}
	f.post(list, "{}").is(429) // before any memory is spent on parsing it
	disk.free()
	wantStatus(t, first, 200)
	f.post(listCommand("Y")).is(200, `{"seq":2,`)
}

func TestWaitingCommandDoesNotKeepItsBody(t *testing.T) {
	f := start(t, rigging{})
	var b submission
	b.text.WriteString(listCommand("X") + strings.Repeat(" ", 1<<20))
	noError(t, f.server.admit(caller{Operator: true}, f.server.inputRoutes[commandsPath], &b))
	if b.text.Cap() > keptBytes || len(b.inputs) != 1 || f.server.waiting.InUse() != 1 {
		t.Errorf("%d commands keep %d bytes, and room for %d", len(b.inputs), b.text.Cap(), f.server.waiting.InUse())
	}
}

func TestTimeoutLeavesTheOutcomeUnknown(t *testing.T) {
	disk := newStuckDisk()
	defer disk.free()
	f := start(t, rigging{journal: disk.options, adjust: func(s *Server) { s.timeouts.work = 300 * time.Millisecond }})
	f.post(listCommand("X")).is(500, `"outcome":"unknown"`)

	// The disk is stuck after the first commit, so nothing becomes durable while the next waits.
	// From then on requests are told at once.
	f.post(listCommand("Y")).is(500, `"outcome":"unknown"`)
	f.post(listCommand("Z")).is(503, notApplied, "still waiting")
	f.get("/v1/books/X").is(503, "still waiting")
	disk.free()
	must.Eventually(t, "the books can be read", func() bool { return f.get("/v1/books/Y").status == 200 })
	f.get("/v1/books/Z").is(404)
}

func TestLowDiskIsNotApplied(t *testing.T) {
	f := start(t, rigging{traders: []string{"A"}, journal: daybook.Options{MinFree: math.MaxInt64}})
	f.post(listCommand("X")).is(503, notApplied, "nearly full", f.dir)
	if r := f.as("A").post(orderCommand("A", 1, "buy", "1", "1")).is(503, notApplied, "nearly full"); strings.Contains(r.body, f.dir) {
		t.Errorf("a trader is told the folder: %s", r.body)
	}
	f.get("/readyz").is(200)
}

func TestDiskErrorFailsTheProbes(t *testing.T) {
	dir := t.TempDir() + "/journal"
	f := start(t, rigging{dir: dir, journal: daybook.Options{SegmentSize: 4096, MinFree: -1}})
	f.get("/healthz").is(200)
	f.get("/readyz").is(200)
	stream := f.subscribe("")
	noError(t, os.Rename(dir, dir+".gone")) // so the next segment cannot be made

	f.post(slices.Repeat([]string{listCommand("X")}, 200)...).is(500, `"outcome":"unknown"`)
	f.post(listCommand("X")).is(503, notApplied, "the journal has stopped")
	for _, path := range []string{"/healthz", "/readyz", "/v1/books/X", "/v1/orders?account=A", "/v1/events", "/v1/events/stream"} {
		f.get(path).is(503, "the journal has stopped")
	}
	if m := stream.message(); m["event"] != "problem" || !strings.Contains(m["data"], "the journal has stopped") {
		t.Errorf("the stream ended with %v", m)
	}
}

func TestShutdownAnswersCommandsInFlight(t *testing.T) {
	disk := newStuckDisk()
	defer disk.free()
	f := start(t, rigging{journal: disk.options, adjust: func(s *Server) { s.timeouts.grace = 200 * time.Millisecond }})
	list := listCommand("X")
	inFlight, late, silent := f.stall(postHead(len(list))+list), f.stall(postHead(smallBytes+1)+list+strings.Repeat(" ", smallBytes-len(list))), f.stall("")
	stream := f.subscribe("?from=1")
	<-disk.reached
	must.Eventually(t, "the late command is being received", func() bool { return f.server.receiving.InUse() > 0 })

	ended := make(chan struct{})
	go func() {
		defer close(ended)
		f.shutDown()
	}()
	for stream.message() != nil {
		continue
	}
	_, err := io.WriteString(late, " ")
	noError(t, err)
	wantStatus(t, late, 503)
	select {
	case <-ended:
		t.Fatal("the server did not wait for the disk")
	case <-time.After(3 * f.server.timeouts.grace):
	}
	disk.free()
	wantStatus(t, inFlight, 200)
	<-ended
	if _, err := silent.Read(make([]byte, 1)); err == nil || os.IsTimeout(err) || f.journal.Durable().Input != 1 {
		t.Errorf("a silent client got %v, and the journal has %d inputs", err, f.journal.Durable().Input)
	}
}
