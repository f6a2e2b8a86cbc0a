package packed

import (
	"bytes"
	"errors"
	"io"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/zstd"
)

// A text is bytes to compress, in stretches of different kinds.
type text struct {
	bytes []byte
	// cuts are where it pays to begin new Huffman tables.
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

// A compressor holds the general compressors. Each is made when it is first needed, since
// together they take more memory than all the rest of an encoder.
type compressor struct {
	quick, thorough *zstd.Encoder
	deflate         *flate.Writer
	out             bytes.Buffer
	// err is the first error, after which results are of no use.
	err error
}

const (
	// Below this size the quick zstd is about as good as the thorough one.
	thoroughFrom = 16 << 10
	// Level 7 is the lowest that is as good as gzip -6 on most data, and 8 the lowest on all.
	deflateLevel  = 8
	deflateWindow = 32 << 10
)

func (c *compressor) check(err error) {
	if c.err == nil {
		c.err = err
	}
}

// newZstd overrides the library's defaults, which take memory for every core and for an 8 MiB window.
func (c *compressor) newZstd(level zstd.EncoderLevel) *zstd.Encoder {
	e, err := zstd.NewWriter(nil,
		zstd.WithEncoderLevel(level),
		zstd.WithEncoderConcurrency(1),
		zstd.WithWindowSize(MaxSize/2),
		zstd.WithLowerEncoderMem(true),
		zstd.WithEncoderCRC(false),
		zstd.WithZeroFrames(false),
		zstd.WithAllLitEntropyCompression(true),
	)
	c.check(err)
	return e
}

// quickly appends one zstd frame, or nothing for no bytes.
func (c *compressor) quickly(dst, src []byte) []byte {
	if c.quick == nil {
		if c.quick = c.newZstd(zstd.SpeedDefault); c.err != nil {
			return dst
		}
	}
	return c.quick.EncodeAll(src, dst)
}

func (c *compressor) thoroughly(dst []byte, t text) []byte {
	if c.thorough == nil {
		if c.thorough = c.newZstd(zstd.SpeedBetterCompression); c.err != nil {
			return dst
		}
	}
	c.out.Reset()
	c.thorough.ResetContentSize(&c.out, int64(len(t.bytes)))
	done := 0
	for _, cut := range t.cuts {
		_, err := c.thorough.Write(t.bytes[done:cut])
		c.check(errors.Join(err, c.thorough.Flush()))
		done = cut
	}
	_, err := c.thorough.Write(t.bytes[done:])
	c.check(errors.Join(err, c.thorough.Close()))
	return append(dst, c.out.Bytes()...)
}

// deflated returns the DEFLATE stream of src, which follows before. It is valid until the next call.
func (c *compressor) deflated(before, src []byte) []byte {
	if c.deflate == nil {
		var err error
		if c.deflate, err = flate.NewWriter(nil, deflateLevel); err != nil {
			c.check(err)
			return nil
		}
	}
	c.out.Reset()
	c.deflate.ResetDict(&c.out, before)
	_, err := c.deflate.Write(src)
	c.check(errors.Join(err, c.deflate.Close()))
	return c.out.Bytes()
}

// gzipSize estimates, from a sample, what gzip would make of b.
func (c *compressor) gzipSize(b []byte) int {
	const sample = 16 << 10
	if len(b) <= deflateWindow+sample {
		return len(c.deflated(nil, b))
	}
	at := max(deflateWindow, (len(b)-sample)/2)
	return int(int64(len(c.deflated(b[at-deflateWindow:at], b[at:][:sample]))) * int64(len(b)) / sample)
}

// compress appends t as a zstd frame, or as a DEFLATE stream if that is smaller. DEFLATE's search
// finds short matches that zstd's passes over.
func (c *compressor) compress(dst []byte, t text) (_ []byte, isDeflate bool) {
	// A few bytes are not worth an archive that the first release cannot read.
	const leastGain, smallest = 32, 1 << 10
	start := len(dst)
	if len(t.bytes) < thoroughFrom {
		dst = c.quickly(dst, t.bytes)
	} else {
		dst = c.thoroughly(dst, t)
	}
	size := len(dst) - start
	if size < smallest || size > len(t.bytes)*63/64 || len(t.cuts) > 1 || len(t.bytes) > 2*deflateWindow && c.gzipSize(t.bytes) > size*33/32 {
		return dst, false
	}
	if other := c.deflated(nil, t.bytes); len(other)+leastGain < size {
		return append(dst[:start], other...), true
	}
	return dst, false
}

type decompressor struct {
	zstd    *zstd.Decoder
	inflate io.ReadCloser
	source  bytes.Reader
}

var errWrongSize = errors.New("its compressed bytes have the wrong size")

// decompress fills dst exactly, or fails.
func (d *decompressor) decompress(dst, stored []byte, isDeflate bool) error {
	switch {
	case len(dst) == 0 && len(stored) == 0:
		return nil
	case isDeflate:
		return d.fromDeflate(dst, stored)
	}
	return d.fromZstd(dst, stored)
}

func (d *decompressor) fromDeflate(dst, stream []byte) error {
	d.source.Reset(stream)
	if resetter, ok := d.inflate.(flate.Resetter); !ok {
		d.inflate = flate.NewReader(&d.source)
	} else if err := resetter.Reset(&d.source, nil); err != nil {
		return err
	}
	if _, err := io.ReadFull(d.inflate, dst); err != nil {
		return err
	}
	var more [1]byte
	if n, err := d.inflate.Read(more[:]); n > 0 || !errors.Is(err, io.EOF) || d.source.Len() > 0 {
		return errWrongSize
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
