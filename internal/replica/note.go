package replica

import (
	"path/filepath"
	"time"

	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/vfs"
)

// The note lets a status say how far the bucket goes without asking it, and a prune tell a folder from a copy of it.
// No record depends on it, so it is never synced, and one that is missing or damaged counts as none.
const (
	noteFile  = remote.Dir + "/shipped"
	noteMagic = "DAYBKSHP"
	noteSize  = 52
)

// Shipped is how far a bucket has a journal without a gap, and when it last took an entry.
type Shipped struct {
	Input, Event uint64
	Time         time.Time
}

func locationSum(at remote.Location) uint32 { return segment.Checksum(0, []byte(at.String())) }

func (w *Writer) note() {
	if w.head.Slot != 0 && w.manifest.whole() {
		writeNote(w.folder, w.settings.Location, w.head)
	}
}

// forgetNote is for a bucket that turns out not to have what the note says.
func (w *Writer) forgetNote() {
	w.folder.FS.Remove(filepath.Join(w.folder.Dir, noteFile)) //nolint:errcheck // there is usually none
}

// CopyShipped gives a folder the note of another member's. Each has its own name for the bucket's location.
func CopyShipped(from *journal.Folder, fromAt remote.Location, to *journal.Folder, toAt remote.Location) {
	if s := ReadShipped(from, fromAt); s != (Shipped{}) && s != ReadShipped(to, toAt) {
		writeShipped(to, toAt, s)
	}
}

func writeNote(f *journal.Folder, at remote.Location, head header) {
	writeShipped(f, at, Shipped{Input: max(head.To[inputs].Next, 1) - 1, Event: head.To[events].Next - 1, Time: head.Time})
}

func writeShipped(f *journal.Folder, at remote.Location, s Shipped) {
	fields := le.AppendUint32(nil, locationSum(at))
	birth, _ := vfs.BirthOf(f.FS, f.Dir) // 0 stands for not known
	for _, n := range []uint64{s.Input, s.Event, uint64(s.Time.UnixNano()), uint64(birth)} {
		fields = le.AppendUint64(fields, n)
	}
	overwrite(f.FS, filepath.Join(f.Dir, noteFile), preamble(noteMagic, fields))
}

// ReadShipped returns what a folder's writer has noted of the bucket at a location, or the zero value.
func ReadShipped(f *journal.Folder, at remote.Location) Shipped {
	s, _ := readNote(f, at)
	return s
}

// IsCopy says that the last writer of a folder's files wrote to the bucket from another folder.
func IsCopy(f *journal.Folder, at remote.Location) (bool, error) {
	_, noted := readNote(f, at)
	birth, err := vfs.BirthOf(f.FS, f.Dir)
	return noted != 0 && birth != 0 && noted != birth, err
}

func readNote(f *journal.Folder, at remote.Location) (_ Shipped, birth int64) {
	file, err := f.FS.Open(filepath.Join(f.Dir, noteFile))
	if err != nil {
		return Shipped{}, 0
	}
	defer file.Close()
	b := make([]byte, noteSize)
	for range 2 { // a read may meet a write
		n, _ := file.ReadAt(b, 0)
		if segment.CheckPreamble(b[:n], noteSize, "note", noteMagic, formatVersion) == nil && le.Uint32(b[12:]) == locationSum(at) {
			return Shipped{Input: le.Uint64(b[16:]), Event: le.Uint64(b[24:]), Time: time.Unix(0, int64(le.Uint64(b[32:]))).UTC()}, int64(le.Uint64(b[40:]))
		}
	}
	return Shipped{}, 0
}
