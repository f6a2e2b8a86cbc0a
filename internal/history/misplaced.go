package history

import (
	"path"
	"path/filepath"
	"slices"

	"github.com/daybook/daybook/internal/codec"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/vfs"
)

// A Misplaced is a segment's file in the wrong one of a log's two folders, where no
// reader looks. Running gunzip on an archive leaves one, and so does gzip on a live segment.
type Misplaced struct {
	// File is its path from the log's folder, with slashes.
	File string
	// As is the copy that it would be in the other folder.
	As Copy
}

// ListMisplaced returns all of the log's misplaced files.
func (s Folder) ListMisplaced() ([]Misplaced, error) {
	live, err := s.FS.List(s.Dir)
	if err != nil {
		return nil, err
	}
	archived, err := vfs.ListIfExists(s.FS, s.ArchivePath())
	if err != nil {
		return nil, err
	}
	slices.Sort(live)
	slices.Sort(archived)
	var found []Misplaced
	for _, c := range s.appendCopies(nil, archived, nil) {
		found = append(found, Misplaced{File: path.Join(segment.ArchiveDir, fileOf(s.Identity, c)), As: c})
	}
	for _, each := range codec.All {
		for _, c := range s.appendCopies(nil, live, each) {
			found = append(found, Misplaced{File: path.Base(fileOf(s.Identity, c)), As: c})
		}
	}
	return found, nil
}

// OnlyMisplaced returns the misplaced files that are their segment's only one on the disk.
func (s Folder) OnlyMisplaced() ([]Misplaced, error) {
	found, err := s.ListMisplaced()
	if err != nil || len(found) == 0 {
		return nil, err
	}
	start, err := s.Start()
	if err != nil {
		return nil, err
	}
	list, err := s.List()
	return slices.DeleteFunc(found, func(m Misplaced) bool {
		i := Locate(list, m.As.First)
		return m.As.First < start.Floor(s.Identity).Next || i >= 0 && list[i].First == m.As.First
	}), err
}

// FetchingFile is an empty file that a node of a cluster has in its folder until it has fetched
// its older segments from the other nodes.
const FetchingFile = "FETCHING"

// MissingHint ends the message about a missing segment, which names it as a live file. It says if the
// file is only misplaced or on its way, and otherwise what it is called as an archive.
func (s Folder) MissingHint(first uint64) string {
	found, _ := s.ListMisplaced() // without the hint, the message is still true
	for _, m := range found {
		if m.As.First == first {
			return "; but " + m.File + " seems to be that segment, in the wrong folder: repair puts it in place"
		}
	}
	if marker, err := s.FS.Open(filepath.Join(s.Dir, FetchingFile)); err == nil {
		marker.Close()
		return "; this node is still fetching its older history from the other nodes: try again later, or read another node"
	}
	return "; if it was archived, its file was " + path.Join(segment.ArchiveDir, s.FileName(first)) + ".*"
}

// AssumeInPlace returns the log as it would be with these files in their places. It is only for reading.
func (l Local) AssumeInPlace(files ...Misplaced) Local {
	if len(files) == 0 {
		return l
	}
	folder := l.Folder
	fsys := aliasingFS{FS: folder.FS, actual: map[string]string{}}
	for _, m := range files {
		fsys.actual[folder.Path(m.As)] = filepath.Join(folder.Dir, m.File)
	}
	folder.FS = fsys
	return l.withFolder(folder)
}

// An aliasingFS lists and opens some files under another path than their actual one.
type aliasingFS struct {
	vfs.FS
	actual map[string]string
}

func (a aliasingFS) Open(name string) (vfs.File, error) {
	if actual, ok := a.actual[name]; ok {
		name = actual
	}
	return a.FS.Open(name)
}

func (a aliasingFS) List(dir string) ([]string, error) {
	names, err := vfs.ListIfExists(a.FS, dir)
	for alias := range a.actual {
		if filepath.Dir(alias) == filepath.Clean(dir) {
			names = append(names, filepath.Base(alias))
		}
	}
	slices.Sort(names)
	return slices.Compact(names), err
}
