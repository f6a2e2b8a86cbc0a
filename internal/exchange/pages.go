package exchange

import (
	"iter"
	"slices"
)

// pageLen weighs the two costs of a snapshot: freezing copies a pointer for each page, and the
// first write to a page after that copies the page.
const pageLen = 128

// A pagedList is a list that copies on write, so it is frozen in time that hardly grows with its
// length. Growing it moves no item. I is the type of an index. The zero value is empty.
type pagedList[I ~uint32, T any] struct {
	pages []*[pageLen]T
	// owned has those of the pages that no frozen list shares, and nil in place of the others.
	owned []*[pageLen]T
	len   I
}

// get returns an item for reading. A later call of at may leave the pointer with an outdated copy.
func (l *pagedList[I, T]) get(i I) *T { return &l.pages[i/pageLen][i%pageLen] }

// at returns an item for reading and writing. The pointer is valid until the next freeze.
func (l *pagedList[I, T]) at(i I) *T {
	page := l.owned[i/pageLen]
	if page == nil {
		page = new(*l.pages[i/pageLen])
		l.pages[i/pageLen], l.owned[i/pageLen] = page, page
	}
	return &page[i%pageLen]
}

func (l *pagedList[I, T]) push(item T) {
	if int(l.len/pageLen) == len(l.pages) {
		page := new([pageLen]T)
		l.pages, l.owned = append(l.pages, page), append(l.owned, page)
	}
	*l.at(l.len) = item
	l.len++
}

func (l *pagedList[I, T]) pop() T {
	l.len--
	return *l.get(l.len)
}

// from yields the items from index first on.
func (l *pagedList[I, T]) from(first I) iter.Seq[T] {
	return func(yield func(T) bool) {
		for i := first; i < l.len; i++ {
			if !yield(*l.get(i)) {
				return
			}
		}
	}
}

// freeze returns the list as it is now, for reading only, which is safe beside any use of l.
func (l *pagedList[I, T]) freeze() pagedList[I, T] {
	clear(l.owned)
	return pagedList[I, T]{pages: slices.Clone(l.pages), len: l.len}
}

// clone returns a list that shares nothing with l.
func (l *pagedList[I, T]) clone() pagedList[I, T] {
	pages := make([]*[pageLen]T, len(l.pages))
	for i, page := range l.pages {
		pages[i] = new(*page)
	}
	return pagedList[I, T]{pages: pages, owned: slices.Clone(pages), len: l.len}
}
