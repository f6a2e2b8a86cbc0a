package server

import (
	"context"
	"net"
	"time"

	"github.com/daybook/daybook/internal/retry"
)

const (
	// handOverWait leaves room for the leader to complete its bucket first.
	handOverWait = 15 * time.Second
	// A connection that has been idle for quietConnection is taken to have no request on its way.
	quietConnection = 500 * time.Millisecond
	// maxDrain bounds the wait for the connections that are still in use after the listener has closed.
	maxDrain = 5 * time.Second
)

// drain takes a node out of service so that no request fails for it. All that arrives meanwhile is answered as usual.
func (s *Server) drain(listener net.Listener) {
	ctx, cancel := context.WithTimeout(s.running, handOverWait)
	defer cancel()
	if err := s.opts.Node.HandOver(ctx); err != nil {
		s.log.Warn("cannot hand over the lead", "error", err)
	}
	s.draining.Store(true)
	_ = retry.Sleep(s.running, s.opts.Drain) // nothing below waits once the server has stopped

	// Clients keep their connections until no new one can be made. One that reconnected just as the listener
	// closed would be reset, and could not tell whether its request had been read.
	s.leave()
	_ = listener.Close() // it takes no connection either way
	ctx, cancel = context.WithTimeout(s.running, maxDrain)
	defer cancel()
	// The first pause lets a connection that has just been accepted be counted.
	for retry.Sleep(ctx, 10*time.Millisecond) == nil {
		if s.connections.Quiet(quietConnection) {
			return
		}
	}
}

func (s *Server) isLeaving() bool { return s.draining.Load() && s.leaving.Err() != nil }
