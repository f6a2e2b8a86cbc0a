package copies

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/daybook/daybook/internal/codec"
	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/segment"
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
	// A backup may give only the records before distrusted.
	distrusted uint64
	wreck

	at segment.Position
	// written ends at that position.
	written codec.Trail
	// vouched is the last place up to which the log's own copies prove that the records are its own.
	// strayed says that a backup has led past a landmark.
	vouched segment.Position
	strayed bool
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
	p.vouched, p.strayed = p.at, false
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

	switch {
	case p.outage != nil:
		return p.outage
	case p.at.Next == p.header.First && (p.sealed || p.next != 0), p.missesNext():
		return errIncomplete
	case p.sealed:
		return nil
	case p.next != 0 && p.at.Next == p.next:
		p.sealed = true
		return writeEnd(out, p.header, &p.at, true)
	case p.next != 0:
		return errIncomplete
	}
	if err := p.checkLast(ctx, p.at); err != nil || p.marked {
		return err
	}
	return writeEnd(out, p.header, &p.at, false)
}

// joinsNext reports whether the run is proved to have ended where the following segment begins.
func (p *merge) joinsNext() bool {
	return p.at.Next == p.next && p.nextCRC != nil && p.at.CRC == *p.nextCRC
}

// missesNext reports whether the run has come as far as the following segment, with another history.
func (p *merge) missesNext() bool {
	return p.next != 0 && (p.at.Next > p.next || p.at.Next == p.next && p.nextCRC != nil && !p.joinsNext())
}

// note remembers an outage of the bucket.
func (p *merge) note(err error) {
	if errors.Is(err, remote.ErrBucket) {
		p.outage = err
	}
}

// take copies batches from one part for as long as it has them. A backup only fills the gap up to the next landmark.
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
		if from.log != p.log && (b.Kind == segment.Mark || isBeyond(from.log, last) || last >= p.distrusted) {
			return nil
		}
		if _, err := out.Write(b.Bytes); err != nil {
			return err
		}
		p.at, p.sealed, p.marked = r.scanner.Position(), b.Kind == segment.Seal, b.Kind == segment.Mark
		if from.log == p.log {
			p.vouched = p.at
		} else if landmark, ok := p.landmarkAfter(b.Start.Offset); ok && landmark == p.at {
			p.vouched = p.at
			return nil
		} else if ok && (p.sealed || !mayLeadTo(p.at, landmark)) {
			p.strayed = true
		}
	}
	return ctx.Err()
}

// mayLeadTo reports whether one place can come before another in the same segment.
func mayLeadTo(at, later segment.Position) bool {
	return at.Offset < later.Offset && (at.Next < later.Next || at.Next == later.Next && at.CRC == later.CRC)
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

// checkLast accepts a place as the end of a log's last segment only if the log's own file shows that nothing
// followed. A backup cannot show that, since it may be older.
func (p *merge) checkLast(ctx context.Context, end segment.Position) error {
	r := p.ownLive(ctx)
	if r == nil {
		r = p.ownGzipped(ctx)
	}
	if r == nil {
		return errIncomplete
	}
	defer r.Close()
	lastByte, err := r.Bytes.Window(end.Offset-1, 1)
	if err != nil || len(lastByte) == 0 {
		return incompleteUnless(err)
	}
	remains, err := p.header.Framer().ScanOn(r.Bytes, end)
	if err != nil {
		return incompleteUnless(err)
	}
	proof, err := p.log.Segments.Proof(ctx)
	if err != nil {
		return err
	}
	if end.Offset == segment.HeaderSize || remains.Durable || proof.Next > end.Next {
		return errIncomplete
	}
	return nil
}

// outline fills in what is known of a hole once a run has fallen short.
func (p *merge) outline(ctx context.Context, hole *Hole) error {
	if p.missesNext() {
		return nil // none of the segment can be trusted
	}
	// Unless the hole is narrowed, readers still stop at the first damage.
	hole.From = min(p.at.Next, hole.Damage.Seq)
	if p.resume > hole.From {
		hole.Resume = p.resume
	}
	if p.anchor.Next > hole.From {
		hole.Anchor = segment.Position{Next: p.anchor.Next, CRC: p.anchor.CRC}
	}
	if p.vouched.Next <= hole.From {
		return nil
	}
	// What is left of a log's last segment must still show that it went on.
	if p.next == 0 {
		if !slices.Equal(hole.Copies, []history.Copy{{First: hole.First}}) {
			return nil
		}
		if err := p.checkLast(ctx, p.vouched); !errors.Is(err, errIncomplete) {
			return err
		}
	}
	hole.merge = p
	return nil
}
