package store

import (
	"errors"
	"io"
	"sync"

	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/vfs"
)

// A scan reads the most at a time, which still fits a core's own cache. A
// follower that finds little each time reads the least.
const (
	minRead = 8 << 10
	maxRead = 256 << 10
)

var readBuffers = sync.Pool{New: func() any { return new([maxRead]byte) }}

// A liveSource reads a live segment. It keeps nothing from one window to the
// next, because a writer may be at work on the file.
type liveSource struct {
	file vfs.File
	// sync makes each window durable before it is handed out.
	sync bool

	buf    *[maxRead]byte
	large  []byte // for a batch that buf cannot hold
	offset int64  // of the last window
}

// Window implements [segment.Source].
func (s *liveSource) Window(offset int64, n int) ([]byte, error) {
	progress := min(offset-s.offset, maxRead)
	s.offset = offset
	buf, err := s.buffer(offset, max(n, min(max(4*int(progress), minRead), maxRead)))
	if err != nil {
		return nil, err
	}
	n, err = s.file.ReadAt(buf, offset)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if s.sync && !blank(buf[:min(n, segment.BatchHeaderSize)]) {
		if err := s.file.Sync(); err != nil {
			return nil, err
		}
	}
	return buf[:n], nil
}

func (s *liveSource) buffer(offset int64, n int) ([]byte, error) {
	if n <= maxRead {
		if s.buf == nil {
			s.buf = readBuffers.Get().(*[maxRead]byte)
		}
		return s.buf[:n], nil
	}
	size, err := s.file.Size()
	if err != nil {
		return nil, err
	}
	// A length is believed no further than the file goes.
	if n = int(max(0, min(int64(n), size-offset))); n > len(s.large) {
		s.large = make([]byte, n)
	}
	return s.large[:n], nil
}

func (s *liveSource) release() {
	if s.buf != nil {
		readBuffers.Put(s.buf)
		s.buf = nil
	}
}

func blank(head []byte) bool {
	var zeros [segment.BatchHeaderSize]byte
	return string(head) == string(zeros[:len(head)])
}

// batchAt reads the batch header at offset, if there is a sound one.
func batchAt(file vfs.File, h segment.Header, offset int64) (segment.BatchHeader, bool, error) {
	if offset < segment.HeaderSize {
		return segment.BatchHeader{}, false, nil
	}
	b := make([]byte, segment.BatchHeaderSize)
	n, err := file.ReadAt(b, offset)
	if err != nil && !errors.Is(err, io.EOF) {
		return segment.BatchHeader{}, false, err
	}
	batch, ok := h.Framer().Parse(b[:n], offset)
	return batch, ok, nil
}
