package admin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/daybook/daybook/internal/crypt"
	"github.com/daybook/daybook/internal/cursor"
	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/pruned"
	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/snapshot"
	"github.com/daybook/daybook/internal/vfs"
	"github.com/daybook/daybook/internal/wal"
)

// This file decides whether a folder may be written to as a backup.

// ErrNotBackup is the kind of [journal.ErrOccupied] for a target that is a journal in use.
var ErrNotBackup = fmt.Errorf("%w by a journal in use", journal.ErrOccupied)

func notBackup(from, to, why string) error {
	return fmt.Errorf("%s is %w, and is no backup of %s: %s", to, ErrNotBackup, from, why)
}

// checkApart makes sure that writing to the folder to cannot touch the journal.
func checkApart(f *journal.Folder, to string) error {
	if _, err := f.FS.List(to); errors.Is(err, syscall.ENOTDIR) {
		return fmt.Errorf("%s is %w: it is a file", to, journal.ErrOccupied)
	}
	for _, sub := range []string{"", segment.ArchiveDir} {
		if theirs, inside := vfs.Inside(filepath.Join(f.Dir, sub), filepath.Join(to, sub)); inside {
			return fmt.Errorf("%s is %w: %s is in the journal itself", to, journal.ErrOccupied, theirs)
		}
	}
	return nil
}

// lockTarget locks a backup's folder, and marks it as one if it is new.
func lockTarget(from *journal.Folder, to string, decrypt bool) (*journal.Folder, sealing, io.Closer, error) {
	examine := func(site journal.Site) (s sealing, empty bool, err error) {
		if err = checkApart(from, to); err == nil {
			s, err = chooseSealing(from, site, decrypt)
		}
		if err == nil {
			empty, err = checkTarget(from, s.apply(site))
		}
		return s, empty, err
	}
	// A folder that is refused is left without so much as a lock file.
	site := journal.Site{FS: crypt.Disk(from.FS), Dir: to, Keys: from.Keys}
	if _, _, err := examine(site); err != nil {
		return nil, sealing{}, nil, err
	}
	site, lock, err := site.MakeAndLock()
	if err != nil {
		return nil, sealing{}, nil, err
	}
	s, empty, err := examine(site)
	if empty {
		err = site.SetRole(journal.RoleBackup)
	}
	if err != nil {
		lock.Close()
		return nil, s, nil, err
	}
	return journal.At(s.apply(site), from.ID), s, lock, nil
}

// checkTarget refuses a folder that is neither empty nor another copy of the journal.
func checkTarget(from *journal.Folder, to journal.Site) (empty bool, _ error) {
	found, errFind := journal.Find(to)
	switch {
	case errors.Is(errFind, journal.ErrNoJournal):
	case errFind != nil:
		return false, errFind
	case found.ID != from.ID:
		return false, fmt.Errorf("%s is %w: it holds journal %s, and this is %s", to.Dir, journal.ErrOccupied, found.Name(), from.Name())
	}
	// A first backup that was interrupted may have its role and no segment.
	if role, err := refusePrimary(from, to); err != nil || errFind == nil || role == journal.RoleBackup {
		return false, err
	}
	foreign, err := wal.FirstForeignFile(to.FS, to.Dir)
	if foreign != "" {
		return false, fmt.Errorf("%s is %w: it holds %q and no backup", to.Dir, journal.ErrOccupied, foreign)
	}
	return err == nil, err
}

// refusePrimary returns the role of a backup's target, unless that is a primary.
func refusePrimary(from *journal.Folder, to journal.Site) (journal.Role, error) {
	role, err := to.Role()
	if role == journal.RolePrimary {
		return role, notBackup(from.Dir, to.Dir, "a writer has opened it")
	}
	return role, err
}

// admitTarget makes sure that bringing the target up to date loses nothing that it has.
func (b *backup) admitTarget(ctx context.Context, start pruned.Start) error {
	role, err := refusePrimary(b.from, b.to.Site)
	if err != nil {
		return err
	}
	theirs, err := b.to.Inputs.NewestKnown(ctx)
	if err != nil {
		return err
	}
	if err := b.admitLineage(ctx, role, theirs.Next); err != nil {
		return err
	}
	if err := b.admitStart(start); err != nil {
		return err
	}
	ours := theirs.CRC
	if theirs.Next > 0 {
		ours, err = b.from.Inputs.ChecksumBefore(ctx, theirs.Next)
	}
	if errors.Is(err, history.ErrShort) || err == nil && ours != theirs.CRC {
		err = fmt.Errorf("%s is %w: it has inputs, up to seq %d, that %s has not. One of the two has been written to or cut short since the last backup",
			b.to.Dir, journal.ErrOccupied, theirs.Next-1, b.from.Dir)
	}
	if err != nil {
		return err
	}
	if _, err = b.to.Inputs.LastSeq(ctx); err != nil && !segment.IsDamage(err) {
		return err
	}
	b.whole, b.onlyAdd = err == nil, role == journal.RoleUnknown
	if !b.onlyAdd {
		return nil
	}
	return b.admitUnmarked(ctx, b.whole && theirs.Next <= b.view.LastInput)
}

// admitLineage refuses a target that has gone another way than the journal. An ancestor's
// backup is welcome, if all of its inputs, which end before next, are from before the fork.
func (b *backup) admitLineage(ctx context.Context, role journal.Role, next uint64) error {
	ours, err := b.from.History().Forks(ctx)
	if err != nil {
		return err
	}
	theirs, err := b.to.History().Forks(ctx)
	if segment.IsDamage(err) && role == journal.RoleBackup && len(ours) > 0 {
		return nil // the running checksums judge it, and it gets the journal's lineage
	} else if err != nil {
		return fmt.Errorf("the backup in %s: %w", b.to.Dir, err)
	}
	parted, forked := ours.Parting(theirs)
	if !forked || len(theirs.Since(ours)) == 0 && role == journal.RoleBackup && next <= parted.Input+1 {
		return nil
	}
	return fmt.Errorf("%s is %w: it holds journal %s, and this is %s. The two have gone separate ways after input %d, so back up into a new folder",
		b.to.Dir, journal.ErrOccupied, b.to.Name(), b.from.Name(), parted.Input)
}

// admitUnmarked decides whether a target that has no role may be taken for a backup. behind
// says that it is whole and lacks some of the journal's inputs, as no journal does of its own
// backup. The target is marked only if there is such proof of which is which.
func (b *backup) admitUnmarked(ctx context.Context, behind bool) error {
	refuse := func(why string) error {
		return fmt.Errorf("%w. If it is a backup all the same, create the empty file %s in it", notBackup(b.from.Dir, b.to.Dir, why), journal.RoleBackup)
	}
	if trace, err := traceOfWriter(ctx, b.to); err != nil {
		return err
	} else if trace != "" {
		return refuse("it has " + trace + ", which only a writer leaves")
	}
	own, err := b.from.Role()
	switch {
	case err != nil:
		return err
	case behind, own == journal.RolePrimary:
		return b.to.SetRole(journal.RoleBackup)
	case own == journal.RoleBackup:
		return refuse("that folder is itself a backup, and has no newer inputs")
	}
	theirs, err := b.to.History().Markers(ctx)
	if err != nil {
		return err
	}
	theirs.Close()
	if file := newerMarker(theirs, b.view.Markers); file != "" {
		return refuse("its " + file + " is the newer")
	}
	return nil
}

// traceOfWriter describes something in a folder that no backup has, or returns "".
func traceOfWriter(ctx context.Context, f *journal.Folder) (string, error) {
	names, err := f.FS.List(f.Dir)
	if err != nil {
		return "", err
	}
	for _, name := range names {
		if name == remote.Dir || strings.Contains(name, ".log.torn-") {
			return strconv.Quote(name), nil
		}
	}
	var last history.Info
	if err := f.Inputs.Survey(ctx, func(s history.Info) { last = s }); err != nil {
		return "", err
	}
	if last.Damage == nil && last.Place() == history.Live && last.Stored > last.Bytes {
		return "room for more inputs in " + f.Inputs.File(last.Copy), nil
	}
	return "", nil
}

// newerMarker names a cursor or snapshot of m that is newer than what other has, or returns "".
func newerMarker(m, other journal.Markers) string {
	for _, c := range m.Cursors {
		if !slices.ContainsFunc(other.Cursors, func(o cursor.Cursor) bool { return o.Name == c.Name && (o.Seq >= c.Seq || o.Damage != nil) }) {
			return cursor.File(c.Name)
		}
	}
	for _, file := range m.Snapshots.Sound {
		asNew := func(o *snapshot.File) bool {
			return o.Input > file.Input || o.Input == file.Input && !o.Time.Before(file.Time)
		}
		mayBeAsNew := func(o snapshot.Bad) bool { return o.Input >= file.Input }
		if !slices.ContainsFunc(other.Snapshots.Sound, asNew) && !slices.ContainsFunc(other.Snapshots.Bad, mayBeAsNew) {
			return file.Name
		}
	}
	return ""
}
