package vfs

import "golang.org/x/sys/unix"

// Birth is the inode's number, since macOS never uses one twice and lets a copy take over the time of
// creation.
func (f *osFile) Birth() int64 {
	var st unix.Stat_t
	if unix.Fstat(int(f.Fd()), &st) != nil {
		return 0
	}
	return int64(st.Ino)
}
