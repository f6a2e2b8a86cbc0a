// Package snapshot keeps a journal's snapshot files. docs/format.md gives their
// layout.
package snapshot

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"time"

	"github.com/daybook/daybook/internal/cores"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/vfs"
)

const (
	magic      = "DAYBKSNP"
	headerSize = 76
	// A snapshot has withKeys for its format version only if it holds idempotency keys. Its body
	// then ends in a trailer, which gives their size and their count.
	plain, withKeys = 1, 2
	trailerSize     = 16

	bufferSize = 128 << 10

	// MaxVersion bounds the length of a machine's version.
	MaxVersion = 255
)

var le = binary.LittleEndian

// A Point is a place in a journal's history. Its running checksums tie a
// snapshot to that history and no other.
type Point struct {
	// Input and Event are the seqs of the last input and the last event.
	Input, Event       uint64
	InputCRC, EventCRC uint32
}

// A Header says what state a snapshot holds.
type Header struct {
	Point
	Journal segment.ID
	Time    time.Time
	// Version is the machine's.
	Version string
}

// Contents is what a snapshot holds.
type Contents struct {
	State io.WriterTo
	// Keys writes KeyCount idempotency keys. It is not used if that is 0.
	Keys     io.WriterTo
	KeyCount int
}

func (c Contents) writeKeys(out io.Writer) error {
	size, err := c.Keys.WriteTo(out)
	if err == nil {
		_, err = out.Write(le.AppendUint64(le.AppendUint64(nil, uint64(size)), uint64(c.KeyCount)))
	}
	return err
}

// write fills an empty file. The header holds the body's checksum, so it is last.
func write(ctx context.Context, f vfs.File, h Header, c Contents) error {
	stream := &vfs.Stream{File: f}
	if _, err := stream.Write(make([]byte, headerSize)); err != nil {
		return err
	}
	body := &summer{ctx: ctx, out: stream}
	out := bufio.NewWriterSize(body, bufferSize)
	if _, err := out.WriteString(h.Version); err != nil {
		return err
	}
	if _, err := c.State.WriteTo(out); err != nil {
		return err
	}
	version := uint16(plain)
	if c.KeyCount > 0 {
		version = withKeys
		if err := c.writeKeys(out); err != nil {
			return err
		}
	}
	if err := out.Flush(); err != nil {
		return err
	}

	_, err := f.WriteAt(encodeHeader(h, version, body), 0)
	return err
}

func encodeHeader(h Header, version uint16, body *summer) []byte {
	b := append(make([]byte, 0, headerSize), magic...)
	b = le.AppendUint16(b, version)
	b = le.AppendUint16(b, uint16(len(h.Version)))
	b = le.AppendUint32(b, body.crc)
	b = append(b, h.Journal[:]...)
	b = le.AppendUint64(b, h.Input)
	b = le.AppendUint64(b, h.Event)
	b = le.AppendUint32(b, h.InputCRC)
	b = le.AppendUint32(b, h.EventCRC)
	b = le.AppendUint64(b, uint64(h.Time.UnixNano()))
	b = le.AppendUint64(b, uint64(body.size))
	return le.AppendUint32(b, segment.Checksum(0, b))
}

// A summer measures what passes through it, until ctx is done.
type summer struct {
	ctx  context.Context
	out  io.Writer
	size int64
	crc  uint32
}

func (s *summer) Write(p []byte) (int, error) {
	cores.Yield()
	if err := s.ctx.Err(); err != nil {
		return 0, err
	}
	s.size, s.crc = s.size+int64(len(p)), segment.Checksum(s.crc, p)
	return s.out.Write(p)
}

// A File is an open snapshot with a sound header. It stays readable after the
// snapshot has been dropped.
type File struct {
	// Header.Version is set by Verify.
	Header
	// Name is a path from the journal's folder, with slashes.
	Name string
	// KeyCount is how many idempotency keys it holds. It can be trusted after Verify.
	KeyCount int

	// One of file and compressed is set.
	file       vfs.File
	compressed *Compressed
	bodyCRC    uint32
	// The body is the machine's version, the state, the keys and the trailer.
	bodySize, versionSize, keysSize, trailerSize int64
}

func (f *File) readHeader() error {
	b := make([]byte, headerSize)
	n, err := f.file.ReadAt(b, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if err := f.parseHeader(b[:n]); err != nil || le.Uint16(b[8:]) == plain {
		return err
	}
	if f.trailerSize = trailerSize; f.bodySize < trailerSize || f.bodySize > math.MaxInt64-headerSize {
		return nil // Verify reports it, as it does a file that is cut short
	}
	if _, err := f.file.ReadAt(b[:trailerSize], f.Size()-trailerSize); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	f.keysSize, f.KeyCount = int64(le.Uint64(b)), int(le.Uint64(b[8:]))
	return nil
}

func (f *File) parseHeader(b []byte) error {
	if err := segment.CheckPreamble(b, headerSize, "snapshot", magic, withKeys); err != nil {
		return err
	}
	f.versionSize, f.bodyCRC, f.bodySize = int64(le.Uint16(b[10:])), le.Uint32(b[12:]), int64(le.Uint64(b[64:]))
	f.Header = Header{
		Point:   Point{Input: le.Uint64(b[32:]), Event: le.Uint64(b[40:]), InputCRC: le.Uint32(b[48:]), EventCRC: le.Uint32(b[52:])},
		Journal: segment.ID(b[16:32]),
		Time:    time.Unix(0, int64(le.Uint64(b[56:]))).UTC(),
	}
	return nil
}

func (f *File) stateSize() int64 { return f.bodySize - f.versionSize - f.keysSize - f.trailerSize }

// Verify reads the whole file and checks it. It must come before State.
func (f *File) Verify(ctx context.Context) error {
	damage := func(reason string) error {
		return &segment.DamageError{File: f.Name, Offset: headerSize, Seq: f.Input, Reason: reason}
	}
	size, err := f.file.Size()
	if err != nil {
		return err
	}
	if size-headerSize != f.bodySize || f.versionSize > f.bodySize {
		return damage(fmt.Sprintf("the snapshot has %d bytes, and its header says %d", size, headerSize+f.bodySize))
	}
	body := &summer{ctx: ctx, out: io.Discard}
	if _, err := io.CopyBuffer(body, io.NewSectionReader(f.file, headerSize, f.bodySize), make([]byte, min(size, bufferSize))); err != nil {
		return err
	}
	if body.crc != f.bodyCRC {
		return damage("the snapshot fails its checksum")
	}
	if f.trailerSize > 0 && (f.KeyCount <= 0 || int64(f.KeyCount) > f.keysSize || f.keysSize > f.bodySize || f.stateSize() < 0) {
		return damage("the snapshot has no room for the keys that it claims")
	}
	version, err := io.ReadAll(io.NewSectionReader(f.file, headerSize, f.versionSize))
	f.Version = string(version)
	return err
}

// State returns the bytes that the machine wrote.
func (f *File) State() *bufio.Reader {
	if f.compressed != nil {
		return f.compressed.state()
	}
	return f.section(f.versionSize, f.stateSize())
}

// Keys returns the encoded idempotency keys.
func (f *File) Keys() *bufio.Reader { return f.section(f.versionSize+f.stateSize(), f.keysSize) }

func (f *File) section(offset, size int64) *bufio.Reader {
	return bufio.NewReaderSize(io.NewSectionReader(f.file, headerSize+offset, size), int(min(size+1, bufferSize)))
}

// Size returns the size of the file.
func (f *File) Size() int64 { return headerSize + f.bodySize }

// Close closes the file.
func (f *File) Close() {
	if f.compressed != nil {
		f.compressed.stored.Close()
		return
	}
	f.file.Close()
}
