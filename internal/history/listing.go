package history

import (
	"iter"
	"slices"

	"github.com/daybook/daybook/internal/remote"
)

// listAhead is how many remote segments an iterator lists at a time.
const listAhead = 256

// A listing goes through a log's segments in every place, oldest first. The remote ones
// may be millions, so it reads them as it goes. It must be closed.
type listing struct {
	local   []Segment
	catalog *remote.CatalogReader
	// coming is the catalog's entry at index, unless that is its count.
	coming remote.Entry
	index  int
}

// listWith adds the catalog to a list of the local segments, from the entry that would
// hold seq on. That list must be the older, since segments move from it to the catalog.
func (l *Lister) listWith(local []Segment, seq uint64) (*listing, error) {
	c, err := l.source.OpenCatalog()
	if err != nil {
		return nil, err
	}
	ls := &listing{local: local, catalog: c}
	ls.skipTo(c.Search(seq))
	return ls, nil
}

func (ls *listing) skipTo(index int) { ls.coming, ls.index = ls.catalog.Next(index) }

// remoteOnly reports whether the next segment is coming, and has no other copy.
func (ls *listing) remoteOnly() bool {
	return ls.index < ls.catalog.Count() && (len(ls.local) == 0 || ls.coming.First < ls.local[0].First)
}

// next returns false at the end, or where catalog.Err() is set.
func (ls *listing) next() (s Segment, ok bool) {
	switch {
	case ls.catalog.Err() != nil:
		return s, false
	case ls.remoteOnly():
		s.First = ls.coming.First
	case len(ls.local) == 0:
		return s, false
	default:
		s, ls.local = ls.local[0], ls.local[1:]
	}
	if ls.index < ls.catalog.Count() && ls.coming.First == s.First {
		s.Copies = append(slices.Clip(s.Files()), ObjectCopy(ls.coming))
		ls.skipTo(ls.index + 1)
	}
	return s, true
}

// everywhere yields the segments of a local list and those of the catalog.
func (l *Lister) everywhere(local []Segment) iter.Seq2[Segment, error] {
	return func(yield func(Segment, error) bool) {
		ls, err := l.listWith(local, 0)
		if err != nil {
			yield(Segment{}, err)
			return
		}
		defer ls.catalog.Close()
		for s, ok := ls.next(); ok; s, ok = ls.next() {
			if !yield(s, nil) {
				return
			}
		}
		if ls.catalog.Err() != nil {
			yield(Segment{}, ls.catalog.Err())
		}
	}
}

// Widen adds to a list of local segments the remote one that would hold seq, and up to ahead more.
func (l *Lister) Widen(local []Segment, seq uint64, ahead int) ([]Segment, error) {
	ls, err := l.listWith(local, seq)
	if err != nil {
		return nil, err
	}
	defer ls.catalog.Close()
	var list []Segment
	for stop := ls.index + min(ahead, ls.catalog.Count()-ls.index-1) + 1; ls.index < stop; {
		s, ok := ls.next()
		if !ok {
			break
		}
		list = append(list, s)
	}
	if list == nil {
		return local, ls.catalog.Err()
	}
	return append(list, ls.local...), ls.catalog.Err()
}

// remoteWithin reports whether the catalog has a segment that begins between two seqs.
func (l *Lister) remoteWithin(after, before uint64) bool {
	list, _ := l.Widen(nil, before-1, 0) // reading meets the error again
	return len(list) > 0 && list[0].First > after && list[0].First < before
}

// AddObjects returns a list of local segments, with each one's copy in the bucket added. It
// skips over the segments that are only in the bucket, without reading their entries.
func (l *Lister) AddObjects(local []Segment) (list []Segment, _ error) {
	if len(local) == 0 {
		return nil, nil
	}
	ls, err := l.listWith(local, 0)
	if err != nil {
		return nil, err
	}
	defer ls.catalog.Close()
	for len(ls.local) > 0 {
		if ls.remoteOnly() {
			ls.skipTo(max(ls.index+1, ls.catalog.Search(ls.local[0].First)))
			continue
		}
		s, ok := ls.next()
		if !ok {
			break
		}
		list = append(list, s)
	}
	return list, ls.catalog.Err()
}
