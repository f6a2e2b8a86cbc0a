package parquet

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/vfs"
)

// These files are for other programs and other users, so they do not go through package vfs, which
// makes private files, and whose lock leaves a file that tools would take for data. All that is not
// data has a name that begins with a dot, which tools pass over.
const (
	draftSuffix   = ".daybook-tmp"
	scratchSuffix = ".groups" + draftSuffix
)

func hidden(path, suffix string) string {
	return filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+suffix)
}

// A draft is a file that appears under its path whole or not at all. It is locked until then.
type draft struct {
	*os.File
	path string
	// old is the file that it may replace, or nil.
	old fs.FileInfo
}

// newDraft also removes the one that a killed export has left.
func newDraft(path string, old fs.FileInfo) (*draft, error) {
	name := hidden(path, draftSuffix)
	// That one is not used again, since it may be a second link to a finished file.
	if left, err := openLocked(name, os.O_RDONLY, path); err == nil {
		if err := errors.Join(os.Remove(name), left.Close()); err != nil {
			return nil, err
		}
	} else if !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	f, err := openLocked(name, os.O_RDWR|os.O_CREATE|os.O_EXCL, path)
	if err != nil {
		return nil, err
	}
	if old != nil {
		_ = f.Chmod(old.Mode().Perm()) // some file systems have no modes
	}
	return &draft{f, path, old}, nil
}

// openLocked opens a file and locks it until it is closed, or says that target is being written.
func openLocked(name string, flag int, target string) (*os.File, error) {
	locked := fmt.Errorf("%s is %w", target, daybook.ErrLocked)
	f, err := os.OpenFile(name, flag|syscall.O_NOFOLLOW, 0o666)
	if errors.Is(err, fs.ErrExist) {
		return nil, locked
	} else if err != nil {
		return nil, err
	}
	err = syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if err == nil && isAt(f, name) {
		return f, nil
	}
	f.Close()
	if err == nil || errors.Is(err, syscall.EWOULDBLOCK) {
		return nil, locked
	}
	return nil, &fs.PathError{Op: "flock", Path: name, Err: err}
}

func isAt(f *os.File, name string) bool {
	opened, errOpened := f.Stat()
	named, errNamed := os.Lstat(name)
	return errOpened == nil && errNamed == nil && os.SameFile(opened, named)
}

// writeBack starts what has been written on its way to the disk, so that publish has little to wait
// for, and does not hold up the fsyncs of a writer on the same disk. It is only a hint.
func (d *draft) writeBack() {
	if f, err := vfs.OS.Open(d.Name()); err == nil {
		f.WriteBack(0, 0) // up to the end
		f.Close()
	}
}

// publish makes the draft durable under its path, unless another file has come there meanwhile.
func (d *draft) publish() error {
	if err := d.Sync(); err != nil {
		return err
	}
	// Unlike a rename, a link never replaces anything. Not every file system has links.
	if d.old != nil || os.Link(d.Name(), d.path) != nil {
		switch now, err := os.Lstat(d.path); {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return err
		case d.old == nil || !os.SameFile(now, d.old) || now.Size() != d.old.Size() || !now.ModTime().Equal(d.old.ModTime()):
			return occupied("%s was written by another program during the export", d.path)
		}
		if err := os.Rename(d.Name(), d.path); err != nil {
			return err
		}
	}
	return vfs.OS.SyncDir(filepath.Dir(d.path))
}

// close leaves only what has been published.
func (d *draft) close() {
	if isAt(d.File, d.Name()) {
		_ = os.Remove(d.Name()) // else the next export does
	}
	_ = d.Close() // Sync has reported whatever this could
}

// newScratch returns an empty file beside a draft, which has no name.
func (d *draft) newScratch() (*os.File, error) {
	name := hidden(d.path, scratchSuffix)
	f, err := os.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_TRUNC|syscall.O_NOFOLLOW, 0o600)
	if err == nil {
		_ = os.Remove(name) // else the next export does
	}
	return f, err
}

// An occupiedError matches [daybook.ErrOccupied], without that word in its message.
type occupiedError string

func (e occupiedError) Error() string { return string(e) }
func (occupiedError) Unwrap() error   { return daybook.ErrOccupied }

func occupied(format string, args ...any) error { return occupiedError(fmt.Sprintf(format, args...)) }
