package packed

import (
	"errors"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/zstd"
)

// A text is bytes to compress, in stretches of different kinds.
type text struct {
	bytes []byte
	// cuts are where it pays to begin new tables of literals.
	cuts []int
}

func (t *text) reset() { t.bytes, t.cuts = t.bytes[:0], t.cuts[:0] }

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
	deflate *flate.Writer
	counted counter
	// err is the first error, after which results are of no use.
	err error
}

type counter int

func (c *counter) Write(b []byte) (int, error) {
	*c += counter(len(b))
	return len(b), nil
}

func (c *compressor) check(err error) {
	if c.err == nil {
		c.err = err
	}
}

// byZstd appends one frame, or nothing for no bytes.
func (c *compressor) byZstd(dst, src []byte) []byte {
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

// byMatches returns the matches of t, which are valid until the next call. It returns nil if the
// size that zstd has reached shows that they would gain nothing.
func (c *compressor) byMatches(t text, asZstd int) []byte {
	// Below this size, tables take most of what a better search would save.
	const smallest = 512
	// Noise has no matches to find, in whatever alphabet it is written.
	asLiterals := len(t.bytes) * entropyOf(t.bytes) / (8 * 16)
	if asZstd < smallest || len(t.cuts) < 2 && asZstd > asLiterals*31/32 && asZstd < asLiterals*33/32 {
		return nil
	}
	if c.matcher == nil {
		c.matcher = new(matchWriter)
	}
	return c.matcher.compress(t)
}

const deflateWindow = 32 << 10

// deflatedSize returns the size of src in a DEFLATE stream, where it follows before.
func (c *compressor) deflatedSize(before, src []byte) int {
	if c.deflate == nil {
		// This level is the nearest to gzip -6.
		var err error
		if c.deflate, err = flate.NewWriter(nil, 7); err != nil {
			c.check(err)
			return 0
		}
	}
	c.counted = 0
	c.deflate.ResetDict(&c.counted, before)
	_, err := c.deflate.Write(src)
	c.check(errors.Join(err, c.deflate.Close()))
	return int(c.counted)
}

// gzipSize estimates, from samples, what gzip would make of b.
func (c *compressor) gzipSize(b []byte) int {
	// Each sample has Huffman tables of its own, which a whole stream would need less often.
	const samples, sampleSize, tableSize = 3, 6 << 10, 48
	if len(b) <= deflateWindow {
		return c.deflatedSize(nil, b)
	}
	var size int64
	for i := range samples {
		at := (len(b) - sampleSize) * (2*i + 1) / (2 * samples)
		n := c.deflatedSize(b[max(0, at-deflateWindow):at], b[at:][:sampleSize])
		size += int64(max(n-tableSize, n/2))
	}
	return int(size * int64(len(b)) / (samples * sampleSize))
}

type decompressor struct {
	zstd    *zstd.Decoder
	matches *columnReader
}

var errWrongSize = errors.New("its compressed bytes have the wrong size")

// decompress fills dst exactly, or fails.
func (d *decompressor) decompress(dst, stored []byte, c coding) error {
	switch {
	case len(dst) == 0 && len(stored) == 0:
		return nil
	case !c.has(byMatches):
		return d.fromZstd(dst, stored)
	case d.matches == nil:
		d.matches = new(columnReader)
	}
	if !d.matches.readMatches(dst, stored) {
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
