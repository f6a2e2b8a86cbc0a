package machine

import (
	"bytes"
	"slices"

	"github.com/daybook/daybook/internal/record"
)

// A Divergence is the first place where a replay did not give what the journal holds. See
// the DivergenceError of package daybook.
type Divergence struct {
	Input            record.Input
	Event            uint64
	Logged, Replayed *record.Event
	Snapshot         string
	// LastAgreed is the input of the last snapshot that held the replayed state, or 0.
	LastAgreed uint64
	// Cause is set if the machine failed instead of giving an event or a state.
	Cause error
}

// loggedEvent returns a copy of the logged event in hand.
func (r *Replay) loggedEvent() record.Event {
	return record.DecodeEvent(r.logged.Seq(), slices.Clone(r.logged.Record()))
}

// explain finds the first difference that two unequal records of one seq stand for.
func (r *Replay) explain(logged, replayed record.Event) error {
	d := Divergence{Event: logged.Seq, Logged: &logged, Replayed: &replayed}
	switch {
	case logged.Input < replayed.Input:
		d.Replayed = nil
		return r.diverged(d, logged.Input)
	case logged.Input > replayed.Input:
		d.Logged = nil
	case !bytes.Equal(logged.Data, replayed.Data) || !logged.Time.Equal(replayed.Time):
	case logged.Last:
		// The events are the same so far, and the replay has one more.
		next, _ := record.CutEvent(r.Unlogged)
		d.Event++
		d.Logged, d.Replayed = nil, new(record.DecodeEvent(d.Event, next))
	case r.logged.Next():
		d.Event++
		d.Logged, d.Replayed = new(r.loggedEvent()), nil
	}
	return r.diverged(d, replayed.Input)
}

// diverged completes d with its input, and makes an error of it.
func (r *Replay) diverged(d Divergence, input uint64) error {
	d.Input.Seq = input
	it := r.program.History.Inputs.Read(r.ctx, input)
	defer it.Close()
	if it.Next() {
		d.Input = record.DecodeInput(input, slices.Clone(it.Record()))
	}
	return r.program.Explain(d)
}
