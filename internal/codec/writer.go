package codec

import (
	"io"
	"slices"
	"sync"

	"github.com/daybook/daybook/internal/cores"
	"github.com/daybook/daybook/internal/segment"
)

// A Writer turns a segment into an archive, batch by batch. It encodes two blocks at
// a time if there is a core and memory to spare, and the result is the same. It holds no
// goroutine between calls, so it may be dropped at any time.
type Writer struct {
	codec   *Codec
	out     io.Writer
	entries []byte
	// version is the newest of the blocks so far.
	version uint16
	// filling takes the next bytes. full, if set, has the block before them.
	filling, full *bench
	// alone says that an encoder has grown too large for a second to be kept beside it.
	alone     bool
	spareCore func() bool
}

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
	b.block = block{header: h, start: start, bytes: b.block.bytes[:0], past: b.block.past[:0]}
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
	return &Writer{codec: c, out: out, filling: b, spareCore: cores.Spare}
}

// Add takes the segment's next batch. The seal completes the archive.
func (w *Writer) Add(b *segment.Batch) error {
	size := w.codec.blockSize
	for piece := range slices.Chunk(b.Bytes, size) {
		records := b.First + uint64(b.Count) - w.filling.block.start.Next
		if records > uint64(w.codec.blockRecords) || len(w.filling.block.bytes)+len(piece) > size {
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

// endBlock writes the block in hand, or keeps it to be encoded beside the next.
func (w *Writer) endBlock() error {
	block := w.filling.block
	if len(block.bytes) == 0 {
		return nil
	}
	// The first blocks show how much memory an encoder will take. The very first may be short.
	e, grows := w.filling.encoder.(growingEncoder)
	w.alone = w.alone || grows && e.WouldBeHeavy(block.bytes)
	if w.full != nil || w.alone || grows && len(w.entries) < 2*entrySize || !w.spareCore() {
		return w.flush()
	}
	block.start.Offset += int64(len(block.bytes))
	w.full, w.filling = w.filling, w.codec.takeBench(block.header, block.start)
	w.filling.block.past = w.codec.keepPast(w.filling.block.past, block.bytes)
	return nil
}

// flush writes the blocks in hand. The one that is filling is not empty.
func (w *Writer) flush() error {
	var beside sync.WaitGroup
	together := w.full != nil && !w.alone
	if together {
		beside.Go(w.filling.encode)
	}
	if w.full != nil {
		w.full.encode()
		beside.Wait()
		if err := w.write(w.full); err != nil {
			return err
		}
		w.codec.benches.put(w.full)
		w.full = nil
	}
	if !together {
		w.filling.encode()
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
	b.block.past = w.codec.keepPast(b.block.past, b.block.bytes)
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
