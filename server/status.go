package server

import (
	"bufio"
	"bytes"
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/quota"
)

// segmentBytes is about the memory that one listed segment takes.
const segmentBytes = 160

type statusRequest struct {
	Segments bool `query:"segments" doc:"List every segment, if there are at most 100000."`
}

func (s *Server) addStatus() {
	turn := quota.NewTurns(1, "too many requests are waiting for the status")
	rawRoute(s, operators, huma.Operation{
		OperationID: "get-status", Method: http.MethodGet, Path: "/v1/status",
		Summary:   "Show where each log lives, and who holds its safe point",
		Responses: s.responses(jsonType, schemaOf[daybook.Status](s)),
	}, func(ctx context.Context, w http.ResponseWriter, r *http.Request, c caller, in *statusRequest) error {
		return s.respond(ctx, w, r, c, turn, func(ctx context.Context) (draft, error) {
			status, err := s.status(ctx, c, daybook.StatusOptions{})
			switch {
			case err != nil:
				return draft{}, err
			case in.Segments:
				return s.draftSegments(ctx, c, status)
			}
			return s.draftOf(c, marshal(status))
		})
	})
}

// status reads files, so one is made at a time.
func (s *Server) status(ctx context.Context, c caller, opts daybook.StatusOptions) (daybook.Status, error) {
	if err := s.surveyors.Begin(ctx, c); err != nil {
		return daybook.Status{}, err
	}
	defer s.surveyors.End()
	status, err := s.reader.Status(ctx, opts)
	if s.opts.Failure != nil {
		if f := s.opts.Failure(); f != nil {
			status.Failures = append(status.Failures, *f)
		}
	}
	return status, err
}

// draftSegments finds room for the list of segments before it makes it, by the totals in brief.
func (s *Server) draftSegments(ctx context.Context, c caller, brief daybook.Status) (draft, error) {
	n := 0
	for _, log := range []daybook.LogStatus{brief.Input, brief.Events} {
		n += log.Live.Segments + log.Archived.Segments + log.Remote.Segments
	}
	if n > s.maxListed {
		return draft{}, problemf(http.StatusRequestEntityTooLarge,
			"there are %d segments, and the server lists at most %d: run `%s status --segments` on its folder", n, s.maxListed, s.opts.Program)
	}
	release, err := s.reserve(c, len(marshal(brief))+n*segmentBytes)
	if err != nil {
		return draft{}, err
	}
	status, err := s.status(ctx, c, daybook.StatusOptions{Segments: true})
	if err != nil {
		release()
		return draft{}, err
	}
	return draft{release: release, write: func(w http.ResponseWriter) { writeStatus(w, status) }}, nil
}

// writeStatus sends what marshal would give, without holding the segments as text. It
// encodes the status with two empty lists, and fills them in on the way out.
func writeStatus(w http.ResponseWriter, status daybook.Status) {
	lists := [][]daybook.Segment{status.Input.Segments, status.Events.Segments}
	status.Input.Segments, status.Events.Segments = []daybook.Segment{}, []daybook.Segment{}
	// No string can hold this text, since its quotes would be escaped there.
	parts := bytes.SplitAfter(marshal(status), []byte(`"segments":[`))
	out := bufio.NewWriterSize(w, smallBytes)
	for i, part := range parts {
		_, _ = out.Write(part) // Flush repeats the error
		if i < len(lists) {
			writeList(out, lists[i], func(text []byte, segment *daybook.Segment) []byte {
				return append(text, bytes.TrimSpace(marshal(segment))...)
			})
		}
	}
	_ = out.Flush() // a client that has gone needs no answer
}
