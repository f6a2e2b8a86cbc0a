package codec

import (
	"bytes"
	"errors"
	"hash/crc32"
	"io"
	"math"
	"slices"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/gzip"

	"github.com/daybook/daybook/internal/cores"
)

// Gzip stores each block as a gzip member and the index in the extra fields of
// empty members, so that plain gunzip gives back the exact segment.
var Gzip = &Codec{
	Name: "gzip", Ext: ".gz",
	blockSize:    512 << 10,
	blockRecords: math.MaxInt,
	newEncoder:   func() encoder { return new(gzipEncoder) },
	newDecoder:   func() decoder { return new(gzipDecoder) },
	wrap:         appendEmptyMember,
	wrapHead:     memberHeadSize,
	wrapTail:     len(emptyDeflate) + memberTailSize,
	stream:       gunzip,
}

const (
	// Level 6 is faster, but on some logs over 4% larger than gzip -6.
	gzipLevel     = 7
	deflateWindow = 32 << 10

	// A member begins with gzip's ten bytes, then the size of the extra field,
	// which holds one subfield: an id, a size and that many bytes.
	memberStart    = "\x1f\x8b\x08\x04\x00\x00\x00\x00\x00\xff"
	subfieldID     = "DB"
	memberHeadSize = len(memberStart) + 2 + len(subfieldID) + 2
	memberTailSize = 8
	emptyDeflate   = "\x03\x00"
)

func appendMemberHead(dst, extra []byte) []byte {
	dst = append(dst, memberStart...)
	dst = le.AppendUint16(dst, uint16(len(subfieldID)+2+len(extra)))
	dst = append(dst, subfieldID...)
	dst = le.AppendUint16(dst, uint16(len(extra)))
	return append(dst, extra...)
}

func appendMemberTail(dst, original []byte) []byte {
	dst = le.AppendUint32(dst, crc32.ChecksumIEEE(original))
	return le.AppendUint32(dst, uint32(len(original)))
}

func appendEmptyMember(dst, extra []byte) []byte {
	return appendMemberTail(append(appendMemberHead(dst, extra), emptyDeflate...), nil)
}

func gunzip(archive io.Reader) (io.Reader, bool, error) {
	r, err := gzip.NewReader(archive)
	if err != nil {
		return nil, false, err
	}
	return r, bytes.HasPrefix(r.Extra, []byte(subfieldID)), nil
}

type gzipEncoder struct {
	writer *flate.Writer
	out    bytes.Buffer
}

func (e *gzipEncoder) encode(dst []byte, b block) (_ []byte, version uint16, err error) {
	if e.writer == nil {
		if e.writer, err = flate.NewWriter(nil, gzipLevel); err != nil {
			return nil, 0, err
		}
	}
	e.out.Reset()
	e.writer.Reset(&e.out)
	for piece := range slices.Chunk(b.bytes, deflateWindow) {
		cores.Yield()
		if _, err := e.writer.Write(piece); err != nil {
			return nil, 0, err
		}
	}
	cores.Yield()
	err = e.writer.Close()
	return appendMemberTail(append(appendMemberHead(dst, nil), e.out.Bytes()...), b.bytes), 1, err
}

type gzipDecoder struct {
	member bytes.Reader
	gunzip gzip.Reader
}

// decode reads the member as gunzip would, so an archive that has been read back
// is known to pass gunzip too.
func (d *gzipDecoder) decode(b block, stored []byte) error {
	d.member.Reset(stored)
	if err := d.gunzip.Reset(&d.member); err != nil {
		return err
	}
	d.gunzip.Multistream(false)
	for piece := range slices.Chunk(b.bytes, deflateWindow) {
		cores.Yield()
		if _, err := io.ReadFull(&d.gunzip, piece); err != nil {
			return err
		}
	}
	var more [1]byte
	if n, err := d.gunzip.Read(more[:]); n > 0 || !errors.Is(err, io.EOF) || d.member.Len() > 0 {
		return errors.New("the gzip member does not end as the block does")
	}
	return nil
}
