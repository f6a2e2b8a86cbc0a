package packed

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/daybook/daybook/internal/codec/packed/fields"
	"github.com/daybook/daybook/internal/record"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/tests/corpus"
)

// blockOf returns one batch of records, each after a prefix of that size.
func blockOf(prefix int, records [][]byte) Block {
	var body []byte
	for i, r := range records {
		body = append(segment.AppendLength(body, len(r)), bytes.Repeat([]byte{byte(i)}, prefix)...)
		body = append(body, r...)
	}
	return batchOf(prefix, len(records), body)
}

func batchOf(prefix, count int, body []byte) Block {
	h := segment.Header{Log: "test", Prefix: prefix, First: 1}
	at := h.Start()
	return Block{Header: h, Start: h.Start(), Bytes: h.Framer().Append(nil, &at, segment.Records, 1, count, body)}
}

type failer interface {
	Fatalf(format string, args ...any)
}

// roundTrip returns the coded block.
func roundTrip(t failer, e *Encoder, d *Decoder, b Block) []byte {
	coded, err := e.Encode(nil, b)
	want := b.Bytes
	if b.Bytes = make([]byte, len(want)); err == nil {
		err = d.Decode(b, coded)
	}
	if err != nil || !bytes.Equal(b.Bytes, want) {
		t.Fatalf("a block of %d bytes was not restored: %v", len(want), err)
	}
	return coded
}

// samples returns small blocks that have every coding of version 2 between them.
func samples() (blocks []Block) {
	for i, k := range corpus.Kinds {
		if records := k.Records(1, 12_000); len(records[0]) > MaxSize {
			blocks = append(blocks, Block{Bytes: records[0][1000:41_000]})
		} else {
			blocks = append(blocks, blockOf([]int{0, 8, 16, 3}[i%4], records[:min(len(records), 1500)]))
		}
	}
	for _, k := range corpus.Kinds {
		if records := k.Records(1, 60_000); strings.HasSuffix(k.Name, "KB that mostly repeat") {
			b := blockOf(0, records[1:])
			b.Past = PastOf(records[0])
			blocks = append(blocks, b, Block{Bytes: b.Bytes, Past: b.Past})
		}
	}
	return blocks
}

func TestEveryKindOfRecordIsRestored(t *testing.T) {
	var e Encoder
	var d Decoder
	used := map[coding]bool{}
	for _, b := range samples() {
		coded := roundTrip(t, &e, &d, b)
		if again, _ := new(Encoder).Encode(nil, b); !bytes.Equal(again, coded) {
			t.Error("a coding depends on the blocks before")
		}
		used[coding(coded[0])] = true
	}
	for _, c := range []coding{byFields, byColumns | byFields, byColumns | byMatches, byMatches | byPast, byColumns | byMatches | byPast} {
		if !used[c] {
			t.Errorf("no sample has the coding %d", c)
		}
	}
}

// FuzzRoundTrip mixes changed records into sound ones, so that they are still worth splitting.
func FuzzRoundTrip(f *testing.F) {
	var sound [][][]byte
	for _, k := range corpus.Kinds {
		if records := k.Records(2, 6000); len(records) > 1 {
			f.Add(uint8(len(sound)), records[0], records[1], uint8(3))
			sound = append(sound, records[:min(len(records), 300)])
		}
	}
	var e Encoder
	var d Decoder
	f.Fuzz(func(t *testing.T, kind uint8, a, b []byte, every uint8) {
		records := slices.Clone(sound[int(kind)%len(sound)])
		for i := 0; i < len(records); i += 1 + int(every%16) {
			other := [][]byte{a, b, slices.Concat(a, records[i]), slices.Concat(records[i], b)}[i%4]
			records[i] = other[:min(len(other), 1000)]
		}
		block := blockOf(int(every/16)*3, records)
		roundTrip(t, &e, &d, block)
		roundTrip(t, &e, &d, Block{Bytes: block.Bytes})
		block.Past = PastOf(slices.Concat(block.Bytes[:len(block.Bytes)/2], a))
		roundTrip(t, &e, &d, block)
	})
}

// decodeDamaged checks that a decoder stays within its block, and is none the worse afterwards.
func decodeDamaged(t failer, d *Decoder, sound Block, coded []byte, damaged ...[]byte) {
	b, size := sound, len(sound.Bytes)
	memory := make([]byte, size+256)
	b.Bytes = memory[:size]
	for _, other := range damaged {
		_ = d.Decode(Block{Header: b.Header, Start: b.Start, Bytes: memory[:size:size], Past: b.Past}, other)
	}
	if err := d.Decode(b, coded); err != nil || !bytes.Equal(memory, append(slices.Clone(sound.Bytes), make([]byte, 256)...)) {
		t.Fatalf("the sound block was not restored afterwards: %v", err)
	}
}

func FuzzDecoder(f *testing.F) {
	var e Encoder
	var d Decoder
	blocks := samples()
	var coded [][]byte
	for i, b := range blocks {
		coded = append(coded, roundTrip(f, &e, &d, b))
		f.Add(uint8(i), coded[i])
	}
	f.Fuzz(func(t *testing.T, sample uint8, stored []byte) {
		i := int(sample) % len(blocks)
		decodeDamaged(t, &d, blocks[i], coded[i], stored)
	})
}

func TestDamageToFieldsAndMatchesDoesNoHarm(t *testing.T) {
	var e Encoder
	var d Decoder
	blocks := samples()
	var all [][]byte
	for _, b := range blocks {
		all = append(all, roundTrip(t, &e, &d, b))
	}
	rapid.Check(t, func(t *rapid.T) {
		rng := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		i := rng.IntN(len(blocks))
		var damaged [][]byte
		for range 40 {
			other, at := bytes.Clone(all[i]), rng.IntN(len(all[i]))
			for range 1 + rng.IntN(3) {
				other[(at+rng.IntN(4))%len(other)] ^= 1 << rng.IntN(8)
			}
			damaged = append(damaged, other, all[i][:at])
		}
		decodeDamaged(t, &d, blocks[i], all[i], damaged...)
	})
}

func TestMatches(t *testing.T) {
	var w matchWriter
	var r columnReader
	rapid.Check(t, func(t *rapid.T) {
		rng := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		var in text
		for range rng.IntN(60) {
			for n, alphabet := rng.IntN(1<<rng.IntN(10)), 1+rng.IntN(256); n > 0; n-- {
				in.bytes = append(in.bytes, byte(rng.IntN(alphabet)))
			}
			for n, from := rng.IntN(300), rng.IntN(len(in.bytes)+1); n > 0 && from < len(in.bytes); n, from = n-1, from+1 {
				in.bytes = append(in.bytes, in.bytes[from])
			}
			in.cut()
		}
		if in.past = rng.IntN(2) * rng.IntN(len(in.bytes)+1); in.past > 0 {
			in.cuts = nil
		}
		past, want := in.bytes[:in.past], in.bytes[in.past:]
		got := make([]byte, len(want))
		if coded := w.compress(in); !r.readMatches(got, past, coded) || !bytes.Equal(got, want) || r.readMatches(append(got, 0), past, coded) {
			t.Fatalf("%d bytes were not restored, or passed for one more", len(got))
		}
	})
}

func TestAlignment(t *testing.T) {
	own, other := []uint16{0, 1, 1, 1, 3, 4, 4}, []uint16{1, 1, 2, 4, 4, 4}
	if got, want := align(nil, own, other), []uint16{noRow, 0, 1, 1, 2, 3, 4}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	for row, want := range alignWithin(nil, own, other) {
		if got := alignOne(uint16(row), own, other); got != want || row == 4 && got != noRow {
			t.Errorf("row %d goes with %d alone, and with %d among all", row, got, want)
		}
	}
}

func TestKeyedInputsAreSplitAfterTheirTags(t *testing.T) {
	records := corpus.Kinds[slices.IndexFunc(corpus.Kinds, func(k corpus.Kind) bool { return k.Name == "Protobuf with nested messages" })].Records(1, 60_000)
	var plain, keyed []byte
	for i, r := range records {
		tag := record.Tag{Role: record.Only}
		tag.Digest[0] = byte(i)
		plain, keyed = record.AppendInput(plain, int64(i), r), record.AppendTagged(keyed, int64(i), &tag, r)
	}
	size := func(body []byte) int {
		return len(roundTrip(t, new(Encoder), new(Decoder), batchOf(record.InputPrefix, len(records), body)))
	}
	if plain, keyed := size(plain), size(keyed); keyed > plain+len(records) {
		t.Errorf("%d inputs take %d bytes, and %d with tags", len(records), plain, keyed)
	}
}

func TestLongNumbersAreRestored(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	var records [][]byte
	for i := range 4000 {
		n := []int64{1e8, 2e8, 1e9, 1e15, 1e16}[i/8%5] + rng.Int64N(9) - 4
		records = append(records, fmt.Appendf(nil, `{"row":%d,"n":%d,"less":%d}`, rng.IntN(1e6), n, -n))
	}
	if coded := roundTrip(t, new(Encoder), new(Decoder), blockOf(0, records)); !coding(coded[0]).has(byFields) {
		t.Error("they are not split into fields")
	}
}

func TestOnlyDemandingBlocksMakeCodersHeavy(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for want, format := range map[bool]string{true: "%d,", false: `{"count":%d},`} {
		record := []byte("[")
		for len(record) < 500_000 {
			record = fmt.Appendf(record, format, rng.IntN(10))
		}
		var e Encoder
		var d Decoder
		if roundTrip(t, &e, &d, blockOf(0, [][]byte{record})); new(Encoder).WouldBeHeavy(record) != want || e.Heavy() != want || d.Heavy() != want {
			t.Errorf("%s: dense is %t, and heavy %t and %t", format, new(Encoder).WouldBeHeavy(record), e.Heavy(), d.Heavy())
		}
	}
}

// greedyLayout is one record that comes near every limit at once, as no splitter would make it.
func greedyLayout() (l *fields.Layout, size int) {
	const digitFields = 8
	l = new(fields.Layout)
	rng := rand.New(rand.NewPCG(1, 1))
	for n := range 2 + digitFields {
		f := fields.Field{Kind: fields.Decimal}
		for range fields.MaxValues {
			if f.Values = append(f.Values, rng.Uint64N(10)); n < 2 {
				f.Kind, f.Values[len(f.Values)-1] = fields.String, uint64(len(l.Strings))
				l.Strings = append(l.Strings, fmt.Append(nil, "s", len(l.Strings)))
				size += len(l.Strings[len(l.Strings)-1]) - 1
			}
		}
		l.Fields, size = append(l.Fields, f), size+fields.MaxValues
	}
	// Each template has half of the fields, and most have a step of their own.
	for n := range l.Fields {
		l.Steps = append(l.Steps, fields.Step{Action: fields.FirstField + fields.Action(n)})
	}
	for len(l.Templates) < fields.OfRecords.Templates-2*len(l.Fields) {
		l.Steps = append(l.Steps, fields.Step{Action: fields.FirstField})
		l.Templates = append(l.Templates, []uint16{uint16(len(l.Steps) - 1), 1, 2, 3, 4, 5})
	}
	l.Templates = slices.Insert(l.Templates, 0, []uint16{0, 1, 2, 3, 4, 5}, []uint16{6, 7, 8, 9}, []uint16{uint16(len(l.Steps))})
	l.Steps = append(l.Steps, fields.Step{Action: fields.End})
	l.Runs = append(slices.Repeat([]uint64{0, 1}, fields.MaxValues), 2)
	l.Repeats = make([]uint64, len(l.Runs))
	return l, size
}

// A reader decodes three blocks at a time, and must stay within 64 MiB.
func TestAGreedyBlockTakesBoundedMemory(t *testing.T) {
	var e Encoder
	l, size := greedyLayout()
	e.splitFields(false)
	if e.layout.layout = l; !l.Locate(1, maxFieldCells) {
		t.Fatal("the layout is not sound")
	}
	e.begin(byFields)
	e.layout.write(nil)
	e.best.coding = noCoding
	e.finish()
	coded, b := e.best.append(nil), Block{Bytes: make([]byte, size)}

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	if err := new(Decoder).Decode(b, coded); err != nil {
		t.Fatal(err)
	}
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 16<<20 {
		t.Errorf("%d bytes took %d to decode", len(coded), allocated)
	}
}
