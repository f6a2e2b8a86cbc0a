package daybook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/daybook/daybook/internal/admin"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/timestamp"
)

// A Moment is a place in a journal's history. The zero value is its end.
type Moment struct {
	seq   uint64
	time  time.Time
	bySeq bool
}

// AfterInput returns the moment after an input was applied. After input 0 a machine is in its initial state.
func AfterInput(seq uint64) Moment { return Moment{seq: seq, bySeq: true} }

// AtTime returns the moment before the first input that is later than t, or the end if there is none.
func AtTime(t time.Time) Moment {
	if t.IsZero() {
		return AfterInput(0)
	}
	return Moment{time: t}
}

// ParseMoment reads the seq of an input, or a time with a zone such as 2026-03-03T17:00:00Z. Any other text
// gives [ErrInvalid].
func ParseMoment(text string) (Moment, error) {
	if text != "" && strings.Trim(text, "0123456789") == "" {
		seq, err := strconv.ParseUint(text, 10, 63)
		if err != nil {
			return Moment{}, journal.OptionError(fmt.Sprintf("%.40q is too large for a seq", text))
		}
		return AfterInput(seq), nil
	}
	t, err := timestamp.ParseQuery(text)
	if err != nil {
		return Moment{}, journal.OptionError(fmt.Sprintf("%.60q is no seq, and %v", text, err))
	}
	return AtTime(t), nil
}

// A State is a machine as it was at some moment.
type State struct {
	// Machine belongs to the caller. Nothing that is done to it reaches the journal.
	Machine Machine
	// Position has the last input that was applied, and the last event so far. Time is that input's, or for
	// input 0 that of the journal's creation.
	Position
	Time time.Time
	// Replayed counts the inputs that were applied after the nearest snapshot.
	Replayed uint64
	// Warnings lists the nearer snapshots that were damaged, or that the machine refused.
	Warnings []Problem
}

// StateAt makes a new machine as it was at a moment. It restores the nearest snapshot before that, kept or
// archived, and replays the inputs from there. So its time depends on how far apart the snapshots are, and not
// on the history before them. A seq after the last input gives [ErrPastEnd].
//
// The replayed events must be the logged ones, or it gives a [*DivergenceError]. The snapshot itself is taken
// on trust, once its checksums agree with the logs: [Reader.Check] is what proves it.
func (r *Reader) StateAt(ctx context.Context, def Definition, at Moment) (State, error) {
	if err := cmp.Or(def.check(), r.folder().CheckUnchanged()); err != nil {
		return State{}, err
	}
	until := admin.Until{Time: at.time}
	if at.bySeq {
		until.Seq = &at.seq
	} else if err := r.syncFor(ctx, at.time); err != nil {
		return State{}, err
	}
	s, err := admin.StateAt(ctx, r.folder(), def.internal(), until)
	if errors.Is(err, ErrPastEnd) && r.node != nil {
		if err = r.sync(ctx); err == nil {
			s, err = admin.StateAt(ctx, r.folder(), def.internal(), until)
		}
	}
	if err != nil {
		return State{}, err
	}
	return State{Machine: userOf(s.Machine), Position: Position{Input: s.Input, Event: s.Event}, Time: s.Time, Replayed: s.Replayed, Warnings: problems(s.Warnings)}, nil
}

// syncFor asks a cluster's leader only if this node has no input after t, so the past needs no majority.
func (r *Reader) syncFor(ctx context.Context, t time.Time) error {
	if r.node == nil || t.IsZero() {
		return r.sync(ctx)
	}
	if _, err := r.SearchInputs(ctx, t.Add(1)); !errors.Is(err, ErrPastEnd) {
		return err
	}
	return nil
}
