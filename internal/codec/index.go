package codec

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"github.com/daybook/daybook/internal/segment"
)

const (
	// An archive has the oldest version that can describe it, so that older builds read
	// all that they can, and refuse the rest as newer.
	newestVersion = 2
	magic         = "DAYBKARC"

	locatorSize = 48 + segment.HeaderSize
	entrySize   = 28
	// pieceSize keeps a piece of the index inside a gzip member's extra field.
	pieceSize = 2048 * entrySize
	// maxBlocks is several times what the largest segment needs.
	maxBlocks = 1 << 17
)

var le = binary.LittleEndian

// A locator ends an archive. Its size is fixed, so it can be found.
type locator struct {
	version uint16
	header  segment.Header
	// end is the position after the seal. Its offset is the segment's size.
	end      segment.Position
	blocks   int
	indexCRC uint32
	// indexOffset is also the size of all the stored blocks.
	indexOffset int64
}

// An entry describes one block.
type entry struct {
	start                    segment.Position
	storedOffset             int64
	size, storedSize         int
	checksum, storedChecksum uint32
}

func (l locator) append(dst []byte) []byte {
	start := len(dst)
	dst = append(dst, magic...)
	dst = le.AppendUint16(dst, l.version)
	dst = le.AppendUint16(dst, 0)
	dst = le.AppendUint32(dst, uint32(l.blocks))
	dst = le.AppendUint64(dst, uint64(l.end.Offset))
	dst = le.AppendUint64(dst, l.end.Next)
	dst = le.AppendUint32(dst, l.end.CRC)
	dst = le.AppendUint32(dst, l.indexCRC)
	dst = le.AppendUint32(dst, 0)
	dst = l.header.Append(dst)
	return le.AppendUint32(dst, segment.Checksum(0, dst[start:]))
}

func (e entry) append(dst []byte) []byte {
	dst = le.AppendUint64(dst, e.start.Next)
	dst = le.AppendUint32(dst, e.start.CRC)
	dst = le.AppendUint32(dst, uint32(e.size))
	dst = le.AppendUint32(dst, e.checksum)
	dst = le.AppendUint32(dst, uint32(e.storedSize))
	return le.AppendUint32(dst, e.storedChecksum)
}

// appendIndex appends all that follows an archive's last block. It completes l from the entries.
func (c *Codec) appendIndex(dst []byte, l locator, entries []byte) []byte {
	for piece := range slices.Chunk(entries, pieceSize) {
		dst = c.wrap(dst, piece)
	}
	l.blocks, l.indexCRC = len(entries)/entrySize, segment.Checksum(0, entries)
	return c.wrap(dst, l.append(nil))
}

// wrappedSize is the size of n bytes of index once they are wrapped.
func (c *Codec) wrappedSize(n int) int {
	return n + (n+pieceSize-1)/pieceSize*(c.wrapHead+c.wrapTail)
}

// readWrapped returns the n bytes of index that are wrapped at offset.
func (c *Codec) readWrapped(file io.ReaderAt, offset int64, n int) ([]byte, error) {
	if offset < 0 {
		return nil, &segment.Fault{Reason: "the archive is too short to hold its index"}
	}
	wrapped := make([]byte, c.wrappedSize(n))
	if err := readAt(file, wrapped, offset); err != nil {
		return nil, err
	}
	var index, again []byte
	for w := range slices.Chunk(wrapped, c.wrappedSize(pieceSize)) {
		piece := w[c.wrapHead : len(w)-c.wrapTail]
		if again = c.wrap(again[:0], piece); !bytes.Equal(again, w) {
			return nil, &segment.Fault{Offset: offset, Reason: "the archive does not end in an index"}
		}
		index = append(index, piece...)
	}
	return index, nil
}

func (c *Codec) readLocator(file io.ReaderAt, size int64) (locator, error) {
	offset := size - int64(c.wrappedSize(locatorSize))
	b, err := c.readWrapped(file, offset, locatorSize)
	if err != nil {
		return locator{}, err
	}
	var header segment.Header
	if err = segment.CheckPreamble(b, locatorSize, "archive index", magic, newestVersion); err == nil {
		header, err = segment.ParseHeader(b[44:])
	}
	if fault, ok := errors.AsType[*segment.Fault](err); ok {
		fault.Offset = offset
	}
	if err != nil {
		return locator{}, err
	}
	blocks := le.Uint32(b[12:])
	if blocks == 0 || blocks > maxBlocks {
		return locator{}, &segment.Fault{Offset: offset, Reason: "the index gives an impossible number of blocks"}
	}
	end := segment.Position{Offset: int64(le.Uint64(b[16:])), Next: le.Uint64(b[24:]), CRC: le.Uint32(b[32:])}
	return locator{
		version:     le.Uint16(b[8:]),
		header:      header,
		end:         end,
		blocks:      int(blocks),
		indexCRC:    le.Uint32(b[36:]),
		indexOffset: offset - int64(c.wrappedSize(int(blocks)*entrySize)),
	}, nil
}

// readEntries reads the index and checks that its blocks make up both the
// segment and the archive, so that no byte of either is unaccounted for.
func (c *Codec) readEntries(file io.ReaderAt, l locator) ([]entry, error) {
	b, err := c.readWrapped(file, l.indexOffset, l.blocks*entrySize)
	if err != nil {
		return nil, err
	}
	fault := func(reason string) error {
		return &segment.Fault{Offset: l.indexOffset, Seq: l.header.First, Reason: reason}
	}
	if segment.Checksum(0, b) != l.indexCRC {
		return nil, fault("the archive's index fails its checksum")
	}
	entries := make([]entry, 0, l.blocks)
	var offset, storedOffset int64
	next := l.header.First
	for b := range slices.Chunk(b, entrySize) {
		size, storedSize := le.Uint32(b[12:]), le.Uint32(b[20:])
		e := entry{
			start:        segment.Position{Offset: offset, Next: le.Uint64(b), CRC: le.Uint32(b[8:])},
			storedOffset: storedOffset,
			size:         int(size), checksum: le.Uint32(b[16:]),
			storedSize: int(storedSize), storedChecksum: le.Uint32(b[24:]),
		}
		if size == 0 || size > maxBlockSize || storedSize > maxStoredSize || e.start.Next < next {
			return nil, fault("the archive's index describes an impossible block")
		}
		entries = append(entries, e)
		offset, storedOffset, next = offset+int64(size), storedOffset+int64(storedSize), e.start.Next
	}
	if offset != l.end.Offset || storedOffset != l.indexOffset {
		return nil, fault("the archive's blocks do not add up to its size")
	}
	return entries, nil
}

// readAt fills b. A file that ends sooner is at fault.
func readAt(file io.ReaderAt, b []byte, offset int64) error {
	n, err := file.ReadAt(b, offset)
	switch {
	case n == len(b):
		return nil
	case errors.Is(err, io.EOF):
		return &segment.Fault{Offset: offset + int64(n), Reason: "the archive is cut short"}
	}
	return err
}
