// Package entropy turns series of 64-bit numbers into few bits, and back quickly.
//
// A number is split into a token, which gives its sign and rough size, and raw
// bits. Tokens are coded with tabled asymmetric numeral systems (tANS), which
// decodes with one table lookup, like a Huffman code, but spends a fraction of a
// bit on a token that is nearly certain. A series may have several tables, among
// which a context picks for each number. docs/packed.md gives the bits.
package entropy

import (
	"encoding/binary"
	"math/bits"
)

// loadBits is how many bits one load gives, wherever in a byte they begin.
const loadBits = 56

var le = binary.LittleEndian

// A Writer appends bits to bytes, lowest bit first.
type Writer struct {
	buf     []byte
	pending uint64
	n       uint
}

// Reset makes w append to dst.
func (w *Writer) Reset(dst []byte) { *w = Writer{buf: dst} }

// Bytes returns all that was written, filled up with zero bits.
func (w *Writer) Bytes() []byte {
	return le.AppendUint64(w.buf, w.pending)[:len(w.buf)+int(w.n+7)/8]
}

// Bits writes the low n bits of v.
func (w *Writer) Bits(v uint64, n uint) {
	v &= 1<<n - 1
	w.pending |= v << w.n
	if w.n += n; w.n >= 64 {
		w.buf = le.AppendUint64(w.buf, w.pending)
		w.n -= 64
		w.pending = v >> (n - w.n)
	}
}

// Flag writes one bit, and returns it for the caller to branch on.
func (w *Writer) Flag(set bool) bool {
	if set {
		w.Bits(1, 1)
	} else {
		w.Bits(0, 1)
	}
	return set
}

// Count writes a number that is seldom large, in an Exp-Golomb code.
func (w *Writer) Count(v int) {
	n := uint(bits.Len(uint(v+1))) - 1
	w.Bits(1<<n, n+1)
	w.Bits(uint64(v+1), n)
}

// Number writes any number, as its token and its raw bits.
func (w *Writer) Number(v uint64) {
	t := tokenOf(v)
	w.Bits(uint64(t), 8)
	w.Bits(v, uint(rawBits[t]))
}

// A Reader reads what a [Writer] wrote. Once it has failed it gives zeros, which
// are in every range, so a caller need not check after each step.
type Reader struct {
	// buf has a spare word at its end, so that any bit can be reached by one load.
	buf     []byte
	at, end uint
}

// Reset makes r read a copy of b.
func (r *Reader) Reset(b []byte) {
	r.buf = le.AppendUint64(append(r.buf[:0], b...), 0)
	r.at, r.end = 0, 8*uint(len(b))
}

// Fail marks the bits as unsound.
func (r *Reader) Fail() { r.at = r.end + 1 }

// Failed reports whether the bits ran out or were found unsound.
func (r *Reader) Failed() bool { return r.at > r.end }

// Done reports whether r has come into the last byte without failing.
func (r *Reader) Done() bool { return !r.Failed() && r.end-r.at < 8 }

// Bits reads n bits.
func (r *Reader) Bits(n uint) uint64 {
	if n > loadBits {
		low := r.Bits(32)
		return low | r.Bits(n-32)<<32
	}
	at := r.at
	if r.at += n; r.Failed() {
		r.Fail()
		return 0
	}
	return le.Uint64(r.buf[at/8:]) >> (at % 8) & (1<<n - 1)
}

// Flag reads one bit.
func (r *Reader) Flag() bool { return r.Bits(1) == 1 }

// Count reads a count, and fails if it is above most.
func (r *Reader) Count(most int) int {
	if r.Failed() {
		return 0
	}
	n := uint(bits.TrailingZeros64(le.Uint64(r.buf[r.at/8:])>>(r.at%8) | 1<<32))
	r.at += n + 1
	v := int64(1<<n|r.Bits(n)) - 1
	if v > int64(most) || r.Failed() {
		r.Fail()
		return 0
	}
	return int(v)
}

// Number reads any number.
func (r *Reader) Number() uint64 {
	t := r.Bits(8)
	return lowest[t] + r.Bits(uint(rawBits[t]))
}
