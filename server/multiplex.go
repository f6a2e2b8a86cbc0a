package server

import (
	"context"
	"net"
	"net/http"
	"sync/atomic"
)

// HTTP/2 lets one connection have hundreds of requests under way, each with a goroutine and
// buffers that a client keeps alive by not reading. So the limit on connections does not
// bound them. A connection's first request is free, and the others draw on a quota.

// underWayKey finds a connection's count of requests in their context.
type underWayKey struct{}

// countRequests is an [http.Server.ConnContext].
func countRequests(ctx context.Context, _ net.Conn) context.Context {
	return context.WithValue(ctx, underWayKey{}, new(atomic.Int32))
}

// multiplexed calls handle for an HTTP/2 request. If there is no room it resets the request,
// since even a refusal would have to wait for the client to read it.
func (s *Server) multiplexed(w http.ResponseWriter, r *http.Request, c caller, handle func()) {
	underWay, counted := r.Context().Value(underWayKey{}).(*atomic.Int32)
	if !counted { // the connection belongs to the user's own server
		handle()
		return
	}
	defer underWay.Add(-1)
	if underWay.Add(1) > 1 {
		if s.sharing.Take(c, 1) != nil {
			panic(http.ErrAbortHandler)
		}
		defer s.sharing.Give(c, 1)
	}
	handle()
	// Or else the end of the answer would wait for the client without being counted.
	_ = http.NewResponseController(w).Flush()
}
