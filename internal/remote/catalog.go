package remote

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/vfs"
)

// A Catalog is the local file that lists the objects of one log. Only the holder of the
// writer's lock may change it.
type Catalog struct {
	FS  vfs.FS
	Dir string
	segment.Identity
}

// CatalogFile returns the path of a log's catalog from the journal's folder, with slashes.
func CatalogFile(log string) string { return Dir + "/" + log + ".catalog" }

func (l Catalog) path() string { return filepath.Join(l.Dir, CatalogFile(l.Name)) }

// Open returns a reader of the catalog, which is empty if the file does not exist.
func (l Catalog) Open() (*CatalogReader, error) {
	f, err := l.FS.Open(l.path())
	if errors.Is(err, fs.ErrNotExist) {
		return &CatalogReader{id: l.Identity}, nil
	}
	if err != nil {
		return nil, err
	}
	return readCatalog(l.Identity, f)
}

// Replace writes a new catalog with these entries, and keeps the old file aside.
func (l Catalog) Replace(entries []Entry) error {
	return publishRemote(l.FS, vfs.Draft{
		Path:  l.path(),
		Write: func(f vfs.File) error { return encodeCatalog(l.Identity, &vfs.Stream{File: f}, slices.Values(entries)) },
		Check: func(vfs.File) error { return vfs.CopyAsideIfExists(l.FS, l.path()) },
	})
}

// Record makes an entry durable. The caller holds the writer's lock, and has called
// [Catalog.Secure] since the last failure.
func (l Catalog) Record(e Entry) error {
	c, err := l.Open()
	if err != nil {
		return err
	}
	defer c.Close()
	if c.damage != nil {
		return c.damage
	}
	if last, i := c.Next(max(c.count-1, 0)); c.count > 0 && (i == c.count || last.First >= e.First) {
		return l.revise(c, e.First, e)
	}
	f, err := l.FS.OpenWrite(l.path())
	if err != nil {
		return err
	}
	defer f.Close()
	if _, err := f.WriteAt(e.slot(c.edition, c.count), slotOffset(c.count)); err != nil {
		return err
	}
	return f.Sync()
}

// Secure makes the catalog durable as it now reads. Its last writer may have died before an fsync,
// or had one fail, so the last entry is written again.
func (l Catalog) Secure() error {
	if err := vfs.RemoveTemps(l.FS, filepath.Dir(l.path()), ""); err != nil {
		return err
	}
	c, err := l.Open()
	if err != nil {
		return err
	}
	defer c.Close()
	if c.count > 0 {
		f, err := l.FS.OpenWrite(l.path())
		if err != nil {
			return err
		}
		defer f.Close()
		if _, err := f.WriteAt(c.slot(c.count-1), slotOffset(c.count-1)); err != nil || c.err != nil {
			return errors.Join(err, c.err)
		}
		if err := f.Sync(); err != nil {
			return err
		}
	}
	return l.FS.SyncDir(filepath.Dir(l.path()))
}

// Forget takes a segment's object out of the catalog, and leaves it in the bucket.
func (l Catalog) Forget(first uint64) error {
	c, err := l.Open()
	if err != nil {
		return err
	}
	defer c.Close()
	return l.revise(c, first)
}

// DropBefore takes the objects before a seq out of the catalog, and leaves them in the bucket. It leaves a
// damaged catalog as it is, since a new one would hide that entries are lost.
func (l Catalog) DropBefore(seq uint64) error {
	c, err := l.Open()
	if err != nil {
		return err
	}
	defer c.Close()
	if c.BeginAt(seq); c.begin == 0 {
		return c.err
	}
	for range c.From(0) { // reading them shows any damage
	}
	if c.damage != nil {
		return c.damage
	}
	return vfs.Publish(l.FS, vfs.Draft{Path: l.path(), Write: func(f vfs.File) error {
		return errors.Join(encodeCatalog(l.Identity, &vfs.Stream{File: f}, c.From(0)), c.err)
	}})
}

// revise replaces the catalog with one in which the segment at first has the given
// entries: one, or none.
func (l Catalog) revise(c *CatalogReader, first uint64, with ...Entry) error {
	entries := func(yield func(Entry) bool) {
		for e := range c.From(0) {
			if e.First >= first && len(with) > 0 {
				yield(with[0])
				with = nil
			}
			if e.First != first {
				yield(e)
			}
		}
		if len(with) > 0 {
			yield(with[0])
		}
	}
	return vfs.Publish(l.FS, vfs.Draft{Path: l.path(), Write: func(f vfs.File) error {
		return errors.Join(encodeCatalog(l.Identity, &vfs.Stream{File: f}, entries), c.err)
	}})
}
