package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/daybooktest"
)

// ledger2 is the next version. It has a new rule, a limit on each transfer, and a new
// snapshot format to hold it.
type ledger2 struct {
	ledger
	// Limit is 0, which is the old rule, until an input sets it.
	Limit int64 `json:"limit"`
}

// parseLimit reads the new kind of input, such as {"limit":500}.
func parseLimit(input []byte) (cents int64, ok bool) {
	var fields map[string]int64
	err := json.Unmarshal(input, &fields)
	return fields["limit"], err == nil && len(fields) == 1 && fields["limit"] > 0
}

func (l *ledger2) Apply(in daybook.Input, emit func([]byte)) {
	if cents, ok := parseLimit(in.Data); ok {
		l.Limit = cents
		emit(fmt.Appendf(nil, `{"type":"limited","cents":%d}`, cents))
	} else if p, _ := parse(in.Data); l.Limit > 0 && p.Cents > l.Limit {
		emit(event{Type: "refused", payment: p.payment}.encode())
	} else {
		l.ledger.Apply(in, emit)
	}
}

func (l *ledger2) Snapshot() (io.WriterTo, error) {
	state, err := json.Marshal(ledger2{ledger{Format: 2, Balances: l.Balances, Holds: l.Holds}, l.Limit})
	return bytes.NewReader(state), err
}

// Restore reads the old format too, which has no limit.
func (l *ledger2) Restore(r io.Reader) error {
	err := json.NewDecoder(r).Decode(l)
	if l.Format != 1 && l.Format != 2 {
		return fmt.Errorf("the snapshot has format %d, and this version reads 1 and 2", l.Format)
	}
	l.indexHolds()
	return err
}

// version2 starts with the given limit, of which only 0 is right.
func version2(limit int64) daybook.Definition {
	def := definition
	def.Version = "2"
	def.New = func([]byte) (daybook.Machine, error) {
		return &ledger2{*newLedger(), limit}, nil
	}
	def.Validate = func(input []byte) error {
		if _, ok := parseLimit(input); ok {
			return nil
		}
		return definition.Validate(input)
	}
	return def
}

var setLimit = daybook.Input{Data: []byte(`{"limit":500}`)}

func TestVersion2IsDeterministic(t *testing.T) {
	daybooktest.Check(t, version2(0), slices.Insert(everyKind(200), 100, setLimit), daybooktest.Options{})
}

// history gives the journal three sessions of 100 transfers, and so three snapshots.
func history(t *testing.T, dir string, def daybook.Definition, seed uint64) {
	t.Helper()
	for i := range uint64(3) {
		session(t, dir, def, transfers(seed+i, 100)...)
	}
}

func wantCheck(t *testing.T, dir string, def daybook.Definition, warnings int) (sha256 string) {
	t.Helper()
	report, err := reader(t, dir).Check(t.Context(), def, daybook.CheckOptions{})
	if err != nil || len(report.Warnings) != warnings || report.Snapshots != 3-warnings {
		t.Fatalf("the check of version %s gave %+v, %v", def.Version, report, err)
	}
	return report.SHA256
}

func TestUpgradeAndRollBack(t *testing.T) {
	dir, untouched, v1, v2 := t.TempDir(), t.TempDir(), definition, version2(0)
	wantOpen := func(def daybook.Definition, seed uint64, want daybook.Recovery) {
		t.Helper()
		if got, _ := session(t, dir, def, transfers(seed, 100)...); got != want {
			t.Fatalf("version %s opened with %+v, want %+v", def.Version, got, want)
		}
	}
	history(t, dir, v1, 1)
	if wantCheck(t, dir, v2, 0) != wantCheck(t, dir, v1, 0) {
		t.Fatal("the versions give different events")
	}

	// Each change of version starts from the oldest snapshot that the code can read.
	wantOpen(v2, 4, daybook.Recovery{Snapshot: 100, Replayed: 200})
	wantCheck(t, dir, v1, 1)
	wantOpen(v1, 5, daybook.Recovery{Snapshot: 200, Replayed: 200})

	// With none left, it starts from the first input.
	history(t, dir, v2, 6)
	wantOpen(v1, 9, daybook.Recovery{Replayed: 800})

	for _, seed := range []uint64{1, 4, 7} {
		history(t, untouched, v1, seed)
	}
	if wantCheck(t, dir, v1, 2) != wantCheck(t, untouched, v1, 0) || !maps.Equal(balances(t, dir), balances(t, untouched)) {
		t.Fatal("the upgrades have left a trace")
	}
}

func TestNewRuleEndsRollingBack(t *testing.T) {
	dir := t.TempDir()
	history(t, dir, definition, 1)
	large := pay(bank, "rent", 501)
	if _, results := session(t, dir, version2(0), setLimit, large); !strings.Contains(string(results[1].Events[0].Data), "refused") {
		t.Fatalf("over the limit: %s", results[1].Events[0].Data)
	}
	wantCheck(t, dir, version2(0), 0)

	_, err := daybook.Open(t.Context(), dir, definition, options)
	if d, ok := errors.AsType[*daybook.DivergenceError](err); !ok || d.Input.Seq != 301 {
		t.Fatalf("version 1 opened with %v", err)
	}
	wantCheck(t, dir, version2(0), 0)

	// What is left is the history before that input.
	opts := daybook.RestoreOptions{UntilSeq: new(uint64(300)), Options: options}
	if _, err := reader(t, dir).Restore(t.Context(), t.TempDir(), definition, opts); err != nil {
		t.Fatal(err)
	}
}

func TestRuleChangedInCodeIsRefused(t *testing.T) {
	dir := t.TempDir()
	history(t, dir, definition, 1)
	_, errOpen := daybook.Open(t.Context(), dir, version2(500), options)
	_, errCheck := reader(t, dir).Check(t.Context(), version2(500), daybook.CheckOptions{})
	for _, err := range []error{errOpen, errCheck} {
		if _, ok := errors.AsType[*daybook.DivergenceError](err); !ok {
			t.Errorf("got %v", err)
		}
	}
	wantCheck(t, dir, definition, 0)
}
