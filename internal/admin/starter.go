package admin

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/machine"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/snapshot"
	"github.com/daybook/daybook/internal/snapshot/archived"
)

// A starter begins replays at snapshots, and notes those that it cannot use.
type starter struct {
	program machine.Program
	// plan is for a replay from the start of history.
	plan machine.Plan

	damage  []error
	refused []journal.Problem
}

// atNewest begins at the newest snapshot in a list that can be used, or else at the start of history, for which it
// returns the zero ID.
func (s *starter) atNewest(ctx context.Context, list archived.List) (*machine.Replay, archived.ID, error) {
	for _, e := range slices.Backward(list) {
		if replay, err := s.atArchived(ctx, e); replay != nil || err != nil {
			return replay, e.ID, err
		}
	}
	replay, err := s.program.Replay(ctx, s.plan)
	return replay, archived.ID{}, err
}

// atArchived returns nil, and no error, if the snapshot cannot be used.
func (s *starter) atArchived(ctx context.Context, e archived.Entry) (*machine.Replay, error) {
	h := s.program.History
	c, err := h.Archived.Open(ctx, e)
	if err != nil {
		return s.at(ctx, nil, err)
	}
	noted := len(s.damage)
	replay, err := s.at(ctx, c.File, nil)
	if len(s.damage) > noted && !e.Local {
		if owns, errOwns := h.Owns(ctx, e.ID); errOwns == nil && !owns {
			s.damage = s.damage[:noted] // it is another branch's, which is no damage
		}
	}
	return replay, err
}

// at takes the result of opening a snapshot, and closes it. It returns nil, and no error, if that cannot be used.
func (s *starter) at(ctx context.Context, file *snapshot.File, errOpen error) (*machine.Replay, error) {
	switch {
	case errors.Is(errOpen, fs.ErrNotExist): // dropped meanwhile
		return nil, nil
	case segment.IsDamage(errOpen):
		s.damage = append(s.damage, errOpen)
		return nil, nil
	case errOpen != nil:
		return nil, errOpen
	}
	defer file.Close()
	plan := s.plan
	m, err := s.program.Restore(s.program.Info.Setup, file)
	if err != nil {
		s.refused = append(s.refused, journal.ProblemOf(file.Name, err))
		return nil, ctx.Err()
	}
	plan.From, plan.Machine = file, m
	for len(plan.Ahead) > 0 && plan.Ahead[0].Input <= file.Input {
		plan.Ahead = plan.Ahead[1:]
	}
	replay, err := s.program.Replay(ctx, plan)
	if damage, ok := errors.AsType[*segment.DamageError](err); ok && damage.File == file.Name {
		s.damage = append(s.damage, err)
		return nil, nil
	}
	return replay, err
}
