package tiering

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"

	"github.com/daybook/daybook/internal/copies"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/replica"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/snapshot"
)

// An uplink writes a locked folder to its bucket, under one claim. A journal that is alone has one
// for as long as it is open, and a member of a cluster makes a new one whenever it has to claim.
type uplink struct {
	folder   *journal.Folder
	bucket   Bucket
	logger   *slog.Logger
	uploader copies.Uploader
	// writer is nil unless Attach has found a bucket to write to.
	writer *replica.Writer
	// confirm is set on a member, and returns nil if that still leads.
	confirm func(context.Context) error
	// listedSnapshots says that the bucket has been asked which archived snapshots it has.
	listedSnapshots bool
}

func newUplink(f *journal.Folder, p Policy, confirm func(context.Context) error) *uplink {
	u := &uplink{folder: f, bucket: p.Bucket, logger: p.Logger, confirm: confirm}
	u.uploader = copies.Uploader{KeepLocal: math.MaxInt64, Shared: u.shared(), Logger: p.Logger}
	if p.Bucket.KeepLocal != nil {
		u.uploader.KeepLocal = *p.Bucket.KeepLocal
	}
	return u
}

// shared reports whether other members write to the same bucket in their turn.
func (u *uplink) shared() bool { return u.confirm != nil }

// Upload brings the bucket up to date with the archives, and evicts those that need not stay.
// Its error includes the archives that were too damaged to upload.
func (u *uplink) Upload(ctx context.Context) (copies.UploadReport, error) {
	if !u.bucket.Uploads() {
		return copies.UploadReport{}, nil
	}
	// A folder that may not write the tail has no business among the archives either.
	if u.writer != nil {
		if err := u.writer.Claim(ctx); err != nil {
			return copies.UploadReport{}, err
		}
	}
	if err := u.learnCatalogs(ctx); err != nil {
		return copies.UploadReport{}, err
	}
	report, err := u.uploader.Run(ctx, u.folder.Logs())
	if err == nil {
		err = u.moveSnapshots(ctx, true)
	}
	return report, errors.Join(append(report.Damage, err)...)
}

// Evict is Upload for a member that does not lead. It only reads the bucket.
func (u *uplink) Evict(ctx context.Context) (copies.UploadReport, error) {
	saved, err := u.folder.Link.ReadLocation()
	if err != nil || !saved.Adopted || saved.Detached || u.bucket.KeepLocal == nil {
		return copies.UploadReport{}, err
	}
	report, err := u.uploader.Evict(ctx, u.folder.Logs())
	if err == nil && u.folder.Archived.HasCatalog() {
		err = u.moveSnapshots(ctx, false)
	}
	return report, errors.Join(append(report.Damage, err)...)
}

// learnCatalogs makes the catalogs say what the bucket holds. A member takes them from the bucket's
// manifest, which costs far less than an inventory, unless it has own ones to rebuild or to move first.
func (u *uplink) learnCatalogs(ctx context.Context) error {
	if !u.shared() {
		return u.adopt(ctx)
	}
	if saved, err := u.folder.Link.ReadLocation(); err != nil || saved.Adopted {
		if err := u.adopt(ctx); err != nil {
			return err
		}
	}
	err := u.writer.Inherit(ctx, func(theirs []*remote.CatalogReader) error {
		return new(catalogFollower).take(ctx, u.folder, remote.SavedLocation{Location: u.bucket.Location, Adopted: true}, theirs)
	})
	if err != nil {
		return err
	}
	return u.adopt(ctx)
}

// adopt makes the catalogs say what the bucket holds, if the bucket is new to the journal or
// the catalogs are lost. Readers go on with the old bucket until the new one is known to have
// all that is not local.
func (u *uplink) adopt(ctx context.Context) error {
	f, bucket := u.folder, u.bucket
	saved, err := f.Link.ReadLocation()
	if err != nil && (!segment.IsDamage(err) || bucket.URL == "") {
		return err
	}
	at := bucket.Or(saved)
	// A journal that is alone leaves a damaged entry to repair, which a member cannot run.
	lost := f.Inputs.CheckCatalog(u.shared())
	if lost == nil {
		lost = f.Events.CheckCatalog(u.shared())
	}
	moving := !saved.Adopted || at != saved.Location
	switch {
	case lost != nil && !segment.IsDamage(lost):
		return lost
	case lost == nil && !moving:
		return nil
	case lost != nil:
		u.logger.Warn("rebuilding the catalogs from the bucket", "error", lost)
	}

	client, err := f.Link.ClientAt(at)
	if err != nil {
		return err
	}
	adoption, err := copies.PlanAdoption(ctx, client.WithLogger(u.logger), f.History().Logs())
	if err == nil && moving {
		err = adoption.CheckNothingLacks()
	}
	if err != nil {
		return err
	}
	if strays := adoption.Inventories[0].Strays; !saved.Adopted && len(strays) > 0 {
		return fmt.Errorf("%s is %w: it has inputs of this journal, from seq %d on, that %s has not. Give this copy a prefix of its own",
			at, journal.ErrOccupied, strays[0].Seq, f.Dir)
	}
	// A member may have yet to fetch its older history from the others.
	for _, inventory := range adoption.Inventories {
		if moving && !inventory.Whole && (lost != nil || !saved.Adopted) && !u.shared() {
			return fmt.Errorf("%w: some segments are neither in %s nor at %s: run repair, with the URL of the bucket that has them", remote.ErrBucket, f.Dir, at)
		}
	}
	return adoption.Commit(f.Link, f.Logs())
}

// Complete brings the bucket of a journal that is not running up to its newest snapshot. Only
// recovery can tell which of the records after that will last.
func (u *uplink) Complete(ctx context.Context) error {
	if u.writer == nil {
		return nil
	}
	markers, err := u.folder.RecentMarkers(ctx)
	if err != nil {
		return err
	}
	markers.Close()
	var newest snapshot.Point
	if sound := markers.Snapshots.Sound; len(sound) > 0 {
		newest = sound[len(sound)-1].Point
	}
	u.writer.Follow(func() snapshot.Point { return newest })
	_, err = u.writer.Complete(ctx)
	return err
}
