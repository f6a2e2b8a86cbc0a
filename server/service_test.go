package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/danielgtaylor/huma/v2"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/must"
)

func TestWithoutAServiceOnlyOperatorsMayDoAnything(t *testing.T) {
	f := start(t, rigging{machine: splitting, traders: []string{"A"}})
	for _, op := range f.operations() {
		if strings.HasPrefix(op.Path, apiPrefix) && op.Path != "/v1/me" && op.Path != "/v1/pulse" {
			f.as("A").do(op.Method, op.Path, "").is(403, "only an operator")
		}
	}
	if text := strings.ToLower(f.get("/openapi.json").is(200, `"title":"splitter"`).body); strings.Contains(text, "trad") || strings.Contains(text, "exchange") {
		t.Errorf("the description speaks of the exchange: %s", text)
	}
}

func TestAServiceSaysWhatAnAccountMaySubmitAndSee(t *testing.T) {
	const account = "a.rather.long.name@example.com"
	f := start(t, rigging{machine: splitting, service: byPrefix, traders: []string{account}})
	a := f.as(account)
	a.submit("B1").is(403, "it is another's", notApplied)
	a.do("POST", batchPath, `[{"text":"`+account+`"},{"text":"B"}]`).is(403, "input 2 of the array")
	a.submit("unjudgeable").is(500, notApplied, "its log says why")
	got := decoded[rawAnswer](a.do("POST", inputsPath+"?form=raw", account+"1|unshowable|B2").is(200))
	if len(got.Events) != 1 || string(got.Events[0].Base64) != "1" || !got.Events[0].Last || got.Seq != 1 {
		t.Errorf("got %+v", got)
	}
}

func TestShowThatKeepsPanickingDoesNotFloodTheLog(t *testing.T) {
	var log strings.Builder
	f := start(t, rigging{machine: splitting, service: byPrefix, traders: []string{"A"}, adjust: func(s *Server) {
		s.log = slog.New(slog.NewTextHandler(&log, nil))
	}})
	f.submit(strings.Repeat("unshowable|", 1000) + "A1").is(200)
	f.as("A").get("/v1/events").is(200, `"events":[{"seq":1001,`)
	f.shutDown()
	must.Equal(t, "the lines", strings.Count(log.String(), "Service.Show panicked"), 10)
	if !strings.Contains(log.String(), "machine_test.go") {
		t.Errorf("the log has no stack: %.500s", &log)
	}
}

func TestRawEventsMarkTheLastThatTheCallerSees(t *testing.T) {
	const input = "A1|B|A2|B|B"
	f := start(t, rigging{machine: splitting, service: byPrefix, traders: []string{"A"}, before: func(j *daybook.Journal) {
		must.Get(j.Submit(t.Context(), []byte(input))) // which is read from the log, and the next from memory
	}})
	f.submit(input).is(200)
	for account, want := range map[string]string{"A": "1 3! 6 8! ", "": "1 2 3 4 5! 6 7 8 9 10! "} {
		c, got := f.as(account), ""
		stream := c.subscribe("?from=1&form=raw")
		for from := uint64(1); from <= 10; {
			page := decoded[rawAnswer](c.get(fmt.Sprint("/v1/events?form=raw&limit=1&from=", from)).is(200))
			event, m := page.Events[0], stream.message()
			var streamed rawEvent
			noError(t, json.Unmarshal([]byte(m["data"]), &streamed))
			if fmt.Sprint(streamed) != fmt.Sprint(event) || m["id"] != event.Checkpoint {
				t.Errorf("the page has %+v, and the stream %v", event, m)
			}
			got += fmt.Sprint(event.Seq, map[bool]string{true: "! ", false: " "}[event.Last])
			from = page.Next
		}
		must.Equal(t, "the events of "+account, got, want)
	}
}

func TestAMachinesRoutes(t *testing.T) {
	// Its types are named as the server's own are.
	type Status struct {
		Who string  `json:"who"`
		N   float64 `json:"n"`
	}
	type request struct {
		Name string `path:"name"`
		N    int    `query:"n" limit:"5"`
	}
	read := func(ctx context.Context, call Call, in *request) (out Status, err error) {
		switch in.Name {
		case "missing":
			return out, NotFound("there is no %s", in.Name)
		case "broken":
			return out, errors.New("a secret")
		case "infinite":
			return Status{N: math.Inf(1)}, nil
		}
		err = call.View(ctx, func(_ daybook.Machine, at daybook.Position) {
			if in.Name == "panic" {
				panic("a secret")
			}
			out = Status{Who: call.Account + ":" + in.Name, N: float64(at.Input)}
		})
		return out, err
	}
	type change struct{ Body struct{ N int } }
	f := start(t, rigging{machine: splitting, traders: []string{"A"}, service: Service{Routes: []Route{
		Handle(Operation{Path: "/v1/things/{name...}", Accounts: true}, read),
		Handle(Operation{Path: "/v1/things/all"}, func(context.Context, Call, *struct{}) (map[string]int, error) { return map[string]int{"a": 1}, nil }),
		Handle(Operation{Method: "PATCH", Path: "/v1/twice"}, func(_ context.Context, _ Call, in *change) (struct{ N int }, error) {
			return struct{ N int }{2 * in.Body.N}, nil
		}),
	}}})
	a := f.as("A")
	a.get("/v1/things/missing").is(404, "there is no missing")
	a.get("/v1/things/x?n=6").is(413, "n is 6")
	a.get("/v1/things/x?n=a").is(400, "query.n")
	for _, name := range []string{"broken", "panic", "infinite"} {
		a.get("/v1/things/"+name).is(500, "its log says why")
	}
	f.submit("a").is(200)
	a.get("/v1/things/x//y").is(200, `{"who":"A:x//y","n":1}`)
	a.get("/v1/things/all").is(403)
	f.get("/v1/things/all").is(200, `{"a":1}`)
	f.do("PATCH", "/v1/twice", `{"N":2}`).is(200, `{"N":4}`)
	f.get("/openapi.json").is(200, `"/v1/things/{name}"`, `"get-things-name"`, `"Status2"`, `"maximum":5`, `"RawEvent":{`, `"422":{`)
}

func TestAMistakenRouteIsAnError(t *testing.T) {
	f := start(t, rigging{machine: splitting})
	nothing := func(context.Context, Call, *struct{}) (int, error) { return 0, nil }
	for _, route := range []Route{
		{}, Handle(Operation{Path: "/open"}, nothing), Handle(Operation{Path: "/v1/status"}, nothing),
		Handle(Operation{Method: "POST", Path: inputsPath}, nothing), HandleInputs(Operation{Path: "/v1/mine"}, InputFormat{}),
		Handle(Operation{Path: "/v1/mine"}, func(context.Context, Call, *string) (int, error) { return 0, nil }),
	} {
		if _, err := New(t.Context(), f.journal, splitting, Options{Service: Service{Routes: []Route{route}}}); err == nil {
			t.Errorf("%+v was added", route.op)
		}
	}
	if _, err := New(t.Context(), f.journal, daybook.Definition{Name: "other"}, Options{}); !errors.Is(err, daybook.ErrWrongMachine) {
		t.Errorf("another machine's definition gave %v", err)
	}
}

func TestItWorksInsideAnotherServer(t *testing.T) {
	f := start(t, rigging{machine: splitting})
	s := must.Get(New(t.Context(), f.journal, splitting, Options{}))
	defer s.Close()
	web := httptest.NewUnstartedServer(http.StripPrefix("/journal", s))
	web.EnableHTTP2 = true
	web.StartTLS()
	defer web.Close()
	stream, err := web.Client().Get(web.URL + "/journal/v1/events/stream")
	noError(t, err)
	defer stream.Body.Close()
	must.Equal(t, "the stream's status", fmt.Sprint(stream.StatusCode, " ", stream.Proto), "200 HTTP/2.0")

	record := func(r *http.Request) int {
		w := httptest.NewRecorder()
		s.ServeHTTP(w, r)
		return w.Code
	}
	must.Equal(t, "a test's own request", record(httptest.NewRequest("POST", inputsPath, strings.NewReader("a"))), 200)
	must.Equal(t, "one without a body", record(must.Get(http.NewRequest("POST", inputsPath, nil))), 200)
	// The user's server may listen on every address, and anyone can send this Host.
	foreign := httptest.NewRequest("POST", "http://localhost"+inputsPath, nil)
	foreign.RemoteAddr = "198.51.100.7:4000"
	must.Equal(t, "a request from elsewhere", record(foreign), 403)

	s.Close() // or else web.Close would wait for the stream
	must.Equal(t, "an input after Close", record(httptest.NewRequest("POST", inputsPath, nil)), 503)
}

func TestAnotherAPIInTheProgramKeepsItsErrors(t *testing.T) {
	if err := huma.NewErrorWithContext(nil, 422, "theirs"); err.GetStatus() != 422 || huma.Error422UnprocessableEntity("theirs").GetStatus() != 422 {
		t.Errorf("huma's error has become %#v", err)
	}
}
