package server

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"runtime/debug"

	"github.com/daybook/daybook"
)

// A Service is what a machine adds to the server. Every field is optional. Its functions
// are called from many goroutines at once, and must not change or keep the bytes they are given.
type Service struct {
	// MaySubmit says why an account may not submit an input. Its error is sent with the status 403,
	// unless it comes from [Errorf]. Without it, only operators may submit.
	//
	// It comes before [daybook.Definition.Validate], so the input may be malformed.
	MaySubmit func(account string, input []byte) error

	// Show returns an event's data as an account may see it, which is the event itself or a
	// changed copy, or false to hide it. It must give the same result each time. Every event that
	// goes to an account passes through it. Without it, only operators see events.
	Show func(account string, event []byte) (shown []byte, ok bool)

	// Routes come from [Handle] and [HandleInputs].
	Routes []Route

	// Pages adds the machine's own pages to the console: its main.js is loaded as an ES module.
	// See docs/console.md.
	Pages fs.FS

	// CheckAccount narrows the names that accounts may have in a keys file, which are otherwise
	// any 1 to 255 bytes of printable text. Its error completes a sentence about the name, as
	// "must be a number" does.
	CheckAccount func(name string) error

	// ParseInput turns what a client sends to /v1/inputs into the input that is logged, for a
	// machine whose inputs have a second form, such as JSON. It may return body itself. Its error
	// is sent with the status 400.
	ParseInput func(body []byte) (input []byte, err error)

	// EventJSON replaces the Definition's, for a Show that gives data which that would refuse.
	EventJSON func(dst, data []byte) ([]byte, error)

	// Follower keeps state beside the machine, for the routes. A Service that has one is for one server.
	Follower Follower

	// OpenAPI adds to the description at /openapi.json.
	OpenAPI OpenAPI
}

// A Follower keeps state that the machine lacks, such as an index. Its methods are called one
// at a time, but beside the routes, which call [Call.CatchUp] before they read that state.
type Follower interface {
	// Start is given the machine as in [daybook.Journal.View], when the server is made.
	Start(m daybook.Machine, at daybook.Position)
	// Apply is given each later event once it is durable. After an error, streams and pages stand
	// still, and it is given the same event again later.
	Apply(event daybook.Event) error
}

// OpenAPI is what the server cannot work out about a machine's API.
type OpenAPI struct {
	Title, Description string
	// AccountTag is the tag of the operations that accounts may use: "accounts" unless set.
	AccountTag string
	// Schemas are JSON Schemas by name, which may refer to each other as #/components/schemas/NAME.
	// One named Event describes events as they are sent, with their seq, input and time.
	Schemas map[string]json.RawMessage
}

// catchPanic is deferred around a Service's code, so that its panic fails only one request.
func catchPanic(err *error) {
	if v := recover(); v != nil {
		*err = fmt.Errorf("the program's own code panicked: %v\n%s", v, debug.Stack())
	}
}
