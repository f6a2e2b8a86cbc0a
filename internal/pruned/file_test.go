package pruned

import (
	"bytes"
	"reflect"
	"testing"

	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/tests/must"
)

var (
	journal = segment.ID{1}
	sample  = File{
		Start:  Start{Input: 9, Event: 20, InputCRC: 1, EventCRC: 2, InputFloor: Floor{7, 3}, EventFloor: Floor{21, 4}, Nanos: -5, Latest: 6, At: 7},
		Hashes: []byte("hashes"), Setup: []byte("12345678{}"),
	}
)

func TestEveryByteOfAStartIsChecked(t *testing.T) {
	b := sample.Encode(journal)
	must.Equal(t, "whether it comes back", reflect.DeepEqual(must.Get(Parse(FileName, b, journal)), sample), true)
	for i := range b {
		flipped := bytes.Clone(b)
		flipped[i] ^= 1
		for _, harmed := range [][]byte{flipped, b[:i]} {
			if _, err := Parse(FileName, harmed, journal); !segment.IsDamage(err) {
				t.Fatalf("harm at byte %d gives %v", i, err)
			}
		}
	}
	_, err := Parse(FileName, b, segment.ID{2})
	must.Equal(t, "whether another journal's is damage", segment.IsDamage(err), true)
}

func FuzzParse(f *testing.F) {
	f.Add(sample.Encode(journal))
	f.Fuzz(func(t *testing.T, b []byte) {
		if len(b) >= headSize { // or nearly every input would fail the checksums
			le.PutUint32(b[12:], segment.Checksum(0, b[headSize:]))
			le.PutUint32(b[headSize-4:], segment.Checksum(0, b[:headSize-4]))
		}
		if start, err := Parse(FileName, b, journal); err == nil {
			must.Equal(t, "whether it encodes to the same", reflect.DeepEqual(must.Get(Parse(FileName, start.Encode(journal), journal)), start), true)
		}
	})
}
