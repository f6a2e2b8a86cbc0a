package entropy

import "math/bits"

// A series begins by saying how it is coded: in one of these two ways, or else with
// that many tables, plus one.
const (
	oneByOne = iota
	byHabit
)

// A Decoder reads series. It keeps only memory from one to the next.
type Decoder struct {
	// The inner loops reach all of these from one register.
	states [maxTables << maxLog]state
	starts [256]uint16
	tokens [tokens]struct{ lowest, rawMask uint64 }

	table            table
	gaps, exceptions []uint64
}

// A state gives a token, and the state that follows once bits have been added to
// next. mask and allBits, which counts the token's raw bits too, save the inner
// loops from working them out.
type state struct {
	next, mask           uint16
	bits, allBits, token uint8
	_                    uint8
}

// Read fills values with a series. contexts must be those that it was written
// with: one for each value, or nil.
func (d *Decoder) Read(r *Reader, values []uint64, contexts []uint8) {
	if way := r.Count(1 + maxTables); way == byHabit {
		d.readHabit(r, values, contexts)
	} else {
		d.readEach(r, values, contexts, way)
	}
}

func (d *Decoder) readEach(r *Reader, values []uint64, contexts []uint8, way int) {
	switch way {
	case oneByOne:
		for i := range values {
			values[i] = r.Number()
		}
		return
	case byHabit:
		r.Fail()
		return
	}
	tables := way - 1
	log, long := d.readTables(r, tables, contexts == nil)
	if tables == 1 {
		contexts = nil
	}
	x := uint(r.Bits(log))
	if contexts == nil {
		x += uint(d.starts[0])
	}
	switch {
	case r.Failed():
	case long:
		d.slowly(r, values, contexts, x)
	case contexts == nil:
		r.at = d.chained(r.buf, r.at, values, x)
	default:
		r.at = d.switched(r.buf, r.at, values, x, contexts)
	}
}

// longRaw is the most raw bits that one load gives along with a state's bits.
const longRaw = loadBits - maxLog

// readTables also reports whether a token has more than longRaw raw bits.
func (d *Decoder) readTables(r *Reader, tables int, chained bool) (log uint, long bool) {
	log = minLog + uint(r.Count(maxLog-minLog))
	var choice tableMap
	if tables > 1 {
		choice.read(r, tables)
	}
	for context, table := range choice {
		d.starts[context] = uint16(table) << log
	}
	for i := range tables {
		var dist distribution
		if dist.read(r); r.Failed() || !d.table.build(&dist, log) {
			r.Fail()
			break
		}
		// When a token is the next one's context, the change of table is built into
		// its states and costs nothing.
		var after [tokens]uint16
		for _, t := range d.table.inUse {
			if after[t] = -(1 << log); chained {
				after[t] += d.starts[Magnitude(lowest[t])]
			}
			d.tokens[t].lowest, d.tokens[t].rawMask = lowest[t], rawMask[t]
			long = long || rawBits[t] > longRaw
		}
		d.table.fillStates(d.states[i<<log:][:1<<log], log, &after)
	}
	return log, long
}

// fillStates uses up t's shares as counters.
func (t *table) fillStates(states []state, log uint, after *[tokens]uint16) {
	for i, token := range t.owner[:len(states)] {
		n := uint(t.share[token])
		t.share[token] = uint16(n + 1)
		shift := (log + 1 - uint(bits.Len32(uint32(n)))) & 63
		s := &states[i]
		s.next, s.mask = uint16(n<<shift)+after[token], uint16(uint(1)<<shift-1)
		s.bits, s.allBits, s.token = uint8(shift), uint8(shift)+rawBits[token], token
	}
}

// chained and switched are where a reader spends its time. They differ in one line,
// and are apart because the compiler has no register to spare for the choice. Both
// return a place past the end if the bits run out.

func (d *Decoder) chained(buf []byte, at uint, values []uint64, x uint) uint {
	states, tokens := &d.states, &d.tokens
	for i := range values {
		from := at / 8
		if from+8 > uint(len(buf)) {
			break
		}
		s := &states[x%uint(len(states))]
		word := le.Uint64(buf[from:from+8]) >> (at % 8)
		x = uint(s.next) + uint(word)&uint(s.mask)
		at += uint(s.allBits)
		t := &tokens[s.token]
		values[i] = t.lowest + word>>(s.bits&63)&t.rawMask
	}
	return at
}

func (d *Decoder) switched(buf []byte, at uint, values []uint64, x uint, contexts []uint8) uint {
	// A pass of its own frees two registers for the loop that needs them.
	for i, context := range contexts[:len(values)] {
		values[i] = uint64(d.starts[context])
	}
	states, tokens := &d.states, &d.tokens
	for i, start := range values {
		from := at / 8
		if from+8 > uint(len(buf)) {
			break
		}
		s := &states[(x+uint(start))%uint(len(states))]
		word := le.Uint64(buf[from:from+8]) >> (at % 8)
		x = uint(s.next) + uint(word)&uint(s.mask)
		at += uint(s.allBits)
		t := &tokens[s.token]
		values[i] = t.lowest + word>>(s.bits&63)&t.rawMask
	}
	return at
}

// slowly reads any series.
func (d *Decoder) slowly(r *Reader, values []uint64, contexts []uint8, x uint) {
	for i := range values {
		if contexts != nil {
			x += uint(d.starts[contexts[i]])
		}
		s := d.states[x%uint(len(d.states))]
		x = uint(s.next) + uint(r.Bits(uint(s.bits)))
		values[i] = lowest[s.token] + r.Bits(uint(rawBits[s.token]))
	}
}
