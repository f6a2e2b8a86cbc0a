package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/daybook/daybook/internal/copies"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/snapshot"
)

// regenerate plans the steps that need the machine, and takes them once a trial replay has
// found no divergence.
func (r *repair) regenerate(ctx context.Context, markers journal.Markers, inputs, events copies.Assessment) error {
	g := &regeneration{
		folder: r.folder, markers: markers, events: events, rebuild: r.request.RebuildSnapshots, start: r.start,
		lastInput: max(inputs.Next, 1) - 1, whole: len(r.Lost) == 0,
	}
	if !g.whole {
		g.lastInput = max(r.Lost[0].First, 1) - 1
	}
	own, others, err := r.folder.History().PartitionSnapshots(ctx, markers.Snapshots.Sound)
	if err != nil {
		return err
	}
	g.snapshots = own
	for _, s := range others {
		r.leave(journal.SnapshotOfOtherHistory(s, "input"), chooseAdvice)
	}

	obstacle, err := r.tryReplay(ctx, g, len(inputs.Misfits)+len(events.Misfits) > 0)
	if err != nil {
		return err
	}
	for _, hole := range events.Holes {
		switch {
		case g.canFill(hole):
			r.step(journal.ProblemOf("", hole.Damage), fmt.Sprintf("regenerate the events from %d on from the inputs", hole.First))
		case hole.First <= g.start.Event:
			r.leave(hole.Damage, "the segment begins with events of pruned inputs, so take it from a backup, or restore into a new folder")
		default:
			r.leave(hole.Damage, cmp.Or(obstacle, "the inputs to regenerate it from are lost"))
		}
	}
	surplus := r.planSnapshots(g)
	if !r.Applied {
		return nil
	}
	if err := g.write(ctx); err != nil {
		return err
	}
	for _, input := range surplus {
		if _, err := r.folder.Snapshots.SetAside(input); err != nil {
			return err
		}
	}
	return nil
}

// tryReplay finds out what g can regenerate, or else returns what keeps it from replaying.
// forked says that a log has segments of two histories.
func (r *repair) tryReplay(ctx context.Context, g *regeneration, forked bool) (obstacle string, _ error) {
	switch {
	case r.request.Machine == nil:
		return "regenerating it takes the program that wrote the journal", nil
	case forked, r.startLost, !g.whole && r.Lost[0].First <= g.start.Input:
		return "the history cannot be replayed", nil
	case !r.Applied && len(r.Steps) > 0:
		// A dry run cannot replay files that are not yet repaired, so it assumes that the replay succeeds.
		g.assumeSuccess()
		return "", nil
	}
	lost, err := g.try(ctx, *r.request.Machine)
	if lost != nil {
		r.Lost = append(r.Lost, Lost{Problem: journal.ProblemOf("", lost), First: lost.Seq})
	} else if err != nil {
		for _, hole := range g.events.Holes {
			r.leave(hole.Damage, "the replay that would regenerate it has failed")
		}
		r.Problems = append(r.Problems, g.markers.BadSnapshots()...)
		return "", err
	}
	return "", nil
}

// planSnapshots returns the bad snapshots that cannot be taken again, and are to be set aside.
func (r *repair) planSnapshots(g *regeneration) (surplus []uint64) {
	for _, s := range g.snapshots {
		problem := journal.Problem{File: s.Name, Error: fmt.Sprintf("version %q of the machine took it", s.Version)}
		switch {
		case slices.Contains(g.retake, s.Input):
			r.step(problem, "take the snapshot again, by replaying all history")
		case g.rebuild && s.Input > g.start.Input:
			problem.Error += "; it can be taken again only once all of history can be replayed"
			r.Problems = append(r.Problems, problem)
		}
	}
	for _, bad := range g.markers.Snapshots.Bad {
		problem := journal.ProblemOf(snapshot.Name(bad.Input), bad.Err)
		switch {
		case slices.Contains(g.retake, bad.Input):
			r.step(problem, "take the snapshot again")
		case len(r.Lost) > 0 && bad.Input >= r.Lost[0].First:
			r.Problems = append(r.Problems, problem) // it may be all that shows the loss
		default:
			r.step(problem, "set the file aside")
			surplus = append(surplus, bad.Input)
		}
	}
	return surplus
}
