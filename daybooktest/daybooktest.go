// Package daybooktest tests that a [daybook.Machine] is deterministic, and that its
// snapshots hold its whole state. A journal cannot replay a machine that fails either
// test, and without this package you may find that out only at a restart.
//
//	func TestDeterministic(t *testing.T) {
//		daybooktest.Check(t, definition, inputs, daybooktest.Options{})
//	}
package daybooktest

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/daybook/daybook"
)

// Options are the settings of [Check].
type Options struct {
	// Setup is given to [daybook.Definition.New].
	Setup []byte
	// RealClock skips the run that uses a fake clock. That run is inside a [testing/synctest]
	// bubble, so set this if the test is already in one, or if the machine
	// leaves a goroutine running or pools something that holds a channel.
	RealClock bool
}

// Check runs def's machine over inputs, and then again in each way that a journal
// might. It fails the test at the first input after which the events or the state
// differ, and shows that input, the difference and the likely cause. It finds:
//
//   - the order of a map, a random number or the clock in events or in snapshots
//   - state in a package-level variable
//   - state that Snapshot leaves out or changes, or that Restore gets wrong
//   - a frozen snapshot that shares memory with the machine
//   - an Apply that keeps in.Data or emit, or changes in.Data
//   - a panic
//
// If the machine has [daybook.Timers], Check fires them as a journal does, before the inputs
// that they are due by. After the last input it fires about as many more as there are inputs,
// and at least 256. It then also finds:
//
//   - a timer that a snapshot leaves out, or that depends on the clock or the order of a map
//   - a NextTimer or TimerInput that changes the state
//   - timers that a journal would stop with [daybook.ErrTimerLoop]
//   - a timer's input that Validate refuses
//   - only one of the two methods, or one with another signature
//
// It covers only the code that the inputs reach, so give it many, of every kind. Their Seq
// is ignored, and a zero Time means one second after the previous input. Each must pass
// [daybook.Definition.Validate].
//
// Events are compared after every input. State, which is what Snapshot writes, is
// compared after up to 256 evenly spaced inputs. If it differs, it is then compared after
// each input since the last that agreed. Nothing is written to the disk.
func Check(t *testing.T, def daybook.Definition, inputs []daybook.Input, opts Options) {
	t.Helper()
	if err := check(t, def, inputs, opts); err != nil {
		t.Fatalf("daybooktest: %v", err)
	}
}

// maxStops bounds how often one run takes a snapshot, since each costs the whole state.
const maxStops = 256

func check(t *testing.T, def daybook.Definition, inputs []daybook.Input, opts Options) (err error) {
	s := subject{t: t, def: def, opts: opts}
	if s.inputs, err = stamp(def, inputs); err != nil {
		return err
	}
	if s.inputs, err = s.withTimers(); err != nil {
		return err
	}
	s.stops = make([]bool, len(s.inputs)+1)
	for i := 1; i <= maxStops; i++ {
		s.stops[(i*len(s.inputs)+maxStops-1)/maxStops] = true
	}
	first := s.firstFault()
	if first == nil {
		return nil
	}
	if !first.ofState {
		return first
	}

	// The state may have differed since just after the stop before. If a closer look
	// finds nothing, the fault is one of chance.
	// The input after it is kept, since that decides whether a timer is due.
	s.inputs = s.inputs[:min(first.input+1, len(s.inputs))]
	from := first.input
	for from > 1 && !s.stops[from-1] {
		from--
	}
	if from < first.input {
		for seq := from; seq <= first.input; seq++ {
			s.stops[seq] = true
		}
		first = earlier(s.firstFault(), first)
	}
	return first
}

// A loggedInput is an input as a journal would log it.
type loggedInput struct {
	daybook.Input
	// given is its place among the inputs that [Check] was given, from 1, or 0 for a timer's.
	given      int
	hasOwnTime bool
}

// name also says which of the given inputs it is, since timers take seqs too.
func (in loggedInput) name() string {
	switch in.given {
	case 0:
		return fmt.Sprintf("input %d (a timer's)", in.Seq)
	case int(in.Seq):
		return fmt.Sprintf("input %d", in.Seq)
	}
	return fmt.Sprintf("input %d (number %d of those given)", in.Seq, in.given)
}

// stamp numbers the inputs and gives each a time, as a journal would.
func stamp(def daybook.Definition, inputs []daybook.Input) ([]loggedInput, error) {
	switch {
	case def.Name == "" || def.New == nil:
		return nil, errors.New("a Definition needs a Name and New")
	case len(inputs) == 0:
		return nil, errors.New("there are no inputs, so nothing would be tested")
	}
	logged := make([]loggedInput, len(inputs))
	at := time.Date(2025, time.January, 1, 0, 0, 0, 0, time.UTC)
	for i, in := range inputs {
		hasOwnTime := !in.Time.IsZero()
		at = at.Add(time.Second)
		if hasOwnTime {
			at = in.Time.UTC()
		}
		in.Seq, in.Time = uint64(i+1), at
		if err := validate(def, in.Data); err != nil {
			return nil, fmt.Errorf("a journal would refuse input %d: %w\n  input: %s", in.Seq, err, show(def.InputJSON, in.Data))
		}
		logged[i] = loggedInput{Input: in, given: i + 1, hasOwnTime: hasOwnTime}
	}
	return logged, nil
}

func validate(def daybook.Definition, data []byte) error {
	if def.Validate == nil {
		return nil
	}
	return contain("Validate", func() error { return def.Validate(slices.Clone(data)) })
}
