package vfs

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

// A lockedFolder is a folder that is held open, so that its files are found through the
// descriptor and not through a name that somebody may give to another folder.
type lockedFolder struct {
	// name is the folder as the caller named it, and path is that name made absolute.
	name, path string
	handle     *os.File
	descriptor syscall.RawConn
}

// below returns name as a path from the folder, if it lies there.
func (l *lockedFolder) below(name string) (string, bool) {
	if l == nil {
		return "", false
	}
	path, err := filepath.Rel(l.name, name)
	return path, err == nil && filepath.IsLocal(path)
}

// resolve calls do with a folder's descriptor and the path from there to name.
func (l *lockedFolder) resolve(name string, do func(dirfd int, path string) error) (err error) {
	if path, ok := l.below(name); ok {
		if closed := l.descriptor.Control(func(fd uintptr) { err = do(int(fd), path) }); closed == nil {
			return err
		}
	}
	return do(unix.AT_FDCWD, l.absolute(name))
}

// absolute returns name in a form that a change of the working directory does not affect.
func (l *lockedFolder) absolute(name string) string {
	if path, ok := l.below(name); ok {
		return filepath.Join(l.path, path)
	}
	return name
}

type osLock struct {
	osFS
	file *os.File
}

// Lock locks the folder itself, which nobody can undo by deleting a file. It locks
// [LockFile] too, because a network file system locks only files.
func (osFS) Lock(dir string) (_ Lock, err error) {
	folder := &lockedFolder{name: filepath.Clean(dir)}
	if folder.path, err = filepath.Abs(dir); err != nil {
		return nil, err
	}
	if folder.handle, err = os.OpenFile(folder.name, os.O_RDONLY|unix.O_DIRECTORY, 0); err != nil {
		return nil, err
	}
	lock := &osLock{osFS: osFS{locked: folder, ownerOf: folder.name}}
	if err := lock.take(); err != nil {
		lock.Close()
		return nil, err
	}
	return lock, nil
}

func (l *osLock) take() (err error) {
	folder := l.locked
	if folder.descriptor, err = folder.handle.SyscallConn(); err != nil {
		return err
	}
	if err := flock(folder.handle, unix.LOCK_EX|unix.LOCK_NB); errors.Is(err, ErrLocked) {
		return err
	}
	name := filepath.Join(folder.name, LockFile)
	if l.file, err = l.open(name, os.O_RDWR|os.O_CREATE|os.O_EXCL); err == nil {
		err = l.handOver(l.file)
	} else if errors.Is(err, fs.ErrExist) {
		l.file, err = l.open(name, os.O_RDWR)
	}
	if err != nil {
		return err
	}
	if err := flock(l.file, unix.LOCK_EX|unix.LOCK_NB); err != nil {
		return err
	}
	return l.probeOwner()
}

// Close unlocks before it closes, since a child process that is just being started holds
// copies of the descriptors.
func (l *osLock) Close() (err error) {
	for _, f := range []*os.File{l.file, l.locked.handle} {
		if f != nil {
			_ = flock(f, unix.LOCK_UN)
			err = errors.Join(err, f.Close())
		}
	}
	return err
}

func flock(f *os.File, how int) error {
	err := uninterrupted(func() error { return unix.Flock(int(f.Fd()), how) })
	if errors.Is(err, unix.EWOULDBLOCK) {
		return ErrLocked
	}
	return pathError("flock", f.Name(), err)
}
