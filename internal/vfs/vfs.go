// Package vfs is the one door to the disk. Everything that Daybook stores goes
// through an [FS], so that a test can replace the disk with one that fails.
package vfs

import (
	"errors"
	"io"
)

// ErrLocked means that another writer holds the lock.
var ErrLocked = errors.New("locked by another writer")

// An FS is a file system. Names are paths as [path/filepath] builds them. A
// missing file or folder gives an error that matches [io/fs.ErrNotExist].
//
// A create, rename or remove is durable only after SyncDir of its folder.
type FS interface {
	// Open opens a file for reading. The file can be synced all the same.
	Open(name string) (File, error)
	// OpenWrite opens an existing file for reading and writing.
	OpenWrite(name string) (File, error)
	// Create makes an empty file that only its owner can read, or empties an
	// existing one.
	Create(name string) (File, error)
	// Rename moves a file within its folder, replacing any file of the new name.
	Rename(from, to string) error
	Remove(name string) error

	// Mkdir makes one folder. An existing one gives [io/fs.ErrExist].
	Mkdir(dir string) error
	// List returns the names in a folder, in no particular order.
	List(dir string) ([]string, error)
	SyncDir(dir string) error
	// Free returns how many more bytes fit on the disk that holds dir.
	Free(dir string) (int64, error)

	// Lock takes an exclusive lock that ends with its process, or fails at once
	// with [ErrLocked].
	Lock(name string) (io.Closer, error)
}

// A File is an open file. Its methods may be called concurrently.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer

	Size() (int64, error)
	Truncate(size int64) error
	// Allocate grows the file to size with zeros and reserves the room for them.
	Allocate(size int64) error
	// Sync makes the file's bytes and size durable. After it fails, bytes that
	// read well may never reach the disk unless they are written again.
	Sync() error

	// WriteBack starts writing a range to the disk, so that a later Sync is
	// short. It is a hint and promises nothing.
	WriteBack(offset, length int64)
	// Uncache asks that the next read come from the disk and not from memory.
	// It is a hint and promises nothing.
	Uncache()
}
