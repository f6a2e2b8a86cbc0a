package daybook

import (
	"path/filepath"
	"slices"

	"github.com/daybook/daybook/internal/vfs"
)

// A role says whether a folder is a journal in use or a backup of one, which their logs
// cannot tell. It is the name of an empty file in the folder.
type role string

const (
	// roleUnknown is for a folder that an earlier release wrote, which has neither file.
	roleUnknown role = ""
	// rolePrimary is for a folder that a writer has opened.
	rolePrimary role = "ROLE.primary"
	// roleBackup is for a folder that only [Reader.Backup] has written.
	roleBackup role = "ROLE.backup"
)

// roleOf takes a folder with both files for a primary, as it is after a backup has been
// copied over a journal.
func roleOf(fsys vfs.FS, dir string) (role, error) {
	names, err := vfs.ListIfExists(fsys, dir)
	for _, r := range []role{rolePrimary, roleBackup} {
		if slices.Contains(names, string(r)) {
			return r, err
		}
	}
	return roleUnknown, err
}

// claimForWriter marks the folder as a journal in use, so that no backup is ever written
// over it. The caller holds the lock.
func (f *folder) claimForWriter() error { return f.setRole(rolePrimary) }

// setRole needs no free disk space, since the file is empty.
func (f *folder) setRole(to role) error {
	from, err := roleOf(f.fs, f.dir)
	if err != nil || from == to {
		return err
	}
	path := filepath.Join(f.dir, string(to))
	if from == roleUnknown {
		file, err := f.fs.Create(path)
		if err != nil {
			return err
		}
		if err := file.Close(); err != nil {
			return err
		}
	} else if err := f.fs.Rename(filepath.Join(f.dir, string(from)), path); err != nil {
		return err
	}
	return f.fs.SyncDir(f.dir)
}
