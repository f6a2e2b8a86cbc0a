package client_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/client"
	"github.com/daybook/daybook/internal/tests/must"
)

// The tests in this file script the server's answers, and run on a simulated clock.

type transport func(*http.Request) (*http.Response, error)

func (f transport) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// pipes is a listener whose connections are in memory.
type pipes chan net.Conn

func (p pipes) Accept() (net.Conn, error) {
	if conn, ok := <-p; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (p pipes) Close() error   { close(p); return nil }
func (p pipes) Addr() net.Addr { return &net.UnixAddr{} }

// scripted returns a client whose server calls answer with the number of each attempt, from 1.
func scripted(t *testing.T, answer func(attempt int32, w http.ResponseWriter, r *http.Request)) *client.Client {
	var attempts atomic.Int32
	listener := make(pipes)
	srv := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		answer(attempts.Add(1), w, r)
	})}
	go func() { _ = srv.Serve(listener) }()
	t.Cleanup(func() { srv.Close() })
	return newClient(t, "http://service.test", client.Options{Transport: &http.Transport{
		DialContext: func(context.Context, string, string) (net.Conn, error) {
			near, far := net.Pipe()
			listener <- far
			return near, nil
		},
	}})
}

func reply(w http.ResponseWriter, status int, body string) {
	w.WriteHeader(status)
	fmt.Fprint(w, body)
}

func TestRetriesKeepTheKeyAndWaitAsTold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		keys, times := map[string]bool{}, []time.Time{}
		c := scripted(t, func(attempt int32, w http.ResponseWriter, r *http.Request) {
			keys[r.Header.Get("Idempotency-Key")], times = true, append(times, time.Now())
			switch attempt {
			case 1:
				w.Header().Set("Retry-After", "7")
				reply(w, 429, `{"retryable":true,"code":"paused","outcome":"not_applied"}`)
			case 2:
				w.Header().Set("Retry-After", time.Now().Add(time.Minute).UTC().Format(http.TimeFormat))
				reply(w, 503, "<html>No backend</html>")
			default:
				reply(w, 200, `{"seq":1}`)
			}
		})
		must.Get(c.Submit(t.Context(), nil))
		must.Equal(t, "the waits", fmt.Sprint(times[1].Sub(times[0]).Round(time.Second), times[2].Sub(times[1]).Round(time.Second)), "7s 1m0s")
		must.Equal(t, "the number of keys", len(keys), 1)
		must.Get(c.Submit(t.Context(), nil))
		must.Equal(t, "the number of keys after another call", len(keys), 2)
	})
}

func TestOutcomeFollowsFromTheAnswers(t *testing.T) {
	for _, c := range []struct {
		status           int
		body             string
		retries, unknown bool
	}{
		{503, `{"retryable":true,"code":"low_disk","outcome":"not_applied"}`, true, false},
		{503, `{"retryable":true,"outcome":"unknown"}`, true, true},
		{500, `{"retryable":true,"outcome":"unknown"}`, true, true},
		{500, `{"retryable":false,"outcome":"unknown"}`, false, true},
		{502, `Bad gateway`, true, true},
		{504, `{"message":"timeout"}`, true, true},
		{429, `Slow down`, true, false},
		{404, `Not found`, false, false},
		{200, `<html>Log in</html>`, false, true},
		{200, `{}`, false, true},
		{200, `{"seq":1,"eve`, true, true},
	} {
		synctest.Test(t, func(t *testing.T) {
			var attempts int32
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			_, err := scripted(t, func(attempt int32, w http.ResponseWriter, _ *http.Request) {
				attempts = attempt
				reply(w, c.status, c.body)
			}).Submit(ctx, []byte("a"))
			backedOff := attempts > 30 && attempts < 130
			if err == nil || errors.Is(err, daybook.ErrUnknownOutcome) != c.unknown || errors.Is(err, context.DeadlineExceeded) != c.retries ||
				c.retries && !backedOff || !c.retries && attempts != 1 {
				t.Errorf("%d %s gives %v after %d attempts", c.status, c.body, err, attempts)
			}
		})
	}
}

func TestSilentAttemptIsRepeated(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := scripted(t, func(attempt int32, w http.ResponseWriter, r *http.Request) {
			if attempt == 1 {
				<-r.Context().Done()
			}
			reply(w, 200, fmt.Sprintf(`{"seq":%d}`, attempt))
		})
		must.Equal(t, "the attempt that was answered", must.Get(c.Submit(t.Context(), nil)).Seq, 2)
	})
}

func checkpoint(seq uint64) daybook.Checkpoint {
	return daybook.Checkpoint{Journal: strings.Repeat("ab", 16), Seq: seq, Checksum: 1}
}

func message(seq uint64) string {
	return fmt.Sprintf("id: %s\ndata: {\"seq\":%d,\"base64\":\"YQ==\"}\n\n", checkpoint(seq), seq)
}

func push(w http.ResponseWriter, text string) {
	w.Header().Set("Content-Type", "text/event-stream")
	fmt.Fprint(w, text)
	w.(http.Flusher).Flush()
}

func TestFollowerTellsSilenceFromAQuietStreamAndASlowLoop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var resumed []string
		c := scripted(t, func(attempt int32, w http.ResponseWriter, r *http.Request) {
			resumed = append(resumed, r.URL.Query().Get("from"))
			switch attempt {
			case 1:
				push(w, message(1))
				for range 100 {
					time.Sleep(15 * time.Second)
					push(w, ": still here\n\n")
				}
				push(w, message(2)+strings.TrimSuffix(message(3), "\n"))
				<-r.Context().Done()
			case 2:
				push(w, message(3)+"event: problem\ndata: {\"status\":503,\"retryable\":true}\n\n")
			default:
				push(w, "event: problem\ndata: {\"status\":401,\"retryable\":false}\n\n")
			}
		})
		var seqs []uint64
		for event, err := range c.Follow(t.Context(), daybook.Checkpoint{}) {
			if err != nil {
				must.Fail(t, err, client.ErrUnauthorized)
				break
			}
			seqs = append(seqs, event.Seq)
			time.Sleep(10 * time.Minute)
		}
		must.Equal(t, "the events", fmt.Sprint(seqs), "[1 2 3]")
		must.Equal(t, "where it resumed", fmt.Sprint(resumed), fmt.Sprint([]string{"1", checkpoint(2).String(), checkpoint(3).String()}))
	})
}

// Whatever a server sends, no call panics, a follower never goes back, and a success has a seq.
func FuzzAnswers(f *testing.F) {
	f.Add(200, message(1)+message(1), "")
	f.Add(200, message(2)+"data: {\"seq\":3}\n\n", "")
	f.Add(200, `[{"seq":1,"events":[{"base64":"YQ=="}]}]`, "")
	f.Add(409, `{"retryable":false,"fork":{"last_shared_event":1}}`, "")
	f.Add(429, `{"retryable":true,"code":"paused"}`, "99999999999999999999")
	f.Fuzz(func(t *testing.T, status int, body, retryAfter string) {
		synctest.Test(t, func(t *testing.T) {
			c := newClient(t, "http://service.test", client.Options{Transport: transport(func(*http.Request) (*http.Response, error) {
				header := http.Header{"Content-Type": {"text/event-stream"}, "Retry-After": {retryAfter}}
				return &http.Response{StatusCode: status, Header: header, Body: io.NopCloser(strings.NewReader(body))}, nil
			})})
			briefly := func() context.Context {
				ctx, cancel := context.WithTimeout(t.Context(), time.Second)
				t.Cleanup(cancel)
				return ctx
			}
			if result, err := c.Submit(briefly(), nil); err == nil && result.Seq == 0 {
				t.Error("a success without a seq")
			}
			if results, err := c.Recall(briefly(), "k"); (err == nil) != (len(results) > 0) {
				t.Errorf("Recall gives %v, %v", results, err)
			}
			events, err := take(briefly(), c, daybook.Checkpoint{}, -1)
			for i := 1; i < len(events); i++ {
				must.Equal(t, "whether the events are in order", events[i-1].Seq < events[i].Seq, true)
			}
			must.Fail(t, err, nil)
		})
	})
}
