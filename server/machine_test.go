package server

import (
	"bytes"
	"errors"
	"io"
	"strings"

	"github.com/daybook/daybook"
)

// A splitter gives an event for each part of an input between bars, and none for an empty input.
type splitter struct{}

func (splitter) Apply(in daybook.Input, emit func([]byte)) {
	if bytes.Contains(in.Data, []byte("boom")) {
		panic("the secret state is wrong")
	}
	for part := range bytes.FieldsFuncSeq(in.Data, func(r rune) bool { return r == '|' }) {
		emit(part)
	}
}

func (splitter) Snapshot() (io.WriterTo, error) { return strings.NewReader("1"), nil }
func (splitter) Restore(io.Reader) error        { return nil }

var splitting = daybook.Definition{
	Name: "splitter",
	New:  func([]byte) (daybook.Machine, error) { return splitter{}, nil },
	Validate: func(input []byte) error {
		if string(input) == "malformed" {
			return errors.New("it is malformed")
		}
		return nil
	},
	InputJSON: asItIs, EventJSON: asItIs,
}

func asItIs(dst, data []byte) ([]byte, error) {
	if string(data) == "undecodable" {
		panic("in the decoder")
	}
	return append(dst, data...), nil
}

// byPrefix lets an account submit and see what begins with its name, and hides that name from it.
var byPrefix = Service{
	MaySubmit: func(account string, input []byte) error {
		if string(input) == "unjudgeable" {
			panic("in MaySubmit")
		}
		if !bytes.HasPrefix(input, []byte(account)) {
			return errors.New("it is another's")
		}
		return nil
	},
	Show: func(account string, event []byte) ([]byte, bool) {
		if string(event) == "unshowable" {
			panic("in Show")
		}
		return bytes.CutPrefix(event, []byte(account))
	},
}

func (c client) submit(input string, headers ...string) reply {
	c.t.Helper()
	return c.do("POST", inputsPath, input, headers...)
}

// A rawEvent is an event of the raw form, as a client decodes it.
type rawEvent struct {
	Seq, Input uint64
	Last       bool
	Checkpoint string
	Base64     []byte
}

type rawAnswer struct {
	Seq, Next uint64
	Events    []rawEvent
}
