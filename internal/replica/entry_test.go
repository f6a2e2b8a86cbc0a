package replica

import (
	"bytes"
	"errors"
	"reflect"
	"testing"

	"github.com/daybook/daybook/internal/record"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/tests/must"
)

func sampleEntry() *entry {
	e := &entry{header: header{Slot: 3, Journal: "j", From: position{{5, 77}, {9, 88}}, Cursors: []savedCursor{{Name: "report", Seq: 4, Note: []byte{0xff}}}}}
	for i := range uint64(3) {
		e.records[inputs] = record.AppendInput(e.records[inputs], 1, []byte("an input"))
		e.records[events] = record.AppendEvent(e.records[events], 1, 5+i, []byte("an event"))
	}
	e.To, _ = e.From.after(e.records)
	return e
}

func encode(e *entry) []byte {
	var enc encoder
	enc.addGroup(e.From, e.records)
	return must.Get(enc.finish(&e.header))
}

func TestNoCutOrFlippedEntryGivesOtherRecords(t *testing.T) {
	want := sampleEntry()
	object := encode(want)
	if got := must.Get(decodeEntry(object)); got.To != want.To || !bytes.Equal(got.records[events], want.records[events]) || !got.Cursors[0].equal(want.Cursors[0]) {
		t.Fatalf("decoded %+v", got)
	}
	for i := range object {
		flipped := bytes.Clone(object)
		flipped[i] ^= 1
		for _, bad := range [][]byte{object[:i], flipped} {
			got, err := decodeEntry(bad)
			if _, ok := errors.AsType[*segment.Fault](err); !ok && !reflect.DeepEqual(got, want) {
				t.Errorf("with %d of %d bytes, changed at %d: %v", len(bad), len(object), i, err)
			}
		}
	}
}

func TestAnEntryFitsOnlyItsOwnHistory(t *testing.T) {
	e := sampleEntry()
	one := e.records[inputs][:len(e.records[inputs])/3]
	for _, c := range []struct {
		at    place
		fits  bool
		bytes int
	}{
		{place{5, 77}, true, 3 * len(one)},
		{place{6, segment.Checksum(77, one)}, true, 2 * len(one)},
		{e.To[inputs], true, 0},
		{place{4, 77}, false, 0},
		{place{5, 78}, false, 0},
		{place{8, 1}, false, 0},
	} {
		if records, fits := e.since(inputs, c.at); fits != c.fits || fits && len(records) != c.bytes {
			t.Errorf("at %v: %d bytes, and fits is %v", c.at, len(records), fits)
		}
	}
}

func FuzzDecodeEntry(f *testing.F) {
	f.Add(encode(sampleEntry()))
	f.Add(newClaim())
	f.Fuzz(func(t *testing.T, object []byte) {
		e, err := decodeEntry(object)
		if err != nil {
			return
		}
		if again := must.Get(decodeEntry(encode(e))); again.To != e.To || isClaim(object) {
			t.Errorf("%+v became %+v", e.header, again.header)
		}
	})
}
