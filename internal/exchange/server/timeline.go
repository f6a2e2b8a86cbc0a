package server

import (
	"context"
	"iter"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/daybook/daybook"
)

// A timeline is given out again for reuseFactor times as long as it took to make, up to
// maxReuse. So many consoles on a long history cost no more than one.
const (
	reuseFactor = 4
	maxReuse    = 5 * time.Second
)

// A timeline is what it takes to draw a journal. Its size does not grow with history.
type timeline struct {
	Status      daybook.Status   `json:"status" doc:"As /v1/status gives it, with at most 40 problems and 40 warnings."`
	Input       []span           `json:"input" nullable:"false" doc:"The whole input log in at most 40 spans, oldest first."`
	Events      []span           `json:"events" nullable:"false" doc:"The same for the event log."`
	Samples     []sample         `json:"samples" nullable:"false" doc:"At most 121, from the server's start. The last is of this status."`
	LastFailure *daybook.Failure `json:"last_failure,omitempty" doc:"The newest failure that a sample has met, even if it is over."`
}

// timelines makes one at a time, and keeps the last.
type timelines struct {
	server  *Server
	samples samples
	// The route's one turn guards the rest.
	last    timeline
	expires time.Time
}

func (s *Server) addTimeline() {
	t := &timelines{server: s}
	s.background = append(s.background, t.takeSamples)
	route(s, operators, newTurns(1, "too many requests are waiting for the timeline"), huma.Operation{
		OperationID: "get-timeline", Method: http.MethodGet, Path: "/v1/timeline",
		Summary:     "Sum up both logs, and disk use over time",
		Description: "Segments near a safe point, a snapshot, a cursor or the end stand alone. The runs between them are folded into one span each.",
	}, t.get)
}

func (t *timelines) get(ctx context.Context, c caller, _ *struct{}) (timeline, error) {
	began := time.Now()
	if began.Before(t.expires) {
		return t.last, nil
	}
	status, err := t.server.status(ctx, c, daybook.StatusOptions{})
	if err != nil {
		return timeline{}, err
	}
	made, err := timelineOf(status, t.server.reader.InputSegments(ctx), t.server.reader.EventSegments(ctx))
	if err != nil {
		return timeline{}, err
	}
	t.last = made
	t.last.Samples, t.last.LastFailure = t.samples.upTo(status)
	t.expires = time.Now().Add(min(reuseFactor*time.Since(began), maxReuse))
	return t.last, nil
}

func timelineOf(status daybook.Status, inputs, events iter.Seq2[daybook.Segment, error]) (t timeline, err error) {
	var inputMarks, eventMarks []uint64
	for _, snapshot := range slices.Backward(status.Snapshots) {
		inputMarks, eventMarks = append(inputMarks, snapshot.InputSeq), append(eventMarks, snapshot.EventSeq)
	}
	eventMarks = append(eventMarks, slices.Sorted(maps.Values(status.Cursors))...)
	if t.Input, err = spansOf(status.Input, inputs, inputMarks); err != nil {
		return timeline{}, err
	}
	if t.Events, err = spansOf(status.Events, events, eventMarks); err != nil {
		return timeline{}, err
	}
	status.Problems = slices.Clone(status.Problems[:min(len(status.Problems), maxSpans)])
	status.Warnings = slices.Clone(status.Warnings[:min(len(status.Warnings), maxSpans)])
	t.Status = status
	return t, nil
}
