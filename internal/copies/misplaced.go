package copies

import (
	"context"
	"math"
	"path/filepath"
	"slices"

	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/vfs"
	"github.com/daybook/daybook/internal/wal"
)

// NeededMisplaced returns the misplaced files that hold records of which the log has no sound copy.
func NeededMisplaced(ctx context.Context, l history.Local) (needed []history.Misplaced, _ error) {
	found, err := l.Folder.ListMisplaced()
	if err != nil || len(found) == 0 {
		return nil, err
	}
	var findings []history.Finding
	if err := l.Verify(ctx, func(f history.Finding) { findings = append(findings, f) }); err != nil {
		return nil, err
	}
	for i, f := range findings {
		if len(f.Sound) > 0 {
			continue
		}
		end := uint64(math.MaxUint64)
		if i+1 < len(findings) {
			end = findings[i+1].First
		}
		for _, m := range found {
			if m.As.First < f.First || m.As.First >= end {
				continue
			}
			if usable, err := canUse(ctx, l, m, slices.Contains(f.Copies, m.As)); err != nil {
				return nil, err
			} else if usable {
				needed = append(needed, m)
			}
		}
	}
	return needed, nil
}

// canUse reports whether a misplaced file should be put in place. A damaged one may be, since its
// sound parts may be all that a merge lacks. But only a whole, sealed segment may replace another
// file, which could otherwise be the longer of the two.
func canUse(ctx context.Context, l history.Local, m history.Misplaced, replaces bool) (bool, error) {
	view := l.AssumeInPlace(m)
	if replaces {
		e, err := history.VerifyCopy(ctx, view.Log, m.As)
		if segment.IsDamage(err) {
			return false, nil
		}
		return err == nil && e.Sealed, err
	}
	r, err := history.OpenUnchecked(view.Log, m.As)
	if segment.IsDamage(err) {
		return true, nil
	}
	if err != nil {
		return false, err
	}
	defer r.Close()
	return r.CheckHeader() == nil, nil
}

// PutInPlace copies each file to its place, and sets the original aside.
func PutInPlace(l history.Local, files []history.Misplaced) error {
	for _, m := range files {
		if err := putInPlace(l, m); err != nil {
			return err
		}
	}
	return nil
}

// putInPlace copies instead of renaming, because the two folders may be on two disks.
func putInPlace(l history.Local, m history.Misplaced) error {
	from, to := filepath.Join(l.Folder.Dir, m.File), l.Folder.Path(m.As)
	file, err := l.Folder.FS.Open(from)
	if err != nil {
		return err
	}
	defer file.Close()
	size, err := file.Size()
	if err != nil {
		return err
	}
	if err := vfs.MakeDir(l.Folder.FS, filepath.Dir(to)); err != nil {
		return err
	}
	err = vfs.Publish(l.Folder.FS, vfs.Draft{
		Path:  to,
		Write: func(f vfs.File) error { return wal.CopyRange(&vfs.Stream{File: f}, file, 0, size) },
		Check: func(vfs.File) error { return vfs.CopyAsideIfExists(l.Folder.FS, to) },
	})
	if err != nil {
		return err
	}
	_, err = vfs.SetAside(l.Folder.FS, from)
	return err
}
