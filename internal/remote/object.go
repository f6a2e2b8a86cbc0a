package remote

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"strings"
	"unique"

	"github.com/daybook/daybook/internal/codec"
	"github.com/daybook/daybook/internal/cores"
	"github.com/daybook/daybook/internal/segment"
)

// A Digest is the first half of the SHA-256 of an object's bytes.
type Digest [16]byte

// An Object is an archive in a bucket, as a listing shows it.
type Object struct {
	Journal segment.ID
	Log     string
	First   uint64
	Digest  Digest
	Codec   *codec.Codec
	// Stored is the archive's size, which is the object's unless that is encrypted.
	Stored int64
}

// An Entry is an object and what it holds. It is enough to describe the segment, and to
// tell whether it fits its neighbours.
type Entry struct {
	Object
	// CRC is the running checksum before the segment.
	CRC uint32
	// End is the position after the seal. It is zero until the object's index has been read.
	End segment.Position
}

// Key returns the object's key, below the bucket's prefix.
func (o Object) Key() string {
	return o.Journal.String() + "/" + o.Log + "/" + segment.FormatSeq(o.First) + "-" + hex.EncodeToString(o.Digest[:]) + ".log" + o.Codec.Ext
}

// parseKey accepts only what [Object.Key] would write, since a prefix may hold other things too.
func parseKey(key string, size int64) (o Object, ok bool) {
	journal, rest, _ := strings.Cut(key, "/")
	log, name, _ := strings.Cut(rest, "/")
	name, ext, _ := strings.Cut(name, ".log")
	first, sum, _ := strings.Cut(name, "-")
	o = Object{Log: unique.Make(log).Value(), Codec: codecOf(ext), Stored: size}
	o.First, ok = segment.ParseSeq(first, "", "")
	id, _ := hex.DecodeString(journal)
	copy(o.Journal[:], id)
	bytes, _ := hex.DecodeString(sum)
	copy(o.Digest[:], bytes)
	return o, ok && o.Codec != nil && o.Key() == key
}

// inNewerCodec reports whether a key would be an object's, but for a codec that this build
// has not. To pass over such a key could give a short history as whole.
func inNewerCodec(key string) bool {
	stem, ext, _ := strings.Cut(key, ".log.")
	return ext != "" && len(ext) <= 4 && strings.Trim(ext, "abcdefghijklmnopqrstuvwxyz0123456789") == "" &&
		codecOf("."+ext) == nil && IsKey(stem+".log"+codec.All[0].Ext)
}

func codecOf(ext string) *codec.Codec {
	for _, c := range codec.All {
		if c.Ext == ext {
			return c
		}
	}
	return nil
}

// IsKey reports whether the File of a [segment.DamageError] is an object's.
func IsKey(file string) bool {
	_, ok := parseKey(file, 0)
	return ok
}

func keyPrefix(log segment.Identity) string { return log.Journal.String() + "/" + log.Name + "/" }

// NewObject names the object that would hold the bytes of an archive.
func NewObject(ctx context.Context, log segment.Identity, first uint64, c *codec.Codec, archive io.ReaderAt) (_ Object, err error) {
	o := Object{Journal: log.Journal, Log: log.Name, First: first, Codec: c}
	hash := sha256.New()
	for n := int64(rangeBytes); n == rangeBytes && err == nil; o.Stored += n {
		n, err = io.Copy(cores.Yielding(hash), io.NewSectionReader(archive, o.Stored, rangeBytes))
		err = cmp.Or(err, ctx.Err())
	}
	o.Digest = Digest(hash.Sum(nil))
	return o, err
}

// Upload writes an object, and succeeds only once it has read the same bytes back.
func (c *Client) Upload(ctx context.Context, o Object, archive io.ReaderAt) error {
	if err := c.put(ctx, o.Key(), archive, o.Stored); err != nil {
		return err
	}
	same, err := c.Holds(ctx, o)
	if err == nil && !same {
		return c.at.failure("read back "+o.Key(), errNotKept)
	}
	return err
}

// Exists reads one byte of an object, to find out whether the bucket has it.
func (c *Client) Exists(ctx context.Context, o Object) (bool, error) {
	probe := func(stored string) func() error {
		return func() error { _, err := c.getPiece(ctx, stored, 0, 1); return err }
	}
	err := c.inEitherForm(ctx, o.Key(), probe(o.Key()), probe(encryptedKey(o.Key())))
	if errors.Is(err, ErrNoObject) {
		return false, nil
	}
	return err == nil, err
}

// Holds reads an object through, and reports whether it has the size and the digest that
// it should.
func (c *Client) Holds(ctx context.Context, o Object) (bool, error) {
	hash := sha256.New()
	n, err := c.get(ctx, o.Key(), o.Stored, true, func(b []byte) { hash.Write(b) })
	if errors.Is(err, ErrNoObject) || segment.IsDamage(err) {
		return false, nil
	}
	return err == nil && n == o.Stored && Digest(hash.Sum(nil)) == o.Digest, err
}

// ObjectsAt lists the objects of a log that begin at the seq first. After a failure it returns
// those that it had found.
func (c *Client) ObjectsAt(ctx context.Context, log segment.Identity, first uint64) (objects []Object, _ error) {
	_, err := c.list(ctx, keyPrefix(log)+segment.FormatSeq(first), func(o Object) { objects = append(objects, o) })
	return objects, err
}

// Holdings returns the bytes of the archives that each journal has in the bucket.
func (c *Client) Holdings(ctx context.Context) (map[segment.ID]int64, error) {
	stored := map[segment.ID]int64{}
	_, err := c.list(ctx, "", func(o Object) { stored[o.Journal] += o.Stored })
	return stored, err
}
