package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"time"

	"github.com/daybook/daybook"
)

// bank is the one account that may go below zero, so money enters through it.
const bank = "bank"

// maxCents keeps every balance far from overflow.
const maxCents = 1e15

// An event says what became of a payment.
type event struct {
	// Type is "posted", "refused", "held", "expired", or "no_hold" for a capture that found none.
	Type string `json:"type"`
	payment
	Hold    uint64    `json:"hold,omitempty"`
	Expires time.Time `json:"expires,omitzero"`
}

// A ledger is the machine, and also a frozen copy of it.
type ledger struct {
	// Format lets Restore refuse a snapshot that a later version wrote.
	Format int `json:"format"`
	// Balances leave out the money that is on hold.
	Balances map[string]int64 `json:"balances"`
	// Holds are the open holds, by the seq of the input that made each.
	Holds map[uint64]hold `json:"holds"`

	expiries expiries
}

func newLedger() *ledger {
	return &ledger{Format: 1, Balances: map[string]int64{}, Holds: map[uint64]hold{}}
}

var definition = daybook.Definition{
	// Release 1's example, "ledger", had other rules. The new name keeps its journals from being opened.
	Name: "payments", Version: "1",
	New: func([]byte) (daybook.Machine, error) { return newLedger(), nil },
	Validate: func(data []byte) error {
		_, err := parse(data)
		return err
	},
	InputJSON: compact, EventJSON: compact,
	StateJSON: func(w io.Writer, m daybook.Machine) error { return json.NewEncoder(w).Encode(m) },
}

// compact is the decoder of records that are JSON already. It puts each on one line.
func compact(dst, data []byte) ([]byte, error) {
	line := bytes.NewBuffer(dst)
	err := json.Compact(line, data)
	return line.Bytes(), err
}

func (l *ledger) Apply(logged daybook.Input, emit func([]byte)) {
	in, err := parse(logged.Data)
	if err != nil {
		panic(err) // Validate refuses these, so a later version logged it
	}
	switch {
	case in.Type == "expire":
		l.expire(logged.Time, emit)
	case in.Type == "capture":
		emit(l.capture(in.Hold, in.To).encode())
	case in.Cents > l.available(in.From):
		emit(event{Type: "refused", payment: in.payment}.encode())
	case in.Type == "hold":
		emit(l.place(logged.Seq, hold{in.payment, logged.Time.Add(time.Duration(in.Seconds) * time.Second)}).encode())
	default:
		l.Balances[in.From] -= in.Cents
		l.Balances[in.To] += in.Cents
		emit(event{Type: "posted", payment: in.payment}.encode())
	}
}

// available returns how much an account may spend.
func (l *ledger) available(account string) int64 {
	if account == bank {
		return l.Balances[bank] + maxCents
	}
	return l.Balances[account]
}

func (e event) encode() []byte {
	data, _ := json.Marshal(e) // strings, numbers and the times that a journal stores always encode
	return data
}

// Snapshot only copies. The encoding is left to WriteTo, which does not delay inputs.
func (l *ledger) Snapshot() (io.WriterTo, error) {
	return &ledger{Format: l.Format, Balances: maps.Clone(l.Balances), Holds: maps.Clone(l.Holds)}, nil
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
	l.indexHolds()
	return err
}
