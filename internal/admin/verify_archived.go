package admin

import (
	"context"
	"errors"
	"io/fs"

	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/pruned"
	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/snapshot/archived"
)

// archivedFindings is what reading every copy of every archived snapshot has shown.
type archivedFindings struct {
	// catalog is the damage to their catalog, if any.
	catalog error
	// start is set if the snapshot at which a pruned history begins is missing.
	start     error
	snapshots []archivedFinding
	copies    int
}

type archivedFinding struct {
	archived.Entry
	// file and object are the damage to those copies, if any.
	file, object error
	// foreign says that it was taken of other inputs.
	foreign bool
}

func (f archivedFinding) hasSoundCopy() bool {
	return f.Local && f.file == nil || f.Uploaded && f.object == nil
}

func (found archivedFindings) problems() (problems []journal.Problem) {
	damage := []error{found.catalog, found.start}
	for _, f := range found.snapshots {
		damage = append(damage, f.file, f.object)
	}
	for _, err := range damage {
		if err != nil {
			problems = append(problems, journal.ProblemOf("", err))
		}
	}
	return problems
}

// examineArchived takes the catalog's word for the objects of a history that is offline.
func examineArchived(ctx context.Context, h journal.History) (found archivedFindings, _ error) {
	list, err := h.Archived.List(ctx)
	if segment.IsDamage(err) {
		found.catalog = err
	} else if err != nil {
		return found, err
	}
	online := h.Inputs.Source.MaySendRequests()
	for _, e := range list {
		f := archivedFinding{Entry: e}
		if e.Local || online {
			if err := f.examine(ctx, h, &found.copies); err != nil {
				return found, err
			}
		}
		found.snapshots = append(found.snapshots, f)
	}
	start, err := h.Start()
	if err != nil || !start.Any() || found.catalog != nil {
		return found, err
	}
	if _, err := h.StartSnapshot(ctx, start); segment.IsDamage(err) {
		found.start = err
	}
	return found, nil
}

func (f *archivedFinding) examine(ctx context.Context, h journal.History, copies *int) error {
	online := h.Inputs.Source.MaySendRequests()
	// Damage to the logs is reported where they are verified.
	unanswered := func(err error) bool { return segment.IsDamage(err) || !online && errors.Is(err, remote.ErrBucket) }
	owns, err := h.Owns(ctx, f.ID)
	switch {
	case errors.Is(err, pruned.Err): // meanwhile
		return nil
	case err != nil && !unanswered(err):
		return err
	case err == nil && !owns:
		// A bucket may hold those of every branch, but a folder only its own.
		if f.foreign = true; f.Local {
			f.file = ofOtherHistory(f.File(), f.ID, "input")
		}
		return nil
	}
	read := func(one archived.Entry) (damage, _ error) {
		c, err := h.Archived.Open(ctx, one)
		if err == nil {
			defer c.Close()
			if crc, errLog := h.Events.ChecksumBefore(ctx, c.Event+1); errLog == nil && crc != c.EventCRC {
				err = ofOtherHistory(c.Name, f.ID, "event")
			}
		}
		switch {
		case errors.Is(err, fs.ErrNotExist), !online && errors.Is(err, remote.ErrBucket): // evicted meanwhile
			return nil, nil
		case err != nil && !segment.IsDamage(err):
			return nil, err
		}
		*copies++
		return err, nil
	}
	if f.Local {
		if f.file, err = read(archived.Entry{ID: f.ID, Local: true}); err != nil {
			return err
		}
	}
	if f.Uploaded && online {
		f.object, err = read(archived.Entry{ID: f.ID, Uploaded: true, Size: f.Size})
	}
	return err
}

func ofOtherHistory(file string, id archived.ID, log string) error {
	return &segment.DamageError{File: file, Seq: id.Input, Reason: "the " + log + " log does not hold the history that the archived snapshot was taken of"}
}
