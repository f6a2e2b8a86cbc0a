package server

import (
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/quota"
)

type dropCursorRequest struct {
	Name string `path:"name" docPattern:"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$"`
}

type setCursorRequest struct {
	Name string `path:"name" docPattern:"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$" doc:"1 to 64 letters, digits and . _ - that begin with a letter or digit."`
	Body struct {
		Seq uint64 `json:"seq" doc:"The last event that the cursor's reader is done with."`
	}
}

type cursor struct {
	Name string `json:"name"`
	Seq  uint64 `json:"seq"`
}

func (s *Server) addOperations() {
	route(s, operators, nil, huma.Operation{
		OperationID: "take-snapshot", Method: http.MethodPost, Path: "/v1/snapshots",
		Summary:     "Take a snapshot",
		Description: "The answer comes once it is durable, and archiving follows. With no input since the last snapshot, it is that one. Before the first input there is none, and file is empty.",
	}, func(ctx context.Context, _ caller, _ *struct{}) (daybook.Snapshot, error) {
		return s.journal.Snapshot(ctx)
	})

	cursorWriters := quota.NewTurns(maxCursorWriters, "too many requests are waiting to change a cursor")
	route(s, operators, cursorWriters, huma.Operation{
		OperationID: "set-cursor", Method: http.MethodPut, Path: "/v1/cursors/{name}",
		Summary: "Set a cursor, which keeps later events live",
	}, func(ctx context.Context, _ caller, in *setCursorRequest) (cursor, error) {
		return cursor{Name: in.Name, Seq: in.Body.Seq}, s.reader.SetCursor(ctx, in.Name, in.Body.Seq)
	})

	route(s, operators, cursorWriters, huma.Operation{
		OperationID: "drop-cursor", Method: http.MethodDelete, Path: "/v1/cursors/{name}",
		Summary: "Drop a cursor",
	}, func(ctx context.Context, _ caller, in *dropCursorRequest) (struct{}, error) {
		return struct{}{}, s.reader.DropCursor(ctx, in.Name)
	})
}

// addProbes adds two routes that need no token, and so give no detail. A full disk or
// a broker that is down fails neither: a restart would not help, and an operator still
// has to reach the server.
func (s *Server) addProbes() {
	healthy := func() error {
		if err := s.journal.Err(); errors.Is(err, daybook.ErrStopped) {
			return err
		}
		return nil
	}
	ready := func() error {
		if s.running.Err() != nil || s.draining.Load() {
			return errStopping
		}
		err := s.journal.Err()
		if err == nil && s.standing != nil {
			_, err = s.standing.get()
		}
		return err
	}
	for _, probe := range []struct {
		name, summary string
		check         func() error
	}{
		{"healthz", "Fail once the journal has stopped", healthy},
		{"readyz", "Fail once the journal has stopped or shutdown has begun, and while a node has no majority or is far behind", ready},
	} {
		s.api.OpenAPI().AddOperation(&huma.Operation{
			OperationID: probe.name, Method: http.MethodGet, Path: "/" + probe.name, Summary: probe.summary, Tags: []string{"probes"},
			Responses: s.responses("text/plain", &huma.Schema{Type: huma.TypeString}),
		})
		s.mux.HandleFunc("GET /"+probe.name, func(w http.ResponseWriter, r *http.Request) {
			if err := probe.check(); err != nil {
				s.fail(w, r, caller{}, err)
				return
			}
			writeOK(w)
		})
	}
}

func writeOK(w http.ResponseWriter) {
	_, _ = io.WriteString(w, "ok\n") // a client that has gone needs no answer
}
