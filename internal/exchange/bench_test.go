package exchange_test

import (
	"bytes"
	"testing"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/exchange"
	"github.com/daybook/daybook/internal/exchange/simulate"
)

func newEngine(b *testing.B) *exchange.Engine {
	e, err := exchange.NewEngine(exchange.DefaultSetup())
	if err != nil {
		b.Fatal(err)
	}
	return e
}

// BenchmarkApply runs a market long enough to fill the id window many times.
func BenchmarkApply(b *testing.B) {
	var inputs [][]byte
	for c := range simulate.Market(1, 1_000_000) {
		inputs = append(inputs, c.Append(nil))
	}
	var e *exchange.Engine
	for i := 0; b.Loop(); i = (i + 1) % len(inputs) {
		if i == 0 {
			e = newEngine(b)
		}
		e.Apply(daybook.Input{Data: inputs[i]}, func([]byte) {})
	}
}

func BenchmarkParseJSON(b *testing.B) {
	var lines [][]byte
	for c, at := range simulate.Market(1, 10_000) {
		lines = append(lines, c.AppendJSONAt(nil, at))
	}
	for i := 0; b.Loop(); i = (i + 1) % len(lines) {
		if _, err := exchange.ParseJSON(lines[i]); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkEventJSON(b *testing.B) {
	var events [][]byte
	e := newEngine(b)
	for c := range simulate.Market(1, 10_000) {
		e.Apply(daybook.Input{Data: c.Append(nil)}, func(data []byte) { events = append(events, bytes.Clone(data)) })
	}
	eventJSON, buf := exchange.Definition().EventJSON, make([]byte, 0, 512)
	for i := 0; b.Loop(); i = (i + 1) % len(events) {
		if _, err := eventJSON(buf, events[i]); err != nil {
			b.Fatal(err)
		}
	}
}
