package tiering

import (
	"context"
	"errors"
	"fmt"

	"github.com/daybook/daybook/internal/copies"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/segment"
)

// Upload brings the bucket up to date with the archives, and evicts those that need not stay.
// Its error includes the archives that were too damaged to upload.
func (m *Mover) Upload(ctx context.Context) (copies.UploadReport, error) {
	if !m.policy.Bucket.Uploads() {
		return copies.UploadReport{}, nil
	}
	// A folder that may not write the tail has no business among the archives either.
	if m.replica != nil {
		if err := m.claim(ctx); err != nil {
			return copies.UploadReport{}, err
		}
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
