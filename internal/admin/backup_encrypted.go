package admin

import (
	"context"
	"errors"
	"fmt"

	"github.com/daybook/daybook/internal/crypt"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/segment"
)

// This file decides whether a backup is encrypted, and to whom.

const errNothingToDecrypt journal.OptionError = "only a backup that is encrypted can be decrypted, and this folder is not one"

// A sealing is how a backup's files are written.
type sealing struct {
	// to is what the backup remembers, and is zero only if there is no encryption at all.
	to crypt.Recipients
	// clear says that the files themselves are not encrypted.
	clear bool
}

// chooseSealing encrypts if there are keys, or the journal or the target remembers any.
func chooseSealing(from *journal.Folder, target journal.Site, decrypt bool) (s sealing, _ error) {
	held, err := target.HoldsEncrypted()
	switch {
	case err != nil:
		return s, err
	case decrypt && !from.IsEncrypted():
		return s, errNothingToDecrypt
	case decrypt && held:
		return s, fmt.Errorf("%s is %w: it holds an encrypted backup", target.Dir, journal.ErrOccupied)
	case held && target.Keys == nil:
		return s, crypt.NoKey("the backup in " + target.Dir)
	}
	var theirs crypt.Recipients
	if held {
		if theirs, err = target.Encrypted(theirs).Recipients(); err != nil && !segment.IsDamage(err) {
			return s, fmt.Errorf("the backup in %s: %w", target.Dir, err)
		}
	}
	// The target's serial counts only for a journal that has none, since the two rise apart.
	if own, err := from.Recipients(); err == nil && own.IsSet() {
		theirs = crypt.Recipients{}
	}
	if s.to, err = from.SettledRecipients(theirs); err != nil {
		return s, err
	}
	if s.clear = decrypt || !s.to.IsSet(); s.clear || held {
		return s, nil
	}
	if from.Keys == nil {
		return s, crypt.NoKey("every backup of " + from.Dir)
	}
	if _, err := journal.Find(target); !errors.Is(err, journal.ErrNoJournal) {
		return s, errors.Join(err, fmt.Errorf("%s is %w: it holds a journal in the clear. Make the encrypted backup in a new folder, and then delete the old one",
			target.Dir, journal.ErrOccupied))
	}
	return s, nil
}

// apply returns the site through which the backup's files are written.
func (s sealing) apply(target journal.Site) journal.Site {
	if s.clear {
		return target
	}
	return target.Encrypted(s.to)
}

// seal makes the backup remember its recipients, and encrypts again the files that are for others. It comes
// before any other file is written, so a folder is never in doubt about being encrypted.
func (b *backup) seal(ctx context.Context) error {
	if folder, encrypted := b.to.FS.(*crypt.Folder); encrypted {
		var err error
		if b.Files, b.Bytes, err = folder.Rekey(ctx); err != nil {
			return err
		}
		b.Rekeyed, b.Recipients = b.Files, b.sealing.to.Keys
	}
	_, err := b.to.SetRecipients(b.sealing.to)
	return err
}
