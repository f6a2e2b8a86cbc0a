package daybook

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/daybook/daybook/internal/machine"
	"github.com/daybook/daybook/internal/record"
	"github.com/daybook/daybook/internal/snapshot"
)

// A Machine is a deterministic state machine: the same inputs in the same
// order give the same events and the same state. It reads no clock, draws no
// random numbers, does no I/O and does not depend on the order of a map.
//
// The journal never calls two of these methods at once.
type Machine interface {
	// Apply changes the state and calls emit once for each event. emit copies
	// its argument. Apply must not change in.Data, and must not keep it or emit
	// after it returns. A replay gives it every logged input, also those that
	// today's [Definition.Validate] would refuse.
	//
	// Apply cannot fail: a machine turns an input down by emitting an event
	// that says so. If it panics, the input is not logged and the journal stops,
	// unless [Options.SurvivePanics] is set.
	Apply(in Input, emit func(event []byte))

	// Snapshot freezes the state. Inputs wait while it runs, so it should copy,
	// or share a state that copies on write, and leave the encoding to the
	// result's WriteTo, which runs beside later calls of Apply. Snapshot is not
	// called again until the journal is done with the previous result. Equal
	// states must give equal bytes.
	Snapshot() (io.WriterTo, error)

	// Restore loads the bytes of a snapshot into a machine fresh from
	// [Definition.New]. If it fails, the machine is discarded, and Open goes on
	// to an older snapshot or to seq 1. The bytes may be from any version of the
	// machine, earlier or later, so let them begin with a number for their format.
	Restore(snapshot io.Reader) error
}

// Timers is an optional interface of a [Machine] that wants inputs at times of its own choice,
// as for a hold that expires. Neither method may change the state.
//
// The journal logs a timer's input like any other, so a replay needs no clock. It does so when the
// wall clock reaches the timer, at once after downtime, and always before an input whose time is
// at or after the timer's. The input's Time is the timer's, or that of the input before if later.
//
// An input that brings its own time, and has the bytes of a timer that is due, is taken for that
// timer. So history can be copied by submitting its inputs with [Options.NoClock], provided
// that [Definition.Validate] accepts the timers' inputs. Applying one early should do no harm.
type Timers interface {
	// NextTimer returns the earliest time at which the machine wants an input, or the zero
	// Time. It is called after every input, so it must be quick.
	NextTimer() time.Time
	// TimerInput returns that input, once it is due. Applying it must clear or move the
	// timer, or the journal stops with [ErrTimerLoop].
	TimerInput() []byte
}

// A Definition tells a journal how to make and understand one kind of
// [Machine]. Name and New are required.
type Definition struct {
	// Name is stored when a journal is created. A journal refuses a Definition
	// of any other name.
	Name string

	// Version is stored in each snapshot. When it differs from the newest
	// snapshot's, Open replays from the oldest kept one, so that code which no
	// longer gives the logged events is caught at once.
	Version string

	// New returns a machine in its initial state. setup is the
	// [Options.Setup] that the journal was created with.
	New func(setup []byte) (Machine, error)

	// Validate refuses a malformed input before it is applied or logged. It
	// sees no state, and may be called from many goroutines at once. It must not
	// change or keep the input. No replay calls it, so it may grow stricter.
	Validate func(input []byte) error

	// SetupJSON, InputJSON and EventJSON append a record's data to dst as one
	// JSON object on one line, for people and tools. Without them a record is
	// shown as text or base64.
	SetupJSON, InputJSON, EventJSON func(dst, data []byte) ([]byte, error)

	// StateJSON writes a machine's state as one JSON value, for people and tools. It is given a
	// machine that nothing else uses. Without it, the state is shown as its snapshot in base64.
	StateJSON func(w io.Writer, m Machine) error
}

// An Input is one command to a machine.
type Input struct {
	// Seq counts inputs from 1, without gaps. The journal assigns it.
	Seq uint64
	// Time is stored with the input and is the machine's only clock. The journal
	// stamps an input that is submitted without one. It is read back in UTC.
	Time time.Time
	Data []byte
}

// An Event is one result of an input.
type Event struct {
	// Seq counts events from 1, without gaps.
	Seq uint64
	// Input and Time are the seq and the time of the input that caused it.
	Input uint64
	Time  time.Time
	// Last marks the input's last event, so that a read model can commit whole
	// inputs.
	Last bool
	Data []byte
}

func (d Definition) check() error {
	switch {
	case d.Name == "" || d.New == nil:
		return errors.New("a Definition needs a Name and a New function")
	case len(d.Version) > snapshot.MaxVersion:
		return fmt.Errorf("the Version of %q is longer than %d bytes", d.Name, snapshot.MaxVersion)
	}
	return nil
}

// internal returns the definition as the packages below this one take it.
func (d Definition) internal() machine.Definition {
	start := func(setup []byte) (machine.Machine, error) {
		m, err := d.New(setup)
		if m == nil {
			return nil, err
		}
		if timers, ok := m.(Timers); ok {
			return timedMachine{userMachine{m}, timers}, err
		}
		return userMachine{m}, err
	}
	return machine.Definition{Name: d.Name, Version: d.Version, New: start, Explain: d.divergenceError}
}

type userMachine struct{ Machine }

func (m userMachine) Apply(in record.Input, emit func([]byte)) { m.Machine.Apply(Input(in), emit) }

type timedMachine struct {
	userMachine
	Timers
}

// userOf returns the user's value inside a machine that [Definition.internal] has made.
func userOf(m machine.Machine) Machine {
	if timed, ok := m.(timedMachine); ok {
		return timed.Machine
	}
	return m.(userMachine).Machine
}
