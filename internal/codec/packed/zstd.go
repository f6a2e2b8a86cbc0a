package packed

import (
	"errors"

	"github.com/klauspost/compress/zstd"
)

// A compressor makes zstd frames. The library's defaults would take memory for
// every core and for an 8 MiB window.
type compressor struct{ zstd *zstd.Encoder }

func (c *compressor) init() (err error) {
	if c.zstd == nil {
		c.zstd, err = zstd.NewWriter(nil,
			zstd.WithEncoderLevel(zstd.SpeedDefault),
			zstd.WithEncoderConcurrency(1),
			zstd.WithWindowSize(MaxSize),
			zstd.WithLowerEncoderMem(true),
			zstd.WithEncoderCRC(false),
			zstd.WithZeroFrames(false),
		)
	}
	return err
}

// compress appends one frame, or nothing for no bytes.
func (c *compressor) compress(dst, src []byte) []byte { return c.zstd.EncodeAll(src, dst) }

type decompressor struct{ zstd *zstd.Decoder }

// decompress fills dst exactly, or fails.
func (d *decompressor) decompress(dst, frame []byte) (err error) {
	if len(dst) == 0 && len(frame) == 0 {
		return nil
	}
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
		return errors.New("a zstd frame has the wrong size")
	}
	// The library decodes in place when there is room, but does not promise to.
	if len(out) > 0 && &out[0] != &dst[0] {
		copy(dst, out)
	}
	return nil
}
