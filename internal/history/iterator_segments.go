package history

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"iter"

	"github.com/daybook/daybook/internal/remote"
)

// This file moves an iterator from one segment to the next, while files come and go beside it.

// moveOn leaves a sealed segment for the one that begins at next.
func (it *Iterator) moveOn(next uint64) (err error) {
	if it.log.Limit.endsAtSeal(next) {
		return io.EOF
	}
	i := Locate(it.list, it.first) + 1
	if i == len(it.list) || it.list[i].First > next {
		if list := listedNear(it.log, next); len(list) > 0 && list[0].First == next {
			it.list, it.hinted, i = list, true, 0
		}
	}
	if i == len(it.list) || it.list[i].First != next {
		if it.list, err = it.log.Segments.listNear(it.first, listAhead); err != nil {
			return err
		}
		it.hinted = false
		i = Locate(it.list, it.first) + 1
	}
	switch {
	case i == len(it.list) || it.list[i].First > next:
		return it.log.Segments.gap(it.list, next)
	case it.list[i].First < next:
		return it.log.Segments.overlap(it.list[i].Copies[0], next)
	}
	it.noteDisplacement()
	it.leave()
	it.first = next
	return nil
}

// open opens the segment that the iterator is in, or at first the one that holds
// it.next. If the file has moved since it was listed, it looks again.
func (it *Iterator) open(nth int) error {
	var vanished *Copy
	for {
		s, err := it.find()
		if err != nil {
			return err
		}
		c := s.Copies[min(nth, len(s.Copies)-1)]
		r, err := it.openCopy(c)
		if errors.Is(err, fs.ErrNotExist) && (vanished == nil || *vanished != c) {
			vanished, it.list = &c, nil
			continue
		}
		if err != nil {
			return err
		}
		if it.hinted && !it.agreesWithList(r) {
			r.Close()
			it.distrustList()
			continue
		}
		it.reader = r
		r.seek(it.next)
		return it.log.Limit.prepare(r)
	}
}

// agreesWithList reports whether r's segment ends where the next in the list begins.
func (it *Iterator) agreesWithList(r *Reader) bool {
	end, sealed, err := r.End()
	following := it.list[Locate(it.list, r.Copy.First)+1:]
	switch {
	case err != nil:
		return false
	case !sealed:
		return len(following) == 0 || r.Archive != nil // which plain gzip made
	case len(following) == 0:
		return it.chained // moveOn finds the next
	}
	return following[0].First == end.Next || it.chained && following[0].First > end.Next
}

func (it *Iterator) openCopy(c Copy) (*Reader, error) {
	if it.fetcher == nil && (it.scan || c.Place() == Remote) {
		it.fetcher = remote.NewFetcher(it.ctx, it.log.Source, it.scan)
	}
	if it.fetcher != nil {
		it.fetcher.Steer(objectsOf(it.list[Locate(it.list, c.First):]))
	}
	if c.Place() != Remote {
		return OpenFile(it.log, c)
	}
	return checked(NewReader(it.log, c, it.fetcher.Open(c.Entry().Object)))
}

// objectsOf describes some segments for [remote.Fetcher.Steer].
func objectsOf(list []Segment) iter.Seq[remote.Object] {
	return func(yield func(remote.Object) bool) {
		for _, s := range list {
			o := remote.Object{First: s.First}
			if nearest := s.Copies[0]; nearest.Place() == Remote {
				o = nearest.Entry().Object
			}
			if !yield(o) {
				return
			}
		}
	}
}

// useCachedList places the iterator at the first segment of a list from the cache, if it may.
func (it *Iterator) useCachedList() bool {
	seq, doubted := it.next, it.doubted
	if it.placed {
		seq = it.first
	}
	it.hinted, it.doubted = false, false
	if doubted {
		return false
	}
	list := listedNear(it.log, seq)
	if len(list) == 0 || it.placed && list[0].First != seq {
		return false
	}
	it.list, it.hinted, it.first, it.placed = list, true, list[0].First, true
	return true
}

func (it *Iterator) find() (_ Segment, err error) {
	if (it.list == nil || !it.placed) && it.useCachedList() {
		return it.list[0], nil
	}
	if it.placed {
		if it.list == nil {
			if it.list, err = it.log.Segments.listNear(it.first, listAhead); err != nil {
				return Segment{}, err
			}
		}
		i := Locate(it.list, it.first)
		if i < 0 || it.list[i].First != it.first {
			return Segment{}, it.log.Segments.gap(it.list, it.first)
		}
		return it.list[i], nil
	}

	if it.list, err = it.log.Segments.ListBorn(it.ctx); err != nil {
		return Segment{}, err
	}
	if len(it.list) == 0 {
		return Segment{}, io.EOF
	}
	if it.list, err = it.log.Segments.Widen(it.list, it.next, listAhead); err != nil {
		return Segment{}, err
	}
	i := Locate(it.list, it.next)
	if i < 0 {
		floor, err := it.log.Segments.Floor()
		return Segment{}, cmp.Or[error](err, it.log.Segments.gap(it.list, floor.Next))
	}
	it.first, it.placed = it.list[i].First, true
	return it.list[i], nil
}
