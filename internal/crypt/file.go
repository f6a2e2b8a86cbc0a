package crypt

import (
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/daybook/daybook/internal/vfs"
)

// A file is an encrypted one of a [Folder]. A new one is written by one goroutine, and is ended by its first
// sync or read.
type file struct {
	disk vfs.File
	keys Keyring
	name string

	// writer is nil unless the file is still being written.
	writer  io.WriteCloser
	written int64

	contents func() (io.ReaderAt, error)
}

func newFile(disk vfs.File, keys Keyring, name string) *file {
	f := &file{disk: disk, keys: keys, name: name}
	f.contents = sync.OnceValues(func() (io.ReaderAt, error) {
		stored, err := disk.Size()
		if err != nil {
			return nil, err
		}
		return DecryptAt(keys, name, disk, stored)
	})
	return f
}

func (f *file) end() error {
	w := f.writer
	if w == nil {
		return nil
	}
	f.writer = nil
	return w.Close()
}

func (f *file) unsupported(change string) error {
	return fmt.Errorf("%s %s: %w on an encrypted file", change, f.name, errors.ErrUnsupported)
}

func (f *file) WriteAt(p []byte, offset int64) (int, error) {
	if f.writer == nil || offset != f.written {
		return 0, f.unsupported("overwrite")
	}
	n, err := f.writer.Write(p)
	f.written += int64(n)
	return n, err
}

func (f *file) ReadAt(p []byte, offset int64) (int, error) {
	if err := f.end(); err != nil {
		return 0, err
	}
	contents, err := f.contents()
	if err != nil {
		return 0, err
	}
	return contents.ReadAt(p, offset)
}

// Size of a file that has been cut short is never 0, so that a reader goes on to meet the damage.
func (f *file) Size() (int64, error) {
	if f.writer != nil {
		return f.written, nil
	}
	stored, err := f.disk.Size()
	if size := ClearSize(stored); size > 0 || stored == StoredSize(0) {
		return size, err
	}
	return 1, err
}

func (f *file) Sync() error {
	if err := f.end(); err != nil {
		return err
	}
	return f.disk.Sync()
}

func (f *file) Close() error             { return errors.Join(f.end(), f.disk.Close()) }
func (f *file) Truncate(int64) error     { return f.unsupported("truncate") }
func (f *file) Allocate(int64) error     { return f.unsupported("allocate") }
func (f *file) Revision() (int64, error) { return f.disk.Revision() }
func (f *file) CheckPath() error         { return f.disk.CheckPath() }
func (f *file) Uncache()                 { f.disk.Uncache() }

// WriteBack is left to the stream that writes the encrypted bytes.
func (*file) WriteBack(int64, int64) {}
