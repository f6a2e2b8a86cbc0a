package main

import (
	"fmt"
	"net"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/tests/sweep"
)

// peakMiB returns the most resident memory that a process has had.
func (p *process) peakMiB() int {
	p.t.Helper()
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	must.Succeed(p.t, err)
	_, peak, _ := strings.Cut(string(text), "VmHWM:")
	var kib int
	_, err = fmt.Sscan(peak, &kib)
	must.Succeed(p.t, err)
	return kib >> 10
}

// stall sends one request from each of many clients. It returns once every answer has
// begun, and the clients then read no more.
func (s *service) stall(path string, clients int) (hangUp func()) {
	s.t.Helper()
	var conns []net.Conn
	for range clients {
		conn, err := net.Dial("tcp", strings.TrimPrefix(s.url, "http://"))
		must.Succeed(s.t, err)
		must.Succeed(s.t, conn.SetDeadline(time.Now().Add(2*time.Minute)))
		conns = append(conns, conn)
	}
	for _, conn := range conns {
		_, err := fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: localhost\r\n\r\n", path)
		must.Succeed(s.t, err)
	}
	for _, conn := range conns {
		_, err := conn.Read(make([]byte, 1))
		must.Succeed(s.t, err)
	}
	return func() {
		for _, conn := range conns {
			conn.Close()
		}
	}
}

func TestClientsThatDoNotReadStayWithinTheAllowance(t *testing.T) {
	sweep.OnlyInFull(t)
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("the race detector multiplies the memory")
	}
	// docs/operations.md allows clients 128 MiB.
	const symbols, prices, clients, allowance = 100_000, 10_000, 200, 128
	s := newJournal(t).serve(nil, "--segment-size", "1MiB")
	batch := func(n int, command func(i int) string) {
		for first := 0; first < n; first += 5000 {
			var commands []string
			for i := range 5000 {
				commands = append(commands, command(first+i))
			}
			s.submit(commands...)
		}
	}
	s.submit(listX)
	batch(symbols, func(i int) string { return fmt.Sprintf(`{"type":"list","symbol":"S%d","tick":"0.01","lot":"1"}`, i) })
	batch(2*prices, func(i int) string {
		return fmt.Sprintf(`{"type":"order","account":"A","id":%d,"symbol":"X","side":%q,"price":%[1]d,"qty":1}`, i+1, []string{"buy", "sell"}[i/prices])
	})

	before := s.peakMiB()
	paths := []string{
		"/v1/symbols", "/v1/books/X?depth=10000", "/v1/orders?account=A&limit=10000",
		"/v1/events?from=110000&limit=10000", "/v1/events?limit=10000", "/v1/events/stream?from=1",
		"/v1/status?segments=true", "/v1/timeline", "/v1/history?input=5", "/metrics", "/openapi.json", "/",
	}
	for _, path := range paths {
		s.stall(path, clients)()
		peak := s.peakMiB()
		t.Logf("%s: the peak has grown from %d MiB to %d", path, before, peak)
		if peak > before+allowance {
			t.Fatalf("%s takes more than %d MiB", path, allowance)
		}
	}
}
