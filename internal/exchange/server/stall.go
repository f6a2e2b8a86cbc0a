package server

import (
	"net/http"
)

// errStalled spares clients a long wait each, and an unknown outcome, while the disk hangs or
// commands wait for a bucket that is away.
var errStalled = problemf(http.StatusServiceUnavailable, "earlier commands are still waiting for the disk or the bucket: try again shortly")

// checkNotStalled fails from the time that a command has timed out with none becoming durable
// during its wait, until one does. That command is among those that will, unless the journal stops.
func (s *Server) checkNotStalled(durable uint64) error {
	if at := s.stalledAt.Load(); at != nil && *at == durable && s.journal.Err() == nil {
		return errStalled
	}
	return nil
}
