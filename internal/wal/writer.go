package wal

import (
	"errors"
	"log/slog"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/daybook/daybook/internal/record"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/vfs"
)

const (
	// writeBytes bounds what one write call carries, and so the writer's buffer.
	writeBytes = 256 << 10
	// writeBackBytes is how much unsynced data may build up before the kernel is asked to start
	// writing it, so that the fsync at a segment's end is short.
	writeBackBytes = 1 << 20
	// endBytes is the room that a segment keeps for a last mark and its seal.
	endBytes = 2 * segment.BatchHeaderSize

	// The first write to a reserved block changes the file's metadata, which doubles the cost of
	// the next fsync. So an append sometimes writes zeros after itself, and the appends that follow
	// land in blocks that are already written. The zeros are enough for zeroedAppends more of its
	// size, from leastZeros to mostZeros bytes. For appends of zeroBelow or more, writing everything
	// twice would cost more than it saves.
	zeroedAppends         = 16
	leastZeros, mostZeros = 256 << 10, 1 << 20
	zeroBelow             = 128 << 10
)

var zeros [leastZeros]byte

// WriterOptions are the settings of a [Writer].
type WriterOptions struct {
	// SegmentSize bounds a segment, unless it holds a single larger record.
	SegmentSize int64
	// SyncsOften says that nearly every append will be synced.
	SyncsOften bool
	// Replicated says that other nodes write the same log, which must come out the same.
	Replicated bool
	Logger     *slog.Logger
}

// A Writer appends to a log. Sync may be called beside Append. Otherwise it is
// for one goroutine at a time.
//
// After a failed write or sync, every call gives that error. What reached the
// disk is unknown then, and only recovery can find out.
type Writer struct {
	files Files
	opts  WriterOptions

	// syncing is held for the length of a sync, and to change file.
	syncing semaphore
	file    vfs.File
	// Every record before written is in the file, and before durable on the disk.
	written, durable atomic.Uint64
	failure          atomic.Pointer[error]

	// appending guards the fields below it. It is taken before syncing.
	appending semaphore
	header    segment.Header
	framer    segment.Framer
	// at is the position after buf, which holds the batches not yet written.
	at  segment.Position
	buf []byte
	// marked is the highest durable mark in the segment.
	marked              uint64
	zeroed, writtenBack int64
	// last is what the file must still hold, and readBack is the buffer for checking that.
	last     fingerprint
	readBack [readBackBytes]byte
	// idle is set while a mark is owed, and busy says that an append came since it was started.
	idle         *time.Timer
	busy, closed bool
}

// A semaphore is a mutex that lets a simulated clock run on while a goroutine waits for it.
type semaphore chan struct{}

func (s semaphore) lock()   { s <- struct{}{} }
func (s semaphore) unlock() { <-s }

func newWriter(files Files, opts WriterOptions, next uint64) *Writer {
	w := &Writer{files: files, opts: opts, syncing: make(semaphore, 1), appending: make(semaphore, 1)}
	w.written.Store(next)
	w.durable.Store(next)
	return w
}

// Position returns the seq of the next record and the running checksum so far.
func (w *Writer) Position() (next uint64, crc uint32) {
	w.appending.lock()
	defer w.appending.unlock()
	return w.at.Next, w.at.CRC
}

// Append writes some whole records, given end to end. They are not durable until
// Sync.
func (w *Writer) Append(records []byte) error {
	w.appending.lock()
	defer w.appending.unlock()
	return w.append(nil, records)
}

// append tells batchEnded, if set, the seq after each batch.
func (w *Writer) append(batchEnded func(next uint64), runs ...[]byte) error {
	if err := w.err(); err != nil || len(runs) == 1 && len(runs[0]) == 0 {
		return err
	}
	defer w.watchForIdle()
	size := 0
	for _, records := range runs {
		if err := w.addRun(records, batchEnded); err != nil {
			return w.fail(err)
		}
		size += len(records)
	}
	if err := w.flush(); err != nil {
		return w.fail(err)
	}
	return w.fail(w.zeroAhead(int64(size)))
}

func (w *Writer) addRun(records []byte, batchEnded func(next uint64)) error {
	// Release 1 would take a tag for data, so a tag goes only into a segment that it refuses.
	if w.header.Branch == 0 && w.header.Prefix == record.InputPrefix && record.AnyKeyed(records) {
		if err := w.rotate(segment.Trunk); err != nil {
			return err
		}
	}
	for len(records) > 0 {
		room := w.opts.SegmentSize - w.at.Offset - segment.BatchHeaderSize - endBytes
		size, count := w.fit(records, min(room, segment.BatchBytes))
		if int64(size) > room && w.at.Next > w.header.First {
			if err := w.rotate(w.header.Branch); err != nil {
				return err
			}
			continue
		}
		if err := w.add(segment.Records, count, records[:size]); err != nil {
			return err
		}
		if batchEnded != nil {
			batchEnded(w.at.Next)
		}
		records = records[size:]
	}
	return nil
}

// fit measures the leading records that fit in limit bytes, or else the first.
func (w *Writer) fit(records []byte, limit int64) (size, count int) {
	size, count = segment.RecordSize(records, w.header.Prefix), 1
	for ; size < len(records); count++ {
		next := size + segment.RecordSize(records[size:], w.header.Prefix)
		if int64(next) > limit {
			break
		}
		size = next
	}
	return size, count
}

func (w *Writer) add(kind segment.Kind, count int, records []byte) error {
	if len(w.buf)+segment.BatchHeaderSize+len(records) > writeBytes {
		if err := w.flush(); err != nil {
			return err
		}
	}
	start := len(w.buf)
	w.marked, w.last.offset = w.durableMark(), w.at.Offset
	w.buf = w.framer.Append(w.buf, &w.at, kind, w.marked, count, records)
	copy(w.last.bytes[:], w.buf[start:])
	return nil
}

func (w *Writer) flush() error {
	if len(w.buf) == 0 {
		return nil
	}
	size, end := int64(len(w.buf)), w.at.Offset
	if _, err := w.file.WriteAt(w.buf, end-size); err != nil {
		return err
	}
	w.written.Store(w.at.Next)
	w.buf = w.buf[:0]
	if size > writeBytes {
		w.buf = nil // it grew for one large record
	}

	if end-w.writtenBack >= writeBackBytes {
		w.writeBack()
	}
	return nil
}

// zeroAhead follows an append of some size.
func (w *Writer) zeroAhead(size int64) error {
	end := w.at.Offset
	if !w.opts.SyncsOften || size >= zeroBelow || end <= w.zeroed {
		return nil
	}
	w.zeroed = min(end-end%4096+min(max(zeroedAppends*size, leastZeros), mostZeros)&^4095, w.opts.SegmentSize)
	for end < w.zeroed {
		n, err := w.file.WriteAt(zeros[:min(w.zeroed-end, leastZeros)], end)
		if err != nil {
			return err
		}
		end += int64(n)
	}
	return nil
}

// writeBack starts the disk on what has been written since the last call.
func (w *Writer) writeBack() {
	if end := w.at.Offset; end > w.writtenBack {
		w.file.WriteBack(w.writtenBack, end-w.writtenBack)
		w.writtenBack = end
	}
}

// Sync makes durable every record whose Append has returned.
func (w *Writer) Sync() error {
	w.syncing.lock()
	defer w.syncing.unlock()
	written := w.written.Load()
	if err := w.err(); err != nil || written == w.durable.Load() {
		return err
	}
	if err := w.file.Sync(); err != nil {
		return w.fail(err)
	}
	w.durable.Store(written)
	return nil
}

// SetBranch makes sure that the last segment, and so each later one, has a
// [segment.Header.Branch].
func (w *Writer) SetBranch(branch uint32) error {
	w.appending.lock()
	defer w.appending.unlock()
	if err := w.err(); err != nil || w.header.Branch == branch || branch == 0 && w.header.Branch == segment.Trunk {
		return err
	}
	return w.fail(w.rotate(branch))
}

// rotate ends the segment and begins the next. The order of the steps lets recovery tell every
// state that a crash can leave from a lost file: a successor proves that the records before it are
// durable, and a seal proves that there is a successor.
func (w *Writer) rotate(branch uint32) error {
	if err := w.flush(); err != nil {
		return err
	}
	if err := w.Sync(); err != nil {
		return err
	}
	if err := w.file.CheckPath(); err != nil {
		return err
	}
	old, header, end := w.file, w.header, w.at
	next := w.files.Header(end.Next, end.CRC)
	next.Branch = branch
	err := w.begin(next)
	if w.file != old {
		defer old.Close()
	}
	if err != nil || next.First == header.First { // a segment without records is simply replaced
		return err
	}
	return seal(old, header, end)
}

// seal finishes a segment whose records are durable.
func seal(f vfs.File, h segment.Header, end segment.Position) error {
	offset := end.Offset
	if _, err := f.WriteAt(h.Framer().Append(nil, &end, segment.Seal, end.Next, 0, nil), offset); err != nil {
		return err
	}
	if err := f.Truncate(end.Offset); err != nil {
		return err
	}
	return f.Sync()
}

// begin creates a new segment durably, and makes it the one that is appended to.
func (w *Writer) begin(h segment.Header) error {
	path := w.files.path(h.First)
	if err := vfs.Publish(w.files.FS, vfs.Draft{Path: path, Write: vfs.Bytes(h.Append(nil))}); err != nil {
		return err
	}
	return w.resume(h, h.Start())
}

// resume opens a segment whose batches end at end, to append there.
func (w *Writer) resume(h segment.Header, end segment.Position) error {
	f, err := w.files.FS.OpenWrite(w.files.path(h.First))
	if err != nil {
		return err
	}
	if err := w.prepare(f, end.Offset); err != nil {
		f.Close()
		return err
	}
	w.syncing.lock()
	defer w.syncing.unlock()
	w.file, w.header, w.framer, w.at = f, h, h.Framer(), end
	w.marked, w.zeroed, w.writtenBack = h.First, end.Offset, end.Offset
	return w.takeFingerprint(end.Offset)
}

// prepare leaves nothing but zeros after end. Without the fsync, a power cut could bring the
// batches of a torn write back among the new ones.
func (w *Writer) prepare(f vfs.File, end int64) error {
	if err := f.Truncate(end); err != nil {
		return err
	}
	err := f.Allocate(w.opts.SegmentSize)
	if errors.Is(err, syscall.ENOSPC) {
		// A log on a full disk must still open, or nothing could make room.
		err = f.Truncate(end)
	}
	if err != nil {
		return err
	}
	return f.Sync()
}

// Close syncs the log, leaves a mark that says so, and gives back the room that
// the last segment has not used. After a failure it only closes the file.
func (w *Writer) Close() error {
	w.appending.lock()
	defer w.appending.unlock()
	defer w.release()
	if err := w.Sync(); err != nil {
		return err
	}
	if err := w.check(); err != nil {
		return w.fail(err)
	}
	if !w.opts.Replicated && (w.marked < w.at.Next || w.at.Offset == segment.HeaderSize) {
		mark := w.at.Offset
		if _, err := w.file.WriteAt(w.framer.Append(nil, &w.at, segment.Mark, w.at.Next, 0, nil), mark); err != nil {
			return w.fail(err)
		}
	}
	if err := w.file.Truncate(w.at.Offset); err != nil {
		return w.fail(err)
	}
	return w.fail(w.file.Sync())
}

// Abandon closes the file and writes nothing more.
func (w *Writer) Abandon() {
	w.appending.lock()
	defer w.appending.unlock()
	w.release()
}

func (w *Writer) release() {
	w.closed = true
	if w.idle != nil {
		w.idle.Stop()
	}
	w.file.Close()
}

func (w *Writer) err() error {
	if err := w.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// fail records the writer's first error, which every later call then gives. It returns err, even if
// nil.
func (w *Writer) fail(err error) error {
	if err != nil {
		first := err
		w.failure.CompareAndSwap(nil, &first)
	}
	return err
}
