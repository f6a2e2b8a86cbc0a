package daybook_test

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"maps"
	"strings"
	"testing"
	"time"

	. "github.com/daybook/daybook"
)

// A scripted machine is a chain whose events a test chooses.
type scripted struct {
	chain
	emit func(in Input, emit func([]byte))
}

func (s *scripted) Apply(in Input, emit func([]byte)) { s.emit(in, emit) }

func scriptedDef(script func(in Input, emit func([]byte))) Definition {
	return Definition{
		Name:      "scripted",
		New:       func([]byte) (Machine, error) { return &scripted{emit: script}, nil },
		InputJSON: func(dst, data []byte) ([]byte, error) { return fmt.Appendf(dst, `{"in":%q}`, data), nil },
		EventJSON: func(dst, data []byte) ([]byte, error) { return fmt.Appendf(dst, `{"out":%q}`, data), nil },
	}
}

// killedAfter runs def over inputs and returns what killing it then leaves.
func killedAfter(t *testing.T, dir string, def Definition, inputs ...string) string {
	j := must(Open(t.Context(), dir, def, smallOptions()))
	defer j.Close()
	for _, input := range inputs {
		must(j.Submit(t.Context(), []byte(input)))
	}
	return cloneDir(t, dir)
}

// wantDivergence checks that the replay check and recovery stop at the same place,
// and change nothing.
func wantDivergence(t *testing.T, dir string, def Definition, opts CheckOptions, event, input uint64, words ...string) {
	t.Helper()
	before := contents(dir)
	_, errCheck := readerOf(dir).Check(t.Context(), def, opts)
	_, errOpen := Open(t.Context(), dir, def, smallOptions())
	for _, err := range []error{errCheck, errOpen} {
		d, ok := errors.AsType[*DivergenceError](err)
		if !ok || d.Event != event || d.Input.Seq != input {
			t.Fatalf("got %v, want a divergence at event %d of input %d", err, event, input)
		}
		wantError(t, err, nil, words...)
	}
	if !maps.Equal(contents(dir), before) {
		t.Fatal("the diverged journal was changed")
	}
}

func TestDivergenceNamesTheFirstDifference(t *testing.T) {
	const none = "no further event"
	// words emits each word of an input, or of its stand-in.
	words := func(standIn map[string]string) Definition {
		return scriptedDef(func(in Input, emit func([]byte)) {
			text, ok := standIn[string(in.Data)]
			if !ok {
				text = string(in.Data)
			}
			for word := range strings.FieldsSeq(text) {
				if word == "panic" {
					panic("told to")
				}
				emit([]byte(word))
			}
		})
	}
	dir := killedAfter(t, t.TempDir(), words(nil), "a", "b c", "", "d")
	for _, c := range []struct {
		input, gives string
		event, seq   uint64
		words        []string
	}{
		{"b c", "b x", 3, 2, []string{`input:    {"in":"b c"}`, `logged:   {"out":"c"}`, `replayed: {"out":"x"}`}},
		{"b c", "b", 3, 2, []string{`logged:   {"out":"c"}`, "replayed: " + none}},
		{"b c", "b c x", 4, 2, []string{"logged:   " + none, `replayed: {"out":"x"}`}},
		{"b c", "", 2, 2, []string{`{"in":"b c"}`, `logged:   {"out":"b"}`, "replayed: " + none}},
		{"", "x", 4, 3, []string{"logged:   " + none, `replayed: {"out":"x"}`}},
		{"d", "", 4, 4, []string{`logged:   {"out":"d"}`, "replayed: " + none}},
		{"d", "d x", 5, 4, []string{"logged:   " + none, `replayed: {"out":"x"}`}},
		{"b c", "panic", 2, 2, []string{"the machine panicked: told to"}},
	} {
		wantDivergence(t, dir, words(map[string]string{c.input: c.gives}), CheckOptions{}, c.event, c.seq, c.words...)
	}
}

func TestMachineThatReadsTheClockDiverges(t *testing.T) {
	def := scriptedDef(func(in Input, emit func([]byte)) {
		now := in.Time
		if string(in.Data) == "expire" {
			now = time.Now()
		}
		emit(now.AppendFormat(nil, time.RFC3339Nano))
	})
	wantDivergence(t, killedAfter(t, t.TempDir(), def, "order", "expire"), def, CheckOptions{}, 2, 2, `{"in":"expire"}`)
}

func TestMachineThatIteratesAMapDiverges(t *testing.T) {
	def := scriptedDef(func(_ Input, emit func([]byte)) {
		accounts := map[int]bool{}
		for i := range 100 {
			accounts[i] = true
		}
		var order []byte
		for account := range accounts {
			order = fmt.Append(order, account, " ")
		}
		emit(order)
	})
	wantDivergence(t, killedAfter(t, t.TempDir(), def, "list"), def, CheckOptions{}, 1, 1, `logged:   {"out":"`, `replayed: {"out":"`)
}

// A forgetful machine leaves its count out of its snapshots.
type forgetful struct {
	chain
	count int
}

func (f *forgetful) Apply(_ Input, emit func([]byte)) {
	f.count++
	emit(fmt.Append(nil, "count ", f.count))
}

func TestMachineThatLeavesStateOutOfItsSnapshotDiverges(t *testing.T) {
	def := Definition{Name: "forgetful", New: func([]byte) (Machine, error) { return new(forgetful), nil }}
	dir := t.TempDir()
	j := must(Open(t.Context(), dir, def, smallOptions()))
	defer j.Close()
	submitThrough(j, 5)
	must(j.Snapshot(t.Context()))
	submitThrough(j, 6)
	wantDivergence(t, cloneDir(t, dir), def, CheckOptions{FromSnapshot: true}, 6, 6, "logged:   count 6", "replayed: count 1")
}

// A careless machine's Restore loses what its Snapshot wrote.
type careless struct{ chain }

func (*careless) Restore(io.Reader) error { return nil }

func TestCheckComparesSnapshotsWithTheReplayedState(t *testing.T) {
	r, def := readerOf(history(t, smallOptions(), 10, 20)), chainDef
	wantEqual(t, "the snapshots compared", must(r.Check(t.Context(), def, CheckOptions{})).Snapshots, 2)
	report := must(r.Check(t.Context(), def, CheckOptions{FromSnapshot: true}))
	wantEqual(t, "the replay from a snapshot", fmt.Sprint(report.From, report.Inputs, report.Snapshots), "10 10 1")

	def.New = func([]byte) (Machine, error) { return new(careless), nil }
	_, err := r.Check(t.Context(), def, CheckOptions{})
	if d, ok := errors.AsType[*DivergenceError](err); !ok || d.Snapshot != "snapshots/00000000000000000010.snap" {
		t.Fatalf("got %v, want a divergence at the first snapshot", err)
	}
}

func TestHashCoversTheEventsAndNothingElse(t *testing.T) {
	opts := smallOptions()
	opts.SegmentSize = 1 << 20
	j := openChain(t, t.TempDir(), opts)
	hash := sha256.New()
	for n := uint64(1); n <= 200; n++ {
		for _, e := range must(j.Submit(t.Context(), nthInput(n))).Events {
			hash.Write(append(le.AppendUint32(nil, uint32(len(e.Data))), e.Data...))
		}
	}
	want := hex.EncodeToString(hash.Sum(nil))
	wantEqual(t, "the hash", wantWhole(t, j.Reader(), 200).SHA256, want)
	wantEqual(t, "the hash with other segments and batches", wantWhole(t, readerOf(history(t, smallOptions(), 200)), 200).SHA256, want)
}

func TestCheckFailsOnADamagedSnapshotOrCursor(t *testing.T) {
	for _, pattern := range []string{"snapshots/*10.snap", "snapshots/*", "cursors/reader"} {
		dir := history(t, smallOptions(), 10, 20)
		check(readerOf(dir).SetCursor(t.Context(), "reader", 5))
		damaged := glob(dir, pattern)
		for _, path := range damaged {
			flipBit(path, -1)
		}
		for _, opts := range []CheckOptions{{}, {FromSnapshot: true}} {
			report, err := readerOf(dir).Check(t.Context(), chainDef, opts)
			wantDamage(t, err, damaged[0][len(dir)+1:])
			wantEqual(t, "the problems", len(report.Problems), len(damaged))
			wantEqual(t, "how far it came", report.From+report.Inputs, 20)
		}
	}
}

// An amnesiac machine cannot restore its own snapshots.
type amnesiac struct{ chain }

func (*amnesiac) Restore(io.Reader) error { return errors.New("unreadable") }

func TestCheckFromASnapshotThatItsOwnVersionRefusesDiverges(t *testing.T) {
	def := chainDef
	def.New = func([]byte) (Machine, error) { return new(amnesiac), nil }
	_, err := readerOf(history(t, smallOptions(), 10)).Check(t.Context(), def, CheckOptions{FromSnapshot: true})
	wantError(t, err, nil, "diverges", "unreadable")
}
