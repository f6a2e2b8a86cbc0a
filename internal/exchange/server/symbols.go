package server

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"unsafe"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/exchange"
	"github.com/daybook/daybook/server"
)

// A symbolList is a [server.LargeAnswer]. Symbols only describes what is sent from the table.
type symbolList struct {
	Journal   string    `json:"journal"`
	LastEvent uint64    `json:"last_event" doc:"The end of history, for a client that wants only what is recent."`
	Symbols   []listing `json:"symbols" nullable:"false" doc:"In order of name."`

	table *symbolTable
}

type listing struct {
	Symbol string `json:"symbol"`
	Tick   string `json:"tick"`
	Lot    string `json:"lot"`
	Halted bool   `json:"halted"`
}

// A symbolTable is a sorted copy of the symbols. No parameter bounds their number, so all
// clients share one copy until a symbol changes, and it counts once in the sending quota.
type symbolTable struct {
	// event is the last one before the copy was made.
	event   uint64
	symbols []listedSymbol
	memory  server.Memory
}

type listedSymbol struct {
	name  exchange.Name
	terms exchange.Listing
}

func symbolsRoute(x *index) server.Route {
	var table *symbolTable // which Serial guards
	return server.Handle(server.Operation{
		ID: "list-symbols", Path: "/v1/symbols", Summary: "List the symbols and their terms", Accounts: true, Serial: true,
	}, func(ctx context.Context, call server.Call, _ *struct{}) (symbolList, error) {
		end, err := call.CatchUp(ctx)
		if err != nil {
			return symbolList{}, err
		}
		if table == nil || table.event < x.lastSymbolChange() {
			fresh, err := copySymbols(ctx, call)
			if err != nil {
				return symbolList{}, err
			}
			table = fresh
		}
		return symbolList{Journal: call.Journal(), LastEvent: max(end.Event, table.event), table: table}, nil
	})
}

func copySymbols(ctx context.Context, call server.Call) (*symbolTable, error) {
	t := new(symbolTable)
	err := call.View(ctx, func(m daybook.Machine, at daybook.Position) {
		e := m.(*exchange.Engine)
		count := 0
		for range e.Symbols() {
			count++
		}
		t.event, t.symbols = at.Event, make([]listedSymbol, 0, count)
		for name, terms := range e.Symbols() {
			t.symbols = append(t.symbols, listedSymbol{name, terms})
		}
	})
	slices.SortFunc(t.symbols, func(a, b listedSymbol) int { return bytes.Compare(a.name[:], b.name[:]) })
	t.memory.Bytes = len(t.symbols) * int(unsafe.Sizeof(listedSymbol{}))
	return t, err
}

func (l symbolList) Memory() *server.Memory { return &l.table.memory }

func (l symbolList) WriteJSON(w io.Writer) {
	fmt.Fprintf(w, `{"journal":%q,"last_event":%d,"symbols":[`, l.Journal, l.LastEvent)
	var text []byte
	for _, s := range l.table.symbols {
		// No character of a name needs an escape.
		text = append(append(text, `{"symbol":"`...), s.name.String()...)
		text = append(append(text, `","tick":"`...), s.terms.Tick.String()...)
		text = append(append(text, `","lot":"`...), s.terms.Lot.String()...)
		text = append(strconv.AppendBool(append(text, `","halted":`...), s.terms.Halted), '}')
		if _, err := w.Write(text); err != nil {
			return
		}
		text = append(text[:0], ',')
	}
	fmt.Fprintln(w, "]}")
}
