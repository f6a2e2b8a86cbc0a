package store

import (
	"errors"
	"fmt"

	"github.com/daybook/daybook/internal/segment"
)

// A DamageError says that stored history is not what was written, or is missing.
type DamageError = segment.DamageError

// Detail is e's message without the file.
func Detail(e *DamageError) string { return segment.Detail(e) }

// IsDamage reports whether err is a [*DamageError].
func IsDamage(err error) bool {
	_, ok := errors.AsType[*DamageError](err)
	return ok
}

// Blame names the file in an error from reading it at seq or later. A fault in
// its bytes becomes a [*DamageError].
func Blame(file string, seq uint64, err error) error {
	if fault, ok := errors.AsType[*segment.Fault](err); ok {
		return &DamageError{File: file, Offset: fault.Offset, Seq: max(seq, fault.Seq), Reason: fault.Reason}
	}
	if _, ok := errors.AsType[*segment.VersionError](err); ok {
		return fmt.Errorf("%s: %w", file, err)
	}
	return err
}

// gap is the error for records from first on that no file holds. list has the
// segments that do exist.
func (l *Log) gap(list []Segment, first uint64) *DamageError {
	reason := fmt.Sprintf("the segment is missing, and with it every seq from %d on: the one before it is sealed", first)
	if i := locate(list, first) + 1; i < len(list) {
		reason = fmt.Sprintf("the segment is missing: no file holds seqs %d to %d", first, list[i].First-1)
	}
	if damage, ok := errors.AsType[*DamageError](l.CheckCatalog(true)); ok {
		reason += "; " + damage.File + " may have listed it, but " + damage.Reason
	}
	reason += l.misplacedHint(first)
	return &DamageError{File: l.File(Copy{First: first}), Seq: first, Reason: reason}
}

// overlap is the error for a segment that begins before the one before it ends.
func (l *Log) overlap(c Copy, next uint64) *DamageError {
	return &DamageError{File: l.File(c), Seq: c.First,
		Reason: fmt.Sprintf("the segment overlaps the one before it, which holds seqs %d to %d too", c.First, next-1)}
}

// misfit is the error for a segment whose running checksum is not the one that
// the segment before it ends with.
func (l *Log) misfit(c Copy) *DamageError {
	damage := &DamageError{File: l.File(c), Seq: c.First,
		Reason: fmt.Sprintf("either this segment or the one that ends at seq %d belongs to another history: their running checksums do not meet", c.First-1)}
	if l.Cache != nil {
		l.Cache.damage.add(c, sighting{DamageError: *damage, where: atJoin})
	}
	return damage
}
