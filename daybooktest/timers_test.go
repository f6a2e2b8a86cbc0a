package daybooktest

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
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/tests/sweep"
)

// An alarms is a sound machine with timers, until one of its hooks spoils it. The input
// "set NAME DURATION" sets an alarm, and the timer's input "ring NAME" clears it.
type alarms struct {
	Due    map[string]time.Time
	hidden time.Time
	timerFlaw
}

type timerFlaw struct {
	// applied is called after each input.
	applied  func(m *alarms, verb, name string, at time.Time)
	next     func(m *alarms) time.Time
	input    func(m *alarms) []byte
	validate func(input []byte) error
}

func (f timerFlaw) definition() daybook.Definition {
	return daybook.Definition{Name: "alarms", Validate: f.validate, New: func([]byte) (daybook.Machine, error) {
		return &alarms{Due: map[string]time.Time{}, timerFlaw: f}, nil
	}}
}

func (m *alarms) Apply(in daybook.Input, emit func([]byte)) {
	words := strings.Fields(string(in.Data))
	verb, name := words[0], words[1]
	switch verb {
	case "set":
		wait, _ := time.ParseDuration(words[2])
		m.Due[name] = in.Time.Add(wait)
	case "ring":
		delete(m.Due, name)
	}
	emit(fmt.Appendf(nil, "%s, and %d are set", in.Data, len(m.Due)))
	if m.applied != nil {
		m.applied(m, verb, name, in.Time)
	}
}

// first returns the name of the alarm that is next, or an empty string.
func (m *alarms) first() (first string) {
	for _, name := range slices.Sorted(maps.Keys(m.Due)) {
		if first == "" || m.Due[name].Before(m.Due[first]) {
			first = name
		}
	}
	return first
}

func (m *alarms) NextTimer() time.Time {
	if m.next != nil {
		return m.next(m)
	}
	return m.Due[m.first()]
}

func (m *alarms) TimerInput() []byte {
	if m.input != nil {
		return m.input(m)
	}
	return []byte("ring " + m.first())
}

func (m *alarms) Snapshot() (io.WriterTo, error) {
	state, err := json.Marshal(m)
	return bytes.NewReader(state), err
}

func (m *alarms) Restore(r io.Reader) error { return json.NewDecoder(r).Decode(m) }

// inputsOf returns inputs that Check will stamp a second apart, from 00:00:01.
func inputsOf(texts ...string) (inputs []daybook.Input) {
	for _, text := range texts {
		inputs = append(inputs, daybook.Input{Data: []byte(text)})
	}
	return inputs
}

// every makes an alarm set itself again whenever it rings.
func every(period time.Duration) timerFlaw {
	return timerFlaw{applied: func(m *alarms, verb, name string, at time.Time) {
		if verb == "ring" {
			m.Due[name] = at.Add(period)
		}
	}}
}

// logOf passes a sound machine, and returns the inputs that its last run applied.
func logOf(t *testing.T, f timerFlaw, inputs []daybook.Input) (log []string) {
	t.Helper()
	var last *alarms
	applied := f.applied
	f.applied = func(m *alarms, verb, name string, at time.Time) {
		if m != last {
			last, log = m, nil
		}
		log = append(log, fmt.Sprint(verb, " ", name, " at ", at.Format("04:05.9")))
		if applied != nil {
			applied(m, verb, name, at)
		}
	}
	Check(t, f.definition(), inputs, Options{})
	return log
}

func TestTimersFireAsInAJournal(t *testing.T) {
	inputs := inputsOf("set a 2s", "set b 500ms", "set c -1h", "set d 1s", "ring d", "set e 1m")
	// With its own time, this input is the timer, as in a history that is loaded.
	inputs[4].Time = time.Date(2025, time.January, 1, 0, 0, 5, 0, time.UTC)
	want := []string{
		"set a at 00:01", "set b at 00:02", "ring b at 00:02.5", "ring a at 00:03", "set c at 00:03", "ring c at 00:03",
		"set d at 00:04", "ring d at 00:05", "set e at 00:06", "ring e at 01:06",
	}
	if got := logOf(t, timerFlaw{}, inputs); !slices.Equal(got, want) {
		t.Errorf("got %q\nwant %q", got, want)
	}
}

func TestTimerThatRepeatsForEverIsTriedWithinABound(t *testing.T) {
	if log := logOf(t, every(time.Hour), inputsOf("set a 1s")); len(log) != 1+minLateTimers {
		t.Errorf("%d inputs were applied", len(log))
	}
}

func TestTooManyTimersAreRefused(t *testing.T) {
	sweep.OnlyInFull(t)
	inputs := inputsOf("set a 1s", "wait long")
	inputs[1].Time = time.Date(2200, time.January, 1, 0, 0, 0, 0, time.UTC)
	must.Fail(t, check(t, every(time.Minute).definition(), inputs, Options{}), nil, "too many to test", "closer together")
}

// forgetful keeps the time of its next timer in a field that no snapshot has.
var forgetful = timerFlaw{
	applied: func(m *alarms, _, _ string, _ time.Time) { m.hidden = m.Due[m.first()] },
	next:    func(m *alarms) time.Time { return m.hidden },
}

func TestTimerFaults(t *testing.T) {
	// The log is: set a, set b, ring a, wait, and after the last given input, ring b.
	inputs := inputsOf("set a 2s", "set b 1h", "wait here")
	for name, c := range map[string]struct {
		flaw   timerFlaw
		inputs []daybook.Input
		want   []string
	}{
		"a timer that a snapshot forgets": {
			flaw: forgetful,
			want: []string{"at input 1,", "the time of its next timer differs", "first run: 2025-01-01T00:00:03Z\n  this run:  no timer", "leaves out"},
		},
		"a time from the clock": {
			flaw: timerFlaw{next: func(m *alarms) time.Time {
				if len(m.Due) == 0 {
					return time.Time{}
				}
				return m.Due[m.first()].AddDate(0, 0, time.Now().Year())
			}},
			want: []string{"at input 1,", "the time of its next timer differs", "reads the clock"},
		},
		"a first timer from the clock": {
			flaw: timerFlaw{next: func(*alarms) time.Time { return time.Date(1000+time.Now().Year(), time.May, 1, 0, 0, 0, 0, time.UTC) }},
			want: []string{"before the first input,", "reads the clock"},
		},
		"an input from the clock": {
			flaw: timerFlaw{input: func(m *alarms) []byte { return fmt.Append(nil, "ring ", m.first(), " ", time.Now().Year()) }},
			want: []string{"at input 2,", "the input of its next timer differs", "this run:  ring a 2000", "reads the clock"},
		},
		"a tie that the order of a map breaks": {
			flaw: timerFlaw{input: func(m *alarms) []byte {
				return []byte("ring " + slices.Collect(maps.Keys(m.Due))[0])
			}},
			inputs: inputsOf("set a 9s", "set b 8s"),
			want:   []string{"at input 2,", "the input of its next timer differs", "order of a map"},
		},
		"a TimerInput that clears the timer": {
			flaw: timerFlaw{input: func(m *alarms) []byte {
				defer delete(m.Due, m.first())
				return []byte("chime " + m.first())
			}},
			want: []string{"at input 2,", "NextTimer or TimerInput changes the machine"},
		},
		"a NextTimer that drops an alarm": {
			flaw: timerFlaw{next: func(m *alarms) time.Time {
				delete(m.Due, "b")
				return m.Due[m.first()]
			}},
			want: []string{"at input 3 (a timer's),", "like a replay", "NextTimer or TimerInput changes the machine"},
		},
		"a timer that is never cleared": {
			flaw: timerFlaw{input: func(m *alarms) []byte { return []byte("chime " + m.first()) }},
			want: []string{"(a timer's),", "in a loop", "Apply does not clear that timer", "input:     chime a"},
		},
		"a loop that begins after the last input": {
			flaw: every(time.Nanosecond), inputs: inputsOf("set a 1h"),
			want: []string{"in a loop", "their times do not move on"},
		},
		"an input that Validate refuses": {
			flaw: timerFlaw{validate: func(input []byte) error { return map[string]error{"ring b": errors.New("not by hand")}[string(input)] }},
			want: []string{"at input 5 (a timer's),", "not by hand", "input:     ring b", "Validate must accept"},
		},
		"a panic in NextTimer": {
			flaw: timerFlaw{next: func(*alarms) time.Time { panic("empty heap") }},
			want: []string{"before the first input,", "panicked: empty heap", "timers_test.go"},
		},
		"a panic in TimerInput": {
			flaw: timerFlaw{input: func(*alarms) []byte { panic("boom") }},
			want: []string{"at its timer for 2025-01-01T00:00:03Z", "panicked: boom"},
		},
		"a fault in an input after a timer": {
			flaw: timerFlaw{applied: func(m *alarms, verb, _ string, at time.Time) {
				if verb == "wait" {
					m.Due["b"] = at.AddDate(0, 0, time.Now().Year())
				}
			}},
			want: []string{"at input 4 (number 3 of those given),", "reads the clock"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			if c.inputs == nil {
				c.inputs = inputs
			}
			must.Fail(t, check(t, c.flaw.definition(), c.inputs, Options{}), nil, c.want...)
		})
	}
}

// With 1,500 inputs, the timer is set between two snapshots.
func TestForgottenTimerIsFoundAtItsInput(t *testing.T) {
	inputs := slices.Repeat(inputsOf("wait here"), 1500)
	inputs[999].Data = []byte("set a 1h")
	must.Fail(t, check(t, forgetful.definition(), inputs, Options{}), nil, "at input 1000,", "no timer", "leaves out")
}

type (
	onlyTime    struct{ daybook.Machine }
	onlyInput   struct{ daybook.Machine }
	wrongResult struct{ onlyInput }
	byPointer   struct{ daybook.Machine }
)

func (onlyTime) NextTimer() time.Time            { return time.Time{} }
func (onlyInput) TimerInput() []byte             { return nil }
func (wrongResult) NextTimer() (time.Time, bool) { return time.Time{}, false }
func (*byPointer) NextTimer() time.Time          { return time.Time{} }
func (*byPointer) TimerInput() []byte            { return nil }

func TestMachineThatIsNearlyATimers(t *testing.T) {
	for want, m := range map[string]daybook.Machine{
		"TimerInput is missing, and must be a func() []byte":                       onlyTime{},
		"NextTimer is missing, and must be a func() time.Time":                     &onlyInput{},
		"NextTimer is a func() (time.Time, bool), and must be a func() time.Time":  wrongResult{},
		"those of *daybooktest.byPointer, and New returns a daybooktest.byPointer": byPointer{},
	} {
		def := daybook.Definition{Name: "nearly", New: func([]byte) (daybook.Machine, error) { return m, nil }}
		must.Fail(t, check(t, def, inputsOf("wait here"), Options{}), nil, "would never fire its timers", want)
	}
}
