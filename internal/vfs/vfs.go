// Package vfs is the one door to the disk. Everything that Daybook stores goes
// through an [FS], so that a test can replace the disk with one that fails.
package vfs

import (
	"errors"
	"io"
)

var (
	// ErrLocked means that another writer holds the lock.
	ErrLocked = errors.New("locked by another writer")
	// ErrDisplaced means that an open file is no longer at the path that it was opened by.
	ErrDisplaced = errors.New("the file, or a folder above it, was removed, moved or replaced while it was in use")
)

// LockFile is the empty file that [FS.Lock] leaves in a folder.
const LockFile = "LOCK"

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

	// Lock takes an exclusive lock on a folder, which ends with its process, or fails
	// at once with [ErrLocked].
	Lock(dir string) (Lock, error)
}

// A Lock is a locked folder. As an FS, it resolves each path below the folder inside the
// very folder that was locked, even after that has been moved and another has taken its
// name. Whoever holds a lock must write through it.
type Lock interface {
	FS
	// Close releases the lock. Paths are resolved by name from then on.
	io.Closer
}

// A File is an open file. Its methods may be called concurrently.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer

	Size() (int64, error)
	// Revision returns a number that changes when the file is written to.
	Revision() (int64, error)
	Truncate(size int64) error
	// Allocate grows the file to size with zeros and reserves the room for them.
	Allocate(size int64) error
	// Sync makes the file's bytes and size durable. After it fails, bytes that
	// read well may never reach the disk unless they are written again.
	Sync() error
	// CheckPath gives [ErrDisplaced] unless the path that the file was opened by still
	// leads to it.
	CheckPath() error

	// WriteBack starts writing a range to the disk, so that a later Sync is
	// short. It is a hint and promises nothing.
	WriteBack(offset, length int64)
	// Uncache asks that the next read come from the disk and not from memory.
	// It is a hint and promises nothing.
	Uncache()
}
