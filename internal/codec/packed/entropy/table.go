package entropy

import "math"

const (
	// A table has 1<<log states. The most keep all of a series' tables within
	// the fastest cache.
	minLog, maxLog = 5, 10
	maxTables      = 8

	maxWeight = 1 << 10
)

// A distribution says how common each token is, by the square root of its count.
// That is as exact as a count deserves: the root varies by about a half from
// sample to sample, however large the count.
type distribution [tokens]uint16

func weightOf(count uint32) uint16 { return uint16(min(math.Sqrt(float64(count))+0.5, maxWeight)) }

// write gives each sign's weights from its first token in use to its last, as
// differences, since neighbours are alike.
func (d *distribution) write(w *Writer) {
	for _, half := range [][]uint16{d[:negative], d[negative:]} {
		for len(half) > 0 && half[len(half)-1] == 0 {
			half = half[:len(half)-1]
		}
		if w.Count(len(half)); len(half) == 0 {
			continue
		}
		first := 0
		for half[first] == 0 {
			first++
		}
		w.Count(first)
		before := 0
		for _, weight := range half[first:] {
			step := int(weight) - before
			w.Count(max(2*step, -2*step-1))
			before = int(weight)
		}
	}
}

func (d *distribution) read(r *Reader) {
	clear(d[:])
	for _, half := range [][]uint16{d[:negative], d[negative:]} {
		end := r.Count(len(half))
		if end == 0 {
			continue
		}
		weight := 0
		for t := r.Count(end - 1); t < end; t++ {
			step := r.Count(2 * maxWeight)
			if weight += step>>1 ^ -(step & 1); weight < 0 || weight > maxWeight {
				r.Fail()
				return
			}
			half[t] = uint16(weight)
		}
	}
}

// A table shares 1<<log states out among tokens.
type table struct {
	// share is how many states each token has, and owner each state's token.
	share [tokens]uint16
	owner [1 << maxLog]uint8
	inUse []uint8
}

// build reports whether there is a token, and a state for each. It uses only whole
// numbers, because every decoder must arrive at the encoder's table.
func (t *table) build(d *distribution, log uint) bool {
	var total uint64
	t.inUse = t.inUse[:0]
	clear(t.share[:])
	for token, weight := range d {
		if weight > 0 {
			t.inUse, total = append(t.inUse, uint8(token)), total+uint64(weight)*uint64(weight)
		}
	}
	used, size := uint64(len(t.inUse)), uint64(1)<<log
	if used == 0 || used > size {
		return false
	}
	// The owners are first put in a row, eight at a time, which spares a loop of its own for most tokens.
	var row [1<<maxLog + 8]uint8
	var sum, given, at uint64
	for _, token := range t.inUse {
		sum += uint64(d[token]) * uint64(d[token])
		due := sum * (size - used) / total
		share := 1 + due - given
		t.share[token], given = uint16(share), due
		for i := uint64(0); i < share; i += 8 {
			le.PutUint64(row[at+i:], uint64(token)*0x01010101_01010101)
		}
		at += share
	}
	// An odd stride visits every state, and this one scatters a token's evenly.
	stride, last, state := size/2+size/8+3, (size-1)%(1<<maxLog), uint64(0)
	for _, token := range row[:size] {
		t.owner[state&last] = token
		state += stride
	}
	return true
}

// A tableMap gives each context its table.
type tableMap [Contexts]uint8

// write gives the map as runs. Contexts that are magnitudes make long ones.
func (m *tableMap) write(w *Writer) {
	for start, end := 0, 0; start < Contexts; start = end {
		for end < Contexts && m[end] == m[start] {
			end++
		}
		w.Count(int(m[start]))
		if !w.Flag(end == Contexts) {
			w.Count(end - start - 1)
		}
	}
}

func (m *tableMap) read(r *Reader, tables int) {
	for at := 0; at < Contexts; {
		table, end := r.Count(tables-1), Contexts
		if !r.Flag() {
			end = at + 1 + r.Count(Contexts-at-1)
		}
		for ; at < end; at++ {
			m[at] = uint8(table)
		}
	}
}
