package journal

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/daybook/daybook/internal/crypt"
	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/vfs"
)

// RekeyNote says how far the bucket is encrypted. Only a journal that has recipients has the file.
const RekeyNote = remote.Dir + "/rekeyed"

// Recipients returns to whom the journal encrypts what leaves its folder. It is zero if it encrypts nothing.
func (s Site) Recipients() (crypt.Recipients, error) { return crypt.ReadRecipients(s.FS, s.Dir) }

// SettledRecipients returns those that the journal has with the site's keys, and writes nothing. other is
// what the bucket or another node remembers, which counts unless the folder's own are newer.
func (s Site) SettledRecipients(other crypt.Recipients) (crypt.Recipients, error) {
	own, err := s.Recipients()
	if segment.IsDamage(err) && (other.IsSet() || s.choosesRecipients()) {
		err = nil
	}
	if err != nil {
		return own, err
	}
	if own = other.Newer(own); !own.IsSet() && s.Keys == nil && s.HasEncryptedBucket() {
		return own, crypt.NoKey("the journal in " + s.Dir + ", which has lost its file " + crypt.RecipientsFile + ",")
	}
	return own.Settle(s.Keys)
}

// HasEncryptedBucket is a second witness, so that the loss of one file does not end the encryption.
func (s Site) HasEncryptedBucket() bool {
	note, err := s.FS.Open(filepath.Join(s.Dir, RekeyNote))
	if err == nil {
		note.Close()
	}
	return err == nil
}

func (s Site) choosesRecipients() (chosen bool) {
	if s.Keys != nil {
		_, chosen = s.Keys.Recipients()
	}
	return chosen
}

// SetRecipients makes the folder remember some, unless they are zero, and returns those that it had. The
// caller holds the lock.
func (s Site) SetRecipients(to crypt.Recipients) (before crypt.Recipients, err error) {
	if before, err = s.Recipients(); err != nil && !segment.IsDamage(err) {
		return before, err
	} else if before.Equal(to) {
		return before, nil
	}
	return before, to.Write(s.FS, s.Dir)
}

// LearnRecipients takes over another node's, unless the folder's own are newer. The caller holds the lock.
func (s Site) LearnRecipients(theirs crypt.Recipients) error {
	if !theirs.IsSet() {
		return nil
	}
	own, err := s.Recipients()
	if err == nil || segment.IsDamage(err) {
		_, err = s.SetRecipients(theirs.Newer(own))
	}
	return err
}

// IsEncrypted reports whether the folder's own files are encrypted, as only a backup's can be.
func (s Site) IsEncrypted() bool {
	_, is := s.FS.(*crypt.Folder)
	return is
}

// Encrypted returns the site with every file encrypted to some recipients. With none, it can only be read.
func (s Site) Encrypted(to crypt.Recipients) Site {
	s.FS = &crypt.Folder{FS: vfs.KeepOwner(crypt.Disk(s.FS), s.Dir), Dir: s.Dir, Cipher: crypt.Cipher{Keys: s.Keys, To: to}}
	return s
}

// HoldsEncrypted reports whether the folder holds an encrypted backup, or the start of one.
func (s Site) HoldsEncrypted() (bool, error) {
	names, err := vfs.ListIfExists(crypt.Disk(s.FS), s.Dir)
	return crypt.IsBackup(names), err
}

// findEncrypted is for a folder in which no clear journal was found. vacant says so.
func findEncrypted(site Site, vacant error) (*Folder, error) {
	if held, err := site.HoldsEncrypted(); !held || err != nil || site.IsEncrypted() {
		return nil, cmp.Or(err, vacant)
	}
	if site.Keys == nil {
		return nil, crypt.NoKey("the backup in " + site.Dir)
	}
	site = site.Encrypted(crypt.Recipients{})
	if _, err := site.Recipients(); errors.Is(err, crypt.ErrKey) {
		return nil, fmt.Errorf("the backup in %s: %w", site.Dir, err)
	}
	return Find(site)
}

// findWritable is Find that refuses an encrypted backup, whether or not there is a key for it.
func findWritable(site Site) (*Folder, error) {
	f, err := Find(site)
	if err == nil && !f.IsEncrypted() {
		return f, nil
	}
	if held, _ := site.HoldsEncrypted(); held {
		return nil, fmt.Errorf("%s holds a backup, and %w: decrypt it into another folder, or restore from it", site.Dir, crypt.ErrReadOnly)
	}
	return f, err
}
