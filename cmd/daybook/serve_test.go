package main

import (
	"bufio"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/tests/sweep"
)

// A service is a running serve.
type service struct {
	*process
	url, token string
	client     *http.Client
}

func (j journal) serve(env []string, args ...string) *service {
	j.t.Helper()
	return j.awaitService(start(j.t, env, j.serveArgs(args...)...))
}

func (j journal) serveArgs(args ...string) []string {
	return append([]string{"serve", "--dir", j.dir, "--listen", "127.0.0.1:0"}, args...)
}

func (j journal) awaitService(p *process) *service {
	j.t.Helper()
	line, err := p.stdout.ReadString('\n')
	url, ok := strings.CutPrefix(strings.TrimSpace(line), "listening on ")
	if err != nil || !ok {
		p.kill()
		j.t.Fatalf("serve printed %q\n%s", line, &p.stderr)
	}
	s := &service{process: p, url: url, client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 16}, Timeout: time.Minute}}
	j.t.Cleanup(func() { s.client.CloseIdleConnections() })
	return s
}

func (s *service) open(method, path, body string) (*http.Response, error) {
	req, err := http.NewRequest(method, s.url+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Authorization", "Bearer "+s.token)
	return s.client.Do(req)
}

// try gives the status 0 if there is no whole answer.
func (s *service) try(method, path, body string) (status int, answer string) {
	resp, err := s.open(method, path, body)
	if err != nil {
		return 0, err.Error()
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	if err != nil {
		return 0, err.Error()
	}
	return resp.StatusCode, string(text)
}

func (s *service) ask(method, path, body string) string {
	s.t.Helper()
	status, answer := s.try(method, path, body)
	if status != http.StatusOK {
		s.t.Fatalf("%s %s: %d %s", method, path, status, answer)
	}
	return answer
}

func (s *service) submit(commands ...string) {
	s.t.Helper()
	s.ask("POST", "/v1/commands", "["+strings.Join(commands, ",")+"]")
}

func (s *service) status() (status daybook.Status) {
	s.t.Helper()
	must.Succeed(s.t, json.Unmarshal([]byte(s.ask("GET", "/v1/status", "")), &status))
	return status
}

func (s *service) until(what string, holds func() bool) {
	s.t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.kill()
			s.t.Fatalf("gave up waiting until %s\n%s", what, &s.stderr)
		}
	}
}

func (s *service) stop() {
	s.t.Helper()
	if rest := s.signal(syscall.SIGTERM).finish(0); rest != "" {
		s.t.Errorf("serve also printed %q", rest)
	}
}

const listX = `{"type":"list","symbol":"X","tick":"1","lot":"1"}`

func bid(id uint64) string {
	return fmt.Sprintf(`{"type":"order","account":"A","id":%d,"symbol":"X","side":"buy","price":"1","qty":"1"}`, id)
}

func TestServeStopsWithEveryAnswerTrue(t *testing.T) {
	t.Parallel()
	j := newJournal(t)
	s := j.serve(nil, "--segment-size", "4KiB", "--snapshot-every", "50")
	s.submit(listX)
	// One client is in the middle of a request, and one has a stream open.
	half, err := net.Dial("tcp", strings.TrimPrefix(s.url, "http://"))
	must.Succeed(t, err)
	defer half.Close()
	fmt.Fprint(half, "POST /v1/commands HTTP/1.1\r\nHost: localhost\r\nContent-Length: 100\r\n\r\n{")
	stream, err := s.open("GET", "/v1/events/stream?from=1", "")
	must.Succeed(t, err)
	defer stream.Body.Close()

	var ids, acknowledged atomic.Uint64
	var clients sync.WaitGroup
	for range 8 {
		clients.Go(func() {
			for {
				if status, answer := s.try("POST", "/v1/commands", bid(ids.Add(1))); status != http.StatusOK {
					if status != 0 && !strings.Contains(answer, "not_applied") {
						t.Errorf("got %d %s", status, answer)
					}
					return
				}
				acknowledged.Add(1)
			}
		})
	}
	s.until("something is archived", func() bool { return s.status().Input.Archived.Segments > 0 })
	s.stop()
	clients.Wait()
	if got, want := j.sound().Inputs, 1+acknowledged.Load(); got != want {
		t.Errorf("the journal has %d inputs, and %d were acknowledged", got, want)
	}

	s = j.serve(nil, "--log-format", "json")
	// The routes give what the commands print.
	events := strings.Split(strings.TrimSpace(j.run("cat", "events", "--to", "40")), "\n")
	if page := s.ask("GET", "/v1/events?limit=40", ""); !strings.Contains(page, "["+strings.Join(events, ",")+"]") {
		t.Errorf("the page %s differs from %s", page, events)
	}
	if got, want := s.status(), result[daybook.Status](j, "status"); got.Journal != want.Journal || got.Input.LastSeq != want.Input.LastSeq {
		t.Errorf("the status %+v differs from %+v", got, want)
	}
	j.start("serve", "--listen", "127.0.0.1:0").finish(1)
	newJournal(t).start("serve", "--listen", strings.TrimPrefix(s.url, "http://")).finish(1)
	s.stop()
	s.wantStderr(`"replayed":0,`)
}

func TestServeExitsAfterDiskError(t *testing.T) {
	t.Parallel()
	j := newJournal(t)
	s := j.serve(nil, "--segment-size", "4KiB", "--min-free", "0")
	s.submit(listX)
	for seq := range 200 { // a folder stands wherever the next input segment could be made
		must.Succeed(t, os.Mkdir(filepath.Join(j.dir, fmt.Sprintf("input-%020d.log.tmp", seq)), 0o700))
	}
	status, answer, sent := http.StatusOK, "", uint64(0)
	for status == http.StatusOK {
		sent++
		status, answer = s.try("POST", "/v1/commands", bid(sent))
	}
	if !strings.Contains(answer, `"outcome":"unknown"`) {
		t.Errorf("got %d %s", status, answer)
	}
	if status, answer := s.try("GET", "/healthz", ""); status != http.StatusServiceUnavailable && status != 0 {
		t.Errorf("the probe got %d %s", status, answer)
	}
	s.finish(1)
	s.wantStderr("the journal has stopped")

	s = j.serve(nil)
	if got := s.status().Input.LastSeq; got < sent {
		t.Errorf("the journal has %d inputs, and %d were acknowledged", got, sent)
	}
	s.stop()
}

func TestServeSimulatesAcrossRestarts(t *testing.T) {
	sweep.OnlyInFull(t)
	t.Parallel()
	j := newJournal(t)
	var before daybook.Status
	for range 2 {
		s := j.serve(nil, "--simulate", "--simulate-rate", "2000")
		s.until("more is archived", func() bool { return s.status().Events.Archived.Segments > before.Events.Archived.Segments })
		s.stop()
		before = result[daybook.Status](j, "status")
		before.Events.Archived.Segments += before.Events.Archivable
	}
	if events := j.run("cat", "events"); strings.Contains(events, "duplicate_id") || strings.Contains(events, "already_listed") {
		t.Error("the second market ran into the first")
	}
	j.sound()

	// A setting beats the choice that --simulate would make.
	s := newJournal(t).serve([]string{"DAYBOOK_SEGMENT_SIZE=2MiB"}, "--simulate")
	if size := s.status().Input.Live.StoredBytes; size < 2<<20 {
		t.Errorf("the segment has %d bytes", size)
	}
	s.stop()
}

// selfSigned writes a certificate for the loopback address, and its key.
func selfSigned(t *testing.T) (certFile, keyFile string, roots *x509.CertPool) {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must.Succeed(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must.Succeed(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	must.Succeed(t, err)
	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})
	certFile, keyFile, roots = filepath.Join(t.TempDir(), "cert.pem"), filepath.Join(t.TempDir(), "key.pem"), x509.NewCertPool()
	must.Succeed(t, os.WriteFile(certFile, certPEM, 0o600))
	must.Succeed(t, os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), 0o600))
	roots.AppendCertsFromPEM(certPEM)
	return certFile, keyFile, roots
}

func TestServeWithKeysOverTLS(t *testing.T) {
	t.Parallel()
	newKey := func(args ...string) (token, entry string) {
		p := start(t, nil, append([]string{"key"}, args...)...)
		entry = p.finish(0)
		return strings.TrimSpace(p.stderr.String()), entry
	}
	operator, operatorEntry := newKey("--operator")
	trader, traderEntry := newKey("--account", "A")
	keys := writeLines(t, []string{operatorEntry, traderEntry})
	certFile, keyFile, roots := selfSigned(t)
	s := newJournal(t).serve(nil, "--keys", keys, "--tls-cert", certFile, "--tls-key", keyFile)
	s.client.Transport = &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true}
	answers := func(path string, want int) bool {
		status, _ := s.try("GET", path, "")
		return status == want
	}
	if !strings.HasPrefix(s.url, "https://") || !answers("/v1/status", 401) || !strings.Contains(s.ask("GET", "/metrics", ""), "daybook_") {
		t.Fatalf("%s is not guarded as it should be", s.url)
	}
	s.token = operator
	s.submit(listX)
	s.token = trader
	stream, err := s.open("GET", "/v1/events/stream", "")
	must.Succeed(t, err)
	defer stream.Body.Close()
	s.submit(bid(1))
	if line, err := bufio.NewReader(stream.Body).ReadString('\n'); err != nil || !strings.Contains(line, ":1:") || stream.ProtoMajor != 2 || !answers("/v1/status", 403) {
		t.Errorf("a trader's stream over %s began with %q, %v", stream.Proto, line, err)
	}

	must.Succeed(t, os.WriteFile(keys, []byte(operatorEntry), 0o600))
	s.signal(syscall.SIGHUP)
	s.until("the trader's key is gone", func() bool { return answers("/v1/me", 401) })
	s.stop()
	if log := s.stderr.String(); strings.Contains(log, trader) || strings.Contains(operatorEntry+log, operator) {
		t.Errorf("a token shows in %s", operatorEntry+log)
	}
}

func TestServeRevokesWhateverElseIsWrong(t *testing.T) {
	t.Parallel()
	for name, revoke := range map[string]func(keys, certFile string) error{
		"an empty file":    func(keys, _ string) error { return os.WriteFile(keys, nil, 0o600) },
		"only a comment":   func(keys, _ string) error { return os.WriteFile(keys, []byte("# none\n"), 0o600) },
		"a malformed file": func(keys, _ string) error { return os.WriteFile(keys, []byte("[[key]]\noperator = true\n"), 0o600) },
		"no file":          func(keys, _ string) error { return os.Remove(keys) },
		"a bad certificate": func(keys, certFile string) error {
			other := fmt.Sprintf("[[key]]\nsha256 = '%064d'\noperator = true\n", 1)
			return errors.Join(os.WriteFile(keys, []byte(other), 0o600), os.WriteFile(certFile, nil, 0o600))
		},
	} {
		t.Run(name, func(t *testing.T) {
			key := start(t, nil, "key", "--operator")
			entry := key.finish(0)
			keys := writeLines(t, []string{entry})
			certFile, keyFile, roots := selfSigned(t)
			s := newJournal(t).serve(nil, "--segment-size", "4KiB", "--keys", keys, "--tls-cert", certFile, "--tls-key", keyFile)
			s.client.Transport = &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}
			s.token = strings.TrimSpace(key.stderr.String())
			stream, err := s.open("GET", "/v1/events/stream", "")
			must.Succeed(t, err)
			defer stream.Body.Close()

			must.Succeed(t, revoke(keys, certFile))
			s.signal(syscall.SIGHUP)
			if text, err := io.ReadAll(stream.Body); err != nil || !strings.Contains(string(text), `"status":401`) {
				t.Fatalf("the stream ended with %q, %v", text, err)
			}
			if status, answer := s.try("POST", "/v1/commands", listX); status != http.StatusUnauthorized {
				t.Errorf("a command got %d %s", status, answer)
			}

			// The same signal lets the key in again.
			must.Succeed(t, os.WriteFile(keys, []byte(entry), 0o600))
			s.signal(syscall.SIGHUP)
			s.until("the key is back", func() bool {
				status, _ := s.try("GET", "/v1/me", "")
				return status == http.StatusOK
			})
			s.stop()
		})
	}
}

func TestServeKeepsAHangupThatComesAsItStarts(t *testing.T) {
	t.Parallel()
	// The service is held at its keys, which come through a pipe.
	j, keys := newJournal(t), filepath.Join(t.TempDir(), "keys.toml")
	first, second := start(t, nil, "key", "--operator"), start(t, nil, "key", "--operator")
	must.Succeed(t, syscall.Mkfifo(keys, 0o600))
	p := start(t, nil, j.serveArgs("--keys", keys)...)
	pipe, err := os.OpenFile(keys, os.O_WRONLY, 0)
	must.Succeed(t, err)
	defer pipe.Close()
	must.Succeed(t, os.Rename(writeLines(t, []string{second.finish(0)}), keys))
	p.signal(syscall.SIGHUP)
	_, err = pipe.WriteString(first.finish(0))
	must.Succeed(t, errors.Join(err, pipe.Close()))

	s := j.awaitService(p)
	s.token = strings.TrimSpace(second.stderr.String())
	s.until("the new key works", func() bool {
		status, _ := s.try("GET", "/v1/me", "")
		return status == http.StatusOK
	})
	s.stop()
}

func TestServePublishesToKafka(t *testing.T) {
	t.Parallel()
	certFile, keyFile, roots := selfSigned(t)
	certificate, err := tls.LoadX509KeyPair(certFile, keyFile)
	must.Succeed(t, err)
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "fills"),
		kfake.TLS(&tls.Config{Certificates: []tls.Certificate{certificate}}), kfake.EnableSASL(), kfake.Superuser("SCRAM-SHA-256", "desk", "secret"))
	must.Succeed(t, err)
	defer cluster.Close()
	flags := []string{"--kafka", cluster.ListenAddrs()[0], "--kafka-topic", "fills", "--kafka-ca", certFile, "--kafka-sasl", "SCRAM-SHA-256", "--kafka-user", "desk"}

	// Trading goes on while the password is wrong.
	j := newJournal(t)
	s := j.serve([]string{"DAYBOOK_KAFKA_PASSWORD=wrong"}, flags...)
	s.submit(listX, bid(1), `{"type":"cancel","account":"A","id":2}`)
	s.until("the status has the failure", func() bool {
		return slices.ContainsFunc(s.status().Failures, func(f daybook.Failure) bool { return f.Task == "kafka" })
	})
	s.stop()

	s = j.serve(nil, append(flags, "--kafka-password-file", writeLines(t, []string{"secret\r\n"}))...)
	s.until("all is published", func() bool { return s.status().Cursors["kafka"] == 3 })
	consumer, err := kgo.NewClient(kgo.SeedBrokers(cluster.ListenAddrs()...), kgo.ConsumeTopics("fills"),
		kgo.DialTLSConfig(&tls.Config{RootCAs: roots}), kgo.SASL(scram.Auth{User: "desk", Pass: "secret"}.AsSha256Mechanism()))
	must.Succeed(t, err)
	defer consumer.Close()
	var keys []string
	var values strings.Builder
	for len(keys) < 3 {
		fetches := consumer.PollFetches(t.Context())
		must.Succeed(t, fetches.Err())
		for _, r := range fetches.Records() {
			keys = append(keys, string(r.Key))
			fmt.Fprintf(&values, "%s\n", r.Value)
		}
	}
	if want := j.run("cat", "events"); values.String() != want || !slices.Equal(keys, []string{"X", "X", ""}) {
		t.Errorf("got the keys %q and the values\n%swant\n%s", keys, &values, want)
	}

	// The broker falls silent with a batch in flight, and shutdown does not wait for it.
	var swallowed atomic.Bool
	cluster.ControlKey(int16(kmsg.Produce), func(kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		swallowed.Store(true)
		return nil, nil, true
	})
	s.submit(bid(2))
	s.until("a batch is in flight", swallowed.Load)
	s.stop()
	if status := result[daybook.Status](j, "status"); status.Cursors["kafka"] != 3 || status.Snapshots[len(status.Snapshots)-1].InputSeq != 4 {
		t.Errorf("the status is %+v", status)
	}
}
