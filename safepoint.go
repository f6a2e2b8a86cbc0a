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
func safePoints(sound []*snapshot.File, cursors []cursor.Cursor) (input, events safePoint) {
	input.heldBy, events.heldBy = heldBySnapshot, heldBySnapshot
	if len(sound) > 0 {
		input.seq, events.seq = sound[0].Input, sound[0].Event
	}
	for _, c := range cursors {
		if c.Seq < events.seq {
			events = safePoint{seq: c.Seq, heldBy: heldByCursor + c.Name}
		}
	}
	return input, events
}
