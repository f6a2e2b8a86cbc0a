package store

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/daybook/daybook/internal/segment"
)

// An Info describes a segment by its nearest copy.
type Info struct {
	Copy
	// Next is the seq after its last record.
	Next uint64
	// Bytes is the size of the segment, and Stored the size of the file. A last
	// segment's file also holds the room that is reserved for it.
	Bytes, Stored int64
	// Damage is what a glance shows to be wrong with the segment or missing before
	// it. The other fields may then be guesses.
	Damage *DamageError
}

// Survey describes each segment, oldest first. It reads the last one through,
// and only the two ends of the others. Its own error is never damage.
func (l *Log) Survey(ctx context.Context, report func(Info)) error {
	list, err := l.listBorn(ctx)
	if damage, ok := errors.AsType[*DamageError](err); ok {
		report(Info{Copy: Copy{First: l.Origin}, Next: l.Origin, Damage: damage})
		return nil
	}
	if err != nil {
		return err
	}
	next := l.Origin
	for i, s := range list {
		info, sealed, err := l.describe(ctx, s)
		if damage, ok := errors.AsType[*DamageError](err); ok {
			info.Damage, info.Next = damage, max(damage.Seq, s.First)
			if i+1 < len(list) {
				info.Next = list[i+1].First
			}
		} else if err != nil {
			return err
		}
		switch {
		case s.First < next:
			info.Damage = l.overlap(info.Copy, next)
		case s.First > next:
			info.Damage, err = l.confirmGap(ctx, next)
		case sealed && i+1 == len(list):
			info.Damage, err = l.confirmGap(ctx, info.Next)
		}
		if err != nil && !IsDamage(err) {
			return err
		}
		report(info)
		next = info.Next
	}
	return nil
}

// confirmGap lists again, and returns nil if a segment begins at first after all.
func (l *Log) confirmGap(ctx context.Context, first uint64) (*DamageError, error) {
	list, err := l.listBorn(ctx)
	if i := locate(list, first); err != nil || i >= 0 && list[i].First == first {
		return nil, err
	}
	return l.gap(list, first), nil
}

func (l *Log) describe(ctx context.Context, s Segment) (info Info, sealed bool, err error) {
	r, err := l.openNearest(&s)
	if info.Copy = s.Copies[0]; err != nil {
		return info, false, err
	}
	defer r.close()
	if info.Stored, err = r.file.Size(); err != nil {
		return info, false, err
	}
	end, sealed, err := r.end()
	if err == nil && !sealed {
		var e *extent
		if e, err = r.measure(ctx); err == nil {
			sealed = e.sealed
		}
		end = r.position()
	}
	info.Next, info.Bytes = end.Next, end.Offset
	return info, sealed, err
}

// Claims returns the journal ids in a few of the log's segments, as far as they
// can be read. exists says whether the log has any file at all.
func (s Segments) Claims() (ids []segment.ID, exists bool, err error) {
	l := &Log{Segments: s}
	for moved := true; moved && len(ids) == 0; {
		list, err := s.List()
		if err != nil || len(list) == 0 {
			return nil, false, err
		}
		// The first two and the last two, so that one bad file is outvoted.
		if len(list) > 4 {
			list = slices.Delete(list, 2, len(list)-2)
		}
		moved = false
		for _, seg := range list {
			switch r, err := l.openAny(seg.Copies[0]); {
			case err == nil:
				ids = append(ids, r.header.Journal)
				r.close()
			case errors.Is(err, fs.ErrNotExist):
				again, _ := s.lookUp(seg.First)
				moved = moved || !slices.Equal(again.Copies, seg.Copies)
			case !IsDamage(err):
				return nil, true, err
			}
		}
	}
	return ids, true, nil
}

// Majority returns the id that most claims give, and the earliest on a tie.
func Majority(claims []segment.ID) (id segment.ID) {
	votes := map[segment.ID]int{}
	for _, claim := range claims {
		votes[claim]++
	}
	most := 0
	for _, claim := range claims {
		if votes[claim] > most {
			id, most = claim, votes[claim]
		}
	}
	return id
}
