package machine

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/daybook/daybook/internal/record"
)

// Never is the time of the next timer of a machine that has none.
const Never = math.MaxInt64

// A run is the timers that fire in a row within runSpan of the first one's time. It is logged whole or
// not at all, so a machine that is caught in a loop logs nothing, however often it is restarted.
const (
	runSpan = uint64(time.Second)
	// A run may be longer by spareTimers than all the records before it, each of which may have set one.
	spareTimers = 100_000
	// The same goes for timers in a row that have the same time and the same input, up to maxRepeats.
	spareRepeats, maxRepeats = 1000, 1 << 20
)

// ErrTimerLoop is the failure of a machine whose timers never let time move on.
var ErrTimerLoop = errors.New("the machine's timers are in a loop")

// Timers is the optional interface of a machine that asks for inputs. Package daybook documents it.
type Timers interface {
	NextTimer() time.Time
	TimerInput() []byte
}

// A TimerError is a failure that belongs to a timer, and not to the input that came after it.
type TimerError struct {
	// Input is the timer's. Its Data is nil if the machine failed to give it.
	Input record.Input
	Err   error
}

func (e *TimerError) Error() string {
	return fmt.Sprintf("at its timer for %s, %v", e.Input.Time.Format(time.RFC3339Nano), e.Err)
}

func (e *TimerError) Unwrap() error { return e.Err }

// A Feeder gives a machine new inputs, and before each the timers that are due. After an error
// the machine's state must not be used.
type Feeder struct {
	*Applier
	// Inputs gathers the input records. The feeder's owner empties it.
	Inputs []byte
	// Last is the time of the last input, and Next that of the next timer, or [Never].
	Last, Next int64
	// Firing is the timer that was last begun, for an owner whose goroutine the machine has ended.
	Firing record.Input

	// timers is nil if the machine has none.
	timers Timers
}

// NewFeeder goes on after an input whose time was last.
func NewFeeder(a *Applier, last int64) (*Feeder, error) {
	f := &Feeder{Applier: a, Last: last, Next: Never}
	f.timers, _ = a.Machine.(Timers)
	return f, Isolate(f.AskTime)
}

// HasTimers reports whether the machine may ever ask for one.
func (f *Feeder) HasTimers() bool { return f.timers != nil }

// AskTime brings Next up to date. It takes a time that is too late to store as none.
func (f *Feeder) AskTime() (err error) {
	if f.timers == nil {
		return nil
	}
	defer contain(&err)
	switch at := f.timers.NextTimer(); {
	case at.IsZero():
		f.Next = Never
	case record.Storable(at):
		f.Next = at.UnixNano()
	case at.Unix() < 0:
		f.Next = math.MinInt64 + 1
	default:
		f.Next = Never
	}
	return nil
}

// Drifts reports whether the machine has moved its timer though it has had no input since it was asked.
func (f *Feeder) Drifts() (bool, error) {
	asked := f.Next
	defer func() { f.Next = asked }()
	err := Isolate(f.AskTime)
	return f.Next != asked, err
}

func (f *Feeder) askInput() (data []byte, err error) {
	defer contain(&err)
	// It is copied, since the machine may keep it in memory that Apply changes.
	if data = bytes.Clone(f.timers.TimerInput()); len(data) > f.maxRecord {
		return nil, fmt.Errorf("the machine asked for an input that is %w: %d bytes, and the limit is %d", ErrTooLarge, len(data), f.maxRecord)
	}
	return data, nil
}

// Feed applies one input. [Feeder.FireBefore] must come first.
func (f *Feeder) Feed(nanos int64, tag *record.Tag, data []byte) error {
	f.Inputs, f.Last = record.AppendTagged(f.Inputs, nanos, tag, data), nanos
	if err := f.Apply(nanos, data); err != nil || f.timers == nil {
		return err
	}
	return f.AskTime()
}

// An Arrival is an input that is about to be fed, or only a reading of the clock.
type Arrival struct {
	Nanos int64
	// OwnTime says that the input has brought its time. If its Data is then that of a timer which is
	// due, it is that timer, as in a history that is being loaded.
	OwnTime bool
	Data    []byte
}

// Due reports whether a timer is due at a time.
func (f *Feeder) Due(nanos int64) bool { return f.Next <= nanos && f.Next != Never }

// FireBefore applies the timers that are due before an arrival, each with a tag of the given role. It
// stops early, between two runs, once it has gathered pauseAt bytes. Its error is a [*TimerError].
func (f *Feeder) FireBefore(next Arrival, role record.Role, pauseAt int) (done bool, _ error) {
	var run timerRun
	for f.Due(next.Nanos) {
		nanos := max(f.Next, f.Last)
		if run.left == 0 || uint64(nanos-run.began) > runSpan {
			if len(f.Inputs)+len(f.Events) >= pauseAt {
				return false, nil
			}
			records := f.Input + f.Event
			run = timerRun{began: nanos, left: spareTimers + records, maxRepeats: min(spareRepeats+records, maxRepeats)}
		}
		f.Firing = record.Input{Seq: f.Input + 1, Time: record.Time(nanos)}
		in := &f.Firing
		var err error
		if in.Data, err = f.askInput(); err == nil {
			if next.OwnTime && bytes.Equal(in.Data, next.Data) {
				break
			}
			err = run.add(f.Next, in.Data)
		}
		if err == nil && len(f.Inputs) > maxEventBytes {
			err = fmt.Errorf("the machine's timers are %w: over %d bytes at once", ErrTooLarge, maxEventBytes)
		}
		if err == nil {
			err = f.Feed(nanos, &record.Tag{Role: role}, in.Data)
		}
		if err != nil {
			return false, &TimerError{Input: *in, Err: err}
		}
	}
	return true, nil
}

type timerRun struct {
	began int64
	// left is how many more timers it may have.
	left uint64
	// The last timer has been asked for this many times in a row.
	asked               int64
	data                []byte
	repeats, maxRepeats uint64
}

func (r *timerRun) add(asked int64, data []byte) error {
	if asked != r.asked || !bytes.Equal(data, r.data) {
		r.asked, r.data, r.repeats = asked, data, 0
	}
	r.left--
	switch r.repeats++; {
	case r.repeats >= r.maxRepeats:
		return fmt.Errorf("%w: it has asked %d times in a row for the input %.200q at that time, so Apply does not clear that timer", ErrTimerLoop, r.repeats, data)
	case r.left == 0:
		return fmt.Errorf("%w: each sets another, and their times do not move on by a second. The last input was %.200q", ErrTimerLoop, data)
	}
	return nil
}
