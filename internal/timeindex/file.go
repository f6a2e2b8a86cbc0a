package timeindex

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"path/filepath"
	"sort"

	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/vfs"
)

var le = binary.LittleEndian

const (
	magic      = "DAYBKTIM"
	version    = 1
	headerSize = 36
	entrySize  = 24
	// A time index is read this many entries at a time.
	pageEntries = 256
)

// A indexFile is an open file of time points in order of seq, which is searched in place.
//
// It holds nothing that the log does not, and any entry may be missing. So it is never
// synced, and whatever cannot be read of it counts as not there.
type indexFile struct {
	// file is nil, and count 0, unless there is an index of this journal.
	file  vfs.File
	count int
	seed  uint32

	page      []byte
	pageStart int
}

func (x *Index) path() string { return filepath.Join(x.files.Dir, x.files.Name+".times") }

func (x *Index) header() []byte {
	b := make([]byte, headerSize)
	copy(b, magic)
	le.PutUint16(b[8:], version)
	copy(b[16:32], x.files.Journal[:])
	le.PutUint32(b[32:], segment.Checksum(0, b[:32]))
	return b
}

func entryOffset(i int) int64 { return headerSize + int64(i)*entrySize }

// open gives an empty one if the log has none. It must be closed.
func (x *Index) open() *indexFile {
	want, head := x.header(), make([]byte, headerSize)
	index := &indexFile{seed: le.Uint32(want[32:])}
	f, err := x.files.FS.Open(x.path())
	if err != nil {
		return index
	}
	size, errSize := f.Size()
	if _, err := f.ReadAt(head, 0); err != nil || errSize != nil || !bytes.Equal(head, want) {
		f.Close()
		return index
	}
	index.file, index.count = f, int(max(size-headerSize, 0)/entrySize)
	return index
}

func (f *indexFile) close() {
	if f.file != nil {
		f.file.Close()
	}
}

func (f *indexFile) appendEntry(b []byte, p point) []byte {
	start := len(b)
	b = le.AppendUint32(le.AppendUint64(le.AppendUint64(b, p.next), uint64(p.latest)), p.crc)
	return le.AppendUint32(b, segment.Checksum(f.seed, b[start:]))
}

// entry returns the ith point, if it is sound.
func (f *indexFile) entry(i int) (_ point, sound bool) {
	if start := i - i%pageEntries; f.page == nil || start != f.pageStart {
		f.page, f.pageStart = append(f.page[:0], make([]byte, pageEntries*entrySize)...), start
		if _, err := f.file.ReadAt(f.page, entryOffset(start)); err != nil && !errors.Is(err, io.EOF) {
			clear(f.page)
		}
	}
	b := f.page[(i-f.pageStart)*entrySize:][:entrySize]
	p := point{next: le.Uint64(b), latest: int64(le.Uint64(b[8:])), crc: le.Uint32(b[16:])}
	return p, p.next > 0 && le.Uint32(b[20:]) == segment.Checksum(f.seed, b[:20])
}

// before returns the last sound point among the first count entries, or the zero point.
func (f *indexFile) before(count int) point {
	for i := count - 1; i >= 0; i-- {
		if p, sound := f.entry(i); sound {
			return p
		}
	}
	return point{}
}

// search counts the leading entries whose points are wanted.
func (f *indexFile) search(wanted func(point) bool) int {
	return sort.Search(f.count, func(i int) bool {
		p := f.before(i + 1)
		return p.next > 0 && !wanted(p)
	})
}
