package server

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/daybook/daybook/internal/tests/must"
)

func TestUnreadRequestsOnOneConnectionAreBounded(t *testing.T) {
	const room = 4
	// This server only lends its certificate, and a client that trusts it.
	lender := httptest.NewUnstartedServer(nil)
	lender.EnableHTTP2 = true
	lender.StartTLS()
	defer lender.Close()
	f := start(t, rigging{before: restOrders(t, 1), adjust: func(s *Server) {
		s.opts.TLS, s.sharing.Total, s.timeouts.send = lender.TLS.Clone(), room, 2*patience
	}})
	client := lender.Client()
	client.Transport.(*http.Transport).HTTP2 = &http.HTTP2Config{MaxReceiveBufferPerStream: 1024}
	url := "https://" + f.address

	var unread []io.Closer
	for range 1 + room {
		resp, err := client.Get(url + "/openapi.json")
		noError(t, err)
		defer resp.Body.Close()
		unread = append(unread, resp.Body)
	}
	if resp, err := client.Get(url + "/openapi.json"); err == nil {
		resp.Body.Close()
		t.Fatalf("a request beyond the limit got %s over %s", resp.Status, resp.Proto)
	}
	// Commands have limits of their own, and are always answered.
	resp, err := client.Post(url+commandsPath, jsonType, nil)
	noError(t, err)
	noError(t, resp.Body.Close())

	for _, body := range unread {
		noError(t, body.Close())
	}
	must.Eventually(t, "there is room again", func() bool { return f.server.sharing.InUse() == 0 })
}
