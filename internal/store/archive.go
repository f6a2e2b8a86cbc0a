package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"

	"github.com/daybook/daybook/internal/codec"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/vfs"
)

// An Archiver moves a log's finished segments into its archive. Only the holder
// of the writer's lock may run one.
type Archiver struct {
	Log   *Log
	Codec *codec.Codec
	// Rewrite also converts the archives that are in another codec or were written
	// without an index.
	Rewrite bool
	Logger  *slog.Logger
}

// Plan deletes what an interrupted run left unfinished, and returns the finished
// segments whose last seq is at most safePoint and that have work to be done.
func (a *Archiver) Plan(safePoint uint64) ([]Segment, error) {
	l := a.Log
	list, whole, err := a.list()
	if err != nil {
		return nil, err
	}
	tidy := true
	var plan []Segment
	for i := 0; i+1 < len(list); i++ {
		s, successor := list[i], list[i+1]
		live := s.Copies[0].Place() == Live
		if live && successor.First-1 > safePoint {
			continue
		}
		if live && i+2 == len(list) {
			switch stage, err := l.stage(successor); {
			case err != nil:
				return nil, err
			case stage != begun:
				continue
			}
		}
		if live || len(s.Copies) > 1 || a.Rewrite && !a.current(s.Copies[0]) {
			plan, tidy = append(plan, s), tidy && live
		}
	}
	for i := 0; !whole && i < len(plan); i++ {
		plan[i].Copies = l.probeAll(plan[i].First)
	}
	a.setTidy(tidy)
	return slices.DeleteFunc(plan, func(s Segment) bool { return len(s.Copies) == 0 }), nil
}

// list returns the whole log, or only its live segments if the archives, which may be tens
// of thousands, are known to need no work.
func (a *Archiver) list() (_ []Segment, whole bool, _ error) {
	l := a.Log
	if l.Cache != nil && l.Cache.archiveTidy.Load() && !a.Rewrite {
		// Otherwise the listing below tells whether the archives' disk is away.
		if _, err := l.FS.Free(l.archiveDir()); err == nil {
			live, err := l.listLive()
			return live, false, err
		}
	}
	if err := vfs.RemoveTemps(l.FS, l.archiveDir(), l.Name+"-"); err != nil {
		return nil, true, err
	}
	list, err := l.list()
	return list, true, err
}

func (a *Archiver) setTidy(tidy bool) {
	if a.Log.Cache != nil {
		a.Log.Cache.archiveTidy.Store(tidy)
	}
}

// current reports whether c is an archive that a rewrite would not improve.
func (a *Archiver) current(c Copy) bool {
	if c.Codec != a.Codec {
		return false
	}
	r, err := a.Log.open(c)
	if err != nil {
		return false
	}
	defer r.close()
	_, indexed := r.archive.End()
	return indexed
}

// Archive leaves one verified, durable archive as the only copy of a segment from
// [Archiver.Plan]. However it ends, no copy goes before that archive stands. It
// notices within one block that ctx is done.
func (a *Archiver) Archive(ctx context.Context, s Segment) (err error) {
	defer func() {
		if err != nil {
			a.setTidy(false)
		}
	}()
	l := a.Log
	target := Copy{First: s.First, Codec: a.Codec}
	others := slices.DeleteFunc(slices.Clone(s.Copies), func(c Copy) bool { return c == target })
	original := target
	if len(others) > 0 {
		original = others[0]
	}
	if err := vfs.MakeDir(l.FS, l.archiveDir()); err != nil {
		return err
	}

	// An archive that is there already is believed no more than a new one.
	stands := false
	if original != target && len(others) < len(s.Copies) {
		var err error
		if stands, err = a.keepIfEquivalent(ctx, original, target); err != nil {
			return err
		}
	}
	if stands {
		if err := l.syncCopy(target); err != nil {
			return err
		}
	} else if err := l.writeArchive(ctx, original, target); err != nil {
		return err
	}

	// The original goes last, since the others are compared with it.
	for _, c := range slices.Backward(others) {
		if c != original {
			switch kept, err := a.keepIfEquivalent(ctx, original, c); {
			case err != nil:
				return err
			case !kept:
				continue
			}
		}
		if err := l.remove(ctx, c); err != nil {
			return err
		}
		if err := l.FS.SyncDir(filepath.Dir(l.path(c))); err != nil {
			return err
		}
	}
	return nil
}

// remove deletes a copy, in a way that does not hold up this process's writer.
func (l *Log) remove(ctx context.Context, c Copy) error {
	if l.Horizon == nil {
		return l.FS.Remove(l.path(c))
	}
	return vfs.RemoveSlowly(ctx, l.FS, l.path(c))
}

// keepIfEquivalent sets other aside unless it holds the same records as original.
// If original is damaged, it leaves both.
func (a *Archiver) keepIfEquivalent(ctx context.Context, original, other Copy) (bool, error) {
	l := a.Log
	switch same, err := l.equivalent(ctx, original, other); {
	case same:
		return true, nil
	case err != nil && !IsDamage(err):
		return false, err
	}
	if err := l.eachBatch(ctx, original, func(*segment.Batch) error { return nil }); err != nil {
		return false, err
	}
	aside, err := vfs.SetAside(l.FS, l.path(other))
	if err == nil {
		a.Logger.Warn("set aside an archive that does not match its segment", "file", l.File(other), "kept_in", aside)
	}
	return false, err
}

func (l *Log) syncCopy(c Copy) error {
	f, err := l.FS.Open(l.path(c))
	if err != nil {
		return err
	}
	defer f.Close()
	if err := f.Sync(); err != nil {
		return err
	}
	return l.FS.SyncDir(filepath.Dir(l.path(c)))
}

// writeArchive compresses original, checking its checksums on the way, and gives
// the result its name only after reading it back.
func (l *Log) writeArchive(ctx context.Context, original, target Copy) error {
	return vfs.Publish(l.FS, vfs.Draft{
		Path: l.path(target),
		Write: func(f vfs.File) error {
			r, err := l.open(original)
			if err != nil {
				return err
			}
			defer r.close()
			w := target.Codec.NewWriter(&vfs.Stream{File: f}, r.header)
			w.Busy = l.appending()
			return r.each(ctx, w.Add)
		},
		Check: func(f vfs.File) error {
			if err := l.compareBytes(ctx, original, target.Codec, f); err != nil {
				return fmt.Errorf("read back the new %s: %w", l.File(target), err)
			}
			return ctx.Err()
		},
	})
}

// appending watches the log's writer, if this process has one.
func (l *Log) appending() codec.Busy {
	if l.Horizon == nil {
		return nil
	}
	var seen uint64
	return func() bool {
		before := seen
		seen = l.Horizon.Next()
		return seen != before
	}
}

var errReadBack = errors.New("it does not give the original's bytes")

// compareBytes checks that archive decodes, by its index, to exactly original.
func (l *Log) compareBytes(ctx context.Context, original Copy, c *codec.Codec, archive vfs.File) error {
	want, err := l.open(original)
	if err != nil {
		return err
	}
	defer want.close()
	size, err := archive.Size()
	if err != nil {
		return err
	}
	got, err := c.Open(archive, size)
	if err != nil {
		return err
	}
	defer got.Close()
	got.YieldTo(l.appending())
	if _, indexed := got.End(); !indexed || got.Header() != want.header {
		return errReadBack
	}

	for offset := int64(0); ctx.Err() == nil; {
		a, errA := want.source.Window(offset, 1)
		b, errB := got.Window(offset, 1)
		if err := errors.Join(errA, errB); err != nil {
			return err
		}
		n := min(len(a), len(b))
		if !bytes.Equal(a[:n], b[:n]) || n == 0 && len(a) != len(b) {
			return errReadBack
		}
		if n == 0 {
			return nil
		}
		offset += int64(n)
	}
	return ctx.Err()
}
