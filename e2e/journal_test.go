package e2e

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// A journal is a folder that a test runs the binary on.
type journal struct {
	t    *testing.T
	dir  string
	addr string   // where it is served, the same after a restart
	env  []string // added to the environment of each command
}

func newJournal(t *testing.T, env ...string) journal {
	t.Helper()
	return journal{t: t, dir: filepath.Join(t.TempDir(), "journal"), addr: loopback(freePort(t)), env: env}
}

func (j journal) start(args ...string) *process {
	j.t.Helper()
	return start(j.t, j.env, binary, append(args, "--dir", j.dir)...)
}

// run returns the output of a command that must succeed.
func (j journal) run(args ...string) string {
	j.t.Helper()
	return j.start(args...).wait(0)
}

// result decodes what a command prints with --json.
func result[T any](j journal, args ...string) (result T) {
	j.t.Helper()
	must(j.t, json.Unmarshal([]byte(j.run(append(args, "--json")...)), &result))
	return result
}

// cat calls each with every line that `daybook cat` prints. A line is valid until the next.
func (j journal) cat(each func(line []byte), args ...string) {
	j.t.Helper()
	r, w, err := os.Pipe()
	must(j.t, err)
	defer r.Close()
	p := startInto(j.t, w, j.env, binary, append([]string{"cat", "--dir", j.dir}, args...)...)
	must(j.t, w.Close())
	lines := bufio.NewScanner(bufio.NewReaderSize(r, 1<<20))
	for lines.Scan() {
		each(lines.Bytes())
	}
	must(j.t, lines.Err())
	p.wait(0)
}

// These types are written from the manual and not imported, so that a change to what
// scripts read fails a test.
type (
	status struct {
		Journal, Parent string
		Fork            uint64
		Bucket          bucketStatus
		Input, Events   logStatus
		Snapshots       []snapshotStatus
		Cursors         map[string]uint64
	}
	logStatus struct {
		LastSeq               uint64 `json:"last_seq"`
		SafePoint             uint64 `json:"safe_point"`
		HeldBy                string `json:"held_by"`
		Archivable            int
		Live, Archive, Remote struct{ Segments, Bytes int64 }
		Segments              []segmentStatus
	}
	segmentStatus struct {
		FirstSeq    uint64 `json:"first_seq"`
		LastSeq     uint64 `json:"last_seq"`
		Where, File string
		Bytes       int64
	}
	snapshotStatus struct {
		InputSeq uint64 `json:"input_seq"`
		EventSeq uint64 `json:"event_seq"`
	}
	checkReport struct {
		OK             bool
		Inputs, Events uint64
		SHA256         string
	}
)

func (j journal) status() status {
	j.t.Helper()
	return result[status](j, "status", "--segments")
}

// sound runs verify and check, which must pass.
func (j journal) sound() checkReport {
	j.t.Helper()
	j.run("verify")
	report := result[checkReport](j, "check")
	if !report.OK {
		j.t.Fatalf("check exited with status 0 and printed %+v", report)
	}
	return report
}

// A service is a running `daybook serve`.
type service struct {
	*process
	url string
}

// serve returns once the service says that it is ready.
func (j journal) serve(flags ...string) *service {
	j.t.Helper()
	s := &service{j.start(append([]string{"serve", "--listen", j.addr}, flags...)...), "http://" + j.addr}
	s.await("the service to listen", func() error {
		if !strings.Contains(s.stdout.String(), "listening on "+s.url+"\n") {
			return errors.New("it has not printed its address")
		}
		return nil
	})
	return s
}

// call returns the answer to a request that must succeed.
func (s *service) call(method, path, body string) []byte {
	s.t.Helper()
	answer, err := request(method, s.url+path, strings.NewReader(body))
	must(s.t, err)
	return answer
}

func (s *service) status() (status status) {
	s.t.Helper()
	must(s.t, json.Unmarshal(s.call(http.MethodGet, "/v1/status?segments=true", ""), &status))
	return status
}

// web keeps a connection for each client of a load, and goes through no proxy.
var web = &http.Client{Timeout: patience, Transport: &http.Transport{MaxIdleConnsPerHost: 2 * clientCount}}

// request returns the body of an answer. A status outside 2xx is an error.
func request(method, url string, body io.Reader) ([]byte, error) {
	req, err := http.NewRequest(method, url, body)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := web.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode/100 != 2 {
		err = fmt.Errorf("%s %s: %s: %s", method, url, resp.Status, answer)
	}
	return answer, err
}
