package wal

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/daybook/daybook/internal/segment"
)

// A write to an open file succeeds even if the file has been deleted, moved away or
// overwritten, and the records are then in no log that anyone will open. So a writer checks
// that the file is still its own before it lets anything be acknowledged.

var errOverwritten = errors.New("something else has cut or written to the file while it was in use")

const (
	// readBackBytes bounds one read of a check.
	readBackBytes = 1 << 10
	// recheckAfter is an fsync so long that a second check after it costs nothing to speak of.
	recheckAfter = time.Millisecond
)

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

// checkContent makes sure that the file still holds the last header, and nothing after the
// last batch. For a small batch that is one read.
func (w *Writer) checkContent() error {
	const size = segment.BatchHeaderSize
	span := w.at.Offset - w.last.offset
	read, err := w.readBackAt(w.last.offset, span+size)
	if err != nil {
		return err
	}
	intact := bytes.HasPrefix(read, w.last.bytes[:])
	after := read[min(span, int64(len(read))):]
	if span+size > readBackBytes {
		if after, err = w.readBackAt(w.at.Offset, size); err != nil {
			return err
		}
	}
	if !intact || !bytes.Equal(after, zeros[:len(after)]) {
		return fmt.Errorf("check %s: %w", w.files.path(w.header.First), errOverwritten)
	}
	return nil
}

// readBackAt returns as many of the bytes as the file has and the buffer holds.
func (w *Writer) readBackAt(offset, length int64) ([]byte, error) {
	n, err := w.file.ReadAt(w.readBack[:min(length, readBackBytes)], offset)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return w.readBack[:n], err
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

// Commit appends records and makes them durable, in a file that is still the log's. Only then
// may they be acknowledged. It also checks the writers beside this one, and returns how long it
// waited for the disk.
//
// The paths are looked up while the disk is at work, where that costs no time.
func (w *Writer) Commit(records []byte, beside ...*Writer) (fsync time.Duration, _ error) {
	if err := w.beginCommit(nil, records); err != nil {
		return 0, err
	}
	return w.endCommit(beside)
}

func (w *Writer) endCommit(beside []*Writer) (fsync time.Duration, _ error) {
	written := time.Now()
	if err := w.checkWith(beside); err != nil {
		return 0, err
	}
	if err := w.Sync(); err != nil {
		return 0, err
	}
	if fsync = time.Since(written); fsync < recheckAfter {
		return fsync, nil
	}
	return fsync, w.checkWith(beside)
}

// beginCommit writes records, unless that would be over somebody else's, and starts the disk on them.
func (w *Writer) beginCommit(batchEnded func(next uint64), runs ...[]byte) error {
	w.appending.lock()
	defer w.appending.unlock()
	if err := w.err(); err != nil {
		return err
	}
	if err := w.checkContent(); err != nil {
		return w.fail(err)
	}
	if err := w.append(batchEnded, runs...); err != nil {
		return err
	}
	w.writeBack()
	return nil
}

func (w *Writer) checkWith(beside []*Writer) error {
	if err := w.file.CheckPath(); err != nil {
		return w.fail(err)
	}
	for _, other := range beside {
		if err := other.Check(); err != nil {
			return err
		}
	}
	return nil
}
