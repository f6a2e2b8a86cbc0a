package codec

import (
	"errors"
	"io"
	"sort"

	"github.com/daybook/daybook/internal/segment"
)

// A Reader gives back the segment in an archive. It is a [segment.Source].
// Where the archive is not sound, its errors are [*segment.Fault].
type Reader struct {
	header segment.Header
	end    segment.Position
	chunks chunks
	// blocks is chunks if there is an index, and else nil.
	blocks   *blockReader
	indexErr error

	// held is the segment's bytes from offset on, and rest what follows them in
	// the newest chunk. They are apart only while held lies in joined.
	offset     int64
	held, rest []byte
	joined     []byte
}

// chunks gives a segment's bytes in order.
type chunks interface {
	// next returns some bytes, valid until the following call, or io.EOF.
	next() ([]byte, error)
	close()
}

// Open reads an archive of the given size. One whose index is missing or damaged
// is read from its start: a segment has checksums of its own.
func (c *Codec) Open(file io.ReaderAt, size int64) (*Reader, error) {
	l, err := c.readLocator(file, size)
	var entries []entry
	if err == nil {
		entries, err = c.readEntries(file, l)
	}
	if fault, ok := errors.AsType[*segment.Fault](err); ok {
		return c.openStream(file, size, fault)
	}
	if err != nil {
		return nil, err
	}
	blocks := &blockReader{codec: c, file: file, header: l.header, entries: entries}
	return &Reader{header: l.header, end: l.end, chunks: blocks, blocks: blocks}, nil
}

// Header returns the segment's header.
func (r *Reader) Header() segment.Header { return r.header }

// End returns the position after the seal, or false if there is no index to
// tell it. Its offset is the segment's size.
func (r *Reader) End() (segment.Position, bool) { return r.end, r.blocks != nil }

// IndexError says why an archive that was written with an index is being read
// without it.
func (r *Reader) IndexError() error { return r.indexErr }

// Seek returns the last position that the index knows at or before seq. It must
// come before any call of Window.
func (r *Reader) Seek(seq uint64) segment.Position {
	if r.blocks == nil {
		return r.header.Start()
	}
	entries := r.blocks.entries
	i := sort.Search(len(entries), func(i int) bool { return entries[i].start.Next > seq }) - 1
	for continuesBatch(entries, i) {
		i--
	}
	if i <= 0 {
		return r.header.Start()
	}
	r.blocks.skip(i)
	r.offset = entries[i].start.Offset
	return entries[i].start
}

// continuesBatch reports whether block i may begin inside a batch. Of the blocks that share a large
// batch, only the first begins with it.
func continuesBatch(entries []entry, i int) bool {
	return i > 0 && entries[i-1].start.Next == entries[i].start.Next
}

// Window implements [segment.Source]. It copies only a request that spans chunks.
func (r *Reader) Window(offset int64, n int) ([]byte, error) {
	for offset >= r.offset+int64(len(r.held)) {
		r.offset, r.held = r.offset+int64(len(r.held)), nil
		if err := r.fetch(); err != nil || len(r.rest) == 0 {
			return nil, err
		}
		r.held, r.rest = r.rest, nil
	}
	r.offset, r.held = offset, r.held[offset-r.offset:]
	if len(r.held) >= n {
		return r.held, nil
	}
	r.joined = append(r.joined[:0], r.held...)
	for r.held = r.joined; len(r.held) < n; r.held = r.joined {
		if err := r.fetch(); err != nil {
			return nil, err
		}
		if len(r.rest) == 0 {
			break
		}
		take := min(n-len(r.held), len(r.rest))
		r.joined, r.rest = append(grow(r.joined, take, n), r.rest[:take]...), r.rest[take:]
	}
	return r.held, nil
}

// grow makes room in b for more bytes on the way to want. It takes few steps,
// but none so long that a false length could make it allocate much.
func grow(b []byte, more, want int) []byte {
	if len(b)+more <= cap(b) {
		return b
	}
	return append(make([]byte, 0, min(want+want/64, 16*(len(b)+more))), b...)
}

// fetch leaves rest empty only at the segment's end.
func (r *Reader) fetch() (err error) {
	if len(r.rest) == 0 {
		if r.rest, err = r.chunks.next(); errors.Is(err, io.EOF) {
			return nil
		}
	}
	return err
}

// Close waits for the blocks that are being decoded ahead. It does not close the
// file.
func (r *Reader) Close() { r.chunks.close() }
