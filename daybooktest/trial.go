package daybooktest

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/daybook/daybook"
)

// A trial is a run that differs from the first in one way, so that a fault in it
// points to one cause.
type trial struct {
	// how completes "in a run …".
	how, cause string

	noSnapshots bool // until the last input
	reuseData   bool // in.Data is written over once Apply has returned
	writeLate   bool // a frozen state is written only when the next one is due
	restore     bool // at each stop the machine is replaced by one from its snapshot
	twin        bool // a second machine takes each input first
	askNever    bool // for a timer, like a replay
	askTwice    bool // for each timer
	falseClock  bool
}

var again = trial{
	how:   "that repeats the first",
	cause: "The machine depends on the order of a map, a random number, the clock or a package-level variable.",
}

const timersChangeState = "NextTimer or TimerInput changes the machine. Only Apply may, since a replay calls neither."

var trials = []trial{{
	how: "that never asks for a timer, like a replay", askNever: true, cause: timersChangeState,
}, {
	how: "that asks for each timer twice", askTwice: true, cause: timersChangeState,
}, {
	how: "that takes no snapshot before the end", noSnapshots: true,
	cause: "Snapshot or its result's WriteTo changes the machine.",
}, {
	how: "that reuses each input's memory", reuseData: true,
	cause: "Apply keeps in.Data, or a part of it. It must copy what it keeps.",
}, {
	how: "that writes each snapshot after later inputs", writeLate: true,
	cause: "The result of Snapshot shares memory with the machine. It must copy all that Apply may change, however deep.",
}, {
	how: "beside a second machine", twin: true,
	cause: "Machines share state, through a package-level variable or something that New hands to each.",
}, {
	how: "that restores each snapshot into a new machine", restore: true,
	cause: "Snapshot leaves out a part of the state, or Restore does not bring all of it back.",
}, {
	// Last, so that whatever a package makes on first use is made outside the bubble.
	how: "under another clock", falseClock: true,
	cause: "The machine reads the clock. Its only time is in.Time.",
}}

// A subject is a machine and the inputs to try it with.
type subject struct {
	t      *testing.T
	def    daybook.Definition
	opts   Options
	inputs []loggedInput
	// stops says, by seq, after which inputs the state is compared.
	stops []bool
}

// firstFault returns the fault at the earliest input, or nil.
func (s subject) firstFault() *fault {
	var want transcript
	if f := s.run(trial{}, &want); f != nil {
		return f
	}
	// A small map often comes out in the same order twice, so few inputs get many runs.
	var first *fault
	for range min(max(4000/len(s.inputs), 1), 200) {
		first = earlier(first, s.run(again, &want))
	}
	if first != nil {
		return first // every trial would fail, and blame the wrong thing
	}
	for _, trial := range trials {
		switch {
		case (trial.askNever || trial.askTwice) && len(want.timers) == 0: // the machine has none
		case !trial.falseClock:
			first = earlier(first, s.run(trial, &want))
		case !s.opts.RealClock:
			synctest.Test(s.t, func(*testing.T) { first = earlier(first, s.run(trial, &want)) })
		}
	}
	return first
}

// tick is how far the false clock, which starts in the year 2000, moves for each
// input. Every field of a date changes, unless the inputs would then outlast 20 years.
func (s subject) tick() time.Duration {
	const year = 365 * 24 * time.Hour
	return min(25*time.Hour+time.Minute+1001*time.Millisecond, 20*year/time.Duration(len(s.inputs)))
}
