package server

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tail"
)

// A journal is all that the server needs of a [daybook.Journal]. History, the status and the
// cursors come through its Reader.
type journal interface {
	tail.Journal
	Durable() daybook.Position
	SubmitRequest(context.Context, daybook.Request) ([]daybook.Result, error)
	MaxRecordSize() int
	HasKey(ctx context.Context, caller, key string) (bool, error)
	Recall(ctx context.Context, caller, key string) ([]daybook.Result, error)
	View(context.Context, func(daybook.Machine, daybook.Position)) error
	Snapshot(context.Context) (daybook.Snapshot, error)
	Digest(context.Context) (daybook.Digest, error)
	Prune(context.Context, daybook.PruneOptions) (daybook.PruneReport, error)
	WriterStatus() daybook.WriterStatus
}

// errStalled spares clients a long wait each, and an unknown outcome, while the disk hangs or
// inputs wait for a bucket that is away.
var errStalled = problemf(http.StatusServiceUnavailable, "earlier inputs are still waiting for the disk or the bucket: try again shortly")

// checkNotStalled fails from the time that an input has timed out with none becoming durable
// during its wait, until one does. That input is among those that will, unless the journal stops.
func (s *Server) checkNotStalled(durable uint64) error {
	if at := s.stalledAt.Load(); at != nil && *at == durable && s.journal.Err() == nil {
		return errStalled
	}
	return nil
}

// submit goes on if the client hangs up, which leaves its outcome unknown in any case.
func (s *Server) submit(c caller, b *submission) ([]daybook.Result, error) {
	// Counting comes first, so that shutdown either sees this call or is seen by it.
	s.submitting.Add(1)
	defer s.submitting.Add(-1)
	if s.running.Err() != nil {
		return nil, errStopping
	}
	ctx, request := s.deadline.after(s.timeouts.work), daybook.Request{Caller: c.Account, Key: b.key, Inputs: b.inputs}
	if b.key != "" {
		repeat, err := s.journal.HasKey(ctx, c.Account, b.key)
		if err != nil {
			return nil, err
		}
		if repeat {
			return s.repeat(ctx, c, request)
		}
		b.keyIsNew = s.opts.Node == nil // another node may know it
	}
	if len(b.inputs) == 0 {
		return nil, nil
	}
	durable := s.journal.Durable().Input
	if err := s.checkNotStalled(durable); err != nil {
		return nil, err
	}
	results, err := s.journal.SubmitRequest(ctx, request)
	switch {
	case !errors.Is(err, daybook.ErrUnknownOutcome):
	case s.opts.Node == nil && ctx.Err() != nil && s.journal.Durable().Input == durable:
		s.stalledAt.Store(new(durable)) // not in a cluster, where the input may never become durable
	case s.opts.Node != nil && b.key == "" && ctx.Err() == nil && s.journal.Err() == nil && !errors.Is(err, daybook.ErrNoMajority):
		p := problemf(http.StatusServiceUnavailable, "outcome unknown: the leader, or its majority, was lost before it answered").coded(codeLeaderLost)
		p.Outcome = outcomeUnknown
		return nil, p
	}
	return results, err
}

// repeat reads the first answer back from the logs, so it takes a turn. It needs no room on the
// disk, and goes ahead even while new inputs are refused.
func (s *Server) repeat(ctx context.Context, c caller, request daybook.Request) ([]daybook.Result, error) {
	if err := s.repeaters.Begin(ctx, c); err != nil {
		return nil, err
	}
	defer s.repeaters.End()
	return s.journal.SubmitRequest(ctx, request)
}

// view looks at the machine. Inputs wait meanwhile, so a turn that took long stays
// taken for longer still, and all viewers together get at most a tenth of the time.
func (s *Server) view(ctx context.Context, c caller, read func(daybook.Machine, daybook.Position)) error {
	const (
		restFactor = 10*maxViewers - 1
		// A rest shorter than minRest is not worth a timer. One over maxRest would come of
		// the process having been held up.
		minRest, maxRest = 200 * time.Microsecond, 100 * time.Millisecond
	)
	if err := s.checkNotStalled(s.journal.Durable().Input); err != nil {
		return err
	}
	if err := s.viewers.Begin(ctx, c); err != nil {
		return err
	}
	var took time.Duration
	defer func() {
		if rest := restFactor * took; rest < minRest {
			s.viewers.End()
		} else {
			time.AfterFunc(min(rest, maxRest), s.viewers.End)
		}
	}()
	return s.journal.View(ctx, func(m daybook.Machine, at daybook.Position) {
		began := time.Now()
		read(m, at)
		took = time.Since(began)
	})
}
