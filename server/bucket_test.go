package server

import (
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/s3test"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/s3"
)

// ackedByBucket starts a bucket, and returns the options of a writer that waits for it.
func ackedByBucket(t *testing.T) (*s3test.Server, daybook.Options) {
	bucket := s3test.Start()
	t.Cleanup(bucket.Close)
	for name, value := range bucket.Env() {
		t.Setenv(name, value)
	}
	return bucket, daybook.Options{Remote: daybook.Remote{
		Location: daybook.Location{URL: "s3://" + s3test.Bucket, Endpoint: bucket.URL},
		Connect:  s3.Connect, Ack: daybook.AckBucket, Resume: true,
	}}
}

func TestAReplacedServerAcknowledgesNothingMore(t *testing.T) {
	_, opts := ackedByBucket(t)
	old := start(t, rigging{traders: []string{"A"}, journal: opts})
	old.post(listCommand("X")).is(200)
	stream := old.subscribe("")
	successor := start(t, rigging{journal: opts})

	// The old server may find out only by this command's write.
	r := old.post(listCommand("Y"))
	if r.status != 503 {
		r.is(500, `"outcome":"unknown"`)
	}
	old.post(listCommand("Z")).is(503, notApplied, "another writer")
	old.as("A").post(orderCommand("A", 1, "buy", "1", "1")).is(503, notApplied, "another server")
	old.get("/healthz").is(503)
	if m := stream.message(); m["event"] != "problem" || !strings.Contains(m["data"], `"status":503`) {
		t.Errorf("the stream went on with %v", m)
	}
	successor.post(listCommand("Y")).is(200, `"listed"`)
	successor.wantNext(stream.openingID, 2)
}

func TestCommandsDoNotPileUpBehindAnAbsentBucket(t *testing.T) {
	bucket, opts := ackedByBucket(t)
	f := start(t, rigging{journal: opts, before: restOrders(t, 0), adjust: func(s *Server) { s.timeouts.work = time.Second }})
	bucket.Set(s3test.HangUp)
	f.post(listCommand("Y")).is(500, `"outcome":"unknown"`)
	f.post(listCommand("Z")).is(503, notApplied, "still waiting")
	f.get("/v1/books/Y").is(503, "still waiting")
	f.get("/v1/events").is(200, `"next":2}`)
	f.get("/v1/status").is(200)
	f.get("/healthz").is(200)

	bucket.Set(nil)
	must.Eventually(t, "the first is durable", func() bool { return f.get("/v1/books/Y").status == 200 })
	f.get("/v1/books/Z").is(404)
}

func TestClosingAnswersACommandThatWaitsForTheBucket(t *testing.T) {
	bucket, opts := ackedByBucket(t)
	f := start(t, rigging{journal: opts, adjust: func(s *Server) { s.timeouts.work = 2 * patience }})
	asked := make(chan struct{})
	tell := sync.OnceFunc(func() { close(asked) })
	bucket.Set(func(w http.ResponseWriter, r *http.Request, sound http.Handler) {
		if strings.Contains(r.URL.Path, "/tail/") && f.server.submitting.Load() > 0 {
			tell()
		}
		s3test.HangUp(w, r, sound)
	})
	list := listCommand("X")
	waiting := f.stall(postHead(len(list)) + list)
	<-asked
	_ = f.journal.Close() // it may report that the bucket lacks the command
	wantStatus(t, waiting, 500)
}
