// Tally is a small machine for the console's tests, which has nothing to do with trading.
// An input is a number of events to give, "wake" to set a timer, or "panic".
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"testing/fstest"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/cli"
	"github.com/daybook/daybook/server"
)

type tally struct {
	Total int       `json:"total"`
	Wake  time.Time `json:"wake"`
}

func (t *tally) Apply(in daybook.Input, emit func([]byte)) {
	switch string(in.Data) {
	case "panic":
		panic("the tally cannot count <b>that</b>")
	case "wake":
		t.Wake = time.Date(2199, 1, 2, 3, 4, 5, 0, time.UTC)
	case "woken":
		t.Wake = time.Time{}
	}
	n, _ := strconv.Atoi(string(in.Data)) // any other input gives no event
	for range n {
		t.Total++
		// No float64 holds this number.
		emit(fmt.Appendf(nil, `{"total":%d,"big":9007199254740993}`, t.Total))
	}
}

func (t *tally) NextTimer() time.Time { return t.Wake }
func (t *tally) TimerInput() []byte   { return []byte("woken") }

func (t *tally) Snapshot() (io.WriterTo, error) {
	state, err := json.Marshal(t)
	return bytes.NewReader(state), err
}

func (t *tally) Restore(r io.Reader) error { return json.NewDecoder(r).Decode(t) }

// pages is the example in docs/console.md.
var pages = fstest.MapFS{
	"page.html": {Data: []byte(`<section class="card"><h2>Total</h2><p id="total"></p></section>`)},
	"main.js": {Data: []byte(`import { get } from '../api.js';
import { watch } from '../poll.js';

export function start() {
  watch(async () => {
    document.getElementById('total').textContent = (await get('total')).total;
  });
}
`)},
}

func total(ctx context.Context, call server.Call, _ *struct{}) (t tally, err error) {
	err = call.View(ctx, func(m daybook.Machine, _ daybook.Position) { t = *m.(*tally) })
	return t, err
}

func main() {
	def := daybook.Definition{
		Name:      "tally",
		New:       func([]byte) (daybook.Machine, error) { return new(tally), nil },
		EventJSON: func(dst, data []byte) ([]byte, error) { return append(dst, data...), nil },
	}
	var service server.Service
	if os.Getenv("TALLY_PAGES") != "" {
		service.Pages = pages
		service.Routes = []server.Route{server.Handle(server.Operation{Path: "/v1/total", Summary: "Read the total"}, total)}
	}
	os.Exit(cli.Main(def, cli.Options{Service: service}))
}
