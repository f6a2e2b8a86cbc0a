package tiering

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/daybook/daybook/internal/copies"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/segment"
)

// ErrNoBucket is for settings that need a bucket, in a journal that has none.
const ErrNoBucket journal.OptionError = "a limit on local archives needs a bucket, and the journal has none: give its URL"

// A Bucket is what a writer's settings say of the journal's bucket. The zero value uploads nothing.
type Bucket struct {
	// What Location leaves unset is as the journal has saved it.
	remote.Location
	// KeepLocal is how many bytes of uploaded archives stay on the disk: all, unless set.
	KeepLocal *int64
}

// Uploads reports whether archives are to be uploaded.
func (b Bucket) Uploads() bool { return b.URL != "" || b.KeepLocal != nil }

// Or fills in the location from the saved one.
func (b Bucket) Or(saved remote.SavedLocation) remote.Location {
	return remote.Location{URL: cmp.Or(b.URL, saved.URL), Endpoint: cmp.Or(b.Endpoint, saved.Endpoint)}
}

// CheckNew checks the settings for a journal that is about to be created.
func (b Bucket) CheckNew() error {
	if b.Uploads() && b.URL == "" {
		return ErrNoBucket
	}
	return nil
}

// CheckBucket compares the settings with the location that the journal has saved.
func (m *Mover) CheckBucket() error {
	bucket, logger := m.policy.Bucket, m.policy.Logger
	switch saved, err := m.folder.Link.ReadLocation(); {
	case segment.IsDamage(err):
		logger.Warn("the journal's record of its bucket is damaged", "error", err)
	case err != nil:
		return err
	case bucket.Uploads() && bucket.Or(saved).URL == "":
		return ErrNoBucket
	case !bucket.Uploads() && saved.URL != "":
		logger.Warn("the journal has a bucket, and this writer was given none: new archives stay on the disk", "bucket", saved.URL)
	}
	return nil
}

// Upload brings the bucket up to date with the archives, and evicts those that need not stay.
// Its error includes the archives that were too damaged to upload.
func (m *Mover) Upload(ctx context.Context) (copies.UploadReport, error) {
	if !m.policy.Bucket.Uploads() {
		return copies.UploadReport{}, nil
	}
	if err := m.adopt(ctx); err != nil {
		return copies.UploadReport{}, err
	}
	report, err := m.uploader.Run(ctx, m.folder.Logs())
	return report, errors.Join(append(report.Damage, err)...)
}

// adopt makes the catalogs say what the bucket holds, if the bucket is new to the journal or
// the catalogs are lost. Readers go on with the old bucket until the new one is known to have
// all that is not local.
func (m *Mover) adopt(ctx context.Context) error {
	f, bucket := m.folder, m.policy.Bucket
	saved, err := f.Link.ReadLocation()
	if err != nil && (!segment.IsDamage(err) || bucket.URL == "") {
		return err
	}
	at := bucket.Or(saved)
	lost := f.Inputs.CheckCatalog(false)
	if lost == nil {
		lost = f.Events.CheckCatalog(false)
	}
	moving := !saved.Adopted || at != saved.Location
	switch {
	case lost != nil && !segment.IsDamage(lost):
		return lost
	case lost == nil && !moving:
		return nil
	case lost != nil:
		m.policy.Logger.Warn("rebuilding the catalogs from the bucket", "error", lost)
	case !saved.Adopted && at != saved.Location:
		// The status can then say how far behind a bucket is that has never been reached.
		if err := f.Link.WriteLocation(remote.SavedLocation{Location: at}); err != nil {
			return err
		}
	}

	client, err := f.Link.ClientAt(at)
	if err != nil {
		return err
	}
	adoption, err := copies.PlanAdoption(ctx, client.WithLogger(m.policy.Logger), f.History().Logs())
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
	for _, inventory := range adoption.Inventories {
		if moving && !inventory.Whole && (lost != nil || !saved.Adopted) {
			return fmt.Errorf("%w: some segments are neither in %s nor at %s: run repair, with the URL of the bucket that has them", remote.ErrBucket, f.Dir, at)
		}
	}
	return adoption.Commit(f.Link, f.Logs())
}
