package copies

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/segment"
)

// A wreck is what a log's own damaged copies of a segment still show, before and beyond their damage.
type wreck struct {
	// landmarks are places between batches, in order. Each has a running checksum, so a backup
	// that leads to one has given the log's own records up to there.
	landmarks []segment.Position
	// resume is the first seq from which one of the copies has all the rest, or 0.
	resume uint64
	// anchor is the last place that the live file knows of.
	anchor segment.Position
}

// landmarkAfter returns the first landmark beyond an offset, or false.
func (w *wreck) landmarkAfter(offset int64) (segment.Position, bool) {
	i, _ := slices.BinarySearchFunc(w.landmarks, offset+1, func(l segment.Position, offset int64) int { return cmp.Compare(l.Offset, offset) })
	if i == len(w.landmarks) {
		return segment.Position{}, false
	}
	return w.landmarks[i], true
}

// survey fills in p.wreck.
func (p *merge) survey(ctx context.Context) error {
	for _, own := range p.parts {
		if own.log != p.log {
			break
		}
		r, err := history.OpenDamaged(ctx, own.log, own.copy)
		if err != nil {
			p.note(err)
			continue // nothing is known of a copy that cannot be opened
		}
		if r.Archive == nil {
			err = p.surveyLive(ctx, r.Bytes)
		} else if end, indexed := r.Archive.End(); indexed && r.Header == p.header {
			p.landmarks = append(p.landmarks, r.Archive.Landmarks()...)
			if seq, ok := r.Archive.AfterDamage(ctx); ok {
				err = p.noteRest(ctx, seq, end)
			}
		}
		if r.Close(); err != nil {
			return err
		}
	}
	slices.SortFunc(p.landmarks, func(a, b segment.Position) int { return cmp.Compare(a.Offset, b.Offset) })
	return ctx.Err()
}

// surveyLive reads each sound stretch of a live file. A batch's header says where the batch ends, so
// after damage the next stretch begins behind the first header that is sound.
func (p *merge) surveyLive(ctx context.Context, file segment.Source) error {
	at, resume := p.header.Start(), uint64(0)
	for sealed := false; ; {
		for scanner := segment.NewScanner(file, p.header, at); !sealed && ctx.Err() == nil; at = scanner.Position() {
			b, err := scanner.Next(0)
			if _, fault := errors.AsType[*segment.Fault](err); fault {
				break
			} else if err != nil {
				return nil //nolint:nilerr // nothing is known beyond a place that the disk cannot read
			}
			sealed = b.Kind == segment.Seal
		}
		p.landmarks, p.anchor = append(p.landmarks, at), at
		if sealed || ctx.Err() != nil {
			return p.noteRest(ctx, resume, at)
		}

		found, err := p.header.Framer().FindBatch(file, at.Offset)
		switch blank := err == nil && found.End == at.Offset; {
		case !found.OK && (blank || at.Next == p.next):
			return p.noteRest(ctx, resume, at)
		case !found.OK:
			return nil
		}
		h, offset := found.Header, found.Offset
		p.anchor = segment.Position{Offset: offset + int64(segment.BatchHeaderSize+h.Length), Next: h.First + uint64(h.Count), CRC: h.CRC}
		if lastByte, _ := file.Window(p.anchor.Offset-1, 1); len(lastByte) == 0 {
			return nil
		}
		if resume = h.First; offset == at.Offset {
			resume = p.anchor.Next // the damage is in this batch's records
		}
		at, sealed = p.anchor, h.Kind == segment.Seal
		p.landmarks = append(p.landmarks, at)
	}
}

// noteRest is told that a copy is sound from seq up to its end. That counts if no record is missing after it.
func (p *merge) noteRest(ctx context.Context, seq uint64, end segment.Position) error {
	whole := end.Next == p.next
	if p.next == 0 {
		proof, err := p.log.Segments.Proof(ctx)
		if err != nil {
			return err
		}
		whole = proof.Next <= end.Next
	}
	if whole && seq > 0 {
		p.resume = min(cmp.Or(p.resume, seq), seq)
	}
	return nil
}
