package codec

import (
	"bufio"
	"bytes"
	"errors"
	"io"

	"github.com/daybook/daybook/internal/codec/packed"
	"github.com/daybook/daybook/internal/segment"
)

// Packed codes each block by columns. docs/packed.md gives the format.
var Packed = &Codec{
	Name: "packed", Ext: ".pack",
	blockSize:    512 << 10,
	blockRecords: packed.MaxRecords,
	pastSize:     packed.PastSize,
	newEncoder:   func() encoder { return new(packedEncoder) },
	newDecoder:   func() decoder { return new(packedDecoder) },
	wrap:         func(dst, piece []byte) []byte { return append(append(dst, indexMark...), piece...) },
	wrapHead:     len(indexMark),
	stream:       unpack,
}

const (
	packedMagic = "DAYBKPAK"
	// The preamble is the magic, the version, two zeros, the segment's header and a
	// checksum. It is stored as the start of the first block.
	preambleSize = 12 + segment.HeaderSize + 4

	frameSize = 28
	// indexMark stands where a frame has its size, and is far too large for one.
	indexMark = "INDX"
)

// A frame stands before each block. It repeats what the index says of the block, so
// that an archive can be read without its index.
type frame struct {
	codedSize, size int
	// start.Offset is not stored: the sizes of the blocks before add up to it.
	start    segment.Position
	checksum uint32
}

// put writes the frame into b, which goes on with the coded block.
func (f frame) put(b []byte) {
	le.PutUint32(b, uint32(f.codedSize))
	le.PutUint32(b[4:], uint32(f.size))
	le.PutUint64(b[8:], f.start.Next)
	le.PutUint32(b[16:], f.start.CRC)
	le.PutUint32(b[20:], f.checksum)
	le.PutUint32(b[24:], framedChecksum(b))
}

// framedChecksum covers a frame and its coded block. The checksum of the original
// bytes cannot stand in for it: a CRC is blind to bytes that are followed by their
// own CRC, so it would pass any batch header that a decoder had made from damage.
func framedChecksum(b []byte) uint32 {
	return segment.Checksum(segment.Checksum(0, b[:frameSize-4]), b[frameSize:])
}

func parseFrame(b []byte, offset int64) (frame, error) {
	codedSize, size := le.Uint32(b), le.Uint32(b[4:])
	if codedSize > maxStoredSize || size == 0 || size > maxBlockSize || offset == 0 && size < segment.HeaderSize {
		return frame{}, errors.New("a frame describes an impossible block")
	}
	return frame{
		codedSize: int(codedSize), size: int(size),
		start:    segment.Position{Offset: offset, Next: le.Uint64(b[8:]), CRC: le.Uint32(b[16:])},
		checksum: le.Uint32(b[20:]),
	}, nil
}

func appendPreamble(dst []byte, h segment.Header, version uint16) []byte {
	start := len(dst)
	dst = le.AppendUint16(append(dst, packedMagic...), version)
	dst = h.Append(le.AppendUint16(dst, 0))
	return le.AppendUint32(dst, segment.Checksum(0, dst[start:]))
}

func parsePreamble(b []byte) (segment.Header, error) {
	if err := segment.CheckPreamble(b, preambleSize, "packed archive", packedMagic, newestVersion); err != nil {
		return segment.Header{}, err
	}
	return segment.ParseHeader(b[12:])
}

// afterHeader leaves out the segment's header, which the preamble holds.
func afterHeader(b block) packed.Block {
	if b.start.Offset == 0 {
		b.start.Offset, b.bytes = segment.HeaderSize, b.bytes[segment.HeaderSize:]
	}
	return packed.Block{Header: b.header, Start: b.start, Bytes: b.bytes, Past: b.past}
}

type packedEncoder struct{ packed.Encoder }

func (e *packedEncoder) encode(dst []byte, b block) ([]byte, uint16, error) {
	start := len(dst)
	if b.start.Offset == 0 {
		dst = append(dst, make([]byte, preambleSize)...)
	}
	at := len(dst)
	dst, err := e.Encode(append(dst, make([]byte, frameSize)...), afterHeader(b))
	if err != nil {
		return nil, 0, err
	}
	version := packed.Version(dst[at+frameSize:])
	if b.start.Offset == 0 {
		appendPreamble(dst[:start], b.header, version)
	}
	frame{codedSize: len(dst) - at - frameSize, size: len(b.bytes), start: b.start, checksum: b.checksum}.put(dst[at:])
	return dst, version, nil
}

type packedDecoder struct{ packed.Decoder }

// decode holds the preamble and the frame to the index, so an archive that has been
// read back is known to be readable without its index too.
func (d *packedDecoder) decode(b block, stored []byte) error {
	if b.start.Offset == 0 {
		switch h, err := parsePreamble(stored); {
		case err != nil:
			return err
		case h != b.header:
			return errors.New("the preamble is of another segment")
		}
		stored = stored[preambleSize:]
	}
	if len(stored) < frameSize {
		return io.ErrUnexpectedEOF
	}
	switch f, err := parseFrame(stored, b.start.Offset); {
	case err != nil:
		return err
	case f != frame{codedSize: len(stored) - frameSize, size: len(b.bytes), start: b.start, checksum: b.checksum}:
		return errors.New("its frame disagrees with the index")
	}
	return d.decodeFramed(b, stored)
}

func (d *packedDecoder) decodeFramed(b block, framed []byte) error {
	if le.Uint32(framed[frameSize-4:]) != framedChecksum(framed) {
		return errors.New("a frame fails its checksum")
	}
	if b.start.Offset == 0 {
		b.header.Append(b.bytes[:0])
	}
	coded := framed[frameSize:]
	if len(b.past) == 0 && packed.CopiesFromPast(coded) {
		return errNeedsPast
	}
	return d.Decode(afterHeader(b), coded)
}

// An unpacker reads a packed archive frame by frame.
type unpacker struct {
	archive *bufio.Reader
	decoder packedDecoder
	block   block
	framed  []byte
	unread  []byte
}

func unpack(archive io.Reader) (io.Reader, bool, error) {
	u := &unpacker{archive: bufio.NewReader(archive)}
	preamble := make([]byte, preambleSize)
	n, err := io.ReadFull(u.archive, preamble)
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, false, err
	}
	u.block.header, err = parsePreamble(preamble[:n])
	return u, true, err
}

func (u *unpacker) Read(p []byte) (int, error) {
	if len(u.unread) == 0 {
		if err := u.nextBlock(); err != nil {
			return 0, err
		}
	}
	n := copy(p, u.unread)
	u.unread = u.unread[n:]
	return n, nil
}

func (u *unpacker) nextBlock() error {
	head, err := u.archive.Peek(frameSize)
	switch {
	case bytes.HasPrefix(head, []byte(indexMark)):
		return io.EOF
	case errors.Is(err, io.EOF):
		return io.ErrUnexpectedEOF // only the index may end the blocks
	case err != nil:
		return err
	}
	b := &u.block
	f, err := parseFrame(head, b.start.Offset+int64(len(b.bytes)))
	if err != nil {
		return err
	}
	u.framed = sized(u.framed, frameSize+f.codedSize)
	if _, err := io.ReadFull(u.archive, u.framed); err != nil {
		return err
	}
	b.past = append(b.past[:0], packed.PastOf(b.bytes)...)
	b.start, b.bytes = f.start, sized(b.bytes, f.size)
	if err := u.decoder.decodeFramed(*b, u.framed); err != nil {
		return err
	}
	if segment.Checksum(0, b.bytes) != f.checksum {
		return errWrongBytes
	}
	u.unread = b.bytes
	return nil
}
