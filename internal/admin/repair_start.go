package admin

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/pruned"
	"github.com/daybook/daybook/internal/replica"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/snapshot/archived"
	"github.com/daybook/daybook/internal/tiering"
)

// repairStart replaces the record of a prune that is damaged or lost. Nothing else can be judged without it, so
// done is true if the repair has to end here.
func (r *repair) repairStart(ctx context.Context) (done bool, _ error) {
	own, damage := r.folder.History().ReadStart()
	if damage != nil && !segment.IsDamage(damage) {
		return false, damage
	}
	find := r.findStart
	if r.start = own.Start; damage == nil {
		if first, err := r.folder.Inputs.Segments.LookUp(own.InputFloor.First); err != nil {
			return false, err
		} else if len(first.Copies) > 0 {
			find = r.findMissedStart
		}
	}
	found, where, err := find(ctx)
	switch {
	case err != nil:
		return false, err
	case damage != nil && !found.Any():
		r.Problems = append(r.Problems, journal.ProblemOf("", damage))
		return true, nil
	case found.Input <= own.Input:
		return false, nil // it is a segment that is missing
	case damage == nil:
		damage = &segment.DamageError{File: pruned.FileName, Reason: fmt.Sprintf("the file is missing or out of date: history has been pruned up to input %d", found.Input)}
	}
	r.step(journal.ProblemOf("", damage), "take the file from "+where)
	if r.start = found.Start; !r.Applied {
		return true, nil
	}
	return false, r.folder.WriteStart(found)
}

// findStart returns the latest start that the bucket or the backup has, of those that would hide no file.
func (r *repair) findStart(ctx context.Context) (latest pruned.File, where string, _ error) {
	oldest, err := r.folder.Inputs.Folder.ListAll()
	if err != nil {
		return latest, "", err
	}
	consider := func(start pruned.File, place string) {
		if start.Input > latest.Input && (len(oldest) == 0 || start.InputFloor.First <= oldest[0].First) {
			latest, where = start, place
		}
	}
	for _, backup := range r.backups {
		start, err := backup.History().ReadStart()
		if err != nil && !segment.IsDamage(err) {
			return latest, "", err
		}
		consider(start, "the backup")
	}
	saved, _ := r.folder.Link.ReadLocation() // the catalogs' repair reports any damage
	at := tiering.Bucket{Location: r.request.Location}.Or(saved)
	if at.URL == "" {
		return latest, where, nil
	}
	client, err := r.folder.Link.ClientAt(at)
	if err != nil {
		return latest, "", err
	}
	start, err := replica.FindStart(ctx, client, r.folder.ID)
	if consider(start, at.String()); segment.IsDamage(err) {
		err = nil
	}
	return latest, where, err
}

// findMissedStart is for a folder that has missed a prune of its bucket, such as a volume that was rolled back. It
// returns the bucket's start only if that prune has deleted the last copy of some inputs, and no backup may have them.
func (r *repair) findMissedStart(ctx context.Context) (none pruned.File, where string, _ error) {
	evicted := uint64(math.MaxUint64)
	err := r.folder.Inputs.Survey(ctx, func(s history.Info) {
		if s.Place() == history.Remote {
			evicted = min(evicted, s.First)
		}
	})
	if err != nil || evicted == math.MaxUint64 || len(r.backups) > 0 || r.request.Location.URL != "" {
		return none, "", ignoreDamage(err) // the rest of the repair reports it
	}
	client, err := r.folder.Inputs.Source.Client()
	if err != nil {
		return none, "", ignoreDamage(err)
	}
	start, err := replica.FindStart(ctx, client, r.folder.ID)
	if err != nil || start.InputFloor.First <= evicted {
		return none, "", ignoreDamage(err)
	}
	if swept, err := replica.IsSwept(ctx, client, r.folder.ID, start.Start); !swept || err != nil {
		return none, "", err
	}
	// A detached copy may have gone its own way before there.
	crc, err := r.folder.Inputs.ChecksumBefore(ctx, start.Input+1)
	if errors.Is(err, history.ErrShort) || err == nil && crc != start.InputCRC {
		return none, "", nil
	} else if err != nil {
		return none, "", ignoreDamage(err)
	}
	return start, "the bucket", nil
}

// repairStartSnapshot takes the snapshot at which a pruned history begins from the backup. Nothing can replay it.
func (r *repair) repairStartSnapshot(ctx context.Context) error {
	if !r.start.Any() {
		return nil
	}
	own, damage := r.folder.History().OpenStartSnapshot(ctx, r.start)
	if damage == nil {
		own.Close()
		return nil
	} else if !segment.IsDamage(damage) {
		return damage
	}
	for _, backup := range r.backups {
		s, err := backup.History().OpenStartSnapshot(ctx, r.start)
		if segment.IsDamage(err) {
			continue
		} else if err != nil {
			return err
		}
		defer s.Close()
		if r.step(journal.ProblemOf("", damage), "take the snapshot from the backup"); !r.Applied {
			return nil
		}
		if bad, err := r.folder.History().StartSnapshot(ctx, r.start); err == nil {
			if err := r.folder.Archived.SetAside(bad.ID); err != nil {
				return err
			}
		}
		return r.folder.Archived.Copy(ctx, archived.WriterDraft, s)
	}
	r.Problems, r.startLost = append(r.Problems, journal.ProblemOf("", damage)), true
	return nil
}

func ignoreDamage(err error) error {
	if segment.IsDamage(err) {
		return nil
	}
	return err
}
