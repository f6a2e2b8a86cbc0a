package server_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/server"
)

// A tally counts its inputs.
type tally struct {
	Count int `json:"count"`
}

func (t *tally) Apply(_ daybook.Input, emit func([]byte)) {
	t.Count++
	emit(fmt.Append(nil, "counted to ", t.Count))
}

func (t *tally) Snapshot() (io.WriterTo, error) { return strings.NewReader(fmt.Sprint(t.Count)), nil }

func (t *tally) Restore(r io.Reader) error {
	_, err := fmt.Fscan(r, &t.Count)
	return err
}

func readTally(ctx context.Context, call server.Call, _ *struct{}) (now tally, err error) {
	err = call.View(ctx, func(m daybook.Machine, _ daybook.Position) { now = *m.(*tally) })
	return now, err
}

func Example() {
	ctx := context.Background()
	dir, _ := os.MkdirTemp("", "tally")
	defer os.RemoveAll(dir)
	def := daybook.Definition{Name: "tally", New: func([]byte) (daybook.Machine, error) { return new(tally), nil }}
	journal, err := daybook.Open(ctx, dir, def, daybook.Options{SurvivePanics: true})
	if err != nil {
		log.Panic(err)
	}
	defer journal.Close()

	handler, err := server.New(ctx, journal, def, server.Options{Service: server.Service{
		Routes: []server.Route{server.Handle(server.Operation{Path: "/v1/tally", Summary: "Read the count"}, readTally)},
	}})
	if err != nil {
		log.Panic(err)
	}
	web := httptest.NewServer(handler)
	defer web.Close()
	defer handler.Close()

	send := func(method, path, body string) (answer []byte) {
		request, _ := http.NewRequestWithContext(ctx, method, web.URL+path, strings.NewReader(body))
		request.Header.Set("Idempotency-Key", "first")
		response, err := web.Client().Do(request)
		if err != nil {
			log.Panic(err)
		}
		defer response.Body.Close()
		answer, _ = io.ReadAll(response.Body)
		return answer
	}
	// The second request has the same key, so it is not applied again.
	send("POST", "/v1/inputs", "one more")
	send("POST", "/v1/inputs", "one more")
	fmt.Printf("%s", send("GET", "/v1/tally", ""))
	// Output: {"count":1}
}
