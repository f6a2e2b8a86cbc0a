package copies

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/daybook/daybook/internal/codec"
	"github.com/daybook/daybook/internal/cores"
	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/vfs"
)

// Archive leaves one verified, durable archive as the only copy of a finished
// segment. However it ends, no copy is removed before that archive is in place. It
// notices within one block that ctx is done.
func (a *Archiver) Archive(ctx context.Context, l history.Local, s history.Segment) (err error) {
	var size int64
	defer func() {
		if err != nil {
			delete(a.tidy, l.Name)
		} else if size > 0 {
			a.meter().Archived(size)
		}
	}()
	target := history.Copy{First: s.First, Codec: a.Codec}
	others := slices.DeleteFunc(slices.Clone(s.Copies), func(c history.Copy) bool { return c == target })
	original := target
	if len(others) > 0 {
		original = others[0]
	}
	if err := vfs.MakeDir(l.Folder.FS, l.Folder.ArchivePath()); err != nil {
		return err
	}

	// An archive that is there already is checked as strictly as a new one.
	usable := false
	if original != target && len(others) < len(s.Copies) {
		var err error
		if usable, err = a.keepIfEquivalent(ctx, l, original, target); err != nil {
			return err
		}
	}
	if usable {
		if err := syncCopy(l, target); err != nil {
			return err
		}
	} else if size, err = writeArchive(ctx, l, original, target, a.meter()); err != nil {
		return err
	}

	// The original goes last, since the others are compared with it.
	for _, c := range slices.Backward(others) {
		if c != original {
			switch kept, err := a.keepIfEquivalent(ctx, l, original, c); {
			case err != nil:
				return err
			case !kept:
				continue
			}
		}
		if err := remove(ctx, l, c); err != nil {
			return err
		}
		if err := l.Folder.FS.SyncDir(filepath.Dir(l.Folder.Path(c))); err != nil {
			return err
		}
	}
	return nil
}

// keepIfEquivalent reports whether other holds the same records as original, and otherwise sets it
// aside. If original is the one that is damaged, it leaves both and returns the damage.
func (a *Archiver) keepIfEquivalent(ctx context.Context, l history.Local, original, other history.Copy) (bool, error) {
	switch same, err := equivalent(ctx, l.Log, original, other); {
	case same:
		return true, nil
	case err != nil && !segment.IsDamage(err):
		return false, err
	}
	if err := eachBatch(ctx, l.Log, original, func(*segment.Batch) error { return nil }); err != nil {
		return false, err
	}
	aside, err := vfs.SetAside(l.Folder.FS, l.Folder.Path(other))
	if err == nil {
		a.Logger.Warn("set aside an archive that does not match its segment", "file", l.File(other), "kept_in", aside)
	}
	return false, err
}

// writeArchive compresses original, checking its checksums on the way, and gives
// the result its name only after reading it back. It returns the size of the segment.
func writeArchive(ctx context.Context, l history.Local, original, target history.Copy, meter Meter) (size int64, _ error) {
	err := vfs.Publish(l.Folder.FS, vfs.Draft{
		Path: l.Folder.Path(target),
		Write: func(f vfs.File) error {
			r, err := history.OpenFile(l.Log, original)
			if err != nil {
				return err
			}
			defer r.Close()
			w := target.Codec.NewWriter(&vfs.Stream{File: f}, r.Header)
			return r.Each(ctx, func(b *segment.Batch) error {
				size += int64(len(b.Bytes))
				meter.Read(int64(len(b.Bytes)))
				return w.Add(b)
			})
		},
		Check: func(f vfs.File) error {
			if err := compareBytes(ctx, l, original, target.Codec, f, meter); err != nil {
				return fmt.Errorf("read back the new %s: %w", l.File(target), err)
			}
			return ctx.Err()
		},
	})
	return size, err
}

var errReadBack = errors.New("it does not give the original's bytes")

// compareBytes checks that archive decodes, by its index, to exactly original.
func compareBytes(ctx context.Context, l history.Local, original history.Copy, c *codec.Codec, archive vfs.File, meter Meter) error {
	want, err := history.OpenFile(l.Log, original)
	if err != nil {
		return err
	}
	defer want.Close()
	size, err := archive.Size()
	if err != nil {
		return err
	}
	got, err := c.Open(archive, size)
	if err != nil {
		return err
	}
	defer got.Close()
	if _, indexed := got.End(); !indexed || got.Header() != want.Header {
		return errReadBack
	}

	for offset := int64(0); ctx.Err() == nil; {
		cores.Yield()
		a, errA := want.Bytes.Window(offset, 1)
		b, errB := got.Window(offset, 1)
		if err := errors.Join(errA, errB); err != nil {
			return err
		}
		n := min(len(a), len(b))
		if !bytes.Equal(a[:n], b[:n]) || n == 0 && len(a) != len(b) {
			return errReadBack
		}
		if n == 0 {
			return nil
		}
		offset += int64(n)
		meter.Read(int64(n))
	}
	return ctx.Err()
}
