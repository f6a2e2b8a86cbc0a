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
	input, inputFile := firstLost(f.Inputs.Log, &w.inputs, newest.InputSeq)
	event, eventFile := firstLost(f.Events.Log, &w.events, newest.EventSeq)
	if inputFile == "" && eventFile == "" {
		return ""
	}
	// What was the last segment at the last look may have been covered and pruned since.
	start, _ := f.Start() // a damaged start excuses nothing
	if input < start.InputFloor.First {
		inputFile = ""
	}
	if event < start.EventFloor.First {
		eventFile = ""
	}
	return cmp.Or(inputFile, eventFile)
}

// firstLost brings known up to date. It leaves I/O errors for readers and the writer to report.
func firstLost(log *history.Log, known *[]history.Segment, covered uint64) (first uint64, file string) {
	live, err := log.Segments.ListLive()
	if err != nil {
		return 0, ""
	}
	before := *known
	*known = live
	for _, s := range before[max(history.Locate(before, covered+1), 0):] {
		if i := history.Locate(live, s.First); i >= 0 && live[i].First == s.First {
			continue
		}
		if moved, err := log.Segments.LookUp(s.First); err == nil && len(moved.Copies) == 0 {
			return s.First, log.File(s.Copies[0])
		}
	}
	return 0, ""
}
