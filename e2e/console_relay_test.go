package e2e

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
)

// A fate is what a webRelay does with a request.
type fate int

const (
	deliver fate = iota
	// loseAnswer cuts the connection once the server has answered.
	loseAnswer
	// loseRequest cuts it before the server has heard anything.
	loseRequest
	// refuse answers as a server does that has too much to do.
	refuse
)

// A webRelay stands between the browser and the service, and cuts connections.
type webRelay struct {
	url string

	mu     sync.Mutex
	decide func(*http.Request) fate
	posts  int
}

func newWebRelay(t *testing.T, service string) *webRelay {
	t.Helper()
	target, err := url.Parse(service)
	must(t, err)
	proxy := &httputil.ReverseProxy{
		// The service sees the browser's Host and no header of a proxy, as through a tunnel.
		Rewrite:      func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = target.Scheme, target.Host },
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
		ErrorLog:     log.New(io.Discard, "", 0),
		Transport:    &http.Transport{DisableKeepAlives: true},
	}
	relay := new(webRelay)
	relay.mend()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch relay.fateOf(r) {
		case deliver:
			proxy.ServeHTTP(w, r)
		case loseAnswer:
			proxy.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler) // which closes the connection, and logs nothing
		case loseRequest:
			panic(http.ErrAbortHandler)
		case refuse:
			http.Error(w, `{"detail": "too many inputs are waiting", "outcome": "not_applied"}`, http.StatusServiceUnavailable)
		}
	}))
	t.Cleanup(server.Close)
	relay.url = server.URL
	return relay
}

func (relay *webRelay) fateOf(r *http.Request) fate {
	relay.mu.Lock()
	decide := relay.decide
	if r.Method == http.MethodPost {
		relay.posts++
	}
	relay.mu.Unlock()
	return decide(r)
}

// set takes the function that decides each request's fate. It may also hold a request up.
func (relay *webRelay) set(decide func(*http.Request) fate) {
	relay.mu.Lock()
	defer relay.mu.Unlock()
	relay.decide = decide
}

func (relay *webRelay) mend() { relay.set(func(*http.Request) fate { return deliver }) }

func (relay *webRelay) postCount() int {
	relay.mu.Lock()
	defer relay.mu.Unlock()
	return relay.posts
}

// hold keeps the requests for a path waiting until release is called.
func (relay *webRelay) hold(path string) (release func()) {
	released := make(chan struct{})
	relay.set(func(r *http.Request) fate {
		if r.URL.Path == path {
			select {
			case <-released:
			case <-r.Context().Done():
			}
		}
		return deliver
	})
	return func() { close(released) }
}

// cutOnce loses the answer to the next POST, and gives later ones a fate. A browser sends the
// first again by itself, provided that the connection had been used before.
func (relay *webRelay) cutOnce(later fate) {
	var cut atomic.Bool
	relay.set(func(r *http.Request) fate {
		switch {
		case r.Method != http.MethodPost:
			return deliver
		case cut.Swap(true):
			return later
		}
		return loseAnswer
	})
}

// cutInputs gives every POST a fate, and keeps the page from asking what became of it.
func (relay *webRelay) cutInputs(posts fate) {
	relay.set(func(r *http.Request) fate {
		switch {
		case r.Method == http.MethodPost:
			return posts
		case r.URL.Path == "/v1/inputs":
			return loseRequest
		}
		return deliver
	})
}
