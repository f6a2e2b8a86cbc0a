package server

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/daybook/daybook/internal/retry"
)

const (
	// A node asks its cluster where the end is every askEvery, and after a failure every askAgain.
	askEvery, askAgain = 250 * time.Millisecond, 20 * time.Millisecond
	// maxBehind is how long it may take to reach that end.
	maxBehind = 5 * time.Second
)

var errBehind = problemf(http.StatusServiceUnavailable, "this node has not caught up with its cluster").coded(codeStarting)

// A standing says whether a node is in touch with a majority, and up to date. An ordinary election does
// not change it, since Sync waits for that.
type standing struct {
	mu  sync.Mutex
	err error
	// unbroken ends at the next failure, which is its cause. Streams end with it, since silence would
	// otherwise pass for a quiet journal.
	unbroken context.Context
	end      context.CancelCauseFunc
}

func newStanding() *standing {
	s := &standing{err: errBehind}
	s.unbroken, s.end = context.WithCancelCause(context.Background())
	return s
}

func (s *standing) get() (unbroken context.Context, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.unbroken, s.err
}

func (s *standing) set(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err = err; err != nil {
		s.end(err)
		s.unbroken, s.end = context.WithCancelCause(context.Background())
	}
}

func (s *Server) watchMajority(ctx context.Context) {
	for pause := time.Duration(0); retry.Sleep(ctx, pause) == nil; {
		limited, cancel := context.WithTimeout(ctx, maxBehind)
		_, err := s.journal.Sync(limited)
		cancel()
		switch pause = askAgain; {
		case ctx.Err() != nil:
			return
		case err == nil:
			pause = askEvery
		case errors.Is(err, context.DeadlineExceeded):
			err = errBehind
		}
		s.standing.set(err)
	}
}

// whileInCluster returns a context for a stream, which also ends when the node loses its standing or
// stops taking connections. Its cause says which.
func (s *Server) whileInCluster(ctx context.Context) (context.Context, context.CancelFunc) {
	if s.standing == nil {
		return ctx, func() {}
	}
	unbroken, _ := s.standing.get()
	ctx, cancel := context.WithCancelCause(ctx)
	stopLost := context.AfterFunc(unbroken, func() { cancel(context.Cause(unbroken)) })
	stopLeaving := context.AfterFunc(s.leaving, func() { cancel(errStopping) })
	return ctx, func() { stopLost(); stopLeaving(); cancel(nil) }
}
