package daybooktest

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/machine"
	"github.com/daybook/daybook/internal/record"
	"github.com/daybook/daybook/internal/snapshot"
)

const (
	// maxTimers bounds the timers that fire between the given inputs, since every run applies them all.
	maxTimers = 1_000_000
	// Timers that are left after the last input may repeat for ever. About as many of them are
	// fired as there are inputs, and at least minLateTimers.
	minLateTimers = 256
)

// checkTimerMethods refuses a machine that looks as if it were meant to have timers, and that a
// journal would run without them.
func checkTimerMethods(m daybook.Machine) error {
	if _, ok := m.(daybook.Timers); ok {
		return nil
	}
	const verdict = "the machine is not a daybook.Timers, so a journal would never fire its timers"
	timers, typ := reflect.TypeFor[daybook.Timers](), reflect.TypeOf(m)
	if reflect.PointerTo(typ).Implements(timers) {
		return fmt.Errorf("%s: the methods are those of *%v, and New returns a %v", verdict, typ, typ)
	}
	problems := []string{verdict}
	hasOne := false
	for want := range timers.Methods() {
		got := reflect.ValueOf(m).MethodByName(want.Name)
		hasOne = hasOne || got.IsValid()
		switch {
		case !got.IsValid():
			problems = append(problems, fmt.Sprintf("%s is missing, and must be a %v", want.Name, want.Type))
		case got.Type() != want.Type:
			problems = append(problems, fmt.Sprintf("%s is a %v, and must be a %v", want.Name, got.Type(), want.Type))
		}
	}
	if !hasOne {
		return nil
	}
	return errors.New(strings.ReplaceAll(strings.Join(problems, "\n  "), "[]uint8", "[]byte"))
}

// A recorder is a machine that notes the inputs that a journal's own code gives it.
type recorder struct {
	daybook.Machine
	daybook.Timers
	log []loggedInput
	// given is the place of the given input that is being applied, or 0 while timers fire.
	given int
}

func (r *recorder) Apply(in record.Input, emit func([]byte)) {
	logged := loggedInput{Input: daybook.Input(in), given: r.given}
	logged.Data, in.Data = slices.Clone(in.Data), slices.Clone(in.Data)
	r.log = append(r.log, logged)
	r.Machine.Apply(daybook.Input(in), emit)
}

// withTimers returns what a journal would log for the given inputs: those, and the inputs of the
// timers that fire between and after them.
func (s subject) withTimers() ([]loggedInput, error) {
	m, err := s.newMachine()
	if err != nil {
		return nil, err
	}
	timers, ok := m.(daybook.Timers)
	if !ok {
		return s.inputs, checkTimerMethods(m)
	}
	r := &recorder{Machine: m, Timers: timers}
	if err := r.feed(s.inputs); err != nil {
		return nil, r.explain(s.def, err)
	}
	for _, in := range r.log {
		if in.given != 0 {
			continue
		}
		if err := validate(s.def, in.Data); err != nil {
			return nil, fmt.Errorf("at %s, %w\n  input:     %s\n%s", in.name(), err, show(s.def.InputJSON, in.Data),
				"Validate must accept the inputs of timers, or a journal's inputs could not be loaded into another.")
		}
	}
	return r.log, nil
}

var errManyTimers = fmt.Errorf("over %d timers have fired, which is too many to test: give the inputs times that are closer together", maxTimers)

func (r *recorder) feed(inputs []loggedInput) error {
	f, err := machine.NewFeeder(machine.NewApplier(r, snapshot.Point{}, math.MaxInt32), math.MinInt64)
	if err != nil {
		return err
	}
	// fireSome returns as soon as the feeder lets it, so that the timers can be counted.
	fireSome := func(next machine.Arrival) (done bool, err error) {
		r.given, f.Inputs, f.Events = 0, f.Inputs[:0], f.Events[:0]
		return f.FireBefore(next, record.Unkeyed, 1)
	}
	for i, in := range inputs {
		next := machine.Arrival{Nanos: in.Time.UnixNano(), OwnTime: in.hasOwnTime, Data: in.Data}
		for done := false; !done; {
			if done, err = fireSome(next); err != nil {
				return err
			}
			if len(r.log)-i > maxTimers {
				return errManyTimers
			}
		}
		r.given = in.given
		if err := f.Feed(next.Nanos, &record.Tag{Role: record.Unkeyed}, in.Data); err != nil {
			return err
		}
	}
	end := len(r.log) + max(len(inputs), minLateTimers)
	for done := false; !done && err == nil && len(r.log) < end; {
		done, err = fireSome(machine.Arrival{Nanos: machine.Never})
	}
	return err
}

// explain places a failure of [recorder.feed] at the last input that was applied.
func (r *recorder) explain(def daybook.Definition, err error) error {
	if len(r.log) == 0 {
		return fmt.Errorf("before the first input, %w", err)
	}
	last := r.log[len(r.log)-1]
	return fmt.Errorf("at %s, %w\n  input:     %s", last.name(), err, show(def.InputJSON, last.Data))
}

// A timer is what a machine asks for. Its input is known only once it is due.
type timer struct {
	at    time.Time
	input []byte
}

// compareTimer asks for the timer after the input under way, as a journal does.
func (r *run) compareTimer() error {
	timers, ok := r.machine.(daybook.Timers)
	if !ok || r.askNever {
		return nil
	}
	got, err := r.askTimer(timers)
	if err == nil && r.askTwice {
		got, err = r.askTimer(timers)
	}
	switch {
	case err != nil:
		return err
	case r.isFirst:
		r.want.timers = append(r.want.timers, got)
		return nil
	}
	want := r.want.timers[r.seq]
	switch {
	case !got.at.Equal(want.at):
		return &timerError{"the time of its next timer", showTime(want.at), showTime(got.at)}
	case !bytes.Equal(got.input, want.input):
		first, this := showBoth(r.def.InputJSON, want.input, got.input)
		return &timerError{"the input of its next timer", first, this}
	}
	return nil
}

func (r *run) askTimer(timers daybook.Timers) (t timer, err error) {
	err = contain("NextTimer", func() error { t.at = timers.NextTimer(); return nil })
	isDue := !t.at.IsZero() && r.seq < len(r.inputs) && !t.at.After(r.inputs[r.seq].Time)
	if err == nil && isDue {
		err = contain("TimerInput", func() error { t.input = slices.Clone(timers.TimerInput()); return nil })
	}
	return t, err
}

// A timerError is a timer that is not the first run's.
type timerError struct{ part, first, this string }

func (e *timerError) Error() string {
	return fmt.Sprintf("%s differs\n  first run: %s\n  this run:  %s", e.part, e.first, e.this)
}

func showTime(t time.Time) string {
	if t.IsZero() {
		return "no timer"
	}
	return t.UTC().Format(time.RFC3339Nano)
}
