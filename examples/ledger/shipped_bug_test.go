package main

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/daybook/daybook"
)

// A doubling ledger has a bug: it credits the account "rent" twice. Its events carry no
// balances, so they do not show that until the money is spent.
type doubling struct{ ledger }

func (l *doubling) Apply(in daybook.Input, emit func([]byte)) {
	before := l.Balances["rent"]
	l.ledger.Apply(in, emit)
	if credit := l.Balances["rent"] - before; credit > 0 {
		l.Balances["rent"] += credit
	}
}

// A corrected ledger keeps the bug until the first transfer to the account "fix".
// The ledger's snapshot holds that balance, and so remembers the switch.
type corrected struct{ doubling }

func (l *corrected) Apply(in daybook.Input, emit func([]byte)) {
	if l.Balances["fix"] == 0 {
		l.doubling.Apply(in, emit)
	} else {
		l.ledger.Apply(in, emit)
	}
}

func versionOf(version string, wrap func(ledger) daybook.Machine) daybook.Definition {
	def := definition
	def.Version = version
	def.New = func([]byte) (daybook.Machine, error) {
		return wrap(*newLedger()), nil
	}
	return def
}

var (
	buggy    = versionOf("buggy", func(l ledger) daybook.Machine { return &doubling{l} })
	switched = versionOf("switched", func(l ledger) daybook.Machine { return &corrected{doubling{l}} })
	rebuild  = daybook.RepairOptions{Apply: true, RebuildSnapshots: true}
)

// shipBug leaves snapshots at inputs 1, 4 and 5. The bug first bites at input 3.
func shipBug(t *testing.T) (dir string) {
	dir = t.TempDir()
	session(t, dir, buggy, pay(bank, "savings", 500))
	session(t, dir, buggy, pay("savings", "food", 50), pay("savings", "rent", 100), pay("savings", "food", 50))
	session(t, dir, buggy, pay("savings", "rent", 100))
	return dir
}

func divergence(t *testing.T, err error) *daybook.DivergenceError {
	t.Helper()
	d, ok := errors.AsType[*daybook.DivergenceError](err)
	if !ok {
		t.Fatalf("got %v, want a divergence", err)
	}
	return d
}

func TestFindingWhereABugBegan(t *testing.T) {
	r := reader(t, shipBug(t))
	report, err := r.Check(t.Context(), definition, daybook.CheckOptions{})
	if d := divergence(t, err); d.Snapshot == "" || d.Input.Seq != 4 || report.LastAgreed != 1 {
		t.Fatalf("the check gives %+v, %v", report, err)
	}
	// The old version makes a snapshot at any input, and the new one judges it.
	for until, agrees := range map[uint64]bool{2: true, 3: false} {
		probe := t.TempDir()
		if _, err := r.Restore(t.Context(), probe, buggy, daybook.RestoreOptions{UntilSeq: &until, Options: options}); err != nil {
			t.Fatal(err)
		}
		if _, err := reader(t, probe).Check(t.Context(), definition, daybook.CheckOptions{}); (err == nil) != agrees {
			t.Errorf("until input %d the check gives %v", until, err)
		}
	}
}

func TestBugThatNoEventShowsIsFixedByRebuildingSnapshots(t *testing.T) {
	dir := shipBug(t)
	_, err := daybook.Open(t.Context(), dir, definition, options)
	if divergence(t, err).Snapshot == "" {
		t.Fatalf("the fixed version opens with %v", err)
	}
	if report, err := daybook.Repair(t.Context(), dir, definition, rebuild); err != nil || !report.OK {
		t.Fatalf("the rebuild gives %+v, %v", report, err)
	}
	wantCheck(t, dir, definition, 0)
	if got := fmt.Sprint(balances(t, dir)); got != "map[bank:-500 food:100 rent:200 savings:200]" {
		t.Fatal(got)
	}
	_, err = daybook.Open(t.Context(), dir, buggy, options)
	if divergence(t, err).Snapshot == "" {
		t.Fatalf("the old version opens with %v", err)
	}
}

func TestBugThatAnEventShowsIsCorrectedByInputs(t *testing.T) {
	dir := shipBug(t)
	session(t, dir, buggy, pay("rent", "food", 300)) // it should have been refused
	_, err := daybook.Repair(t.Context(), dir, definition, rebuild)
	if d := divergence(t, err); d.Snapshot != "" || d.Input.Seq != 6 {
		t.Fatalf("the rebuild gives %v", err)
	}

	wantCheck(t, dir, switched, 0)
	_, results := session(t, dir, switched, pay("rent", "fix", 100), pay("savings", "rent", 10), pay("rent", "food", 11))
	if event := string(results[2].Events[0].Data); !strings.Contains(event, "refused") {
		t.Fatalf("after the fix, spending more than was credited gives %s", event)
	}
	wantCheck(t, dir, switched, 0)
}
