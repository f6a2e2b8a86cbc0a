package store

import (
	"context"
	"math"
	"path"
	"path/filepath"
	"slices"

	"github.com/daybook/daybook/internal/codec"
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

func (s Segments) listMisplaced() ([]Misplaced, error) {
	live, err := s.FS.List(s.Dir)
	if err != nil {
		return nil, err
	}
	archived, err := vfs.ListIfExists(s.FS, s.archiveDir())
	if err != nil {
		return nil, err
	}
	slices.Sort(live)
	slices.Sort(archived)
	var found []Misplaced
	for _, c := range s.appendCopies(nil, archived, nil) {
		found = append(found, Misplaced{File: path.Join(ArchiveDir, s.File(c)), As: c})
	}
	for _, each := range codec.All {
		for _, c := range s.appendCopies(nil, live, each) {
			found = append(found, Misplaced{File: path.Base(s.File(c)), As: c})
		}
	}
	return found, nil
}

// OnlyMisplaced returns the misplaced files that are their segment's only one on the disk.
func (s Segments) OnlyMisplaced() ([]Misplaced, error) {
	found, err := s.listMisplaced()
	if err != nil || len(found) == 0 {
		return nil, err
	}
	list, err := s.List()
	return slices.DeleteFunc(found, func(m Misplaced) bool {
		i := locate(list, m.As.First)
		return i >= 0 && list[i].First == m.As.First
	}), err
}

// UseMisplaced returns the misplaced files that hold records of which the log has no sound
// copy. With apply it copies each to its place and sets the original aside, and the caller
// then holds the writer's lock. Otherwise it only makes l read them as if they were in
// place, and so must come before l is shared.
func (l *Log) UseMisplaced(ctx context.Context, apply bool) ([]Misplaced, error) {
	needed, err := l.neededMisplaced(ctx)
	if err != nil || len(needed) == 0 {
		return nil, err
	}
	if !apply {
		l.FS = l.inPlace(needed...).FS
		return needed, nil
	}
	for _, m := range needed {
		if err := l.putInPlace(m); err != nil {
			return nil, err
		}
	}
	return needed, nil
}

func (l *Log) neededMisplaced(ctx context.Context) (needed []Misplaced, _ error) {
	found, err := l.listMisplaced()
	if err != nil || len(found) == 0 {
		return nil, err
	}
	var findings []Finding
	if err := l.Verify(ctx, func(f Finding) { findings = append(findings, f) }); err != nil {
		return nil, err
	}
	for i, f := range findings {
		if len(f.Sound) > 0 {
			continue
		}
		end := uint64(math.MaxUint64)
		if i+1 < len(findings) {
			end = findings[i+1].First
		}
		for _, m := range found {
			if m.As.First < f.First || m.As.First >= end {
				continue
			}
			if usable, err := l.canUse(ctx, m, slices.Contains(f.Copies, m.As)); err != nil {
				return nil, err
			} else if usable {
				needed = append(needed, m)
			}
		}
	}
	return needed, nil
}

// canUse accepts a damaged file too, since a part of it may be all that is lacking. But only
// a whole, sealed segment may replace another file, which could otherwise be the longer.
func (l *Log) canUse(ctx context.Context, m Misplaced, replaces bool) (bool, error) {
	view := l.inPlace(m)
	if replaces {
		e, err := view.verifyCopy(ctx, m.As)
		if IsDamage(err) {
			return false, nil
		}
		return err == nil && e.sealed, err
	}
	r, err := view.openAny(m.As)
	if IsDamage(err) {
		return true, nil
	}
	if err != nil {
		return false, err
	}
	defer r.close()
	return r.checkHeader() == nil, nil
}

// putInPlace copies, because the two folders may be on two disks.
func (l *Log) putInPlace(m Misplaced) error {
	from, to := filepath.Join(l.Dir, m.File), l.path(m.As)
	file, err := l.FS.Open(from)
	if err != nil {
		return err
	}
	defer file.Close()
	size, err := file.Size()
	if err != nil {
		return err
	}
	if err := vfs.MakeDir(l.FS, filepath.Dir(to)); err != nil {
		return err
	}
	err = vfs.Publish(l.FS, vfs.Draft{
		Path:  to,
		Write: func(f vfs.File) error { return copyRange(&vfs.Stream{File: f}, file, 0, size) },
		Check: func(vfs.File) error { return keepAside(l.FS, to) },
	})
	if err != nil {
		return err
	}
	_, err = vfs.SetAside(l.FS, from)
	return err
}

// inPlace returns the log as it would be with these files in their places. It is only for reading.
func (l *Log) inPlace(files ...Misplaced) *Log {
	fsys := aliasingFS{FS: l.FS, actual: map[string]string{}}
	for _, m := range files {
		fsys.actual[l.path(m.As)] = filepath.Join(l.Dir, m.File)
	}
	view := *l
	view.FS = fsys
	return &view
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

// misplacedHint ends the message about a missing segment if its file is only misplaced.
func (s Segments) misplacedHint(first uint64) string {
	found, _ := s.listMisplaced() // without the hint, the message is still true
	for _, m := range found {
		if m.As.First == first {
			return "; but " + m.File + " seems to be that segment, in the wrong folder: repair puts it in place"
		}
	}
	return ""
}
