package heal

import (
	"context"
	"fmt"

	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/wal"
)

// A hole is a run of records that no sound file gives: a gap, or a damaged segment and any gap after it.
type hole struct {
	start, end edge
	// damage is set if the hole begins with a segment that has the bad files.
	damage error
	bad    []history.Copy
	// unsealed says that the writer is still appending to that segment.
	unsealed bool
}

// An edge is where a hole meets a segment. Its checksum is known unless that segment is damaged too.
type edge struct {
	segment.Position
	known bool
}

func (h *hole) closed() bool { return h.start.Next >= h.end.Next && !h.unsealed }

func (h *hole) missing() uint64 {
	if h.damage != nil {
		return 0
	}
	return h.end.Next - h.start.Next
}

// examine returns the hole in which seq lies, or nil if all is well there.
func (l *logHealer) examine(ctx context.Context, seq uint64) (*hole, error) {
	list, err := l.own.Segments.ListBorn(ctx)
	if err == nil {
		list, err = l.own.Segments.Widen(list, max(seq, 1)-1, 2)
	}
	if err != nil || len(list) == 0 {
		return nil, err
	}
	if floor, err := l.own.Segments.Floor(); err != nil || seq < floor.Next {
		return nil, err
	}
	i := history.Locate(list, seq)
	if sealed, err := isSealed(l.own.Log, list, i); err != nil {
		return nil, err
	} else if !sealed {
		return l.examineUnsealed(ctx, list[i])
	}

	h := new(hole)
	if h.end, err = l.startOf(ctx, list[i+1]); err != nil {
		return nil, err
	}
	end, err := l.endOf(ctx, list, i)
	switch {
	case err != nil:
		return nil, err
	case end.known && end.Next <= seq:
		h.start = end
		return h, nil
	case i < 0:
		return nil, nil // the seq lies before the log's start
	}
	if h.start, err = l.endOf(ctx, list, i-1); err != nil {
		return nil, err
	}
	if h.start.Next != list[i].First {
		h.start = edge{Position: segment.Position{Next: list[i].First}}
	}
	for _, c := range list[i].Files() {
		switch err := l.checkFile(ctx, c, h.end); {
		case isBad(err):
			h.bad, h.damage = append(h.bad, c), err
		case err != nil:
			return nil, err
		}
	}
	if h.damage == nil {
		return nil, nil
	}
	return h, nil
}

// isSealed reports whether the writer has finished with the ith segment of a list. i may be -1.
func isSealed(l *history.Log, list []history.Segment, i int) (bool, error) {
	if i < 0 || i+2 != len(list) {
		return i+1 < len(list), nil
	}
	stage, err := l.Segments.Stage(list[i+1])
	if err != nil || stage == wal.Begun {
		return err == nil, err
	}
	// Nothing has been written to its successor, so only its own seal can tell.
	r, err := history.OpenFile(l, list[i].Copies[0])
	if err != nil {
		return true, nil //nolint:nilerr // whoever reads it meets that again
	}
	defer r.Close()
	_, sealed, err := r.End()
	return sealed, err
}

func (l *logHealer) examineUnsealed(ctx context.Context, s history.Segment) (*hole, error) {
	_, err := history.VerifyCopy(ctx, l.own.Log, s.Copies[0])
	if !isBad(err) {
		return nil, err
	}
	at := edge{Position: segment.Position{Next: s.First}}
	return &hole{start: at, end: at, damage: err, unsealed: true}, nil
}

// checkFile reads a sealed file through, and makes sure that it leads to the next segment.
func (l *logHealer) checkFile(ctx context.Context, c history.Copy, next edge) error {
	have, err := verifySealed(ctx, l.shared, c) // through which the status learns of damage
	if err == nil && (have.end.Next > next.Next || have.end.Next == next.Next && next.known && have.end.CRC != next.CRC) {
		return &segment.DamageError{File: l.own.File(c), Seq: c.First, Reason: fmt.Sprintf("it does not lead to the segment that begins at seq %d", next.Next)}
	}
	return err
}

// startOf returns where a segment begins.
func (l *logHealer) startOf(ctx context.Context, s history.Segment) (edge, error) {
	for _, c := range s.Copies {
		switch have, err := spanOf(ctx, l.own.Log, c); {
		case have.header.Log != "":
			return edge{have.header.Start(), true}, nil
		case !isBad(err):
			return edge{}, err
		}
	}
	return edge{Position: segment.Position{Next: s.First}}, nil
}

// endOf returns where the ith segment of a list ends, or for -1 where the log begins.
func (l *logHealer) endOf(ctx context.Context, list []history.Segment, i int) (edge, error) {
	if i < 0 {
		floor, err := l.own.Segments.Floor()
		return edge{floor, true}, err
	}
	for _, c := range list[i].Copies {
		if have, err := spanOf(ctx, l.own.Log, c); !isBad(err) {
			return edge{have.end, err == nil}, err
		}
	}
	return edge{}, nil
}
