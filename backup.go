package daybook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"syscall"

	"github.com/daybook/daybook/internal/store"
	"github.com/daybook/daybook/internal/vfs"
)

// BackupOptions are the settings of [Reader.Backup].
type BackupOptions struct {
	// Quick does not read again the finished segments that earlier runs copied.
	Quick bool
}

// A BackupReport says what a backup holds, and what it took to get there.
type BackupReport struct {
	Inputs uint64 `json:"inputs"`
	Events uint64 `json:"events"`
	// Files and Bytes count the segments and snapshots that this run copied.
	Files int   `json:"files"`
	Bytes int64 `json:"bytes"`
	// Warnings lists the bad snapshots, which were left out, the damaged cursors, which
	// stand at 0 in the copy, and the copy's own segments that had to be set aside.
	Warnings []Problem `json:"warnings,omitempty"`
}

// Backup makes the folder to a copy of the journal as it stands, under the same id, or
// brings such a copy up to date. It copies only the files that are new or have grown,
// reads each back, and replaces any that it finds damaged there.
//
// The copy stands by itself: it has the remote segments as archives, and no bucket.
//
// It gives [ErrOccupied] if to holds anything else, or inputs that this journal has not.
func (r *Reader) Backup(ctx context.Context, to string, opts BackupOptions) (BackupReport, error) {
	from := r.folder
	dest, lock, err := from.lockBackup(to)
	if err != nil {
		return BackupReport{}, err
	}
	defer lock.Close()
	s, err := from.sample(ctx)
	if err != nil {
		return BackupReport{}, err
	}
	defer s.close()
	// A file that contradicts the logs would spoil a good backup.
	for _, file := range s.snapshots.Sound {
		if err := from.verifyTie(ctx, file); err != nil {
			return BackupReport{}, err
		}
	}
	if err := from.verifyCursors(ctx, s.cursors); err != nil {
		return BackupReport{}, err
	}
	whole, err := from.checkBackup(ctx, dest)
	if err != nil {
		return BackupReport{}, err
	}
	report := BackupReport{Inputs: s.lastInput, Events: s.lastEvent, Warnings: append(s.badSnapshots(), s.badCursors()...)}

	// Each part goes before the parts that vouch for it, as a writer would have it.
	for _, part := range []struct {
		from, to *store.Log
		last     uint64
	}{{from.inputs, dest.inputs, s.lastInput}, {from.events, dest.events, s.lastEvent}} {
		mirror := store.Mirror{From: part.from, To: part.to, Quick: opts.Quick, Eager: !whole}
		err := mirror.Stage(ctx, part.last+1)
		if store.IsDamage(err) {
			err = mirror.Stage(ctx, part.last+1) // a listing can miss a file that is moving
		}
		if err != nil {
			return BackupReport{}, err
		}
		if err := mirror.Commit(); err != nil {
			return BackupReport{}, err
		}
		report.Files, report.Bytes = report.Files+mirror.Files, report.Bytes+mirror.Bytes
		for _, file := range mirror.SetAside {
			report.Warnings = append(report.Warnings, Problem{File: file, Error: "the backup's copy was damaged or out of place, and has been set aside"})
		}
	}
	if err := dest.copySnapshots(ctx, s, &report); err != nil {
		return BackupReport{}, err
	}
	return report, cmp.Or(dest.cursors.RemoveTemps(), dest.cursors.Mirror(s.cursors))
}

// checkApart makes sure that writing to another folder cannot touch this one.
func (f *folder) checkApart(to string) error {
	if _, err := f.fs.List(to); errors.Is(err, syscall.ENOTDIR) {
		return fmt.Errorf("%s is %w: it is a file", to, ErrOccupied)
	}
	for _, sub := range []string{"", store.ArchiveDir} {
		ours, theirs := resolve(filepath.Join(f.dir, sub)), resolve(filepath.Join(to, sub))
		if path, err := filepath.Rel(ours, theirs); err == nil && filepath.IsLocal(path) {
			return fmt.Errorf("%s is %w: %s is in the journal itself", to, ErrOccupied, theirs)
		}
	}
	return nil
}

// resolve follows the links in as much of a path as exists.
func resolve(path string) string {
	if abs, err := filepath.Abs(path); err == nil {
		path = abs
	}
	if target, err := filepath.EvalSymlinks(path); err == nil || filepath.Dir(path) == path {
		return target
	}
	return filepath.Join(resolve(filepath.Dir(path)), filepath.Base(path))
}

func (f *folder) lockBackup(to string) (*folder, io.Closer, error) {
	if err := f.checkApart(to); err != nil {
		return nil, nil, err
	}
	switch found, err := findFolder(f.fs, to); {
	case errors.Is(err, ErrNoJournal):
		if stranger, err := store.Stranger(f.fs, to); err != nil || stranger != "" {
			return nil, nil, cmp.Or(err, fmt.Errorf("%s is %w: it holds %q and no backup", to, ErrOccupied, stranger))
		}
	case err != nil:
		return nil, nil, err
	case found.id != f.id:
		return nil, nil, fmt.Errorf("%s is %w: it holds journal %s, and this is %s", to, ErrOccupied, found.id, f.id)
	}
	if err := vfs.MakeDir(f.fs, to); err != nil {
		return nil, nil, err
	}
	lock, err := store.Lock(f.fs, to)
	if err != nil {
		return nil, nil, err
	}
	return newFolder(lock, to, f.id), lock, nil
}

// checkBackup makes sure that bringing dest up to date loses none of its inputs, and
// reports whether it is a whole journal now.
func (f *folder) checkBackup(ctx context.Context, dest *folder) (whole bool, err error) {
	theirs, err := dest.inputs.NewestKnown(ctx)
	if err != nil {
		return false, err
	}
	ours, err := f.inputs.ChecksumBefore(ctx, theirs.Next)
	if errors.Is(err, store.ErrShort) || err == nil && ours != theirs.CRC {
		err = fmt.Errorf("%s is %w: it has inputs, up to seq %d, that %s has not. One of the two has been written to or cut short since the last backup",
			dest.dir, ErrOccupied, theirs.Next-1, f.dir)
	}
	if err != nil {
		return false, err
	}
	if _, err = lastSeq(ctx, dest.inputs); store.IsDamage(err) {
		return false, nil
	}
	return true, err
}

func (f *folder) copySnapshots(ctx context.Context, from sample, report *BackupReport) error {
	if err := f.snapshots.RemoveTemps(); err != nil {
		return err
	}
	for _, s := range from.snapshots.Sound {
		size, err := f.snapshots.Copy(ctx, s)
		if err != nil {
			return fmt.Errorf("copy %s to %s: %w", s.Name, f.dir, err)
		}
		if size > 0 {
			report.Files, report.Bytes = report.Files+1, report.Bytes+size
		}
	}
	have, err := f.snapshots.Load(ctx)
	if err != nil {
		return err
	}
	have.Close()
	for _, bad := range have.Bad {
		if _, err := f.snapshots.SetAside(bad.Input); err != nil {
			return err
		}
	}
	return f.snapshots.Prune(ctx, max(1, len(from.snapshots.Sound)+len(from.snapshots.Bad)))
}
