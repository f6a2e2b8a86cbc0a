package store

import (
	"fmt"
	"io"

	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/vfs"
)

// Secure makes every record before Next durable, and changes no byte.
//
// A sync alone would not do. After a failed sync, pages can read well and never
// reach the disk, so whatever no durable mark covers is written again first. The
// caller must hold the writer's lock.
func (t *Tail) Secure() error {
	l := t.log
	// The last segment's maker may have died before it synced the folder.
	if err := l.FS.SyncDir(l.Dir); err != nil {
		return err
	}
	if t.last == nil || t.last.sealed {
		return nil
	}
	return l.change(t.last.copy, func(f vfs.File) error {
		last := t.last
		if err := copyRange(io.NewOffsetWriter(f, last.unproven.Offset), f, last.unproven.Offset, last.end.Offset); err != nil {
			return err
		}
		if err := f.Sync(); err != nil {
			return err
		}
		// Such pages may have left the cache since Tail read them, and then what was
		// written again is what the disk had instead.
		source := &liveSource{file: f}
		defer source.release()
		for s := segment.NewScanner(source, last.header, last.unproven); last.unproven.Offset < last.end.Offset; last.unproven = s.Position() {
			if _, err := s.Next(0); err != nil {
				return fmt.Errorf("read back the end of %s, which an earlier failed sync may have lost: open it again: %w", l.File(last.copy), err)
			}
		}
		return nil
	})
}

// OpenWriter undoes what a crash left half done, and returns a writer that
// appends at Next. The caller must hold the writer's lock.
//
// It goes on even if t.Lost is set, which is right only for a log whose records
// can be made again.
func (t *Tail) OpenWriter(opts WriterOptions) (*Writer, error) {
	l := t.log
	if err := t.Secure(); err != nil {
		return nil, err
	}
	if err := vfs.RemoveTemps(l.FS, l.Dir, l.Name+"-"); err != nil {
		return nil, err
	}
	if err := t.removeUnborn(); err != nil {
		return nil, err
	}
	if e := t.ending; e != nil && e.copy.Place() == Live {
		if err := l.change(e.copy, func(f vfs.File) error { return seal(f, e.header, e.end) }); err != nil {
			return nil, err
		}
	}
	if t.Torn > 0 {
		aside, err := t.keepTorn()
		if err != nil {
			return nil, fmt.Errorf("keep the torn end of %s: %w", l.File(t.last.copy), err)
		}
		opts.Logger.Warn("cut off a torn tail, which an interrupted write leaves",
			"file", l.File(t.last.copy), "offset", t.last.end.Offset, "seq", t.Next, "bytes", t.Torn, "kept_in", aside)
	}

	w := newWriter(l, opts, t.Next)
	var err error
	switch {
	case t.last == nil:
		err = w.begin(l.header(l.Origin, 0))
	case t.last.sealed:
		err = w.begin(l.header(t.Next, t.last.end.CRC))
	default:
		err = w.resume(t.last.header, t.last.end)
		w.marked = t.last.marked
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

// removeUnborn deletes the file that listBorn left out, if there is one.
func (t *Tail) removeUnborn() error {
	l := t.log
	list, err := l.List()
	if err != nil || len(list) == 0 {
		return err
	}
	last := list[len(list)-1]
	if t.last != nil && last.First == t.last.header.First {
		return nil
	}
	if err := l.FS.Remove(l.path(last.Copies[0])); err != nil {
		return err
	}
	return l.FS.SyncDir(l.Dir)
}

// keepTorn copies the torn bytes to a side file.
func (t *Tail) keepTorn() (string, error) {
	l, end := t.log, t.last.end.Offset
	path := l.path(t.last.copy)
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
		return copyRange(&vfs.Stream{File: f}, from, end, end+t.Torn)
	}})
}

func (l *Log) change(c Copy, do func(vfs.File) error) error {
	f, err := l.FS.OpenWrite(l.path(c))
	if err != nil {
		return err
	}
	defer f.Close()
	return do(f)
}

func copyRange(to io.Writer, from io.ReaderAt, start, end int64) error {
	buf := readBuffers.Get().(*[maxRead]byte)
	defer readBuffers.Put(buf)
	_, err := io.CopyBuffer(to, io.NewSectionReader(from, start, end-start), buf[:])
	return err
}

// Create makes a log that holds one record, whole or not at all.
func (l *Log) Create(record []byte) error {
	h := l.header(l.Origin, 0)
	at := h.Start()
	b := h.Framer().Append(h.Append(nil), &at, segment.Records, l.Origin, 1, record)
	b = h.Framer().Append(b, &at, segment.Mark, at.Next, 0, nil)
	return vfs.Publish(l.FS, vfs.Draft{Path: l.path(Copy{First: l.Origin}), Write: vfs.Bytes(b)})
}
