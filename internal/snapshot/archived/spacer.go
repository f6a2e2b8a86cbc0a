package archived

import (
	"cmp"
	"context"
	"errors"
	"io"

	"github.com/daybook/daybook/internal/snapshot"
)

// DefaultShare is the percentage that archived snapshots may add to the archives.
const DefaultShare = 5

// A Spacer archives a snapshot only if the history since the one before pays for it. The larger the state, the
// further apart they are. It is for one goroutine, and remembers how large the last one was, so that it seldom
// compresses a state in vain.
type Spacer struct {
	Store *Store
	Draft Draft
	// Share is the most that a snapshot may take, as a percentage of the archives since the one before.
	Share int

	// expected is the compressed size to expect of a state of rawSize bytes, where that is known.
	expected, rawSize int64
}

// A Candidate is a state that could be archived.
type Candidate struct {
	Input, Event uint64
	// RawSize is its size before compression, or 0 if that is not known.
	RawSize int64
	// Take is called only if the state is likely to fit. before is the snapshots before it.
	Take func(before List) (_ snapshot.Header, latest int64, state io.WriterTo, _ error)
}

// Offer archives a state if there is room for it among the snapshots in list, which must have their sizes.
func (s *Spacer) Offer(ctx context.Context, ruler Ruler, list List, c Candidate) (_ Entry, taken bool, _ error) {
	upTo, after := list.Split(c.Input)
	before, at := upTo.Last(), ID{Input: c.Input, Event: c.Event}
	room := func(from, to ID) int64 { return (ruler.upTo(to) - ruler.upTo(from)) * int64(s.Share) / 100 }
	limit, expected := room(before.ID, at), cmp.Or(s.expected, before.Size)
	if c.RawSize > 0 && s.rawSize > 0 {
		expected = int64(float64(expected) * float64(c.RawSize) / float64(s.rawSize))
	}
	if limit <= snapshot.HeadSize || limit < expected || len(after) > 0 && room(at, after[0].ID) < after[0].Size {
		return Entry{}, false, nil
	}
	h, latest, state, err := c.Take(upTo)
	if err != nil {
		return Entry{}, false, err
	}
	e, err := s.Store.Write(ctx, s.Draft, h, latest, state, limit)
	if over, ok := errors.AsType[*snapshot.OverLimitError](err); ok {
		// The margin lets the history get ahead of a state that grows.
		s.expected, s.rawSize = over.Size+over.Size/8, c.RawSize
		return Entry{}, false, nil
	} else if err != nil {
		return Entry{}, false, err
	}
	s.expected, s.rawSize = e.Size, c.RawSize
	return e, true, nil
}
