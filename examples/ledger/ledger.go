package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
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

// A ledger is the machine, and also a frozen copy of it.
type ledger struct {
	// Format lets Restore refuse a snapshot that a later version wrote.
	Format   int               `json:"format"`
	Balances map[string]int64  `json:"balances"`
	Keys     map[string]uint64 `json:"keys"`
}

var definition = daybook.Definition{
	Name: "ledger", Version: "1",
	New: func([]byte) (daybook.Machine, error) {
		return &ledger{Format: 1, Balances: map[string]int64{}, Keys: map[string]uint64{}}, nil
	},
	Validate: func(input []byte) error {
		_, err := parse(input)
		return err
	},
	InputJSON: asIs, EventJSON: asIs,
}

// asIs is the decoder of records that are JSON already.
func asIs(dst, data []byte) ([]byte, error) { return append(dst, data...), nil }

// parse refuses unknown fields: history would keep them, and a later version might
// give them a meaning.
func parse(input []byte) (t transfer, err error) {
	decoder := json.NewDecoder(bytes.NewReader(input))
	decoder.DisallowUnknownFields()
	switch err = decoder.Decode(&t); {
	case !json.Valid(input):
		err = errors.New("a transfer is one JSON object")
	case err == nil && (t.Key == "" || t.From == "" || t.To == "" || t.Cents <= 0):
		err = errors.New("a transfer needs key, from, to, and cents above zero")
	}
	return t, err
}

func (l *ledger) Apply(in daybook.Input, emit func([]byte)) {
	t, err := parse(in.Data)
	if err != nil {
		panic(err) // Validate refuses these, so a later version logged it
	}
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

// Snapshot only copies. The encoding is left to WriteTo, which does not delay inputs.
func (l *ledger) Snapshot() (io.WriterTo, error) {
	return &ledger{Format: l.Format, Balances: maps.Clone(l.Balances), Keys: maps.Clone(l.Keys)}, nil
}

// WriteTo gives equal bytes for equal ledgers, since JSON sorts a map's keys.
func (l *ledger) WriteTo(w io.Writer) (int64, error) {
	state, err := json.Marshal(l)
	if err != nil {
		return 0, err
	}
	return bytes.NewReader(state).WriteTo(w)
}

func (l *ledger) Restore(r io.Reader) error {
	err := json.NewDecoder(r).Decode(l)
	if l.Format != 1 {
		return fmt.Errorf("the snapshot has format %d, and this version reads 1", l.Format)
	}
	return err
}
