package server

import (
	"cmp"
	"fmt"
	"net/http"
	"reflect"
	"strings"
	"sync"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/daybook/daybook/internal/exchange"
)

const securityScheme = "token"

// describeAPI leaves out huma's own routes: its page of docs loads from a CDN.
func (s *Server) describeAPI() huma.Config {
	name := func(t reflect.Type, hint string) string {
		if t == reflect.TypeFor[problem]() {
			return "Error" // a status has problems of another kind
		}
		return strings.TrimSuffix(huma.DefaultSchemaNamer(t, hint), "Schema")
	}
	return huma.Config{
		OpenAPI: &huma.OpenAPI{
			OpenAPI: "3.1.0",
			Info: &huma.Info{
				Title: "Daybook exchange", Version: cmp.Or(s.opts.Version, "unknown"),
				Description: "An exchange that keeps its whole history. Prices and quantities are exact decimals.",
			},
			Components: &huma.Components{
				Schemas: huma.NewMapRegistry("#/components/schemas/", name),
				SecuritySchemes: map[string]*huma.SecurityScheme{
					securityScheme: {Type: "http", Scheme: "bearer", Description: "A token from `daybook key`, if the server has --keys."},
				},
			},
		},
		Formats: huma.DefaultFormats, DefaultFormat: jsonType,
	}
}

// addDescription comes after the routes that it describes.
func (s *Server) addDescription() {
	for _, path := range s.api.OpenAPI().Paths {
		for _, op := range []*huma.Operation{path.Get, path.Put, path.Post, path.Delete} {
			if op != nil {
				describeBounds(op)
			}
		}
	}
	document := sync.OnceValue(func() []byte { return marshal(s.api.OpenAPI()) })
	s.mux.HandleFunc("GET /openapi.json", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", jsonType)
		_, _ = w.Write(document()) // a client that has gone needs no answer
	})
}

// Patterns are for clients. The parsers behind them give better errors than a schema can.
const (
	namePattern    = `^[A-Za-z0-9._/-]{1,16}$`
	cursorPattern  = `^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$`
	decimalPattern = `^[0-9]{1,10}(\.[0-9]{1,8})?$`
)

// describeBounds adds the bounds that the handlers check to an operation that huma has
// registered. Huma keeps the schemas that it had, or it would answer 400 where 413 is due.
func describeBounds(op *huma.Operation) {
	for _, p := range op.Parameters {
		schema := *p.Schema
		switch p.Name {
		case "limit", "depth":
			schema.Maximum = new(float64(maxPage))
		case "symbol", "account":
			schema.Pattern = namePattern
		case "name":
			schema.Pattern = cursorPattern
		}
		p.Schema = &schema
	}
}

// secure describes who may use an operation.
func (s *Server) secure(op *huma.Operation, who audience) {
	op.Security = []map[string][]string{{securityScheme: {}}}
	if s.opts.Keys == nil {
		op.Security = append(op.Security, map[string][]string{})
	}
	if op.Tags = []string{"trading"}; who == operators {
		op.Tags = []string{"operator"}
	}
}

func schemaOf[T any](s *Server) *huma.Schema {
	return s.api.OpenAPI().Components.Schemas.Schema(reflect.TypeFor[T](), true, "")
}

// responses describes an answer, and the problem that may come in its place.
func (s *Server) responses(mediaType string, schema *huma.Schema) map[string]*huma.Response {
	return map[string]*huma.Response{
		"200":     {Description: "OK", Content: map[string]*huma.MediaType{mediaType: {Schema: schema}}},
		"default": {Description: "Error", Content: map[string]*huma.MediaType{problemType: {Schema: schemaOf[problem](s)}}},
	}
}

// Commands and events are read and written by package exchange, which keeps numbers
// exact. These types only describe them, and a test holds them to the real thing.

type eventSchema struct {
	Seq          uint64    `json:"seq"`
	Input        uint64    `json:"input" doc:"The seq of the command that caused it."`
	Time         time.Time `json:"time"`
	Type         string    `json:"type" enum:"listed,accepted,trade,reduced,replaced,cancelled,rejected,halted,resumed"`
	Symbol       string    `json:"symbol,omitempty"`
	Account      string    `json:"account,omitempty"`
	ID           uint64    `json:"id,omitempty"`
	Side         string    `json:"side,omitempty" enum:"buy,sell" doc:"In a trade, the taker's."`
	Price        string    `json:"price,omitempty"`
	Qty          string    `json:"qty,omitempty" doc:"In reduced and cancelled, what is or was left."`
	TIF          string    `json:"tif,omitempty" enum:"gtc,ioc,fok"`
	Reason       string    `json:"reason,omitempty" enum:"requested,unfilled,self_trade,already_listed,unknown_symbol,unknown_order,duplicate_id,halted,bad_price,bad_qty,too_many_orders"`
	MakerAccount string    `json:"maker_account,omitempty" doc:"A trader is shown only its own side of a trade."`
	MakerID      uint64    `json:"maker_id,omitempty"`
	TakerAccount string    `json:"taker_account,omitempty"`
	TakerID      uint64    `json:"taker_id,omitempty"`
	Tick         string    `json:"tick,omitempty"`
	Lot          string    `json:"lot,omitempty"`
}

type resultSchema struct {
	Seq    uint64        `json:"seq" doc:"The command's place in the input log."`
	Events []eventSchema `json:"events" nullable:"false"`
}

type eventPageSchema struct {
	Journal string        `json:"journal" doc:"The journal's id. Seqs mean nothing in another."`
	Events  []eventSchema `json:"events" nullable:"false"`
	Next    uint64        `json:"next" doc:"The from of the next page. It equals this one's at the end of history."`
}

// commandSchema describes each type of command, and refers to their union.
func (s *Server) commandSchema() *huma.Schema {
	name := &huma.Schema{Type: huma.TypeString, Pattern: namePattern}
	decimal := &huma.Schema{
		Description: "Above zero and below 10000000000, with at most 8 decimal places.",
		OneOf: []*huma.Schema{
			{Type: huma.TypeString, Pattern: decimalPattern},
			{Type: huma.TypeNumber, ExclusiveMinimum: new(0.0), ExclusiveMaximum: new(1e10)},
		},
	}
	id := &huma.Schema{Type: huma.TypeInteger, Format: "int64", Minimum: new(1.0), Maximum: new(float64(exchange.MaxID))}
	fields := map[string]*huma.Schema{
		"account": name, "maker_account": name, "symbol": name, "id": id, "maker_id": id,
		"price": decimal, "qty": decimal, "tick": decimal, "lot": decimal,
		"side": oneWordOf(exchange.Buy, exchange.Sell),
		"tif":  oneWordOf(exchange.GTC, exchange.IOC, exchange.FOK),
		"time": {Type: huma.TypeString, Format: "date-time", Description: "Ignored: the server stamps each command as it arrives."},
	}
	schemas := s.api.OpenAPI().Components.Schemas.Map()
	define := func(name string, schema *huma.Schema) *huma.Schema {
		schemas[name] = schema
		return &huma.Schema{Ref: "#/components/schemas/" + name}
	}
	union := &huma.Schema{Discriminator: &huma.Discriminator{PropertyName: "type", Mapping: map[string]string{}}}
	for _, c := range []struct {
		kind                     exchange.CommandType
		name, required, optional string
	}{
		{exchange.Order, "Order", "account id symbol side qty", "price tif"},
		{exchange.Reduce, "Reduce", "account id qty", ""},
		{exchange.Replace, "Replace", "account id price qty", ""},
		{exchange.Cancel, "Cancel", "account id", ""},
		{exchange.List, "List", "symbol tick lot", ""},
		{exchange.Halt, "Halt", "symbol", ""},
		{exchange.Resume, "Resume", "symbol", ""},
		{exchange.Execute, "Execute", "symbol side price qty maker_account maker_id", ""},
	} {
		schema := &huma.Schema{
			Type: huma.TypeObject, AdditionalProperties: false,
			Required:   strings.Fields("type " + c.required),
			Properties: map[string]*huma.Schema{"type": oneWordOf(c.kind)},
		}
		for field := range strings.FieldsSeq(c.required + " time " + c.optional) {
			schema.Properties[field] = fields[field]
		}
		schema.PrecomputeMessages()
		ref := define(c.name+"Command", schema)
		union.OneOf, union.Discriminator.Mapping[c.kind.String()] = append(union.OneOf, ref), ref.Ref
	}
	return define("Command", union)
}

func oneWordOf(words ...fmt.Stringer) *huma.Schema {
	schema := &huma.Schema{Type: huma.TypeString}
	for _, word := range words {
		schema.Enum = append(schema.Enum, word.String())
	}
	return schema
}

func oneOrMany(item *huma.Schema) *huma.Schema {
	return &huma.Schema{OneOf: []*huma.Schema{item, {Type: huma.TypeArray, Items: item, MaxItems: new(maxBatch)}}}
}
