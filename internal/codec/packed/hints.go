package packed

import "math/bits"

// hints say which of a table's columns so far are worth trying for what. Their
// number is bounded, so that a wide table costs no more for each column.
type hints struct {
	keys     []key
	contexts []context
	besides  []int
}

const (
	maxKeyHints, maxContextHints, maxBesideHints = 10, 8, 4

	// A column with at most fewValues in its sample can be a key, and with at most
	// veryFewValues its pairs are few enough to be contexts.
	fewValues, veryFewValues = 100, 8
)

func (h *hints) reset() { h.keys, h.contexts, h.besides = h.keys[:0], h.contexts[:0], h.besides[:0] }

// hint looks at a column that later ones may lean on.
func (s *search) hint(column int, values []uint64) {
	h, sample := &s.hints, sampleOf(values)
	if !s.census.take(sample, min(fewValues, 2+len(sample)/4)) {
		h.contexts = keep(h.contexts, context{kind: stepOf, column: column}, maxContextHints)
		h.besides = keep(h.besides, column, maxBesideHints)
		return
	}
	entries := s.census.entries
	if len(entries) < 2 {
		return
	}
	h.keys = keep(h.keys, key{column: column}, maxKeyHints)
	h.contexts = keep(h.contexts, context{kind: valueOf, column: column}, maxContextHints)
	if len(entries) > veryFewValues {
		return
	}
	if column == 0 {
		h.contexts = append(h.contexts, context{kind: valueAndAbove}, context{kind: valueAndBelow})
	}
	// Only a word of flags has bytes that mean something alone, and flags are small.
	for part := 1; part <= wordSize; part++ {
		var seen uint64
		for _, e := range entries {
			seen |= 1 << min(uint8(e.value>>(8*(part-1))), 63)
		}
		if n := bits.OnesCount64(seen); n > 1 && n < len(entries) && seen>>32 == 0 {
			h.keys = keep(h.keys, key{column: column, part: part}, maxKeyHints)
		}
	}
}

// keep adds a hint. When the list is full it takes the last place, since a column
// is most like its neighbour.
func keep[T key | context | int](list []T, hint T, most int) []T {
	return append(list[:min(len(list), most-1)], hint)
}
