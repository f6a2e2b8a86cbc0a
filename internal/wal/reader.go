package wal

import (
	"errors"
	"io"
	"sync"

	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/vfs"
)

// A Reader reads between MinRead and MaxRead bytes at a time. A scan soon reaches MaxRead, which
// still fits a core's own cache. A follower that finds little each time stays at MinRead.
const (
	MinRead = 8 << 10
	MaxRead = 256 << 10
)

// SmallFile is the size up to which a live file, with its reserved room, is cheap to read whole.
const SmallFile = 1 << 20

var readBuffers = sync.Pool{New: func() any { return new([MaxRead]byte) }}

// A Reader reads a live segment. It keeps nothing from one window to the
// next, because a writer may be at work on the file. It must be released.
type Reader struct {
	file vfs.File
	// sync makes each window durable before it is handed out.
	sync bool

	buf    *[MaxRead]byte
	large  []byte // for a batch that buf cannot hold
	offset int64  // of the last window
}

// NewReader returns a reader of file, which stays the caller's to close.
func NewReader(file vfs.File) *Reader { return &Reader{file: file} }

// SyncReads makes s fsync the file before it returns any batch, so that it never hands out a
// record that a power cut could still take back.
func (s *Reader) SyncReads() { s.sync = true }

// CheckPath fails if the file has been removed, moved or replaced since it was opened.
func (s *Reader) CheckPath() error { return s.file.CheckPath() }

// Window implements [segment.Source].
func (s *Reader) Window(offset int64, n int) ([]byte, error) {
	progress := min(offset-s.offset, MaxRead)
	s.offset = offset
	buf, err := s.buffer(offset, max(n, min(max(4*int(progress), MinRead), MaxRead)))
	if err != nil {
		return nil, err
	}
	n, err = s.file.ReadAt(buf, offset)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if s.sync && !isBlank(buf[:min(n, segment.BatchHeaderSize)]) {
		if err := s.file.Sync(); err != nil {
			return nil, err
		}
	}
	return buf[:n], nil
}

func (s *Reader) buffer(offset int64, n int) ([]byte, error) {
	if n <= MaxRead {
		if s.buf == nil {
			s.buf = readBuffers.Get().(*[MaxRead]byte)
		}
		return s.buf[:n], nil
	}
	size, err := s.file.Size()
	if err != nil {
		return nil, err
	}
	// A length is believed no further than the file goes.
	n = int(max(0, min(int64(n), size-offset)))
	if n > len(s.large) {
		// With room to spare, batches that differ a little do not each take a new buffer.
		s.large = make([]byte, n+n/64)
	}
	return s.large[:n], nil
}

// Release gives the buffer back to its pool.
func (s *Reader) Release() {
	if s.buf != nil {
		readBuffers.Put(s.buf)
		s.buf = nil
	}
}

func isBlank(head []byte) bool {
	var zeros [segment.BatchHeaderSize]byte
	return string(head) == string(zeros[:len(head)])
}

// BatchAt reads the batch header at offset, if there is a sound one.
func (s *Reader) BatchAt(h segment.Header, offset int64) (segment.BatchHeader, bool, error) {
	if offset < segment.HeaderSize {
		return segment.BatchHeader{}, false, nil
	}
	b := make([]byte, segment.BatchHeaderSize)
	n, err := s.file.ReadAt(b, offset)
	if err != nil && !errors.Is(err, io.EOF) {
		return segment.BatchHeader{}, false, err
	}
	batch, ok := h.Framer().Parse(b[:n], offset)
	return batch, ok, nil
}

// BlankAt reports whether the file has only zeros, or nothing, where a batch header would be at offset.
func (s *Reader) BlankAt(offset int64) (bool, error) {
	head, err := s.Window(offset, segment.BatchHeaderSize)
	return isBlank(head[:min(len(head), segment.BatchHeaderSize)]), err
}

// SealedEnd returns the position after the seal, if the file ends in one.
func (s *Reader) SealedEnd(h segment.Header) (_ segment.Position, sealed bool, _ error) {
	size, err := s.file.Size()
	if err != nil {
		return segment.Position{}, false, err
	}
	// Once the end of the reserved room has been read, the file system reports all of that
	// room as data, and every later search for the log's end has to read it.
	if sparse, ok := s.file.(vfs.Sparse); ok && size > SmallFile {
		if end, ok := sparse.DataEnd(); ok && end <= size-segment.BatchHeaderSize {
			return segment.Position{}, false, nil
		}
	}
	b, ok, err := s.BatchAt(h, size-segment.BatchHeaderSize)
	return segment.Position{Offset: size, Next: b.First, CRC: b.CRC}, ok && b.Kind == segment.Seal, err
}

// CopyRange copies the bytes between two offsets, through a pooled buffer.
func CopyRange(to io.Writer, from io.ReaderAt, start, end int64) error {
	buf := readBuffers.Get().(*[MaxRead]byte)
	defer readBuffers.Put(buf)
	_, err := io.CopyBuffer(to, io.NewSectionReader(from, start, end-start), buf[:])
	return err
}
