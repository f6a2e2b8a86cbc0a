package admin

import (
	"context"
	"errors"

	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/tiering"
)

// Archive runs the archiver and the uploader once, on a journal that has no writer. If
// keepSnapshots is set, it first drops all but so many. The folder of a cluster's member only evicts
// what its leader has uploaded.
func Archive(ctx context.Context, site journal.Site, policy tiering.Policy, keepSnapshots int) (moved tiering.Moved, _ error) {
	f, lock, err := journal.Lock(site)
	if err != nil {
		return moved, err
	}
	defer lock.Close()
	member, err := f.IsMember()
	if err != nil {
		return moved, err
	}
	mover := tiering.NewMover(f, policy)
	upload := mover.Upload
	if member {
		upload, err = mover.Evict, policy.Bucket.CheckMember()
	} else if err = mover.Attach(); err == nil {
		err = mover.Remember()
	}
	if err == nil {
		err = mover.Encrypt(ctx)
	}
	if err != nil {
		return moved, err
	}
	mover.Pin(ctx)
	if keepSnapshots > 0 {
		if err := f.RecentSnapshots().Prune(ctx, keepSnapshots); err != nil {
			return moved, err
		}
	}
	archived, err := mover.Archive(ctx, f.Inputs.Log, func() {})
	moved.Archived = archived.Archived
	if err == nil && !member {
		_, err = mover.ArchiveSnapshot(ctx)
	}
	// Uploading is worth it after a failure too: it is what frees a full disk.
	if ctx.Err() == nil {
		uploaded, errUpload := upload(ctx)
		moved.Uploaded, moved.Evicted, err = uploaded.Uploaded, uploaded.Evicted, errors.Join(err, errUpload)
		if errUpload == nil || segment.IsDamage(errUpload) {
			err = errors.Join(err, mover.Complete(ctx))
		}
	}
	if err == nil {
		err = mover.Rekey(ctx)
	}
	if err == nil {
		err = f.CheckInPlace()
	}
	return moved, errors.Join(append(archived.Damage, err)...)
}
