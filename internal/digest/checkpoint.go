package digest

import (
	"cmp"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/vfs"
)

// FileName is that of the checkpoints' file in a journal's folder.
const FileName = "input.digest"

const (
	magic      = "DAYBKDIG"
	version    = 2
	headerSize = 52
	// slotSize has room for a header and the roots of any range that begins at leaf 0.
	slotSize = 2100
	slots    = 2
)

// A Checkpoint is a point, and each log's running checksum there, which tells whether it is of some history.
type Checkpoint struct {
	Point
	InputCRC, EventCRC uint32
}

// A File keeps a journal's two newest checkpoints, so that a writer need not hash history again.
//
// It holds nothing that the logs do not, so it is never synced, and what cannot be read counts as not there. The two
// are overwritten in turn, so a write that a crash tears leaves the one before.
type File struct {
	FS      vfs.FS
	Dir     string
	Journal segment.ID
}

func (f File) path() string { return filepath.Join(f.Dir, FileName) }

// read gives the zero value for each slot that has no sound checkpoint.
func (f File) read() (found [slots]Checkpoint) {
	file, err := f.FS.Open(f.path())
	if err != nil {
		return found
	}
	defer file.Close()
	b := make([]byte, slots*slotSize)
	_, _ = file.ReadAt(b, 0) // what is not read fails its checksum
	for i := range found {
		found[i] = parseCheckpoint(b[i*slotSize:][:slotSize], f.Journal)
	}
	return found
}

// Load returns the sound checkpoints, newest first.
func (f File) Load() []Checkpoint {
	found := f.read()
	slices.SortFunc(found[:], func(a, b Checkpoint) int { return cmp.Compare(b.end, a.end) })
	return slices.DeleteFunc(found[:], func(c Checkpoint) bool { return c.end == 0 })
}

// Save replaces the older checkpoint, or else one that lies ahead of c and so is from before a rollback.
func (f File) Save(c Checkpoint) error {
	slot := 0
	if old := f.read(); old[0].end < c.end && (old[1].end < old[0].end || old[1].end >= c.end) {
		slot = 1
	}
	file, err := f.FS.OpenWrite(f.path())
	if errors.Is(err, fs.ErrNotExist) {
		file, err = f.FS.Create(f.path())
	}
	if err != nil {
		return err
	}
	_, err = file.WriteAt(c.marshal(f.Journal), int64(slot*slotSize))
	return errors.Join(err, file.Close())
}

func (c Checkpoint) marshal(journal segment.ID) []byte {
	body := c.Marshal()
	b := le.AppendUint16(le.AppendUint16([]byte(magic), version), uint16(len(body)))
	b = append(le.AppendUint32(b, segment.Checksum(0, body)), journal[:]...)
	b = le.AppendUint32(le.AppendUint32(le.AppendUint64(b, c.Event), c.InputCRC), c.EventCRC)
	return append(le.AppendUint32(b, segment.Checksum(0, b)), body...)
}

func parseCheckpoint(b []byte, journal segment.ID) Checkpoint {
	if segment.CheckPreamble(b, headerSize, "digest checkpoint", magic, version) != nil || segment.ID(b[16:32]) != journal {
		return Checkpoint{}
	}
	body := b[headerSize:]
	body = body[:min(len(body), int(le.Uint16(b[10:])))]
	leaves, err := ParseRange(body)
	if err != nil || leaves.begin != 0 || segment.Checksum(0, body) != le.Uint32(b[12:]) {
		return Checkpoint{}
	}
	return Checkpoint{Point{leaves, le.Uint64(b[32:])}, le.Uint32(b[40:]), le.Uint32(b[44:])}
}
