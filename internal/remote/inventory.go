package remote

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/daybook/daybook/internal/segment"
)

// An Inventory is what a bucket holds of a log. A catalog can be made from it.
type Inventory struct {
	// Strays are sound objects of another history under the same id, oldest First: they
	// contradict the local segments or each other, or go further than the log.
	Strays []*segment.DamageError
	// Unreadable are the damaged objects for which there is no other copy.
	Unreadable []*segment.DamageError
	// Found counts the segments that neither the disk nor the old catalog has.
	Found int
	// Lacks is the key of an object that the old catalog relies on and the bucket has not.
	Lacks string
	// Held counts the log's segments that the bucket has.
	Held int
	// Whole says that the bucket's segments and the local ones together leave no gap.
	Whole bool
	// StraysEnd is the seq after the last record of any stray.
	StraysEnd uint64

	// Entries is the catalog that the inventory gives, in order of seq.
	Entries []Entry

	id    segment.Identity
	floor uint64
}

// Local is what the disk holds of a log.
type Local struct {
	// Segments lists those whose header can be read, oldest first.
	Segments []LocalSegment
	// LiveEnd is where the log's last, unsealed segment begins, or MaxUint64 if there is none.
	LiveEnd uint64
	// Floor is where the log's first segment begins. Any object before it has been pruned.
	Floor uint64
}

// A LocalSegment is the two ends of a segment on the disk.
type LocalSegment struct {
	Header segment.Header
	// End is zero if it cannot be known without reading the segment through.
	End segment.Position
}

// An Inspector reads what is inside objects, which this package cannot do. Both methods report
// a bad object as a [*segment.DamageError], and may be called from many goroutines.
type Inspector interface {
	// Describe reads an object's header and index.
	Describe(ctx context.Context, o Object) (Entry, error)
	// Verify reads an object through.
	Verify(ctx context.Context, e Entry) error
}

// TakeInventory lists the log's objects, reads the index of those that the catalog does not
// know, and picks the ones that make one history with the local segments.
func TakeInventory(ctx context.Context, client *Client, l segment.Identity, disk Local, c *CatalogReader, inspector Inspector) (*Inventory, error) {
	g := lineage{limit: disk.LiveEnd, known: map[span]bool{}, offered: map[span]bool{}}
	for _, s := range disk.Segments {
		g.local = append(g.local, spanOf(s.Header.First, s.Header.CRC, s.End))
	}
	old := map[uint64]Entry{}
	for e := range c.From(0) {
		old[e.First], g.known[e.span()], g.offered[e.span()] = e, true, true
		if e.First >= g.limit {
			g.limit = math.MaxUint64 // the live files are older than the catalog
		}
	}
	if c.err != nil {
		return nil, c.err
	}

	listed, err := listObjects(ctx, client, l, old)
	if err != nil {
		return nil, err
	}
	listed = slices.DeleteFunc(listed, func(e Entry) bool { return e.First < disk.Floor })
	unreadable, err := readIndexes(ctx, inspector, listed)
	if err != nil {
		return nil, err
	}
	objects := map[span][]Entry{}
	for _, e := range listed {
		if s := e.span(); e.End.Next != 0 {
			objects[s], g.offered[s] = append(objects[s], e), true
		}
	}

	inv, have := &Inventory{id: l, floor: disk.Floor}, slices.Clone(g.local)
	local := map[uint64]bool{}
	for _, s := range g.local {
		local[s.from.seq] = true
		delete(unreadable, s.from.seq)
	}
	for _, first := range slices.Sorted(maps.Keys(old)) {
		if e := old[first]; !local[first] && len(objects[e.span()]) == 0 {
			inv.Lacks = cmp.Or(inv.Lacks, e.Key())
		}
	}
	for _, s := range g.trace() {
		first := s.from.seq
		e := old[first]
		if len(objects[s]) == 0 {
			if !local[first] {
				inv.Entries = append(inv.Entries, e) // so that readers say what is missing
			}
			continue
		}
		if e, err = pick(ctx, inspector, objects[s], e); err != nil {
			return nil, err
		}
		if !g.known[s] && !local[first] {
			inv.Found++
		}
		inv.Held, inv.Entries, have = inv.Held+1, append(inv.Entries, e), append(have, s)
		delete(objects, s)
		delete(unreadable, first)
	}
	for _, s := range slices.SortedFunc(maps.Keys(objects), compareSpans) {
		inv.StraysEnd = max(inv.StraysEnd, s.to.seq)
		inv.Strays = append(inv.Strays, &segment.DamageError{File: objects[s][0].Key(), Seq: s.from.seq,
			Reason: "the object is of another history: a second copy of the journal has uploaded to the same prefix"})
	}
	for _, first := range slices.Sorted(maps.Keys(unreadable)) {
		inv.Unreadable = append(inv.Unreadable, unreadable[first])
	}
	inv.Whole = unbroken(have, disk.Floor)
	return inv, nil
}

// listObjects returns an entry for each of the log's objects. Those that are not among the
// old ones have only their object.
func listObjects(ctx context.Context, client *Client, l segment.Identity, old map[uint64]Entry) (listed []Entry, _ error) {
	newer, err := client.list(ctx, keyPrefix(l), func(o Object) {
		if e := old[o.First]; e.Object == o {
			listed = append(listed, e)
		} else if o.Journal == l.Journal && o.Log == l.Name {
			listed = append(listed, Entry{Object: o})
		}
	})
	if err == nil && newer != "" {
		err = fmt.Errorf("%s at %s is in a codec that is newer than this build reads: upgrade Daybook", newer, client.at)
	}
	slices.SortFunc(listed, func(a, b Entry) int { return bytes.Compare(a.Digest[:], b.Digest[:]) })
	return listed, err
}

// readIndexes fills in the entries that have only their object, several at a time. It
// leaves those that are damaged as they are.
func readIndexes(ctx context.Context, inspector Inspector, entries []Entry) (map[uint64]*segment.DamageError, error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	damaged := map[uint64]*segment.DamageError{}
	var (
		mu      sync.Mutex
		taken   atomic.Int64
		workers sync.WaitGroup
	)
	for range aheadRanges {
		workers.Go(func() {
			for i := taken.Add(1) - 1; i < int64(len(entries)) && ctx.Err() == nil; i = taken.Add(1) - 1 {
				if entries[i].End.Next != 0 {
					continue
				}
				e, err := inspector.Describe(ctx, entries[i].Object)
				if damage, ok := errors.AsType[*segment.DamageError](err); ok {
					mu.Lock()
					damaged[entries[i].First] = damage
					mu.Unlock()
				} else if err != nil {
					fail(err)
				} else {
					entries[i] = e
				}
			}
		})
	}
	workers.Wait()
	return damaged, context.Cause(ctx)
}

// pick chooses among objects with the same records: the catalog's, or else a sound one.
func pick(ctx context.Context, inspector Inspector, fit []Entry, old Entry) (Entry, error) {
	if i := slices.Index(fit, old); i >= 0 {
		fit[0], fit[i] = fit[i], fit[0]
	}
	for _, e := range fit[:len(fit)-1] {
		if err := inspector.Verify(ctx, e); !segment.IsDamage(err) {
			return e, err
		}
	}
	return fit[len(fit)-1], nil
}

// Reach is for a log with no local segment. It returns the seq after the last object, and the flaw
// with the lowest seq: a gap, an unreadable object, or one of strays.
func (inv *Inventory) Reach(strays []*segment.DamageError) (next uint64, flaw *segment.DamageError) {
	l, next := inv.id, inv.floor
	flaws := slices.Concat(strays, inv.Unreadable)
	for _, e := range inv.Entries {
		if e.First != next {
			flaws = append(flaws, &segment.DamageError{File: keyPrefix(l), Seq: next,
				Reason: fmt.Sprintf("no object holds seqs %d to %d", next, e.First-1)})
		}
		next = e.End.Next
	}
	if len(flaws) > 0 {
		flaw = slices.MinFunc(flaws, func(a, b *segment.DamageError) int { return cmp.Compare(a.Seq, b.Seq) })
	}
	return next, flaw
}

// Before returns the entries that begin before the seq end.
func (inv *Inventory) Before(end uint64) []Entry {
	n, _ := slices.BinarySearchFunc(inv.Entries, end, func(e Entry, seq uint64) int { return cmp.Compare(e.First, seq) })
	return inv.Entries[:n]
}

// Ends returns the entries of a log's first object and of its last readable one, and the seq
// after them. It is much cheaper than an inventory, since it reads no other index.
func Ends(ctx context.Context, client *Client, log segment.Identity, inspector Inspector) (entries []Entry, end uint64, _ error) {
	var listed []Object
	if _, err := client.list(ctx, keyPrefix(log), func(o Object) { listed = append(listed, o) }); err != nil {
		return nil, 0, err
	}
	slices.SortFunc(listed, func(a, b Object) int { return cmp.Compare(a.First, b.First) })
	for i, o := range slices.Backward(listed) {
		if i > 0 && end > 0 {
			continue
		}
		if e, err := inspector.Describe(ctx, o); err == nil {
			end, entries = max(end, e.End.Next), append([]Entry{e}, entries...)
		} else if !segment.IsDamage(err) {
			return nil, 0, err
		}
	}
	return (&Inventory{Entries: entries}).Before(end), end, nil
}

// SameRecords reports whether two entries hold the same records, which their two ends prove.
func (e Entry) SameRecords(other Entry) bool { return e.span() == other.span() }
