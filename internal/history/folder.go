package history

import (
	"path/filepath"

	"github.com/daybook/daybook/internal/codec"
	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/vfs"
	"github.com/daybook/daybook/internal/wal"
)

// A Folder is the [Source] of a log on the disk: its live files, its archives, and whatever
// its tier has in a bucket. No other code knows where in a folder each copy lives.
type Folder struct {
	wal.Files
	remote.Tier
}

// Path returns where a local copy is.
func (s Folder) Path(c Copy) string { return filepath.Join(s.Dir, fileOf(s.Identity, c)) }

// ArchivePath returns the folder of the archives.
func (s Folder) ArchivePath() string { return filepath.Join(s.Dir, segment.ArchiveDir) }

// Open opens a local copy for reading.
func (s Folder) Open(c Copy) (vfs.File, error) { return s.FS.Open(s.Path(c)) }

// MaySendRequests is true.
func (Folder) MaySendRequests() bool { return true }

func (s Folder) String() string { return s.Dir }

// List returns the log's local segments, oldest first.
//
// It reads the places in the order that segments move through them, so one that
// moves meanwhile is seen at least once. Any copy may be gone by the time it is
// opened.
func (s Folder) List() ([]Segment, error) {
	list, names, err := s.listFiles()
	if err != nil {
		return nil, err
	}
	return s.sincePrune(list, names)
}

// ListAll is List with the segments that a prune has yet to delete.
func (s Folder) ListAll() ([]Segment, error) {
	list, _, err := s.listFiles()
	return list, err
}

func (s Folder) listFiles() (_ []Segment, names []string, _ error) {
	live, err := s.FS.List(s.Dir)
	if err != nil {
		return nil, nil, err
	}
	archived, err := vfs.ListIfExists(s.FS, s.ArchivePath())
	if err != nil {
		return nil, nil, err
	}
	copies := s.appendCopies(nil, live, nil)
	for _, c := range codec.All {
		copies = s.appendCopies(copies, archived, c)
	}
	return group(copies), live, nil
}

func (s Folder) appendCopies(copies []Copy, names []string, c *codec.Codec) []Copy {
	prefix, suffix := s.Name+"-", ".log"
	if c != nil {
		suffix += c.Ext
	}
	for _, name := range names {
		if first, ok := segment.ParseSeq(name, prefix, suffix); ok {
			copies = append(copies, Copy{First: first, Codec: c})
		}
	}
	return copies
}

// ListLive returns the segments that have a live copy, with only that copy.
func (s Folder) ListLive() ([]Segment, error) {
	names, err := s.FS.List(s.Dir)
	if err != nil {
		return nil, err
	}
	return s.sincePrune(group(s.appendCopies(nil, names, nil)), names)
}

// LiveStamp returns the stamp of the folder itself.
func (s Folder) LiveStamp() vfs.Stamp {
	dir, err := s.FS.Open(s.Dir)
	if err != nil {
		return vfs.Stamp{}
	}
	defer dir.Close()
	return vfs.StampOf(dir)
}
