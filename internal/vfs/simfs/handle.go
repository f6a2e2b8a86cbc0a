package simfs

import (
	"io"
	"io/fs"
	"syscall"

	"github.com/daybook/daybook/internal/vfs"
)

// A handle is an open file, or a lock on one.
type handle struct {
	process *Process
	file    *file
	name    string

	writable, lock, closed bool
	// failedSyncs is how many of the file's this handle has been told of, or came
	// too late for.
	failedSyncs int
	// changes are the kinds of change since the last sync, for [Site].
	changes []string
}

func (h *handle) do(op Op, run func(Fault) error) error {
	op.Path, op.handle = h.name, h
	return h.process.do(op, func(fault Fault) error {
		switch {
		case h.closed:
			return fs.ErrClosed
		case !h.writable && op.Kind.Changes() && op.Kind != Sync:
			return syscall.EBADF
		}
		return run(fault)
	})
}

func (h *handle) ReadAt(p []byte, offset int64) (n int, err error) {
	err = h.do(Op{Kind: Read, Offset: offset, Length: len(p)}, func(Fault) error {
		if offset < 0 {
			return syscall.EINVAL
		}
		n = h.file.cache.read(p, offset)
		return nil
	})
	if err == nil && n < len(p) {
		return n, io.EOF
	}
	return n, err
}

func (h *handle) WriteAt(p []byte, offset int64) (written int, err error) {
	err = h.do(Op{Kind: Write, Offset: offset, Length: len(p), data: p}, func(fault Fault) error {
		if offset < 0 {
			return syscall.EINVAL
		}
		random, err := h.process.disk.random, fault.err()
		if written = len(p); err != nil && written > 0 {
			written = random.IntN(written)
		}
		if end := offset + int64(written); !h.fits(end) {
			written, err = int(max(0, h.room()-offset)), syscall.ENOSPC
		}
		h.file.write(p[:written], offset)
		if fault == Corrupt && written > 0 {
			h.file.corrupt(offset+random.Int64N(int64(written)), random.IntN(8))
		}
		return err
	})
	if err != nil {
		return written, err
	}
	return len(p), nil // even if it was skipped
}

// room is the largest size that the file can have.
func (h *handle) room() int64 { return h.file.size() + max(0, h.process.disk.free()) }

func (h *handle) fits(size int64) bool { return size <= h.file.size() || size <= h.room() }

func (h *handle) Size() (size int64, err error) {
	err = h.do(Op{Kind: Size}, func(Fault) error {
		size = h.file.size()
		return nil
	})
	return size, err
}

func (h *handle) Revision() (revision int64, err error) {
	err = h.do(Op{Kind: Size}, func(Fault) error {
		revision = h.file.revision
		return nil
	})
	return revision, err
}

func (h *handle) Truncate(size int64) error {
	return h.do(Op{Kind: Truncate}, func(Fault) error { return h.resize(size) })
}

func (h *handle) Allocate(size int64) error {
	return h.do(Op{Kind: Allocate}, func(Fault) error { return h.resize(max(size, h.file.size())) })
}

func (h *handle) resize(size int64) error {
	switch {
	case size < 0:
		return syscall.EINVAL
	case !h.fits(size):
		return syscall.ENOSPC
	case size != h.file.size():
		h.file.resize(size)
	}
	return nil
}

// Sync tells of a failure each handle that was open at the time, once, as Linux does.
func (h *handle) Sync() error {
	return h.do(Op{Kind: Sync, line: callingLine()}, func(fault Fault) error {
		d, f, err := h.process.disk, h.file, fault.err()
		if fault == Skip {
			f.owed = len(f.writes)+len(f.sizes) > 0
			return nil
		}
		if err != nil {
			f.failSync(d.survivors(Loss(d.random.IntN(2)), len(f.writes)))
		} else if f.sync(); h.failedSyncs < f.failedSyncs {
			err = syscall.EIO
		}
		h.failedSyncs = f.failedSyncs
		return err
	})
}

// CheckPath is not shown to the hook, since it touches no disk.
func (h *handle) CheckPath() error {
	d := h.process.disk
	d.mu.Lock()
	defer d.mu.Unlock()
	if f, _ := find[*file](d, h.name); f != h.file {
		return &fs.PathError{Op: "check", Path: h.name, Err: vfs.ErrDisplaced}
	}
	return nil
}

// WriteBack has nothing to add: any unsynced write may reach the disk as it is.
func (h *handle) WriteBack(_, _ int64) {}

func (h *handle) Uncache() {
	_ = h.do(Op{Kind: Uncache}, func(Fault) error {
		h.file.evict()
		return nil
	})
}

func (h *handle) Close() error {
	p := h.process
	p.disk.mu.Lock()
	defer p.disk.mu.Unlock()
	if h.closed {
		return fs.ErrClosed
	}
	h.closed = true
	p.open--
	if h.lock && p.disk.locks[h.file] == p {
		delete(p.disk.locks, h.file)
	}
	return nil
}
