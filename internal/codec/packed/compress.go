package packed

import (
	"errors"

	"github.com/klauspost/compress/zstd"

	"github.com/daybook/daybook/internal/cores"
)

// A text is bytes to compress, in stretches of different kinds.
type text struct {
	bytes []byte
	// past is how many of them a decoder already has.
	past int
	// cuts are where it pays to begin new tables of literals.
	cuts []int
}

func (t *text) reset(past []byte) {
	t.bytes, t.past, t.cuts = append(t.bytes[:0], past...), len(past), t.cuts[:0]
}

// cut ends a stretch, unless it is too short to repay its tables.
func (t *text) cut() {
	const shortest = 1 << 10
	last := 0
	if len(t.cuts) > 0 {
		last = t.cuts[len(t.cuts)-1]
	}
	if len(t.bytes)-last >= shortest {
		t.cuts = append(t.cuts, len(t.bytes))
	}
}

// A compressor holds the general compressors. Each is made when it is first needed.
type compressor struct {
	zstd    *zstd.Encoder
	matcher *matchWriter
	sample  text
	// err is the first error, after which results are of no use.
	err error
}

func (c *compressor) check(err error) {
	if c.err == nil {
		c.err = err
	}
}

// byZstd appends one frame, or nothing for no bytes.
func (c *compressor) byZstd(dst, src []byte) []byte {
	cores.Yield()
	if c.zstd == nil {
		// The library's defaults would take memory for every core and for an 8 MiB window.
		var err error
		c.zstd, err = zstd.NewWriter(nil,
			zstd.WithEncoderLevel(zstd.SpeedDefault),
			zstd.WithEncoderConcurrency(1),
			zstd.WithWindowSize(MaxSize),
			zstd.WithLowerEncoderMem(true),
			zstd.WithEncoderCRC(false),
			zstd.WithZeroFrames(false),
			zstd.WithAllLitEntropyCompression(true),
		)
		if c.check(err); err != nil {
			return dst
		}
	}
	return c.zstd.EncodeAll(src, dst)
}

// mayGainByMatches reports whether the size that zstd has reached leaves matches anything to gain.
func (t *text) mayGainByMatches(asZstd int) bool {
	// Below this size, tables take most of what a better search would save.
	const smallest = 512
	// Noise has no matches to find, in whatever alphabet it is written.
	noise := asLiterals(t.bytes)
	return asZstd >= smallest && (len(t.cuts) >= 2 || asZstd <= noise*31/32 || asZstd >= noise*33/32)
}

// asLiterals estimates the size of b if each byte were coded by itself.
func asLiterals(b []byte) int { return len(b) * entropyOf(b) / (8 * 16) }

// byMatches returns the matches of t, which are valid until the next call.
func (c *compressor) byMatches(t text) []byte {
	if c.matcher == nil {
		c.matcher = new(matchWriter)
	}
	return c.matcher.compress(t)
}

type decompressor struct {
	zstd    *zstd.Decoder
	matches *columnReader
}

var errWrongSize = errors.New("its compressed bytes have the wrong size")

// decompress fills dst exactly, or fails.
func (d *decompressor) decompress(dst, past, stored []byte, c coding) error {
	switch {
	case len(dst) == 0 && len(stored) == 0:
		return nil
	case !c.has(byMatches):
		return d.fromZstd(dst, stored)
	case d.matches == nil:
		d.matches = new(columnReader)
	}
	if !d.matches.readMatches(dst, past, stored) {
		return errors.New("its matches do not make up its bytes")
	}
	return nil
}

func (d *decompressor) fromZstd(dst, frame []byte) (err error) {
	if d.zstd == nil {
		d.zstd, err = zstd.NewReader(nil,
			zstd.WithDecoderConcurrency(1),
			zstd.WithDecoderMaxWindow(MaxSize),
			zstd.WithDecoderMaxMemory(MaxSize),
			zstd.WithDecodeAllCapLimit(true),
		)
		if err != nil {
			return err
		}
	}
	out, err := d.zstd.DecodeAll(frame, dst[:0])
	if err != nil {
		return err
	}
	if len(out) != len(dst) {
		return errWrongSize
	}
	// The library decodes in place when there is room, but does not promise to.
	if len(out) > 0 && &out[0] != &dst[0] {
		copy(dst, out)
	}
	return nil
}
