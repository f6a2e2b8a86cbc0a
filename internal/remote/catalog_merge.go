package remote

import (
	"bytes"
	"errors"

	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/vfs"
)

// fewEntries is how many entries are cheaper to append, with an fsync each, than to write in a new file.
const fewEntries = 8

// ParseCatalog returns a reader of a catalog's bytes.
func ParseCatalog(log segment.Identity, file []byte) (*CatalogReader, error) {
	return readCatalog(log, memoryFile{bytes.NewReader(file)})
}

// Find returns the sound entry of the segment that begins at first.
func (c *CatalogReader) Find(first uint64) (_ Entry, found bool) {
	e, i := c.Next(c.Search(first))
	return e, i < c.count && e.First == first
}

// Merge is [Catalog.Record] for any number of entries, which are in order of seq. It makes a new
// file if there is none, or if the old one is seen to be damaged.
func (l Catalog) Merge(more []Entry) error {
	c, err := l.Open()
	if err != nil {
		return err
	}
	defer c.Close()
	last, _ := c.Next(max(c.count-1, 0))
	if c.file != nil && c.damage == nil && len(more) <= fewEntries && (len(more) == 0 || more[0].First >= last.End.Next) {
		for _, e := range more {
			if err := l.Record(e); err != nil {
				return err
			}
		}
		return nil
	}
	entries := func(yield func(Entry) bool) {
		for e := range c.From(0) {
			for ; len(more) > 0 && more[0].First < e.First; more = more[1:] {
				yield(more[0])
			}
			if len(more) == 0 || more[0].First != e.First {
				yield(e)
			}
		}
		for _, e := range more {
			yield(e)
		}
	}
	return publishRemote(l.FS, vfs.Draft{Path: l.path(), Write: func(f vfs.File) error {
		return errors.Join(encodeCatalog(l.Identity, &vfs.Stream{File: f}, entries), c.err)
	}})
}
