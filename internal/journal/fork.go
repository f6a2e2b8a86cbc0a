package journal

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"path/filepath"
	"slices"

	"github.com/daybook/daybook/internal/segment"
)

// nextLineageFile is what [LineageFile] is about to become. It keeps a fork due once the role
// no longer says so.
const nextLineageFile = LineageFile + ".next"

// A Fork is a place where a folder took a new id.
type Fork struct {
	Journal segment.ID
	// Input and Event are the last that were written under the id before.
	Input, Event uint64
	// Branch is what the input segments that are begun after the fork have in their headers.
	Branch uint32
}

// Forks is what [LineageFile] holds, oldest first. A folder that never forked has none.
type Forks []Fork

// Newest returns the last fork, or the zero Fork.
func (forks Forks) Newest() Fork {
	if len(forks) == 0 {
		return Fork{}
	}
	return forks[len(forks)-1]
}

// HasBranch reports whether the forks account for a segment of some branch.
func (forks Forks) HasBranch(branch uint32) bool {
	return branch == 0 || slices.ContainsFunc(forks, func(f Fork) bool { return f.Branch == branch })
}

// Since returns the forks after the last one that another folder of the family has been
// through too. They are told apart by their branches, which outlast a repair of the lineage.
func (forks Forks) Since(other Forks) Forks {
	theirs := make(map[uint32]bool, len(other))
	for _, f := range other {
		theirs[f.Branch] = true
	}
	for i, f := range slices.Backward(forks) {
		if theirs[f.Branch] {
			return forks[i+1:]
		}
	}
	return forks
}

// Parting returns the last input and event that two folders of a family share. ok is false if
// no fork has parted them.
func (forks Forks) Parting(other Forks) (at Fork, ok bool) {
	at = Fork{Input: math.MaxUint64, Event: math.MaxUint64}
	for _, f := range slices.Concat(forks.Since(other), other.Since(forks)) {
		at.Input, at.Event, ok = min(at.Input, f.Input), min(at.Event, f.Event), true
	}
	return at, ok
}

// Name returns the folder's public id, for a message. If [LineageFile] cannot be read, that is
// the id in its files.
func (f *Folder) Name() string {
	if forks, err := f.readForks(); err == nil && len(forks) > 0 {
		return forks.Newest().Journal.String()
	}
	return f.ID.String()
}

// NewFork returns a fork to a new random id, after an input and its last event.
func NewFork(input, event uint64) Fork {
	fork := Fork{Input: input, Event: event}
	rand.Read(fork.Journal[:])
	fork.Branch = min(max(le.Uint32(fork.Journal[:]), 1), segment.Trunk-1)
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

// CancelFork makes the folder a primary that goes on under the id that it has. That is right only
// for a node of a cluster, whose inputs are those of the other nodes. The caller holds the lock.
func (s Site) CancelFork() error {
	for _, name := range []string{nextLineageFile, string(RoleBackup)} {
		if err := s.FS.Remove(filepath.Join(s.Dir, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if err := s.SetRole(RolePrimary); err != nil {
		return err
	}
	return s.FS.SyncDir(s.Dir)
}

func (s Site) rename(from, to string) error {
	if err := s.FS.Rename(filepath.Join(s.Dir, from), filepath.Join(s.Dir, to)); err != nil {
		return err
	}
	return s.FS.SyncDir(s.Dir)
}
