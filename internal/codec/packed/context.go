package packed

import "github.com/daybook/daybook/internal/codec/packed/entropy"

// A context is what an earlier column tells of the number in each row. It does not
// change the number, but picks the table that it is coded with.
type context struct {
	kind   contextKind
	column int
}

type contextKind int

const (
	// ownPast needs no column: large numbers tend to follow large ones.
	ownPast contextKind = iota
	// stepOf is how far the column moved. After a long pause, ids have moved on too.
	stepOf
	// valueOf tells a few values apart. The next two add that of the row above or
	// below: the shape of the next event tells whether this one ends its input.
	valueOf
	valueAndAbove
	valueAndBelow
)

// of returns each row's context, in dst, or nil for ownPast.
func (c context) of(dst []uint8, v *view) []uint8 {
	if c.kind == ownPast {
		return nil
	}
	values := v.column(c.column)
	dst = dst[:len(values)]
	var above uint64
	if c.kind == stepOf {
		for i, value := range values {
			dst[i], above = entropy.Magnitude(value-above), value
		}
		return dst
	}
	var names numbering
	switch c.kind {
	case valueOf:
		for i, value := range values {
			dst[i] = names.of(slotOf(value, 0))
		}
	case valueAndAbove:
		for i, value := range values {
			dst[i], above = names.of(slotOf(value, above)), value
		}
	default:
		last := len(values) - 1
		for i, below := range values[1:] {
			dst[i] = names.of(slotOf(values[i], below))
		}
		dst[last] = names.of(slotOf(values[last], 0))
	}
	return dst
}

// A numbering gives slots contexts in the order they appear. Latecomers share the
// last context.
type numbering struct {
	plusOne [1 << keyBits]uint8
	given   uint8
}

func (n *numbering) of(slot uint64) uint8 {
	if n.plusOne[slot] == 0 {
		n.given = min(n.given+1, entropy.Contexts)
		n.plusOne[slot] = n.given
	}
	return n.plusOne[slot] - 1
}

func (c context) write(w *entropy.Writer) {
	if w.Count(int(c.kind)); c.kind != ownPast {
		w.Count(c.column)
	}
}

func readContext(r *entropy.Reader, columns int) (c context) {
	if c.kind = contextKind(r.Count(int(valueAndBelow))); c.kind != ownPast {
		c.column = r.Count(columns - 1)
	}
	return c
}
