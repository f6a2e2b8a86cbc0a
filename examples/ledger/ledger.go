package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"maps"

	"github.com/daybook/daybook"
)

// bank is the one account that may go below zero, so money enters through it.
const bank = "bank"

// maxCents keeps every balance far from overflow.
const maxCents = 1e15

// A transfer is the ledger's only input. Key makes it safe to send again.
type transfer struct {
	Key   string `json:"key"`
	From  string `json:"from"`
	To    string `json:"to"`
	Cents int64  `json:"cents"`
}

// An outcome is the one event that each transfer gives.
type outcome struct {
	// Type is "posted", "refused" or "repeated".
	Type string `json:"type"`
	transfer
	// First is the input that a repeated key first came with.
	First uint64 `json:"first,omitempty"`
}

type ledger struct {
	Balances map[string]int64  `json:"balances"`
	Keys     map[string]uint64 `json:"keys"`
}

var definition = daybook.Definition{
	Name: "ledger", Version: "1",
	New: func([]byte) (daybook.Machine, error) {
		return &ledger{Balances: map[string]int64{}, Keys: map[string]uint64{}}, nil
	},
	Validate: func(input []byte) error {
		_, err := parse(input)
		return err
	},
}

func parse(input []byte) (t transfer, err error) {
	if err = json.Unmarshal(input, &t); err == nil && (t.Key == "" || t.From == "" || t.To == "" || t.Cents <= 0) {
		err = errors.New("a transfer needs key, from, to, and cents above zero")
	}
	return t, err
}

func (l *ledger) Apply(in daybook.Input, emit func([]byte)) {
	t, _ := parse(in.Data) // Validate has passed it
	out := outcome{Type: "posted", transfer: t, First: l.Keys[t.Key]}
	floor := int64(0)
	if t.From == bank {
		floor = -maxCents
	}
	switch {
	case out.First != 0:
		out.Type = "repeated"
	case t.Cents > l.Balances[t.From]-floor:
		out.Type, l.Keys[t.Key] = "refused", in.Seq
	default:
		l.Keys[t.Key] = in.Seq
		l.Balances[t.From] -= t.Cents
		l.Balances[t.To] += t.Cents
	}
	event, _ := json.Marshal(out) // strings and numbers always encode
	emit(event)
}

// Snapshot only copies. The encoding is left to WriteTo, off the path of inputs.
func (l *ledger) Snapshot() (io.WriterTo, error) {
	return &ledger{Balances: maps.Clone(l.Balances), Keys: maps.Clone(l.Keys)}, nil
}

// WriteTo gives equal bytes for equal ledgers, since JSON sorts a map's keys.
func (l *ledger) WriteTo(w io.Writer) (int64, error) {
	state, err := json.Marshal(l)
	if err != nil {
		return 0, err
	}
	return bytes.NewReader(state).WriteTo(w)
}

func (l *ledger) Restore(r io.Reader) error { return json.NewDecoder(r).Decode(l) }
