package tiering

import (
	"cmp"

	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/journal"
)

// A segmentWatch notices when somebody removes a finished segment that no snapshot covers
// yet. The writer itself watches only the last segment of each log.
type segmentWatch struct {
	// inputs and events are the live segments as they were at the last look.
	inputs, events []history.Segment
}

// lostSegment returns the file of such a segment that has gone since the last call, or "".
func (w *segmentWatch) lostSegment(f *journal.Folder, newest Snapshot) string {
	input := firstLost(f.Inputs.Log, &w.inputs, newest.InputSeq)
	event := firstLost(f.Events.Log, &w.events, newest.EventSeq)
	return cmp.Or(input, event)
}

// firstLost brings known up to date. It leaves I/O errors for readers and the writer to report.
func firstLost(log *history.Log, known *[]history.Segment, covered uint64) string {
	live, err := log.Segments.ListLive()
	if err != nil {
		return ""
	}
	before := *known
	*known = live
	for _, s := range before[max(history.Locate(before, covered+1), 0):] {
		if i := history.Locate(live, s.First); i >= 0 && live[i].First == s.First {
			continue
		}
		if moved, err := log.Segments.LookUp(s.First); err == nil && len(moved.Copies) == 0 {
			return log.File(s.Copies[0])
		}
	}
	return ""
}
