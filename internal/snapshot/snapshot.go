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
	"time"

	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/vfs"
)

const (
	magic      = "DAYBKSNP"
	version    = 1
	headerSize = 76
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

// write fills an empty file. The header holds the body's checksum, so it is last.
func write(ctx context.Context, f vfs.File, h Header, state io.WriterTo) error {
	stream := &vfs.Stream{File: f}
	if _, err := stream.Write(make([]byte, headerSize)); err != nil {
		return err
	}
	body := &summer{ctx: ctx, out: stream}
	out := bufio.NewWriterSize(body, bufferSize)
	if _, err := out.WriteString(h.Version); err != nil {
		return err
	}
	if _, err := state.WriteTo(out); err != nil {
		return err
	}
	if err := out.Flush(); err != nil {
		return err
	}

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
	_, err := f.WriteAt(le.AppendUint32(b, segment.Checksum(0, b)), 0)
	return err
}

// A summer measures what passes through it, until ctx is done.
type summer struct {
	ctx  context.Context
	out  io.Writer
	size int64
	crc  uint32
}

func (s *summer) Write(p []byte) (int, error) {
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

	file        vfs.File
	versionSize int64
	bodySize    int64
	bodyCRC     uint32
}

func (f *File) readHeader() error {
	b := make([]byte, headerSize)
	n, err := f.file.ReadAt(b, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if err := segment.CheckPreamble(b[:n], headerSize, "snapshot", magic, version); err != nil {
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
	version, err := io.ReadAll(io.NewSectionReader(f.file, headerSize, f.versionSize))
	f.Version = string(version)
	return err
}

// State returns the bytes that the machine wrote.
func (f *File) State() io.Reader {
	return bufio.NewReaderSize(io.NewSectionReader(f.file, headerSize+f.versionSize, f.bodySize-f.versionSize), bufferSize)
}

// Size returns the size of the file.
func (f *File) Size() int64 { return headerSize + f.bodySize }

// Close closes the file.
func (f *File) Close() { f.file.Close() }
