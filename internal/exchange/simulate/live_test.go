package simulate

import (
	"testing"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/exchange"
)

func TestMarketJoinsWhereAnotherStopped(t *testing.T) {
	engine, err := exchange.NewEngine(exchange.DefaultSetup())
	if err != nil {
		t.Fatal(err)
	}
	var inputs uint64
	recognizer := NewRecognizer()
	for run := range 5 {
		began := inputs
		for c := range Join(1, engine, inputs) {
			if !recognizer.Accepts(c) {
				t.Fatalf("command %d is not recognized: %s", inputs+1, c.AppendJSON(nil))
			}
			inputs++
			engine.Apply(daybook.Input{Data: c.Append(nil)}, func(data []byte) {
				// A market does send cancels that have lost the race with a trade.
				if ev, _ := exchange.DecodeEvent(data); ev.Type == exchange.Rejected && ev.Reason != exchange.UnknownOrder {
					t.Fatalf("run %d: %s", run, ev.AppendJSON(nil))
				}
			})
			if inputs > began+10_000 && c.Type == exchange.Halt {
				break
			}
		}
		if engine.OpenOrders() > maxOpen {
			t.Fatalf("run %d leaves %d orders open", run, engine.OpenOrders())
		}
	}
}
