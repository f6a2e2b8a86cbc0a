package main

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/vfs"
)

// This file is the baseline: what archiving costs when each segment is one stream of the
// standard library's gzip, with the same checks and syncs as Daybook makes.

const streamBuffer = 256 << 10

// A streamSource lets a scanner read a segment from any stream.
type streamSource struct {
	in     *bufio.Reader
	offset int64
}

func (s *streamSource) Window(offset int64, n int) ([]byte, error) {
	if _, err := s.in.Discard(int(offset - s.offset)); err != nil {
		return nil, err
	}
	s.offset = offset
	if _, err := s.in.Peek(n); err != nil {
		return nil, err
	}
	return s.in.Peek(s.in.Buffered())
}

// eachBatch checks a finished segment's batches and passes them on, the seal included.
func eachBatch(in io.Reader, do func(*segment.Batch)) {
	source := &streamSource{in: bufio.NewReaderSize(in, streamBuffer)}
	header := must(segment.ParseHeader(must(source.Window(0, segment.HeaderSize))))
	for scanner, sealed := segment.NewScanner(source, header, header.Start()), false; !sealed; {
		batch := must(scanner.Next(0))
		do(batch)
		sealed = batch.Kind == segment.Seal
	}
}

// stdlibArchive replaces the segment at path with path.gz.
func stdlibArchive(path string) {
	original := must(os.Open(path))
	defer original.Close()
	check(vfs.Publish(vfs.OS, vfs.Draft{
		Path: path + ".gz",
		Write: func(f vfs.File) error {
			out := bufio.NewWriterSize(&vfs.Stream{File: f}, streamBuffer)
			w := gzip.NewWriter(out)
			eachBatch(io.TeeReader(original, w), func(*segment.Batch) {})
			return errors.Join(w.Close(), out.Flush())
		},
		Check: func(f vfs.File) error {
			must(original.Seek(0, io.SeekStart))
			back := must(gzip.NewReader(bufio.NewReaderSize(io.NewSectionReader(f, 0, must(f.Size())), streamBuffer)))
			want, got := make([]byte, streamBuffer), make([]byte, streamBuffer)
			for {
				n, end := io.ReadFull(original, want)
				m, _ := io.ReadFull(back, got)
				if same("whether the archive reads back", bytes.Equal(want[:n], got[:m]), true); end != nil {
					return nil
				}
			}
		},
	}))
	check(os.Remove(path))
	check(vfs.OS.SyncDir(filepath.Dir(path)))
}

// gunzip passes the content of a gzip file to read.
func gunzip(path string, read func(io.Reader)) {
	f := must(os.Open(path))
	defer f.Close()
	read(must(gzip.NewReader(bufio.NewReaderSize(f, streamBuffer))))
}
