package server

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/daybook/daybook/internal/exchange"
)

// Patterns are for clients. The parsers behind them give better errors than a schema can.
const (
	namePattern    = `^[A-Za-z0-9._/-]{1,16}$`
	decimalPattern = `^[0-9]{1,10}(\.[0-9]{1,8})?$`
)

// Commands and events are read and written by package exchange, which keeps numbers
// exact. This file only describes them, and a test holds it to the real thing.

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
	Expires      time.Time `json:"expires,omitzero"`
	Reason       string    `json:"reason,omitempty" enum:"requested,unfilled,self_trade,expired,already_listed,unknown_symbol,unknown_order,duplicate_id,halted,bad_price,bad_qty,too_many_orders,not_due"`
	MakerAccount string    `json:"maker_account,omitempty" doc:"A trader is shown only its own side of a trade."`
	MakerID      uint64    `json:"maker_id,omitempty"`
	TakerAccount string    `json:"taker_account,omitempty"`
	TakerID      uint64    `json:"taker_id,omitempty"`
	Tick         string    `json:"tick,omitempty"`
	Lot          string    `json:"lot,omitempty"`
}

// schemas describes events, each type of command, and the commands' union.
func schemas() map[string]json.RawMessage {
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
		"side":    oneWordOf(exchange.Buy, exchange.Sell),
		"tif":     oneWordOf(exchange.GTC, exchange.IOC, exchange.FOK),
		"expires": {Type: huma.TypeString, Format: "date-time", Description: "When what is left of the order is cancelled."},
		"time":    {Type: huma.TypeString, Format: "date-time", Description: "Ignored: the server stamps each command as it arrives."},
	}
	all := map[string]json.RawMessage{}
	define := func(name string, schema *huma.Schema) *huma.Schema {
		all[name], _ = json.Marshal(schema) // these always encode
		return &huma.Schema{Ref: "#/components/schemas/" + name}
	}
	union := &huma.Schema{Discriminator: &huma.Discriminator{PropertyName: "type", Mapping: map[string]string{}}}
	for _, c := range []struct {
		kind                     exchange.CommandType
		name, required, optional string
	}{
		{exchange.Order, "Order", "account id symbol side qty", "price tif expires"},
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
		ref := define(c.name+"Command", schema)
		union.OneOf, union.Discriminator.Mapping[c.kind.String()] = append(union.OneOf, ref), ref.Ref
	}
	define("Command", union)
	define("Event", huma.SchemaFromType(huma.NewMapRegistry("", huma.DefaultSchemaNamer), reflect.TypeFor[eventSchema]()))
	return all
}

func oneWordOf(words ...fmt.Stringer) *huma.Schema {
	schema := &huma.Schema{Type: huma.TypeString}
	for _, word := range words {
		schema.Enum = append(schema.Enum, word.String())
	}
	return schema
}
