package store

import (
	"bytes"
	"errors"
	"io"
	"path/filepath"
	"sort"

	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/vfs"
)

const (
	timesMagic   = "DAYBKTIM"
	timesVersion = 1
	timesHead    = 36
	timesEntry   = 24
	// A time index is read this many entries at a time.
	timesPage = 256
)

// A timeIndex is an open file of time points in order of seq, which is searched in place.
//
// It holds nothing that the log does not, and any entry may be missing. So it is never
// synced, and whatever cannot be read of it counts as not there.
type timeIndex struct {
	// file is nil, and count 0, unless there is an index of this journal.
	file  vfs.File
	count int
	seed  uint32

	page      []byte
	pageStart int
}

func (l *Log) timesPath() string { return filepath.Join(l.Dir, l.Name+".times") }

func (l *Log) timesHeader() []byte {
	b := make([]byte, timesHead)
	copy(b, timesMagic)
	le.PutUint16(b[8:], timesVersion)
	copy(b[16:32], l.Journal[:])
	le.PutUint32(b[32:], segment.Checksum(0, b[:32]))
	return b
}

func timesOffset(i int) int64 { return timesHead + int64(i)*timesEntry }

// openTimeIndex gives an empty one if the log has none. It must be closed.
func (l *Log) openTimeIndex() *timeIndex {
	want, head := l.timesHeader(), make([]byte, timesHead)
	index := &timeIndex{seed: le.Uint32(want[32:])}
	f, err := l.FS.Open(l.timesPath())
	if err != nil {
		return index
	}
	size, errSize := f.Size()
	if _, err := f.ReadAt(head, 0); err != nil || errSize != nil || !bytes.Equal(head, want) {
		f.Close()
		return index
	}
	index.file, index.count = f, int(max(size-timesHead, 0)/timesEntry)
	return index
}

func (x *timeIndex) close() {
	if x.file != nil {
		x.file.Close()
	}
}

func (x *timeIndex) appendEntry(b []byte, p timePoint) []byte {
	start := len(b)
	b = le.AppendUint32(le.AppendUint64(le.AppendUint64(b, p.next), uint64(p.latest)), p.crc)
	return le.AppendUint32(b, segment.Checksum(x.seed, b[start:]))
}

// entry returns the ith point, if it is sound.
func (x *timeIndex) entry(i int) (_ timePoint, sound bool) {
	if start := i - i%timesPage; x.page == nil || start != x.pageStart {
		x.page, x.pageStart = append(x.page[:0], zeros[:timesPage*timesEntry]...), start
		if _, err := x.file.ReadAt(x.page, timesOffset(start)); err != nil && !errors.Is(err, io.EOF) {
			clear(x.page)
		}
	}
	b := x.page[(i-x.pageStart)*timesEntry:][:timesEntry]
	p := timePoint{next: le.Uint64(b), latest: int64(le.Uint64(b[8:])), crc: le.Uint32(b[16:])}
	return p, p.next > 0 && le.Uint32(b[20:]) == segment.Checksum(x.seed, b[:20])
}

// before returns the last sound point among the first count entries, or the zero point.
func (x *timeIndex) before(count int) timePoint {
	for i := count - 1; i >= 0; i-- {
		if p, sound := x.entry(i); sound {
			return p
		}
	}
	return timePoint{}
}

// search counts the leading entries whose points are wanted.
func (x *timeIndex) search(wanted func(timePoint) bool) int {
	return sort.Search(x.count, func(i int) bool {
		p := x.before(i + 1)
		return p.next > 0 && !wanted(p)
	})
}
