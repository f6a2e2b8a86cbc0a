package admin

import (
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/replica"
	"github.com/daybook/daybook/internal/segment"
)

// Encryption says who can read what leaves a journal's folder. Package daybook documents its fields.
type Encryption struct {
	Recipients  []string
	Rekeying    bool
	ObjectsLeft int
	Backup      bool
}

// AddEncryption completes an inspection of a folder, and returns nil unless the journal is encrypted.
func (found *Inspection) AddEncryption(f *journal.Folder) (*Encryption, error) {
	to, err := f.Recipients()
	if segment.IsDamage(err) {
		found.Problems = journal.AppendNew(found.Problems, journal.ProblemOf("", err))
	} else if err != nil || !to.IsSet() && !f.IsEncrypted() {
		return nil, err
	}
	e := &Encryption{Recipients: append([]string{}, to.Keys...), Backup: f.IsEncrypted()}
	if found.Bucket.URL != "" {
		left, known := replica.ObjectsToRekey(f, found.Bucket.Location, to)
		e.ObjectsLeft, e.Rekeying = left, left > 0 || !known
	}
	return e, nil
}

// AddRecipients notes damage to what a folder remembers of its encryption.
func (v *Verification) AddRecipients(f *journal.Folder) error {
	_, err := f.Recipients()
	return v.note(err)
}
