package admin

import (
	"context"
	"math"

	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/machine"
	"github.com/daybook/daybook/internal/record"
	"github.com/daybook/daybook/internal/segment"
)

// findLineage works out the new journal's ancestors, which go into its input 0.
func (r *restoration) findLineage(ctx context.Context) (journal.Lineage, error) {
	forks, err := r.from.History.Forks(ctx)
	if segment.IsDamage(err) {
		problem := journal.ProblemOf("", err)
		problem.Error += "; the new journal gives all of its events its own id"
		r.Warnings = append(r.Warnings, problem)
		return r.from.Info.Lineage().Child(0, 0), nil
	} else if err != nil {
		return journal.Lineage{}, err
	}
	event, known, err := r.loggedForkEvent(ctx)
	if err == nil && !known {
		err = machine.Guard(func() (err error) {
			event, err = r.replayedForkEvent(ctx)
			return err
		})
	}
	return r.from.Info.After(forks).Lineage().Child(r.fork, event), err
}

// loggedForkEvent returns the last event of the inputs that are kept, if the old journal shows it.
func (r *restoration) loggedForkEvent(ctx context.Context) (event uint64, known bool, _ error) {
	for _, s := range r.snapshots {
		if s.Input == r.fork {
			return s.Event, true, nil
		}
	}
	if r.fork == r.start.Input || len(r.logged.Misfits) > 0 {
		return r.start.Event, r.fork == r.start.Input, nil
	}
	h := r.from.History
	hit, found, err := h.Events.Search(ctx, r.start.Event+1, func(event []byte) bool { return record.Cause(event) > r.fork })
	if err == nil && found {
		return hit.Seq - 1, true, nil
	}
	var last record.Event
	if err == nil {
		last, err = h.LastEvent(ctx)
	}
	if segment.IsDamage(err) {
		return 0, false, nil
	}
	return last.Seq, last.Input == r.fork && last.Last, err
}

// replayedForkEvent finds the same by a replay of its own.
func (r *restoration) replayedForkEvent(ctx context.Context) (uint64, error) {
	stream, err := r.from.Stream(ctx, r.logged, r.snapshots, machine.MayDiffer, r.fork)
	if err != nil {
		return 0, err
	}
	defer stream.Close()
	stream.AfterInput = func() error { return nil }
	err = stream.SkipTo(math.MaxUint64)
	return stream.Event, err
}
