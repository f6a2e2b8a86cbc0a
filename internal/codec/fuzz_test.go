package codec

import (
	"bytes"
	"testing"

	"github.com/daybook/daybook/internal/segment"
)

// FuzzArchive reads any bytes as an archive. What comes out must be a fault, or
// batches that a sound archive holds.
func FuzzArchive(f *testing.F) {
	var original []byte
	for i, c := range All {
		var stored []byte
		original, stored = smallArchive(c)
		f.Add(uint8(i), stored, uint64(0))
		f.Add(uint8(i), stored, uint64(1100))
		f.Add(uint8(i), stored[:len(stored)-1], uint64(0))
	}
	f.Fuzz(func(t *testing.T, codec uint8, stored []byte, seq uint64) {
		r, err := All[int(codec)%len(All)].Open(bytes.NewReader(stored), int64(len(stored)))
		if err == nil {
			defer r.Close()
			err = eachBatch(segment.NewScanner(r, r.Header(), r.Seek(seq)), func(b *segment.Batch) error {
				if !bytes.HasPrefix(original[b.Start.Offset:], b.Bytes) {
					t.Fatalf("a wrong batch at seq %d", b.First)
				}
				return nil
			})
		}
		if err != nil && !isFault(err) {
			t.Fatalf("%v is not a fault", err)
		}
	})
}

// FuzzBlock hands any bytes to a block decoder, as if they had passed their
// checksums. It must neither panic, nor write past its block, nor be the worse for it.
func FuzzBlock(f *testing.F) {
	original := shopSegment(400, 50)
	h, _ := segment.ParseHeader(original)
	sound := block{header: h, start: h.Start(), bytes: original[segment.HeaderSize:]}
	sound.checksum = segment.Checksum(0, sound.bytes)
	var seeds [][]byte
	var decoders []decoder
	for i, c := range All {
		stored, _, err := c.newEncoder().encode(nil, sound)
		if err != nil {
			f.Fatal(err)
		}
		seeds, decoders = append(seeds, stored), append(decoders, c.newDecoder())
		f.Add(uint8(i), stored)
	}
	f.Fuzz(func(t *testing.T, codec uint8, stored []byte) {
		i, b, size := int(codec)%len(All), sound, len(sound.bytes)
		memory := make([]byte, size+64)
		b.bytes = memory[:size:size]
		if All[i] == Packed && len(stored) >= frameSize {
			stored = bytes.Clone(stored)
			frame{codedSize: len(stored) - frameSize, size: size, start: b.start, checksum: b.checksum}.put(stored)
		}
		_ = decoders[i].decode(b, stored)
		if !bytes.Equal(memory[size:], make([]byte, 64)) {
			t.Fatal("wrote past the block")
		}
		if err := decoders[i].decode(b, seeds[i]); err != nil || !bytes.Equal(b.bytes, sound.bytes) {
			t.Fatalf("a sound block was not restored afterwards: %v", err)
		}
	})
}
