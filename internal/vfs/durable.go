package vfs

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// TempSuffix ends the name of a file that is still being written. Readers
// ignore such a file.
const TempSuffix = ".tmp"

// A Draft is a file that appears under its name whole or not at all.
type Draft struct {
	Path string
	// Temp is its name until then: Path and TempSuffix unless set.
	Temp string
	// Write fills the file.
	Write func(File) error
	// Check, if set, reads the synced file back and may veto it.
	Check func(File) error
}

// Publish writes a draft and makes it durable under its name.
func Publish(fsys FS, d Draft) (err error) {
	if d.Temp == "" {
		d.Temp = d.Path + TempSuffix
	}
	f, err := fsys.Create(d.Temp)
	if err != nil {
		return err
	}
	defer func() {
		// Sync has reported whatever Close could.
		_ = f.Close()
		if err != nil {
			_ = fsys.Remove(d.Temp) // else RemoveTemps finds it
		}
	}()
	if err := d.Write(f); err != nil {
		return err
	}
	if err := f.Sync(); err != nil {
		return err
	}
	if d.Check != nil {
		f.Uncache()
		if err := d.Check(f); err != nil {
			return err
		}
	}
	if err := fsys.Rename(d.Temp, d.Path); err != nil {
		return err
	}
	return fsys.SyncDir(filepath.Dir(d.Path))
}

// Bytes returns a [Draft.Write] that writes data.
func Bytes(data []byte) func(File) error {
	return func(f File) error {
		_, err := f.WriteAt(data, 0)
		return err
	}
}

// MakeDir makes dir and any missing parents, durably.
//
// It syncs the parent even if dir exists, since its maker may have died before doing
// so. And it makes a folder only in one that is durable, so that one sync is enough.
func MakeDir(fsys FS, dir string) error {
	dir = filepath.Clean(dir)
	parent := filepath.Join(dir, "..")
	_, err := fsys.Free(dir) // the cheapest way to ask whether it exists
	existed := err == nil
	if errors.Is(err, fs.ErrNotExist) && filepath.Dir(dir) != dir {
		if err = MakeDir(fsys, parent); err == nil {
			err = fsys.Mkdir(dir)
		}
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	err = fsys.SyncDir(parent)
	if existed && (errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS) || errors.Is(err, syscall.EINVAL)) {
		return nil // somebody else made it, in a folder that is not ours to change
	}
	return err
}

// ListIfExists is List, with a missing folder taken as empty.
func ListIfExists(fsys FS, dir string) ([]string, error) {
	names, err := fsys.List(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return names, err
}

// RemoveTemps deletes the unfinished drafts in dir whose names begin with prefix.
func RemoveTemps(fsys FS, dir, prefix string) error {
	names, err := ListIfExists(fsys, dir)
	if err != nil {
		return err
	}
	for _, name := range names {
		if !strings.HasPrefix(name, prefix) || !strings.HasSuffix(name, TempSuffix) {
			continue
		}
		if err := fsys.Remove(filepath.Join(dir, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// UnusedName returns path with the suffix ".KIND-N", for the lowest N not taken.
func UnusedName(fsys FS, path, kind string) (string, error) {
	names, err := fsys.List(filepath.Dir(path))
	if err != nil {
		return "", err
	}
	for n := 1; ; n++ {
		name := fmt.Sprintf("%s.%s-%d", path, kind, n)
		if !slices.Contains(names, filepath.Base(name)) {
			return name, nil
		}
	}
}

// SetAside gives a file a name that readers ignore, and returns that name. The
// file stays in its folder, which may be a disk of its own.
func SetAside(fsys FS, path string) (string, error) {
	aside, err := UnusedName(fsys, path, "aside")
	if err != nil {
		return "", err
	}
	if err := fsys.Rename(path, aside); err != nil {
		return "", err
	}
	return aside, fsys.SyncDir(filepath.Dir(path))
}
