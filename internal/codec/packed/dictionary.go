package packed

import (
	"cmp"
	"slices"
)

const maxEntries = 1 << 10

// A dictionary lists a column's values, so that each can be given by its place.
type dictionary []uint64

// undo reports whether every place is in d.
func (d dictionary) undo(places []uint64) bool {
	for i, place := range places {
		if place >= uint64(len(d)) {
			return false
		}
		places[i] = d[place]
	}
	return true
}

// A census counts the different values of a column, to make a dictionary of them.
type census struct {
	// slots is a hash table of places in entries, plus one.
	slots   [1 << keyBits]uint16
	entries []entry
	// seen gives each value's entry, by its first place.
	seen []uint16
}

type entry struct {
	value        uint64
	count, first uint16
}

// take reports whether there are at most limit different values, up to maxEntries.
func (c *census) take(values []uint64, limit int) bool {
	clear(c.slots[:])
	c.entries, c.seen = c.entries[:0], resize(c.seen, len(values))
	for i, v := range values {
		slot := keyOf(v * spread)
		for c.slots[slot] != 0 && c.entries[c.slots[slot]-1].value != v {
			slot = (slot + 1) % uint64(len(c.slots))
		}
		if c.slots[slot] == 0 {
			if len(c.entries) >= min(limit, maxEntries) {
				return false
			}
			c.entries = append(c.entries, entry{value: v, first: uint16(len(c.entries))})
			c.slots[slot] = uint16(len(c.entries))
		}
		c.seen[i] = c.slots[slot] - 1
		c.entries[c.seen[i]].count++
	}
	return true
}

// byCount gives common values small places. byValue keeps close values close, for
// a predictor to work on: that suits prices in floating point, which have no unit.
func byCount(a, b entry) int {
	if a.count != b.count {
		return int(b.count) - int(a.count)
	}
	return byValue(a, b)
}

func byValue(a, b entry) int { return cmp.Compare(a.value, b.value) }

// apply returns a dictionary of the values taken, in d's memory, and puts their
// places in places.
func (c *census) apply(d dictionary, places []uint64, order func(a, b entry) int) dictionary {
	slices.SortFunc(c.entries, order)
	var placeOf [maxEntries]uint16
	d = d[:0]
	for place, e := range c.entries {
		d, placeOf[e.first] = append(d, e.value), uint16(place)
	}
	for i, first := range c.seen {
		places[i] = uint64(placeOf[first%maxEntries])
	}
	return d
}
