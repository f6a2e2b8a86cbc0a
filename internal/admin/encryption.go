package admin

import (
	"github.com/daybook/daybook/internal/crypt"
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
	to, err := recipientsOf(f)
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
	_, err := recipientsOf(f)
	return v.note(err)
}

// recipientsOf also takes it for damage if a folder has lost the file.
func recipientsOf(f *journal.Folder) (crypt.Recipients, error) {
	// The file is written before the witness, so a running writer cannot come between the two.
	had := f.HasEncryptedBucket()
	to, err := f.Recipients()
	if err == nil && had && !to.IsSet() {
		err = &segment.DamageError{File: crypt.RecipientsFile,
			Reason: "the file is missing: a writer that has the age identity takes it from the bucket again"}
	}
	return to, err
}

// noteRecipients leaves damage to that file, since only a writer or a person knows what belongs in it.
func (r *repair) noteRecipients() error {
	_, err := recipientsOf(r.folder)
	if segment.IsDamage(err) {
		r.Problems, err = journal.AppendNew(r.Problems, journal.ProblemOf("", err)), nil
	}
	return err
}
