package entropy

import "math/bits"

// A token stands for a run of numbers that differ only in their raw bits. Numbers
// are signed: a negative one has the token of its complement, plus negative.
const (
	tokens   = 256
	negative = tokens / 2
)

// Contexts is how many contexts a series may tell apart.
const Contexts = 64

// keptBits is how many leading bits of an n-bit number its token gives. Small
// numbers are often ranks or ticks, each with a likelihood of its own. The larger
// they get the smoother they lie, and more tokens would only lengthen the tables.
func keptBits(n int) int {
	switch {
	case n <= 4:
		return n
	case n <= 5:
		return 4
	case n <= 8:
		return 3
	case n <= 45:
		return 2
	}
	return 1
}

var (
	// Each token stands for lowest and the numbers that rawBits can add to it.
	lowest  [tokens]uint64
	rawBits [tokens]uint8
	rawMask [tokens]uint64

	// byLength, at a number's length in bits, finds its token.
	byLength [65]struct{ shift, add uint8 }
)

func init() {
	t := 1
	for n := 1; n < 64; n++ {
		kept := keptBits(n)
		raw, first := n-kept, 1<<(kept-1)
		byLength[n].shift, byLength[n].add = uint8(raw), uint8(t-first)
		for lead := first; lead < 2*first; lead++ {
			lowest[t], rawBits[t], rawMask[t] = uint64(lead)<<raw, uint8(raw), 1<<raw-1
			t++
		}
	}
	for t := range negative {
		lowest[negative+t], rawBits[negative+t], rawMask[negative+t] = ^(lowest[t] + rawMask[t]), rawBits[t], rawMask[t]
	}
}

func tokenOf(v uint64) uint8 {
	sign := uint64(int64(v) >> 63)
	v ^= sign
	by := byLength[bits.Len64(v)]
	return uint8(v>>(by.shift&63)) + by.add | uint8(sign)&negative
}

// Magnitude makes a context of a signed number: one for each up to 15, and from
// there one for each length in bits.
func Magnitude(v uint64) uint8 {
	v ^= uint64(int64(v) >> 63)
	return uint8(min(v, uint64(11+bits.Len64(v)), Contexts-1))
}
