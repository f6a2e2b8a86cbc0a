package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/daybook/daybook"
)

type pruneRequest struct {
	Body struct {
		BeforeSeq  uint64    `json:"before_seq,omitempty" doc:"Only inputs before this one may go."`
		BeforeTime time.Time `json:"before_time,omitzero" required:"false" doc:"Only inputs before this time may go. Give this or before_seq."`
		Apply      bool      `json:"apply,omitempty" doc:"Without it, the answer is a plan and nothing is changed."`
	}
}

func (s *Server) addPrune() {
	rawRoute(s, operators, huma.Operation{
		OperationID: "prune", Method: http.MethodPost, Path: "/v1/prune",
		Summary: "Plan to delete the oldest history for good, or do so",
		Description: "With apply, the history that is to go is replayed first, so the answer may take as long as a replay check. " +
			"If the client hangs up before that has ended, nothing is pruned. In a cluster, ask any node.",
		Responses: s.responses(jsonType, schemaOf[daybook.PruneReport](s)),
	}, s.prune)
}

// prune is not bound by the work timeout.
func (s *Server) prune(ctx context.Context, w http.ResponseWriter, r *http.Request, c caller, in *pruneRequest) error {
	if err := s.checkNotRevoked(r, c); err != nil {
		return err
	}
	control := http.NewResponseController(w)
	_, _ = control.SetReadDeadline(time.Time{}), control.SetWriteDeadline(time.Time{}) // where that fails, there are none
	report, err := s.journal.Prune(ctx, daybook.PruneOptions{BeforeSeq: in.Body.BeforeSeq, BeforeTime: in.Body.BeforeTime, Apply: in.Body.Apply})
	s.limitSending(w)
	_, damaged := errors.AsType[*daybook.DamageError](err)
	_, diverged := errors.AsType[*daybook.DivergenceError](err)
	switch {
	case damaged, diverged:
		return problemf(http.StatusConflict, "%v", err).coded("unproven")
	case errors.Is(err, daybook.ErrLocked):
		return problemf(http.StatusConflict, "%v", err)
	case err != nil:
		return err
	}
	w.Header().Set("Content-Type", jsonType)
	_, _ = w.Write(marshal(report)) // a client that has gone needs no answer
	return nil
}

// checkKept refuses an event that has been pruned, even if it is still in memory.
func (s *Server) checkKept(ctx context.Context, event uint64) error {
	start, err := s.reader.Start(ctx)
	if err == nil && event < start.FirstEvent {
		return &daybook.PrunedError{Asked: fmt.Sprintf("event %d", event), FirstInput: start.FirstInput, FirstEvent: start.FirstEvent}
	}
	return err
}
