package vfs

import (
	"time"

	"golang.org/x/sys/unix"
)

// stampSettles is longer than the coarsest clock that a file system dates changes with. Two
// changes within one tick of that clock would leave the same stamp.
const stampSettles = 2 * time.Second

// A Stamp identifies one state of a file or a folder. The zero Stamp is an unknown state.
type Stamp struct {
	inode   uint64
	size    int64
	changed int64
}

// StampOf returns the zero Stamp if the file system has none, or if f has only just changed.
func StampOf(f File) Stamp {
	file, ok := f.(*osFile)
	var st unix.Stat_t
	if !ok || unix.Fstat(int(file.Fd()), &st) != nil || time.Since(time.Unix(st.Ctim.Unix())) < stampSettles {
		return Stamp{}
	}
	return Stamp{inode: st.Ino, size: st.Size, changed: st.Ctim.Nano()}
}

// Matches reports whether nothing can have changed between two stamps.
func (s Stamp) Matches(other Stamp) bool { return s == other && s != Stamp{} }
