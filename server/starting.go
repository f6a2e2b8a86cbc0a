package server

import (
	"log/slog"
	"net/http"
)

// Starting answers in place of a [Server] whose journal is not open yet, as while a node waits for its
// peers. /healthz succeeds, and all else gets 503. Operators are also told what waitingFor returns.
func Starting(keys Keys, waitingFor func() string) http.Handler {
	s := &Server{log: slog.Default(), timeouts: usualTimeouts}
	s.keyring.Store(&keyring{keys: keys})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header()["X-Content-Type-Options"] = noSniff
		w.Header().Set("Connection", "close")
		if r.URL.Path == "/healthz" {
			writeOK(w)
			return
		}
		p := problemf(http.StatusServiceUnavailable, "this node is starting, or waiting to form or join its cluster").coded(codeStarting)
		if c, err := s.identify(r); err == nil && c.Operator {
			p.Detail = "this node is starting, and is waiting for " + waitingFor()
		}
		if r.Method == http.MethodPost {
			p.setOutcome(r)
		}
		s.fail(w, r, caller{}, p)
	})
}
