package snapshot

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"hash/crc32"
	"io"

	"github.com/klauspost/compress/gzip"

	"github.com/daybook/daybook/internal/cores"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/vfs"
)

// A compressed snapshot is two gzip members, so that gunzip gives an ordinary one. The first, the head, holds
// the snapshot's header as it is. Its size is fixed, so it can be written last. The second holds the body.
const (
	// headStart ends with the size of gzip's extra field, and the id and the size of its one subfield.
	headStart = "\x1f\x8b\x08\x04\x00\x00\x00\x00\x00\xff" + "\x10\x00" + "DB\x0c\x00"
	// storedBlock begins deflate's last block, of headerSize bytes that are not compressed.
	storedBlock = "\x01\x4c\x00\xb3\xff"
	headerAt    = len(headStart) + 12 + len(storedBlock)

	// HeadSize is less than any compressed snapshot takes.
	HeadSize = int64(headerAt + headerSize + 8)
)

func encodeHead(header []byte, latest int64, storedCRC uint32) []byte {
	b := le.AppendUint32(le.AppendUint64([]byte(headStart), uint64(latest)), storedCRC)
	b = append(append(b, storedBlock...), header...)
	return le.AppendUint32(le.AppendUint32(b, crc32.ChecksumIEEE(header)), headerSize)
}

// An OverLimitError says that a compressed snapshot would take about Size bytes, which is more than it may.
type OverLimitError struct{ Size int64 }

func (*OverLimitError) Error() string { return "the compressed snapshot is over its limit" }

// Compress fills an empty file with a compressed snapshot of at most limit bytes, and returns its size.
// latest is the latest time of the inputs up to it.
func Compress(ctx context.Context, f vfs.File, h Header, latest int64, state io.WriterTo, limit int64) (int64, error) {
	stream := &vfs.Stream{File: f}
	if _, err := stream.Write(make([]byte, HeadSize)); err != nil {
		return 0, err
	}
	// Deflate writes a few hundred bytes at a time.
	buffered := bufio.NewWriterSize(stream, bufferSize)
	c := &compressor{stored: summer{ctx: ctx, out: buffered}, limit: limit - HeadSize}
	c.gzip = gzip.NewWriter(&c.stored)
	body := &summer{ctx: ctx, out: c}
	out := bufio.NewWriterSize(body, bufferSize)
	if _, err := out.WriteString(h.Version); err != nil {
		return 0, err
	}
	if _, err := state.WriteTo(out); err != nil {
		return 0, err
	}
	if err := errors.Join(out.Flush(), c.gzip.Close()); err != nil {
		return 0, err
	}
	if c.stored.size > c.limit {
		return 0, &OverLimitError{HeadSize + int64(float64(c.stored.size)*float64(max(body.size, 1))/float64(max(c.taken, 1)))}
	}
	if err := buffered.Flush(); err != nil {
		return 0, err
	}
	_, err := f.WriteAt(encodeHead(encodeHeader(h, plain, body), latest, c.stored.crc), 0)
	return HeadSize + c.stored.size, err
}

// A compressor drops what it is given once it is over its limit. The rest is then only counted, which is
// cheap, and tells how large the whole would be.
type compressor struct {
	gzip         *gzip.Writer
	stored       summer
	limit, taken int64
}

// deflateWindow is the least that deflate works on at a time.
const deflateWindow = 32 << 10

func (c *compressor) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0 && c.stored.size <= c.limit; {
		cores.Yield()
		n, err := c.gzip.Write(rest[:min(len(rest), deflateWindow)])
		if err != nil {
			return 0, err
		}
		rest, c.taken = rest[n:], c.taken+int64(n)
	}
	return len(p), nil
}

// Stored is the bytes of a compressed snapshot.
type Stored interface {
	io.ReaderAt
	io.Closer
}

// A Compressed is a compressed snapshot whose head is sound.
type Compressed struct {
	// File can be used like any other after Verify. Closing it closes the stored bytes.
	*File
	// Latest is the latest time of the inputs up to the snapshot, in nanoseconds.
	Latest int64

	stored    Stored
	size      int64
	storedCRC uint32
}

// OpenCompressed checks the head of a compressed snapshot of some size. name is for messages.
func OpenCompressed(name string, stored Stored, size int64) (*Compressed, error) {
	head := make([]byte, HeadSize)
	n, err := stored.ReadAt(head, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	header := head[headerAt : headerAt+headerSize]
	c := &Compressed{File: &File{Name: name}, stored: stored, size: size}
	c.compressed, c.Latest, c.storedCRC = c, int64(le.Uint64(head[len(headStart):])), le.Uint32(head[len(headStart)+8:])
	if n < len(head) || !bytes.Equal(head, encodeHead(header, c.Latest, c.storedCRC)) {
		return nil, &segment.Fault{Reason: "the archived snapshot's head is cut short or has been changed"}
	}
	if err := c.parseHeader(header); err != nil {
		return nil, err
	}
	if le.Uint16(header[8:]) != plain || c.versionSize > c.bodySize {
		return nil, &segment.Fault{Reason: "the header is not one that an archived snapshot can have"}
	}
	return c, nil
}

// Bytes returns the snapshot as it is stored.
func (c *Compressed) Bytes() *io.SectionReader { return io.NewSectionReader(c.stored, 0, c.size) }

func (c *Compressed) storedBody() io.Reader {
	return io.NewSectionReader(c.stored, HeadSize, c.size-HeadSize)
}

// Verify reads the whole snapshot and checks it, both as it is stored and decompressed.
func (c *Compressed) Verify(ctx context.Context) error {
	damage := func(reason string) error {
		return &segment.DamageError{File: c.Name, Offset: HeadSize, Seq: c.Input, Reason: reason}
	}
	buffer := make([]byte, min(c.size, bufferSize))
	stored := &summer{ctx: ctx, out: io.Discard}
	if _, err := io.CopyBuffer(stored, c.storedBody(), buffer); err != nil {
		return err
	}
	if stored.crc != c.storedCRC {
		return damage("the archived snapshot fails its checksum")
	}
	source, body := &watchedReader{Reader: c.storedBody()}, &summer{ctx: ctx, out: io.Discard}
	var version bytes.Buffer
	plain, err := gzip.NewReader(source)
	if err == nil {
		_, err = io.CopyN(io.MultiWriter(&version, body), plain, c.versionSize)
	}
	if err == nil {
		_, err = io.CopyBuffer(body, io.LimitReader(plain, c.stateSize()+1), buffer)
	}
	switch {
	case source.err != nil:
		return source.err
	case ctx.Err() != nil:
		return ctx.Err()
	case err != nil || body.size != c.bodySize || body.crc != c.bodyCRC:
		return damage("the archived snapshot does not decompress to what its header says")
	}
	c.Version = version.String()
	return nil
}

// A watchedReader tells a failure of the disk from one of decompressing.
type watchedReader struct {
	io.Reader
	err error
}

func (w *watchedReader) Read(p []byte) (int, error) {
	n, err := w.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		w.err = err
	}
	return n, err
}

func (c *Compressed) state() *bufio.Reader {
	plain, err := gzip.NewReader(c.storedBody())
	if err == nil {
		_, err = io.CopyN(io.Discard, plain, c.versionSize)
	}
	if err != nil {
		return bufio.NewReader(failedReader{err})
	}
	return bufio.NewReaderSize(plain, int(min(c.stateSize()+1, bufferSize)))
}

type failedReader struct{ err error }

func (r failedReader) Read([]byte) (int, error) { return 0, r.err }
