package service

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/must"
)

// An agenda is the tests' machine. Each input but "quiet" gives an event that counts the inputs so far, so
// one that is lost or applied twice changes all later events. An input's first word says what else it does:
//
//	in DURATION INPUT   sets a timer for that input, which applying it clears
//	twice               gives a second event
//	pad                 makes the state large
//	panic, exit, huge   panic, call runtime.Goexit or emit too much, after they have changed the state
type agenda struct {
	Applied int
	// Timers are in the order of their times, and then of their arrival.
	Timers []timer
	pad    []byte
}

type timer struct {
	At    time.Time
	Input string
}

// The machine panics when it is asked for the time or for the input of these timers.
const noTime, noInput = "no time", "no input"

var padding = bytes.Repeat([]byte("p"), 200<<10)

func (a *agenda) Apply(in daybook.Input, emit func([]byte)) {
	a.Applied++
	if len(a.Timers) > 0 && a.Timers[0].Input == string(in.Data) && !a.Timers[0].At.After(in.Time) {
		a.Timers = a.Timers[1:]
	}
	switch verb, rest, _ := strings.Cut(string(in.Data), " "); verb {
	case "in":
		wait, input, _ := strings.Cut(rest, " ")
		a.Timers = append(a.Timers, timer{in.Time.Add(must.Get(time.ParseDuration(wait))), input})
		slices.SortStableFunc(a.Timers, func(a, b timer) int { return a.At.Compare(b.At) })
	case "quiet":
		return
	case "twice":
		emit([]byte("first of two"))
	case "pad":
		a.pad = padding
	case "panic":
		emit([]byte("never to be seen"))
		panic("told to " + rest)
	case "exit":
		runtime.Goexit()
	case "huge":
		emit(make([]byte, maxRecord+1))
	}
	emit(fmt.Appendf(nil, "%d: %s", a.Applied, in.Data))
}

func (a *agenda) NextTimer() time.Time {
	if len(a.Timers) == 0 {
		return time.Time{}
	}
	if a.Timers[0].Input == noTime {
		panic("asked for the time")
	}
	return a.Timers[0].At
}

func (a *agenda) TimerInput() []byte {
	if a.Timers[0].Input == noInput {
		panic("asked for the input")
	}
	return []byte(a.Timers[0].Input)
}

func (a *agenda) Snapshot() (io.WriterTo, error) {
	state, err := json.Marshal(a)
	return bytes.NewReader(slices.Concat(state, []byte("\n"), a.pad)), err
}

func (a *agenda) Restore(r io.Reader) error {
	lines := bufio.NewReader(r)
	state, errState := lines.ReadBytes('\n')
	pad, errPad := io.ReadAll(lines)
	a.pad = pad
	return errors.Join(errState, errPad, json.Unmarshal(state, a))
}

var agendaDef = daybook.Definition{
	Name: "agenda", Version: "1",
	New: func([]byte) (daybook.Machine, error) { return new(agenda), nil },
	Validate: func(input []byte) error {
		if bytes.HasPrefix(input, []byte("unreadable")) {
			panic("cannot validate that")
		}
		if string(input) == "invalid" {
			return errors.New("not that one")
		}
		return nil
	},
}
