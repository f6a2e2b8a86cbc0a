package server

import (
	"context"
	"errors"
	"net/http"

	"github.com/daybook/daybook"
)

// ViewAt is [Call.View] of the machine as it was at a moment, which a client has written as the seq of an
// input or as a time: see [daybook.ParseMoment]. With "" it is View itself. Other text gets 400, and a
// seq after the last input 404.
//
// The machine is made for this call by [daybook.Reader.StateAt], and must not be kept. The server has one
// such machine at a time. Neither inputs nor the other routes wait for it.
func (c Call) ViewAt(ctx context.Context, at string, read func(m daybook.Machine, at daybook.Position)) error {
	if at == "" {
		return c.View(ctx, read)
	}
	moment, err := daybook.ParseMoment(at)
	if err != nil {
		return problemf(http.StatusBadRequest, "the moment %v", err)
	}
	view := func() { err = c.server.viewPast(ctx, caller(c.Caller), moment, read) }
	if c.turn == nil {
		view()
	} else {
		c.turn.Lend(view)
	}
	return err
}

func (s *Server) viewPast(ctx context.Context, c caller, at daybook.Moment, read func(daybook.Machine, daybook.Position)) error {
	if err := s.replayers.Begin(ctx, c); err != nil {
		return err
	}
	defer s.replayers.End()
	if err := s.decoders.Begin(ctx, c); err != nil {
		return err
	}
	state, err := func() (daybook.State, error) {
		defer s.decoders.End()
		return s.reader.StateAt(ctx, s.def, at)
	}()
	if len(state.Warnings) > 0 {
		w := state.Warnings[0]
		s.log.Warn("a past state had to begin at an earlier snapshot", "passed_over", len(state.Warnings), "file", w.File, "error", w.Error)
	}
	switch {
	case errors.Is(err, daybook.ErrPastEnd):
		return problemf(http.StatusNotFound, "%v", err)
	case err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded):
		return problemf(http.StatusServiceUnavailable, "the replay up to that moment has not ended in time: the server is busy, or that history lacks archived snapshots")
	case err != nil:
		return err
	}
	read(state.Machine, state.Position)
	return nil
}
