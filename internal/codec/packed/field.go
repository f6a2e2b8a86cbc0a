package packed

import (
	"math/bits"

	"github.com/daybook/daybook/internal/codec/packed/entropy"
	"github.com/daybook/daybook/internal/segment"
)

// A field is the bytes of a record's body that a column holds, read as a number.
type field struct {
	// width is 1, 2, 4 or 8.
	offset, width int
	bigEndian     bool
}

// leadField is a word of the lead, by its offset in a whole record.
func leadField(word int) field {
	return field{offset: segment.LengthSize + word*wordSize, width: wordSize}
}

// load reads the field from the bodies that begin at starts. It may read up to a
// word past it, but not past the block.
func (f field) load(dst []uint64, block []byte, starts []uint32) []uint64 {
	dst = dst[:len(starts)]
	mask := ^uint64(0) >> (64 - 8*f.width)
	for i, start := range starts {
		b := block[int(start)+f.offset:]
		if len(b) >= wordSize {
			dst[i] = le.Uint64(b) & mask
		} else {
			var word [wordSize]byte
			copy(word[:], b)
			dst[i] = le.Uint64(word[:]) & mask
		}
	}
	if f.bigEndian {
		f.swap(dst, dst)
	}
	return dst
}

func (f field) swap(dst, values []uint64) []uint64 {
	shift := uint(64-8*f.width) & 63
	for i, v := range values {
		dst[i] = bits.ReverseBytes64(v) >> shift
	}
	return dst[:len(values)]
}

// store is the inverse of load. It may use spare, which is as long as values.
func (f field) store(block []byte, starts []uint32, values, spare []uint64) {
	if f.bigEndian {
		values = f.swap(spare, values)
	}
	block, values = block[f.offset:], values[:len(starts)]
	switch f.width {
	case 1:
		for i, at := range starts {
			block[at] = byte(values[i])
		}
	case 2:
		for i, at := range starts {
			le.PutUint16(block[at:], uint16(values[i]))
		}
	case 4:
		for i, at := range starts {
			le.PutUint32(block[at:], uint32(values[i]))
		}
	default:
		for i, at := range starts {
			le.PutUint64(block[at:uint(at)+wordSize], values[i])
		}
	}
}

func (f field) write(w *entropy.Writer) {
	w.Bits(uint64(bits.TrailingZeros(uint(f.width))), 2)
	w.Flag(f.bigEndian)
	w.Count(f.offset)
}

func readField(r *entropy.Reader, bodySize int) field {
	f := field{width: 1 << r.Bits(2), bigEndian: r.Flag()}
	f.offset = r.Count(bodySize - f.width)
	return f
}
