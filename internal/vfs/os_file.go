package vfs

import (
	"errors"
	"io/fs"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// An osFile is an open file of the real file system.
type osFile struct {
	*os.File
	readOnly bool
	// path does not depend on the working directory, if the file is in a locked folder.
	path string

	identified  sync.Once
	identity    fileID
	identityErr error
}

// A fileID tells a file from every other that exists at the same time.
type fileID struct{ device, inode uint64 }

func idOf(st *unix.Stat_t) fileID {
	return fileID{uint64(st.Dev), st.Ino} //nolint:unconvert // the field's type differs between systems
}

func statID(path string) (fileID, error) {
	var st unix.Stat_t
	err := unix.Stat(path, &st)
	return idOf(&st), err
}

// CheckPath costs one system call, since a writer makes it for every commit.
func (f *osFile) CheckPath() error {
	f.identified.Do(func() {
		var st unix.Stat_t
		f.identityErr = unix.Fstat(int(f.Fd()), &st)
		f.identity = idOf(&st)
	})
	if f.identityErr != nil {
		return pathError("fstat", f.Name(), f.identityErr)
	}
	if found, err := quickID(f.path); err == nil && found == f.identity {
		return nil
	}
	var found fileID
	err := uninterrupted(func() (err error) {
		found, err = statID(f.path)
		return err
	})
	switch {
	case err == nil && found == f.identity:
		return nil
	case err == nil, errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
		return pathError("check", f.Name(), ErrDisplaced)
	default:
		return pathError("stat", f.Name(), err)
	}
}

func (f *osFile) Size() (int64, error) {
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

// Revision is the time of the inode's last change, which cp -p cannot set back.
func (f *osFile) Revision() (int64, error) {
	var st unix.Stat_t
	err := unix.Fstat(int(f.Fd()), &st)
	return st.Ctim.Nano(), pathError("fstat", f.Name(), err)
}

func (f *osFile) Sync() error {
	err := f.syncData()
	// A read-only mount has nothing to sync, and says so with an error.
	if f.readOnly && (errors.Is(err, syscall.EROFS) || errors.Is(err, syscall.EINVAL)) {
		return nil
	}
	return err
}

// extend is Allocate where the system cannot reserve room.
func (f *osFile) extend(size int64) error {
	have, err := f.Size()
	if err != nil || have >= size {
		return err
	}
	return f.Truncate(size)
}
