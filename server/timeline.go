package server

import (
	"context"
	"net/http"
	"path/filepath"

	"github.com/danielgtaylor/huma/v2"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/quota"
	"github.com/daybook/daybook/internal/timeline"
)

func (s *Server) addTimeline() {
	var recorder timeline.Recorder
	dir := absolute(s.opts.Dir)
	statusFor := func(c caller) func(context.Context) (daybook.Status, error) {
		return func(ctx context.Context) (daybook.Status, error) { return s.status(ctx, c, daybook.StatusOptions{}) }
	}
	s.background = append(s.background, func(ctx context.Context) { recorder.TakeSamples(ctx, statusFor(caller{Operator: true})) })
	route(s, operators, quota.NewTurns(1, "too many requests are waiting for the timeline"), huma.Operation{
		OperationID: "get-timeline", Method: http.MethodGet, Path: "/v1/timeline",
		Summary:     "Sum up both logs, and disk use over time",
		Description: "Segments near a safe point, a snapshot, a cursor, damage or the end stand alone. The runs between them are folded into one span each.",
	}, func(ctx context.Context, c caller, _ *struct{}) (timeline.Timeline, error) {
		made, err := recorder.Timeline(ctx, s.reader, statusFor(c))
		made.Program, made.Dir = s.opts.Program, dir
		return made, err
	})
}

// absolute lets a suggested command be run from any folder.
func absolute(dir string) string {
	if full, err := filepath.Abs(dir); err == nil && dir != "" {
		return full
	}
	return dir
}
