package daybook

import (
	"io"

	"github.com/daybook/daybook/internal/crypt"
)

// A Keyring holds the secret keys with which a journal encrypts all that leaves the machine: the
// objects in its bucket and the files of its backups. Package keyring has one, for age.
//
// A writer that is given one makes the journal encrypted for good. The journal remembers the public
// keys, and never a secret one. Its own folder is not encrypted.
//
// Its methods are called from many goroutines. Errors of src and dst must be wrapped or passed on.
type Keyring interface {
	// PublicKeys returns the public key of each secret one. If the first is new to the journal, it
	// replaces the journal's own, and all that the bucket holds is encrypted again.
	PublicKeys() []string
	// Recipients returns further public keys to encrypt to. Unless chosen, the journal keeps its own.
	Recipients() (further []string, chosen bool)
	// Encrypt writes the header of an age file to dst, padded as docs/format.md says. Closing the
	// result ends the file.
	Encrypt(dst io.Writer, recipients []string) (io.WriteCloser, error)
	// Decrypt and DecryptAt return the contents of such a file. The error matches [ErrEncryptionKey] if
	// the file is for other keys. Any other that does not come from src is taken for damage.
	Decrypt(src io.Reader) (io.Reader, error)
	DecryptAt(src io.ReaderAt, size int64) (io.ReaderAt, error)
}

// ErrEncryptionKey means that the journal, its bucket or a backup is encrypted, and that there is no
// [Keyring] or none of its keys fits. It says nothing about the history there.
var ErrEncryptionKey = crypt.ErrKey

// ErrEncryptedBackup means that the folder is an encrypted backup, which only a later backup changes. See
// [BackupOptions.Decrypt].
var ErrEncryptedBackup = crypt.ErrReadOnly

// An EncryptionStatus says who can read a journal's bucket and its backups.
type EncryptionStatus struct {
	// Recipients are the public keys to which all is encrypted from now on, the journal's own first.
	Recipients []string `json:"recipients"`
	// Rekeying says that the bucket may still hold objects that are clear or are encrypted to other keys,
	// so an old key is still needed. ObjectsLeft counts them, once a writer has looked.
	Rekeying    bool `json:"rekeying"`
	ObjectsLeft int  `json:"objects_left"`
	// Backup says that the folder is a backup whose own files are encrypted.
	Backup bool `json:"backup,omitempty"`
}
