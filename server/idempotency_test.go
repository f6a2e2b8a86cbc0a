package server

import (
	"context"
	"fmt"
	"math"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/s3test"
	"github.com/daybook/daybook/internal/tests/must"
)

// repeats checks that r is the first answer again.
func (r reply) repeats(first reply) {
	r.t.Helper()
	if r.is(200); r.body != first.body || r.header.Get(repeatHeader) != "true" || first.header.Get(repeatHeader) != "" {
		r.t.Errorf("got %s with %v, after %s with %v", r.body, r.header, first.body, first.header)
	}
}

func TestARepeatGetsTheFirstAnswer(t *testing.T) {
	f := start(t, rigging{traders: []string{"A"}, before: restOrders(t, 1)})
	order := func(id int) string { return orderCommand("A", id, "buy", "1", "1") }
	for i, c := range []struct{ path, body, other string }{
		{inputsPath, order(2), order(9)},
		{inputsPath + "?form=raw", order(3), order(9)},
		{commandsPath, order(4), "[]"},
		{commandsPath, "[" + order(5) + "," + order(6) + "]", "[" + order(5) + "]"},
		{batchPath, `[{"json":` + order(7) + `},{"json":` + order(8) + `}]`, `[{"json":` + order(7) + `},{"json":` + order(9) + `}]`},
	} {
		a, key := f.as("A"), fmt.Sprint(`a/../"b" `, i)
		first := a.do("POST", c.path, c.body, keyHeader, key).is(200)
		inputs := f.journal.Durable().Input
		a.do("POST", c.path, c.body, keyHeader, strconv.Quote(key)).repeats(first)
		a.do("POST", c.path, c.other, keyHeader, key).is(422, `"code":"key_reused"`, `"retryable":false`, notApplied)
		if !strings.Contains(c.path, "raw") {
			a.get(inputsPath+"?key="+url.QueryEscape(key)).is(200, strings.TrimSpace(first.body))
		}
		must.Equal(t, "the inputs", f.journal.Durable().Input, inputs)
	}
}

func TestKeysAreScopedToTheAccount(t *testing.T) {
	f := start(t, rigging{machine: splitting, service: byPrefix, traders: []string{"A", "operator"}})
	for i, account := range []string{"", "A", "operator"} {
		f.as(account).get(inputsPath+"?key=k").is(404, `"code":"unknown_key"`)
		f.as(account).submit(account+"1", keyHeader, "k").is(200, fmt.Sprintf(`{"seq":%d,`, i+1))
	}
	f.get(inputsPath+"?key=k").is(200, `[{"seq":1,`)
	f.get(inputsPath+"?key=k&account=A").is(200, `[{"seq":2,`, `"A1"`)
	f.as("A").get(inputsPath + "?key=k&account=operator").is(403)
	f.get(inputsPath).is(400, "key")
}

func TestAMalformedKeyIsRefused(t *testing.T) {
	f := start(t, rigging{machine: splitting})
	for _, key := range []string{"", `""`, `"open`, `"a"b`, `"a", "b"`, `"\n"`, strings.Repeat("k", maxKeyBytes+1)} {
		f.submit("a", keyHeader, key).is(400, notApplied)
	}
	wantStatus(t, f.stall("POST /v1/inputs HTTP/1.1\r\nHost: localhost\r\nIdempotency-Key: a\r\nIdempotency-Key: b\r\nContent-Length: 0\r\n\r\n"), 400)
	longest := strings.Repeat("k", maxKeyBytes)
	first := f.submit("a", keyHeader, longest).is(200, `{"seq":1,`)
	f.submit("a", keyHeader, `"`+longest+`";v=1`).repeats(first)
}

func FuzzKey(f *testing.F) {
	f.Add(`a "b" \c`)
	f.Fuzz(func(t *testing.T, key string) {
		parseKey(key)
		if got, ok := parseKey(`"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(key) + `"`); !ok || got != key {
			t.Errorf("%q is read back as %q", key, got)
		}
	})
}

func TestRepeatsThatArriveTogetherAreAppliedOnce(t *testing.T) {
	f := start(t, rigging{machine: splitting})
	var senders sync.WaitGroup
	for range 20 {
		senders.Go(func() { f.submit("a", keyHeader, "k").is(200, `{"seq":1,`) })
	}
	senders.Wait()
	must.Equal(t, "the inputs", f.journal.Durable().Input, 1)
}

func TestARepeatIsAnsweredAfterARestartOnAFullDisk(t *testing.T) {
	f := start(t, rigging{machine: splitting})
	first := f.submit("a", keyHeader, "k").is(200)
	f.shutDown()
	noError(t, f.journal.Close())

	f = start(t, rigging{machine: splitting, dir: f.dir, journal: daybook.Options{MinFree: math.MaxInt64}})
	f.submit("a", keyHeader, "new").is(503, `"code":"low_disk"`, `"retryable":true`, notApplied)
	f.submit("a", keyHeader, "k").repeats(first)
}

func TestARepeatIsAnsweredWhileNewInputsAreStalled(t *testing.T) {
	bucket, opts := ackedByBucket(t)
	f := start(t, rigging{machine: splitting, journal: opts, adjust: func(s *Server) { s.timeouts.work = 300 * time.Millisecond }})
	var first reply
	must.Eventually(t, "the first is durable", func() bool {
		first = f.submit("a", keyHeader, "durable")
		return first.status == 200
	})
	bucket.Set(s3test.HangUp)
	f.submit("b", keyHeader, "stuck").is(500, `"outcome":"unknown"`, `"retryable":true`)
	f.submit("c", keyHeader, "new").is(503, notApplied, "still waiting")
	f.submit("b", keyHeader, "stuck").is(500, `"outcome":"unknown"`)
	must.Eventually(t, "the repeat is answered", func() bool { return f.submit("a", keyHeader, "durable").body == first.body })
	bucket.Set(nil)
	must.Eventually(t, "the stuck input is answered", func() bool { return strings.HasPrefix(f.submit("b", keyHeader, "stuck").body, `{"seq":2,`) })
}

// stalled gives a server whose bucket has gone, after the key "durable" has reached it and before "stuck" has.
func stalled(t *testing.T) (_ *fixture, first reply) {
	bucket, opts := ackedByBucket(t)
	f := start(t, rigging{machine: splitting, journal: opts})
	first = f.submit("a", keyHeader, "durable").is(200)
	bucket.Set(s3test.HangUp)
	t.Cleanup(func() { bucket.Set(nil) })
	ctx, cancel := context.WithCancel(t.Context())
	var sender sync.WaitGroup
	sender.Go(func() { _, _ = f.journal.SubmitOnce(ctx, "stuck", []byte("b")) })
	must.Eventually(t, "the input is applied", func() bool { return f.journal.WriterStatus().Keys == 2 })
	cancel()
	sender.Wait()
	return f, first
}

func TestRepeatsThatWaitForTheBucketHoldUpNoOther(t *testing.T) {
	f, first := stalled(t)
	for range maxRepeaters {
		f.stallGet(inputsPath + "?key=stuck")
		f.stall("POST /v1/inputs HTTP/1.1\r\nHost: localhost\r\nIdempotency-Key: stuck\r\nContent-Length: 1\r\n\r\nb")
	}
	must.Eventually(t, "the repeats have arrived", func() bool { return f.server.submitting.Load() == maxRepeaters })
	for range 10 {
		f.submit("a", keyHeader, "durable").repeats(first)
		must.Equal(t, "the turns in use", f.server.repeaters.InUse(), 0)
	}
}

func TestASnapshotThatWaitsForTheBucketHoldsUpNoRepeat(t *testing.T) {
	f, first := stalled(t)
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err := f.journal.Snapshot(ctx) // which goes on in the background
	must.Fail(t, err, context.DeadlineExceeded)
	f.submit("a", keyHeader, "durable").repeats(first)
}

func TestRepeatsTakeTurnsAndTheirRefusalsClaimNothing(t *testing.T) {
	f := start(t, rigging{machine: splitting, traders: []string{"A"}, adjust: func(s *Server) { s.repeaters.Queue.Total = 0 }})
	f.submit("a", keyHeader, "k").is(200)
	f.submit("a", keyHeader, "k").is(429, `"outcome":"unknown"`, `"retryable":true`)
	f.get(inputsPath + "?key=k").is(429)
	f.as("nobody").submit("a", keyHeader, "k").is(401, `"outcome":"unknown"`, `"retryable":false`)
	f.submit("a", keyHeader, "another").is(200)
}
