package vfs

import (
	"errors"
	"io/fs"
)

// CopyAsideIfExists keeps a copy of a file that is about to be replaced, if there is such a file.
func CopyAsideIfExists(fsys FS, path string) error {
	if err := CopyAside(fsys, path, path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
