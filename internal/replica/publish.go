package replica

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"reflect"
	"slices"
	"sort"
	"strconv"
	"strings"

	"github.com/daybook/daybook/internal/history"
)

// A catalog grows at its end, so with small pages only the last is sent again.
const (
	catalogPage  = 64 << 10
	snapshotPage = 16 << 20
)

// A Published says what [Writer.Publish] found.
type Published struct {
	// Changed says that there was something to send.
	Changed bool
	// Whole says that the bucket has the history before the tail. Until then it cannot be resumed.
	Whole bool
}

// Publish gives the bucket the newest snapshot and the list of archives, and then ships the tail.
// Entries go on being sent while it uploads.
func (w *Writer) Publish(ctx context.Context) (p Published, err error) {
	err = w.publishing.with(ctx, func() error {
		// This also leaves no earlier offer or entry in doubt.
		sent, err := w.Ship(ctx)
		if err != nil {
			return err
		}
		var (
			last  *manifest
			live  []liveEntry
			claim uint64
		)
		if err := w.do(ctx, func() error { last, live, claim = w.manifest, slices.Clone(w.live), w.claim; return nil }); err != nil {
			return err
		}
		m := *last
		if err := w.addCatalogs(ctx, claim, &m); err != nil {
			return err
		}
		needs, err := w.addSnapshot(ctx, claim, &m)
		if err != nil {
			return err
		}
		p = Published{Changed: sent, Whole: m.whole()}
		if reflect.DeepEqual(&m, last) {
			return nil
		}
		p.Changed = true
		if m.whole() && m.TailFrom != last.TailFrom {
			m.FirstSlot = max(m.FirstSlot, w.firstNeeded(ctx, live, m.TailFrom))
		}
		offer, err := w.writeManifest(ctx, claim, &m, needs)
		if err != nil {
			return err
		}
		if err := w.do(ctx, func() error { w.offer = offer; return nil }); err != nil {
			return err
		}
		_, err = w.Ship(ctx)
		return err
	})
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
	if !ok || catalog.Err() != nil {
		return catalog.Err()
	}
	// The entries before are checked too, or their damage would spread to the bucket.
	if err := l.CheckCatalog(true); err != nil {
		return err
	}
	m.TailFrom[log] = place{end.Next, end.CRC}
	m.Catalogs[log], err = w.writePages(ctx, claim, file, catalogPage, m.Catalogs[log])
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

// HasGarbage reports whether there are entries for [Writer.Collect] to delete.
func (w *Writer) HasGarbage(ctx context.Context) bool {
	found := false
	return w.do(ctx, func() error { found = len(w.garbage) > 0; return nil }) == nil && found
}

// Collect deletes the entries and the pages that the newest entry does not lead to. It leaves the
// claims, and the pages of any later writer, so it does no harm even if this one has been replaced.
func (w *Writer) Collect(ctx context.Context) error {
	return w.publishing.with(ctx, func() error {
		var (
			garbage []uint64
			claim   uint64
			keep    = map[string]bool{}
		)
		err := w.do(ctx, func() error {
			if w.claim == 0 || w.keepsAll {
				return nil
			}
			garbage, claim, keep[w.head.Manifest.Name] = slices.Clone(w.garbage), w.claim, true
			pages := w.manifest.pages()
			if w.offer != nil {
				pages = append(append(pages, w.offer.page), w.offer.manifest.pages()...)
			}
			if w.sending != nil {
				pages = append(append(pages, w.sending.Manifest), w.sending.manifest.pages()...)
			}
			for _, p := range pages {
				keep[p.Name] = true
			}
			return nil
		})
		if err != nil || claim == 0 {
			return err
		}
		err = w.delete(ctx, garbage, claim, keep)
		denied := errors.Is(err, fs.ErrPermission) || errors.Is(err, errors.ErrUnsupported)
		if err != nil && !denied {
			return err
		}
		return w.do(ctx, func() error {
			if w.garbage = w.garbage[len(garbage):]; denied {
				w.keepsAll, w.garbage = true, nil
				w.settings.Logger.Warn("the bucket does not allow deletes, so old snapshots and pieces of the tail stay in it", "error", err)
			}
			return nil
		})
	})
}

func (w *Writer) delete(ctx context.Context, slots []uint64, claim uint64, keep map[string]bool) error {
	s := w.fence.shelf
	var keys []string
	err := s.client.Keys(ctx, s.pageKey(""), func(key string, _ int64) {
		name := strings.TrimPrefix(key, s.pageKey(""))
		writer, _, _ := strings.Cut(name, "-")
		if n, err := strconv.ParseUint(writer, 10, 64); err == nil && n <= claim && !keep[name] {
			keys = append(keys, key)
		}
	})
	if err != nil {
		return err
	}
	for _, n := range slots {
		keys = append(keys, s.slotKey(n))
	}
	// A policy that denies deletes then costs one request.
	for _, keys := range [][]string{keys[:min(1, len(keys))], keys[min(1, len(keys)):]} {
		if err := each(len(keys), func(i int) error { return s.client.Delete(ctx, keys[i]) }); err != nil {
			return err
		}
	}
	return nil
}

// Complete is Publish and Collect.
func (w *Writer) Complete(ctx context.Context) (Published, error) {
	p, err := w.Publish(ctx)
	if err == nil && (p.Changed || w.HasGarbage(ctx)) {
		p.Changed, err = true, w.Collect(ctx)
	}
	return p, err
}
