package crypt

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/vfs"
)

// ErrReadOnly is exported and documented by package daybook.
var ErrReadOnly = errors.New("an encrypted backup can only be read")

// staysClear lists the files of an encrypted backup that are not encrypted. They are empty.
func staysClear(name string) bool {
	return name == vfs.LockFile || name == vfs.LockFile+vfs.TempSuffix || strings.HasPrefix(name, "ROLE.")
}

// IsBackup reports whether the names in a folder are those of an encrypted backup.
func IsBackup(names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return name == RecipientsFile+Ext || strings.HasSuffix(name, ".log"+Ext) })
}

// A Folder is a [vfs.FS] on which every file below Dir is encrypted, and has [Ext] after its name. Its users see
// only the clear names, sizes and bytes. A file is written once, from its start to its end.
type Folder struct {
	vfs.FS
	Dir string
	// Without recipients, the folder can only be read.
	Cipher
}

// Disk returns the file system below a [Folder], and any other as it is.
func Disk(fsys vfs.FS) vfs.FS {
	if d, ok := fsys.(*Folder); ok {
		return d.FS
	}
	return fsys
}

// locate returns a file's path on the disk and, if it is encrypted, its name in the folder.
func (d *Folder) locate(path string) (stored, name string) {
	name, err := filepath.Rel(d.Dir, path)
	if err != nil || !filepath.IsLocal(name) || name == "." || staysClear(name) {
		return path, ""
	}
	return path + Ext, filepath.ToSlash(name)
}

// Open implements [vfs.FS]. What is wrong with the file's bytes or its key shows when it is read.
func (d *Folder) Open(path string) (vfs.File, error) {
	stored, name := d.locate(path)
	f, err := d.FS.Open(stored)
	if err != nil || name == "" {
		return f, err
	}
	return newFile(f, d.Keys, name), nil
}

// OpenWrite implements [vfs.FS].
func (d *Folder) OpenWrite(path string) (vfs.File, error) {
	if _, name := d.locate(path); name != "" {
		return nil, d.refuse(path)
	}
	return d.FS.OpenWrite(path)
}

func (d *Folder) refuse(path string) error {
	return &fs.PathError{Op: "change", Path: path, Err: ErrReadOnly}
}

// Create implements [vfs.FS].
func (d *Folder) Create(path string) (vfs.File, error) {
	stored, name := d.locate(path)
	if name == "" {
		return d.FS.Create(path)
	} else if !d.To.IsSet() {
		return nil, d.refuse(path)
	}
	disk, err := d.FS.Create(stored)
	if err != nil {
		return nil, err
	}
	f := newFile(disk, d.Keys, name)
	if f.writer, err = d.Encrypt(&vfs.Stream{File: disk}); err != nil {
		disk.Close()
		return nil, err
	}
	return f, nil
}

// Rename implements [vfs.FS].
func (d *Folder) Rename(from, to string) error {
	from, name := d.locate(from)
	if name != "" && !d.To.IsSet() {
		return d.refuse(to)
	}
	to, _ = d.locate(to)
	return d.FS.Rename(from, to)
}

// Remove implements [vfs.FS].
func (d *Folder) Remove(path string) error {
	stored, name := d.locate(path)
	if name != "" && !d.To.IsSet() {
		return d.refuse(path)
	}
	err := d.FS.Remove(stored)
	if errors.Is(err, fs.ErrNotExist) && name != "" {
		return d.FS.Remove(path) // a folder, or a stray
	}
	return err
}

// Mkdir implements [vfs.FS].
func (d *Folder) Mkdir(dir string) error {
	if _, name := d.locate(dir); name != "" && !d.To.IsSet() {
		return d.refuse(dir)
	}
	return d.FS.Mkdir(dir)
}

// List implements [vfs.FS].
func (d *Folder) List(dir string) ([]string, error) {
	names, err := d.FS.List(dir)
	if _, inside := d.locate(filepath.Join(dir, "any")); inside == "" {
		return names, err
	}
	for i, name := range names {
		names[i] = strings.TrimSuffix(name, Ext)
	}
	slices.Sort(names)
	return slices.Compact(names), err
}

// Rekey encrypts again each file that is not for just the folder's recipients, and returns their number and
// size. It leaves a damaged one as it is. The caller holds the folder's lock.
func (d *Folder) Rekey(ctx context.Context) (files int, bytes int64, _ error) {
	for dirs := []string{d.Dir}; len(dirs) > 0; dirs = dirs[1:] {
		names, err := d.FS.List(dirs[0])
		if dirs[0] != d.Dir && (errors.Is(err, syscall.ENOTDIR) || errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission)) {
			continue // a clear file, or lost+found
		} else if err != nil {
			return files, bytes, err
		}
		for _, name := range names {
			path, encrypted := strings.CutSuffix(filepath.Join(dirs[0], name), Ext)
			if !encrypted {
				dirs = append(dirs, path)
				continue
			}
			size, done, err := d.rekeyFile(ctx, path)
			// A file that was set aside as damaged may have missed a rotation.
			if err != nil && !segment.IsDamage(err) && (!errors.Is(err, ErrKey) || !strings.Contains(name, ".aside-")) {
				return files, bytes, fmt.Errorf("encrypt %s again: %w", path+Ext, err)
			} else if done {
				files, bytes = files+1, bytes+size
			}
		}
	}
	return files, bytes, nil
}

func (d *Folder) rekeyFile(ctx context.Context, path string) (size int64, done bool, _ error) {
	stored, name := d.locate(path)
	disk, err := d.FS.Open(stored)
	if errors.Is(err, fs.ErrNotExist) { // the draft of a run that was interrupted
		return 0, false, nil
	} else if err != nil {
		return 0, false, err
	}
	defer disk.Close()
	head := make([]byte, HeadSize)
	if _, err := disk.ReadAt(head, 0); err != nil && !errors.Is(err, io.EOF) {
		return 0, false, err
	}
	if d.IsCurrent(head) || strings.HasSuffix(path, vfs.TempSuffix) {
		return 0, false, ctx.Err()
	}
	copyAll := func(to io.Writer, from vfs.File) (err error) {
		if size, err = from.Size(); err == nil {
			// The byte beyond the end makes even an empty file prove itself.
			_, err = io.CopyBuffer(to, io.NewSectionReader(from, 0, size+1), make([]byte, ChunkSize))
		}
		return errors.Join(err, ctx.Err())
	}
	err = vfs.Publish(d, vfs.Draft{
		Path:  path,
		Write: func(f vfs.File) error { return copyAll(&vfs.Stream{File: f}, newFile(disk, d.Keys, name)) },
		Check: func(f vfs.File) error {
			if err := copyAll(io.Discard, f); !segment.IsDamage(err) {
				return err
			}
			return errors.New("it does not read back as it was written")
		},
	})
	return size, err == nil, err
}
