package admin

import (
	"cmp"
	"context"
	"math"
	"time"

	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/machine"
	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/snapshot/archived"
)

// repairArchived comes last, since a snapshot is taken again from logs that have been repaired. It changes
// nothing in the bucket: the next upload sends what the catalog lacks.
func (r *repair) repairArchived(ctx context.Context) error {
	store := r.folder.Archived
	found, err := r.examineArchived(ctx)
	if err != nil {
		return err
	}
	canReplay := r.request.Machine != nil && len(r.Lost)+len(r.Problems) == 0
	var retake archived.List
	var cures []func() error
	for _, f := range found.snapshots {
		setAside := f.file != nil
		switch damage := cmp.Or(f.file, f.object); {
		case f.foreign && len(r.Lost) > 0: // its inputs may yet be brought back
			continue
		case f.IsAt(r.start) && !f.hasSoundCopy(): // nothing can take its place
			continue
		case !f.foreign && canReplay && !f.hasSoundCopy():
			r.step(journal.ProblemOf("", damage), "take the snapshot again")
			retake = append(retake, f.Entry)
		case !f.foreign && canReplay && r.request.RebuildSnapshots && !f.IsAt(r.start):
			r.step(journal.Problem{File: f.File(), Error: "an earlier version of the machine may have taken it"}, "take the snapshot again, by replaying all history")
			retake, setAside = append(retake, f.Entry), true
		default:
			if f.file != nil {
				r.step(journal.ProblemOf("", f.file), "set the file aside")
			}
			if f.object != nil {
				r.step(journal.ProblemOf("", f.object), "take the object out of the catalog, so that any sound file is uploaded again")
			}
		}
		if setAside {
			cures = append(cures, func() error { return store.SetAside(f.ID) })
		}
		if f.object != nil {
			cures = append(cures, func() error { return store.Forget(f.ID) })
		}
	}
	if !r.Applied {
		return nil
	}
	// The new ones come first, so that a repair which is interrupted still finds what it has to do.
	if err := r.retakeArchived(ctx, retake); err != nil {
		return err
	}
	for _, cure := range cures {
		if err := cure(); err != nil {
			return err
		}
	}
	return nil
}

// examineArchived first rebuilds their catalog, if that is damaged or the repair has given the journal its bucket back.
func (r *repair) examineArchived(ctx context.Context) (archivedFindings, error) {
	store, h := r.folder.Archived, r.folder.History()
	_, damage := store.List(ctx)
	if segment.IsDamage(damage) {
		r.step(journal.ProblemOf("", damage), "rebuild the file from the bucket")
	}
	switch saved, _ := r.folder.Link.ReadLocation(); {
	case len(r.Steps) == 0:
	case r.Applied && saved.Adopted && !store.HasCatalog():
		if err := store.Learn(ctx); err != nil {
			return archivedFindings{}, err
		}
	case !r.Applied && r.request.Location != remote.Location{}:
		h = h.Offline() // the folder still leads to the bucket that it is about to leave
	}
	return examineArchived(ctx, h)
}

// retakeArchived replays all history, and gives each snapshot a successor. That has a later time, by which it
// replaces the old one for every reader, of the bucket too.
func (r *repair) retakeArchived(ctx context.Context, old archived.List) error {
	if len(old) == 0 {
		return nil
	}
	h := r.folder.History()
	program, err := machine.Load(ctx, h, *r.request.Machine)
	if err != nil {
		return err
	}
	lastEvent, err := h.Events.LastSeq(ctx)
	if err != nil {
		return err
	}
	replay, err := program.Replay(ctx, machine.Plan{LastLogged: lastEvent})
	if err != nil {
		return err
	}
	defer replay.Close()
	for _, e := range old {
		if err := replay.RunTo(e.Input, func() error { return nil }); err != nil {
			return err
		}
		header, state, err := freezeReplay(program, replay)
		if err != nil {
			return err
		}
		if header.Time.UnixNano() <= e.Taken {
			header.Time = time.Unix(0, e.Taken+1)
		}
		if _, err := r.folder.Archived.Write(ctx, archived.WriterDraft, header, replay.Latest, state, math.MaxInt64); err != nil {
			return err
		}
	}
	return nil
}
