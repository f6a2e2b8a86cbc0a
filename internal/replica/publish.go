package replica

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"path/filepath"
	"reflect"
	"slices"
	"sort"

	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/segment"
)

// A catalog grows at its end, so with small pages only the last is sent again.
const (
	catalogPage  = 64 << 10
	snapshotPage = 16 << 20
)

// A Published says what [Writer.Complete] found.
type Published struct {
	// Changed says that there was something to send.
	Changed bool
	// Whole says that the bucket has the history before the tail. Until then it cannot be resumed.
	Whole bool
	// Moving says that the folder still remembers another location.
	Moving bool
}

// Complete gives the bucket the newest snapshot and the list of archives, ships the tail, and deletes
// what those replace. Entries go on being sent meanwhile.
func (w *Writer) Complete(ctx context.Context) (p Published, err error) {
	err = w.publishing.with(ctx, func() (err error) {
		if p, err = w.publish(ctx); err != nil || w.audited && !p.Changed && !w.HasGarbage(ctx) {
			return err
		}
		return w.collect(ctx)
	})
	return p, err
}

func (w *Writer) publish(ctx context.Context) (p Published, _ error) {
	// This also leaves no earlier offer or entry in doubt.
	sent, err := w.Ship(ctx)
	if err != nil {
		return p, err
	}
	var (
		last  *manifest
		live  []liveEntry
		claim uint64
	)
	if err := w.do(ctx, func() error { last, live, claim = w.manifest, slices.Clone(w.live), w.claim; return nil }); err != nil {
		return p, err
	}
	m := *last
	if err := w.addStart(ctx, &m, false); err != nil {
		return p, err
	}
	if err := w.addCatalogs(ctx, claim, &m); err != nil {
		return p, err
	}
	if err := w.addRecipients(&m); err != nil {
		return p, err
	}
	needs, err := w.addSnapshot(ctx, claim, &m)
	if err != nil {
		return p, err
	}
	saved, _ := w.folder.Link.ReadLocation() // addCatalogs has met any error
	p = Published{Changed: sent, Whole: m.whole(), Moving: saved.Location != w.settings.Location}
	if reflect.DeepEqual(&m, last) {
		return p, nil
	}
	p.Changed = true
	if m.whole() && m.TailFrom != last.TailFrom {
		m.FirstSlot = max(m.FirstSlot, w.firstNeeded(ctx, live, m.TailFrom))
	}
	offer, err := w.writeManifest(ctx, claim, &m, needs)
	if err != nil {
		return p, err
	}
	if err := w.do(ctx, func() error { w.offer = offer; return nil }); err != nil {
		return p, err
	}
	_, err = w.Ship(ctx)
	return p, err
}

// addCatalogs keeps the manifest's own catalog of a log unless the folder's reaches as far.
func (w *Writer) addCatalogs(ctx context.Context, claim uint64, m *manifest) error {
	saved, err := w.folder.Link.ReadLocation()
	if err != nil || !saved.Adopted || saved.Location != w.settings.Location {
		return ignoreDamage(err) // the folder's catalogs are not of this bucket yet
	}
	for log, l := range w.folder.Logs() {
		if err := w.addCatalog(ctx, claim, m, log, l); err != nil {
			return err
		}
	}
	return nil
}

func (w *Writer) addCatalog(ctx context.Context, claim uint64, m *manifest, log int, l history.Local) error {
	catalog, err := l.Source.OpenCatalog()
	if err != nil {
		return err
	}
	defer catalog.Close()
	file, end, ok := catalog.Through(m.TailFrom[log].Next)
	if !ok || !w.mayReplace(m.Catalogs[log], l, catalog, end.Next) || catalog.Err() != nil {
		return catalog.Err()
	}
	// The entries before are checked too, or their damage would spread to the bucket.
	if err := l.CheckCatalog(true); err != nil {
		return err
	}
	if m.Catalogs[log] == nil {
		if err := w.checkHeld(ctx, catalog); err != nil {
			return err
		}
	}
	m.TailFrom[log] = place{end.Next, end.CRC}
	m.Catalogs[log], err = w.writePages(ctx, claim, file, catalogPage, m.Catalogs[log])
	return err
}

// checkHeld keeps a new tail from vouching for the archives of a bucket that has been emptied.
func (w *Writer) checkHeld(ctx context.Context, catalog *remote.CatalogReader) error {
	first, _ := catalog.Next(0)
	held, err := w.fence.client.Exists(ctx, first.Object)
	if err == nil && !held {
		return &segment.DamageError{File: first.Key(), Seq: first.First, Reason: "the bucket has lost this archive, and maybe all: stop the writer, and run repair"}
	}
	return err
}

// addSnapshot follows addCatalogs, and returns how far the tail must go for the manifest to be of use.
func (w *Writer) addSnapshot(ctx context.Context, claim uint64, m *manifest) (needs position, _ error) {
	set, err := w.folder.RecentSnapshots().Load(ctx)
	if err != nil {
		return needs, err
	}
	defer set.Close()
	needs = w.end()
	if len(set.Sound) == 0 {
		return needs, nil
	}
	s := set.Sound[len(set.Sound)-1]
	if s.Input < m.SnapshotInput || s.Input == m.SnapshotInput && s.Time.Equal(m.SnapshotTime) {
		return needs, nil
	}
	file, err := w.folder.FS.Open(filepath.Join(w.folder.Dir, s.Name))
	if err != nil {
		return needs, err
	}
	defer file.Close()
	m.SnapshotInput, m.SnapshotTime = s.Input, s.Time
	needs[inputs].Next, needs[events].Next = max(needs[inputs].Next, s.Input+1), max(needs[events].Next, s.Event+1)
	m.Snapshot, err = w.writePages(ctx, claim, io.NewSectionReader(file, 0, s.Size()), snapshotPage, m.Snapshot)
	return needs, err
}

// writePages sends those pieces of a file that are not among the pages of its last version.
func (w *Writer) writePages(ctx context.Context, claim uint64, file *io.SectionReader, pageSize int64, old []page) (pages []page, _ error) {
	for offset := int64(0); offset < file.Size(); offset += pageSize {
		size := min(pageSize, file.Size()-offset)
		digest, err := digestOf(io.NewSectionReader(file, offset, size))
		if err != nil {
			return nil, err
		}
		if i := len(pages); i < len(old) && old[i].digest() == digest {
			pages = append(pages, old[i])
			continue
		}
		p := page{Name: fmt.Sprintf("%d-%d-%s", claim, w.serial.Add(1), digest), Size: size}
		if err := w.fence.writePage(ctx, p, io.NewSectionReader(file, offset, size)); err != nil {
			return nil, err
		}
		pages = append(pages, p)
	}
	return pages, nil
}

func (w *Writer) writeManifest(ctx context.Context, claim uint64, m *manifest, needs position) (*offer, error) {
	text, err := json.Marshal(m)
	if err != nil {
		return nil, err
	}
	size := int64(len(text))
	pages, err := w.writePages(ctx, claim, io.NewSectionReader(bytes.NewReader(text), 0, size), size, nil)
	if err != nil {
		return nil, err
	}
	return &offer{page: pages[0], manifest: m, needs: needs}, nil
}

// firstNeeded returns the slot after the last entry that ends at or before a position, or 0. An
// entry that cannot be read counts as needed.
func (w *Writer) firstNeeded(ctx context.Context, live []liveEntry, from position) uint64 {
	i := sort.Search(len(live), func(i int) bool {
		if live[i].sent != nil {
			return !from.reaches(live[i].sent.to)
		}
		e, err := w.fence.readEntry(ctx, live[i].slot)
		return err != nil || !from.reaches(e.To)
	})
	if i == 0 {
		return 0
	}
	return live[i-1].number + 1
}
