package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/machine"
	"github.com/daybook/daybook/internal/record"
)

// A State is a machine as it was after one input. Package daybook documents its fields.
type State struct {
	Machine      machine.Machine
	Input, Event uint64
	Time         time.Time
	Replayed     uint64
	Warnings     []journal.Problem
}

// StateAt restores the nearest snapshot up to a point, kept or archived, and replays the inputs from there.
// It compares their events with the logged ones, so a machine that has changed gives an error and not
// another past.
func StateAt(ctx context.Context, f *journal.Folder, def machine.Definition, at Until) (State, error) {
	program, err := machine.Load(ctx, f.History(), def)
	if err != nil {
		return State{}, err
	}
	s := &stateSearch{folder: f, program: program}
	if err := s.findInput(ctx, at); err != nil {
		return State{}, err
	}
	start, err := f.Start()
	if err != nil {
		return State{}, err
	}
	if s.Input < start.Input {
		return State{}, start.Refuse(fmt.Sprintf("the state after input %d", s.Input))
	}
	replay, err := s.begin(ctx)
	if err != nil {
		return State{}, err
	}
	defer replay.Close()
	s.Replayed = s.Input - replay.Input
	if err := replay.RunTo(s.Input, func() error { return nil }); err != nil {
		return State{}, err
	}
	if err := replay.CheckCaughtUp(); err != nil {
		return State{}, err
	}
	s.Machine, s.Event = replay.Machine, replay.Event
	if s.Replayed > 0 {
		s.Time = record.Time(replay.Nanos)
		return s.State, nil
	}
	if start.Any() && s.Input == start.Input {
		s.Time = record.Time(start.Nanos)
		return s.State, nil
	}
	it := f.Inputs.Read(ctx, s.Input)
	defer it.Close()
	if !it.Next() {
		return State{}, cmp.Or(it.Err(), fmt.Errorf("input %d has gone while the journal was being read", s.Input))
	}
	s.Time = record.Time(record.Nanos(it.Record()))
	return s.State, nil
}

type stateSearch struct {
	State
	folder  *journal.Folder
	program machine.Program
	// lastLogged is an event that the log is known to reach. The log lacks no earlier event of the inputs
	// up to Input, unless a writer has yet to write it.
	lastLogged uint64
}

// findInput reads the ends of the logs only for a point after the newest snapshot.
func (s *stateSearch) findInput(ctx context.Context, at Until) error {
	f, found := s.folder, at.Seq != nil
	if found {
		s.Input = *at.Seq
	} else if !at.Time.IsZero() {
		later, ok, err := f.SearchTime(ctx, func(nanos int64) bool { return record.Time(nanos).After(at.Time) })
		if err != nil {
			return err
		}
		s.Input, found = later.Seq-1, ok
	}
	newest, err := f.Snapshots.Newest()
	if s.lastLogged = newest.Event; err != nil || found && s.Input <= newest.Input {
		return err
	}
	if s.lastLogged, err = f.Events.LastSeq(ctx); err != nil {
		return err
	}
	last, err := f.Inputs.LastSeq(ctx)
	switch {
	case err != nil:
		return err
	case found && s.Input > last:
		return fmt.Errorf("input %d is %w: the last is %d", s.Input, journal.ErrPastEnd, last)
	case found:
	case at.Time.IsZero():
		s.Input = last
	default:
		// A writer may have added later inputs since the search.
		later, ok, err := f.SearchTime(ctx, func(nanos int64) bool { return record.Time(nanos).After(at.Time) })
		if s.Input = last; ok {
			s.Input = min(last, later.Seq-1)
		}
		return err
	}
	return nil
}

// begin tries the snapshots from the nearest back, and then the start of history. Archived ones are made from the oldest
// kept one, so they are not even listed if a kept one will do.
func (s *stateSearch) begin(ctx context.Context) (*machine.Replay, error) {
	kept, err := s.folder.Snapshots.List()
	if err != nil {
		return nil, err
	}
	start := starter{program: s.program, plan: machine.Plan{LastLogged: s.lastLogged}}
	defer func() {
		for _, err := range start.damage {
			s.Warnings = append(s.Warnings, journal.ProblemOf("", err))
		}
		s.Warnings = append(s.Warnings, start.refused...)
	}()
	for _, input := range slices.Backward(kept) {
		if input > s.Input {
			continue
		}
		file, err := s.folder.Snapshots.OpenSound(ctx, input)
		if replay, err := start.at(ctx, file, err); replay != nil || err != nil {
			return replay, err
		}
	}
	list, err := listArchived(ctx, s.program.History, &start.damage)
	if err != nil {
		return nil, err
	}
	list, _ = list.Split(s.Input)
	replay, _, err := start.atNewest(ctx, list)
	return replay, err
}
