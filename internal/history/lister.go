package history

import (
	"context"
	"errors"
	"io/fs"
	"math"
	"slices"

	"github.com/daybook/daybook/internal/codec"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/wal"
)

// A Lister finds the segments of a log, among the files and in the catalog. Segments move from
// one place to the next while it looks, so any copy that it names may be gone when it is opened.
type Lister struct {
	segment.Identity
	source  Source
	cache   Cache
	limit   Limit
	witness Witness
}

// List returns the segments that have a file, oldest first, and refreshes the cache.
func (l *Lister) List() ([]Segment, error) {
	list, err := l.source.List()
	if err == nil {
		l.cache.keepListing(list)
	}
	return list, err
}

// ListLive returns the segments that have a live copy, with only that copy. The result is never
// out of date, and must not be changed.
func (l *Lister) ListLive() ([]Segment, error) { return l.cache.listLive(l.source) }

// ListBorn is List without a last file that is [wal.Unborn]. If no live segment is left, it adds
// the catalog's last. It is empty only if nothing proves that the log has a record.
func (l *Lister) ListBorn(ctx context.Context) ([]Segment, error) {
	var proof wal.Proof
	for looked := false; ; looked = true {
		list, err := l.List()
		if err == nil && len(list) > 0 {
			var last wal.Stage
			last, err = l.Stage(list[len(list)-1])
			if last == wal.Unborn {
				list = list[:len(list)-1]
			}
		}
		if n := len(list); err == nil && (n == 0 || list[n-1].Copies[0].Place() != Live) {
			list, err = l.Widen(list, math.MaxUint64, 0) // the end is lost, and the bucket may have more
		}
		if err != nil || len(list) > 0 {
			return list, err
		}
		if looked {
			floor, _ := l.Floor() // the listing has read it too
			return nil, &segment.DamageError{File: fileOf(l.Identity, Copy{First: floor.Next}), Seq: floor.Next,
				Reason: "the segment is missing or empty, but " + proof.String()}
		}
		if proof, err = l.Proof(ctx); err != nil || proof.Next <= l.Origin {
			return nil, err
		}
	}
}

// listNear is List followed by Widen.
func (l *Lister) listNear(seq uint64, ahead int) ([]Segment, error) {
	local, err := l.List()
	if err != nil {
		return nil, err
	}
	return l.Widen(local, seq, ahead)
}

// LookUp lists again for one segment. It has no copies if it does not exist.
func (l *Lister) LookUp(first uint64) (Segment, error) {
	list, err := l.listNear(first, 0)
	if i := Locate(list, first); i >= 0 && list[i].First == first {
		return list[i], nil
	}
	return Segment{First: first}, err
}

// NextLiveEnd returns the lowest seq above after at which a live segment ends and another
// follows, or 0 if there is none.
func (l *Lister) NextLiveEnd(after uint64) (uint64, error) {
	live, err := l.ListLive()
	if i := max(Locate(live, after+1)+1, 1); i < len(live) {
		return live[i].First - 1, nil
	}
	return 0, err
}

func (l *Lister) exists(c Copy) bool {
	f, err := l.source.Open(c)
	if err == nil {
		f.Close()
	}
	return err == nil
}

// probe looks by name for the nearest local copy of the segment that begins at first.
func (l *Lister) probe(first uint64) (_ Copy, found bool) {
	c := Copy{First: first}
	for _, next := range codec.All {
		if l.exists(c) {
			return c, true
		}
		c.Codec = next
	}
	return c, l.exists(c)
}

// Probe looks by name for every local copy of the segment that begins at first, nearest first.
func (l *Lister) Probe(first uint64) []Copy {
	copies := []Copy{{First: first}}
	for _, c := range codec.All {
		copies = append(copies, Copy{First: first, Codec: c})
	}
	return slices.DeleteFunc(copies, func(c Copy) bool { return !l.exists(c) })
}

// Stage says how far the writing of a segment has come.
func (l *Lister) Stage(s Segment) (wal.Stage, error) {
	c := s.Copies[0]
	if c.Place() != Live || len(s.Copies) > 1 {
		return wal.Begun, nil
	}
	file, err := l.source.Open(c)
	if errors.Is(err, fs.ErrNotExist) {
		// It has been archived, or else recovery has removed it as unborn.
		s, err = l.LookUp(s.First)
		if len(s.Copies) > 0 {
			return wal.Begun, nil
		}
		return wal.Unborn, err
	}
	if err != nil {
		return 0, err
	}
	defer file.Close()
	return wal.StageOf(file)
}
