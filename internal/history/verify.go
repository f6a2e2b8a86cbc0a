package history

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/wal"
)

// A Finding is what verification found in one segment.
type Finding struct {
	Segment
	// Sound lists the copies that passed, nearest first.
	Sound []Copy
	// Damage has an entry for each other copy, and for a segment that does not
	// continue the one before it.
	Damage []*segment.DamageError
	// Next is the seq after the last record of a sound copy.
	Next uint64
}

// Verify checks every checksum in every copy of every segment, and that the
// segments make up one history. It calls report for each, oldest first, and with
// no copies for a run of missing records. Its own error is never damage.
//
// It takes the catalog's word for the copies in the bucket if the log is [Log.Offline].
func (l *Log) Verify(ctx context.Context, report func(Finding)) error {
	floor, _ := l.Segments.Floor() // the listing meets any error again
	v := verification{log: l, report: report, before: &Extent{Extent: wal.Extent{End: floor, Sealed: true}}}
	list, err := l.Segments.ListBorn(ctx)
	if damage, ok := errors.AsType[*segment.DamageError](err); ok {
		v.reportMissing(damage)
		return nil
	}
	if err != nil || len(list) == 0 {
		return err
	}
	for s, err := range l.Segments.everywhere(list) {
		if err == nil {
			err = v.catchUp(ctx, []Segment{s})
		}
		if err == nil {
			err = v.verify(ctx, s)
		}
		if err != nil {
			return err
		}
	}
	return v.catchUp(ctx, nil)
}

type verification struct {
	log    *Log
	report func(Finding)
	// before is the previous segment, unless no copy of it was sound.
	before *Extent
}

func (v *verification) reportMissing(d *segment.DamageError) {
	v.report(Finding{Segment: Segment{First: d.Seq}, Damage: []*segment.DamageError{d}})
	v.before = nil
}

// catchUp verifies any segments that must lie between the last one and the coming one, if there is
// one, and reports them if they are missing. The listing may be out of date, or may have missed a
// file that was moving.
func (v *verification) catchUp(ctx context.Context, coming []Segment) error {
	for v.before != nil && v.before.Sealed {
		next := v.before.End.Next
		if len(coming) > 0 && coming[0].First <= next || len(coming) == 0 && v.log.Limit.endsAtSeal(next) {
			break
		}
		s, err := v.log.Segments.LookUp(next)
		if err != nil {
			return err
		}
		if len(s.Copies) == 0 && v.log.Segments.isPruned(next) {
			v.before = nil
		} else if len(s.Copies) == 0 || v.before.Header.First == next && v.before.End.Offset > 0 {
			v.reportMissing(v.log.Segments.gap(coming, next))
		} else if err := v.verify(ctx, s); err != nil {
			return err
		}
	}
	return nil
}

func (v *verification) verify(ctx context.Context, s Segment) error {
	finding, e, err := verifySegment(ctx, v.log, s)
	if (err != nil || len(finding.Damage) > 0) && v.log.Segments.isPruned(s.First) {
		v.before = nil
		return nil
	}
	if err != nil {
		return err
	}
	if v.before != nil && e != nil {
		if damage := v.log.Segments.CheckFit([]Segment{s}, v.before.End, e); damage != nil {
			finding.Damage = append(finding.Damage, damage)
		}
	}
	v.report(finding)
	v.before = e
	return nil
}

// verifySegment looks twice before it reports damage, and again for as long as
// the segment's copies keep moving.
func verifySegment(ctx context.Context, l *Log, s Segment) (Finding, *Extent, error) {
	for looked := false; ; looked = true {
		finding, e, err := verifyCopies(ctx, l, s)
		if !errors.Is(err, fs.ErrNotExist) && (err != nil || len(finding.Damage) == 0 || looked) {
			return finding, e, err
		}
		moved, lookErr := l.Segments.LookUp(s.First)
		if lookErr != nil || err != nil && (len(moved.Copies) == 0 || slices.Equal(moved.Copies, s.Copies)) {
			return Finding{}, nil, errors.Join(err, lookErr)
		}
		if len(moved.Copies) > 0 {
			s = moved
		}
	}
}

// verifyCopies also returns the extent of the nearest sound copy.
func verifyCopies(ctx context.Context, l *Log, s Segment) (Finding, *Extent, error) {
	finding := Finding{Segment: s}
	var nearest *Extent
	for _, c := range s.Copies {
		e, err := VerifyCopy(ctx, l, c)
		if err == nil && nearest != nil && (e.Header.Unbranched() != nearest.Header.Unbranched() || e.End.Next != nearest.End.Next || e.End.CRC != nearest.End.CRC) {
			err = &segment.DamageError{File: l.File(c), Seq: c.First, Reason: "it holds other records than " + l.File(nearest.Copy)}
		}
		if damage, ok := errors.AsType[*segment.DamageError](err); ok {
			finding.Damage = append(finding.Damage, damage)
			continue
		}
		if err != nil {
			return Finding{}, nil, err
		}
		finding.Sound = append(finding.Sound, c)
		if nearest == nil {
			nearest, finding.Next = e, e.End.Next
		}
	}
	return finding, nearest, nil
}

// VerifyCopy reads one copy through, and checks every checksum in it.
func VerifyCopy(ctx context.Context, l *Log, c Copy) (*Extent, error) {
	if c.Place() == Remote && !l.Source.MaySendRequests() {
		return CatalogExtent(l, c), nil
	}
	r, err := OpenCopy(ctx, l, c)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	e, err := r.Measure(ctx)
	if err != nil || !e.Sealed {
		return e, err
	}
	err = r.blame(r.checkEnd())
	if segment.IsDamage(err) && c.Place() == Live {
		// A segment is trimmed after it is sealed, and before its successor is
		// written to.
		successor, lookErr := l.Segments.LookUp(e.End.Next)
		if lookErr != nil || len(successor.Copies) == 0 {
			return e, lookErr
		}
		if stage, stageErr := l.Segments.Stage(successor); stage != wal.Begun {
			return e, stageErr
		}
	}
	return e, err
}
