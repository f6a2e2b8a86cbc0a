package tiering

import (
	"cmp"
	"context"
	"time"

	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/replica"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/snapshot"
)

// These are for settings that need a bucket, in a journal that has none.
const (
	ErrNoBucket  journal.OptionError = "a limit on local archives needs a bucket, and the journal has none: give its URL"
	errAckNone   journal.OptionError = "answering from the bucket needs one, and the journal has none: give its URL"
	errResumeURL journal.OptionError = "resuming needs the bucket's URL, since an empty folder remembers none"
)

// A Bucket is what a writer's settings say of the journal's bucket. Package daybook documents its fields.
type Bucket struct {
	// What Location leaves unset is as the journal has saved it.
	remote.Location
	KeepLocal                *int64
	MaxLag                   time.Duration
	Ack, Resume, New, Detach bool
	Journal                  string
}

// Uploads reports whether the settings ask for a bucket to write to.
func (b Bucket) Uploads() bool { return b.URL != "" || b.KeepLocal != nil || b.Ack }

// Or fills in the location from the saved one.
func (b Bucket) Or(saved remote.SavedLocation) remote.Location {
	return remote.Location{URL: cmp.Or(b.URL, saved.URL), Endpoint: cmp.Or(b.Endpoint, saved.Endpoint)}
}

// CheckNew checks the settings for a journal that has saved no bucket to write to.
func (b Bucket) CheckNew() error {
	switch {
	case b.URL != "":
		return nil
	case b.Ack:
		return errAckNone
	case b.KeepLocal != nil:
		return ErrNoBucket
	}
	return nil
}

// Attach settles, from the settings and the saved location, which bucket the journal writes to. It
// sends no request.
func (m *Mover) Attach() error {
	f, bucket, logger := m.folder, &m.policy.Bucket, m.policy.Logger
	saved, err := f.Link.ReadLocation()
	switch {
	case segment.IsDamage(err) && (bucket.URL != "" || !bucket.Ack && !bucket.Detach):
		logger.Warn("the journal's record of its bucket is damaged", "error", err)
		if bucket.URL == "" {
			return nil
		}
	case err != nil:
		return err
	case bucket.Detach:
		return m.detach(saved)
	case bucket.URL == "" && (saved.URL == "" || saved.Detached):
		return bucket.CheckNew()
	case f.Connect == nil:
		logger.Warn("the journal has a bucket, and this writer has no way to reach it: the bucket falls behind", "bucket", saved.URL)
		return nil
	}
	bucket.Location = bucket.Or(saved)
	m.replica = replica.NewWriter(f, replica.Settings{Location: bucket.Location, Ack: bucket.Ack, New: bucket.New, Logger: logger})
	return nil
}

// detach makes a fork due first, so that no crash leaves a copy on its own under the old id.
func (m *Mover) detach(saved remote.SavedLocation) error {
	if saved.URL == "" || saved.Detached {
		return nil
	}
	if err := m.folder.SetRole(journal.RoleBackup); err != nil {
		return err
	}
	saved.Detached = true
	return m.folder.Link.WriteLocation(saved)
}

// Remember saves the bucket's location for the next writer, unless the journal has another. A new
// location replaces that only once it has been claimed, and has been seen to have all evicted history.
func (m *Mover) Remember() error {
	if m.replica == nil {
		return nil
	}
	at := m.policy.Bucket.Location
	saved, err := m.folder.Link.ReadLocation()
	switch {
	case segment.IsDamage(err):
		return nil // the uploader replaces the file
	case err != nil || saved.Location == at && !saved.Detached:
		return err
	case saved.URL != "" && saved.Location != at:
		m.policy.Logger.Warn("the journal is moving to another location, and the old one gets no more inputs", "from", saved.String(), "to", at.String())
		if saved.Adopted || !saved.Unasked {
			return nil
		}
	}
	saved.Location, saved.Detached = at, false
	return m.folder.Link.WriteLocation(saved)
}

// claim also saves a new location if no catalog speaks of the old one.
func (m *Mover) claim(ctx context.Context) error {
	if err := m.replica.Claim(ctx); err != nil {
		return err
	}
	at := m.policy.Bucket.Location
	if saved, err := m.folder.Link.ReadLocation(); err != nil || saved.Adopted || saved.Location == at {
		return nil //nolint:nilerr // the uploader meets the error again
	}
	return m.folder.Link.WriteLocation(remote.SavedLocation{Location: at})
}

// Complete brings the bucket of a journal that is not running up to its newest snapshot. Only
// recovery can tell which of the records after that will last.
func (m *Mover) Complete(ctx context.Context) error {
	if m.replica == nil {
		return nil
	}
	markers, err := m.folder.RecentMarkers(ctx)
	if err != nil {
		return err
	}
	markers.Close()
	var newest snapshot.Point
	if sound := markers.Snapshots.Sound; len(sound) > 0 {
		newest = sound[len(sound)-1].Point
	}
	m.replica.Follow(func() snapshot.Point { return newest })
	_, err = m.replica.Complete(ctx)
	return err
}
