package exchange

import "slices"

// A ref is the place of an item in a [slab]. Zero means none.
type ref uint32

// A slab keeps items in a list and reuses their places. Items point to each other by ref, so a page
// of them can be copied as it is, and gives the garbage collector nothing to scan. A book that has
// reached its size allocates only the copies that follow a snapshot.
//
// Item 0 stays zero, so that reading through a zero ref needs no branch.
type slab[T any] struct {
	pagedList[ref, T]
	free []ref
}

func newSlab[T any]() (s slab[T]) {
	var none T
	s.push(none)
	return s
}

func (s *slab[T]) clone() slab[T] { return slab[T]{s.pagedList.clone(), slices.Clone(s.free)} }

func (s *slab[T]) put(item T) ref {
	if last := len(s.free) - 1; last >= 0 {
		r := s.free[last]
		s.free = s.free[:last]
		*s.at(r) = item
		return r
	}
	s.push(item)
	return s.len - 1
}

func (s *slab[T]) drop(r ref) { s.free = append(s.free, r) }
