package copies

import (
	"context"
	"errors"
	"io"

	"github.com/daybook/daybook/internal/codec"
	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/wal"
)

var errIncomplete = errors.New("the copies do not make up the segment")

// A merge puts a segment together from copies that are each damaged or short.
// A batch stands at the same offset in all of them and is valid only there, so each
// can be taken from whichever copy has it sound. Marks and seals hold no
// records, so a missing one is simply written anew.
type merge struct {
	log    *history.Log
	header segment.Header
	parts  []part
	// next and nextCRC are what the following segment begins with, where that is known.
	next    uint64
	nextCRC *uint32

	at segment.Position
	// written ends at that position.
	written codec.Trail
	// vouched is the end of the last batch that the log itself is known to have, in its copy vouchedBy. That batch's
	// running checksum proves that no backup of another history has given any before it.
	vouched   segment.Position
	vouchedBy history.Copy
	// lastStart is where the last batch that was taken begins.
	lastStart segment.Position
	// sealed and marked say what the last batch was.
	sealed, marked bool
	// outage is the failure of a bucket, whose copy may be sound for all that is known.
	outage error
}

// A part is one copy, in the log itself or in a backup of it.
type part struct {
	log  *history.Log
	copy history.Copy
}

// run writes the segment to out, or gives errIncomplete.
func (p *merge) run(ctx context.Context, out io.Writer) error {
	p.at, p.written, p.sealed, p.marked = p.header.Start(), codec.Trail{}, false, false
	p.vouched, p.lastStart = p.at, p.at
	out = io.MultiWriter(out, &p.written)
	if _, err := out.Write(p.header.Append(nil)); err != nil {
		return err
	}
	for before := int64(0); !p.sealed && p.at.Offset > before; {
		before = p.at.Offset
		for _, part := range p.parts {
			if err := p.take(ctx, part, out); err != nil {
				return err
			}
		}
		if p.at.Offset == before && p.markIsDue(ctx) {
			if err := writeEnd(out, p.header, &p.at, false); err != nil {
				return err
			}
		}
	}
	p.vouchForLast(ctx)

	reached := p.next != 0 && p.at.Next == p.next
	switch {
	case p.outage != nil:
		return p.outage
	case p.at.Next == p.header.First && (p.sealed || p.next != 0), p.next != 0 && p.at.Next > p.next:
		return errIncomplete
	case reached && p.nextCRC != nil && p.at.CRC != *p.nextCRC:
		p.at, p.vouched = p.header.Start(), p.header.Start() // the backup is of another history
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

// vouchForLast looks in the log's own copies for a last batch that a backup has given.
func (p *merge) vouchForLast(ctx context.Context) {
	for _, own := range p.parts {
		if p.sealed || p.vouched == p.at || own.log != p.log {
			return
		}
		if r := p.open(ctx, own, p.lastStart); r != nil {
			if _, err := r.scanner.Next(0); err == nil && r.scanner.Position() == p.at {
				p.vouched, p.vouchedBy = p.at, own.copy
			}
			r.Close()
		}
	}
}

// note remembers an outage of the bucket.
func (p *merge) note(err error) {
	if errors.Is(err, remote.ErrBucket) {
		p.outage = err
	}
}

// take copies batches from one part for as long as it has them.
func (p *merge) take(ctx context.Context, from part, out io.Writer) error {
	r := p.open(ctx, from, p.at)
	if r == nil {
		return nil
	}
	defer r.Close()
	for !p.sealed && ctx.Err() == nil {
		b, err := r.scanner.Next(0)
		p.note(err)
		if err != nil {
			return nil //nolint:nilerr // another part may have what this one cannot give
		}
		// A backup ends in a mark where the original went on with records.
		last := b.First + uint64(max(b.Count, 1)) - 1
		if from.log != p.log && (b.Kind == segment.Mark || isBeyond(from.log, last)) {
			return nil
		}
		if _, err := out.Write(b.Bytes); err != nil {
			return err
		}
		p.at, p.sealed, p.marked = r.scanner.Position(), b.Kind == segment.Seal, b.Kind == segment.Mark
		if p.lastStart = b.Start; from.log == p.log {
			p.vouched, p.vouchedBy = p.at, from.copy
		}
	}
	return ctx.Err()
}

// isBeyond reports whether a backup has a limit, and the record at seq lies beyond it.
func isBeyond(backup *history.Log, seq uint64) bool {
	end, limited := backup.Limit.Known()
	return limited && seq >= end
}

// A partReader reads one part by the header that the segment should have.
type partReader struct {
	*history.Reader
	scanner *segment.Scanner
}

// open returns a reader that stands at a place in the segment, or nil if the part cannot give one.
func (p *merge) open(ctx context.Context, from part, at segment.Position) *partReader {
	r, err := history.OpenDamaged(ctx, from.log, from.copy)
	if err != nil {
		p.note(err)
		return nil
	}
	if r.Archive != nil {
		r.Archive.Resume(at.Offset, &p.written)
	}
	return &partReader{r, segment.NewScanner(r.Bytes, p.header, at)}
}

// markIsDue reports whether the batch that no part can give is only a mark. It is if some part goes
// on with the same seq, one batch header further.
func (p *merge) markIsDue(ctx context.Context) bool {
	after := p.at
	after.Offset += segment.BatchHeaderSize
	for _, part := range p.parts {
		if r := p.open(ctx, part, after); r != nil {
			_, err := r.scanner.Next(0)
			p.note(err)
			r.Close()
			if err == nil {
				return true
			}
		}
	}
	return false
}

// ownLive opens the log's own live copy, or returns nil.
func (p *merge) ownLive(ctx context.Context) *partReader {
	if len(p.parts) == 0 || p.parts[0].log != p.log || p.parts[0].copy.Place() != history.Live {
		return nil
	}
	return p.open(ctx, p.parts[0], p.at)
}

// ownGzipped opens the log's own copy if plain gzip made it, or returns nil. Unlike the
// archiver, gzip may have been run on the last segment.
func (p *merge) ownGzipped(ctx context.Context) *partReader {
	if len(p.parts) == 0 || p.parts[0].log != p.log || p.parts[0].copy.Place() != history.Archived {
		return nil
	}
	r := p.open(ctx, p.parts[0], p.at)
	if r == nil {
		return nil
	}
	if _, indexed := r.Archive.End(); indexed || r.Archive.IndexError() != nil {
		r.Close()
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

// checkLast accepts the end of a log's last segment only if the log's own file shows that nothing
// followed. A backup cannot show that, since it may be older.
func (p *merge) checkLast(ctx context.Context) error {
	r := p.ownLive(ctx)
	if r == nil {
		r = p.ownGzipped(ctx)
	}
	if r == nil {
		return errIncomplete
	}
	defer r.Close()
	lastByte, err := r.Bytes.Window(p.at.Offset-1, 1)
	if err != nil || len(lastByte) == 0 {
		return incompleteUnless(err)
	}
	remains, err := p.header.Framer().ScanOn(r.Bytes, p.at)
	if err != nil {
		return incompleteUnless(err)
	}
	proof, err := p.log.Segments.Proof(ctx)
	if err != nil {
		return err
	}
	if p.at.Offset == segment.HeaderSize || remains.Durable || proof.Next > p.at.Next {
		return errIncomplete
	}
	return nil
}

// outline fills in what is known of the records beyond the place where an incomplete run stopped.
func (p *merge) outline(ctx context.Context, hole *Hole) error {
	// Unless the hole is narrowed, readers still stop at the first damage.
	hole.From, hole.merge = min(p.at.Next, hole.Damage.Seq), p
	r := p.ownLive(ctx)
	if r == nil {
		return p.outlineArchive(ctx, hole)
	}
	defer r.Close()
	framer := p.header.Framer()
	for offset := p.at.Offset; ; {
		window, err := r.Bytes.Window(offset, wal.MaxRead)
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

// outlineArchive finds where the log's own archive can be read again.
func (p *merge) outlineArchive(ctx context.Context, hole *Hole) error {
	if len(p.parts) == 0 || p.parts[0].log != p.log {
		return nil
	}
	r, err := history.OpenCopy(ctx, p.log, p.parts[0].copy)
	if err != nil {
		return ctx.Err() // nothing more is known of a copy that cannot be opened
	}
	defer r.Close()
	if r.Archive != nil {
		if seq, ok := r.Archive.AfterDamage(ctx); ok && seq > hole.From {
			hole.Resume = seq
		}
	}
	return ctx.Err()
}
