package daybooktest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/must"
)

// A tally is a sound machine that counts words, until one of its hooks spoils it.
type tally struct {
	Counts map[string]int
	Kept   []byte
	hidden int
	emit   func([]byte)
	flaw
}

type flaw struct {
	// odd is how the machine applies the input "odd".
	odd      func(m *tally, in daybook.Input, emit func([]byte))
	every    func(m *tally, emit func([]byte))
	made     func(m *tally)
	snapshot func(m *tally) (io.WriterTo, error)
	restore  func(m *tally, r io.Reader) error
}

func (f flaw) definition() daybook.Definition {
	return daybook.Definition{Name: "tally", New: func([]byte) (daybook.Machine, error) {
		m := &tally{Counts: map[string]int{}, flaw: f}
		if f.made != nil {
			f.made(m)
		}
		return m, nil
	}}
}

func (m *tally) Apply(in daybook.Input, emit func([]byte)) {
	word := string(in.Data)
	m.Counts[word]++
	emit(fmt.Appendf(nil, "%s %d at %d", word, m.Counts[word], in.Time.Unix()))
	if m.every != nil {
		m.every(m, emit)
	}
	if word == "odd" && m.odd != nil {
		m.odd(m, in, emit)
	}
}

func (m *tally) Snapshot() (io.WriterTo, error) {
	if m.snapshot != nil {
		return m.snapshot(m)
	}
	return m.frozen(), nil
}

func (m *tally) frozen() *tally {
	return &tally{Counts: maps.Clone(m.Counts), Kept: slices.Clone(m.Kept)}
}

func (m *tally) WriteTo(w io.Writer) (int64, error) { return 0, json.NewEncoder(w).Encode(m) }

func (m *tally) Restore(r io.Reader) error {
	if m.restore != nil {
		return m.restore(m, r)
	}
	return json.NewDecoder(r).Decode(m)
}

// words returns n inputs, of which number odd is "odd". The others are all alike.
func words(n, odd int) []daybook.Input {
	inputs := slices.Repeat([]daybook.Input{{Data: []byte("even")}}, n)
	inputs[odd-1].Data = []byte("odd")
	return inputs
}

func TestSoundMachinePasses(t *testing.T) {
	for _, n := range []int{1, 7, 3000} {
		Check(t, flaw{}.definition(), words(n, 1), Options{})
	}
}

func TestFaultIsFoundAtItsInput(t *testing.T) {
	var global int
	shared := map[string]int{}
	type emitter = func([]byte)
	for name, c := range map[string]struct {
		flaw flaw
		// late is how many inputs after "odd" the fault shows.
		late int
		want []string
	}{
		"map order in events": {flaw: flaw{odd: func(_ *tally, _ daybook.Input, emit emitter) {
			for key := range maps.Keys(map[int]bool{1: true, 2: true, 3: true, 4: true, 5: true, 6: true, 7: true, 8: true, 9: true, 10: true, 11: true, 12: true}) {
				emit([]byte{byte(key)})
			}
		}}, want: []string{"differs", "order of a map"}},
		"a random number in the state": {flaw: flaw{odd: func(m *tally, _ daybook.Input, _ emitter) {
			m.Counts["id"] = rand.Int()
		}}, want: []string{"the snapshot taken after", `"id":`, "a random number"}},
		"the clock's year in events": {flaw: flaw{odd: func(_ *tally, _ daybook.Input, emit emitter) {
			emit(fmt.Append(nil, time.Now().Year()))
		}}, want: []string{"its event 2 differs", "reads the clock"}},
		"an expiry by the clock": {flaw: flaw{odd: func(m *tally, in daybook.Input, _ emitter) {
			if time.Since(in.Time) > time.Hour {
				m.Counts["expired"]++
			}
		}}, want: []string{"the snapshot taken after", "reads the clock"}},
		"a package-level counter": {flaw: flaw{odd: func(_ *tally, _ daybook.Input, emit emitter) {
			global++
			emit(fmt.Append(nil, global))
		}}, want: []string{"its event 2 differs", "package-level"}},
		"a package-level map that New clears": {flaw: flaw{
			made: func(*tally) { clear(shared) },
			odd: func(_ *tally, _ daybook.Input, emit emitter) {
				shared["odd"]++
				emit(fmt.Append(nil, shared["odd"]))
			},
		}, want: []string{"first run: 1\n  this run:  2", "Machines share state"}},
		"a field left out of the snapshot": {flaw: flaw{
			every: func(m *tally, emit emitter) {
				if m.hidden++; m.Counts["odd"] > 0 {
					emit(fmt.Append(nil, m.hidden))
				}
			},
		}, want: []string{"its event 2 differs", "restored:  after input", "leaves out"}},
		"a field that Restore drops": {flaw: flaw{
			odd: func(m *tally, _ daybook.Input, _ emitter) { m.Kept = []byte("x") },
			restore: func(m *tally, r io.Reader) error {
				defer func() { m.Kept = nil }()
				return json.NewDecoder(r).Decode(m)
			},
		}, want: []string{`"Kept":null`, "Restore does not bring"}},
		"a snapshot that shares memory": {flaw: flaw{
			made:     func(m *tally) { m.Kept = []byte{0} },
			odd:      func(m *tally, _ daybook.Input, _ emitter) { m.Kept[0]++ },
			snapshot: func(m *tally) (io.WriterTo, error) { return &tally{Counts: maps.Clone(m.Counts), Kept: m.Kept}, nil },
		}, want: []string{"shares memory"}},
		"a snapshot that changes the machine": {flaw: flaw{
			every:    func(m *tally, _ emitter) { m.hidden++ },
			odd:      func(m *tally, _ daybook.Input, emit emitter) { emit(fmt.Append(nil, m.hidden)) },
			snapshot: func(m *tally) (io.WriterTo, error) { m.hidden = 0; return m.frozen(), nil },
		}, want: []string{"changes the machine"}},
		"keeping in.Data": {flaw: flaw{odd: func(m *tally, in daybook.Input, _ emitter) {
			m.Kept = in.Data[1:]
		}}, want: []string{"Apply keeps in.Data"}},
		"changing in.Data": {flaw: flaw{odd: func(_ *tally, in daybook.Input, _ emitter) {
			slices.Reverse(in.Data)
		}}, want: []string{"changed in.Data", "input:     odd"}},
		"keeping emit": {flaw: flaw{
			odd: func(m *tally, _ daybook.Input, emit emitter) { m.emit = emit },
			every: func(m *tally, _ emitter) {
				if m.emit != nil {
					m.emit(nil)
				}
			},
		}, late: 1, want: []string{"emit of an earlier input"}},
		"a panic": {flaw: flaw{odd: func(m *tally, _ daybook.Input, _ emitter) {
			m.Kept[3]++
		}}, want: []string{"Apply panicked", "index out of range", "daybooktest_test.go"}},
	} {
		// With 1,500 inputs, "odd" lies between two stops.
		for _, size := range []struct{ n, odd int }{{5, 3}, {1500, 1000}} {
			t.Run(fmt.Sprint(name, "/", size.n), func(t *testing.T) {
				err := check(t, c.flaw.definition(), words(size.n, size.odd), Options{})
				must.Fail(t, err, nil, append(c.want, fmt.Sprintf("at input %d,", size.odd+c.late))...)
			})
		}
	}
}

// Two keys come out in the same order most of the time.
func TestOrderOfSmallestMapIsFound(t *testing.T) {
	unsorted := flaw{snapshot: func(m *tally) (io.WriterTo, error) {
		return strings.NewReader(fmt.Sprint(slices.Collect(maps.Keys(m.Counts)))), nil
	}}
	for range 20 {
		must.Fail(t, check(t, unsorted.definition(), words(2, 2), Options{}), nil, "at input 2,", "order of a map")
	}
}

func TestSnapshotFaults(t *testing.T) {
	for want, f := range map[string]flaw{
		"Snapshot failed: no room": {snapshot: func(*tally) (io.WriterTo, error) { return nil, errors.New("no room") }},
		"nothing to write":         {snapshot: func(*tally) (io.WriterTo, error) { return nil, nil }},
		"Restore panicked: boom":   {restore: func(*tally, io.Reader) error { panic("boom") }},
		"reads the clock": {snapshot: func(m *tally) (io.WriterTo, error) {
			frozen := m.frozen()
			frozen.Kept = fmt.Append(nil, time.Now().Year())
			return frozen, nil
		}},
		// One Read need not fill its buffer.
		"Restore failed": {restore: func(m *tally, r io.Reader) error {
			data := make([]byte, 40)
			_, _ = r.Read(data)
			return json.Unmarshal(bytes.TrimRight(data, "\x00"), m)
		}},
	} {
		must.Fail(t, check(t, f.definition(), words(1, 1), Options{}), nil, "at input 1,", want)
	}
}

func TestMisuse(t *testing.T) {
	def := flaw{}.definition()
	must.Fail(t, check(t, def, nil, Options{}), nil, "no inputs")
	must.Fail(t, check(t, daybook.Definition{}, words(1, 1), Options{}), nil, "needs a Name and New")

	def.Validate = func(input []byte) error { return map[string]error{"odd": errors.New("too odd")}[string(input)] }
	must.Fail(t, check(t, def, words(3, 2), Options{}), nil, "refuse input 2", "too odd")

	def.New = func(setup []byte) (daybook.Machine, error) { return nil, fmt.Errorf("bad setup %s", setup) }
	must.Fail(t, check(t, def, words(3, 3)[:2], Options{Setup: []byte("x")}), nil, "New failed: bad setup x")
}

func TestInputsAreStampedLikeAJournals(t *testing.T) {
	given := time.Date(2012, 6, 21, 9, 30, 0, 0, time.FixedZone("", -4*3600))
	inputs, err := stamp(flaw{}.definition(), []daybook.Input{{Seq: 9, Time: given}, {}})
	if got, want := fmt.Sprint(inputs[0].Input, inputs[1].Input), "{1 2012-06-21 13:30:00 +0000 UTC []} {2 2012-06-21 13:30:01 +0000 UTC []}"; err != nil || got != want {
		t.Fatalf("got %s, %v", got, err)
	}
}

func TestRealClockRunsInABubble(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { Check(t, flaw{}.definition(), words(3, 1), Options{RealClock: true}) })
}

func TestCheckFailsItsTest(t *testing.T) {
	const variable = "DAYBOOKTEST_FAULTY"
	if os.Getenv(variable) != "" {
		Check(t, flaw{odd: func(m *tally, in daybook.Input, _ func([]byte)) { m.Kept = in.Data }}.definition(), words(3, 2), Options{})
		return
	}
	t.Setenv(variable, "1")
	out, err := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$").CombinedOutput()
	if err == nil {
		t.Fatalf("a faulty machine passed:\n%s", out)
	}
	must.Fail(t, errors.New(string(out)), nil, "daybooktest_test.go", "daybooktest: at input 2,")
}
