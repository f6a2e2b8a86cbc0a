package server

import (
	"io"
	"net"
	"os"
	"testing"

	"github.com/daybook/daybook/internal/connlimit"
	"github.com/daybook/daybook/internal/tests/must"
)

func withConnections(limit int) func(*Server) {
	return func(s *Server) {
		s.connections = connlimit.New(limit)
		s.timeouts.header, s.timeouts.request, s.timeouts.idle = 2*patience, 2*patience, 2*patience
	}
}

func TestSilentConnectionsGiveWayAndThoseInUseStay(t *testing.T) {
	const limit = 8
	f := start(t, rigging{adjust: withConnections(limit)})
	const request = "GET /v1/me HTTP/1.1\r\nHost: localhost\r\n\r\n"
	keptAlive := f.stall(request)
	wantStatus(t, keptAlive, 200)
	stream := f.subscribe("")
	var silent []net.Conn
	for range 3 * limit {
		silent = append(silent, f.stall(""))
	}

	f.post(listCommand("X")).is(200)
	if n := f.server.connections.Len(); n > limit {
		t.Errorf("%d connections are open", n)
	}
	if _, err := silent[0].Read(make([]byte, 1)); err == nil || os.IsTimeout(err) {
		t.Errorf("the oldest silent client got %v", err)
	}
	if _, ev := stream.event(); ev.Seq != 1 {
		t.Errorf("the stream gave %+v", ev)
	}
	_, err := io.WriteString(keptAlive, request)
	noError(t, err)
	wantStatus(t, keptAlive, 200)
}

func TestBusyConnectionsLeaveRoomForProbes(t *testing.T) {
	const limit = 8
	f := start(t, rigging{adjust: withConnections(limit)})
	list := listCommand("X")
	var busy []net.Conn
	for range limit - 1 {
		conn := f.stall("POST /v1/commands HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\nContent-Length: 100\r\n\r\n")
		wantStatus(t, conn, 100)
		busy = append(busy, conn)
	}
	f.post(list).is(503, "too many connections", notApplied)
	f.get("/healthz").is(200)
	noError(t, busy[0].Close())
	must.Eventually(t, "there is room again", func() bool { return f.post(list).status == 200 })
}

func TestBodyThatNeverComesKeepsNoConnectionWithoutAToken(t *testing.T) {
	f := start(t, rigging{traders: []string{"A"}, adjust: func(s *Server) { s.timeouts.request, s.timeouts.discard = 2*patience, 0 }})
	for request, status := range map[string]int{"POST /v1/commands": 401, "GET /healthz": 400, "GET /": 400, "POST /nothing": 404} {
		wantStatus(t, f.stall(request+" HTTP/1.1\r\nHost: localhost\r\nContent-Length: 10\r\n\r\n"), status)
	}
	must.Eventually(t, "all are closed", func() bool { return f.server.connections.Len() == 0 })
}
