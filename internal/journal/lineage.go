package journal

import (
	"context"
	"slices"
)

// An Ancestor is a journal whose history another shares, up to and including the seqs Input
// and Event.
type Ancestor struct {
	Journal string `json:"journal"`
	Input   uint64 `json:"input"`
	Event   uint64 `json:"event"`
}

// A Lineage is a journal's public id, and the journals that it comes from, oldest first.
type Lineage struct {
	Journal   string
	Ancestors []Ancestor
}

// Lineage reads the journal's lineage afresh.
func (h History) Lineage(ctx context.Context) (Lineage, error) {
	info, err := h.Info(ctx)
	return info.Lineage(), err
}

// Includes reports whether id is the journal itself or one of its ancestors.
func (l Lineage) Includes(id string) bool { return id == l.Journal || l.index(id) >= 0 }

func (l Lineage) index(id string) int {
	return slices.IndexFunc(l.Ancestors, func(a Ancestor) bool { return a.Journal == id })
}

// Ancestor returns the ancestor that has an id.
func (l Lineage) Ancestor(id string) (Ancestor, bool) {
	if i := l.index(id); i >= 0 {
		return l.Ancestors[i], true
	}
	return Ancestor{}, false
}

// WriterOf returns the id of the journal that first wrote an event.
func (l Lineage) WriterOf(event uint64) string {
	for _, a := range l.Ancestors {
		if event <= a.Event {
			return a.Journal
		}
	}
	return l.Journal
}

// WriterOfInput is [Lineage.WriterOf] for an input.
func (l Lineage) WriterOfInput(input uint64) string {
	for _, a := range l.Ancestors {
		if input <= a.Input {
			return a.Journal
		}
	}
	return l.Journal
}

// Child returns the lineage of a new journal, without its id, which shares this one's history
// up to an input and its last event.
func (l Lineage) Child(input, event uint64) Lineage {
	return Lineage{Ancestors: append(slices.Clone(l.Ancestors), Ancestor{l.Journal, input, event})}.trimmed()
}

// trimmed changes the ancestors in place, so that none shares more than a later one does. A
// fork may lie before an earlier fork, as when a journal is restored to a point long ago.
func (l Lineage) trimmed() Lineage {
	for i := len(l.Ancestors) - 2; i >= 0; i-- {
		a, later := &l.Ancestors[i], l.Ancestors[i+1]
		a.Input, a.Event = min(a.Input, later.Input), min(a.Event, later.Event)
	}
	return l
}
