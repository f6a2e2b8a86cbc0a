package vfs

import (
	"errors"
	"path/filepath"
	"runtime"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/daybook/daybook/internal/tests/must"
)

// failSyncs makes the kernel answer fsync and fdatasync with EIO, on this thread alone.
func failSyncs() error {
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}, // the number of the system call
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.SYS_FSYNC, Jt: 2},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.SYS_FDATASYNC, Jt: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EIO)},
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	program := &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if _, _, errno := unix.Syscall(unix.SYS_PRCTL, unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER, uintptr(unsafe.Pointer(program))); errno != 0 {
		return errno
	}
	return nil
}

// The crash tests run on a simulated disk, so only this test shows that a sync of the real
// one reaches the kernel, and that its failure is reported.
func TestEverySyncReachesTheKernel(t *testing.T) {
	dir := t.TempDir()
	lock, err := OS.Lock(dir)
	must.Succeed(t, err)
	defer lock.Close()

	runtime.LockOSThread() // and never unlocked, so that the thread ends with the test
	if err := failSyncs(); err != nil {
		t.Skip("this kernel has no seccomp:", err)
	}
	for name, fsys := range map[string]FS{"the plain file system": OS, "a locked folder": lock} {
		for i, open := range []func(string) (File, error){fsys.Create, fsys.OpenWrite, fsys.Open} {
			f, err := open(filepath.Join(dir, "file"))
			must.Succeed(t, err)
			if err := f.Sync(); !errors.Is(err, unix.EIO) {
				t.Errorf("in %s, the sync of file %d gave %v", name, i, err)
			}
			must.Succeed(t, f.Close())
		}
		if err := fsys.SyncDir(dir); !errors.Is(err, unix.EIO) {
			t.Errorf("in %s, the sync of a folder gave %v", name, err)
		}
	}
}

func TestFreeSpaceCountsInFragments(t *testing.T) {
	if got := freeBytes(&unix.Statfs_t{Bavail: 10, Frsize: 4 << 10, Bsize: 1 << 20}); got != 40<<10 {
		t.Errorf("ten fragments of 4 KiB are %d bytes", got)
	}
}
