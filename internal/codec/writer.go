package codec

import (
	"io"
	"slices"
	"sync"

	"github.com/daybook/daybook/internal/segment"
)

// A Writer turns a segment into an archive, batch by batch. It encodes two blocks at
// a time if there is a core and memory to spare, and the result is the same. It holds no
// goroutine between calls, so it may be dropped at any time.
type Writer struct {
	// Busy may be set before the first call.
	Busy Busy

	codec   *Codec
	out     io.Writer
	entries []byte
	// version is the newest of the blocks so far.
	version uint16
	// filling takes the next bytes. full, if set, has the block before them.
	filling, full *bench
	// alone says that an encoder has grown too large for a second to be kept beside it.
	alone bool
}

// A growing encoder takes memory according to what it is given.
type growing interface{ Heavy() bool }

// A bench is the memory to encode one block in.
type bench struct {
	encoder encoder
	block   block
	stored  []byte
	version uint16
	err     error
}

func (c *Codec) takeBench(h segment.Header, start segment.Position) *bench {
	b := c.benches.take()
	if b == nil {
		b = &bench{encoder: c.newEncoder()}
	}
	b.block = block{header: h, start: start, bytes: b.block.bytes[:0]}
	return b
}

func (b *bench) encode() {
	b.block.checksum = segment.Checksum(0, b.block.bytes)
	b.stored, b.version, b.err = b.encoder.encode(b.stored[:0], b.block)
}

// NewWriter begins an archive of h's segment.
func (c *Codec) NewWriter(out io.Writer, h segment.Header) *Writer {
	b := c.takeBench(h, segment.Position{Next: h.First, CRC: h.CRC})
	b.block.bytes = h.Append(b.block.bytes)
	return &Writer{codec: c, out: out, filling: b}
}

// Add takes the segment's next batch. The seal completes the archive.
func (w *Writer) Add(b *segment.Batch) error {
	size := w.codec.blockSize
	for piece := range slices.Chunk(b.Bytes, size) {
		records := b.First + uint64(b.Count) - w.filling.block.start.Next
		if records > uint64(w.codec.blockRecords) || !w.fits(len(piece), int(records), len(b.Bytes) <= size) {
			if err := w.endBlock(); err != nil {
				return err
			}
		}
		block := &w.filling.block
		if len(block.bytes) == 0 {
			block.start.Next, block.start.CRC = b.Start.Next, b.Start.CRC
		}
		block.bytes = append(block.bytes, piece...)
	}
	switch {
	case b.Kind == segment.Seal:
		return w.finish(b)
	case len(b.Bytes) > size:
		// The next batch must begin a block, or no seek could find it.
		return w.endBlock()
	}
	return nil
}

// fits reports whether the block in hand has room for more bytes, which bring it to so many
// records. whole says that they are a whole batch.
func (w *Writer) fits(more, records int, whole bool) bool {
	block, c := w.filling.block.bytes, w.codec
	if len(block)+more <= c.blockSize {
		return true
	}
	return whole && len(block)+more <= 2*c.blockSize && c.mayGrow != nil && (len(block) > c.blockSize || c.mayGrow(block, records))
}

// endBlock writes the block in hand, or keeps it to be encoded beside the next.
func (w *Writer) endBlock() error {
	block := w.filling.block
	if len(block.bytes) == 0 {
		return nil
	}
	// The first blocks show how much memory an encoder will take. The very first may be short.
	_, grows := w.filling.encoder.(growing)
	if w.full != nil || w.alone || grows && len(w.entries) < 2*entrySize || !w.Busy.sparesCore() {
		return w.flush()
	}
	block.start.Offset += int64(len(block.bytes))
	w.full, w.filling = w.filling, w.codec.takeBench(block.header, block.start)
	return nil
}

// flush writes the blocks in hand. The one that is filling is not empty.
func (w *Writer) flush() error {
	var beside sync.WaitGroup
	if w.full != nil {
		beside.Go(w.full.encode)
	}
	w.filling.encode()
	if beside.Wait(); w.full != nil {
		if err := w.write(w.full); err != nil {
			return err
		}
		w.codec.benches.put(w.full)
		w.full = nil
	}
	return w.write(w.filling)
}

// write appends an encoded block to the archive, and empties its bench.
func (w *Writer) write(b *bench) error {
	if b.err != nil {
		return b.err
	}
	if e, grows := b.encoder.(growing); grows && e.Heavy() {
		w.alone = true
	}
	w.version = max(w.version, b.version)
	w.entries = entry{
		start: b.block.start,
		size:  len(b.block.bytes), checksum: b.block.checksum,
		storedSize: len(b.stored), storedChecksum: segment.Checksum(0, b.stored),
	}.append(w.entries)
	b.block.start.Offset += int64(len(b.block.bytes))
	b.block.bytes = b.block.bytes[:0]
	_, err := w.out.Write(b.stored)
	return err
}

func (w *Writer) finish(seal *segment.Batch) error {
	if err := w.flush(); err != nil {
		return err
	}
	b := w.filling
	end := segment.Position{Offset: b.block.start.Offset, Next: seal.First, CRC: seal.CRC}
	_, err := w.out.Write(w.codec.appendIndex(b.stored[:0], locator{version: w.version, header: b.block.header, end: end}, w.entries))
	w.codec.benches.put(b)
	w.filling = nil
	return err
}
