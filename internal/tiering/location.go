package tiering

import (
	"context"

	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/replica"
	"github.com/daybook/daybook/internal/segment"
)

// changeLocation is the one way in which this package changes a folder's saved location. It writes
// only if there is a difference, and leaves a damaged file for whoever rebuilds the catalogs.
func changeLocation(f *journal.Folder, change func(*remote.SavedLocation)) error {
	before, err := f.Link.ReadLocation()
	if segment.IsDamage(err) {
		return nil
	} else if err != nil {
		return err
	}
	after := before
	if change(&after); after == before {
		return nil
	}
	return f.Link.WriteLocation(after)
}

// Attach settles, from the settings and the saved location, which bucket the journal writes to. It
// sends no request.
func (u *uplink) Attach() error {
	f, bucket := u.folder, &u.bucket
	saved, err := f.Link.ReadLocation()
	switch {
	case segment.IsDamage(err) && (bucket.URL != "" || !bucket.Ack && !bucket.Detach):
		u.logger.Warn("the journal's record of its bucket is damaged", "error", err)
		if bucket.URL == "" {
			return nil
		}
	case err != nil:
		return err
	case bucket.Detach:
		return u.detach(saved)
	case bucket.URL == "" && !saved.Own():
		return bucket.CheckNew()
	case f.Connect == nil:
		u.logger.Warn("the journal has a bucket, and this writer has no way to reach it: the bucket falls behind", "bucket", saved.URL)
		return nil
	}
	bucket.Location = bucket.Or(saved)
	u.writer = replica.NewWriter(f, replica.Settings{
		Location: bucket.Location, Ack: bucket.Ack, Alone: saved.Unasked && !bucket.New, Member: u.shared(),
		Claimed: u.claimed, Logger: u.logger,
	})
	return nil
}

// detach makes a fork due first, so that no crash leaves a copy on its own under the old id.
func (u *uplink) detach(saved remote.SavedLocation) error {
	if !saved.Own() {
		return nil
	}
	if err := u.folder.SetRole(journal.RoleBackup); err != nil {
		return err
	}
	return changeLocation(u.folder, func(saved *remote.SavedLocation) { saved.Detached = true })
}

// Remember saves the bucket's location for the next writer, unless the journal has another. A new
// location replaces that only once it has been claimed, and has been seen to have all evicted history.
func (u *uplink) Remember() error {
	if u.writer == nil {
		return nil
	}
	// A node that leads without its key goes on, and its tasks show the failure.
	if _, err := u.checkKeys(); err != nil && !u.shared() {
		return err
	}
	at := u.bucket.Location
	return changeLocation(u.folder, func(saved *remote.SavedLocation) {
		if saved.URL != "" && saved.Location != at {
			u.logger.Warn("the journal is moving to another location, and the old one gets no more inputs", "from", saved.String(), "to", at.String())
			if saved.Adopted || !saved.Unasked {
				return
			}
		}
		saved.Location, saved.Detached = at, false
	})
}

// claimed follows a claim, and saves a new location if no catalog speaks of the old one. A member that
// still leads now has claimed before any successor, so a claim that comes too late is never used.
func (u *uplink) claimed(ctx context.Context) error {
	if u.shared() {
		if err := u.confirm(ctx); err != nil {
			return err
		}
	}
	return changeLocation(u.folder, func(saved *remote.SavedLocation) {
		if saved.Unasked = false; !saved.Adopted && saved.Location != u.bucket.Location {
			*saved = remote.SavedLocation{Location: u.bucket.Location}
		}
	})
}
