package replica

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/segment"
)

// A manifest is all that a journal has in its bucket apart from the tail. It never changes: a
// later entry names a later one.
type manifest struct {
	Machine   string             `json:"machine"`
	Created   time.Time          `json:"created"`
	Ancestors []journal.Ancestor `json:"ancestors,omitempty"`
	// Began is when the journal was first written to this location.
	Began time.Time `json:"began,omitzero"`
	// Lineage is the bytes of the folder's lineage file, if it has one.
	Lineage []byte `json:"lineage,omitempty"`
	// Recipients is the bytes of that file, likewise. Rekeyed says that every object is encrypted to just those.
	Recipients []byte `json:"recipients,omitempty"`
	Rekeyed    bool   `json:"rekeyed,omitempty"`

	// Start is zero unless history has been pruned.
	Start savedStart `json:"start,omitzero"`
	// TailFrom is where the tail takes over from the archives, and FirstSlot the first slot that
	// may have records from there on.
	TailFrom  position `json:"tail_from"`
	FirstSlot uint64   `json:"first_slot"`
	// Catalogs lists the archives before TailFrom. It is empty while they are still being uploaded.
	Catalogs [2][]page `json:"catalogs"`

	Snapshot      []page    `json:"snapshot,omitempty"`
	SnapshotInput uint64    `json:"snapshot_input,omitempty"`
	SnapshotTime  time.Time `json:"snapshot_time,omitzero"`
}

var origin = position{inputs: {Next: 0}, events: {Next: 1}}

// whole reports whether the bucket has all the history before the tail.
func (m *manifest) whole() bool {
	floor := m.floor()
	return (m.TailFrom[inputs] == floor[inputs] || m.Catalogs[inputs] != nil) && (m.TailFrom[events] == floor[events] || m.Catalogs[events] != nil)
}

// disowns reports whether an entry is an ancestor's, from after the fork. Without conditional writes,
// the late write of a replaced writer can put one in the place of a claim.
func (m *manifest) disowns(e *entry) bool {
	return slices.ContainsFunc(m.Ancestors, func(a journal.Ancestor) bool { return a.Journal == e.Journal && e.To[inputs].Next > a.Input+1 })
}

func (m *manifest) pages() []page {
	return slices.Concat(m.Catalogs[inputs], m.Catalogs[events], m.Snapshot)
}

// A page is an object that holds a manifest, or a piece of a file that a manifest lists. Its name is
// CLAIM-SERIAL-DIGEST. No name is ever used twice, so a delete that arrives late does no harm.
type page struct {
	Name string `json:"name"`
	Size int64  `json:"size"`
}

func (p page) digest() string { return p.Name[strings.LastIndexByte(p.Name, '-')+1:] }

func digestOf(r io.Reader) (string, error) {
	hash := sha256.New()
	_, err := io.Copy(hash, r)
	return hex.EncodeToString(hash.Sum(nil)[:16]), err
}

// readPage copies a page to out, and then says whether those were the right bytes.
func (s shelf) readPage(ctx context.Context, p page, out io.Writer) error {
	return s.readChecked(ctx, s.pageKey(p.Name), p.Size, p.digest(), out)
}

func (s shelf) readChecked(ctx context.Context, key string, size int64, digest string, out io.Writer) error {
	var errWrite error
	hash := sha256.New()
	_, err := s.client.Read(ctx, key, size, func(b []byte) {
		hash.Write(b)
		if errWrite == nil {
			_, errWrite = out.Write(b)
		}
	})
	switch {
	case errors.Is(err, remote.ErrNoObject):
		return missing(key)
	case err == nil && hex.EncodeToString(hash.Sum(nil)[:16]) != digest:
		return &segment.DamageError{File: key, Reason: "the object's bytes do not have the hash that is in its key"}
	}
	return cmp.Or(err, errWrite)
}

// writePage succeeds only once it has read the same bytes back.
func (s shelf) writePage(ctx context.Context, p page, body io.ReaderAt) error {
	if err := s.client.Write(ctx, s.pageKey(p.Name), body, p.Size); err != nil {
		return err
	}
	err := s.readPage(ctx, p, io.Discard)
	if segment.IsDamage(err) {
		return s.client.Failure("read back "+s.pageKey(p.Name), errNotKept)
	}
	return err
}

func (s shelf) readManifest(ctx context.Context, p page) (*manifest, error) {
	var text bytes.Buffer
	if err := s.readPage(ctx, p, &text); err != nil {
		return nil, err
	}
	m := new(manifest)
	if err := json.Unmarshal(text.Bytes(), m); err != nil {
		return nil, &segment.DamageError{File: s.pageKey(p.Name), Reason: "the object is not a manifest: " + err.Error()}
	}
	return m, nil
}
