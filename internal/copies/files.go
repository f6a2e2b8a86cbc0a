package copies

import (
	"context"
	"io"
	"path/filepath"

	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/vfs"
)

// remove deletes a copy, in a way that does not hold up this process's writer.
func remove(ctx context.Context, l history.Local, c history.Copy) error {
	if !l.Limit.WriterIsHere() {
		return l.Folder.FS.Remove(l.Folder.Path(c))
	}
	return vfs.RemoveSlowly(ctx, l.Folder.FS, l.Folder.Path(c))
}

// syncCopy makes a file and its name durable.
func syncCopy(l history.Local, c history.Copy) error {
	f, err := l.Folder.FS.Open(l.Folder.Path(c))
	if err != nil {
		return err
	}
	defer f.Close()
	if err := f.Sync(); err != nil {
		return err
	}
	return l.Folder.FS.SyncDir(filepath.Dir(l.Folder.Path(c)))
}

// replace puts a new live segment in place of a segment's copies, and keeps them
// aside. At no moment is the segment without a file, so a repair that is interrupted
// finds all that it had to work from.
func replace(l history.Local, s history.Segment, write func(vfs.File) error) error {
	live := history.Copy{First: s.First}
	draft := vfs.Draft{Path: l.Folder.Path(live), Write: write}
	archives := s.Copies
	if len(archives) > 0 && archives[0] == live {
		archives = archives[1:]
		// Check is the last step before the rename.
		draft.Check = func(vfs.File) error { return vfs.CopyAside(l.Folder.FS, draft.Path, draft.Path) }
	}
	if err := vfs.Publish(l.Folder.FS, draft); err != nil {
		return err
	}
	return setAside(l, archives)
}

// setAside renames files so that nothing reads them, and takes objects out of the catalog.
func setAside(l history.Local, copies []history.Copy) error {
	for _, c := range copies {
		var err error
		if c.Place() == history.Remote {
			err = catalogOf(l).Forget(c.First)
		} else {
			_, err = vfs.SetAside(l.Folder.FS, l.Folder.Path(c))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// writeEnd ends a segment that is written whole: with a seal, or else a last mark.
func writeEnd(to io.Writer, h segment.Header, at *segment.Position, sealed bool) error {
	kind := segment.Mark
	if sealed {
		kind = segment.Seal
	}
	_, err := to.Write(h.Framer().Append(nil, at, kind, at.Next, 0, nil))
	return err
}

func catalogOf(l history.Local) remote.Catalog {
	return remote.Catalog{FS: l.Folder.FS, Dir: l.Folder.Dir, Identity: l.Identity}
}
