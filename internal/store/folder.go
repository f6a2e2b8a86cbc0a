package store

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/daybook/daybook/internal/vfs"
)

// Lock takes the lock that the one writer of a folder holds.
func Lock(fsys vfs.FS, dir string) (vfs.Lock, error) {
	lock, err := fsys.Lock(dir)
	if errors.Is(err, vfs.ErrLocked) {
		return nil, fmt.Errorf("%s is %w: stop that writer first. Deleting the %s file does not release the lock", dir, err, vfs.LockFile)
	}
	return lock, err
}

// Stranger returns the name of something in a folder without segments that shows
// it to be somebody else's, or "" if a new log may be made there.
func Stranger(fsys vfs.FS, dir string) (string, error) {
	names, err := vfs.ListIfExists(fsys, dir)
	slices.Sort(names)
	for _, name := range names {
		switch {
		case name == vfs.LockFile, name == vfs.LockFile+vfs.TempSuffix, name == ArchiveDir: // archive may be a link, made ahead
		case name == "lost+found", name == ".DS_Store", name == ".gitkeep":
		case strings.HasSuffix(name, ".log"+vfs.TempSuffix):
		case strings.HasSuffix(name, ".times"): // a disposable index
		default:
			return name, nil
		}
	}
	return "", err
}
