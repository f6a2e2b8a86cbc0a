// Package machine runs a user's state machine: it applies inputs, and replays logged ones
// while it compares the results with the event log and the snapshots.
//
// Submitting, recovery, the replay check, repair and restore all go through this one
// package, so they cannot come to differ. No panic in the machine's code gets past it.
package machine

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"runtime/debug"
	"strings"

	"github.com/daybook/daybook/internal/record"
	"github.com/daybook/daybook/internal/snapshot"
)

// A Machine is a deterministic state machine. Package daybook documents its contract.
type Machine interface {
	Apply(in record.Input, emit func(event []byte))
	Snapshot() (io.WriterTo, error)
	Restore(snapshot io.Reader) error
}

// A Definition says how to make one kind of [Machine].
type Definition struct {
	Name, Version string
	New           func(setup []byte) (Machine, error)
	// Explain turns a divergence into the error that the user gets.
	Explain func(Divergence) error
}

// ErrGoexit is the failure of a machine that called [runtime.Goexit], as t.Fatal does.
var ErrGoexit = errors.New("the machine ended its goroutine with runtime.Goexit")

// Guard calls run on a goroutine of its own, so that a machine which calls [runtime.Goexit]
// gives [ErrGoexit] and does not end the caller's goroutine. A panic goes on in the caller.
func Guard(run func() error) error {
	var panicked func()
	done := make(chan error, 1)
	go func() {
		err := ErrGoexit
		defer func() {
			if v := recover(); v != nil {
				stack := debug.Stack()
				panicked = func() { panic(fmt.Sprintf("%v\n\n%s", v, stack)) }
			}
			done <- err
		}()
		err = run()
	}()
	err := <-done
	if panicked != nil {
		panicked()
	}
	return err
}

// maxPanicValue bounds what is kept of a panic's text, which may quote a whole input.
const maxPanicValue = 4 << 10

// A PanicError is a panic in a machine's code.
type PanicError struct{ Value, Stack string }

func (e *PanicError) Error() string { return "the machine panicked: " + e.Value + "\n" + e.Stack }

// Describe splits a machine's failure into its reason and its stack, which only a panic has.
func Describe(failure error) (reason, stack string) {
	if p, ok := errors.AsType[*PanicError](failure); ok {
		return strings.TrimSuffix(failure.Error(), "\n"+p.Stack), p.Stack
	}
	return failure.Error(), ""
}

// contain, deferred, turns a panic in a machine's code into an error.
func contain(err *error) {
	if v := recover(); v != nil {
		value := fmt.Sprint(v)
		if len(value) > maxPanicValue {
			value = strings.ToValidUTF8(value[:maxPanicValue], "") + "…"
		}
		*err = &PanicError{Value: value, Stack: string(debug.Stack())}
	}
}

// Check calls a machine's validation, and gives a panic in it as the second error.
func Check(validate func([]byte) error, input []byte) (refusal, panicked error) {
	defer contain(&panicked)
	return validate(input), nil
}

// Isolate runs a machine's code, and turns both a panic and a Goexit into an error.
func Isolate(run func() error) error {
	return Guard(func() (err error) {
		defer contain(&err)
		return run()
	})
}

// Start returns a machine in its initial state.
func (d Definition) Start(setup []byte) (m Machine, _ error) {
	err := Isolate(func() (err error) {
		if m, err = d.New(setup); err == nil && m == nil {
			return errors.New("its New returned nil, and no error")
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("make the %s machine: %w", d.Name, err)
	}
	return m, nil
}

// Restore returns a machine in the state of a verified snapshot.
func (d Definition) Restore(setup []byte, from *snapshot.File) (Machine, error) {
	m, err := d.Start(setup)
	if err != nil {
		return nil, err
	}
	if err := Isolate(func() error { return m.Restore(from.State()) }); err != nil {
		return nil, fmt.Errorf("restore the machine: %w", err)
	}
	return m, nil
}

// Freeze returns a machine's state as it is now, which can be written while the machine goes on.
func Freeze(m Machine) (io.WriterTo, error) {
	var f frozen
	err := Isolate(func() (err error) {
		if f.state, err = m.Snapshot(); err == nil && f.state == nil {
			return errors.New("the machine's Snapshot returned nil, and no error")
		}
		return err
	})
	return f, err
}

type frozen struct{ state io.WriterTo }

func (f frozen) WriteTo(w io.Writer) (n int64, _ error) {
	err := Isolate(func() (err error) {
		n, err = f.state.WriteTo(w)
		return err
	})
	return n, err
}

// hashState returns a value that is equal for equal states.
func hashState(m Machine) (string, error) {
	state, err := Freeze(m)
	if err != nil {
		return "", err
	}
	hash := sha256.New()
	_, err = state.WriteTo(hash)
	return string(hash.Sum(nil)), err
}
