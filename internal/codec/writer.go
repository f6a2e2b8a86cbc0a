package codec

import (
	"io"
	"slices"

	"github.com/daybook/daybook/internal/segment"
)

// A Writer turns a segment into an archive, batch by batch. It holds one block,
// and no goroutine between calls, so it may be dropped at any time.
type Writer struct {
	// Busy may be set before the first call.
	Busy Busy

	codec   *Codec
	out     io.Writer
	entries []byte
	*bench
}

// A bench is the memory to encode one block in.
type bench struct {
	encoder encoder
	block   block
	stored  []byte
}

// NewWriter begins an archive of h's segment.
func (c *Codec) NewWriter(out io.Writer, h segment.Header) *Writer {
	b := c.benches.take()
	if b == nil {
		b = &bench{encoder: c.newEncoder()}
	}
	start := segment.Position{Next: h.First, CRC: h.CRC}
	b.block = block{header: h, start: start, bytes: h.Append(b.block.bytes[:0])}
	return &Writer{codec: c, out: out, bench: b}
}

// Add takes the segment's next batch. The seal completes the archive.
func (w *Writer) Add(b *segment.Batch) error {
	size := w.codec.blockSize
	for piece := range slices.Chunk(b.Bytes, size) {
		records := b.First + uint64(b.Count) - w.block.start.Next
		if len(w.block.bytes)+len(piece) > size || records > uint64(w.codec.blockRecords) {
			if err := w.flush(); err != nil {
				return err
			}
		}
		if len(w.block.bytes) == 0 {
			w.block.start.Next, w.block.start.CRC = b.Start.Next, b.Start.CRC
		}
		w.block.bytes = append(w.block.bytes, piece...)
	}
	switch {
	case b.Kind == segment.Seal:
		return w.finish(b)
	case len(b.Bytes) > size:
		// The next batch must begin a block, or no seek could find it.
		return w.flush()
	}
	return nil
}

func (w *Writer) flush() (err error) {
	if len(w.block.bytes) == 0 {
		return nil
	}
	w.block.checksum = segment.Checksum(0, w.block.bytes)
	w.block.spareCore = w.Busy.sparesCore()
	if w.stored, err = w.encoder.encode(w.stored[:0], w.block); err != nil {
		return err
	}
	w.entries = entry{
		start: w.block.start,
		size:  len(w.block.bytes), checksum: w.block.checksum,
		storedSize: len(w.stored), storedChecksum: segment.Checksum(0, w.stored),
	}.append(w.entries)
	w.block.start.Offset += int64(len(w.block.bytes))
	w.block.bytes = w.block.bytes[:0]
	_, err = w.out.Write(w.stored)
	return err
}

func (w *Writer) finish(seal *segment.Batch) error {
	if err := w.flush(); err != nil {
		return err
	}
	end := segment.Position{Offset: w.block.start.Offset, Next: seal.First, CRC: seal.CRC}
	_, err := w.out.Write(w.codec.appendIndex(w.stored[:0], w.block.header, end, w.entries))
	w.codec.benches.put(w.bench)
	w.bench = nil
	return err
}
