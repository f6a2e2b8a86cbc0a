package packed

import (
	"math/bits"
)

const (
	// cutRows is how many records are looked at to find a shape's fields.
	cutRows = 48
	// fieldToll, in bits for each row, stands for a column's description and its
	// time to decode.
	fieldToll = 1.5
	// A word that takes more bits than this may be several fields, or parts of them.
	plausibleWord = 20
	never         = 1e9
)

// A cutter finds the fields of a shape. It takes them for whole words, as most
// encodings have them, unless other cuts are clearly cheaper.
type cutter struct {
	// varies is not zero at the bytes of the body that differ between rows.
	varies []byte
	// ways[i] is the cheapest way to cover the body from byte i on.
	ways   []way
	fields []field

	block  []byte
	sample []uint32
	values [cutRows]uint64
}

// A way begins with a field, or with a constant byte if its width is zero.
type way struct {
	field
	cost float32
}

// cut returns fields that cover all that varies in the bodies at starts, valid until
// the next call. It returns false if columns would gain too little.
func (c *cutter) cut(block []byte, starts []uint32, size int) ([]field, bool) {
	middle := max(0, len(starts)-cutRows) / 2
	c.block, c.sample = block, starts[middle:min(len(starts), middle+cutRows)]
	if c.isShapeless(size) {
		return nil, false
	}
	c.findVarying(starts, size)

	cost, dearest := float32(never), float32(never)
	if size%wordSize == 0 {
		cost, dearest = c.words()
	}
	if dearest > plausibleWord {
		if c.findWays(); c.ways[0].cost*1.15 < cost {
			cost = c.followWays()
		}
	}
	return c.fields, cost <= 0.9*8*float32(size)
}

// isShapeless spares the search for text, whose fields do not keep their places, and
// for noise, where no byte is like the one in the row above.
func (c *cutter) isShapeless(size int) bool {
	text, alike := true, 0
	sample := c.sample[:min(len(c.sample), 16)]
	for row, start := range sample[1:] {
		above := c.block[sample[row]:][:size]
		for i, b := range c.block[start:][:size] {
			if text = text && b >= '\t'; b == above[i] {
				alike++
			}
		}
	}
	return size > 2*wordSize && (text || alike < size*(len(sample)-1)/16)
}

func (c *cutter) findVarying(starts []uint32, size int) {
	c.varies = resize(c.varies, size)
	first := c.block[starts[0]:][:size]
	for at := 0; at < size; at += wordSize {
		if size < wordSize {
			clear(c.varies)
			for _, start := range starts {
				for i, b := range first {
					c.varies[i] |= b ^ c.block[int(start)+i]
				}
			}
			return
		}
		// The last word may overlap the one before.
		at := min(at, size-wordSize)
		var differs uint64
		word, block := le.Uint64(first[at:]), c.block[at:]
		for _, start := range starts {
			differs |= word ^ le.Uint64(block[start:uint(start)+wordSize])
		}
		le.PutUint64(c.varies[at:], differs)
	}
}

// words puts the words that vary in c.fields. It returns their cost, and the most
// that one of them costs.
func (c *cutter) words() (cost, dearest float32) {
	c.fields = c.fields[:0]
	for at := 0; at < len(c.varies); at += wordSize {
		if le.Uint64(c.varies[at:]) != 0 {
			f := field{offset: at, width: wordSize}
			own := c.cost(f)
			c.fields, cost, dearest = append(c.fields, f), cost+own, max(dearest, own)
		}
	}
	return cost, dearest
}

func (c *cutter) findWays() {
	size := len(c.varies)
	c.ways = resize(c.ways, size+1)
	c.ways[size] = way{}
	for at := size - 1; at >= 0; at-- {
		c.ways[at] = c.cheapest(at)
	}
}

// followWays puts the fields of the cheapest way in c.fields, and returns its cost.
func (c *cutter) followWays() float32 {
	c.fields = c.fields[:0]
	for at := 0; at < len(c.varies); at += max(c.ways[at].width, 1) {
		if c.ways[at].width > 0 {
			c.fields = append(c.fields, c.ways[at].field)
		}
	}
	return c.ways[0].cost
}

// cheapest tries only fields whose lowest byte varies. One that took in a constant
// byte there would cost the same, but no longer equal that number in other shapes.
func (c *cutter) cheapest(at int) way {
	best := way{cost: c.ways[at+1].cost}
	if c.varies[at] != 0 {
		best.cost = never
	}
	try := func(f field) {
		if rest := c.ways[at+f.width].cost; rest+fieldToll < best.cost {
			if cost := rest + c.cost(f); cost < best.cost {
				best = way{field: f, cost: cost}
			}
		}
	}
	for width := wordSize; width > 0; width /= 2 {
		if at+width > len(c.varies) {
			continue
		}
		if c.varies[at] != 0 {
			try(field{offset: at, width: width})
		}
		if width > 1 && c.varies[at+width-1] != 0 {
			try(field{offset: at, width: width, bigEndian: true})
		}
	}
	return best
}

// cost guesses a field's bits for each row: by how few values it has, by its steps,
// or by its steps within a few runs that take turns.
func (c *cutter) cost(f field) float32 {
	values := f.load(c.values[:], c.block, c.sample)
	toll := float32(fieldToll)
	if f.bigEndian {
		// Else two little-endian neighbours would now and then pass for one.
		toll += fieldToll / 2
	}
	var seen byteSet
	for _, v := range values {
		seen.add(byte(v * spread >> 56))
	}
	if seen.n <= len(values)/3 {
		return toll + float32(bits.Len(uint(seen.n*seen.n))-1)/2
	}
	scaleOf(values).apply(values, values)
	const runs, runBits = 6, 3
	var single, mixed int
	for i := 1; i < len(values); i++ {
		nearest := stepBits(values[i], values[i-1])
		single += nearest
		for _, earlier := range values[max(0, i-runs) : i-1] {
			nearest = min(nearest, stepBits(values[i], earlier))
		}
		mixed += nearest + runBits
	}
	return toll + float32(min(single, mixed))/float32(len(values)-1)
}

func stepBits(a, b uint64) int {
	step := int64(a - b)
	return 1 + bits.Len64(uint64(step^step>>63))
}
