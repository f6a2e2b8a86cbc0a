package client_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/client"
	"github.com/daybook/daybook/internal/tests/must"
)

func TestKeyIsKeptThroughAFailover(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var keys []string
		c := scripted(t, func(attempt int32, w http.ResponseWriter, r *http.Request) {
			keys = append(keys, r.Header.Get("Idempotency-Key"))
			switch attempt {
			case 1:
				panic(http.ErrAbortHandler) // which cuts the connection
			case 2:
				reply(w, 502, "Bad gateway")
			case 3:
				reply(w, 503, `{"retryable":true,"outcome":"not_applied"}`)
			case 4:
				reply(w, 503, `{"retryable":true,"outcome":"unknown"}`)
			default:
				w.Header().Set("Idempotent-Replayed", "true")
				reply(w, 200, `{"seq":1}`)
			}
		})
		result := must.Get(c.SubmitOnce(t.Context(), "k", []byte("a")))
		must.Equal(t, "whether it is a repeat", result.Repeat, true)
		must.Equal(t, "the keys", strings.Join(keys, " "), `"k" "k" "k" "k" "k"`)
	})
}

// A balancer of TCP connections leaves each with its node, even once that can only refuse.
func TestRetryLeavesANodeThatIsUnavailable(t *testing.T) {
	t.Parallel()
	type deposedKey struct{}
	for _, http2 := range []bool{false, true} {
		t.Run(fmt.Sprint("http2=", http2), func(t *testing.T) {
			t.Parallel()
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			var following sync.WaitGroup
			defer following.Wait()
			defer cancel()

			var failedOver atomic.Bool
			var refusals atomic.Int32
			streaming := make(chan struct{})
			balancer := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				switch {
				case r.Method == http.MethodGet:
					push(w, ": still here\n\n")
					close(streaming)
					<-r.Context().Done()
				case failedOver.Load() && r.Context().Value(deposedKey{}).(bool):
					if refusals.Add(1) > 1 {
						cancel()
					}
					reply(w, 503, `{"retryable":true,"code":"replaced","outcome":"unknown"}`)
				default:
					reply(w, 200, `{"seq":1}`)
				}
			}))
			balancer.EnableHTTP2 = http2
			balancer.Config.ConnContext = func(ctx context.Context, _ net.Conn) context.Context {
				return context.WithValue(ctx, deposedKey{}, !failedOver.Load())
			}
			balancer.StartTLS()
			t.Cleanup(balancer.Close)
			c := newClient(t, balancer.URL, client.Options{TLS: balancer.Client().Transport.(*http.Transport).TLSClientConfig})

			// With a stream on it, an HTTP/2 connection is never idle.
			following.Go(func() { _, _ = take(ctx, c, daybook.Checkpoint{}, 1) })
			select {
			case <-streaming:
			case <-ctx.Done():
			}
			must.Get(c.Submit(ctx, []byte("a")))
			failedOver.Store(true)
			_, err := c.Submit(ctx, []byte("b"))
			must.Succeed(t, err)
			must.Equal(t, "the number of refusals", refusals.Load(), 1)
		})
	}
}

// A proxy that loses its node may end the answer as if it were complete.
func TestFollowerResumesAStreamThatEndsAtAnyByte(t *testing.T) {
	stream := message(1) + "event: problem\ndata: {\"status\":503,\"retryable\":true}\n\n"
	for end := range len(stream) + 1 {
		synctest.Test(t, func(t *testing.T) {
			c := scripted(t, func(attempt int32, w http.ResponseWriter, r *http.Request) {
				switch {
				case attempt == 1:
					push(w, stream[:end])
				case r.URL.Query().Get("from") == "1":
					push(w, message(1)+message(2))
				default:
					push(w, message(2))
				}
			})
			if events, err := take(t.Context(), c, daybook.Checkpoint{}, 2); err != nil || events[0].Seq != 1 || events[1].Seq != 2 {
				t.Errorf("after %q: %v, %v", stream[:end], events, err)
			}
		})
	}
}

func TestClientTradesAgainSoonAfterAFailover(t *testing.T) {
	for _, code := range []string{"no_majority", "starting", "stopping", "a proxy's", "cut"} {
		synctest.Test(t, func(t *testing.T) {
			back := time.Now().Add(1500 * time.Millisecond)
			must.Get(scripted(t, func(_ int32, w http.ResponseWriter, _ *http.Request) {
				switch {
				case !time.Now().Before(back):
					reply(w, 200, `{"seq":1}`)
				case code == "cut":
					panic(http.ErrAbortHandler)
				case code == "a proxy's":
					reply(w, 502, "Bad gateway")
				default:
					w.Header().Set("Retry-After", "1")
					reply(w, 503, `{"retryable":true,"outcome":"unknown","code":"`+code+`"}`)
				}
			}).Submit(t.Context(), []byte("a")))
			if late := time.Since(back); late > 101*time.Millisecond {
				t.Errorf("after %s errors, the client came %v after the service was back", code, late)
			}
		})
	}
}
