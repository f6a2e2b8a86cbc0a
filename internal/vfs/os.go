package vfs

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"

	"github.com/gofrs/flock"
	"golang.org/x/sys/unix"
)

const (
	fileMode = 0o600
	dirMode  = 0o700
)

// OS is the real file system.
var OS FS = osFS{}

type osFS struct{}

func (osFS) Open(name string) (File, error)      { return openFile(name, os.O_RDONLY) }
func (osFS) OpenWrite(name string) (File, error) { return openFile(name, os.O_RDWR) }
func (osFS) Create(name string) (File, error) {
	return openFile(name, os.O_RDWR|os.O_CREATE|os.O_TRUNC)
}
func (osFS) Rename(from, to string) error { return os.Rename(from, to) }
func (osFS) Remove(name string) error     { return os.Remove(name) }
func (osFS) Mkdir(dir string) error       { return os.Mkdir(dir, dirMode) }

func openFile(name string, flag int) (File, error) {
	f, err := os.OpenFile(name, flag, fileMode)
	if err != nil {
		return nil, err
	}
	return osFile{File: f, readOnly: flag == os.O_RDONLY}, nil
}

func (osFS) List(dir string) ([]string, error) {
	d, err := os.Open(dir)
	if errors.Is(err, fs.ErrNotExist) {
		// A link to a disk that is not mounted must not pass for an empty folder.
		if target, linkErr := os.Readlink(dir); linkErr == nil {
			return nil, fmt.Errorf("%s is a link to %s, which does not exist: is its disk mounted?", dir, target)
		}
	}
	if err != nil {
		return nil, err
	}
	defer d.Close()
	return d.Readdirnames(-1)
}

func (osFS) SyncDir(dir string) error {
	d, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer d.Close()
	return d.Sync()
}

func (osFS) Free(dir string) (int64, error) {
	var st unix.Statfs_t
	if err := unix.Statfs(dir, &st); err != nil {
		return 0, &fs.PathError{Op: "statfs", Path: dir, Err: err}
	}
	return int64(st.Bavail) * int64(st.Bsize), nil //nolint:unconvert // the fields' types differ between systems
}

func (osFS) Lock(name string) (io.Closer, error) {
	lock := flock.New(name, flock.SetPermissions(fileMode))
	switch ok, err := lock.TryLock(); {
	case err != nil:
		return nil, err
	case !ok:
		return nil, ErrLocked
	}
	return lock, nil
}

type osFile struct {
	*os.File
	readOnly bool
}

func (f osFile) Size() (int64, error) {
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

func (f osFile) Sync() error {
	err := f.syncData()
	// A read-only mount has nothing to sync, and says so with an error.
	if f.readOnly && (errors.Is(err, syscall.EROFS) || errors.Is(err, syscall.EINVAL)) {
		return nil
	}
	return err
}

// extend is Allocate where the system cannot reserve room.
func (f osFile) extend(size int64) error {
	have, err := f.Size()
	if err != nil || have >= size {
		return err
	}
	return f.Truncate(size)
}
