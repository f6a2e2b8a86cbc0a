package main

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"testing"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/daybooktest"
)

func TestDeterministic(t *testing.T) {
	daybooktest.Check(t, definition, everyKind(500), daybooktest.Options{})
}

func inputf(format string, args ...any) daybook.Input {
	return daybook.Input{Data: fmt.Appendf(nil, format, args...)}
}

func pay(from, to string, cents int) daybook.Input {
	return inputf(`{"from":%q,"to":%q,"cents":%d}`, from, to, cents)
}

// transfers makes n, of which some overdraw.
func transfers(seed uint64, n int) []daybook.Input {
	random, accounts := rand.New(rand.NewPCG(seed, 0)), []string{bank, "savings", "rent", "food"}
	inputs := make([]daybook.Input, n)
	for i := range inputs {
		inputs[i] = pay(accounts[random.IntN(4)], accounts[random.IntN(4)], 1+random.IntN(1000))
	}
	return inputs
}

var noon = time.Date(2026, 3, 2, 12, 0, 0, 0, time.UTC)

// everyKind makes n inputs, four to a second, so that several holds expire at one time.
func everyKind(n int) []daybook.Input {
	random, inputs := rand.New(rand.NewPCG(1, 0)), transfers(1, n)
	for i := range inputs {
		switch random.IntN(8) {
		case 0, 1, 2:
			inputs[i] = inputf(`{"type":"hold","from":"savings","to":"rent","cents":%d,"seconds":%d}`, 1+random.IntN(50), 1+random.IntN(20))
		case 3, 4:
			inputs[i] = inputf(`{"type":"capture","to":"rent","hold":%d}`, 1+i+random.IntN(1+i/5))
		case 5:
			inputs[i] = inputf(`{"type":"expire"}`)
		}
		inputs[i].Time = noon.Add(time.Duration(i/4) * time.Second)
	}
	return inputs
}

var options = daybook.Options{SegmentSize: 16 << 10, Logger: slog.New(slog.DiscardHandler)}

// session opens the journal, submits the inputs and closes it, which takes a snapshot.
func session(t *testing.T, dir string, def daybook.Definition, inputs ...daybook.Input) (daybook.Recovery, []daybook.Result) {
	t.Helper()
	j, err := daybook.Open(t.Context(), dir, def, options)
	if err != nil {
		t.Fatal(err)
	}
	results, err := j.SubmitBatch(t.Context(), inputs)
	if err := errors.Join(err, j.Close()); err != nil {
		t.Fatal(err)
	}
	return j.Recovery(), results
}

func balances(t *testing.T, dir string) (cents map[string]int64) {
	t.Helper()
	j, err := daybook.Open(t.Context(), dir, definition, options)
	if err != nil {
		t.Fatal(err)
	}
	err = j.View(t.Context(), func(m daybook.Machine, _ daybook.Position) { cents = maps.Clone(m.(*ledger).Balances) })
	if err := errors.Join(err, j.Close()); err != nil {
		t.Fatal(err)
	}
	return cents
}

func reader(t *testing.T, dir string) *daybook.Reader {
	t.Helper()
	r, err := daybook.OpenReader(dir, daybook.ReadOptions{})
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestHoldsAreCapturedOrExpireAcrossRestarts(t *testing.T) {
	dir, opts := t.TempDir(), options
	opts.NoClock = true
	for _, step := range []struct {
		second int
		input  string
	}{
		{0, `{"from":"bank","to":"ann","cents":500}`},
		{0, `{"type":"hold","from":"ann","to":"bob","cents":300,"seconds":60}`},
		{0, `{"type":"hold","from":"ann","to":"cat","cents":150,"seconds":10}`},
		{1, `{"from":"ann","to":"bob","cents":51}`},
		{2, `{"type":"expire"}`},
		{3, `{"type":"capture","to":"cat","hold":2}`},
		{10, `{"type":"capture","to":"cat","hold":3}`},
		{59, `{"type":"capture","to":"bob","hold":2}`},
		{61, `{"type":"capture","to":"bob","hold":2}`},
	} {
		j, err := daybook.Open(t.Context(), dir, definition, opts)
		if err != nil {
			t.Fatal(err)
		}
		_, err = j.SubmitBatch(t.Context(), []daybook.Input{{Time: noon.Add(time.Duration(step.second) * time.Second), Data: []byte(step.input)}})
		if err := errors.Join(err, j.Close()); err != nil {
			t.Fatal(err)
		}
	}
	got := "\n"
	for e, err := range reader(t, dir).Events(t.Context(), 1) {
		if err != nil {
			t.Fatal(err)
		}
		got += fmt.Sprintf("%d %s\n", e.Input, e.Data)
	}
	const want = `
1 {"type":"posted","from":"bank","to":"ann","cents":500}
2 {"type":"held","from":"ann","to":"bob","cents":300,"hold":2,"expires":"2026-03-02T12:01:00Z"}
3 {"type":"held","from":"ann","to":"cat","cents":150,"hold":3,"expires":"2026-03-02T12:00:10Z"}
4 {"type":"refused","from":"ann","to":"bob","cents":51}
6 {"type":"no_hold","to":"cat","hold":2}
7 {"type":"expired","from":"ann","to":"cat","cents":150,"hold":3}
8 {"type":"no_hold","to":"cat","hold":3}
9 {"type":"posted","from":"ann","to":"bob","cents":300,"hold":2}
10 {"type":"no_hold","to":"bob","hold":2}
`
	if got != want {
		t.Errorf("got%swant%s", got, want)
	}
	if got := fmt.Sprint(balances(t, dir)); got != "map[ann:200 bank:-500 bob:300]" {
		t.Error(got)
	}
}

func TestRelease1sJournalIsRefused(t *testing.T) {
	dir, release1 := t.TempDir(), definition
	release1.Name = "ledger"
	session(t, dir, release1, pay(bank, "ann", 500))
	_, errOpen := daybook.Open(t.Context(), dir, definition, options)
	_, errReport := load(t.Context(), reader(t, dir), filepath.Join(dir, "activity.json"))
	if !errors.Is(errOpen, daybook.ErrWrongMachine) || !errors.Is(errReport, daybook.ErrWrongMachine) {
		t.Fatalf("opening gives %v, and the report %v", errOpen, errReport)
	}
}

var malformed = []string{
	``, `null`, `{"type":"gift"}`, `{"from":"bank","to":"rent","cents":-1}`, `{"from":"bank","to":"rent","cents":1.5}`,
	`{"from":"bank","to":"rent","cents":1,"memo":"for Zoë"}`, `{"from":"bank","to":"rent","cents":1} for Zoë`,
	`{"key":"a","from":"bank","to":"rent","cents":1}`, `{"from":"bank","to":"rent","cents":1,"seconds":5}`,
	`{"type":"hold","from":"bank","to":"rent","cents":1}`, `{"type":"hold","from":"bank","to":"rent","cents":1,"seconds":2592001}`,
	`{"type":"capture","hold":1}`, `{"type":"capture","from":"ann","to":"bob","hold":1}`, `{"type":"expire","from":"ann"}`,
	"{\"from\":\"bank\",\"to\":\"Zo\xeb\",\"cents\":1}",
}

func TestMalformedInputsAreRefused(t *testing.T) {
	for _, input := range malformed {
		if definition.Validate([]byte(input)) == nil {
			t.Errorf("%s passed", input)
		}
	}
}

func FuzzValidInputsConserveMoney(f *testing.F) {
	for _, input := range malformed {
		f.Add([]byte(input))
	}
	for _, in := range everyKind(12) {
		f.Add(in.Data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if definition.Validate(data) != nil {
			return
		}
		l := newLedger()
		for i, in := range append(everyKind(20), daybook.Input{Time: noon, Data: data}) {
			in.Seq = uint64(i + 1)
			l.Apply(in, func([]byte) {})
		}
		total := int64(0)
		for _, h := range l.Holds {
			total += h.Cents
		}
		for account, cents := range l.Balances {
			if total += cents; l.available(account) < 0 {
				t.Errorf("%q is overdrawn", account)
			}
		}
		if total != 0 {
			t.Errorf("%d cents have appeared", total)
		}
	})
}
