package wal

import (
	"fmt"
	"io"

	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/vfs"
)

// Secure makes every record before t.Next durable, and changes no byte. The caller must hold the
// writer's lock.
//
// An fsync alone is not enough. After an earlier fsync has failed, the kernel may keep pages that
// read correctly but will never reach the disk. So whatever no durable mark covers is first written
// again.
func (l Files) Secure(t *Tail) error {
	// The last segment's writer may have died before it synced the folder.
	if err := l.FS.SyncDir(l.Dir); err != nil {
		return err
	}
	if t.Last == nil || t.Last.Sealed {
		return nil
	}
	return l.change(t.Last.Header.First, func(f vfs.File) error {
		last := t.Last
		if err := CopyRange(io.NewOffsetWriter(f, last.unproven.Offset), f, last.unproven.Offset, last.End.Offset); err != nil {
			return err
		}
		if err := f.Sync(); err != nil {
			return err
		}
		// Such pages may have left the page cache since the tail was read. What was just
		// rewritten is then the disk's older content, so the batches are checked once more.
		source := NewReader(f)
		defer source.Release()
		for s := segment.NewScanner(source, last.Header, last.unproven); last.unproven.Offset < last.End.Offset; last.unproven = s.Position() {
			if _, err := s.Next(0); err != nil {
				return fmt.Errorf("read back the end of %s, which an earlier failed sync may have lost: open it again: %w", l.FileName(last.Header.First), err)
			}
		}
		return nil
	})
}

// OpenWriter undoes what a crash left half done, and returns a writer that
// appends at t.Next. The caller must hold the writer's lock.
//
// It goes on even if t.Lost is set, which is right only for a log whose records
// can be regenerated.
func (l Files) OpenWriter(t *Tail, opts WriterOptions) (*Writer, error) {
	if err := l.Secure(t); err != nil {
		return nil, err
	}
	if err := vfs.RemoveTemps(l.FS, l.Dir, l.Name+"-"); err != nil {
		return nil, err
	}
	if err := l.removeUnborn(t); err != nil {
		return nil, err
	}
	if e := t.Ending; e != nil {
		if err := l.change(e.Header.First, func(f vfs.File) error { return seal(f, e.Header, e.End) }); err != nil {
			return nil, err
		}
	}
	if t.Torn > 0 {
		aside, err := l.keepTorn(t)
		if err != nil {
			return nil, fmt.Errorf("keep the torn end of %s: %w", l.FileName(t.Last.Header.First), err)
		}
		opts.Logger.Warn("cut off a torn tail, which an interrupted write leaves",
			"file", l.FileName(t.Last.Header.First), "offset", t.Last.End.Offset, "seq", t.Next, "bytes", t.Torn, "kept_in", aside)
	}

	w := newWriter(l, opts, t.Next)
	var err error
	switch {
	case t.Last == nil:
		err = w.begin(l.Header(l.Origin, 0))
	case t.Last.Sealed:
		next := l.Header(t.Next, t.Last.End.CRC)
		next.Branch = t.Last.Header.Branch
		err = w.begin(next)
	default:
		err = w.resume(t.Last.Header, t.Last.End)
		w.marked = t.Last.marked
	}
	if err != nil {
		if w.file != nil {
			w.file.Close()
		}
		return nil, err
	}
	w.appending.lock()
	defer w.appending.unlock()
	w.watchForIdle() // the last writer may have been killed before it wrote its mark
	return w, nil
}

// removeUnborn deletes a live file that lies beyond the tail's last segment. The tail leaves
// out only a file whose stage is [Unborn].
func (l Files) removeUnborn(t *Tail) error {
	names, err := l.FS.List(l.Dir)
	if err != nil {
		return err
	}
	newest, found := uint64(0), false
	for _, name := range names {
		if first, ok := segment.ParseSeq(name, l.Name+"-", ".log"); ok {
			newest, found = max(newest, first), true
		}
	}
	if !found || t.Last != nil && newest <= t.Last.Header.First {
		return nil
	}
	if err := l.FS.Remove(l.path(newest)); err != nil {
		return err
	}
	return l.FS.SyncDir(l.Dir)
}

// keepTorn copies the torn bytes to a side file.
func (l Files) keepTorn(t *Tail) (string, error) {
	end := t.Last.End.Offset
	path := l.path(t.Last.Header.First)
	aside, err := vfs.UnusedName(l.FS, path, "torn")
	if err != nil {
		return "", err
	}
	from, err := l.FS.Open(path)
	if err != nil {
		return "", err
	}
	defer from.Close()
	return aside, vfs.Publish(l.FS, vfs.Draft{Path: aside, Write: func(f vfs.File) error {
		return CopyRange(&vfs.Stream{File: f}, from, end, end+t.Torn)
	}})
}

func (l Files) change(first uint64, do func(vfs.File) error) error {
	f, err := l.FS.OpenWrite(l.path(first))
	if err != nil {
		return err
	}
	defer f.Close()
	return do(f)
}
