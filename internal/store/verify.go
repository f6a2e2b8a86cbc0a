package store

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/daybook/daybook/internal/segment"
)

// A Finding is what verification found in one segment.
type Finding struct {
	Segment
	// Sound lists the copies that passed, nearest first.
	Sound []Copy
	// Damage has an entry for each other copy, and for a segment that does not
	// continue the one before it.
	Damage []*DamageError
	// Next is the seq after the last record of a sound copy.
	Next uint64
}

// Verify checks every checksum in every copy of every segment, and that the
// segments make up one history. It calls report for each, oldest first, and with
// no copies for a run of missing records. Its own error is never damage.
func (l *Log) Verify(ctx context.Context, report func(Finding)) error {
	reportMissing := func(d *DamageError) { report(Finding{Segment: Segment{First: d.Seq}, Damage: []*DamageError{d}}) }
	list, err := l.listBorn(ctx)
	if damage, ok := errors.AsType[*DamageError](err); ok {
		reportMissing(damage)
		return nil
	}
	if err != nil || len(list) == 0 {
		return err
	}

	// before is the previous segment, unless no copy of it was sound.
	before := &extent{end: segment.Position{Next: l.Origin}, sealed: true}
	for i := 0; ; i++ {
		missing := func() bool {
			return before != nil && before.sealed && (i == len(list) || list[i].First > before.end.Next)
		}
		if missing() {
			// The listing may be out of date, or have missed a file that was moving.
			if list, err = l.List(); err != nil {
				return err
			}
			if i > 0 {
				i = locate(list, before.copy.First) + 1
			}
		}
		if missing() {
			reportMissing(l.gap(list, before.end.Next))
			before = nil
		}
		if i == len(list) {
			return nil
		}
		finding, e, err := l.verifySegment(ctx, list[i])
		if err != nil {
			return err
		}
		if before != nil && e != nil {
			if damage := l.checkFit(list, before.end, e); damage != nil {
				finding.Damage = append(finding.Damage, damage)
			}
		}
		report(finding)
		before = e
	}
}

// verifySegment looks twice before it reports damage, and again for as long as
// the segment's copies keep moving.
func (l *Log) verifySegment(ctx context.Context, s Segment) (Finding, *extent, error) {
	for looked := false; ; looked = true {
		finding, e, err := l.verifyCopies(ctx, s)
		if !errors.Is(err, fs.ErrNotExist) && (err != nil || len(finding.Damage) == 0 || looked) {
			return finding, e, err
		}
		moved, lookErr := l.lookUp(s.First)
		if lookErr != nil || err != nil && (len(moved.Copies) == 0 || slices.Equal(moved.Copies, s.Copies)) {
			return Finding{}, nil, errors.Join(err, lookErr)
		}
		if len(moved.Copies) > 0 {
			s = moved
		}
	}
}

// verifyCopies also returns the extent of the nearest sound copy.
func (l *Log) verifyCopies(ctx context.Context, s Segment) (Finding, *extent, error) {
	finding := Finding{Segment: s}
	var nearest *extent
	for _, c := range s.Copies {
		e, err := l.verifyCopy(ctx, c)
		if err == nil && nearest != nil && (e.header != nearest.header || e.end.Next != nearest.end.Next || e.end.CRC != nearest.end.CRC) {
			err = &DamageError{File: l.File(c), Seq: c.First, Reason: "it holds other records than " + l.File(nearest.copy)}
		}
		if damage, ok := errors.AsType[*DamageError](err); ok {
			finding.Damage = append(finding.Damage, damage)
			continue
		}
		if err != nil {
			return Finding{}, nil, err
		}
		if finding.Sound = append(finding.Sound, c); nearest == nil {
			nearest, finding.Next = e, e.end.Next
		}
	}
	return finding, nearest, nil
}

func (l *Log) verifyCopy(ctx context.Context, c Copy) (*extent, error) {
	r, err := l.open(c)
	if err != nil {
		return nil, err
	}
	defer r.close()
	e, err := r.measure(ctx)
	if err != nil || !e.sealed {
		return e, err
	}
	err = r.blame(r.checkEnd())
	if IsDamage(err) && c.Place() == Live {
		// A segment is trimmed after it is sealed, and before its successor is
		// written to.
		successor, lookErr := l.lookUp(e.end.Next)
		if lookErr != nil || len(successor.Copies) == 0 {
			return e, lookErr
		}
		if stage, stageErr := l.stage(successor); stage != begun {
			return e, stageErr
		}
	}
	return e, err
}
