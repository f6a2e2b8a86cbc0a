// Package exchange is a price-time matching engine, written as a pure
// [daybook.Machine]: it has no I/O, clock or goroutine.
//
// A [Command] goes in and [Event] values come out, both in a fixed-width binary
// encoding that the journal stores as it is. [ParseJSON] and the AppendJSON
// methods translate for people. docs/exchange.md gives the rules and the bytes.
package exchange

import (
	"io"

	"github.com/daybook/daybook"
)

// Definition describes the exchange to a journal. A new journal needs an encoded
// [Setup] as well.
func Definition() daybook.Definition {
	return daybook.Definition{
		Name:    "exchange",
		Version: "1",
		New: func(data []byte) (daybook.Machine, error) {
			setup, err := DecodeSetup(data)
			if err != nil {
				return nil, err
			}
			return newEngine(setup), nil
		},
		Validate: func(data []byte) error {
			var c Command
			return c.decode(data)
		},
		StateJSON: func(w io.Writer, m daybook.Machine) error { return m.(*Engine).WriteJSON(w) },
		SetupJSON: func(dst, data []byte) ([]byte, error) {
			setup, err := DecodeSetup(data)
			if err != nil {
				return dst, err
			}
			return setup.AppendJSON(dst), nil
		},
		InputJSON: func(dst, data []byte) ([]byte, error) {
			var c Command
			if err := c.decode(data); err != nil {
				return dst, err
			}
			return c.AppendJSON(dst), nil
		},
		EventJSON: func(dst, data []byte) ([]byte, error) {
			var ev Event
			if err := ev.decode(data); err != nil {
				return dst, err
			}
			return ev.AppendJSON(dst), nil
		},
	}
}
