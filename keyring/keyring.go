// Package keyring encrypts a journal's bucket and its backups with age (https://age-encryption.org).
//
//	keys, err := keyring.Load("/etc/daybook/key.txt", keyring.Options{})
//	...
//	j, err := daybook.Open(ctx, dir, def, daybook.Options{Remote: daybook.Remote{Connect: s3.Connect, Keyring: keys}})
//
// It takes the keys that age-keygen makes, post-quantum or X25519. No error quotes a secret key, and a
// [Keyring] prints as its public keys.
package keyring

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"filippo.io/age"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/crypt"
)

// Options are the settings of a [Keyring].
type Options struct {
	// Recipients are the public keys (age1…) of further recipients, such as an offline recovery key.
	// They replace those that the journal remembers. If it is nil those stay, and if it is empty they go.
	Recipients []string
}

// A Keyring is a [daybook.Keyring] of age identities. The first is the journal's own. The others only
// decrypt, as an old key must until a rotation is complete.
type Keyring struct {
	// identities is a function so that nothing which prints by reflection can reach them.
	identities func() []age.Identity
	public     []string
	further    []string
}

var _ daybook.Keyring = (*Keyring)(nil)

// PublicKeys returns the public key of each identity, in order.
func (k *Keyring) PublicKeys() []string { return slices.Clone(k.public) }

// Recipients returns [Options.Recipients], and whether that was set.
func (k *Keyring) Recipients() (further []string, chosen bool) {
	return slices.Clone(k.further), k.further != nil
}

// String names the identities by their public keys.
func (k *Keyring) String() string { return "keyring of " + strings.Join(k.public, ", ") }

// Encrypt begins an age file for some public keys.
func (k *Keyring) Encrypt(dst io.Writer, recipients []string) (io.WriteCloser, error) {
	padded, err := newPadded(recipients)
	if err != nil {
		return nil, err
	}
	w, err := age.Encrypt(dst, padded)
	if refusal, ok := errors.AsType[invalid](err); ok {
		return nil, refusal
	}
	return w, err
}

// Decrypt returns the contents of an age file.
func (k *Keyring) Decrypt(src io.Reader) (io.Reader, error) {
	return age.Decrypt(src, opener{k})
}

// DecryptAt returns the contents of an age file of some size, to be read in any order.
func (k *Keyring) DecryptAt(src io.ReaderAt, size int64) (io.ReaderAt, error) {
	r, _, err := age.DecryptReaderAt(src, size, opener{k})
	return r, err
}

// An opener tries each identity. If none fits, it tells a wrong key from a header that has been altered.
type opener struct{ *Keyring }

func (o opener) Unwrap(stanzas []*age.Stanza) ([]byte, error) {
	for _, identity := range o.identities() {
		if fileKey, err := identity.Unwrap(stanzas); !errors.Is(err, age.ErrIncorrectIdentity) {
			return fileKey, err
		}
	}
	if !intact(stanzas) {
		return nil, errors.New("the header fails its checksum")
	}
	return nil, fmt.Errorf("%w: it is not encrypted to any identity given, of which the first is that of %s", daybook.ErrEncryptionKey, crypt.Short(o.public[0]))
}

// An invalid is a refusal of what the keyring was given. It matches [daybook.ErrInvalid].
type invalid string

func (e invalid) Error() string      { return string(e) }
func (invalid) Is(target error) bool { return target == daybook.ErrInvalid }

func invalidf(format string, args ...any) error { return invalid(fmt.Sprintf(format, args...)) }
