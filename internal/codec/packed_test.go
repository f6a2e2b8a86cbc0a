package codec

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"pgregory.net/rapid"

	"github.com/daybook/daybook/internal/codec/packed"
	"github.com/daybook/daybook/internal/segment"
)

// These archives are never made anew: every later build must read them. The first release
// wrote those in testdata. Those in version2 use every kind of field and every coding of that
// version. Each is named by the SHA-256 of its segment.
func TestOldArchivesAreRead(t *testing.T) {
	eachCodec(t, func(t *testing.T, c *Codec) {
		files, _ := filepath.Glob("testdata/*" + c.Ext)
		if len(files) == 0 {
			t.Fatal("there is no old archive")
		}
		later, _ := filepath.Glob("testdata/version2/*" + c.Ext)
		if files = append(files, later...); c == Packed && len(later) == 0 {
			t.Fatal("there is no archive of version 2")
		}
		for _, file := range files {
			stored, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			original, indexErr, err := restore(c, stored)
			if name := fmt.Sprintf("%.8x%s", sha256.Sum256(original), c.Ext); err != nil || indexErr != nil || name != filepath.Base(file) {
				t.Errorf("%s gives the segment of %s: %v, %v", file, name, err, indexErr)
			}
		}
	})
}

func wholeBlock(original []byte) packed.Block {
	h, _ := segment.ParseHeader(original)
	return packed.Block{Header: h, Start: h.Start(), Bytes: original[segment.HeaderSize:]}
}

func pack(t *testing.T, b packed.Block) []byte {
	coded, err := new(packed.Encoder).Encode(nil, b)
	if err != nil {
		t.Fatal(err)
	}
	return coded
}

// No checksum is at work here, so the decoder must stand on its own checks.
func TestADamagedBlockDoesNoHarm(t *testing.T) {
	sound := wholeBlock(shopSegment(500, 40))
	coded, b := pack(t, sound), sound
	b.Bytes = make([]byte, len(sound.Bytes))
	var d packed.Decoder
	for size := range coded {
		if d.Decode(b, coded[:size]) == nil {
			t.Fatalf("%d of %d bytes passed for the block", size, len(coded))
		}
	}
	allocated := allocatedBy(func() {
		for _, damaged := range flips(coded) {
			_ = d.Decode(b, damaged)
		}
	})
	if allocated > 32<<20 {
		t.Errorf("all the flipped bits together allocated %d bytes", allocated)
	}
	if err := d.Decode(b, coded); err != nil || !bytes.Equal(b.Bytes, sound.Bytes) {
		t.Errorf("the sound block was not restored afterwards: %v", err)
	}
}

// The old archives use every coding, and several faults at once reach checks that
// one alone does not.
func TestDamageToEveryCodingDoesNoHarm(t *testing.T) {
	files, _ := filepath.Glob("testdata/*" + Packed.Ext)
	var d packed.Decoder
	for _, file := range files {
		stored, errRead := os.ReadFile(file)
		h, errPreamble := parsePreamble(stored)
		f, errFrame := parseFrame(stored[preambleSize:], 0)
		if err := errors.Join(errRead, errPreamble, errFrame); err != nil {
			t.Fatal(err)
		}
		b, coded := afterHeader(block{header: h, start: f.start, bytes: make([]byte, f.size)}), stored[preambleSize+frameSize:][:f.codedSize]
		rapid.Check(t, func(t *rapid.T) {
			rng := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
			for range 10 {
				damaged, at := bytes.Clone(coded), rng.IntN(len(coded))
				for range 1 + rng.IntN(3) {
					damaged[(at+rng.IntN(8))%len(coded)] = byte(rng.Uint32())
				}
				_ = d.Decode(b, damaged)
			}
			if err := d.Decode(b, coded); err != nil || segment.Checksum(segment.Checksum(0, h.Append(nil)), b.Bytes) != f.checksum {
				t.Fatalf("the sound block of %s was not restored afterwards: %v", file, err)
			}
		})
	}
}

// A batch header is left out only if it can be made anew.
func TestABlockOfAnyBytesIsRestored(t *testing.T) {
	original := shopSegment(200, 40)
	var e packed.Encoder
	var d packed.Decoder
	for name, change := range map[string]func(b *packed.Block){
		"another seq":       func(b *packed.Block) { b.Start.Next++ },
		"another checksum":  func(b *packed.Block) { b.Start.CRC++ },
		"another offset":    func(b *packed.Block) { b.Start.Offset++ },
		"a changed record":  func(b *packed.Block) { b.Bytes[len(b.Bytes)/2]++ },
		"half a last batch": func(b *packed.Block) { b.Bytes = b.Bytes[:len(b.Bytes)-40] },
		"no bytes":          func(b *packed.Block) { b.Bytes = nil },
		"a false length": func(b *packed.Block) {
			at := b.Start
			b.Bytes = b.Header.Framer().Append(nil, &at, segment.Records, 0, 1, bytes.Repeat([]byte{0xff}, 200))
		},
	} {
		b := wholeBlock(bytes.Clone(original))
		change(&b)
		want := b.Bytes
		coded, err := e.Encode(nil, b)
		if b.Bytes = make([]byte, len(want)); err == nil {
			err = d.Decode(b, coded)
		}
		if err != nil || !bytes.Equal(b.Bytes, want) {
			t.Errorf("%s: not restored: %v", name, err)
		}
	}
}

func TestADecoderReusesItsMemory(t *testing.T) {
	b := wholeBlock(shopSegment(5000, 100))
	coded := pack(t, b)
	var d packed.Decoder
	const blocks = 50
	decode := func() {
		for range blocks {
			if err := d.Decode(b, coded); err != nil {
				t.Fatal(err)
			}
		}
	}
	decode()
	// It is under 100 bytes, but the race detector keeps emptying zstd's pools.
	if n := allocatedBy(decode) / blocks; n > 16<<10 {
		t.Errorf("a block of %d bytes allocates %d", len(b.Bytes), n)
	}
}
