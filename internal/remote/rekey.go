package remote

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/daybook/daybook/internal/crypt"
	"github.com/daybook/daybook/internal/segment"
)

// spareDir follows a journal's id in the key of an object's spare, which is there while the object is overwritten.
const spareDir = "/spare/"

// ErrClearStays means that an object has been encrypted, and the bucket does not let its clear form be deleted.
var ErrClearStays = errors.New("the clear object cannot be deleted")

// A Stored is an object as the bucket has it, encrypted or not.
type Stored struct {
	Key  string
	Size int64
}

// StoredObjects lists a journal's objects in order.
func (c *Client) StoredObjects(ctx context.Context, journal segment.ID) (all []Stored, _ error) {
	err := c.listStored(ctx, journal.String()+"/", func(key string, size int64) bool {
		all = append(all, Stored{key, size})
		return false
	})
	slices.SortFunc(all, func(a, b Stored) int { return strings.Compare(a.Key, b.Key) })
	return slices.CompactFunc(all, func(a, b Stored) bool { return a.Key == b.Key }), err
}

// IsStale reports whether there is work for [Client.Rekey]: an object is clear, or is encrypted to other
// recipients than the journal's, or was being overwritten when its writer died.
func (c *Client) IsStale(ctx context.Context, o Stored) (bool, error) {
	if strings.Contains(o.Key, spareDir) || !isSlot(o.Key) && !strings.HasSuffix(o.Key, crypt.Ext) {
		return true, nil
	}
	cipher, err := c.cipher()
	if err != nil {
		return false, err
	}
	head, err := c.getPiece(ctx, o.Key, 0, min(max(o.Size, 1), crypt.HeadSize))
	if errors.Is(err, ErrNoObject) {
		return false, nil
	}
	return err == nil && !cipher.IsCurrent(head.data), err
}

// Rekey encrypts an object to the journal's recipients. At every moment the bucket has a copy that has been
// read back: a clear object goes only after that, and one that must be overwritten first gets a spare.
func (c *Client) Rekey(ctx context.Context, o Stored) error {
	cipher, err := c.cipher()
	if err != nil {
		return err
	}
	from := strings.Replace(o.Key, spareDir, "/", 1)
	key := strings.TrimSuffix(from, crypt.Ext)
	to := encryptedKey(key)
	spare := strings.Replace(to, "/", spareDir, 1)

	if from != to {
		// The encrypted one may be there already, and may have been uploaded in place of a damaged clear one.
		err := c.copyContents(ctx, key, Stored{to, crypt.StoredSize(o.Size)}, io.Discard)
		if errors.Is(err, ErrNoObject) || segment.IsDamage(err) {
			err = c.encryptInto(ctx, cipher, key, o, to)
		}
		if errors.Is(err, ErrNoObject) {
			return nil
		} else if err == nil && isDenial(c.deleteStored(ctx, from), &err) {
			return ErrClearStays
		}
		return err
	}
	err = c.encryptInto(ctx, cipher, key, Stored{from, o.Size}, spare, to)
	if segment.IsDamage(err) {
		if other := c.encryptInto(ctx, cipher, key, Stored{spare, o.Size}, to); !errors.Is(other, ErrNoObject) {
			err = other
		}
	}
	if err == nil || errors.Is(err, ErrNoObject) {
		isDenial(c.deleteStored(ctx, spare), &err) // a spare that stays is encrypted as it should be
	}
	return err
}

// isDenial reports whether a delete was not allowed. It stores any other outcome.
func isDenial(err error, outcome *error) bool {
	denied := errors.Is(err, fs.ErrPermission) || errors.Is(err, errors.ErrUnsupported)
	if *outcome = err; denied {
		*outcome = nil
	}
	return denied
}

// copyContents writes what a stored object holds, in the clear.
func (c *Client) copyContents(ctx context.Context, key string, o Stored, w io.Writer) (err error) {
	var errWrite error
	out := func(b []byte) {
		if errWrite == nil {
			_, errWrite = w.Write(b)
		}
	}
	switch {
	case isSlot(o.Key):
		_, err = c.getSlot(ctx, o.Key, o.Size, anySize, out)
	case strings.HasSuffix(o.Key, crypt.Ext):
		_, err = c.decryptStored(ctx, key, o.Key, anySize, o.Size, anySize, out)
	default:
		_, err = c.getStored(ctx, o.Key, 0, anySize, out, o.Size)
	}
	if err != nil {
		return err
	}
	return errWrite
}

// encryptInto stores an object's contents under each of some keys in turn, and reads each back.
func (c *Client) encryptInto(ctx context.Context, cipher crypt.Cipher, key string, from Stored, targets ...string) error {
	s, err := encrypt(cipher, from.Size, func(w io.Writer) error { return c.copyContents(ctx, key, from, w) })
	if err != nil {
		return err
	}
	defer s.close()
	want := sha256.New()
	if _, err := io.Copy(want, io.NewSectionReader(s, 0, s.size)); err != nil {
		return err
	}
	for _, target := range targets {
		if err := c.putStored(ctx, target, s, s.size); err != nil {
			return err
		}
		got := sha256.New()
		_, err := c.getStored(ctx, target, 0, s.size+1, func(b []byte) { got.Write(b) }, s.size)
		if errors.Is(err, ErrNoObject) || err == nil && !bytes.Equal(got.Sum(nil), want.Sum(nil)) {
			return c.at.failure("read back "+target, errNotKept)
		} else if err != nil {
			return err
		}
	}
	return nil
}
