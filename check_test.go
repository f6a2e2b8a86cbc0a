package daybook_test

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
)

// A scripted machine is a chain whose events a test chooses.
type scripted struct {
	fixture.Chain
	emit func(in daybook.Input, emit func([]byte))
}

func (s *scripted) Apply(in daybook.Input, emit func([]byte)) { s.emit(in, emit) }

func scriptedDef(script func(in daybook.Input, emit func([]byte))) daybook.Definition {
	return daybook.Definition{
		Name:      "scripted",
		New:       func([]byte) (daybook.Machine, error) { return &scripted{emit: script}, nil },
		InputJSON: func(dst, data []byte) ([]byte, error) { return fmt.Appendf(dst, `{"in":%q}`, data), nil },
		EventJSON: func(dst, data []byte) ([]byte, error) { return fmt.Appendf(dst, `{"out":%q}`, data), nil },
	}
}

// killedAfter runs def over inputs and returns what killing it then leaves.
func killedAfter(t *testing.T, dir string, def daybook.Definition, inputs ...string) string {
	j := must.Get(daybook.Open(t.Context(), dir, def, fixture.SmallOptions()))
	defer j.Close()
	for _, input := range inputs {
		must.Get(j.Submit(t.Context(), []byte(input)))
	}
	return fixture.CloneDir(t, dir)
}

// wantDivergence checks that the replay check and recovery stop at the same place,
// and change nothing.
func wantDivergence(t *testing.T, dir string, def daybook.Definition, opts daybook.CheckOptions, event, input uint64, words ...string) {
	t.Helper()
	before := fixture.Contents(dir)
	_, errCheck := fixture.ReaderOf(dir).Check(t.Context(), def, opts)
	_, errOpen := daybook.Open(t.Context(), dir, def, fixture.SmallOptions())
	for _, err := range []error{errCheck, errOpen} {
		d, ok := errors.AsType[*daybook.DivergenceError](err)
		if !ok || d.Event != event || d.Input.Seq != input {
			t.Fatalf("got %v, want a divergence at event %d of input %d", err, event, input)
		}
		must.Fail(t, err, nil, words...)
	}
	if !maps.Equal(fixture.Contents(dir), before) {
		t.Fatal("the diverged journal was changed")
	}
}

func TestDivergenceNamesTheFirstDifference(t *testing.T) {
	const none = "no further event"
	// words emits each word of an input, or of its stand-in.
	words := func(standIn map[string]string) daybook.Definition {
		return scriptedDef(func(in daybook.Input, emit func([]byte)) {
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
		wantDivergence(t, dir, words(map[string]string{c.input: c.gives}), daybook.CheckOptions{}, c.event, c.seq, c.words...)
	}
}

func TestMachineThatReadsTheClockDiverges(t *testing.T) {
	def := scriptedDef(func(in daybook.Input, emit func([]byte)) {
		now := in.Time
		if string(in.Data) == "expire" {
			now = time.Now()
		}
		emit(now.AppendFormat(nil, time.RFC3339Nano))
	})
	wantDivergence(t, killedAfter(t, t.TempDir(), def, "order", "expire"), def, daybook.CheckOptions{}, 2, 2, `{"in":"expire"}`)
}

func TestMachineThatIteratesAMapDiverges(t *testing.T) {
	def := scriptedDef(func(_ daybook.Input, emit func([]byte)) {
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
	wantDivergence(t, killedAfter(t, t.TempDir(), def, "list"), def, daybook.CheckOptions{}, 1, 1, `logged:   {"out":"`, `replayed: {"out":"`)
}

// A forgetful machine leaves its count out of its snapshots.
type forgetful struct {
	fixture.Chain
	count int
}

func (f *forgetful) Apply(_ daybook.Input, emit func([]byte)) {
	f.count++
	emit(fmt.Append(nil, "count ", f.count))
}

func TestMachineThatLeavesStateOutOfItsSnapshotDiverges(t *testing.T) {
	def := daybook.Definition{Name: "forgetful", New: func([]byte) (daybook.Machine, error) { return new(forgetful), nil }}
	dir := t.TempDir()
	j := must.Get(daybook.Open(t.Context(), dir, def, fixture.SmallOptions()))
	defer j.Close()
	fixture.SubmitThrough(j, 5)
	must.Get(j.Snapshot(t.Context()))
	fixture.SubmitThrough(j, 6)
	wantDivergence(t, fixture.CloneDir(t, dir), def, daybook.CheckOptions{FromSnapshot: true}, 6, 6, "logged:   count 6", "replayed: count 1")
}

// A careless machine's Restore loses what its Snapshot wrote.
type careless struct{ fixture.Chain }

func (*careless) Restore(io.Reader) error { return nil }

func TestCheckComparesSnapshotsWithTheReplayedState(t *testing.T) {
	r, def := fixture.ReaderOf(fixture.History(t, fixture.SmallOptions(), 10, 20)), fixture.ChainDef
	must.Equal(t, "the snapshots compared", must.Get(r.Check(t.Context(), def, daybook.CheckOptions{})).Snapshots, 2)
	report := must.Get(r.Check(t.Context(), def, daybook.CheckOptions{FromSnapshot: true}))
	must.Equal(t, "the replay from a snapshot", fmt.Sprint(report.From, report.Inputs, report.Snapshots), "10 10 1")

	def.New = func([]byte) (daybook.Machine, error) { return new(careless), nil }
	_, err := r.Check(t.Context(), def, daybook.CheckOptions{})
	if d, ok := errors.AsType[*daybook.DivergenceError](err); !ok || d.Snapshot != "snapshots/00000000000000000010.snap" {
		t.Fatalf("got %v, want a divergence at the first snapshot", err)
	}
}

func TestHashCoversTheEventsAndNothingElse(t *testing.T) {
	opts := fixture.SmallOptions()
	opts.SegmentSize = 1 << 20
	j := fixture.OpenChain(t, t.TempDir(), opts)
	hash := sha256.New()
	for n := uint64(1); n <= 200; n++ {
		for _, e := range must.Get(j.Submit(t.Context(), fixture.NthInput(n))).Events {
			hash.Write(append(binary.LittleEndian.AppendUint32(nil, uint32(len(e.Data))), e.Data...))
		}
	}
	want := hex.EncodeToString(hash.Sum(nil))
	must.Equal(t, "the hash", fixture.WantWhole(t, j.Reader(), 200).SHA256, want)
	must.Equal(t, "the hash with other segments and batches", fixture.WantWhole(t, fixture.ReaderOf(fixture.History(t, fixture.SmallOptions(), 200)), 200).SHA256, want)
}

func TestCheckFailsOnADamagedSnapshotOrCursor(t *testing.T) {
	for _, pattern := range []string{"snapshots/*10.snap", "snapshots/*", "cursors/reader"} {
		dir := fixture.History(t, fixture.SmallOptions(), 10, 20)
		must.Do(fixture.ReaderOf(dir).SetCursor(t.Context(), "reader", 5))
		damaged := fixture.Glob(dir, pattern)
		for _, path := range damaged {
			fixture.FlipBit(path, -1)
		}
		for _, opts := range []daybook.CheckOptions{{}, {FromSnapshot: true}} {
			report, err := fixture.ReaderOf(dir).Check(t.Context(), fixture.ChainDef, opts)
			fixture.WantDamage(t, err, damaged[0][len(dir)+1:])
			must.Equal(t, "the problems", len(report.Problems), len(damaged))
			must.Equal(t, "how far it came", report.From+report.Inputs, 20)
		}
	}
}

// An amnesiac machine cannot restore its own snapshots.
type amnesiac struct{ fixture.Chain }

func (*amnesiac) Restore(io.Reader) error { return errors.New("unreadable") }

func TestCheckFromASnapshotThatItsOwnVersionRefusesDiverges(t *testing.T) {
	def := fixture.ChainDef
	def.New = func([]byte) (daybook.Machine, error) { return new(amnesiac), nil }
	_, err := fixture.ReaderOf(fixture.History(t, fixture.SmallOptions(), 10)).Check(t.Context(), def, daybook.CheckOptions{FromSnapshot: true})
	must.Fail(t, err, nil, "diverges", "unreadable")
}
