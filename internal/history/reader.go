package history

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/daybook/daybook/internal/codec"
	"github.com/daybook/daybook/internal/cores"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/vfs"
	"github.com/daybook/daybook/internal/wal"
)

// A Reader reads the batches of one copy of a segment, in any place. It must be closed.
type Reader struct {
	Copy   Copy
	Header segment.Header
	// File is the copy as it is stored, and Bytes is the segment that it holds.
	File  StoredFile
	Bytes segment.Source
	// Bytes is one of these two, and the other is nil.
	Archive *codec.Reader
	live    *wal.Reader

	log     *Log
	scanner *segment.Scanner
	// lastBatch is where the last batch that was scanned begins, or else the first will.
	lastBatch segment.Position
	// mayBeTorn says that a crash or a running writer may have left a batch incomplete.
	mayBeTorn bool
}

// A StoredFile is a file or an object.
type StoredFile interface {
	io.ReaderAt
	io.Closer
	Size() (int64, error)
}

func (r *Reader) readHeader() error {
	if r.Copy.Codec == nil {
		r.live = wal.NewReader(r.File.(vfs.File))
		r.Bytes = r.live
		b, err := r.live.Window(0, segment.HeaderSize)
		if err != nil {
			return err
		}
		if r.Header, err = segment.ParseHeader(b); err != nil {
			return err
		}
	} else {
		size, err := r.File.Size()
		if err != nil {
			return err
		}
		if r.Archive, err = r.Copy.Codec.Open(r.File, size); err != nil {
			return err
		}
		r.Header, r.Bytes = r.Archive.Header(), r.Archive
	}
	r.moveTo(r.Header.Start())
	return nil
}

func (r *Reader) moveTo(p segment.Position) {
	r.scanner, r.lastBatch = segment.NewScanner(r.Bytes, r.Header, p), p
}

// CheckHeader returns a [*segment.Fault] unless the copy holds the segment that its name says.
func (r *Reader) CheckHeader() error {
	switch h, l := r.Header, r.log; {
	case h.Journal != l.Journal:
		return &segment.Fault{Reason: fmt.Sprintf("the segment is foreign: its seqs from %d on belong to journal %s, and this is %s",
			h.First, h.Journal, l.Journal)}
	case h.Unbranched() != l.Header(r.Copy.First, h.CRC):
		return &segment.Fault{Reason: fmt.Sprintf("the file is misnamed: it holds the %q log from seq %d on", h.Log, h.First)}
	case r.Copy.Place() == Remote && r.Copy.Entry().End.Next != 0:
		if end, indexed := r.Archive.End(); h.CRC != r.Copy.Entry().CRC || indexed && end != r.Copy.Entry().End {
			return &segment.Fault{Reason: "the object holds other records than the catalog says"}
		}
	}
	return nil
}

// seek skips what it cheaply can of the records before seq. It must come first.
func (r *Reader) seek(seq uint64) {
	if r.Archive != nil {
		r.moveTo(r.Archive.Seek(seq))
	} else {
		r.log.cache.bookmarkBefore(r.Header, seq).resume(r)
	}
}

// Scan returns the next batch. One that ends before the seq from comes without Bytes.
func (r *Reader) Scan(from uint64) (*segment.Batch, error) {
	// Recovery cuts the log at the first bad batch, even if its header is sound, and drops all that
	// follows. So where that may happen, the batches before from are checked too and not just
	// skipped.
	checkFrom := from
	if r.mayBeTorn {
		checkFrom = 0
	}
	b, err := r.scanner.Next(checkFrom)
	if err != nil {
		return nil, err
	}
	r.lastBatch = b.Start
	if b.Kind == segment.Records && b.First+uint64(b.Count) <= from {
		b.Bytes = nil
		r.leaveMilestone()
		cores.Yield()
	}
	r.noteSound(b)
	return b, nil
}

// Next returns the next batch, or io.EOF where the log ends for now. torn is
// then how many bytes an interrupted write has left beyond that place.
func (r *Reader) Next(ctx context.Context, from uint64) (b *segment.Batch, torn int64, err error) {
	b, err = r.Scan(from)
	if r.mayBeEnd(err) {
		b, torn, err = r.live.Judge(ctx, r.Header, r, from, r.log.Segments)
		if !r.mayBeEnd(err) {
			return b, torn, err // it is the end, a new batch, or a failure that is not this file's
		}
	}
	return b, 0, r.blame(err)
}

// mayBeEnd reports whether a scanner's error could be just the end of the log.
func (r *Reader) mayBeEnd(err error) bool {
	_, fault := errors.AsType[*segment.Fault](err)
	return fault && r.live != nil
}

// End returns the position after the seal, if the copy ends in one and can say
// so without being read through.
func (r *Reader) End() (segment.Position, bool, error) {
	if r.Archive != nil {
		end, ok := r.Archive.End()
		return end, ok, nil
	}
	return r.live.SealedEnd(r.Header)
}

// Position is where the next batch begins.
func (r *Reader) Position() segment.Position { return r.scanner.Position() }

// blame turns an error of r's scanner into one for users.
func (r *Reader) blame(err error) error { return r.report(inRecords, r.Position().Next, err) }

// NextFinished returns the next batch of a finished segment, in which every
// fault is damage.
func (r *Reader) NextFinished(ctx context.Context) (*segment.Batch, error) {
	cores.Yield()
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	b, err := r.scanner.Next(0)
	if err == nil && b.Kind == segment.Seal {
		b.Bytes = bytes.Clone(b.Bytes) // checkEnd moves the window
		err = r.checkEnd()
	}
	return b, r.blame(err)
}

// Each calls do for every batch of a finished segment, the seal included.
func (r *Reader) Each(ctx context.Context, do func(*segment.Batch) error) error {
	for {
		b, err := r.NextFinished(ctx)
		if err != nil {
			return err
		}
		if err := do(b); err != nil || b.Kind == segment.Seal {
			return err
		}
	}
}

// checkEnd follows the seal. It finds what is wrong with a copy whose records are
// all sound.
func (r *Reader) checkEnd() error {
	end := r.Position()
	if r.Archive != nil {
		if err := r.Archive.IndexError(); err != nil {
			return err
		}
		if said, ok := r.Archive.End(); ok && said != end {
			return &segment.Fault{Offset: end.Offset, Reason: "the archive's index disagrees with its seal"}
		}
	}
	rest, err := r.Bytes.Window(end.Offset, 1)
	if err == nil && len(rest) > 0 {
		return &segment.Fault{Offset: end.Offset, Reason: "there are bytes after the seal"}
	}
	if err == nil {
		r.noteSound(nil)
	}
	return err
}

// Close releases the file and the buffers.
func (r *Reader) Close() {
	if r.Copy.Place() == Remote {
		r.File.Close() // first, or the blocks that are read ahead would be waited for
	} else {
		defer r.File.Close()
	}
	if r.Archive != nil {
		r.Archive.Close()
	}
	if r.live != nil {
		r.live.Release()
	}
}
