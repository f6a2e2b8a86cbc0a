// Package timeline sums up a journal's segments and its disk use over time, for the console to draw.
package timeline

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/daybook/daybook"
)

// A timeline is given out again for reuseFactor times as long as it took to make, up to
// maxReuse. So many consoles on a long history cost no more than one.
const (
	reuseFactor = 4
	maxReuse    = 5 * time.Second
)

// A Timeline is what it takes to draw a journal. Its size does not grow with history.
type Timeline struct {
	Status      daybook.Status   `json:"status" doc:"As /v1/status gives it, with at most 40 problems and 40 warnings."`
	Input       []Span           `json:"input" nullable:"false" doc:"The whole input log in at most 40 spans, oldest first."`
	Events      []Span           `json:"events" nullable:"false" doc:"The same for the event log."`
	Samples     []Sample         `json:"samples" nullable:"false" doc:"At most 121, from the server's start. The last is of this status."`
	LastFailure *daybook.Failure `json:"last_failure,omitempty" doc:"The newest failure that a sample has met, even if it is over."`
	// Program and Dir are left to the server.
	Program string `json:"program" doc:"The name of the command line that operates this journal."`
	Dir     string `json:"dir,omitempty" doc:"The journal's folder on the server."`
}

// A Recorder makes timelines, and keeps the last. The zero value is ready.
type Recorder struct {
	samples samples
	last    Timeline
	expires time.Time
}

// Timeline returns the journal's timeline. It is for one caller at a time.
func (t *Recorder) Timeline(ctx context.Context, reader *daybook.Reader, readStatus func(context.Context) (daybook.Status, error)) (Timeline, error) {
	began := time.Now()
	if began.Before(t.expires) {
		return t.last, nil
	}
	status, err := readStatus(ctx)
	if err != nil {
		return Timeline{}, err
	}
	made, err := timelineOf(status, reader.InputSegments(ctx), reader.EventSegments(ctx))
	if err != nil {
		return Timeline{}, err
	}
	t.last = made
	t.last.Samples, t.last.LastFailure = t.samples.upTo(status)
	t.expires = time.Now().Add(min(reuseFactor*time.Since(began), maxReuse))
	return t.last, nil
}

func timelineOf(status daybook.Status, inputs, events iter.Seq2[daybook.Segment, error]) (t Timeline, err error) {
	var inputMarks, eventMarks []uint64
	for _, snapshot := range slices.Backward(status.Snapshots) {
		inputMarks, eventMarks = append(inputMarks, snapshot.InputSeq), append(eventMarks, snapshot.EventSeq)
	}
	eventMarks = append(eventMarks, slices.Sorted(maps.Values(status.Cursors))...)
	start := cmp.Or(status.Pruned, &daybook.Start{FirstInput: 1, FirstEvent: 1})
	if t.Input, err = spansOf(status.Input, start.FirstInput, inputs, inputMarks, status.Problems); err != nil {
		return Timeline{}, err
	}
	if t.Events, err = spansOf(status.Events, start.FirstEvent, events, eventMarks, status.Problems); err != nil {
		return Timeline{}, err
	}
	status.Problems = slices.Clone(status.Problems[:min(len(status.Problems), maxSpans)])
	status.Warnings = slices.Clone(status.Warnings[:min(len(status.Warnings), maxSpans)])
	t.Status = status
	return t, nil
}
