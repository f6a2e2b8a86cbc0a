package tiering

import (
	"github.com/daybook/daybook/internal/cursor"
	"github.com/daybook/daybook/internal/snapshot"
)

// A SafePoint is the seq up to which a log may be archived.
type SafePoint struct {
	Seq uint64
	// Cursor names the cursor that keeps it from being higher, or is "" if a snapshot does.
	Cursor string
}

// SafePoints keep live what a restart may replay, which is everything after the oldest
// intact snapshot, and the events that a cursor has yet to read.
type SafePoints struct{ Input, Events SafePoint }

// FindSafePoints takes where the oldest intact snapshot was taken, and all cursors.
func FindSafePoints(oldest snapshot.Point, cursors []cursor.Cursor) SafePoints {
	safe := SafePoints{Input: SafePoint{Seq: oldest.Input}, Events: SafePoint{Seq: oldest.Event}}
	for _, c := range cursors {
		if c.Seq < safe.Events.Seq {
			safe.Events = SafePoint{Seq: c.Seq, Cursor: c.Name}
		}
	}
	return safe
}
