package fields

import (
	"bytes"
	"hash/maphash"
	"math/bits"
)

// spread is odd, so multiplying by it mixes a value and loses nothing.
const spread = 0x9e3779b97f4a7c15

// The seed decides only where entries lie, never their numbers.
var seed = maphash.MakeSeed()

// mix makes one path of two.
func mix(a, b uint64) uint64 {
	h := (a ^ b>>29 + b) * spread
	return h ^ h>>32 + 1
}

// pathOf hashes a name. Names that collide only share a field.
func pathOf(name []byte) uint64 {
	h := uint64(len(name))
	for ; len(name) >= 8; name = name[8:] {
		h = mix(h, le.Uint64(name))
	}
	var rest uint64
	for _, c := range name {
		rest = rest<<8 | uint64(c)
	}
	return mix(h, rest)
}

// An interner numbers pairs of a tag and some bytes in the order that it first sees them.
type interner struct {
	// slots is a hash table of numbers, plus one.
	slots  []uint32
	hashes []uint64
	texts  [][]byte
}

func (t *interner) reset() {
	clear(t.texts)
	t.hashes, t.texts = t.hashes[:0], t.texts[:0]
	t.rehash(1 << 8)
}

func (t *interner) rehash(size int) {
	t.slots = resize(t.slots, size)
	clear(t.slots)
	for i, h := range t.hashes {
		for t.slots[h&uint64(size-1)] != 0 {
			h++
		}
		t.slots[h&uint64(size-1)] = uint32(i + 1)
	}
}

// number keeps text if it is new.
func (t *interner) number(tag uint64, text []byte) (n int, isNew bool) {
	// Where the texts are equal, equal hashes mean equal tags.
	hash, mask := maphash.Bytes(seed, text)^bits.RotateLeft64(tag*spread, 32), uint64(len(t.slots)-1)
	at := hash & mask
	for ; t.slots[at] != 0; at = (at + 1) & mask {
		if n = int(t.slots[at] - 1); t.hashes[n] == hash && bytes.Equal(t.texts[n], text) {
			return n, false
		}
	}
	t.hashes, t.texts = append(t.hashes, hash), append(t.texts, text)
	if t.slots[at] = uint32(len(t.texts)); 2*len(t.texts) > len(t.slots) {
		t.rehash(4 * len(t.slots))
	}
	return len(t.texts) - 1, true
}
