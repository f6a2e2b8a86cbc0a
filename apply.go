package daybook

import (
	"errors"
	"fmt"
	"io"
	"runtime/debug"

	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/snapshot"
)

// An applier runs a machine and turns what it emits into event records. Submit and
// every replay share it, so they cannot come to differ.
type applier struct {
	machine   Machine
	maxRecord int
	// input and event are the seqs of the last of each.
	input, event uint64
	// events gathers the records. Its owner empties it.
	events []byte

	emit  func([]byte)
	nanos int64
	// last is the offset in events of this input's latest event, or -1.
	last int
	err  error
}

func newApplier(m Machine, at snapshot.Point, maxRecord int) *applier {
	a := &applier{machine: m, maxRecord: maxRecord, input: at.Input, event: at.Event}
	a.emit = a.add // bound once, since binding allocates
	return a
}

// apply applies the next input. After an error the machine's state is worthless.
func (a *applier) apply(nanos int64, data []byte) (err error) {
	defer contain(&err)
	a.input++
	a.nanos, a.last = nanos, -1
	a.machine.Apply(Input{Seq: a.input, Time: timeOf(nanos), Data: data}, a.emit)
	if a.last >= 0 {
		a.events[a.last+segment.LengthSize+causeOffset] |= lastFlag
	}
	return a.err
}

func (a *applier) add(event []byte) {
	switch {
	case a.err != nil:
	case len(event) > a.maxRecord:
		a.err = fmt.Errorf("the machine emitted an event that is %w: %d bytes, and the limit is %d", ErrTooLarge, len(event), a.maxRecord)
	case len(a.events) > maxEventBytes:
		a.err = fmt.Errorf("the machine's events are %w: over %d bytes at once", ErrTooLarge, maxEventBytes)
	default:
		a.event++
		a.last = len(a.events)
		a.events = appendEvent(a.events, a.nanos, a.input, event)
	}
}

// contain, deferred, turns a panic in a machine's code into an error.
func contain(err *error) {
	if v := recover(); v != nil {
		*err = fmt.Errorf("the machine panicked: %v\n%s", v, debug.Stack())
	}
}

var errGoexit = errors.New("the machine ended its goroutine with runtime.Goexit")

// isolate runs a machine's code on a goroutine of its own, so that neither a panic nor
// runtime.Goexit can end the caller's.
func isolate(run func() error) error {
	done := make(chan error)
	go func() {
		err := errGoexit
		defer func() { done <- err }()
		defer contain(&err)
		err = run()
	}()
	return <-done
}

// newMachine returns a machine in its initial state, or else in that of a snapshot.
func newMachine(def Definition, info Info, from *snapshot.File) (m Machine, _ error) {
	err := isolate(func() (err error) {
		if m, err = def.New(info.Setup); err == nil && m == nil {
			return errors.New("its New returned nil, and no error")
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("make the %s machine: %w", def.Name, err)
	}
	if from != nil {
		if err := isolate(func() error { return m.Restore(from.State()) }); err != nil {
			return nil, fmt.Errorf("restore the machine: %w", err)
		}
	}
	return m, nil
}

// A frozen is a machine's state on its way to a snapshot.
type frozen struct{ state io.WriterTo }

func freeze(m Machine) (f frozen, _ error) {
	err := isolate(func() (err error) {
		if f.state, err = m.Snapshot(); err == nil && f.state == nil {
			return errors.New("the machine's Snapshot returned nil, and no error")
		}
		return err
	})
	return f, err
}

func (f frozen) WriteTo(w io.Writer) (n int64, _ error) {
	err := isolate(func() (err error) {
		n, err = f.state.WriteTo(w)
		return err
	})
	return n, err
}
