package store

import (
	"context"
	"errors"
	"io"

	"github.com/daybook/daybook/internal/segment"
)

var errIncomplete = errors.New("the copies do not make up the segment")

// A patchwork pieces a segment together from copies that are each damaged or short.
// A batch stands at the same offset in all of them and is valid only there, so each
// can be taken from whichever copy has it sound. What holds no record can be made.
type patchwork struct {
	log     *Log
	header  segment.Header
	patches []patch
	// next and nextCRC are what the following segment begins with, where that is known.
	next    uint64
	nextCRC *uint32

	at segment.Position
	// sealed and marked say what the last batch was.
	sealed, marked bool
	// outage is the failure of a bucket, whose copy may be sound for all that is known.
	outage error
}

// A patch is one copy, in the log itself or in a backup of it.
type patch struct {
	log  *Log
	copy Copy
}

// run writes the segment to out, or gives errIncomplete.
func (p *patchwork) run(ctx context.Context, out io.Writer) error {
	p.at, p.sealed, p.marked = p.header.Start(), false, false
	if _, err := out.Write(p.header.Append(nil)); err != nil {
		return err
	}
	for before := int64(0); !p.sealed && p.at.Offset > before; {
		before = p.at.Offset
		for _, patch := range p.patches {
			if err := p.take(ctx, patch, out); err != nil {
				return err
			}
		}
		if p.at.Offset == before && p.markIsDue(ctx) {
			if err := writeEnd(out, p.header, &p.at, false); err != nil {
				return err
			}
		}
	}

	reached := p.next != 0 && p.at.Next == p.next
	switch {
	case p.outage != nil:
		return p.outage
	case p.at.Next == p.header.First && (p.sealed || p.next != 0), p.next != 0 && p.at.Next > p.next:
		return errIncomplete
	case reached && p.nextCRC != nil && p.at.CRC != *p.nextCRC:
		p.at = p.header.Start() // the backup is of another history
		return errIncomplete
	case p.sealed:
		return nil
	case reached:
		p.sealed = true
		return writeEnd(out, p.header, &p.at, true)
	case p.next != 0:
		return errIncomplete
	}
	if err := p.checkLast(ctx); err != nil || p.marked {
		return err
	}
	return writeEnd(out, p.header, &p.at, false)
}

func (p *patchwork) note(err error) {
	if errors.Is(err, ErrBucket) {
		p.outage = err
	}
}

// take copies batches from one patch for as long as it has them.
func (p *patchwork) take(ctx context.Context, from patch, out io.Writer) error {
	r := p.open(ctx, from, p.at)
	if r == nil {
		return nil
	}
	defer r.close()
	for !p.sealed && ctx.Err() == nil {
		b, err := r.scanner.Next(0)
		p.note(err)
		// A backup ends in a mark where the original went on with records.
		if err != nil || b.Kind == segment.Mark && from.log != p.log {
			return nil //nolint:nilerr // another patch may have what this one cannot give
		}
		if _, err := out.Write(b.Bytes); err != nil {
			return err
		}
		p.at, p.sealed, p.marked = r.position(), b.Kind == segment.Seal, b.Kind == segment.Mark
	}
	return ctx.Err()
}

// open returns a reader that stands at a place in the segment, or nil. It does not
// mind what a live file's own header says.
func (p *patchwork) open(ctx context.Context, from patch, at segment.Position) *reader {
	file, err := from.log.reachFile(ctx, from.copy)
	if err != nil {
		return nil
	}
	r := &reader{log: from.log, copy: from.copy, file: file}
	if err := r.readHeader(); r.live != nil {
		r.source = r.live
	} else if p.note(err); err != nil {
		r.close()
		return nil
	} else if at.Next > p.header.First {
		// An archive is read forward only, so the seek must not pass the place.
		if r.archive.Seek(at.Next-1).Offset > at.Offset {
			r.close()
			return nil
		}
	}
	r.scanner = segment.NewScanner(r.source, p.header, at)
	return r
}

// markIsDue reports whether some copy goes on, with the same seq, one mark further.
func (p *patchwork) markIsDue(ctx context.Context) bool {
	after := p.at
	after.Offset += segment.BatchHeaderSize
	for _, patch := range p.patches {
		if r := p.open(ctx, patch, after); r != nil {
			_, err := r.scanner.Next(0)
			p.note(err)
			if r.close(); err == nil {
				return true
			}
		}
	}
	return false
}

// ownLive opens the log's own live copy, or returns nil.
func (p *patchwork) ownLive(ctx context.Context) *reader {
	if len(p.patches) == 0 || p.patches[0].log != p.log || p.patches[0].copy.Place() != Live {
		return nil
	}
	return p.open(ctx, p.patches[0], p.at)
}

// ownGzipped opens the log's own copy if plain gzip made it, or returns nil. Unlike the
// archiver, gzip may have been run on the last segment.
func (p *patchwork) ownGzipped(ctx context.Context) *reader {
	if len(p.patches) == 0 || p.patches[0].log != p.log || p.patches[0].copy.Place() != Archived {
		return nil
	}
	r := p.open(ctx, p.patches[0], p.at)
	if r == nil {
		return nil
	}
	if _, indexed := r.archive.End(); indexed || r.archive.IndexError() != nil {
		r.close()
		return nil
	}
	return r
}

// incompleteUnless returns err if it is a failure to read, and not a fault in the bytes.
func incompleteUnless(err error) error {
	if _, fault := errors.AsType[*segment.Fault](err); fault || err == nil {
		return errIncomplete
	}
	return err
}

// checkLast accepts the end of a log's last segment only if the log's own file shows
// that nothing followed. A backup cannot know that.
func (p *patchwork) checkLast(ctx context.Context) error {
	r := p.ownLive(ctx)
	if r == nil {
		r = p.ownGzipped(ctx)
	}
	if r == nil {
		return errIncomplete
	}
	defer r.close()
	lastByte, err := r.source.Window(p.at.Offset-1, 1)
	if err != nil || len(lastByte) == 0 {
		return incompleteUnless(err)
	}
	remains, err := p.header.Framer().ScanOn(r.source, p.at)
	if err != nil {
		return incompleteUnless(err)
	}
	proof, err := p.log.proof(ctx)
	if err != nil {
		return err
	}
	if p.at.Offset == segment.HeaderSize || remains.Durable || proof.Next > p.at.Next {
		return errIncomplete
	}
	return nil
}

// outline says, after an incomplete run, what is known of the records beyond it.
func (p *patchwork) outline(ctx context.Context, hole *Hole) error {
	// What was pieced together is not written, so readers stop where they did.
	hole.From = min(p.at.Next, hole.Damage.Seq)
	r := p.ownLive(ctx)
	if r == nil {
		return nil
	}
	defer r.close()
	framer := p.header.Framer()
	for offset := p.at.Offset; ; {
		window, err := r.source.Window(offset, maxRead)
		if err != nil || len(window) < segment.BatchHeaderSize {
			return err
		}
		i := 0
		for i+segment.BatchHeaderSize <= len(window) {
			h, ok := framer.Parse(window[i:], offset+int64(i))
			if !ok {
				i++
				continue
			}
			if hole.Resume == 0 && h.First > p.at.Next {
				hole.Resume = h.First
			}
			hole.Anchor = segment.Position{Next: h.First + uint64(h.Count), CRC: h.CRC}
			i += segment.BatchHeaderSize + h.Length
		}
		offset += int64(i)
	}
}
