package replica

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/segment"
)

const (
	// indexPrefix has one small object for each journal, so that finding them takes one request.
	indexPrefix = "journals/"
	// unknownSize stands for the size of an entry that has not been listed.
	unknownSize = 1 << 40
	// parallel is how many requests are under way when there are many to make.
	parallel = 16
	// A reader starts again this often when the writer has deleted what it was about to read.
	races = 5
)

var errNotKept = errors.New("the upload was acknowledged, and the object is missing or has other bytes")

func missing(key string) error {
	return &segment.DamageError{File: key, Reason: "the bucket has no such object"}
}

// A shelf is the tail and the pages of one journal in a bucket.
type shelf struct {
	client *remote.Client
	// family is the id in the journal's files, which no fork changes.
	family segment.ID
}

func (s shelf) url() string                { return s.client.Location().URL }
func (s shelf) tailPrefix() string         { return s.family.String() + "/tail/" }
func (s shelf) slotKey(slot uint64) string { return s.tailPrefix() + segment.FormatSeq(slot) }
func (s shelf) pageKey(name string) string { return s.family.String() + "/state/" + name }

// A slot is an object of the tail, as a listing shows it. Slots are numbered from 1.
type slot struct {
	number uint64
	size   int64
}

// A listing is the slots that are taken, in order.
type listing []slot

func (s shelf) list(ctx context.Context) (l listing, _ error) {
	err := s.client.Keys(ctx, s.tailPrefix(), func(key string, size int64) {
		if n, ok := segment.ParseSeq(key, s.tailPrefix(), ""); ok {
			l = append(l, slot{n, size})
		}
	})
	slices.SortFunc(l, func(a, b slot) int { return cmp.Compare(a.number, b.number) })
	return slices.CompactFunc(l, func(a, b slot) bool { return a.number == b.number }), err
}

// last returns the highest slot, or 0.
func (l listing) last() uint64 {
	if len(l) == 0 {
		return 0
	}
	return l[len(l)-1].number
}

// entries leaves out the claims.
func (l listing) entries() listing {
	return slices.DeleteFunc(slices.Clone(l), func(s slot) bool { return s.size == claimSize })
}

// from leaves out the slots before first.
func (l listing) from(first uint64) listing {
	i, _ := slices.BinarySearchFunc(l, first, func(s slot, n uint64) int { return cmp.Compare(s.number, n) })
	return l[i:]
}

// readSlot gives [remote.ErrNoObject] if the slot is empty.
func (s shelf) readSlot(ctx context.Context, at slot) ([]byte, error) {
	var object bytes.Buffer
	object.Grow(int(at.size % unknownSize))
	_, err := s.client.Read(ctx, s.slotKey(at.number), at.size, func(b []byte) { object.Write(b) })
	return object.Bytes(), err
}

func (s shelf) readEntry(ctx context.Context, at slot) (*entry, error) {
	object, err := s.readSlot(ctx, at)
	if errors.Is(err, remote.ErrNoObject) {
		return nil, missing(s.slotKey(at.number))
	} else if err != nil {
		return nil, err
	}
	return s.decode(at.number, object)
}

func (s shelf) decode(number uint64, object []byte) (*entry, error) {
	e, err := decodeEntry(object)
	if err == nil && e.Slot != number {
		err = &segment.Fault{Reason: fmt.Sprintf("the entry belongs in slot %d", e.Slot)}
	}
	if err != nil {
		return nil, segment.Blame(s.slotKey(number), 0, err)
	}
	return e, nil
}

// A view is a journal's tail at one moment.
type view struct {
	slots listing
	// head is the newest entry, and manifest the one that it names. Both are nil if there is no entry.
	head     *entry
	manifest *manifest
}

// look reads the newest entry and its manifest. Beside a writer, either may be deleted before it is
// read, so damage counts only if it is still there on a second look.
func (s shelf) look(ctx context.Context) (v view, err error) {
	for range races {
		before := v.slots.last()
		if v.slots, err = s.list(ctx); err != nil {
			return view{}, err
		}
		entries := v.slots.entries()
		if len(entries) == 0 {
			return view{slots: v.slots}, nil
		}
		v.manifest = nil
		if v.head, err = s.readEntry(ctx, entries[len(entries)-1]); err == nil {
			v.manifest, err = s.readManifest(ctx, v.head.Manifest)
		}
		if !segment.IsDamage(err) || v.slots.last() == before {
			break
		}
	}
	return v, err
}

// each calls do for 0 to n-1, several at a time, and returns the first error.
func each(n int, do func(i int) error) error {
	errs, room := make([]error, n), make(chan struct{}, parallel)
	var calls sync.WaitGroup
	for i := range n {
		room <- struct{}{}
		calls.Go(func() {
			errs[i] = do(i)
			<-room
		})
	}
	calls.Wait()
	return cmp.Or(errs...)
}
