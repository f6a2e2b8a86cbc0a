package exchange

import "slices"

// A ref is the place of an item in a [slab]. Zero means none.
type ref uint32

// A slab keeps items in one slice and reuses their places. Items point to each
// other by ref, so a book allocates nothing once it has reached its size, gives
// the garbage collector nothing to scan, and is frozen by copying the slice.
type slab[T any] struct {
	// items[0] stays zero, so that reading through a zero ref needs no branch.
	items []T
	free  []ref
}

func newSlab[T any]() slab[T] { return slab[T]{items: make([]T, 1)} }

func (s *slab[T]) clone() slab[T] {
	return slab[T]{items: slices.Clone(s.items), free: slices.Clone(s.free)}
}

// at returns a pointer that is valid until the next put.
func (s *slab[T]) at(r ref) *T { return &s.items[r] }

func (s *slab[T]) put(item T) ref {
	if last := len(s.free) - 1; last >= 0 {
		r := s.free[last]
		s.free = s.free[:last]
		s.items[r] = item
		return r
	}
	if len(s.items) == cap(s.items) {
		// append would grow by a quarter, and so copy each item four times as often.
		s.items = append(make([]T, 0, 2*len(s.items)), s.items...)
	}
	s.items = append(s.items, item)
	return ref(len(s.items) - 1)
}

func (s *slab[T]) drop(r ref) { s.free = append(s.free, r) }
