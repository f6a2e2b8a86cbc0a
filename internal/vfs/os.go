package vfs

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

const (
	fileMode = 0o600
	dirMode  = 0o700
)

// OS is the real file system.
var OS FS = osFS{}

type osFS struct {
	// locked is the folder that paths are resolved in, if this FS came from Lock.
	locked *lockedFolder
	// ownerOf is the folder whose owner each new file must have. See [KeepOwner].
	ownerOf string
}

// at calls do with the arguments that a system call such as openat takes for name.
func (o osFS) at(op, name string, do func(dirfd int, path string) error) error {
	return pathError(op, name, uninterrupted(func() error { return o.locked.resolve(name, do) }))
}

func (o osFS) open(name string, flag int) (f *os.File, err error) {
	err = o.at("open", name, func(dirfd int, path string) error {
		fd, err := unix.Openat(dirfd, path, flag|unix.O_CLOEXEC, fileMode)
		if err == nil {
			f = os.NewFile(uintptr(fd), name)
		}
		return err
	})
	return f, err
}

func (o osFS) openFile(name string, flag int) (File, error) {
	f, err := o.open(name, flag)
	if err != nil {
		return nil, err
	}
	return &osFile{File: f, readOnly: flag == os.O_RDONLY, path: o.locked.absolute(name)}, nil
}

func (o osFS) Open(name string) (File, error)      { return o.openFile(name, os.O_RDONLY) }
func (o osFS) OpenWrite(name string) (File, error) { return o.openFile(name, os.O_RDWR) }

// Create always makes a new file. One that has the name already may be another user's,
// or a link that leads out of the journal.
func (o osFS) Create(name string) (File, error) {
	const flag = os.O_RDWR | os.O_CREATE | os.O_EXCL
	f, err := o.openFile(name, flag)
	if errors.Is(err, fs.ErrExist) {
		if err = o.at("create", name, unlink); err == nil {
			f, err = o.openFile(name, flag)
		}
	}
	if err != nil {
		return nil, err
	}
	if err := o.handOver(f.(*osFile).File); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

func (o osFS) Rename(from, to string) error {
	return o.at("rename", from, func(dirfd int, path string) error {
		return o.locked.resolve(to, func(toDirfd int, toPath string) error { return unix.Renameat(dirfd, path, toDirfd, toPath) })
	})
}

func unlink(dirfd int, path string) error { return unix.Unlinkat(dirfd, path, 0) }

func (o osFS) Remove(name string) error {
	return o.at("remove", name, func(dirfd int, path string) error {
		err := unlink(dirfd, path)
		if err == nil {
			return nil
		}
		if errDir := unix.Unlinkat(dirfd, path, unix.AT_REMOVEDIR); !errors.Is(errDir, unix.ENOTDIR) {
			return errDir
		}
		return err
	})
}

func (o osFS) Mkdir(dir string) error {
	if err := o.at("mkdir", dir, func(dirfd int, path string) error { return unix.Mkdirat(dirfd, path, dirMode) }); err != nil {
		return err
	}
	d, err := o.open(dir, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW)
	if err != nil {
		return err
	}
	defer d.Close()
	return o.handOver(d)
}

func (o osFS) List(dir string) ([]string, error) {
	d, err := o.open(dir, os.O_RDONLY|unix.O_DIRECTORY)
	if errors.Is(err, fs.ErrNotExist) {
		// A link to a disk that is not mounted must not pass for an empty folder.
		if target, linkErr := os.Readlink(o.locked.absolute(dir)); linkErr == nil {
			return nil, fmt.Errorf("%s is a link to %s, which does not exist: is its disk mounted?", dir, target)
		}
	}
	if err != nil {
		return nil, err
	}
	defer d.Close()
	return d.Readdirnames(-1)
}

func (o osFS) SyncDir(dir string) error {
	d, err := o.open(dir, os.O_RDONLY)
	if err != nil {
		return err
	}
	defer d.Close()
	return d.Sync()
}

func (o osFS) Free(dir string) (int64, error) {
	var st unix.Statfs_t
	err := o.at("statfs", dir, func(dirfd int, path string) error {
		switch {
		case dirfd == unix.AT_FDCWD:
			return unix.Statfs(path, &st)
		case path == ".":
			return unix.Fstatfs(dirfd, &st)
		}
		fd, err := unix.Openat(dirfd, path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
		if err != nil {
			return err
		}
		defer unix.Close(fd)
		return unix.Fstatfs(fd, &st)
	})
	return freeBytes(&st), err
}

func (o osFS) stat(name string) (st unix.Stat_t, err error) {
	err = o.at("stat", filepath.Clean(name), func(dirfd int, path string) error { return unix.Fstatat(dirfd, path, &st, 0) })
	return st, err
}

// uninterrupted repeats a system call that a signal has cut short.
func uninterrupted(call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

func pathError(op, name string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: name, Err: err}
}
