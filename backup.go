package daybook

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/daybook/daybook/internal/cursor"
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
	// Problems lists the journal's damaged snapshots and cursors, which were left out.
	Problems []Problem `json:"problems,omitempty"`
	// Warnings lists the copy's own segments that had to be set aside.
	Warnings []Problem `json:"warnings,omitempty"`
}

// Backup makes the folder to a copy of the journal as it stands, under the same id, or
// brings such a copy up to date. It copies only the files that are new or have grown,
// reads each back, and replaces any that it finds damaged there.
//
// The copy stands by itself: it has the remote segments as archives, and no bucket.
//
// It gives [ErrOccupied] if to holds anything else, or inputs that this journal has not. If
// to is a journal in use, such as a backup that a writer has opened, that is [ErrNotBackup].
//
// If snapshots or cursors of the journal are damaged, it copies all the rest, and returns
// the full report along with a [*DamageError].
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
	role, err := from.refusePrimary(dest.fs, to)
	if err != nil {
		return BackupReport{}, err
	}
	next, whole, err := from.checkBackup(ctx, dest)
	if err != nil {
		return BackupReport{}, err
	}
	// A folder without a role could yet be the original, so it loses no snapshot or cursor.
	onlyAdd := role == roleUnknown
	if onlyAdd {
		if err := from.admitUnmarked(ctx, s, dest, whole && next <= s.lastInput); err != nil {
			return BackupReport{}, err
		}
	}
	report := BackupReport{Inputs: s.lastInput, Events: s.lastEvent, Problems: append(s.badSnapshots(), s.badCursors()...)}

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
	if !onlyAdd {
		// A damaged snapshot counts, so that the backup keeps a sound one in its place.
		if err := dest.snapshots.Prune(ctx, max(1, len(s.snapshots.Sound)+len(s.snapshots.Bad))); err != nil {
			return BackupReport{}, err
		}
	}
	if err := dest.copyCursors(s.cursors, onlyAdd); err != nil {
		return BackupReport{}, err
	}
	if err := dest.checkInPlace(); err != nil {
		return BackupReport{}, err
	}
	return report, s.firstDamage()
}

// firstDamage returns what is wrong with the first bad snapshot or cursor, or nil.
func (s sample) firstDamage() error {
	if len(s.snapshots.Bad) > 0 {
		return s.snapshots.Bad[0].Err
	}
	for _, c := range s.cursors {
		if c.Damage != nil {
			return c.Damage
		}
	}
	return nil
}

// checkInPlace makes sure that a locked folder's path still leads to the journal that was
// written there.
func (f *folder) checkInPlace() error {
	list, err := f.inputs.List()
	if err == nil && len(list) > 0 {
		var file vfs.File
		if file, err = f.fs.Open(filepath.Join(f.dir, f.inputs.File(list[len(list)-1].Copies[0]))); err == nil {
			defer file.Close()
			return file.CheckPath()
		}
	}
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s: %w", f.dir, vfs.ErrDisplaced)
	}
	return err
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

// lockBackup locks a backup's folder, and marks it as one if it is new.
func (f *folder) lockBackup(to string) (*folder, io.Closer, error) {
	// A folder that is refused is left without so much as a lock file.
	if _, err := f.checkTarget(f.fs, to); err != nil {
		return nil, nil, err
	}
	if err := vfs.MakeDir(f.fs, to); err != nil {
		return nil, nil, err
	}
	lock, err := store.Lock(f.fs, to)
	if err != nil {
		return nil, nil, err
	}
	dest := newFolder(lock, to, f.id)
	empty, err := f.checkTarget(lock, to)
	if empty {
		err = dest.setRole(roleBackup)
	}
	if err != nil {
		lock.Close()
		return nil, nil, err
	}
	return dest, lock, nil
}

// checkTarget refuses a folder that is neither empty nor another copy of this journal.
func (f *folder) checkTarget(fsys vfs.FS, to string) (empty bool, _ error) {
	if err := f.checkApart(to); err != nil {
		return false, err
	}
	found, errFind := findFolder(fsys, to)
	switch {
	case errors.Is(errFind, ErrNoJournal):
	case errFind != nil:
		return false, errFind
	case found.id != f.id:
		return false, fmt.Errorf("%s is %w: it holds journal %s, and this is %s", to, ErrOccupied, found.id, f.id)
	}
	// A first backup that was interrupted may have its role and no segment.
	if role, err := f.refusePrimary(fsys, to); err != nil || errFind == nil || role == roleBackup {
		return false, err
	}
	stranger, err := store.Stranger(fsys, to)
	if stranger != "" {
		return false, fmt.Errorf("%s is %w: it holds %q and no backup", to, ErrOccupied, stranger)
	}
	return err == nil, err
}

// checkBackup makes sure that bringing dest up to date loses none of its inputs. It
// returns the seq after the last of them, and whether dest is a whole journal now.
func (f *folder) checkBackup(ctx context.Context, dest *folder) (next uint64, whole bool, err error) {
	theirs, err := dest.inputs.NewestKnown(ctx)
	if err != nil {
		return 0, false, err
	}
	ours, err := f.inputs.ChecksumBefore(ctx, theirs.Next)
	if errors.Is(err, store.ErrShort) || err == nil && ours != theirs.CRC {
		err = fmt.Errorf("%s is %w: it has inputs, up to seq %d, that %s has not. One of the two has been written to or cut short since the last backup",
			dest.dir, ErrOccupied, theirs.Next-1, f.dir)
	}
	if err != nil {
		return 0, false, err
	}
	if _, err = lastSeq(ctx, dest.inputs); store.IsDamage(err) {
		return theirs.Next, false, nil
	}
	return theirs.Next, true, err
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
	return nil
}

// copyCursors gives a backup the journal's cursors, but keeps its own in place of a damaged
// one. With onlyAdd it also keeps those that would be dropped or set back.
func (f *folder) copyCursors(from []cursor.Cursor, onlyAdd bool) error {
	if err := f.cursors.RemoveTemps(); err != nil {
		return err
	}
	have, err := f.cursors.List()
	if err != nil {
		return err
	}
	want := slices.Clone(from)
	for _, own := range have {
		switch i := slices.IndexFunc(want, func(c cursor.Cursor) bool { return c.Name == own.Name }); {
		case i < 0 && onlyAdd:
			want = append(want, own)
		case i >= 0 && (want[i].Damage != nil || onlyAdd && want[i].Seq < own.Seq):
			want[i] = own
		}
	}
	return f.cursors.Mirror(want)
}
