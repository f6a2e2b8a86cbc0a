package entropy

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestTokensCoverEveryNumberOnce(t *testing.T) {
	var next uint64
	for token := range negative {
		low, high := lowest[token], lowest[token]+rawMask[token]
		if low != next || tokenOf(low) != uint8(token) || tokenOf(high) != uint8(token) {
			t.Fatalf("token %d stands for %d to %d, after %d", token, low, high, next-1)
		}
		if mirror := uint8(negative + token); tokenOf(^low) != mirror || lowest[mirror] != ^high {
			t.Fatalf("token %d does not mirror %d", mirror, token)
		}
		next = high + 1
	}
	if next != 1<<63 {
		t.Errorf("the tokens end at %d", next)
	}
}

func TestBitsRoundTrip(t *testing.T) {
	type item struct {
		bits, number uint64
		n            uint
		count        int
	}
	rapid.Check(t, func(t *rapid.T) {
		items := rapid.SliceOf(rapid.Custom(func(t *rapid.T) item {
			return item{
				bits: rapid.Uint64().Draw(t, "bits"), n: rapid.UintRange(0, 64).Draw(t, "n"),
				number: uint64(rapid.Int64().Draw(t, "number")), count: rapid.IntRange(0, 1<<20).Draw(t, "count"),
			}
		})).Draw(t, "items")
		var w Writer
		for _, it := range items {
			w.Bits(it.bits, it.n)
			w.Number(it.number)
			w.Count(it.count)
		}
		var r Reader
		r.Reset(w.Bytes())
		for _, want := range items {
			want.bits &= 1<<want.n - 1
			if got := (item{bits: r.Bits(want.n), n: want.n, number: r.Number(), count: r.Count(want.count)}); got != want {
				t.Fatalf("read %+v, want %+v", got, want)
			}
		}
		if !r.Done() {
			t.Fatal("bits are left, or ran out")
		}
		if r.Bits(8); !r.Failed() || r.Count(9) != 0 || r.Number() != 0 {
			t.Fatal("read past the end")
		}
	})
}

func TestACountAboveItsBoundFails(t *testing.T) {
	var w Writer
	var r Reader
	w.Count(10)
	if r.Reset(w.Bytes()); r.Count(9) != 0 || !r.Failed() {
		t.Error("10 passed for at most 9")
	}
}

// drawSeries gives each context its own range of numbers, and a rate of outliers.
func drawSeries(t *rapid.T) (values []uint64, contexts []uint8) {
	rng := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
	kinds := rapid.IntRange(1, Contexts).Draw(t, "contexts")
	width := rapid.SampledFrom([]int{0, 0, 1, 4, 20, 46, 50, 64}).Draw(t, "bits")
	outliers := rapid.SampledFrom([]float64{0, 0.01, 0.5}).Draw(t, "outliers")
	for range rapid.SampledFrom([]int{1, 2, 30, 1000, 16_384}).Draw(t, "values") {
		context := rng.IntN(kinds)
		v := uint64(context%16) + rng.Uint64()>>(64-width*(context+1)/kinds)
		if rng.Float64() < outliers {
			v = uint64(int64(rng.Uint64()) >> (63 - rng.IntN(max(width, 8))))
		}
		values, contexts = append(values, v), append(contexts, uint8(context))
	}
	if rapid.Bool().Draw(t, "no contexts") {
		contexts = nil
	}
	return values, contexts
}

func written(e *Encoder, values []uint64, contexts []uint8) []byte {
	var w Writer
	e.Load(values)
	e.Write(&w, contexts)
	return w.Bytes()
}

func TestSeriesRoundTrip(t *testing.T) {
	e, d := new(Encoder), new(Decoder)
	rapid.Check(t, func(t *rapid.T) {
		values, contexts := drawSeries(t)
		var r Reader
		r.Reset(written(e, values, contexts))
		got := make([]uint64, len(values))
		if d.Read(&r, got, contexts); !r.Done() || !slices.Equal(got, values) {
			t.Fatalf("the series differs; the reader failed: %v", r.Failed())
		}
	})
}

func TestACutSeriesFails(t *testing.T) {
	e, d := new(Encoder), new(Decoder)
	rapid.Check(t, func(t *rapid.T) {
		values, contexts := drawSeries(t)
		b := written(e, values, contexts)
		var r Reader
		r.Reset(b[:rapid.IntRange(0, len(b)-1).Draw(t, "size")])
		if d.Read(&r, values, contexts); !r.Failed() {
			t.Fatal("it passed")
		}
	})
}

func TestASeriesTakesLittleMoreThanItsEntropy(t *testing.T) {
	const n = 16_000
	rng := rand.New(rand.NewPCG(1, 2))
	coin := func(p float64) float64 { return -p*math.Log2(p) - (1-p)*math.Log2(1-p) }
	toss := func(p float64) uint64 { return uint64(rng.Float64() + p) }
	for _, c := range []struct {
		name         string
		bits         float64
		withContexts bool
		next         func(before uint64, context uint8) uint64
	}{
		{"rare exceptions", coin(0.03), false, func(uint64, uint8) uint64 { return toss(0.03) }},
		{"a bent coin", coin(0.1), false, func(uint64, uint8) uint64 { return toss(0.1) }},
		{"runs", coin(0.1), false, func(before uint64, _ uint8) uint64 { return before ^ toss(0.1) }},
		{"signed steps", 11, false, func(uint64, uint8) uint64 { return rng.Uint64N(2048) - 1024 }},
		{"sizes by context", 6, true, func(_ uint64, context uint8) uint64 { return rng.Uint64N(1 << (4 * context)) }},
	} {
		values, contexts := make([]uint64, n), make([]uint8, n)
		for i := 1; i < n; i++ {
			contexts[i] = uint8(i % 4)
			values[i] = c.next(values[i-1], contexts[i])
		}
		if !c.withContexts {
			contexts = nil
		}
		if got := 8 * float64(len(written(new(Encoder), values, contexts))) / n; got > c.bits*1.02+0.02 {
			t.Errorf("%s: %.3f bits a value, for an entropy of %.3f", c.name, got, c.bits)
		}
	}
}
