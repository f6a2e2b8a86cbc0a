package crypt

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/vfs"
)

const (
	// RecipientsFile is in the folder of a journal that is encrypted. `age -R` can read it.
	RecipientsFile = "RECIPIENTS"

	recipientsHead   = "# Daybook encrypts this journal's bucket and backups to these age recipients.\n# serial %d\n"
	recipientsFoot   = "# checksum %08x\n"
	recipientsAdvice = "give the age identity and name the further recipients again, or none, and the next writer or backup replaces it"
	// maxRecipientsFile is far more than the recipients of any header take.
	maxRecipientsFile = 64 << 10
)

// Recipients is what a journal remembers of its encryption. It is zero for a journal that has none.
type Recipients struct {
	// Keys are public keys. The first is the writer's own, and the rest are the further recipients.
	Keys []string
	// Serial rises with each change, so that of two copies the newer is known.
	Serial uint64
}

// IsSet reports whether the journal is encrypted.
func (r Recipients) IsSet() bool { return len(r.Keys) > 0 }

// Equal reports whether two are the same in every way.
func (r Recipients) Equal(s Recipients) bool {
	return r.Serial == s.Serial && slices.Equal(r.Keys, s.Keys)
}

// Fingerprint names a set of public keys, in whatever order, and does not reveal them.
func Fingerprint(keys []string) string {
	sum := sha256.Sum256([]byte(strings.Join(slices.Sorted(slices.Values(keys)), "\n")))
	return hex.EncodeToString(sum[:8])
}

// Newer returns whichever has the higher serial, and r if they have the same.
func (r Recipients) Newer(s Recipients) Recipients {
	if s.Serial > r.Serial {
		return s
	}
	return r
}

// Settle returns the recipients that a journal has once a keyring's wishes are met, or [ErrKey] if the
// keyring holds none of its keys. A first key that is new takes the place of the writer's own. The further
// recipients stay, unless the keyring has chosen some.
func (r Recipients) Settle(keys Keyring) (Recipients, error) {
	if keys == nil {
		return r, nil
	}
	held := keys.PublicKeys()
	if len(held) == 0 {
		return r, fmt.Errorf("%w: the keyring has no identity", ErrKey)
	}
	if r.IsSet() && !slices.ContainsFunc(held, func(key string) bool { return slices.Contains(r.Keys, key) }) {
		return r, fmt.Errorf("%w: the journal is encrypted to %s, and the identity given is that of %s", ErrKey, r, Recipients{Keys: held})
	}
	further, chosen := keys.Recipients()
	if !chosen && slices.Contains(r.Keys, held[0]) {
		return r, nil
	} else if !chosen {
		further = r.Keys[min(1, len(r.Keys)):]
	}
	next := Recipients{Keys: held[:1:1], Serial: r.Serial + 1}
	for _, key := range further {
		if !slices.Contains(next.Keys, key) {
			next.Keys = append(next.Keys, key)
		}
	}
	if Fingerprint(next.Keys) == Fingerprint(r.Keys) {
		return r, nil
	}
	if _, err := (Cipher{keys, next}).Encrypt(io.Discard); err != nil {
		return r, err
	}
	return next, nil
}

func (r Recipients) String() string {
	var short []string
	for _, key := range r.Keys {
		short = append(short, Short(key))
	}
	return strings.Join(short, " and ")
}

// Short returns a public key for people to read. A post-quantum one would fill a screen.
func Short(key string) string {
	if len(key) <= 64 {
		return key
	}
	return key[:32] + "…" + key[len(key)-8:]
}

// Encode returns the bytes of a [RecipientsFile], or nil for a journal that is not encrypted.
func (r Recipients) Encode() []byte {
	if !r.IsSet() {
		return nil
	}
	b := append(fmt.Appendf(nil, recipientsHead, r.Serial), strings.Join(r.Keys, "\n")+"\n"...)
	return fmt.Appendf(b, recipientsFoot, segment.Checksum(0, b))
}

// ParseRecipients accepts only what [Recipients.Encode] gives for a journal that is encrypted.
func ParseRecipients(b []byte) (r Recipients, _ error) {
	if lines := strings.Split(string(b), "\n"); len(lines) > 4 {
		r.Keys = lines[2 : len(lines)-2]
		fmt.Sscanf(lines[1], "# serial %d", &r.Serial) //nolint:errcheck // the comparison finds it
	}
	if r.Serial == 0 || !bytes.Equal(r.Encode(), b) {
		return Recipients{}, &segment.DamageError{File: RecipientsFile,
			Reason: "the file fails its checksum: " + recipientsAdvice}
	}
	return r, nil
}

// ReadRecipients reads a folder's [RecipientsFile], if it has one.
func ReadRecipients(fsys vfs.FS, dir string) (Recipients, error) {
	f, err := fsys.Open(filepath.Join(dir, RecipientsFile))
	if errors.Is(err, fs.ErrNotExist) {
		return Recipients{}, nil
	} else if err != nil {
		return Recipients{}, err
	}
	defer f.Close()
	b, err := io.ReadAll(io.NewSectionReader(f, 0, maxRecipientsFile))
	if damage, ok := errors.AsType[*segment.DamageError](err); ok {
		return Recipients{}, &segment.DamageError{File: RecipientsFile, Reason: damage.Reason + ": " + recipientsAdvice}
	} else if err != nil {
		return Recipients{}, err
	}
	return ParseRecipients(b)
}

// Write makes r what a folder remembers, unless it is zero. The caller holds the folder's lock.
func (r Recipients) Write(fsys vfs.FS, dir string) error {
	if !r.IsSet() {
		return nil
	}
	return vfs.Publish(fsys, vfs.Draft{Path: filepath.Join(dir, RecipientsFile), Write: vfs.Bytes(r.Encode())})
}
