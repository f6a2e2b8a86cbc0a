package entropy

import "math/bits"

// A Decoder reads series. It keeps only memory from one to the next.
type Decoder struct {
	states [maxTables << maxLog]state
	table  table
}

// A state gives a token, and the state that follows once bits have been added
// to next.
type state struct {
	next        uint16
	bits, token uint8
}

// Read fills values with a series. contexts must be those that it was written
// with: one for each value, or nil.
func (d *Decoder) Read(r *Reader, values []uint64, contexts []uint8) {
	tables := r.Count(maxTables)
	if tables == 0 {
		for i := range values {
			values[i] = r.Number()
		}
		return
	}
	log := minLog + uint(r.Count(maxLog-minLog))
	var choice tableMap
	if tables > 1 {
		choice.read(r, tables)
	}
	var starts [Contexts]uint16
	for context, table := range choice {
		starts[context] = uint16(table) << log
	}
	// When a token is the next one's context, the change of table is built into
	// the states and costs nothing.
	var after [tokens]uint16
	if contexts == nil && tables > 1 {
		for token := range after {
			after[token] = starts[Magnitude(lowest[token])]
		}
	}
	for i := range tables {
		var dist distribution
		if dist.read(r); r.Failed() || !d.table.build(&dist, log) {
			r.Fail()
			return
		}
		d.table.fillStates(d.states[i<<log:][:1<<log], log, &after)
	}
	if first := uint(r.Bits(log)); contexts == nil {
		d.chained(r, values, first+uint(starts[0]))
	} else {
		d.switched(r, values, first, contexts, &starts)
	}
}

// fillStates uses up t's shares as counters.
func (t *table) fillStates(states []state, log uint, after *[tokens]uint16) {
	for i, token := range t.owner[:len(states)] {
		n := uint(t.share[token])
		t.share[token]++
		shift := (log + 1 - uint(bits.Len(n))) & 63
		states[i] = state{next: uint16(n<<shift-uint(len(states))) + after[token], bits: uint8(shift), token: token}
	}
}

// longRaw is the most raw bits that one load gives along with a state's bits.
const longRaw = loadBits - maxLog

// The two loops below are where a reader spends its time. They differ in one line,
// and are apart because the compiler has no register to spare for the choice.

func (d *Decoder) chained(r *Reader, values []uint64, x uint) {
	buf, at := r.buf, r.at
	for i := range values {
		if at/8+8 > uint(len(buf)) {
			break
		}
		s := d.states[x%uint(len(d.states))]
		word := le.Uint64(buf[at/8:at/8+8]) >> (at % 8)
		rest := word >> (s.bits & 63)
		x = uint(s.next) + uint(word^rest<<(s.bits&63))
		raw := uint(rawBits[s.token])
		if at += uint(s.bits) + raw; raw > longRaw {
			rest = longBits(buf, at-raw)
		}
		values[i] = lowest[s.token] + rest&rawMask[s.token]
	}
	r.at = at
}

func (d *Decoder) switched(r *Reader, values []uint64, x uint, contexts []uint8, starts *[Contexts]uint16) {
	buf, at := r.buf, r.at
	for i, context := range contexts[:len(values)] {
		if at/8+8 > uint(len(buf)) {
			break
		}
		s := d.states[(x+uint(starts[context%Contexts]))%uint(len(d.states))]
		word := le.Uint64(buf[at/8:at/8+8]) >> (at % 8)
		rest := word >> (s.bits & 63)
		x = uint(s.next) + uint(word^rest<<(s.bits&63))
		raw := uint(rawBits[s.token])
		if at += uint(s.bits) + raw; raw > longRaw {
			rest = longBits(buf, at-raw)
		}
		values[i] = lowest[s.token] + rest&rawMask[s.token]
	}
	r.at = at
}

// longBits returns the 64 bits from at on.
func longBits(buf []byte, at uint) uint64 {
	if at/8+9 > uint(len(buf)) {
		return 0
	}
	return le.Uint64(buf[at/8:])>>(at%8) | uint64(buf[at/8+8])<<(64-at%8)
}
