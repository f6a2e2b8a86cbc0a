package replica

import (
	"bytes"
	"context"

	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/remote"
)

// Inherit hands the catalogs in the bucket's manifest to take, which must add their entries to the
// folder's own. A member may know of fewer archives than the leader before it. Inherit follows a
// claim, and does nothing once it has succeeded, or if the manifest has no catalogs that can be read.
func (w *Writer) Inherit(ctx context.Context, take func([]*remote.CatalogReader) error) error {
	if w.inherited.Load() {
		return nil
	}
	var m *manifest
	if err := w.do(ctx, func() error { m = w.manifest; return nil }); err != nil {
		return err
	}
	if !m.whole() || m.TailFrom == m.floor() {
		return nil
	}
	var catalogs []*remote.CatalogReader
	for log, l := range w.folder.Logs() {
		c, err := w.readCatalog(ctx, l, m.Catalogs[log])
		if err != nil {
			return ignoreDamage(err) // the audit finds a page that is lost
		}
		defer c.Close()
		catalogs = append(catalogs, c)
	}
	err := take(catalogs)
	w.inherited.Store(err == nil)
	return err
}

func (w *Writer) readCatalog(ctx context.Context, l history.Local, pages []page) (*remote.CatalogReader, error) {
	if pages == nil {
		return remote.NoBucket{}.OpenCatalog()
	}
	var file bytes.Buffer
	for _, p := range pages {
		if err := w.fence.readPage(ctx, p, &file); err != nil {
			return nil, err
		}
	}
	return remote.ParseCatalog(l.Identity, file.Bytes())
}

// mayReplace reports whether a folder's catalog, which reaches the seq end, lists all that the one in a
// manifest must. A member's may have gaps, for history that it has yet to fetch or to hear of.
func (w *Writer) mayReplace(old []page, l history.Local, catalog *remote.CatalogReader, end uint64) bool {
	if !w.settings.Member || old != nil && w.inherited.Load() {
		return true
	}
	floor, err := l.Segments.Floor()
	_, unbroken, ok := catalog.Through(floor.Next)
	return err == nil && ok && unbroken.Next >= end
}
