package journal

import (
	"path/filepath"
	"slices"

	"github.com/daybook/daybook/internal/vfs"
)

// A Role says whether a folder is a journal in use or a backup of one, which their logs
// cannot tell. It is the name of an empty file in the folder.
type Role string

const (
	// RoleUnknown is for a folder that an earlier release wrote, which has neither file.
	RoleUnknown Role = ""
	// RolePrimary is for a folder that a writer has opened. No backup is written over one.
	RolePrimary Role = "ROLE.primary"
	// RoleBackup is for a folder that only a backup has written.
	RoleBackup Role = "ROLE.backup"
)

// Role takes a folder with both files for a primary, as it is after a backup has been
// copied over a journal.
func (s Site) Role() (Role, error) {
	names, err := vfs.ListIfExists(s.FS, s.Dir)
	for _, r := range []Role{RolePrimary, RoleBackup} {
		if slices.Contains(names, string(r)) {
			return r, err
		}
	}
	return RoleUnknown, err
}

// SetRole needs no free disk space, since the file is empty. The caller holds the lock.
func (s Site) SetRole(to Role) error {
	from, err := s.Role()
	if err != nil || from == to {
		return err
	}
	path := filepath.Join(s.Dir, string(to))
	if from == RoleUnknown {
		file, err := s.FS.Create(path)
		if err != nil {
			return err
		}
		if err := file.Close(); err != nil {
			return err
		}
	} else if err := s.FS.Rename(filepath.Join(s.Dir, string(from)), path); err != nil {
		return err
	}
	return s.FS.SyncDir(s.Dir)
}
