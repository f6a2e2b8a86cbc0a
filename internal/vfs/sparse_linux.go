package vfs

import (
	"errors"

	"golang.org/x/sys/unix"
)

// DataEnd moves the file's own offset, which no other method uses.
func (f *osFile) DataEnd() (end int64, ok bool) {
	for {
		data, err := unix.Seek(int(f.Fd()), end, unix.SEEK_DATA)
		if err != nil {
			return end, errors.Is(err, unix.ENXIO)
		}
		hole, err := unix.Seek(int(f.Fd()), data, unix.SEEK_HOLE)
		if err != nil || hole <= end {
			return 0, false
		}
		end = hole
	}
}

func (f *osFile) DropZeros(offset int64) {
	_ = f.call("fadvise", func(fd int) error { return unix.Fadvise(fd, offset, 0, unix.FADV_DONTNEED) })
}
