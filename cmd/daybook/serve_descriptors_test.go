package main

import (
	"fmt"
	"net"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/daybook/daybook/internal/tests/must"
)

// limited starts the program with a limit on its open files.
func limited(t *testing.T, files int, args ...string) *process {
	t.Helper()
	script := fmt.Sprintf(`ulimit -n %d && exec daybook "$@"`, files)
	return launch(t, nil, exec.Command("sh", append([]string{"-c", script, "sh"}, args...)...))
}

func TestConnectionsNeverTakeTheJournalsDescriptors(t *testing.T) {
	t.Parallel()
	const files, orders = 128, 300
	for name, sent := range map[string]string{
		"silent":        "",
		"half a header": "GET /healthz HTTP/1.1\r\n",
		"kept alive":    "GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n",
	} {
		t.Run(name, func(t *testing.T) {
			j := newJournal(t)
			s := j.awaitService(limited(t, files, j.serveArgs("--segment-size", "4KiB", "--snapshot-every", "50")...))
			s.submit(listX)
			if sent != "" {
				s.client.CloseIdleConnections() // so the orders have to get in past the idle clients
			}
			for range files + 20 {
				conn, err := net.Dial("tcp", strings.TrimPrefix(s.url, "http://"))
				must.Succeed(t, err)
				defer conn.Close()
				_, err = fmt.Fprint(conn, sent)
				must.Succeed(t, err)
			}
			for id := range uint64(orders) {
				s.submit(bid(id + 1))
			}
			s.until("something is archived", func() bool { return s.status().Events.Archived.Segments > 0 })
			s.ask("GET", "/v1/history?input=1", "")
			s.stop()
			if got := j.sound().Inputs; got != orders+1 || strings.Contains(s.stderr.String(), "too many open files") {
				t.Errorf("the journal has %d inputs\n%s", got, &s.stderr)
			}
		})
	}
}

func TestRequestsThatOpenFilesTakeTurns(t *testing.T) {
	t.Parallel()
	j := newJournal(t)
	s := j.awaitService(limited(t, 256, j.serveArgs("--segment-size", "4KiB")...))
	s.submit(listX)
	var clients sync.WaitGroup
	for i := range 200 {
		clients.Go(func() {
			// A client may be turned away for now, but nothing may fail.
			if status, answer := s.try("PUT", fmt.Sprint("/v1/cursors/c", i), `{"seq":1}`); status == 500 {
				t.Errorf("got %d %s", status, answer)
			}
		})
	}
	clients.Wait()
	s.client.CloseIdleConnections()
	s.stop()
	if strings.Contains(s.stderr.String(), "too many open files") {
		t.Error(&s.stderr)
	}
}

func TestServeRefusesALimitOnFilesThatLeavesNoConnections(t *testing.T) {
	t.Parallel()
	p := limited(t, 32, newJournal(t).serveArgs()...)
	if line, _ := p.stdout.ReadString('\n'); line != "" {
		t.Fatalf("serve printed %q", line)
	}
	p.wait(2)
	p.wantStderr("ulimit -n")
}
