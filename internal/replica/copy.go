package replica

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"path"
	"path/filepath"
	"strings"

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

// fetchBytes bounds the size of the entries that are fetched together.
const fetchBytes = 4 << 20

var errSnapshot = errors.New("the snapshot cannot be read")

// A Copy is a folder that was made from a bucket. It has the tail as its live segments, the newest
// snapshot, the cursors, and catalogs through which older history is read where it lies.
type Copy struct {
	Folder *journal.Folder

	shelf shelf
	logs  [2]*wal.Writer
	// at is how far the logs go. head describes the last entry that was taken in, and base is the
	// manifest from which the folder was made.
	at   position
	head header
	base *manifest
	// size counts the bytes of the records that have been written.
	size int64
}

// siteAt returns a folder on the real disk that reaches the source's bucket.
func (s Source) siteAt(dir string) journal.Site {
	return journal.Site{FS: vfs.OS, Dir: dir, Keys: s.client.Keyring(), Connect: func(remote.Location) (remote.Bucket, error) { return s.client.Bucket(), nil }}
}

// Pull makes a copy to be read in an empty folder of the caller's own. With partial, the copy ends
// at a gap in the tail, where that is otherwise an error.
func Pull(ctx context.Context, from Source, dir string, partial bool, logger *slog.Logger) (*journal.Folder, error) {
	from.partial, from.noSnapshot = partial, partial // a snapshot would prove that a short copy has lost inputs
	c, err := pull(ctx, from, from.siteAt(dir), wal.WriterOptions{SegmentSize: copySegment, Logger: logger})
	if err != nil {
		return nil, err
	}
	c.Folder.Archived.AskBucket()
	return c.Folder, c.Close()
}

// pull makes a copy in an empty folder, which nobody else uses. It must be closed.
func pull(ctx context.Context, from Source, site journal.Site, opts wal.WriterOptions) (*Copy, error) {
	var (
		failed uint64
		err    error
	)
	for range races {
		c := &Copy{Folder: journal.At(site, from.Family), shelf: from.shelf()}
		v, errLook := c.shelf.look(ctx)
		switch {
		case errLook != nil:
			return nil, errLook
		case v.head == nil:
			return nil, fmt.Errorf("%w at %s: its tail has been deleted", journal.ErrNoJournal, c.shelf.url())
		case !v.manifest.whole():
			return nil, errNotWhole(c.shelf.url())
		case v.head.Slot != failed:
		case errors.Is(err, errSnapshot): // and it was no writer that took it away
			opts.Logger.Warn("doing without the bucket's snapshot, so a replay begins at the start of history", "error", err)
			from.noSnapshot = true
		default:
			return nil, err
		}
		if err = c.fill(ctx, v, opts, from); err == nil {
			return c, nil
		}
		c.Abandon()
		if failed = v.head.Slot; !segment.IsDamage(err) {
			break
		}
		if err := wipe(site); err != nil {
			return nil, err
		}
	}
	return nil, err
}

func (c *Copy) fill(ctx context.Context, v view, opts wal.WriterOptions, from Source) error {
	f, m := c.Folder, v.manifest
	c.base, c.at = m, m.TailFrom
	if err := f.Link.WriteLocation(remote.SavedLocation{Location: c.shelf.client.Location(), Adopted: true}); err != nil {
		return err
	}
	if err := c.writeLineage(m); err != nil {
		return err
	}
	if err := c.writeRecipients(m); err != nil {
		return err
	}
	if err := c.fetchStart(ctx, m); err != nil {
		return err
	}
	if m.Snapshot != nil && !from.noSnapshot {
		if err := c.download(ctx, snapshot.Name(m.SnapshotInput), m.Snapshot); segment.IsDamage(err) {
			return fmt.Errorf("%w: %w", errSnapshot, err)
		} else if err != nil {
			return err
		}
	}
	for log, l := range f.Logs() {
		tail, err := c.writeCatalog(ctx, l, m.Catalogs[log], m.TailFrom[log])
		if err != nil {
			return err
		}
		if c.logs[log], err = l.Folder.OpenWriter(tail, opts); err != nil {
			return err
		}
	}
	if err := c.fetchFirstSegment(ctx); err != nil {
		return err
	}
	entries := v.slots.entries().from(m.FirstSlot)
	if err := c.fetch(ctx, entries[:max(len(entries)-1, 0)]); err != nil {
		return err
	}
	if fits, err := c.append(v.head); err != nil {
		return err
	} else if !fits && from.partial {
		return c.Folder.Cursors.Mirror(c.head.cursors())
	} else if !fits {
		return &segment.DamageError{File: c.shelf.slotKey(c.head.Slot + 1), Seq: c.at[inputs].Next,
			Reason: "the tail has a gap after this place: a restore until an input before it gives the history so far"}
	}
	return c.settle()
}

// settle writes what the last entry has besides its records.
func (c *Copy) settle() error {
	writeNote(c.Folder, c.shelf.client.Location(), c.head)
	return c.Folder.Cursors.Mirror(c.head.cursors())
}

func (c *Copy) writeLineage(m *manifest) error {
	if m.Lineage == nil {
		return nil
	}
	return c.publish(journal.LineageFile, vfs.Bytes(m.Lineage))
}

func (c *Copy) publish(name string, write func(vfs.File) error) error {
	path := filepath.Join(c.Folder.Dir, name)
	if err := vfs.MakeDir(c.Folder.FS, filepath.Dir(path)); err != nil {
		return err
	}
	return vfs.Publish(c.Folder.FS, vfs.Draft{Path: path, Write: write})
}

func (c *Copy) download(ctx context.Context, name string, pages []page) error {
	return c.publish(name, func(file vfs.File) error {
		out := &vfs.Stream{File: file}
		for _, p := range pages {
			if err := c.shelf.readPage(ctx, p, out); err != nil {
				return err
			}
		}
		return nil
	})
}

// writeCatalog returns the end of the log that the catalog lists.
func (c *Copy) writeCatalog(ctx context.Context, l history.Local, pages []page, end place) (*wal.Tail, error) {
	tail := &wal.Tail{Next: l.Origin}
	if end.Next > l.Origin {
		tail = (&wal.Extent{End: segment.Position{Next: end.Next, CRC: end.CRC}, Sealed: true}).Tail()
	}
	if pages == nil {
		return tail, remote.Catalog{FS: c.Folder.FS, Dir: c.Folder.Dir, Identity: l.Identity}.Replace(nil)
	}
	return tail, c.download(ctx, remote.CatalogFile(l.Name), pages)
}

// fetchFirstSegment brings back the archive that has input 0, which a journal needs to start.
func (c *Copy) fetchFirstSegment(ctx context.Context) error {
	l := c.Folder.Inputs
	catalog, err := l.Source.OpenCatalog()
	if err != nil {
		return err
	}
	defer catalog.Close()
	e, i := catalog.Next(0)
	if i == catalog.Count() || c.base.Start.Input > 0 { // a start has the setup
		return catalog.Err()
	}
	return c.publish(l.File(history.Copy{First: e.First, Codec: e.Codec}), func(file vfs.File) error {
		return c.shelf.readChecked(ctx, e.Key(), e.Stored, hex.EncodeToString(e.Digest[:]), &vfs.Stream{File: file})
	})
}

// fetch takes in some entries, and passes over those that are gone, are damaged or do not fit. A later
// one that they were merged into makes up for them.
func (c *Copy) fetch(ctx context.Context, slots listing) error {
	for len(slots) > 0 {
		n, size := 1, slots[0].size
		for ; n < len(slots) && n < 8*parallel && size+slots[n].size <= fetchBytes; n++ {
			size += slots[n].size
		}
		entries := make([]*entry, n)
		err := each(n, func(i int) (err error) {
			entries[i], err = c.shelf.readEntry(ctx, slots[i])
			return ignoreDamage(err)
		})
		for _, e := range entries {
			if e != nil && err == nil && !c.base.disowns(e) {
				_, err = c.append(e)
			}
		}
		if err != nil {
			return err
		}
		slots = slots[n:]
	}
	return nil
}

// append writes those of an entry's records that the logs lack, unless that would leave a gap.
func (c *Copy) append(e *entry) (fits bool, _ error) {
	newInputs, inputsFit := e.since(inputs, c.at[inputs])
	newEvents, eventsFit := e.since(events, c.at[events])
	if !inputsFit || !eventsFit {
		return false, nil
	}
	for log, records := range [2][]byte{newInputs, newEvents} {
		if err := c.logs[log].Append(records); err != nil {
			return false, err
		}
		if len(records) > 0 {
			c.at[log], c.size = e.To[log], c.size+int64(len(records))
		}
	}
	c.head = e.header
	return true, nil
}

// Close makes the copy durable.
func (c *Copy) Close() error { return cmp.Or(c.logs[inputs].Close(), c.logs[events].Close()) }

// Abandon closes the files, and writes nothing more.
func (c *Copy) Abandon() {
	for _, log := range c.logs {
		if log != nil {
			log.Abandon()
		}
	}
}

// wipe removes what a pull has written to a folder that was empty before.
func wipe(site journal.Site) error {
	for _, dir := range []string{path.Dir(snapshot.Name(0)), path.Dir(cursor.File("any")), remote.Dir, segment.ArchiveDir, "."} {
		folder := filepath.Join(site.Dir, dir)
		names, err := vfs.ListIfExists(site.FS, folder)
		for _, name := range names {
			ours := dir != "." && dir != segment.ArchiveDir || strings.Contains(name, ".log") || strings.HasPrefix(name, journal.LineageFile) ||
				strings.HasPrefix(name, pruned.FileName) ||
				strings.HasPrefix(name, crypt.RecipientsFile)
			if ours && err == nil {
				err = site.FS.Remove(filepath.Join(folder, name))
			}
		}
		if err == nil && len(names) > 0 {
			err = site.FS.SyncDir(folder)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
