package copies

import (
	"context"
	"fmt"

	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/segment"
)

// A CatalogFollower adds to a log's catalog what another member of its cluster has uploaded. It
// remembers how far it has read the other catalog. It must not run beside an [Uploader].
type CatalogFollower struct {
	edition uint64
	next    int
	// own is how many entries the log's own catalog had then.
	own int
}

// Follow takes the entries of the segments that lie before the log's newest one, whether or not the
// folder has them. If one contradicts the folder's segments, it takes none.
func (f *CatalogFollower) Follow(ctx context.Context, l history.Local, theirs *remote.CatalogReader) error {
	own, err := l.Source.OpenCatalog()
	if err != nil {
		return err
	}
	defer own.Close()
	if l.CheckCatalog(false) != nil || own.Count() < f.own || f.edition != theirs.Edition() {
		*f = CatalogFollower{edition: theirs.Edition()}
	} else if f.next >= theirs.Count() && f.next > 0 {
		return nil
	}
	fresh, next, err := fitting(ctx, l, theirs, f.next, func(e remote.Entry) (bool, error) {
		old, found := own.Find(e.First)
		if !found || old == e {
			return !found, own.Err()
		}
		// The segment was uploaded twice, perhaps because the first object was lost.
		client, err := l.Source.Client()
		if err != nil {
			return false, err
		}
		held, err := client.Holds(ctx, old.Object)
		return !held, err
	})
	if err == nil && len(fresh) > 0 {
		err = catalogOf(l).Secure()
	}
	if err == nil {
		err = catalogOf(l).Merge(fresh)
	}
	if err != nil {
		return err
	}
	merged, err := l.Source.OpenCatalog()
	if err != nil {
		return err
	}
	defer merged.Close()
	f.next, f.own = next, merged.Count()
	return nil
}

// FollowMove replaces the logs' catalogs with those of a member that has moved the journal to another
// bucket. It changes nothing, and moved is false, while those lack a segment that this folder has evicted.
func FollowMove(ctx context.Context, logs []history.Local, theirs []*remote.CatalogReader) (moved bool, _ error) {
	entries := make([][]remote.Entry, len(logs))
	for i, l := range logs {
		covered, err := coversEvicted(l, theirs[i])
		if !covered || err != nil {
			return false, err
		}
		if entries[i], _, err = fitting(ctx, l, theirs[i], 0, func(remote.Entry) (bool, error) { return true, nil }); err != nil {
			return false, err
		}
	}
	for i, l := range logs {
		if err := catalogOf(l).Replace(entries[i]); err != nil {
			return false, err
		}
	}
	return true, nil
}

func coversEvicted(l history.Local, theirs *remote.CatalogReader) (bool, error) {
	local, err := l.Source.List()
	if err != nil {
		return false, err
	}
	own, err := l.Source.OpenCatalog()
	if err != nil {
		return false, err
	}
	defer own.Close()
	for e := range own.From(0) {
		if i := history.Locate(local, e.First); i >= 0 && local[i].First == e.First {
			continue
		}
		if other, found := theirs.Find(e.First); !found || !other.SameRecords(e) {
			return false, theirs.Err()
		}
	}
	return true, own.Err()
}

// fitting returns the wanted entries from an index on, and the index of the first one that the log
// has yet to seal.
func fitting(ctx context.Context, l history.Local, theirs *remote.CatalogReader, from int, wanted func(remote.Entry) (bool, error)) (entries []remote.Entry, next int, _ error) {
	floor, err := l.Segments.Floor()
	if err != nil {
		return nil, from, err
	}
	theirs.BeginAt(floor.Next) // their folder may have yet to learn of a prune
	e, next := theirs.Next(from)
	if next == theirs.Count() {
		return nil, next, theirs.Err()
	}
	local, err := l.Source.List()
	if err != nil || len(local) == 0 {
		return nil, from, err
	}
	for ; next < theirs.Count() && e.End.Next <= local[len(local)-1].First; e, next = theirs.Next(next + 1) {
		want, err := wanted(e)
		if want && err == nil {
			entries, err = append(entries, e), checkFit(ctx, l, local, e)
		}
		if err != nil {
			return nil, from, err
		}
	}
	return entries, next, theirs.Err()
}

// checkFit compares an entry with the local segment in its place, or else with the one after it.
// Some local segment begins at the entry's end or later. A damaged one proves nothing.
func checkFit(ctx context.Context, l history.Local, local []history.Segment, e remote.Entry) error {
	i := history.Locate(local, e.First)
	fits := local[i+1].First >= e.End.Next
	if i >= 0 && local[i].First == e.First {
		crc, end, err := endsOf(ctx, l, local[i])
		if err != nil && !segment.IsDamage(err) {
			return err
		}
		fits = fits && (err != nil || crc == e.CRC && (end.Next == 0 || end.Next == e.End.Next && end.CRC == e.End.CRC))
	} else if local[i+1].First == e.End.Next {
		crc, _, err := endsOf(ctx, l, local[i+1])
		if err != nil && !segment.IsDamage(err) {
			return err
		}
		fits = err != nil || crc == e.End.CRC
	}
	if !fits {
		return fmt.Errorf("%w: %s holds other records than the %s log in %s, so it is not added to the catalog", remote.ErrBucket, e.Key(), l.Name, l.Folder.Dir)
	}
	return ctx.Err()
}

// endsOf returns the running checksum before a segment, and its end, which is zero if it has no seal.
func endsOf(ctx context.Context, l history.Local, s history.Segment) (before uint32, _ segment.Position, _ error) {
	r, err := history.OpenNearest(ctx, l.Log, &s)
	if err != nil {
		return 0, segment.Position{}, err
	}
	defer r.Close()
	end, sealed, err := r.End()
	if !sealed {
		end = segment.Position{}
	}
	return r.Header.CRC, end, err
}
