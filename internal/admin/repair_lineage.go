package admin

import (
	"context"
	"path/filepath"
	"slices"

	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/vfs"
)

// repairLineage replaces a lineage that is damaged or lost, and finds out how the backup is
// related to the journal.
func (r *repair) repairLineage(ctx context.Context) (err error) {
	if len(r.backups) > 0 {
		// A backup whose own lineage is damaged is trusted only up to the journal's first fork.
		if r.backupForks, err = r.backups[0].History().Forks(ctx); err != nil && !segment.IsDamage(err) {
			return err
		}
	}
	if r.forks, err = r.folder.History().Forks(ctx); !segment.IsDamage(err) {
		return err
	}
	problem := journal.ProblemOf("", err)
	branch, err := r.folder.Inputs.NewestBranch(ctx)
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(r.backupForks, func(f journal.Fork) bool { return f.Branch == branch }); i >= 0 {
		r.forks = r.backupForks[:i+1]
		r.step(problem, "take the file from the backup")
	} else {
		// Nothing says any more where the journal forked, so it claims to share no event.
		fork := journal.NewFork(0, 0)
		if branch != 0 {
			fork.Branch = branch
		}
		r.forks, r.lineageLost = journal.Forks{fork}, true
		r.step(problem, "give the journal a new id, since no backup has its lineage; its readers will start afresh")
	}
	if !r.Applied {
		return nil
	}
	// The damaged file stays in place until the new one replaces it, or a crash could leave none.
	if err := vfs.CopyAsideIfExists(r.folder.FS, filepath.Join(r.folder.Dir, journal.LineageFile)); err != nil {
		return err
	}
	return r.folder.WriteForks(r.forks)
}

// sharedPart cuts a backup's log off where the backup and the journal have gone separate ways,
// since its later records are of another history. last picks that log's seq from a fork.
func (r *repair) sharedPart(log *history.Log, last func(journal.Fork) uint64) *history.Log {
	parted, ok := r.forks.Parting(r.backupForks)
	if !ok || r.lineageLost { // the running checksums are then all that there is to go by
		return log
	}
	return log.WithLimit(history.UpTo(last(parted) + 1))
}
