package store

import (
	"iter"
	"slices"
)

// listAhead is how many remote segments an iterator lists at a time.
const listAhead = 256

// A listing goes through a log's segments in every place, oldest first. The remote ones
// may be millions, so it reads them as it goes. It must be closed.
type listing struct {
	local   []Segment
	catalog *catalog
	// coming is the catalog's entry at index, unless that is its count.
	coming entry
	index  int
}

// listWith adds the catalog to a list of the local segments, from the entry that would
// hold seq on. That list must be the older, since segments move from it to the catalog.
func (l *Log) listWith(local []Segment, seq uint64) (*listing, error) {
	c, err := l.openCatalog()
	if err != nil {
		return nil, err
	}
	ls := &listing{local: local, catalog: c}
	ls.skipTo(c.search(seq))
	return ls, nil
}

func (ls *listing) skipTo(index int) { ls.coming, ls.index = ls.catalog.next(index) }

// remoteOnly reports whether the next segment is coming, and has no other copy.
func (ls *listing) remoteOnly() bool {
	return ls.index < ls.catalog.count && (len(ls.local) == 0 || ls.coming.first < ls.local[0].First)
}

// next returns false at the end, or where catalog.err is set.
func (ls *listing) next() (s Segment, ok bool) {
	switch {
	case ls.catalog.err != nil:
		return s, false
	case ls.remoteOnly():
		s.First = ls.coming.first
	case len(ls.local) == 0:
		return s, false
	default:
		s, ls.local = ls.local[0], ls.local[1:]
	}
	if ls.index < ls.catalog.count && ls.coming.first == s.First {
		s.Copies = append(slices.Clip(s.local()), ls.coming.copy())
		ls.skipTo(ls.index + 1)
	}
	return s, true
}

// everywhere yields the segments of a local list and those of the catalog.
func (l *Log) everywhere(local []Segment) iter.Seq2[Segment, error] {
	return func(yield func(Segment, error) bool) {
		ls, err := l.listWith(local, 0)
		if err != nil {
			yield(Segment{}, err)
			return
		}
		defer ls.catalog.close()
		for s, ok := ls.next(); ok; s, ok = ls.next() {
			if !yield(s, nil) {
				return
			}
		}
		if ls.catalog.err != nil {
			yield(Segment{}, ls.catalog.err)
		}
	}
}

// widen adds to a local list the remote segment that would hold seq, and some after it.
func (l *Log) widen(local []Segment, seq uint64, ahead int) ([]Segment, error) {
	ls, err := l.listWith(local, seq)
	if err != nil {
		return nil, err
	}
	defer ls.catalog.close()
	var list []Segment
	for stop := ls.index + min(ahead, ls.catalog.count-ls.index-1) + 1; ls.index < stop; {
		s, ok := ls.next()
		if !ok {
			break
		}
		list = append(list, s)
	}
	if list == nil {
		return local, ls.catalog.err
	}
	return append(list, ls.local...), ls.catalog.err
}

// listNear is List and widen.
func (l *Log) listNear(seq uint64, ahead int) ([]Segment, error) {
	local, err := l.list()
	if err != nil {
		return nil, err
	}
	return l.widen(local, seq, ahead)
}

// lookUp lists again for one segment. It has no copies if it does not exist.
func (l *Log) lookUp(first uint64) (Segment, error) {
	list, err := l.listNear(first, 0)
	if i := locate(list, first); i >= 0 && list[i].First == first {
		return list[i], nil
	}
	return Segment{First: first}, err
}

// local returns the copies that are files.
func (s Segment) local() []Copy {
	if n := len(s.Copies); n > 0 && s.Copies[n-1].Place() == Remote {
		return s.Copies[:n-1]
	}
	return s.Copies
}
