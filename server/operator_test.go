package server

import (
	"encoding/json"
	"strings"
	"sync"
	"testing"

	"github.com/danielgtaylor/huma/v2"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/exchange"
	"github.com/daybook/daybook/internal/exchange/simulate"
	"github.com/daybook/daybook/internal/tests/must"
)

func TestSnapshotsAndCursors(t *testing.T) {
	f := start(t, rigging{before: restOrders(t, 200), journal: daybook.Options{SegmentSize: 4096}, adjust: func(s *Server) {
		s.opts.Failure = func() *daybook.Failure { return &daybook.Failure{Task: "kafka"} }
	}})
	status := func() daybook.Status { return decoded[daybook.Status](f.get("/v1/status").is(200)) }
	f.do("PUT", "/v1/cursors/audit", `{"seq":3}`, "Content-Type", "application/x-www-form-urlencoded").is(200)
	f.do("POST", "/v1/snapshots", "").is(200, `"input_seq":201`)
	must.Eventually(t, "inputs are archived", func() bool { return status().Input.Archived.Segments > 0 })
	if s := status(); s.Events.HeldBy != "cursor:audit" || s.Events.Archived.Segments != 0 || s.Events.Segments != nil || s.Failures[0].Task != "kafka" {
		t.Errorf("the status is %+v", s)
	}
	f.get("/v1/status?segments=true").is(200, `"where":"archive"`)

	for _, body := range []string{``, `{}`, `{"seq":-1}`, `{"seq":1.5}`, `{"seq":null}`, `{"seq":"1"}`, `{"seq":1,"x":1}`, `{"seq":202}`, `{`} {
		f.do("PUT", "/v1/cursors/audit", body).is(400)
	}
	f.do("PUT", "/v1/cursors/audit", strings.Repeat(" ", 1<<20)).is(413)
	f.do("PUT", "/v1/cursors/..%2FLOCK", `{"seq":1}`).is(400)
	f.do("DELETE", "/v1/cursors/..%2FLOCK", "").is(400)
	if seq := status().Cursors["audit"]; seq != 3 {
		t.Errorf("the cursor is at %d", seq)
	}
	f.do("DELETE", "/v1/cursors/audit", "").is(204)
	f.do("DELETE", "/v1/cursors/audit", "").is(404)
	must.Eventually(t, "events are archived", func() bool { return status().Events.Archived.Segments > 0 })
}

func TestListOfSegmentsIsBounded(t *testing.T) {
	f := start(t, rigging{journal: daybook.Options{SegmentSize: 4096}, adjust: func(s *Server) { s.maxListed = 2 }})
	f.get("/v1/status?segments=true").is(200, `"where":"live"`)
	restOrders(t, 200)(f.journal)
	f.get("/v1/status?segments=true").is(413, "daybook status --segments")
	f.get("/v1/status").is(200)
}

func TestWrongRoutesGetProblems(t *testing.T) {
	f := start(t, rigging{})
	for _, path := range []string{"/v1/nothing", "/v1/cursors/", "/docs"} {
		f.get(path).is(404)
	}
	for path, want := range map[string]string{commandsPath: "POST", "/v1/cursors/a": "PUT, DELETE", "/v1/books/X": "GET", "/healthz": "GET"} {
		if got := f.do("PATCH", path, "").is(405).header.Get("Allow"); got != want {
			t.Errorf("%s allows %s, want %s", path, got, want)
		}
	}
}

// The description is read as a client would, and held against real requests and answers.
func TestDescriptionMatchesTheService(t *testing.T) {
	f := start(t, rigging{})
	document := decoded[struct {
		OpenAPI string
		Paths   map[string]json.RawMessage
	}](f.get("/openapi.json").is(200))
	for path := range strings.FieldsSeq("/v1/commands /v1/books/{symbol} /v1/orders /v1/events /v1/events/stream /v1/status /v1/snapshots /v1/cursors/{name} /healthz /readyz") {
		if document.Paths[path] == nil || document.OpenAPI != "3.1.0" {
			t.Errorf("OpenAPI %s lacks %s", document.OpenAPI, path)
		}
	}

	api := f.server.api.OpenAPI()
	for name, text := range f.server.opts.Service.OpenAPI.Schemas { // which huma can check only in its own form
		schema := api.Components.Schemas.Map()[name]
		noError(t, json.Unmarshal([]byte(strings.ReplaceAll(string(text), `"$ref":`, `"Ref":`)), schema))
		schema.PrecomputeMessages()
	}
	fits := func(content map[string]*huma.MediaType, mediaType, text string) bool {
		var value any
		noError(t, json.Unmarshal([]byte(text), &value))
		var result huma.ValidateResult
		content[mediaType].Schema.PrecomputeMessages()
		huma.Validate(api.Components.Schemas, content[mediaType].Schema, huma.NewPathBuffer(nil, 0), huma.ModeReadFromServer, value, &result)
		return len(result.Errors) == 0
	}
	answers := func(op *huma.Operation, r reply) {
		t.Helper()
		response := op.Responses["200"]
		if r.status != 200 {
			response = op.Responses["default"]
		}
		if !fits(response.Content, r.header.Get("Content-Type"), r.body) {
			t.Errorf("%s: %.500s does not fit its description", r.request, r.body)
		}
	}

	submit := api.Paths[commandsPath].Post
	commands := []string{`{"type":"halt","symbol":"none"}`, executeCommand}
	kinds := map[exchange.CommandType]bool{exchange.Execute: true}
	for c := range simulate.Market(1, 10_000) {
		if len(commands) < 500 || !kinds[c.Type] {
			kinds[c.Type], commands = true, append(commands, string(c.AppendJSON(nil)))
		}
	}
	for _, command := range commands {
		if !fits(submit.RequestBody.Content, jsonType, command) {
			t.Errorf("%s does not fit its description", command)
		}
	}
	if len(kinds) != int(exchange.Execute) || fits(submit.RequestBody.Content, jsonType, `{"type":"cancel","id":1}`) {
		t.Errorf("the check is too weak, with %d kinds of command", len(kinds))
	}
	for value, want := range map[string]bool{
		`"0.00000001"`: true, `"9999999999.5"`: true, `1.5`: true,
		`""`: false, `"1,5"`: false, `"0.000000001"`: false, `"10000000000"`: false, `0`: false, `1e10`: false,
	} {
		command := `{"type":"reduce","account":"A","id":1,"time":"2012-06-21T13:30:00Z","qty":` + value + `}`
		if fit, status := fits(submit.RequestBody.Content, jsonType, command), f.post(command).status; fit != want || (status == 200) != want {
			t.Errorf("the quantity %s gets %d, and whether it fits its description is %v", value, status, fit)
		}
	}
	for _, path := range []string{"/v1/events", "/v1/orders", "/v1/books/{symbol}"} {
		if !strings.Contains(string(document.Paths[path]), `"maximum":10000`) {
			t.Errorf("%s does not state its limit", path)
		}
	}
	answers(submit, f.post(commands...).is(200, "trade", "rejected", "halted", "resumed"))
	answers(submit, f.post(commands[0]).is(200))
	answers(submit, f.post("{}").is(400))
	answers(api.Paths["/v1/snapshots"].Post, f.do("POST", "/v1/snapshots", "").is(200))
	answers(api.Paths["/v1/cursors/{name}"].Put, f.do("PUT", "/v1/cursors/a", `{"seq":1}`).is(200))
	answers(api.Paths["/v1/books/{symbol}"].Get, f.get("/v1/books/ACME").is(200))
	for _, path := range []string{"/v1/events", "/v1/orders", "/v1/status", "/v1/symbols", "/v1/me"} {
		answers(api.Paths[path].Get, f.get(path+"?account=alder&segments=true").is(200))
	}
}

func TestProbesAndMetricsDoNotWaitForASlowReader(t *testing.T) {
	f := start(t, rigging{before: restOrders(t, 1)})
	viewing, done := make(chan struct{}), make(chan struct{})
	var viewer sync.WaitGroup
	defer viewer.Wait()
	defer close(done)
	viewer.Go(func() {
		err := f.journal.View(t.Context(), func(daybook.Machine, daybook.Position) {
			close(viewing)
			<-done
		})
		if err != nil {
			t.Error(err)
		}
	})
	<-viewing
	// A command and a book wait behind the view, and a status has the turn for reading files.
	list := listCommand("Y")
	f.stall(postHead(len(list)) + list)
	f.stallGet("/v1/books/X")
	must.Eventually(t, "both wait", func() bool { return f.server.submitting.Load() == 1 && f.server.viewers.InUse() == 1 })
	noError(t, f.server.surveyors.Begin(t.Context(), caller{Operator: true}))
	defer f.server.surveyors.End()

	f.get("/healthz").is(200)
	f.get("/readyz").is(200)
	f.get("/metrics").is(200, "daybook_journal_up 1")
}
