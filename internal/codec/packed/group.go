package packed

import (
	"slices"

	"github.com/daybook/daybook/internal/cores"
	"github.com/daybook/daybook/internal/segment"
)

const (
	// minRows is the fewest records that repay the description of a table.
	minRows = 4
	// The search for a table's fields grows with its width, so it needs a row for every
	// so many bytes of that. The search for their codings grows with the square of their
	// number, so that is bounded too. Wider records would take seconds for a block.
	bytesPerRow    = 16
	maxTableFields = 64
	maxBlockFields = 384
	// maxGroups bounds the shapes that are considered, of which the largest are kept.
	maxGroups = 255
	// A first byte with more values than this, in records of one length, is no type
	// but part of a number, and would only scatter rows that belong together.
	maxTypes = 12
)

// A group is the encoder's side of a shape.
type group struct {
	table
	// bodies gives where each row's body begins in the block.
	bodies   []uint32
	bodySize int
	drafts   []draft
	// number is the group's place among those written.
	number int
	// standing is above zero for a group that others refer to more than it to them.
	standing int
}

// A draft is a column before its coding is chosen.
type draft struct {
	field
	group  *group
	values []uint64
	// distinct counts the different values of a sample.
	distinct int
	// nominees are the columns that its values seem to come from, likeliest first.
	nominees []*draft
	// column is its place in its table once it is written, and -1 until then.
	column int
}

// A sorter sorts a block's records into groups.
type sorter struct {
	all []group
	// slots is a hash table of shapes, each with its place in all, plus one.
	slots [1 << 10]struct{ shape, group uint32 }
	// firsts are the first bytes of data that each size of body has.
	firsts [maxBody + 1]byteSet
	// groups are those that become tables.
	groups []*group

	cutter cutter
	census census
	cells  arena[uint64]
	rows   arena[uint16]
	starts arena[uint32]
}

type byteSet struct {
	bits [4]uint64
	n    int
}

func (s *byteSet) add(b byte) {
	if bit := uint64(1) << (b % 64); s.bits[b/64]&bit == 0 {
		s.bits[b/64] |= bit
		s.n++
	}
}

// sort makes groups, and their drafts, of the records at starts. cells is how many
// values they may hold. It passes over the records that skip, if not nil, marks.
func (s *sorter) sort(b Block, starts []uint32, skip []bool, cells int) {
	s.cells.reset()
	s.rows.reset()
	s.starts.reset()
	s.gather(b, starts, skip)
	slices.SortStableFunc(s.groups, func(a, b *group) int {
		return len(b.records)*b.bodySize - len(a.records)*a.bodySize
	})
	kept, spareFields := s.groups[:0], maxBlockFields
	for _, g := range s.groups {
		if len(g.records) < max(minRows, g.bodySize/bytesPerRow) || len(kept) == maxShapes || spareFields <= 0 {
			continue
		}
		cores.Yield()
		fields, ok := s.cutter.cut(b.Bytes, g.bodies, g.bodySize)
		need := len(g.records) * (b.leadWords() + len(fields))
		// A search that fails counts too.
		if spareFields -= len(fields); !ok || need > cells || len(fields) > maxTableFields {
			continue
		}
		cells, kept = cells-need, append(kept, g)
		g.drafts = resize(g.drafts, len(fields))
		for i, f := range fields {
			cores.Yield()
			values := f.load(s.cells.take(len(g.bodies)), b.Bytes, g.bodies)
			s.census.take(sampleOf(values), sampleRows)
			d := &g.drafts[i]
			*d = draft{field: f, group: g, values: values, distinct: len(s.census.entries), nominees: d.nominees[:0], column: -1}
		}
	}
	s.groups = kept
}

func (s *sorter) gather(b Block, starts []uint32, skip []bool) {
	if s.all == nil {
		s.all = make([]group, maxGroups)
	}
	clear(s.slots[:])
	s.groups = s.groups[:0]
	var counts [1 + maxGroups]int
	of, body, data := s.rows.take(len(starts)), b.bodyOffset(), segment.LengthSize+b.Header.Prefix
	shapeOf := func(start uint32) (size int, first byte) {
		length := int(le.Uint32(b.Bytes[start:]))
		if length > 0 {
			first = b.Bytes[int(start)+data]
		}
		return data + length - body, first
	}
	clear(s.firsts[:])
	for i, start := range starts {
		if size, first := shapeOf(start); size <= maxBody && (skip == nil || !skip[i]) {
			s.firsts[size].add(first)
		}
	}
	for i, start := range starts {
		of[i] = 0
		if size, first := shapeOf(start); size <= maxBody && (skip == nil || !skip[i]) {
			if s.firsts[size].n > maxTypes {
				first = 0
			}
			of[i] = s.groupOf(size, first)
		}
		counts[of[i]]++
	}
	for i, g := range s.groups {
		g.records, g.bodies, g.standing = s.rows.take(counts[i+1])[:0], s.starts.take(counts[i+1])[:0], 0
	}
	for i, number := range of {
		if number > 0 {
			g := s.groups[number-1]
			g.records, g.bodies = append(g.records, uint16(i)), append(g.bodies, starts[i]+uint32(body))
		}
	}
}

// groupOf returns a shape's place in s.groups plus one, or zero if there is no room.
func (s *sorter) groupOf(bodySize int, first byte) uint16 {
	shape := uint32(bodySize)<<8 | uint32(first)
	for i := keyOf(uint64(shape) * spread); ; i++ {
		slot := &s.slots[i%uint64(len(s.slots))]
		if slot.group == 0 && len(s.groups) < maxGroups {
			g := &s.all[len(s.groups)]
			g.bodySize, s.groups = bodySize, append(s.groups, g)
			slot.shape, slot.group = shape, uint32(len(s.groups))
		}
		if slot.group == 0 || slot.shape == shape {
			return uint16(slot.group)
		}
	}
}
