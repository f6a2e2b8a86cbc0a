package server

import (
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/danielgtaylor/huma/v2"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/keys"
)

// operations lists the API's own description of itself, so that no new route escapes a test.
func (f *fixture) operations() (all []*huma.Operation) {
	for _, item := range f.server.api.OpenAPI().Paths {
		all = append(all, item.Get, item.Post, item.Put, item.Delete)
	}
	return slices.DeleteFunc(all, func(op *huma.Operation) bool { return op == nil })
}

func TestEveryRouteChecksItsCaller(t *testing.T) {
	f := start(t, rigging{traders: []string{"A"}})
	forTraders := []string{inputsPath, batchPath, commandsPath, "/v1/me", "/v1/pulse", "/v1/symbols", "/v1/books/{symbol}", "/v1/orders", "/v1/events", "/v1/events/stream"}
	_, key := keys.New("")
	for _, op := range f.operations() {
		path := strings.NewReplacer("{", "", "}", "").Replace(op.Path)
		if !strings.HasPrefix(path, "/v1/") {
			f.as("nobody").do(op.Method, path, "", "Host", "daybook.example").is(200)
			continue
		}
		for _, header := range []string{"", "Bearer", "Bearer wrong", "Bearer " + key.SHA256, "Basic " + f.token, f.token} {
			if r := f.do(op.Method, path, "", "Authorization", header).is(401); r.header.Get("WWW-Authenticate") != "Bearer" {
				t.Errorf("%s: no challenge", r.request)
			}
		}
		f.as("Prometheus").do(op.Method, path, "").is(403, "only for reading /metrics")
		if !slices.Contains(forTraders, op.Path) {
			f.as("A").do(op.Method, path, "").is(403, "only an operator")
		}
	}
	f.as("nobody").get("/%761/status").is(401)
	f.as("nobody").get("//v1/status").is(401)
	f.as("nobody").get("/console/../v1/status").is(401)
	f.as("nobody").get("/").is(200)
	f.get("/v1/me", "Authorization", "bearer "+f.tokens["A"]).is(200, `{"operator":false,"account":"A"}`)
	f.get("/v1/me").is(200, `{"operator":true}`)
}

func TestTraderActsOnlyForItsAccount(t *testing.T) {
	f := start(t, rigging{traders: []string{"A"}})
	f.post(listCommand("X"), orderCommand("B", 1, "buy", "1", "1")).is(200)
	a := f.as("A")
	for _, command := range []string{
		executeCommand, listCommand("Y"), `{"type":"halt","symbol":"X"}`, `{"type":"resume","symbol":"X"}`, orderCommand("B", 2, "buy", "1", "1"), orderCommand("a", 2, "buy", "1", "1"),
		`{"type":"cancel","account":"B","id":1}`, `{"type":"reduce","account":"B","id":1,"qty":1}`, `{"type":"replace","account":"B","id":1,"qty":1,"price":2}`,
	} {
		a.post(command).is(403, notApplied)
		a.post(orderCommand("A", 1, "buy", "1", "1"), command).is(403, "command 2 of the array", notApplied)
	}
	a.post(orderCommand("A", 1, "buy", "1", "1")).is(200, `{"seq":3,`)
	a.get("/v1/orders?account=B").is(403)
	a.get("/v1/orders").is(200, `{"orders":[{"account":"A","id":1,"symbol":"X","side":"buy","price":"1","qty":"1"}]}`)
	a.get("/v1/books/X").is(200, `"bids":[{"price":"1","qty":"2"}]`)
}

func TestTraderNeverLearnsTheOtherSide(t *testing.T) {
	const makerID, takerID = 1111111111111, 2222222222222
	f := start(t, rigging{traders: []string{"MAKER", "TAKER"}})
	f.post(listCommand("X")).is(200)
	f.as("MAKER").post(orderCommand("MAKER", makerID, "sell", "10", "5")).is(200)
	answer := f.as("TAKER").post(orderCommand("TAKER", takerID, "buy", "10", "2")).is(200).body
	f.get("/v1/events").is(200, fmt.Sprintf(`"maker_account":"MAKER","maker_id":%d,"taker_account":"TAKER","taker_id":%d`, makerID, takerID))

	maker, taker := fmt.Sprintf(`"side":"buy","maker_account":"MAKER","maker_id":%d}`, makerID), fmt.Sprintf(`"side":"buy","taker_account":"TAKER","taker_id":%d}`, takerID)
	check := func(text, own, other string, otherID int) {
		t.Helper()
		if !strings.Contains(text, own) || strings.Contains(text, other) || strings.Contains(text, fmt.Sprint(otherID)) || strings.Contains(text, "listed") {
			t.Errorf("want %s and nothing of %s in %s", own, other, text)
		}
	}
	check(answer, taker, "MAKER", makerID)
	seen := func(c client) []string {
		stream := c.subscribe("?from=1")
		return []string{c.get("/v1/events").is(200).body, stream.message()["data"] + stream.message()["data"]}
	}
	// The events come from memory, and after a restart from the files.
	for range 2 {
		for _, text := range seen(f.as("MAKER")) {
			check(text, maker, "TAKER", takerID)
		}
		for _, text := range seen(f.as("TAKER")) {
			check(text, taker, "MAKER", makerID)
		}
		f.shutDown()
		noError(t, f.journal.Close())
		f = start(t, rigging{traders: []string{"MAKER", "TAKER"}, dir: f.dir})
	}
}

func TestWithoutKeysOnlyLocalPagesAreAnswered(t *testing.T) {
	f := start(t, rigging{})
	_, port, _ := net.SplitHostPort(f.address)
	for _, host := range []string{"localhost", "LocalHost:" + port, "[::1]:" + port, f.address} {
		f.get("/v1/status", "Host", host).is(200)
	}
	for _, origin := range []string{"http://" + f.address, "http://localhost:" + port} {
		f.get("/v1/status", "Origin", origin).is(200)
	}
	for _, header := range [][]string{
		{"Host", "other.example:" + port}, {"Host", "localhost.other.example"}, {"Host", "127.0.0.1.other.example"},
		{"Host", "other.example:" + port, "Origin", "http://other.example:" + port},
		{"Origin", "http://other.example:" + port}, {"Origin", "null"}, {"Origin", "http://localhost:1"},
	} {
		f.do("POST", commandsPath, listCommand("X"), header...).is(403, "foreign", notApplied)
		f.get("/", header...).is(403)
	}
}

func TestWithoutKeysAProxiedRequestIsRefused(t *testing.T) {
	f := start(t, rigging{})
	for name := range strings.FieldsSeq(`Forwarded Via X-Forwarded-For x-forwarded-proto X-Forwarded-Host X_Forwarded_For
		X-Original-Forwarded-For X-Real-IP True-Client-IP CF-Connecting-IP X-Azure-ClientIP X-Original-URI
		X-Envoy-External-Address CDN-Loop Tailscale-User-Login`) {
		f.do("POST", commandsPath, listCommand("X"), name, "").is(403, "proxy", "--keys", notApplied)
	}
	for _, op := range f.operations() {
		f.do(op.Method, strings.NewReplacer("{", "", "}", "").Replace(op.Path), "", "X-Forwarded-For", "127.0.0.1").is(403, "proxy")
	}
	for _, path := range []string{"/", "/console/main.js", "/metrics", "/openapi.json", "/nothing"} {
		f.get(path, "Forwarded", "for=127.0.0.1").is(403, "proxy")
	}
	f.get("/v1/symbols", "X-Request-Id", "7", "Traceparent", "00").is(200, `"last_event":0`)

	start(t, rigging{traders: []string{"A"}}).get("/v1/me", "X-Forwarded-For", "127.0.0.1").is(200)
}

func TestMetricsNeedATokenUnlessTheRequestIsLocal(t *testing.T) {
	local := start(t, rigging{traders: []string{"A"}})
	local.as("nobody").get("/metrics").is(200, "daybook_journal_up 1")
	for _, header := range [][]string{{"X-Forwarded-For", "127.0.0.1"}, {"Via", "1.1 proxy"}, {"Host", "daybook.example"}} {
		local.as("nobody").get("/metrics", header...).is(401)
		local.get("/metrics", header...).is(200, "daybook_journal_up 1")
	}

	exposed := start(t, rigging{traders: []string{"A"}, exposed: true})
	for _, path := range []string{"/metrics", "/%6detrics", "//metrics", "/console/../metrics"} {
		exposed.as("nobody").get(path).is(401)
	}
	exposed.as("A").get("/metrics").is(403)
	exposed.get("/metrics").is(200, "daybook_journal_up 1")
	exposed.as("Prometheus").get("/metrics").is(200, "daybook_journal_up 1")
	exposed.as("nobody").get("/healthz").is(200)
}

func TestRevokedKeyEndsItsQuietStream(t *testing.T) {
	f := start(t, rigging{traders: []string{"A"}, adjust: func(s *Server) { s.timeouts.heartbeat = 2 * patience }})
	a := f.as("A")
	stream := a.subscribe("")
	f.server.SetKeys(f.makeKeys(t, nil))
	a.get("/v1/me").is(401)
	if m := stream.message(); m["event"] != "problem" || !strings.Contains(m["data"], "401") || stream.message() != nil {
		t.Errorf("the stream went on with %v", m)
	}
}

func TestRevokedKeyCannotFinishARequestThatItBegan(t *testing.T) {
	for request, body := range map[string]string{"POST " + commandsPath: listCommand("X"), "PUT /v1/cursors/a": `{"seq":0}`} {
		f := start(t, rigging{traders: []string{"A"}})
		conn := f.stall(fmt.Sprintf("%s HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %s\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n",
			request, f.token, len(body)))
		wantStatus(t, conn, 100)
		f.server.SetKeys(f.makeKeys(t, nil))
		_, err := io.WriteString(conn, body)
		noError(t, err)
		wantStatus(t, conn, 401)
		if status := decoded[daybook.Status](f.as("").get("/v1/status").is(200)); status.Input.LastSeq != 0 || len(status.Cursors) != 0 {
			t.Errorf("%s left the status %+v", request, status)
		}
	}
}
