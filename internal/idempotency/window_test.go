package idempotency

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"runtime"
	"testing"

	"github.com/daybook/daybook/internal/record"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/tests/sweep"
)

func nthDigest(n int) record.Digest {
	return record.Digest{byte(n), byte(n >> 8), byte(n >> 16), 1}
}

func encoded(frozen io.WriterTo) []byte {
	var b bytes.Buffer
	if size := must.Get(frozen.WriteTo(&b)); size != int64(b.Len()) {
		panic(fmt.Sprintf("wrote %d bytes, and reported %d", b.Len(), size))
	}
	return b.Bytes()
}

func loaded(data []byte, count, size int) (*Window, error) {
	w := NewWindow(size)
	return w, w.Load(bufio.NewReader(bytes.NewReader(data)), count)
}

func TestAWindowAgreesWithAMap(t *testing.T) {
	for _, size := range []int{1, 2, 7, chunkLen - 1, chunkLen, chunkLen + 1, 3000} {
		// The second start makes the keys' numbers wrap around.
		for _, start := range []uint32{0, 1<<32 - 2*chunkLen} {
			random, w := rand.New(rand.NewPCG(sweep.Seed(), uint64(size))), NewWindow(size)
			w.first = start
			// A key can come again while it is known, when a replay has a larger window than the writer had.
			newest, places := map[int]int{}, []Place{}
			var at Place
			for step := range sweep.Size(8000, 200_000) {
				key := random.IntN(3 * size)
				got, found := w.Find(nthDigest(key))
				index, added := newest[key]
				if want := added && index >= len(places)-size; found != want || found && got != places[index] {
					t.Fatalf("size %d, start %d, seed %d, step %d: found is %t at %v, want %t", size, start, sweep.Seed(), step, found, got, want)
				}
				at = Place{Input: at.Input + 1 + random.Uint64N(3), Event: at.Event + random.Uint64N(300)}
				w.Add(nthDigest(key), at)
				newest[key], places = len(places), append(places, at)
				must.Equal(t, "the length", w.Len(), min(len(places), size))
				if step%7000 == 6999 {
					w = must.Get(loaded(encoded(w.Freeze()), w.Len(), size))
				}
			}
		}
	}
}

func TestAFrozenWindowStaysAsItWas(t *testing.T) {
	w := NewWindow(1500)
	add := func(from, to int) {
		for n := from; n < to; n++ {
			w.Add(nthDigest(n), Place{Input: uint64(n), Event: uint64(n)})
		}
	}
	add(0, 2000)
	want, frozen, got := encoded(w.Freeze()), w.Freeze(), make(chan []byte)
	go func() { got <- encoded(frozen) }()
	add(2000, 6000)
	must.Equal(t, "whether it is the same while keys are added", bytes.Equal(<-got, want), true)
	must.Equal(t, "whether it is the same once all its keys are gone", bytes.Equal(encoded(frozen), want), true)
}

func TestAKeyCostsAtMost40Bytes(t *testing.T) {
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	// The table has just grown at this size, and so has the most buckets for each key.
	size := maxChain<<sweep.Size(13, 17) + 1
	before, w := heap(), NewWindow(size)
	for n := range 3 * size {
		// Even keys that lie a million inputs and a billion events apart are small in a snapshot.
		w.Add(nthDigest(n), Place{Input: uint64(n) << 20, Event: uint64(n) << 30})
	}
	inMemory, inSnapshot := heap()-before, len(encoded(w.Freeze()))
	if inMemory > 40*size || inSnapshot > 40*size {
		t.Errorf("%d keys take %d bytes in memory and %d in a snapshot", w.Len(), inMemory, inSnapshot)
	}
}

func FuzzLoad(f *testing.F) {
	w := NewWindow(3)
	for n := range 5 {
		w.Add(nthDigest(n), Place{Input: 1 << (10 * n), Event: 7})
	}
	sound := encoded(w.Freeze())
	f.Add(sound, 3)
	f.Add(sound, 1<<30)
	f.Add(sound[:len(sound)-1], 3)
	f.Add(bytes.Repeat([]byte{0xff}, 40), 1)
	f.Fuzz(func(t *testing.T, data []byte, count int) {
		const size = 4
		w, err := loaded(data, count, size)
		if err != nil {
			return
		}
		must.Equal(t, "the length", w.Len(), min(max(count, 0), size))
		once := encoded(w.Freeze())
		twice := encoded(must.Get(loaded(once, w.Len(), size)).Freeze())
		must.Equal(t, "what is written after loading it again", string(twice), string(once))
	})
}
