package codec

import (
	"bytes"
	"errors"
	"hash/crc32"
	"io"
	"math"
	"runtime"
	"slices"
	"time"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/gzip"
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
	// credit is how much longer it has worked than waited, within maxCredit either way.
	credit time.Duration
}

const maxCredit = 20 * time.Millisecond

// yield lets others run. On a busy machine an input would else wait for a core until the
// scheduler stepped in, which takes many times as long as an fsync. But a yield goes behind
// every goroutine that can run, so it waits only as long in all as it works, or a service
// with many clients would fill segments faster than they are archived.
func (e *gzipEncoder) yield(worked time.Duration) {
	if e.credit = min(e.credit+worked, maxCredit); e.credit > 0 {
		began := time.Now()
		runtime.Gosched()
		e.credit = max(e.credit-time.Since(began), -maxCredit)
	}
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
		began := time.Now()
		if _, err := e.writer.Write(piece); err != nil {
			return nil, 0, err
		}
		e.yield(time.Since(began))
	}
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
	if _, err := io.ReadFull(&d.gunzip, b.bytes); err != nil {
		return err
	}
	var more [1]byte
	if n, err := d.gunzip.Read(more[:]); n > 0 || !errors.Is(err, io.EOF) || d.member.Len() > 0 {
		return errors.New("the gzip member does not end as the block does")
	}
	return nil
}
