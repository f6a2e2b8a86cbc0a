package codec

import (
	"errors"
	"fmt"
	"io"

	"github.com/daybook/daybook/internal/segment"
)

const streamChunk = 128 << 10

// A streamReader decodes an archive from its start, without an index.
type streamReader struct {
	file     *watchedReader
	original io.Reader
	buf      []byte
	err      error
}

func (c *Codec) openStream(file io.ReaderAt, size int64, noIndex *segment.Fault) (*Reader, error) {
	s := &streamReader{file: &watchedReader{in: io.NewSectionReader(file, 0, size)}, buf: make([]byte, streamChunk)}
	original, indexed, err := c.stream(s.file)
	if err != nil {
		return nil, s.file.blame(err)
	}
	s.original = original
	r := &Reader{chunks: s}
	if indexed {
		r.indexErr = noIndex
	}
	head, err := r.Window(0, segment.HeaderSize)
	if err != nil {
		return nil, err
	}
	if r.header, err = segment.ParseHeader(head); err != nil {
		return nil, err
	}
	return r, nil
}

// next holds an error back until the bytes before it have been handed out.
func (s *streamReader) next() ([]byte, error) {
	n := 0
	for n < len(s.buf) && s.err == nil {
		var m int
		m, s.err = s.original.Read(s.buf[n:])
		n += m
	}
	switch {
	case n > 0:
		return s.buf[:n], nil
	case errors.Is(s.err, io.EOF):
		return nil, io.EOF
	}
	return nil, s.file.blame(s.err)
}

func (s *streamReader) close() {}

// A watchedReader remembers how its reads went, which a decompressor on top of
// it does not tell.
type watchedReader struct {
	in     io.Reader
	offset int64
	err    error
}

func (w *watchedReader) Read(p []byte) (int, error) {
	n, err := w.in.Read(p)
	w.offset += int64(n)
	if err != nil && !errors.Is(err, io.EOF) {
		w.err = err
	}
	return n, err
}

// blame puts a decompressor's error down to the disk, or else to the archive.
func (w *watchedReader) blame(err error) error {
	if w.err != nil {
		return w.err
	}
	if _, newer := errors.AsType[*segment.VersionError](err); newer {
		return err
	}
	return &segment.Fault{Offset: w.offset, Reason: fmt.Sprintf("the archive cannot be decoded up to here: %v", err)}
}
