package replica

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strconv"
	"strings"
)

var errLost = errors.New("someone else has deleted a part of it")

// HasGarbage reports whether there are entries for [Writer.Complete] to delete.
func (w *Writer) HasGarbage(ctx context.Context) bool {
	found := false
	return w.do(ctx, func() error { found = len(w.garbage) > 0; return nil }) == nil && found
}

// A stock is what a writer has in the bucket at one moment.
type stock struct {
	claim     uint64
	head      header
	firstSlot uint64
	// pages has those that the head leads to, and those that a later entry is about to.
	pages    map[string]bool
	garbage  []uint64
	keepsAll bool
}

func (w *Writer) takeStock() stock {
	s := stock{claim: w.claim, head: w.head, firstSlot: w.manifest.FirstSlot, pages: map[string]bool{}, garbage: slices.Clone(w.garbage), keepsAll: w.keepsAll}
	pages := append(w.manifest.pages(), w.head.Manifest)
	if w.offer != nil {
		pages = append(append(pages, w.offer.page), w.offer.manifest.pages()...)
	}
	for _, p := range pages {
		s.pages[p.Name] = true
	}
	return s
}

// collect deletes the entries and the pages that the newest entry does not lead to. It leaves the
// claims, and the pages of any later writer, so it does no harm even if this one has been replaced.
// If what the newest entry does lead to is not all there, it begins a new tail instead.
func (w *Writer) collect(ctx context.Context) error {
	var s stock
	if err := w.do(ctx, func() error { s = w.takeStock(); return nil }); err != nil {
		return err
	}
	surplus, intact, err := w.audit(ctx, s)
	if w.audited = intact && err == nil; err != nil {
		return err
	}
	if !intact {
		return w.sendAgain(ctx)
	}
	if s.keepsAll {
		return nil
	}
	err = w.delete(ctx, surplus)
	denied := errors.Is(err, fs.ErrPermission) || errors.Is(err, errors.ErrUnsupported)
	if err != nil && !denied {
		return err
	}
	return w.do(ctx, func() error {
		if w.garbage = w.garbage[len(s.garbage):]; denied {
			w.keepsAll, w.garbage = true, nil
			w.settings.Logger.Warn("the bucket does not allow deletes, so old snapshots and pieces of the tail stay in it", "error", err)
		}
		return nil
	})
}

// audit compares the bucket's listings with a stock, and returns the keys that may go.
func (w *Writer) audit(ctx context.Context, s stock) (surplus []string, intact bool, _ error) {
	shelf, found := w.fence.shelf, map[string]bool{}
	err := shelf.client.Keys(ctx, shelf.pageKey(""), func(key string, _ int64) {
		name := strings.TrimPrefix(key, shelf.pageKey(""))
		writer, _, _ := strings.Cut(name, "-")
		if s.pages[name] {
			found[name] = true
		} else if n, err := strconv.ParseUint(writer, 10, 64); err == nil && n <= s.claim {
			surplus = append(surplus, key)
		}
	})
	if err != nil || len(found) < len(s.pages) {
		return nil, false, err
	}
	if s.keepsAll {
		return nil, true, nil // the tail's listing may be very long
	}
	slots, err := shelf.list(ctx)
	needed := map[uint64]bool{}
	for _, e := range slots.entries().from(s.firstSlot) {
		if e.number <= s.head.Slot {
			needed[e.number] = true
		}
	}
	for _, n := range s.garbage {
		delete(needed, n)
		surplus = append(surplus, shelf.slotKey(n))
	}
	return surplus, len(needed) >= s.head.Needs, err
}

// sendAgain begins a new tail. A writer that only seems to have lost objects, because another has
// replaced it, finds that out with the first entry.
func (w *Writer) sendAgain(ctx context.Context) error {
	err := w.do(ctx, func() error {
		if w.sending != nil || w.unwritten {
			return w.fence.client.Failure("check the tail", errLost) // the next run finds the same
		}
		return w.beginTail(ctx, w.claim)
	})
	if err == nil {
		_, err = w.publish(ctx)
	}
	if !Fatal(err) {
		w.settings.Logger.Error("someone else has deleted a part of the tail, so it is sent again: check the bucket's lifecycle rules", "bucket", w.fence.url())
	}
	return err
}

func (w *Writer) delete(ctx context.Context, keys []string) error {
	// The first goes alone, so that a policy which denies deletes costs one request.
	for _, keys := range [][]string{keys[:min(1, len(keys))], keys[min(1, len(keys)):]} {
		if err := each(len(keys), func(i int) error { return w.fence.client.Delete(ctx, keys[i]) }); err != nil {
			return err
		}
	}
	return nil
}
