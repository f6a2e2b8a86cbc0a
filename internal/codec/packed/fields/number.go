package fields

import (
	"math"
	"math/bits"

	"github.com/daybook/daybook/internal/codec/packed/entropy"
)

// The form of a decimal has three parts, of five bits each.
type decimalForm struct {
	// scale is how many of the value's digits lie after the point.
	scale uint8
	// Zeros are dropped from the end of the fraction while it has more digits than this.
	fraction uint8
	// Zeros are put before the whole part while it has fewer digits than this.
	whole uint8
}

const maxDigits = 31

func (f decimalForm) pack() uint64 {
	return uint64(f.scale) | uint64(f.fraction)<<5 | uint64(f.whole)<<10
}

func unpackDecimal(form uint64) decimalForm {
	return decimalForm{uint8(form & maxDigits), uint8(form >> 5 & maxDigits), uint8(form >> 10 & maxDigits)}
}

var powers = func() (p [20]uint64) {
	p[0] = 1
	for i := 1; i < len(p); i++ {
		p[i] = 10 * p[i-1]
	}
	return p
}()

func isDigit(c byte) bool { return c-'0' < 10 }

// parseDecimal reads the longest number at the start of b that a value can hold, and returns
// its size. The form is exact: it has the digits as they are written.
func parseDecimal(b []byte) (value, form uint64, size int) {
	sign := 0
	if len(b) > 0 && b[0] == '-' {
		sign = 1
	}
	value, i := digits(b, sign, 0)
	if i == sign {
		return 0, 0, 0
	}
	f := decimalForm{whole: uint8(i - sign)}
	if i < len(b) && b[i] == '.' {
		var end int
		if value, end = digits(b, i+1, value); end > i+1 {
			f.scale, i = uint8(end-i-1), end
		}
	}
	if f.fraction = f.scale; sign == 1 {
		if value == 0 {
			return 0, 0, 0 // the sign of a negative zero is a literal
		}
		value = -value
	}
	return value, f.pack(), i
}

// digits extends value by the digits from b[i] on, while it stays below 2^63.
func digits(b []byte, i int, value uint64) (uint64, int) {
	for end := min(len(b), i+maxDigits); i < end && isDigit(b[i]) && value < math.MaxInt64/10; i++ {
		value = 10*value + uint64(b[i]-'0')
	}
	return value, i
}

func magnitude(v uint64) uint64 { return uint64(max(int64(v), -int64(v))) }

func countDigits(v uint64) int {
	n := bits.Len64(v) * 1233 >> 12
	if v >= powers[n] {
		n++
	}
	return n
}

// eightDigits returns the text of v, which is below 10^8, as a little-endian word. It
// divides all the lanes of the word at once: by 10^4, by 100 and by 10.
func eightDigits(v uint64) uint64 {
	x := v/1e4 | v%1e4<<32
	high := x * 10486 >> 20 & 0x7f_0000007f
	x = high | (x-100*high)<<16
	high = x * 103 >> 10 & 0x000f_000f_000f_000f
	return high | (x-10*high)<<8 | 0x30303030_30303030
}

// putDigits prints v, which has at most n digits, as n digits at out[at]. n is at least 1.
// Like all that print here, it returns the end, and may overwrite bytes beyond that.
func putDigits(out []byte, at int, v uint64, n int) int {
	if n > 8 {
		high := v / 1e8
		if n > 16 {
			at = putDigits(out, at, high, n-8)
		} else {
			le.PutUint64(out[at:at+8], eightDigits(high)>>(uint(128-8*n)&63))
			at += n - 8
		}
		v, n = v-1e8*high, 8
	}
	le.PutUint64(out[at:at+8], eightDigits(v)>>(uint(64-8*n)&63))
	return at + n
}

func putDecimal(out []byte, at int, v, form uint64) int {
	if int64(v) < 0 {
		out[at] = '-'
		at, v = at+1, -v
	}
	if form == 0 {
		if v >= 1e8 {
			return putDigits(out, at, v, countDigits(v))
		}
		text := eightDigits(v)
		zeros := uint(bits.TrailingZeros64(text&0x0f0f0f0f_0f0f0f0f|1<<56)) / 8
		le.PutUint64(out[at:at+8], text>>(8*zeros&63))
		return at + 8 - int(zeros)
	}
	f := unpackDecimal(form)
	scale := int(f.scale)
	end := putDigits(out, at, v, max(countDigits(v), scale+max(int(f.whole), 1)))
	if scale == 0 {
		return end
	}
	// Moving the fraction aside is quicker than dividing by a power that is not a constant.
	point := end - scale
	if scale <= 8 {
		le.PutUint64(out[point+1:point+9], le.Uint64(out[point:point+8]))
	} else {
		copy(out[point+1:], out[point:end])
	}
	out[point] = '.'
	return trimFraction(out, point, scale, int(f.fraction))
}

// A head is the digits before the last eight of a whole number. In times and ids they seldom change.
type head struct {
	value, text uint64
	size        int
}

// put prints v, which has 9 to 16 digits.
func (h *head) put(out []byte, at int, v uint64) int {
	if high := v / 1e8; high != h.value {
		n := countDigits(high)
		*h = head{value: high, text: eightDigits(high) >> (uint(64-8*n) & 63), size: n}
	}
	le.PutUint64(out[at:at+8], h.text)
	at += h.size
	le.PutUint64(out[at:at+8], eightDigits(v-1e8*h.value))
	return at + 8
}

// trimFraction drops zeros from the end of the n digits after a point, down to least digits,
// and the point too if none is left. It returns the end.
func trimFraction(out []byte, point, n, least int) int {
	for n > least && out[point+n] == '0' {
		n--
	}
	return point + n + min(n, 1)
}

// A padding is the least number of digits that a field is written with. One padding fits
// "1.50" and "1.25", and another "1.5" and "1.25", so it seldom changes within a field.
type padding uint8

// fit changes p, if it must, for a value that is written with so many digits. padded says
// that one of them is a zero that could be left out.
func (p *padding) fit(digits uint8, padded bool) uint8 {
	if padded {
		*p = padding(digits)
	} else if uint8(*p) > digits {
		*p = 0
	}
	return uint8(*p)
}

// settleDecimals turns exact forms into ones that seldom change, and gives the values a common
// scale if that makes them cheaper.
func settleDecimals(values, forms []uint64) {
	var whole, fraction padding
	settle := func(i int) uint64 {
		f, v := unpackDecimal(forms[i]), magnitude(values[i])
		f.whole = whole.fit(f.whole, int(f.whole) > max(countDigits(v)-int(f.scale), 1))
		f.fraction = fraction.fit(f.scale, f.scale > 0 && v%10 == 0)
		return f.pack()
	}
	// A first look finds the padding to begin with.
	for i := range min(len(values), 64) {
		settle(i)
	}
	var scales [maxDigits + 1]int
	for i := range values {
		forms[i] = settle(i)
		scales[forms[i]&maxDigits]++
	}
	if scales[forms[0]&maxDigits] < len(values) {
		rescale(values, forms, commonScale(values, forms, &scales))
	}
}

// commonScale tries no scale, and those that suffice for most values and for all.
func commonScale(values, forms []uint64, scales *[maxDigits + 1]int) (best uint8) {
	const sample = 128
	least, seen := float32(math.MaxFloat32), 0
	for scale, n := range scales {
		if seen += n; scale > 0 && (n == 0 || seen < len(values)/2) {
			continue
		}
		var v, f [sample]uint64
		n = copy(v[:], values)
		copy(f[:], forms)
		rescale(v[:n], f[:n], uint8(scale))
		cost := entropy.Cost(v[:n], len(values))
		for i := n - 1; i > 0; i-- {
			v[i] -= v[i-1]
		}
		cost = min(cost, entropy.Cost(v[1:n], len(values)))
		for i := range n {
			f[i] &= maxDigits
		}
		// The sample cannot show what keys will save, and they need a common scale.
		if cost += 2 * entropy.Cost(f[:n], len(values)); cost < least {
			best, least = uint8(scale), cost
		}
	}
	return best
}

// rescale raises the scale of each value that has a lower one, and room for more digits.
func rescale(values, forms []uint64, scale uint8) {
	for i, v := range values {
		f := unpackDecimal(forms[i])
		if more := int(scale) - int(f.scale); more > 0 && countDigits(magnitude(v))+more < 19 {
			f.scale = scale
			values[i], forms[i] = v*powers[more], f.pack()
		}
	}
}

// The form of a Hex value is its number of digits less one, and this for capital letters.
const upperCase = 8

func putHex(out []byte, at int, v, form uint64) int {
	// Each half byte is spread over a byte, and those above 9 are raised to letters.
	x := v & math.MaxUint32
	x = (x | x<<16) & 0x0000ffff_0000ffff
	x = (x | x<<8) & 0x00ff00ff_00ff00ff
	x = (x | x<<4) & 0x0f0f0f0f_0f0f0f0f
	toLetter := uint64('a' - '9' - 1)
	if form&upperCase != 0 {
		toLetter = 'A' - '9' - 1
	}
	x += 0x30303030_30303030 + toLetter*((x+0x06060606_06060606)>>4&0x01010101_01010101)
	n := int(form%upperCase) + 1
	le.PutUint64(out[at:at+8], bits.ReverseBytes64(x)>>(uint(64-8*n)&63))
	return at + n
}

// fixedBits returns the bits of a fixed-width value. Any form but 0 makes it a floating-point
// number: the value over 10 to the power of the form less one.
func fixedBits(kind Kind, v, form uint64) uint64 {
	if form %= 16; form == 0 {
		return v
	}
	f := float64(int64(v)) / float64(powers[form-1])
	if kind == Fixed32 {
		return uint64(math.Float32bits(float32(f)))
	}
	return math.Float64bits(f)
}

// asDecimal returns the value that gives these bits in a form, if there is one.
func asDecimal(kind Kind, bits, form uint64) (uint64, bool) {
	f, most := math.Float64frombits(bits), 1e13
	if kind == Fixed32 {
		f, most = float64(math.Float32frombits(uint32(bits))), 1e7
	}
	if f = math.Round(f * float64(powers[form-1])); math.Abs(f) < most {
		return uint64(int64(f)), fixedBits(kind, uint64(int64(f)), form) == bits
	}
	return 0, false
}

// settleFixed turns floating-point numbers into decimals, if most are short ones.
func settleFixed(kind Kind, values, forms []uint64) {
	const mostForm = 10
	var form uint64
	sample, short := values[:min(len(values), 64)], 0
	for _, v := range sample {
		for f := uint64(1); f <= mostForm; f++ {
			if _, ok := asDecimal(kind, v, f); ok {
				form, short = max(form, f), short+1
				break
			}
		}
	}
	if short < len(sample)*7/8 || form == 0 {
		return
	}
	for i, v := range values {
		if decimal, ok := asDecimal(kind, v, form); ok {
			values[i], forms[i] = decimal, form
		}
	}
}
