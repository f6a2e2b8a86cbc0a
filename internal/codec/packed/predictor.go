package packed

import "github.com/daybook/daybook/internal/codec/packed/entropy"

const (
	keyBits = 12
	// spread is 2^64 over the golden ratio. Multiplying by it moves differences
	// anywhere in a value into its top bits.
	spread = 0x9e3779b97f4a7c15

	maxKeys = 2
)

func keyOf(hash uint64) uint64 { return hash >> (64 - keyBits) }

// A predictor replaces each value with its difference from an earlier one: the last,
// or the last in a row that has the same keys. Each symbol and each side has its own
// run of prices, and each account its own run of ids.
type predictor struct {
	on   bool
	n    int
	keys [maxKeys]key
}

// A key is a column, or one byte of it, since flags are often packed into a word.
type key struct {
	column int
	// part is zero for the whole value, or else one more than the byte's number.
	part int
}

func (k key) mask() uint64 {
	if k.part == 0 {
		return ^uint64(0)
	}
	return 0xff << (8 * (k.part - 1))
}

// A history holds the last value for each key.
type history [1 << keyBits]uint64

func (p predictor) with(k key) predictor {
	p.keys[p.n] = k
	p.on, p.n = true, p.n+1
	return p
}

// keyColumns makes one key look like two, so that one loop serves.
func (p predictor) keyColumns(v *view, n int) (a, b []uint64, maskA, maskB uint64) {
	a, maskA = v.column(p.keys[0].column)[:n], p.keys[0].mask()
	if p.n == 1 {
		return a, a, maskA, 0
	}
	return a, v.column(p.keys[1].column)[:n], maskA, p.keys[1].mask()
}

func slotOf(a, b uint64) uint64 { return keyOf((a*spread + b) * spread) }

// apply works on as many leading rows of v as there are values.
func (p predictor) apply(dst, values []uint64, v *view, last *history) []uint64 {
	dst = dst[:len(values)]
	switch {
	case !p.on:
		copy(dst, values)
	case p.n == 0:
		var before uint64
		for i, value := range values {
			dst[i], before = value-before, value
		}
	default:
		a, b, maskA, maskB := p.keyColumns(v, len(values))
		clear(last[:])
		for i, value := range values {
			slot := slotOf(a[i]&maskA, b[i]&maskB)
			dst[i], last[slot] = value-last[slot], value
		}
	}
	return dst
}

// undo undoes s as well, which saves a pass.
func (p predictor) undo(values []uint64, s scale, v *view, last *history) {
	switch {
	case !p.on:
		s.undo(values)
	case p.n == 0:
		sum := s.base
		for i, step := range values {
			sum += step * s.unit
			values[i] = sum
		}
	default:
		a, b, maskA, maskB := p.keyColumns(v, len(values))
		clear(last[:])
		for i, step := range values {
			slot := slotOf(a[i]&maskA, b[i]&maskB)
			step += last[slot]
			values[i], last[slot] = s.base+step*s.unit, step
		}
	}
}

func (p predictor) write(w *entropy.Writer) {
	if w.Flag(p.on) {
		w.Count(p.n)
		for _, k := range p.keys[:p.n] {
			w.Count(k.column)
			w.Count(k.part)
		}
	}
}

func readPredictor(r *entropy.Reader, columns int) (p predictor) {
	if p.on = r.Flag(); p.on {
		for range r.Count(maxKeys) {
			p = p.with(key{column: r.Count(columns - 1), part: r.Count(wordSize)})
		}
	}
	return p
}
