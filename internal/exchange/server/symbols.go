package server

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"unsafe"

	"github.com/danielgtaylor/huma/v2"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/exchange"
)

// symbolList and listing describe what [symbolTable.write] sends.
type symbolList struct {
	Journal   string    `json:"journal"`
	LastEvent uint64    `json:"last_event" doc:"The end of history, for a client that wants only what is recent."`
	Symbols   []listing `json:"symbols" nullable:"false" doc:"In order of name."`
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

	mu      sync.Mutex
	readers int
	release func()
}

type listedSymbol struct {
	name  exchange.Name
	terms exchange.Listing
}

func (s *Server) addSymbols() {
	turn := newTurns(1, "too many requests are waiting for the symbols")
	var table *symbolTable // which turn guards
	rawRoute(s, traders, huma.Operation{
		OperationID: "list-symbols", Method: http.MethodGet, Path: "/v1/symbols",
		Summary:   "List the symbols and their terms",
		Responses: s.responses(jsonType, schemaOf[symbolList](s)),
	}, func(ctx context.Context, w http.ResponseWriter, r *http.Request, c caller, _ *struct{}) error {
		return s.respond(ctx, w, r, c, turn, func(ctx context.Context) (draft, error) {
			last := s.journal.Durable().Event
			if err := s.tail.catchUp(ctx); err != nil {
				return draft{}, err
			}
			if table == nil || table.event < s.tail.lastSymbolChange() {
				fresh, err := s.copySymbols(ctx, c)
				if err != nil {
					return draft{}, err
				}
				table = fresh
			}
			return table.draft(s, max(last, table.event))
		})
	})
}

func (s *Server) copySymbols(ctx context.Context, c caller) (*symbolTable, error) {
	t := new(symbolTable)
	err := s.view(ctx, c, func(e *exchange.Engine, at daybook.Position) {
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
	return t, err
}

// draft adds a reader. The first takes the table's place in the quota, and the last gives it back.
func (t *symbolTable) draft(s *Server, lastEvent uint64) (d draft, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.readers == 0 {
		if t.release, err = s.reserve(caller{Operator: true}, len(t.symbols)*int(unsafe.Sizeof(listedSymbol{}))); err != nil {
			return draft{}, err
		}
	}
	t.readers++
	return draft{release: t.dropReader, write: func(w http.ResponseWriter) { t.write(w, s.info.Journal, lastEvent) }}, nil
}

func (t *symbolTable) dropReader() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.readers--; t.readers == 0 {
		t.release()
	}
}

func (t *symbolTable) write(w http.ResponseWriter, journal string, lastEvent uint64) {
	out := bufio.NewWriterSize(w, smallBytes/2)
	fmt.Fprintf(out, `{"journal":%q,"last_event":%d,"symbols":[`, journal, lastEvent)
	writeList(out, t.symbols, func(text []byte, s *listedSymbol) []byte {
		// No character of a name needs an escape.
		text = append(append(text, `{"symbol":"`...), s.name.String()...)
		text = append(append(text, `","tick":"`...), s.terms.Tick.String()...)
		text = append(append(text, `","lot":"`...), s.terms.Lot.String()...)
		return append(strconv.AppendBool(append(text, `","halted":`...), s.terms.Halted), '}')
	})
	fmt.Fprintln(out, "]}")
	_ = out.Flush() // a client that has gone needs no answer
}
