package tiering

import (
	"cmp"
	"time"

	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/remote"
)

// These are for settings that need a bucket, in a journal that has none.
const (
	ErrNoBucket  journal.OptionError = "a limit on local archives needs a bucket, and the journal has none: give its URL"
	errAckNone   journal.OptionError = "answering from the bucket needs one, and the journal has none: give its URL"
	errResumeURL journal.OptionError = "resuming needs the bucket's URL, since an empty folder remembers none"
)

const (
	errMemberAck    journal.OptionError = "a member of a cluster cannot answer from the bucket: a majority of the nodes already has each input that is answered"
	errMemberDetach journal.OptionError = "a member of a cluster cannot be detached from the bucket, since that would fork it from the other members: make a backup of its folder, and use that"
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

// CheckMember refuses the settings that a member of a cluster cannot have.
func (b Bucket) CheckMember() error {
	switch {
	case b.Ack:
		return errMemberAck
	case b.Detach:
		return errMemberDetach
	}
	return nil
}
