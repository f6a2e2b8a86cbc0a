// Package idempotency remembers the newest idempotency keys, and where in the logs each was first
// answered. The answers themselves stay in the logs, so a key costs the same whatever it caused.
package idempotency

import (
	"crypto/sha256"
	"encoding/binary"
	"hash/maphash"
	"slices"

	"github.com/daybook/daybook/internal/record"
)

const (
	// DefaultWindow is how many keys are remembered unless the user says.
	DefaultWindow = 1 << 20
	// MaxWindow is the most that can be.
	MaxWindow = 1 << 30
	// MaxKey bounds the length of a key.
	MaxKey = 255

	chunkLen = 1024
	// maxChain bounds the average number of keys in a bucket.
	maxChain = 10
)

// DigestOf returns what stands for a caller's key. The caller's length comes first, so that no
// other caller can make the same text.
func DigestOf(caller, key string) record.Digest {
	text := binary.LittleEndian.AppendUint32(make([]byte, 0, 128), uint32(len(caller)))
	sum := sha256.Sum256(append(append(text, caller...), key...))
	return record.Digest(sum[:])
}

// Remainder returns the digest for the rest of a call of which a crash has kept only the first inputs.
// It depends on the seq of the first, since the key may be forgotten and used again before this one is.
func Remainder(d record.Digest, input uint64) record.Digest {
	text := append([]byte{0xff, 0xff, 0xff, 0xff}, d[:]...) // which begins with no caller's length
	sum := sha256.Sum256(binary.LittleEndian.AppendUint64(text, input))
	return record.Digest(sum[:])
}

// A Place is where a call's records begin: the seqs of its first input, and of the next event.
type Place struct{ Input, Event uint64 }

// A chunk holds consecutive keys. An entry of digests and places is written only once.
type chunk struct {
	digests [chunkLen]record.Digest
	places  [chunkLen]Place
	// older is the number of the key before this one in its bucket.
	older [chunkLen]uint32
}

// A run is keys in the order of their arrival. They are numbered in that order, modulo 2^32.
type run struct {
	chunks []*chunk
	// first is the number of the oldest, which lies in chunks[0].
	first uint32
	count int
}

func (r *run) at(number uint32) (*chunk, uint32) {
	return r.chunks[(number-r.first+r.first%chunkLen)/chunkLen], number % chunkLen
}

// A Window holds the newest keys, in 35 to 39 bytes each. It is for one goroutine at a time.
//
// Each bucket of its hash table is a chain from newer keys to older ones, which ends at the first that
// has left the window. So dropping a key costs nothing.
type Window struct {
	run
	size    int
	seed    maphash.Seed
	buckets []bucket
}

type bucket struct {
	// newest is the number of its newest key.
	newest uint32
	// filter spares most new keys the walk along the chain, each step of which misses the processor's
	// cache. It still has keys that have left the window, until a walk that finds nothing renews it.
	filter filter
}

// A filter is a Bloom filter, in which a key has one bit of each word.
type filter [3]uint64

func (f filter) with(hash uint64) filter {
	return filter{f[0] | 1<<(hash>>58), f[1] | 1<<(hash>>52&63), f[2] | 1<<(hash>>46&63)}
}

// NewWindow returns an empty window that will hold size keys.
func NewWindow(size int) *Window {
	return &Window{size: size, seed: maphash.MakeSeed(), buckets: make([]bucket, 1)}
}

// Len returns how many keys it holds.
func (w *Window) Len() int { return w.count }

// Size returns how many it can hold.
func (w *Window) Size() int { return w.size }

func (w *Window) hash(d record.Digest) uint64 { return maphash.Comparable(w.seed, d) }

func (w *Window) bucket(hash uint64) *bucket { return &w.buckets[hash&uint64(len(w.buckets)-1)] }

// Find returns where a key was first answered.
func (w *Window) Find(d record.Digest) (Place, bool) {
	hash := w.hash(d)
	b := w.bucket(hash)
	if b.filter.with(hash) != b.filter {
		return Place{}, false
	}
	var live filter
	// A bucket that is unused or stale leads into another's chain, which is harmless.
	for number, before := b.newest, uint32(w.count); number-w.first < before; {
		c, i := w.at(number)
		if c.digests[i] == d {
			return c.places[i], true
		}
		live = live.with(w.hash(c.digests[i]))
		number, before = c.older[i], number-w.first
	}
	b.filter = live
	return Place{}, false
}

// Add remembers a key, and forgets the oldest if the window is full.
func (w *Window) Add(d record.Digest, at Place) {
	number := w.first + uint32(w.count)
	if number%chunkLen == 0 {
		w.chunks = append(w.chunks, new(chunk))
	}
	c, i := w.at(number)
	c.digests[i], c.places[i] = d, at
	w.link(number)
	if w.count < w.size {
		w.count++
	} else if w.first++; w.first%chunkLen == 0 {
		w.chunks[0] = nil
		w.chunks = w.chunks[1:]
	}
	w.reserve(w.count)
}

// DropAfter forgets the keys of calls after an input, which turned out not to be committed. None of
// them may have been frozen.
func (w *Window) DropAfter(input uint64) {
	for w.count > 0 {
		number := w.first + uint32(w.count) - 1
		c, i := w.at(number)
		if c.places[i].Input <= input {
			return
		}
		w.bucket(w.hash(c.digests[i])).newest = c.older[i]
		if w.count--; i == 0 {
			w.chunks = w.chunks[:len(w.chunks)-1]
		}
	}
}

func (w *Window) link(number uint32) {
	c, i := w.at(number)
	hash := w.hash(c.digests[i])
	b := w.bucket(hash)
	c.older[i], b.newest, b.filter = b.newest, number, b.filter.with(hash)
}

// reserve makes the hash table large enough for some keys.
func (w *Window) reserve(keys int) {
	buckets := len(w.buckets)
	for keys > buckets*maxChain {
		buckets *= 2
	}
	if buckets == len(w.buckets) {
		return
	}
	w.buckets = slices.Repeat([]bucket{{newest: w.first - 1}}, buckets)
	for i := range uint32(w.count) {
		w.link(w.first + i)
	}
}
