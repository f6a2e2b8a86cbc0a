package daybook

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/daybook/daybook/internal/cursor"
	"github.com/daybook/daybook/internal/snapshot"
	"github.com/daybook/daybook/internal/store"
	"github.com/daybook/daybook/internal/vfs"
)

// ErrNotBackup is the kind of [ErrOccupied] for a backup's target that is a journal in use.
var ErrNotBackup = fmt.Errorf("%w by a journal in use", ErrOccupied)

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

// notBackup is the refusal to write a backup of from over the folder to.
func notBackup(from, to, why string) error {
	return fmt.Errorf("%s is %w, and is no backup of %s: %s", to, ErrNotBackup, from, why)
}

// refusePrimary returns the role of a backup's target, unless that is a primary.
func (f *folder) refusePrimary(fsys vfs.FS, to string) (role, error) {
	r, err := roleOf(fsys, to)
	if r == rolePrimary {
		return r, notBackup(f.dir, to, "a writer has opened it")
	}
	return r, err
}

// admitUnmarked decides whether dest, which has no role, may be taken for a backup of f, of
// which s is a sample. behind says that dest is whole and lacks some of f's inputs, as no
// journal does of its own backup. dest is marked only if there is such proof of which is which.
func (f *folder) admitUnmarked(ctx context.Context, s sample, dest *folder, behind bool) error {
	refuse := func(why string) error {
		return fmt.Errorf("%w. If it is a backup all the same, create the empty file %s in it", notBackup(f.dir, dest.dir, why), roleBackup)
	}
	if trace, err := dest.traceOfWriter(ctx); err != nil {
		return err
	} else if trace != "" {
		return refuse("it has " + trace + ", which only a writer leaves")
	}
	own, err := roleOf(f.fs, f.dir)
	switch {
	case err != nil:
		return err
	case behind, own == rolePrimary:
		return dest.setRole(roleBackup)
	case own == roleBackup:
		return refuse("that folder is itself a backup, and has no newer inputs")
	}
	theirs, err := dest.sampleMarkers(ctx)
	if err != nil {
		return err
	}
	theirs.close() // only the headers are needed
	if file := theirs.aheadOf(s); file != "" {
		return refuse("its " + file + " is the newer")
	}
	return nil
}

// traceOfWriter describes something in the folder that no backup has, or returns "".
func (f *folder) traceOfWriter(ctx context.Context) (string, error) {
	names, err := f.fs.List(f.dir)
	if err != nil {
		return "", err
	}
	for _, name := range names {
		if name == store.RemoteDir || strings.Contains(name, ".log.torn-") {
			return strconv.Quote(name), nil
		}
	}
	var last store.Info
	if err := f.inputs.Survey(ctx, func(s store.Info) { last = s }); err != nil {
		return "", err
	}
	if last.Damage == nil && last.Place() == store.Live && last.Stored > last.Bytes {
		return "room for more inputs in " + f.inputs.File(last.Copy), nil
	}
	return "", nil
}

// aheadOf names a cursor or snapshot of s that is newer than what other has, or returns "".
func (s sample) aheadOf(other sample) string {
	for _, c := range s.cursors {
		if !slices.ContainsFunc(other.cursors, func(o cursor.Cursor) bool { return o.Name == c.Name && (o.Seq >= c.Seq || o.Damage != nil) }) {
			return cursor.File(c.Name)
		}
	}
	for _, file := range s.snapshots.Sound {
		asNew := func(o *snapshot.File) bool {
			return o.Input > file.Input || o.Input == file.Input && !o.Time.Before(file.Time)
		}
		mayBeAsNew := func(o snapshot.Bad) bool { return o.Input >= file.Input }
		if !slices.ContainsFunc(other.snapshots.Sound, asNew) && !slices.ContainsFunc(other.snapshots.Bad, mayBeAsNew) {
			return file.Name
		}
	}
	return ""
}
