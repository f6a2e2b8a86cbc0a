package daybook

import (
	"fmt"
	"slices"
	"time"

	"github.com/daybook/daybook/internal/commit"
	"github.com/daybook/daybook/internal/machine"
)

// A PanicError refuses a call because the machine has failed on one of its inputs. None of
// them is logged. Without [Options.SurvivePanics], or for a timer's input, it is the cause of an
// [ErrStopped] that every later call gets too, so test for that first.
type PanicError struct {
	// Input has no Seq.
	Input Input
	// Reason says how the machine failed. Stack is empty unless that was a panic.
	Reason, Stack string
	// File is where the input has been saved, as a path from the journal's folder. It is empty
	// if that failed.
	File string
	// Repeat says that the machine has failed on these bytes before, so they were not applied
	// again. They are refused until the journal is next opened.
	Repeat bool

	cause error
}

func (e *PanicError) Error() string {
	text := e.Reason
	if e.Repeat {
		text = "the same input came before, and " + text
	}
	if e.File != "" {
		text += " (the input is saved in " + e.File + ")"
	}
	if e.Stack != "" {
		text += "\n" + e.Stack
	}
	return text
}

// Unwrap lets an event that is over its limit match [ErrTooLarge].
func (e *PanicError) Unwrap() error { return e.cause }

// A PausedError refuses a call because its [Request.Caller] has made the machine fail more
// than three times lately, or once while more than three callers have. Each such failure pauses that
// caller for at least a second, and for long enough that those callers together keep the journal
// rebuilding for at most a tenth of the time.
type PausedError struct{ Until time.Time }

func (e *PausedError) Error() string {
	return fmt.Sprintf("this caller's inputs have made the machine panic too often, so they are refused until %s", e.Until.UTC().Format(time.RFC3339Nano))
}

// refusals gives the sequencer's refusals their public form.
type refusals struct{}

func (refusals) Paused(until time.Time) error { return &PausedError{Until: until} }

func (refusals) Failed(f commit.Failure) error {
	e := &PanicError{Input: Input{Time: f.Input.Time, Data: slices.Clone(f.Input.Data)}, File: f.File, Repeat: f.Repeat, cause: f.Cause}
	e.Reason, e.Stack = machine.Describe(f.Cause)
	return e
}
