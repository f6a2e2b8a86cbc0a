package admin

import (
	"context"
	"errors"

	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/tiering"
)

// Archive runs the archiver and the uploader once, on a journal that has no writer. If
// keepSnapshots is set, it first drops all but so many.
func Archive(ctx context.Context, site journal.Site, policy tiering.Policy, keepSnapshots int) (moved tiering.Moved, _ error) {
	f, lock, err := journal.Lock(site)
	if err != nil {
		return moved, err
	}
	defer lock.Close()
	mover := tiering.NewMover(f, policy)
	if err := mover.Attach(); err != nil {
		return moved, err
	}
	if err := mover.Remember(); err != nil {
		return moved, err
	}
	if keepSnapshots > 0 {
		if err := f.RecentSnapshots().Prune(ctx, keepSnapshots); err != nil {
			return moved, err
		}
	}
	archived, err := mover.Archive(ctx, f.Inputs.Log, func() {})
	moved.Archived = archived.Archived
	// Uploading is worth it after a failure too: it is what frees a full disk.
	if ctx.Err() == nil {
		uploaded, errUpload := mover.Upload(ctx)
		moved.Uploaded, moved.Evicted, err = uploaded.Uploaded, uploaded.Evicted, errors.Join(err, errUpload)
		if errUpload == nil || segment.IsDamage(errUpload) {
			err = errors.Join(err, mover.Complete(ctx))
		}
	}
	if err == nil {
		err = f.CheckInPlace()
	}
	return moved, errors.Join(append(archived.Damage, err)...)
}
