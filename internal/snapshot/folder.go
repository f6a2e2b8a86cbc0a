package snapshot

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"

	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/vfs"
)

const (
	dirName = "snapshots"
	ext     = ".snap"
)

// A Folder is the snapshots of the journal in Dir.
type Folder struct {
	FS      vfs.FS
	Dir     string
	Journal segment.ID

	besideWriter bool
	recent       *Recent
}

// BesideWriter returns a folder that deletes slowly, so as not to hold up a writer's syncs.
func (d Folder) BesideWriter() Folder {
	d.besideWriter = true
	return d
}

// Name returns the path, from the journal's folder, of the snapshot at an input.
func Name(input uint64) string { return path.Join(dirName, segment.FormatSeq(input)+ext) }

func (d Folder) dir() string              { return filepath.Join(d.Dir, dirName) }
func (d Folder) path(input uint64) string { return filepath.Join(d.Dir, Name(input)) }

// List returns the input seq of each snapshot file, oldest first.
func (d Folder) List() ([]uint64, error) {
	names, err := vfs.ListIfExists(d.FS, d.dir())
	var inputs []uint64
	for _, name := range names {
		if input, ok := segment.ParseSeq(name, "", ext); ok {
			inputs = append(inputs, input)
		}
	}
	slices.Sort(inputs)
	return inputs, err
}

// Open opens the snapshot at an input, and checks its header.
func (d Folder) Open(input uint64) (*File, error) {
	f, err := d.openAny(input)
	if err != nil {
		return nil, err
	}
	var reason string
	switch {
	case f.Journal != d.Journal:
		reason = fmt.Sprintf("the snapshot is foreign: it belongs to journal %s, and this is %s", f.Journal, d.Journal)
	case f.Input != input:
		reason = fmt.Sprintf("the file is misnamed: it holds the snapshot at input %d", f.Input)
	default:
		return f, nil
	}
	f.Close()
	return nil, &segment.DamageError{File: f.Name, Seq: input, Reason: reason}
}

func (d Folder) openAny(input uint64) (*File, error) {
	file, err := d.FS.Open(d.path(input))
	if err != nil {
		return nil, err
	}
	f := &File{Name: Name(input), file: file}
	if err := f.readHeader(); err != nil {
		file.Close()
		return nil, segment.Blame(f.Name, input, err)
	}
	return f, nil
}

// OpenSound is Open and [File.Verify].
func (d Folder) OpenSound(ctx context.Context, input uint64) (*File, error) {
	return d.openSound(input, func(f *File) error { return f.Verify(ctx) })
}

func (d Folder) openSound(input uint64, verify func(*File) error) (*File, error) {
	f, err := d.Open(input)
	if err != nil {
		return nil, err
	}
	if err := verify(f); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// A Set is the snapshots that a folder held at one time. It must be closed.
type Set struct {
	// Sound is oldest first.
	Sound []*File
	Bad   []Bad
}

// Bad is a snapshot that is damaged, foreign or unreadable.
type Bad struct {
	Input uint64
	Err   error
}

// Load opens and verifies every snapshot.
func (d Folder) Load(ctx context.Context) (Set, error) {
	inputs, err := d.List()
	if err != nil {
		return Set{}, err
	}
	var set Set
	for _, input := range inputs {
		switch f, err := d.openSound(input, func(f *File) error { return d.recent.verify(ctx, f) }); {
		case err == nil:
			set.Sound = append(set.Sound, f)
		case errors.Is(err, fs.ErrNotExist): // dropped meanwhile
		case ctx.Err() != nil, isNewer(err):
			set.Close()
			return Set{}, err
		default:
			set.Bad = append(set.Bad, Bad{Input: input, Err: err})
		}
	}
	return set, nil
}

func isNewer(err error) bool {
	_, newer := errors.AsType[*segment.VersionError](err)
	return newer
}

// Close closes the set's files.
func (s Set) Close() {
	for _, f := range s.Sound {
		f.Close()
	}
}

// Newest returns the newest snapshot whose header is sound, or the zero Point. Even if its
// state is damaged, it shows how far history reached. A file that cannot be read is an
// error, since it might show that history reached further.
func (d Folder) Newest() (Point, error) {
	inputs, err := d.List()
	for _, input := range slices.Backward(inputs) {
		switch f, err := d.Open(input); {
		case err == nil:
			f.Close()
			return f.Point, nil
		case !segment.IsDamage(err) && !errors.Is(err, fs.ErrNotExist):
			return Point{}, err
		}
	}
	return Point{}, err
}

// LastInput returns the newest input that any snapshot was taken at, or 0. If a header is
// damaged, the file's name is believed: giving out a seq twice is worse than a refusal.
func (d Folder) LastInput() (uint64, error) {
	inputs, err := d.List()
	for _, input := range slices.Backward(inputs) {
		switch f, err := d.openAny(input); {
		case err == nil:
			if f.Close(); f.Journal == d.Journal && f.Input == input {
				return input, nil
			}
		case segment.IsDamage(err):
			return input, nil
		case !errors.Is(err, fs.ErrNotExist):
			return 0, err
		}
	}
	return 0, err
}

// Claims returns the journal id in each header that can be read.
func (d Folder) Claims() ([]segment.ID, error) {
	inputs, err := d.List()
	var ids []segment.ID
	for _, input := range inputs {
		if f, err := d.openAny(input); err == nil {
			f.Close()
			ids = append(ids, f.Journal)
		}
	}
	return ids, err
}

// Write makes a snapshot durable, and returns its size. A bad file that has its
// name is set aside.
func (d Folder) Write(ctx context.Context, h Header, c Contents) (size int64, err error) {
	if size, err = d.publish(ctx, h, c); err != nil {
		return 0, fmt.Errorf("write %s: %w", Name(h.Input), err)
	}
	d.recent.noteWritten(d, h)
	return size, nil
}

func (d Folder) publish(ctx context.Context, h Header, c Contents) (size int64, err error) {
	h.Journal = d.Journal
	err = d.replace(ctx, h.Input, func(f vfs.File) (err error) {
		if err = write(ctx, f, h, c); err == nil {
			size, err = f.Size()
		}
		return err
	})
	return size, err
}

// replace publishes the snapshot after an input, and keeps aside a damaged one of that name.
func (d Folder) replace(ctx context.Context, input uint64, fill func(vfs.File) error) error {
	if err := vfs.MakeDir(d.FS, d.dir()); err != nil {
		return err
	}
	if old, err := d.OpenSound(ctx, input); err == nil {
		old.Close()
	} else if segment.IsDamage(err) {
		// By copy, so that the name stays for an interrupted repair to find. An encrypted file that cannot be read is just replaced.
		if err := vfs.CopyAside(d.FS, d.path(input), d.path(input)); err != nil && !segment.IsDamage(err) {
			return err
		}
	}
	return vfs.Publish(d.FS, vfs.Draft{Path: d.path(input), Write: fill})
}

// SetAside renames a snapshot so that it no longer counts.
func (d Folder) SetAside(input uint64) (string, error) { return vfs.SetAside(d.FS, d.path(input)) }

// Prune deletes all but the newest keep of the sound snapshots. A bad one neither
// counts nor goes.
func (d Folder) Prune(ctx context.Context, keep int) error {
	if inputs, err := d.List(); err != nil || len(inputs) <= keep {
		return err
	}
	set, err := d.Load(ctx)
	if err != nil {
		return err
	}
	set.Close()
	// The newest may be one whose writer failed or died before it synced the folder.
	if err := d.FS.SyncDir(d.dir()); err != nil {
		return err
	}
	// The removals are not synced: one that comes back is only dropped again.
	for _, f := range set.Sound[:max(0, len(set.Sound)-keep)] {
		if err := d.remove(ctx, f.Input); err != nil {
			return err
		}
	}
	return nil
}

// DeleteBefore deletes the snapshots before an input, durably.
func (d Folder) DeleteBefore(input uint64) error {
	inputs, err := d.List()
	if err != nil || len(inputs) == 0 {
		return err
	}
	for _, old := range inputs {
		if old >= input {
			break
		}
		if err := d.FS.Remove(d.path(old)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return d.FS.SyncDir(d.dir())
}

func (d Folder) remove(ctx context.Context, input uint64) error {
	if d.besideWriter {
		return vfs.RemoveSlowly(ctx, d.FS, d.path(input))
	}
	return d.FS.Remove(d.path(input))
}

// RemoveTemps deletes what interrupted writes have left. A write that was stopped
// after its rename has left a snapshot, which this makes durable.
func (d Folder) RemoveTemps() error {
	if err := vfs.RemoveTemps(d.FS, d.dir(), ""); err != nil {
		return err
	}
	if err := d.FS.SyncDir(d.dir()); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
