package exchange

import "hash/maphash"

type orderKey struct {
	account Name
	id      uint64
}

// An order is the record of a taken id. It is kept while the order is open or
// recent.
type order struct {
	orderKey
	// qty, level and the links of the level's queue are set while it is open.
	qty        Decimal
	level      ref
	prev, next ref
	recent     bool
}

func (o *order) isOpen() bool { return o.level != 0 }

// An orderTable holds every order whose id is taken, and finds it by key.
//
// Its index is a hash table with linear probing. A Go map would do the job, but
// under endless inserts and deletes its tombstones make it allocate now and
// then, and it would hold each key a second time.
type orderTable struct {
	slab[order]

	// The seed is random so that no client can choose ids that collide. It
	// decides only where a key lies in buckets, which nothing iterates over.
	seed    maphash.Seed
	buckets []bucket // a power of two, at most half full
	count   int

	// window lists the recent orders. Once full it is a ring that starts at oldest.
	window     pagedList[uint32, ref]
	windowSize int
	oldest     uint32
}

type bucket struct {
	hash  uint32
	order ref
}

func newOrderTable(windowSize int) orderTable {
	return orderTable{slab: newSlab[order](), seed: maphash.MakeSeed(), buckets: make([]bucket, 8), windowSize: windowSize}
}

func (t *orderTable) hash(key orderKey) uint32 { return uint32(maphash.Comparable(t.seed, key)) }

func (t *orderTable) mask() uint32 { return uint32(len(t.buckets) - 1) }

// find returns the order that has taken key, or zero.
func (t *orderTable) find(key orderKey) ref {
	hash, mask := t.hash(key), t.mask()
	for i := hash & mask; ; i = (i + 1) & mask {
		if b := t.buckets[i]; b.order == 0 || (b.hash == hash && t.get(b.order).orderKey == key) {
			return b.order
		}
	}
}

// add records an order under a key that is not taken.
func (t *orderTable) add(key orderKey) ref {
	if t.count++; 2*t.count > len(t.buckets) {
		old := t.buckets
		t.buckets = make([]bucket, 2*len(old))
		for _, b := range old {
			if b.order != 0 {
				t.place(b)
			}
		}
	}
	r := t.put(order{orderKey: key})
	t.place(bucket{hash: t.hash(key), order: r})
	return r
}

func (t *orderTable) place(b bucket) {
	mask := t.mask()
	i := b.hash & mask
	for t.buckets[i].order != 0 {
		i = (i + 1) & mask
	}
	t.buckets[i] = b
}

// markRecent makes r the newest order in the window, which pushes the oldest out
// of a full one.
func (t *orderTable) markRecent(r ref) {
	t.at(r).recent = true
	if int(t.window.len) < t.windowSize {
		t.window.push(r)
		return
	}
	place := t.window.at(t.oldest)
	leaving := *place
	*place = r
	if t.oldest++; t.oldest == t.window.len {
		t.oldest = 0
	}
	t.at(leaving).recent = false
	t.release(leaving)
}

// release frees r and its id, unless the order is still open or recent.
func (t *orderTable) release(r ref) {
	o := t.get(r)
	if o.isOpen() || o.recent {
		return
	}
	mask := t.mask()
	hole := t.hash(o.orderKey) & mask
	for t.buckets[hole].order != r {
		hole = (hole + 1) & mask
	}
	// In place of a tombstone, move back each bucket whose probe passed the hole.
	for i := (hole + 1) & mask; t.buckets[i].order != 0; i = (i + 1) & mask {
		if b := t.buckets[i]; (i-b.hash)&mask >= (i-hole)&mask {
			t.buckets[hole], hole = b, i
		}
	}
	t.buckets[hole] = bucket{}
	t.count--
	t.drop(r)
}
