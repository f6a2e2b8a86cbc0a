package journal

import (
	"crypto/rand"
	"fmt"
	"path/filepath"
	"slices"
)

// nextLineageFile is what [LineageFile] is about to become. It keeps a fork due once the role
// no longer says so.
const nextLineageFile = LineageFile + ".next"

// NewFork returns a fork to a new random id, after an input and its last event.
func NewFork(input, event uint64) Fork {
	fork := Fork{Input: input, Event: event}
	rand.Read(fork.Journal[:])
	fork.Branch = max(le.Uint32(fork.Journal[:]), 1)
	return fork
}

// MustFork reports whether the folder needs a new id before it takes an input: it is a backup,
// or a backup has been copied over it, or a crash has interrupted its fork.
func (s Site) MustFork() (bool, error) {
	names, err := s.FS.List(s.Dir)
	return slices.Contains(names, string(RoleBackup)) || slices.Contains(names, nextLineageFile), err
}

// Fork adds a fork to those that the folder has, and makes the folder a primary. The caller
// holds the lock, and has made the inputs durable up to the fork.
//
// The last rename both shows the new id and ends MustFork. So after a crash the fork either is
// complete, or is done again under another id, and nobody has seen the first.
func (f *Folder) Fork(forks Forks, fork Fork) (Forks, error) {
	if len(forks) >= maxForks {
		return nil, fmt.Errorf("%s has forked %d times, which is the limit: restore it into a new folder", f.Dir, len(forks))
	}
	forks = append(slices.Clip(forks), fork)
	if err := f.writeForks(nextLineageFile, forks); err != nil {
		return nil, err
	}
	names, err := f.FS.List(f.Dir)
	if err != nil {
		return nil, err
	}
	if slices.Contains(names, string(RoleBackup)) {
		if err := f.rename(string(RoleBackup), string(RolePrimary)); err != nil {
			return nil, err
		}
	}
	return forks, f.rename(nextLineageFile, LineageFile)
}

func (s Site) rename(from, to string) error {
	if err := s.FS.Rename(filepath.Join(s.Dir, from), filepath.Join(s.Dir, to)); err != nil {
		return err
	}
	return s.FS.SyncDir(s.Dir)
}
