package daybook

import (
	"github.com/daybook/daybook/internal/cursor"
	"github.com/daybook/daybook/internal/snapshot"
)

const (
	heldBySnapshot = "snapshot"
	heldByCursor   = "cursor:"
)

// A safePoint is the seq up to which a log may be archived.
type safePoint struct {
	seq    uint64
	heldBy string
}

// safePoints keeps live what a restart may replay, which is everything after the
// oldest sound snapshot, and what a cursor has yet to read.
func safePoints(oldest snapshot.Point, cursors []cursor.Cursor) (input, events safePoint) {
	input, events = safePoint{oldest.Input, heldBySnapshot}, safePoint{oldest.Event, heldBySnapshot}
	for _, c := range cursors {
		if c.Seq < events.seq {
			events = safePoint{seq: c.Seq, heldBy: heldByCursor + c.Name}
		}
	}
	return input, events
}
