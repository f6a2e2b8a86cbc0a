package parquetfile

import (
	"encoding/binary"
	"hash/maphash"
	"unicode/utf8"
)

var (
	le   = binary.LittleEndian
	seed = maphash.MakeSeed()
)

// A dictionary numbers the distinct strings of a column. A Go map would hold a second copy of
// each, and its look-ups were the largest cost of an export.
type dictionary struct {
	// plain is the dictionary page, and entries says where each string lies in it.
	plain   []byte
	entries []entry
	// slots is a hash table with linear probing, of indexes plus one. It is at most half full.
	slots []int32
	// recent holds the index of the last string with each fingerprint. Most columns repeat a few words.
	recent [256]int32
}

type entry struct{ start, end uint32 }

// entryCost is about the memory that a string takes besides its bytes.
const entryCost = 20

func (d *dictionary) word(e entry) []byte { return d.plain[e.start:e.end] }

func (d *dictionary) size() int { return len(d.plain) + entryCost*len(d.entries) }

func fingerprint(v []byte) byte {
	if len(v) == 0 {
		return 0
	}
	return v[0]*29 + v[len(v)/2]*11 + v[len(v)-1] + byte(len(v))<<5
}

// recall is a quick try at index, which changes nothing.
func (d *dictionary) recall(v []byte) (index int32, ok bool) {
	index = d.recent[fingerprint(v)]
	return index, int(index) < len(d.entries) && string(d.word(d.entries[index])) == string(v)
}

// index returns the number of v, which it adds if need be. ok is false if v is not UTF-8.
func (d *dictionary) index(v []byte) (index int32, ok bool) {
	if 2*len(d.entries) >= len(d.slots) {
		d.slots = make([]int32, max(2*len(d.slots), 16))
		for i, e := range d.entries {
			*d.find(d.word(e)) = int32(i + 1)
		}
	}
	slot := d.find(v)
	if *slot == 0 {
		if !utf8.Valid(v) {
			return 0, false
		}
		d.plain = appendPlain(d.plain, v)
		d.entries = append(d.entries, entry{uint32(len(d.plain) - len(v)), uint32(len(d.plain))})
		*slot = int32(len(d.entries))
	}
	d.recent[fingerprint(v)] = *slot - 1
	return *slot - 1, true
}

// find returns the slot of v, or the empty one where it belongs.
func (d *dictionary) find(v []byte) *int32 {
	for i := maphash.Bytes(seed, v); ; i++ {
		slot := &d.slots[i&uint64(len(d.slots)-1)]
		if *slot == 0 || string(d.word(d.entries[*slot-1])) == string(v) {
			return slot
		}
	}
}

func (d *dictionary) reset() {
	clear(d.slots)
	if len(d.slots) > 8*len(d.entries) {
		d.slots = nil
	}
	d.plain, d.entries = emptied(d.plain), emptied(d.entries)
}
