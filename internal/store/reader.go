package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"github.com/daybook/daybook/internal/codec"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/vfs"
)

// A reader reads the batches of one copy of a segment, in any place.
type reader struct {
	log  *Log
	copy Copy
	file storedFile

	header  segment.Header
	source  segment.Source
	scanner *segment.Scanner
	// One of these is the source.
	live    *liveSource
	archive *codec.Reader

	// lastBatch is where the last batch that was scanned begins, or else the first will.
	lastBatch segment.Position
	mayBeTorn bool
}

// A storedFile is a file or an object.
type storedFile interface {
	io.ReaderAt
	io.Closer
	Size() (int64, error)
}

// open opens a local copy and checks that it is the segment that its name says.
func (l *Log) open(c Copy) (*reader, error) { return checked(l.openAny(c)) }

// reach is open for a copy in any place, which is to be read through.
func (l *Log) reach(ctx context.Context, c Copy) (*reader, error) {
	if c.Place() != Remote {
		return l.open(c)
	}
	file, err := l.reachFile(ctx, c)
	if err != nil {
		return nil, err
	}
	return checked(l.readerOf(c, file))
}

func (l *Log) reachFile(ctx context.Context, c Copy) (storedFile, error) {
	if c.Place() == Remote {
		return &objectFile{fetcher: l.newFetcher(ctx, true), copy: c, owner: true}, nil
	}
	return l.FS.Open(l.path(c))
}

func checked(r *reader, err error) (*reader, error) {
	if err != nil {
		return nil, err
	}
	if err := r.checkHeader(); err != nil {
		defer r.close()
		return nil, r.report(atOpening, r.copy.First, err)
	}
	return r, nil
}

// openNearest opens a segment's nearest copy. If that has moved since it was listed,
// it brings s up to date and tries again.
func (l *Log) openNearest(ctx context.Context, s *Segment) (*reader, error) {
	for {
		r, err := l.reach(ctx, s.Copies[0])
		if !errors.Is(err, fs.ErrNotExist) {
			return r, err
		}
		moved, lookErr := l.lookUp(s.First)
		if lookErr != nil || len(moved.Copies) == 0 || slices.Equal(moved.Copies, s.Copies) {
			return nil, errors.Join(err, lookErr)
		}
		*s = moved
	}
}

// openAny opens a local copy, whichever segment it holds.
func (l *Log) openAny(c Copy) (*reader, error) {
	file, err := l.FS.Open(l.path(c))
	if err != nil {
		return nil, err
	}
	return l.readerOf(c, file)
}

// readerOf takes charge of file.
func (l *Log) readerOf(c Copy, file storedFile) (*reader, error) {
	r := &reader{log: l, copy: c, file: file}
	if err := r.readHeader(); err != nil {
		defer r.close()
		return nil, r.report(atOpening, c.First, err)
	}
	return r, nil
}

func (r *reader) readHeader() error {
	if r.copy.Codec == nil {
		r.live = &liveSource{file: r.file.(vfs.File)}
		b, err := r.live.Window(0, segment.HeaderSize)
		if err != nil {
			return err
		}
		if r.header, err = segment.ParseHeader(b); err != nil {
			return err
		}
		r.source = r.live
	} else {
		size, err := r.file.Size()
		if err != nil {
			return err
		}
		if r.archive, err = r.copy.Codec.Open(r.file, size); err != nil {
			return err
		}
		r.header, r.source = r.archive.Header(), r.archive
	}
	r.moveTo(r.header.Start())
	return nil
}

func (r *reader) moveTo(p segment.Position) {
	r.scanner, r.lastBatch = segment.NewScanner(r.source, r.header, p), p
}

func (r *reader) checkHeader() error {
	switch h, l := r.header, r.log; {
	case h.Journal != l.Journal:
		return &segment.Fault{Reason: fmt.Sprintf("the segment is foreign: its seqs from %d on belong to journal %s, and this is %s",
			h.First, h.Journal, l.Journal)}
	case h != l.header(r.copy.First, h.CRC):
		return &segment.Fault{Reason: fmt.Sprintf("the file is misnamed: it holds the %q log from seq %d on", h.Log, h.First)}
	case r.copy.Place() == Remote && r.copy.entry().end.Next != 0:
		if end, indexed := r.archive.End(); h.CRC != r.copy.entry().crc || indexed && end != r.copy.entry().end {
			return &segment.Fault{Reason: "the object holds other records than the catalog says"}
		}
	}
	return nil
}

// seek skips what it cheaply can of the records before seq. It must come first.
func (r *reader) seek(seq uint64) {
	if r.archive != nil {
		r.moveTo(r.archive.Seek(seq))
	} else if cache := r.log.Cache; cache != nil {
		cache.bookmarks.before(r.header, seq).resume(r)
	}
}

// besideWriter readies r for a file that a writer in another process may be appending
// to, or may have left torn. With sync set, whatever r goes on to read is durable.
func (r *reader) besideWriter(sync bool) error {
	if r.live == nil {
		return nil
	}
	// A seal is written only after the records before it have been synced.
	_, sealed, err := r.end()
	r.mayBeTorn, r.live.sync = !sealed, sync && !sealed
	return err
}

// scan returns the next batch. One that ends before the seq from comes without Bytes.
func (r *reader) scan(from uint64) (*segment.Batch, error) {
	// Recovery cuts the log at the first bad batch, even if its header is sound. What
	// lies beyond it never happened, so no such batch is passed over unchecked.
	checkFrom := from
	if r.mayBeTorn {
		checkFrom = 0
	}
	b, err := r.scanner.Next(checkFrom)
	if err != nil {
		return nil, err
	}
	if b.Kind == segment.Records && b.First+uint64(b.Count) <= from {
		b.Bytes = nil
	}
	r.lastBatch = b.Start
	r.noteSound(b)
	return b, nil
}

// end returns the position after the seal, if the copy ends in one and can say
// so without being read through.
func (r *reader) end() (segment.Position, bool, error) {
	if r.archive != nil {
		end, ok := r.archive.End()
		return end, ok, nil
	}
	size, err := r.file.Size()
	if err != nil {
		return segment.Position{}, false, err
	}
	// Reading the end of the reserved room would make all of it count as data from then on.
	if sparse, ok := r.live.file.(vfs.Sparse); ok && size > smallFile {
		if end, ok := sparse.DataEnd(); ok && end <= size-segment.BatchHeaderSize {
			return segment.Position{}, false, nil
		}
	}
	b, ok, err := batchAt(r.live.file, r.header, size-segment.BatchHeaderSize)
	return segment.Position{Offset: size, Next: b.First, CRC: b.CRC}, ok && b.Kind == segment.Seal, err
}

// position is where the next batch begins.
func (r *reader) position() segment.Position { return r.scanner.Position() }

// blame turns an error of r's scanner into one for users.
func (r *reader) blame(err error) error { return r.report(inRecords, r.position().Next, err) }

// nextFinished returns the next batch of a finished segment, in which every
// fault is damage.
func (r *reader) nextFinished(ctx context.Context) (*segment.Batch, error) {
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

// checkEnd follows the seal. It finds what is wrong with a copy whose records are
// all sound.
func (r *reader) checkEnd() error {
	end := r.position()
	if r.archive != nil {
		if err := r.archive.IndexError(); err != nil {
			return err
		}
		if said, ok := r.archive.End(); ok && said != end {
			return &segment.Fault{Offset: end.Offset, Reason: "the archive's index disagrees with its seal"}
		}
	}
	rest, err := r.source.Window(end.Offset, 1)
	if err == nil && len(rest) > 0 {
		return &segment.Fault{Offset: end.Offset, Reason: "there are bytes after the seal"}
	}
	if err == nil {
		r.noteSound(nil)
	}
	return err
}

func (r *reader) close() {
	if r.copy.Place() == Remote {
		r.file.Close() // first, or the blocks that are read ahead would be waited for
	} else {
		defer r.file.Close()
	}
	if r.archive != nil {
		r.archive.Close()
	}
	if r.live != nil {
		r.live.release()
	}
}
