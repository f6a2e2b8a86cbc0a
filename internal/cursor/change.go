package cursor

import (
	"fmt"
	"io/fs"
	"slices"
	"strings"
)

// A Change sets, swaps or drops one cursor of a list that is kept in memory, as a cluster keeps its cursors.
type Change struct {
	Name string `json:"name"`
	Drop bool   `json:"drop,omitempty"`
	// Old makes it a swap, which stores all of Next. A set uses only its Seq.
	Old  *State `json:"old,omitempty"`
	Next State  `json:"next"`
}

// Check refuses a change that no folder would take.
func (c Change) Check() error {
	if len(c.Next.Note) > MaxNote {
		return fmt.Errorf("the note of the cursor %.80s has %d bytes, and may have %d", c.Name, len(c.Next.Note), MaxNote)
	}
	return checkName(c.Name)
}

// Apply returns a changed copy of a list that is sorted by name, or the list itself and false if a swap
// finds another state. Dropping a cursor that is not there gives [fs.ErrNotExist].
func (c Change) Apply(list []Cursor) (_ []Cursor, done bool, _ error) {
	i, found := slices.BinarySearchFunc(list, c.Name, func(have Cursor, name string) int { return strings.Compare(have.Name, name) })
	var now State
	rest := list[i:]
	if found {
		now, rest = State{list[i].Seq, list[i].Annotation}, rest[1:]
	}
	next := c.Next
	switch {
	case c.Drop && !found:
		return list, false, fs.ErrNotExist
	case c.Drop:
		return slices.Concat(list[:i], rest), true, nil
	case c.Old == nil:
		next.Annotation = Annotation{Note: now.Note, Manual: c.Name == publisherName || now.Annotation != Annotation{}}
	case *c.Old != now:
		return list, false, nil
	}
	return slices.Concat(list[:i], []Cursor{{Name: c.Name, Seq: next.Seq, Annotation: next.Annotation}}, rest), true, nil
}
