package history

import (
	"context"
	"errors"
	"fmt"

	"github.com/daybook/daybook/internal/segment"
)

// CheckFit checks that next begins where the segment before it ends.
func (l *Lister) CheckFit(list []Segment, end segment.Position, next *Extent) *segment.DamageError {
	switch h := next.Header; {
	case h.First > end.Next:
		return l.gap(list, end.Next)
	case h.First < end.Next:
		return l.overlap(next.Copy, end.Next)
	case h.CRC != end.CRC:
		return l.misfit(next.Copy)
	}
	return nil
}

// gap is the error for records from first on that no file holds. list has the
// segments that do exist.
func (l *Lister) gap(list []Segment, first uint64) *segment.DamageError {
	reason := fmt.Sprintf("the segment is missing, and with it every seq from %d on: the one before it is sealed", first)
	if i := Locate(list, first) + 1; i < len(list) {
		reason = fmt.Sprintf("the segment is missing: no file holds seqs %d to %d", first, list[i].First-1)
	}
	if damage, ok := errors.AsType[*segment.DamageError](l.source.CheckCatalog(true)); ok {
		reason += "; " + damage.File + " may have listed it, but " + damage.Reason
	}
	reason += l.source.MissingHint(first)
	l.cache.suspect(first)
	return &segment.DamageError{File: fileOf(l.Identity, Copy{First: first}), Seq: first, Reason: reason}
}

// overlap is the error for a segment that begins before the one before it ends.
func (l *Lister) overlap(c Copy, next uint64) *segment.DamageError {
	return &segment.DamageError{File: fileOf(l.Identity, c), Seq: c.First,
		Reason: fmt.Sprintf("the segment overlaps the one before it, which holds seqs %d to %d too", c.First, next-1)}
}

// misfit is the error for a segment whose running checksum is not the one that
// the segment before it ends with.
func (l *Lister) misfit(c Copy) *segment.DamageError {
	damage := &segment.DamageError{File: fileOf(l.Identity, c), Seq: c.First,
		Reason: fmt.Sprintf("either this segment or the one that ends at seq %d belongs to another history: their running checksums do not meet", c.First-1)}
	l.cache.addDamage(c, sighting{Damage: *damage, where: atJoin})
	l.cache.suspect(c.First)
	l.cache.suspect(max(c.First, 1) - 1)
	return damage
}

// confirmGap lists again, and returns nil if a segment begins at first after all.
func (l *Lister) confirmGap(ctx context.Context, first uint64) (*segment.DamageError, error) {
	list, err := l.ListBorn(ctx)
	if err == nil {
		list, err = l.Widen(list, first, 1)
	}
	if i := Locate(list, first); err != nil || i >= 0 && list[i].First == first || l.isPruned(first) {
		return nil, err
	}
	return l.gap(list, first), nil
}
