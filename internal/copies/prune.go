package copies

import (
	"context"
	"errors"
	"io/fs"

	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/pruned"
	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/wal"
)

// FloorFor returns where a log would begin if all that it need keep were the records from a seq on.
func FloorFor(ctx context.Context, l *history.Log, seq uint64) (pruned.Floor, error) {
	list, err := l.Segments.ListBorn(ctx)
	if err == nil {
		list, err = l.Segments.Widen(list, max(seq, 1)-1, 1)
	}
	i := history.Locate(list, seq)
	if err != nil || i < 0 {
		floor, errFloor := l.Segments.Floor()
		return pruned.Floor{First: floor.Next, CRC: floor.CRC}, errors.Join(err, errFloor)
	}
	// Until a segment has been written to, its writer or a recovery may still have to seal the one before.
	if stage, err := l.Segments.Stage(list[i]); err != nil {
		return pruned.Floor{}, err
	} else if stage != wal.Begun && i > 0 {
		i--
	}
	crc, err := l.ChecksumBefore(ctx, list[i].First)
	return pruned.Floor{First: list[i].First, CRC: crc}, err
}

// DeletePruned deletes a log's files from before the start of history, and takes its objects out of the catalog. It
// must not run beside an [Archiver] or an [Uploader].
func DeletePruned(ctx context.Context, l history.Local, start pruned.Start) error {
	floor := start.Floor(l.Identity).Next
	list, err := l.Folder.ListAll()
	if err != nil {
		return err
	}
	for _, s := range list {
		if s.First >= floor {
			break
		}
		for _, c := range s.Copies {
			if err := remove(ctx, l, c); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	// An earlier run may have died before these syncs.
	for _, dir := range []string{l.Folder.Dir, l.Folder.ArchivePath()} {
		if err := l.Folder.FS.SyncDir(dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return catalogOf(l).DropBefore(floor)
}

// FindRival looks in a bucket for inputs of another history under the journal's id, which goes on from this one's
// objects. It passes over those that go beyond the input abandoned, and returns "" or an object's key.
func FindRival(ctx context.Context, client *remote.Client, l *history.Log, abandoned uint64) (string, error) {
	floor, err := l.Segments.Floor()
	if err != nil {
		return "", err
	}
	objects, err := client.Objects(ctx, l.Identity)
	if err != nil {
		return "", err
	}
	catalog, err := l.Source.OpenCatalog()
	if err != nil {
		return "", err
	}
	defer catalog.Close()
	for _, o := range objects {
		if own, found := catalog.Find(o.First); o.First < floor.Next || found && own.Object == o {
			continue
		}
		e, err := history.DescribeObject(ctx, l, o)
		if segment.IsDamage(err) || err == nil && e.End.Next-1 > abandoned {
			continue
		} else if err != nil {
			return "", err
		}
		switch crc, err := l.ChecksumBefore(ctx, e.End.Next); {
		case errors.Is(err, history.ErrShort), err == nil && crc != e.End.CRC:
			return o.Key(), nil
		case err != nil:
			return "", err
		}
	}
	return "", catalog.Err()
}
