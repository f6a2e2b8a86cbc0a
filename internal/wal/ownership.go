package wal

import (
	"errors"
	"fmt"
	"io"

	"github.com/daybook/daybook/internal/segment"
)

// A write to an open file succeeds even if the file has been deleted, moved away or
// overwritten, and the records are then in no log that anyone will open. So a writer checks
// that the file is still its own before it lets anything be acknowledged.

var errOverwritten = errors.New("something else has cut or overwritten the file while it was in use")

// A fingerprint is the last header that a writer has written to its file, or found there.
type fingerprint struct {
	offset int64
	bytes  [segment.BatchHeaderSize]byte
}

// takeFingerprint reads the bytes that end at end.
func (w *Writer) takeFingerprint(end int64) error {
	w.last.offset = end - segment.BatchHeaderSize
	_, err := w.file.ReadAt(w.last.bytes[:], w.last.offset)
	return err
}

// checkContent makes sure that the file still holds what was last written to it.
func (w *Writer) checkContent() error {
	n, err := w.file.ReadAt(w.readBack[:], w.last.offset)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if n < len(w.readBack) || w.readBack != w.last.bytes {
		return fmt.Errorf("check %s: %w", w.files.path(w.header.First), errOverwritten)
	}
	return nil
}

func (w *Writer) check() error {
	if err := w.file.CheckPath(); err != nil {
		return err
	}
	return w.checkContent()
}

// Check fails the writer unless its file is still at its path, and holds what was written.
// It may be called beside any other method.
func (w *Writer) Check() error {
	w.appending.lock()
	defer w.appending.unlock()
	if err := w.err(); err != nil || w.closed {
		return err
	}
	return w.fail(w.check())
}

// CheckPath is the part of Check that [Writer.Append] does not do by itself. It belongs
// between a sync and the acknowledgement that rests on it.
func (w *Writer) CheckPath() error {
	w.appending.lock()
	defer w.appending.unlock()
	return w.fail(w.file.CheckPath())
}
