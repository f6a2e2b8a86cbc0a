package packed

import (
	"math/bits"

	"github.com/daybook/daybook/internal/codec/packed/entropy"
)

// A scale takes out what all values have in common: each is base plus a multiple
// of unit. It turns prices into ticks, and quantities into lots. A unit of zero
// says that all values are base.
type scale struct{ base, unit uint64 }

var unscaled = scale{unit: 1}

func scaleOf(values []uint64) scale {
	least := int64(values[0])
	for _, v := range values {
		least = min(least, int64(v))
	}
	s := scale{base: uint64(least)}
	var by divisor
	for _, v := range values {
		if v -= s.base; v != 0 && (s.unit == 0 || !by.divides(v)) {
			if s.unit = gcd(s.unit, v); s.unit == 1 {
				break
			}
			by = divisorOf(s.unit)
		}
	}
	return s
}

func (s scale) apply(dst, values []uint64) []uint64 {
	by := divisorOf(max(s.unit, 1))
	dst = dst[:len(values)]
	for i, v := range values {
		dst[i] = by.quotient(v - s.base)
	}
	return dst
}

func (s scale) undo(values []uint64) {
	if s == unscaled {
		return
	}
	for i, v := range values {
		values[i] = s.base + v*s.unit
	}
}

func (s scale) write(w *entropy.Writer) {
	for _, v := range [...]uint64{s.base, s.unit - 1} {
		writeSparse(w, v)
	}
}

func readScale(r *entropy.Reader) scale { return scale{base: readSparse(r), unit: readSparse(r) + 1} }

// writeSparse writes a number that is often zero.
func writeSparse(w *entropy.Writer, v uint64) {
	if w.Flag(v != 0) {
		w.Number(v)
	}
}

func readSparse(r *entropy.Reader) uint64 {
	if r.Flag() {
		return r.Number()
	}
	return 0
}

func gcd(a, b uint64) uint64 {
	if a == 0 || b == 0 {
		return a | b
	}
	twos := bits.TrailingZeros64(a | b)
	for a >>= bits.TrailingZeros64(a); b != 0 && a != 1; {
		b >>= bits.TrailingZeros64(b)
		a, b = min(a, b), max(a, b)-min(a, b)
	}
	return a << twos
}

// A divisor divides its multiples by multiplying, which is many times faster: the
// odd part of a number has an inverse modulo 2^64.
type divisor struct {
	inverse, most uint64
	twos          int
}

func divisorOf(d uint64) divisor {
	twos := bits.TrailingZeros64(d)
	odd := d >> twos
	// Each of Newton's steps doubles the bits that are right, from three.
	inverse := odd
	for range 5 {
		inverse *= 2 - odd*inverse
	}
	return divisor{inverse: inverse, most: ^uint64(0) / d, twos: twos}
}

func (d divisor) quotient(v uint64) uint64 { return bits.RotateLeft64(v*d.inverse, -d.twos) }

func (d divisor) divides(v uint64) bool { return d.quotient(v) <= d.most }
