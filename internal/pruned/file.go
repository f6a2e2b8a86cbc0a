package pruned

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"path/filepath"
	"slices"

	"github.com/daybook/daybook/internal/record"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/vfs"
)

// FileName is that of the file in a journal's folder. A journal that was never pruned has none.
const FileName = "START"

const (
	magic    = "DAYBKSTA"
	version  = 2
	headSize = 112
	// MaxSize allows for the largest setup, in base 64.
	MaxSize = 2 << 30
)

var le = binary.LittleEndian

// A File is a start, and all that has to outlast the pruned records.
type File struct {
	Start
	// Hashes stands in for the pruned inputs in a digest. It is a marshalled range of the leaves from 1 on.
	Hashes []byte
	// Setup is the record of input 0, without its length.
	Setup []byte
}

// Encode returns the file's bytes, for a journal whose files have an id.
func (f File) Encode(journal segment.ID) []byte {
	body := slices.Concat(f.Hashes, f.Setup)
	b := le.AppendUint16(le.AppendUint16([]byte(magic), version), 0)
	b = append(le.AppendUint32(b, segment.Checksum(0, body)), journal[:]...)
	b = le.AppendUint32(le.AppendUint32(le.AppendUint64(le.AppendUint64(b, f.Input), f.Event), f.InputCRC), f.EventCRC)
	b = le.AppendUint64(le.AppendUint64(b, f.InputFloor.First), f.EventFloor.First)
	b = le.AppendUint32(le.AppendUint32(b, f.InputFloor.CRC), f.EventFloor.CRC)
	for _, nanos := range []int64{f.Nanos, f.Latest, f.At} {
		b = le.AppendUint64(b, uint64(nanos))
	}
	b = le.AppendUint32(b, uint32(len(f.Hashes)))
	return append(le.AppendUint32(b, segment.Checksum(0, b)), body...)
}

func parseHead(b []byte, journal segment.ID) (Start, error) {
	if err := segment.CheckPreamble(b, headSize, "start", magic, version); err != nil {
		return Start{}, err
	}
	if id := segment.ID(b[16:32]); id != journal {
		return Start{}, &segment.Fault{Reason: fmt.Sprintf("the file is foreign: it belongs to journal %s, and this is %s", id, journal)}
	}
	s := Start{
		Input: le.Uint64(b[32:]), Event: le.Uint64(b[40:]), InputCRC: le.Uint32(b[48:]), EventCRC: le.Uint32(b[52:]),
		InputFloor: Floor{le.Uint64(b[56:]), le.Uint32(b[72:])}, EventFloor: Floor{le.Uint64(b[64:]), le.Uint32(b[76:])},
		Nanos: int64(le.Uint64(b[80:])), Latest: int64(le.Uint64(b[88:])), At: int64(le.Uint64(b[96:])),
	}
	if !s.Any() || max(s.Input, s.Event) >= math.MaxInt64 || s.InputFloor.First > s.Input+1 || s.EventFloor.First-1 > s.Event {
		return Start{}, &segment.Fault{Reason: "its seqs are out of range"}
	}
	return s, nil
}

// Parse reads what [File.Encode] gives. name is the file's or the object's, for an error.
func Parse(name string, b []byte, journal segment.ID) (File, error) {
	start, err := parseHead(b, journal)
	if err != nil {
		return File{}, blame(name, err)
	}
	body, hashes := b[headSize:], int64(le.Uint32(b[104:]))
	if segment.Checksum(0, body) != le.Uint32(b[12:]) || hashes+record.InputPrefix > int64(len(body)) {
		return File{}, blame(name, &segment.Fault{Offset: headSize, Reason: "the setup or the hashes fail their checksum"})
	}
	return File{Start: start, Hashes: body[:hashes:hashes], Setup: body[hashes:]}, nil
}

func blame(name string, err error) error {
	if fault, ok := errors.AsType[*segment.Fault](err); ok && name == FileName {
		fault.Reason += ": repair takes the file from the bucket or a backup"
	}
	return segment.Blame(name, 0, err)
}

// A Folder is where a journal keeps its start.
type Folder struct {
	FS      vfs.FS
	Dir     string
	Journal segment.ID
}

func (d Folder) path() string { return filepath.Join(d.Dir, FileName) }

// read gives nil if there is no file.
func (d Folder) read(limit int64) ([]byte, error) {
	f, err := d.FS.Open(d.path())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.NewSectionReader(f, 0, limit))
}

// Start reads only the file's header.
func (d Folder) Start() (Start, error) {
	b, err := d.read(headSize)
	if b == nil || err != nil {
		return Start{}, err
	}
	start, err := parseHead(b, d.Journal)
	return start, blame(FileName, err)
}

// Read returns the zero File if the journal has not been pruned.
func (d Folder) Read() (File, error) {
	b, err := d.read(MaxSize)
	if b == nil || err != nil {
		return File{}, err
	}
	return Parse(FileName, b, d.Journal)
}

// Write replaces the file durably, and keeps a damaged one aside. The caller holds the writer's lock.
func (d Folder) Write(f File) error {
	want := f.Encode(d.Journal)
	return vfs.Publish(d.FS, vfs.Draft{Path: d.path(), Write: vfs.Bytes(want), Check: func(draft vfs.File) error {
		got, err := io.ReadAll(io.NewSectionReader(draft, 0, MaxSize))
		if err != nil {
			return err
		}
		if !slices.Equal(got, want) {
			return fmt.Errorf("%s does not read back as it was written", d.path())
		}
		if _, err := d.Read(); segment.IsDamage(err) {
			return vfs.CopyAside(d.FS, d.path(), d.path())
		}
		return nil
	}})
}
