package packed

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/daybook/daybook/internal/codec/packed/entropy"
)

// drawValues draws from a pool, so that values come again, and takes in the extremes.
func drawValues(t *rapid.T, n int) []uint64 {
	pool := rapid.SliceOfN(rapid.Uint64(), 1, 12).Draw(t, "pool")
	return rapid.SliceOfN(rapid.SampledFrom(pool), n, n).Draw(t, "values")
}

func drawRows(t *rapid.T) int { return rapid.IntRange(1, 60).Draw(t, "rows") }

func drawView(t *rapid.T, rows int) *view {
	v := new(view)
	v.show([]column{{values: drawValues(t, rows)}, {values: drawValues(t, rows)}}, nil)
	return v
}

// rewritten returns a reader of what write writes.
func rewritten(write func(*entropy.Writer)) *entropy.Reader {
	var w entropy.Writer
	var r entropy.Reader
	write(&w)
	r.Reset(w.Bytes())
	return &r
}

func checkSame(t *rapid.T, got, want []uint64) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func TestScale(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		values := drawValues(t, drawRows(t))
		base, unit := rapid.Uint64().Draw(t, "base"), rapid.Uint64().Draw(t, "unit")
		for i := range values {
			values[i] = base + unit*values[i]
		}
		s := scaleOf(values)
		got := s.apply(make([]uint64, len(values)), values)
		readScale(rewritten(s.write)).undo(got)
		checkSame(t, got, values)
	})
	if got, want := scaleOf([]uint64{1075, 1000, 1150, 1025}), (scale{base: 1000, unit: 25}); got != want {
		t.Errorf("found %v, want %v", got, want)
	}
}

func TestDictionary(t *testing.T) {
	var c census
	rapid.Check(t, func(t *rapid.T) {
		values := drawValues(t, drawRows(t))
		distinct := len(slices.Compact(slices.Sorted(slices.Values(values))))
		if c.take(values, distinct-1) || !c.take(values, distinct) {
			t.Fatalf("the census did not count %d values", distinct)
		}
		places := make([]uint64, len(values))
		d := c.apply(nil, places, []func(a, b entry) int{byCount, byValue}[rapid.IntRange(0, 1).Draw(t, "order")])
		if !d.undo(places) || d.undo([]uint64{uint64(distinct)}) {
			t.Fatal("the wrong places are in range")
		}
		checkSame(t, places, values)
	})
}

func TestPredictor(t *testing.T) {
	var last history
	rapid.Check(t, func(t *rapid.T) {
		values := drawValues(t, drawRows(t))
		v, p := drawView(t, len(values)), predictor{on: rapid.Bool().Draw(t, "on")}
		for range rapid.IntRange(0, maxKeys).Draw(t, "keys") {
			p = p.with(key{column: rapid.IntRange(0, 1).Draw(t, "column"), part: rapid.IntRange(0, wordSize).Draw(t, "part")})
		}
		s := scaleOf(values)
		got := s.apply(make([]uint64, len(values)), values)
		p.apply(got, got, v, &last)
		readPredictor(rewritten(p.write), 2).undo(got, s, v, &last)
		checkSame(t, got, values)
	})
}

func TestAKeyKeepsRunsApart(t *testing.T) {
	var v view
	v.show([]column{{values: []uint64{0x0100, 0x0200, 0x0107, 0x0207, 0x0109}}}, nil)
	values := []uint64{100, 900, 101, 902, 104}
	predictor{}.with(key{part: 2}).apply(values, values, &v, new(history))
	if want := []uint64{100, 900, 1, 2, 3}; !slices.Equal(values, want) {
		t.Errorf("got %v, want %v", values, want)
	}
}

// Keys that share a slot share a history, so the hash is part of the format.
func TestSlotsNeverChange(t *testing.T) {
	got := []uint64{slotOf(1, 0), slotOf(0, 1), slotOf(1<<63+5, 77)}
	if want := []uint64{3572, 2531, 1840}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestContexts(t *testing.T) {
	var v view
	v.show([]column{{values: []uint64{7, 7, 500, 7, 7, 500}}}, nil)
	for kind, want := range map[contextKind][]uint8{
		ownPast:       nil,
		stepOf:        {7, 0, 20, 20, 0, 20},
		valueOf:       {0, 0, 1, 0, 0, 1},
		valueAndAbove: {0, 1, 2, 3, 1, 2},
		valueAndBelow: {0, 1, 2, 0, 1, 3},
	} {
		c := readContext(rewritten(context{kind: kind}.write), 1)
		if got := c.of(make([]uint8, 6), &v); !slices.Equal(got, want) {
			t.Errorf("kind %d: got %v, want %v", kind, got, want)
		}
	}
}

// drawTables deals records out to two tables, with values from one pool.
func drawTables(t *rapid.T) (source, target *table) {
	source, target = &table{columns: make([]column, 1)}, &table{columns: make([]column, 1)}
	for record, v := range drawValues(t, 2+drawRows(t)) {
		to := source
		if record == 1 || record > 1 && rapid.Bool().Draw(t, "in the target") {
			to = target
		}
		to.records, to.columns[0].values = append(to.records, uint16(record)), append(to.columns[0].values, v)
	}
	return source, target
}

// leftOut keeps only the values whose pick is zero, as a decoder first has them.
func leftOut(values, picks []uint64) []uint64 {
	kept := make([]uint64, len(values))
	for _, row := range zeroRows(nil, picks) {
		kept[row] = values[row]
	}
	return kept
}

func TestReference(t *testing.T) {
	var m matcher
	rapid.Check(t, func(t *rapid.T) {
		source, target := drawTables(t)
		if rapid.Bool().Draw(t, "to itself") {
			source = target
		}
		ref, values := reference{source: source, once: rapid.Bool().Draw(t, "once")}, target.columns[0].values
		links, again, ranks := make([]uint16, len(values)), make([]uint16, len(values)), make([]uint64, len(values))
		ref.apply(links, ranks, values, target, &m)
		q := make(queue, len(source.records)+queueSlack)
		if !ref.undo(again, ranks, target, q) || !slices.Equal(again, links) {
			t.Fatalf("the ranks %v lead to %v, want %v", ranks, again, links)
		}
		got := leftOut(values, ranks)
		target.columns[0].values = got
		follow(got, source.columns[0].values, again)
		checkSame(t, got, values)

		if ranks[0] = uint64(len(source.records) + 1); ref.undo(again, ranks, target, q) {
			t.Fatal("a rank beyond the source passed")
		}
	})
}

func TestRanksCountBackFromTheNewest(t *testing.T) {
	orders := &table{records: []uint16{0, 1, 2}, columns: []column{{values: []uint64{10, 20, 30}}}}
	later, values := &table{records: []uint16{3, 4, 5, 6}}, []uint64{20, 20, 10, 99}
	for once, want := range map[bool][]uint64{true: {2, 0, 2, 0}, false: {2, 1, 3, 0}} {
		ranks := make([]uint64, len(values))
		reference{source: orders, once: once}.apply(make([]uint16, len(values)), ranks, values, later, new(matcher))
		if !slices.Equal(ranks, want) {
			t.Errorf("once is %v: got %v, want %v", once, ranks, want)
		}
	}
}

func TestEcho(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		source, target := drawTables(t)
		values, e := target.columns[0].values, echo{n: rapid.IntRange(1, maxOrigins).Draw(t, "origins")}
		target.columns = nil
		link := rapid.OneOf(rapid.Just[uint16](noRow), rapid.Uint16Max(uint16(len(source.records)-1)))
		for via := range e.n {
			links := rapid.SliceOfN(link, len(values), len(values)).Draw(t, "links")
			target.columns, e.origins[via] = append(target.columns, column{source: source, links: links}), origin{via: via}
		}
		picks := make([]uint64, len(values))
		e.apply(picks, values, target)
		for row, can := range e.contexts(make([]uint8, len(values)), target) {
			if pick := picks[row]; pick > 0 && can>>(pick-1)&1 == 0 {
				t.Fatalf("row %d picks %d from the set %b", row, pick, can)
			}
		}
		got := leftOut(values, picks)
		target.columns = append(target.columns, column{values: got})
		if !readEcho(rewritten(e.write), target).undo(got, picks, target) {
			t.Fatal("a pick has no origin")
		}
		checkSame(t, got, values)
	})
}

func TestField(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const size = 11
		f := field{width: 1 << rapid.IntRange(0, 3).Draw(t, "log of width"), bigEndian: rapid.Bool().Draw(t, "big-endian")}
		f.offset = rapid.IntRange(0, size-f.width).Draw(t, "offset")
		block, starts := rapid.SliceOfN(rapid.Byte(), 3*size, 3*size).Draw(t, "block"), []uint32{0, size, 2 * size}
		values, got := f.load(make([]uint64, 3), block, starts), slices.Clone(block)
		for _, start := range starts {
			clear(got[int(start)+f.offset:][:f.width])
		}
		if readField(rewritten(f.write), size).store(got, starts, values, make([]uint64, 3)); !bytes.Equal(got, block) {
			t.Fatalf("stored %x, want %x", got, block)
		}
	})
}

func TestCutFindsFieldsAcrossWords(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	var block []byte
	var starts []uint32
	for i := range uint32(300) {
		starts = append(starts, uint32(len(block)))
		block = le.AppendUint32(append(block, 1), 0x01020304+20_000*i+rng.Uint32N(9))
		count := 0x05060708 + 30_000*i + rng.Uint32N(9)
		block = append(block, byte(count>>24), byte(count>>16), byte(count>>8), byte(count), 0, 0, 0)
	}
	got, ok := new(cutter).cut(block, starts, 12)
	if want := []field{{offset: 1, width: 4}, {offset: 5, width: 4, bigEndian: true}}; !ok || !slices.Equal(got, want) {
		t.Errorf("got %+v, %v, want %+v", got, ok, want)
	}
}
