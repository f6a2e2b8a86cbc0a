package admin

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/machine"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/snapshot"
	"github.com/daybook/daybook/internal/snapshot/archived"
)

// Filled says what [FillSnapshots] has done. Package daybook documents its fields.
type Filled struct {
	Inputs      uint64
	Snapshots   int
	StoredBytes int64
}

// FillSnapshots replays the archived history from its start, and archives a snapshot wherever share leaves room
// for one. It only adds files that are whole and have names of their own, so a writer may run beside it.
func FillSnapshots(ctx context.Context, f *journal.Folder, def machine.Definition, share int) (filled Filled, _ error) {
	if f.Copied {
		return filled, journal.OptionError("a reader of a bucket cannot add snapshots to it: fill them in where the journal's folder is")
	}
	h := f.History()
	program, err := machine.Load(ctx, h, def)
	if err != nil {
		return filled, err
	}
	ruler, err := archived.NewRuler(ctx, h.Inputs, h.Events, archived.ID{}, false)
	if err != nil {
		return filled, err
	}
	nextInput, nextEvent, more := ruler.Next(0, 0)
	if !more {
		return filled, nil
	}
	lock, err := f.Archived.LockForFill()
	if err != nil {
		return filled, err
	}
	defer lock.Close()
	list, _, err := f.Archived.Survey(ctx)
	if err != nil {
		return filled, err
	}
	view, err := h.ConsistentView(ctx)
	if err != nil {
		return filled, err
	}
	defer view.Close()
	replay, err := program.Replay(ctx, machine.Plan{LastLogged: view.LastEvent, Ahead: view.Snapshots.Sound, Rule: machine.MustMatch})
	if err != nil {
		return filled, err
	}
	defer replay.Close()

	spacer := archived.Spacer{Store: f.Archived, Draft: archived.FillDraft, Share: share}
	take := func(archived.List) (snapshot.Header, int64, io.WriterTo, error) {
		header, state, err := freezeReplay(program, replay)
		return header, replay.Latest, state, err
	}
	start := replay.Input
	// Room grows only where a segment ends.
	err = replay.RunTo(view.LastInput, func() error {
		filled.Inputs = replay.Input - start
		if replay.Input < nextInput && replay.Event < nextEvent || replay.Event > view.LastEvent {
			return nil
		}
		e, taken, err := spacer.Offer(ctx, ruler, list, archived.Candidate{Input: replay.Input, Event: replay.Event, Take: take})
		if taken {
			upTo, _ := list.Split(e.Input)
			list = slices.Insert(list, len(upTo), e)
			filled.Snapshots, filled.StoredBytes = filled.Snapshots+1, filled.StoredBytes+e.Size
		}
		if nextInput, nextEvent, more = ruler.Next(replay.Input, replay.Event); err == nil && !more {
			return errStop
		}
		return err
	})
	return filled, ignoreStop(err)
}

// freezeReplay returns a snapshot of a replay as it stands.
func freezeReplay(p machine.Program, replay *machine.Replay) (snapshot.Header, io.WriterTo, error) {
	if err := replay.CheckCaughtUp(); err != nil {
		return snapshot.Header{}, nil, err
	}
	at, err := replay.Point()
	if err != nil {
		return snapshot.Header{}, nil, err
	}
	state, err := machine.Freeze(replay.Machine)
	if err != nil {
		err = fmt.Errorf("snapshot the replayed state at input %d: %w", at.Input, err)
	}
	return machine.SnapshotHeader(p.Version, at, replay.Stamp), state, err
}

// listArchived does without a damaged catalog, and notes it in problems.
func listArchived(ctx context.Context, h journal.History, problems *[]error) (archived.List, error) {
	list, err := h.Archived.List(ctx)
	if segment.IsDamage(err) {
		*problems, err = append(*problems, err), nil
	}
	return list, err
}
