package journal

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/vfs"
)

// LineageFile lists the forks that a folder has been through. It is self-contained: its bytes
// carry the lineage to any other folder whose files have the same id.
const LineageFile = "LINEAGE"

const (
	lineageMagic   = "DAYBKLIN"
	lineageVersion = 2
	lineageHead    = 36
	forkSize       = 36
	checksumSize   = 4
	// maxForks allows for a fork every five minutes for ten years.
	maxForks = 1 << 20
)

var le = binary.LittleEndian

// Encode returns the bytes of [LineageFile] for a folder whose files have the id family.
func (forks Forks) Encode(family segment.ID) []byte {
	b := le.AppendUint16([]byte(lineageMagic), lineageVersion)
	b = le.AppendUint32(le.AppendUint16(b, 0), uint32(len(forks)))
	b = append(b, family[:]...)
	b = le.AppendUint32(b, segment.Checksum(0, b))
	for _, f := range forks {
		b = append(b, f.Journal[:]...)
		b = le.AppendUint32(le.AppendUint64(le.AppendUint64(b, f.Input), f.Event), f.Branch)
	}
	return le.AppendUint32(b, segment.Checksum(0, b[lineageHead:]))
}

// ParseForks reads the bytes of [LineageFile].
func ParseForks(b []byte, family segment.ID) (Forks, error) {
	err := segment.CheckPreamble(b, lineageHead, "lineage", lineageMagic, lineageVersion)
	if fault, ok := errors.AsType[*segment.Fault](err); ok {
		return nil, lineageDamage(fault.Reason)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", LineageFile, err)
	}
	if id := segment.ID(b[16:32]); id != family {
		return nil, lineageDamage(fmt.Sprintf("the file is foreign: it belongs to journal %s, and this is %s", id, family))
	}
	count, body := int64(le.Uint32(b[12:])), b[lineageHead:]
	if count == 0 || int64(len(body)) != count*forkSize+checksumSize {
		return nil, lineageDamage(fmt.Sprintf("its %d bytes are not the %d forks that its header counts", len(b), count))
	}
	entries := body[:len(body)-checksumSize]
	if le.Uint32(body[len(entries):]) != segment.Checksum(0, entries) {
		return nil, lineageDamage("the list of forks fails its checksum")
	}
	var forks Forks
	for e := range slices.Chunk(entries, forkSize) {
		forks = append(forks, Fork{Journal: segment.ID(e), Input: le.Uint64(e[16:]), Event: le.Uint64(e[24:]), Branch: le.Uint32(e[32:])})
	}
	return forks, nil
}

func lineageDamage(reason string) error {
	return &segment.DamageError{File: LineageFile, Reason: reason}
}

// readForks takes a missing file for no forks.
func (f *Folder) readForks() (Forks, error) {
	file, err := f.FS.Open(filepath.Join(f.Dir, LineageFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	b, err := io.ReadAll(io.NewSectionReader(file, 0, lineageHead+maxForks*forkSize+checksumSize))
	if err != nil {
		return nil, err
	}
	return ParseForks(b, f.ID)
}

// WriteForks replaces [LineageFile] durably. The caller holds the lock.
func (f *Folder) WriteForks(forks Forks) error { return f.writeForks(LineageFile, forks) }

func (f *Folder) writeForks(name string, forks Forks) error {
	return vfs.Publish(f.FS, vfs.Draft{Path: filepath.Join(f.Dir, name), Write: vfs.Bytes(forks.Encode(f.ID))})
}

// Forks reads [LineageFile], and makes sure that it accounts for the newest input segment.
// Otherwise a lost file would put the journal back under an id that it has given up.
func (h History) Forks(ctx context.Context) (Forks, error) {
	if h.ReadForks == nil {
		return nil, nil
	}
	// The segment is read first, since a fork writes it last.
	branch, err := h.Inputs.NewestBranch(ctx)
	if err != nil {
		return nil, err
	}
	switch forks, err := h.ReadForks(); {
	case err != nil || forks.HasBranch(branch):
		return forks, h.Inputs.Explain(err)
	case len(forks) == 0:
		return nil, lineageDamage("the file is missing, and the input log shows that the journal has forked")
	}
	return nil, lineageDamage("the file lacks the fork after which the newest input segment was written")
}
