package vfs

import (
	"cmp"
	"errors"

	"golang.org/x/sys/unix"
)

// freeBytes counts in fragments. Bsize is only the best size for a transfer, which some
// network and FUSE file systems give as hundreds of times larger.
func freeBytes(st *unix.Statfs_t) int64 {
	return int64(st.Bavail) * int64(cmp.Or(st.Frsize, st.Bsize)) //nolint:unconvert // the fields' types differ between processors
}

// quickID does not ask for the file's times. A stat that does makes the kernel record a
// finer time at the next write, which then has to change the inode.
func quickID(path string) (fileID, error) {
	var st unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_INO, &st)
	return fileID{unix.Mkdev(st.Dev_major, st.Dev_minor), st.Ino}, err
}

// syncData leaves out the times that fsync would also write, which saves a
// commit of the file system's own journal on every append.
func (f *osFile) syncData() error { return f.call("fdatasync", unix.Fdatasync) }

func (f *osFile) Allocate(size int64) error {
	err := f.call("fallocate", func(fd int) error { return unix.Fallocate(fd, 0, 0, size) })
	if errors.Is(err, errors.ErrUnsupported) {
		return f.extend(size)
	}
	return err
}

func (f *osFile) WriteBack(offset, length int64) {
	// Without a flag that waits, this call leaves a write error for Sync to report.
	_ = f.call("sync_file_range", func(fd int) error {
		return unix.SyncFileRange(fd, offset, length, unix.SYNC_FILE_RANGE_WRITE)
	})
}

func (f *osFile) Uncache() {
	_ = f.call("fadvise", func(fd int) error { return unix.Fadvise(fd, 0, 0, unix.FADV_DONTNEED) })
}

func (f *osFile) call(op string, syscall func(fd int) error) error {
	return pathError(op, f.Name(), uninterrupted(func() error { return syscall(int(f.Fd())) }))
}
