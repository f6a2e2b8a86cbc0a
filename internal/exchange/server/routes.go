package server

import (
	"context"
	"fmt"
	"net/http"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/daybook/daybook/internal/exchange/console"
)

// addRoutes lists what the server answers.
func (s *Server) addRoutes() {
	s.mux = &router{}
	s.api = humago.New(s.mux, s.describeAPI())
	s.addCommands()
	s.addIdentity()
	s.addSymbols()
	s.addBooks()
	s.addOrders()
	s.addEvents()
	s.addStream()
	s.addOperations()
	s.addTimeline()
	s.addHistory()
	s.addProbes()
	if s.opts.Metrics != nil {
		s.mux.Handle("GET "+metricsPath, s.opts.Metrics)
	}
	s.addDescription()
	pages := console.Handler()
	s.mux.Handle("GET /{$}", pages)
	s.mux.Handle("GET /console/", pages)
	s.mux.HandleFunc("/", s.unrouted)
}

// An audience is who may use a route.
type audience bool

const (
	operators audience = false
	traders   audience = true // and operators
)

// route adds a route and its description. Huma fills In from the request by its tags.
// Out is sent as JSON, or as 204 if it is struct{}. An error goes through
// [Server.explain]. The context ends after the work timeout, or at shutdown.
func route[In, Out any](s *Server, who audience, op huma.Operation, handle func(context.Context, caller, *In) (Out, error)) {
	empty := reflect.TypeFor[Out]() == reflect.TypeFor[struct{}]()
	if empty {
		op.DefaultStatus = http.StatusNoContent
	} else {
		op.Responses = s.responses(jsonType, schemaOf[Out](s))
	}
	rawRoute(s, who, op, func(ctx context.Context, w http.ResponseWriter, _ *http.Request, c caller, in *In) error {
		ctx, cancel := context.WithTimeout(ctx, s.timeouts.work)
		defer cancel()
		out, err := handle(ctx, c, in)
		switch {
		case err != nil:
			return err
		case empty:
			w.WriteHeader(http.StatusNoContent)
			return nil
		}
		return s.send(w, c, marshal(out))
	})
}

// rawRoute is [route] for a handler that writes its own answer, or else returns an
// error before it has written anything. The context ends at shutdown.
func rawRoute[In any](s *Server, who audience, op huma.Operation, handle func(context.Context, http.ResponseWriter, *http.Request, caller, *In) error) {
	s.secure(&op, who)
	op.MaxBodyBytes = smallBytes
	op.Middlewares = huma.Middlewares{func(hc huma.Context, next func(huma.Context)) {
		if c := callerOf(hc.Context()); !c.operator && (who == operators || c == caller{}) {
			r, w := humago.Unwrap(hc)
			s.fail(w, r, c, errOperatorOnly)
			return
		}
		next(hc)
	}}
	huma.Register(s.api, op, func(ctx context.Context, in *In) (*huma.StreamResponse, error) {
		return &huma.StreamResponse{Body: func(hc huma.Context) {
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			defer context.AfterFunc(s.running, cancel)()
			r, w := humago.Unwrap(hc)
			c := callerOf(ctx)
			err := s.checkNotRevoked(r, c) // huma has waited for the body
			if err == nil {
				err = handle(ctx, w, r, c, in)
			}
			if err != nil {
				s.fail(w, r, c, err)
			}
		}}, nil
	})
}

func callerOf(ctx context.Context) caller {
	c, _ := ctx.Value(callerKey{}).(caller)
	return c
}

// send answers with JSON, unless too much already waits in memory for slow clients.
func (s *Server) send(w http.ResponseWriter, c caller, body []byte) error {
	if n := len(body); n > smallBytes {
		// Large answers leave room for smaller ones, and one of any size can go alone.
		n = min(n, maxBuffered/4)
		if err := s.sending.takeLeaving(c, n, 3*n); err != nil {
			return err
		}
		defer s.sending.give(c, n)
	}
	s.limitSending(w)
	w.Header()["Content-Type"] = jsonContent
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	_, _ = w.Write(body) // a client that has gone needs no answer
	return nil
}

// limitSending starts the time in which the client must take what is written next.
func (s *Server) limitSending(w http.ResponseWriter) {
	// It fails only on a closed connection, and then so does the write.
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(s.timeouts.send))
}

// checkPage refuses a page that is over the limit.
func checkPage(parameter string, size int) error {
	if size > maxPage {
		return problemf(http.StatusRequestEntityTooLarge, "%s is %d, and may be at most %d", parameter, size, maxPage)
	}
	return nil
}

// A router is a ServeMux that takes a symbol as it comes. A symbol may hold slashes and
// dots, and a ServeMux would tidy A//B into the name of another book.
type router struct {
	http.ServeMux
	book http.HandlerFunc
}

func (m *router) HandleFunc(pattern string, handler func(http.ResponseWriter, *http.Request)) {
	if pattern == "GET "+booksPath+"{symbol}" {
		m.book, pattern = handler, "GET "+booksPath+"{symbol...}"
	}
	m.ServeMux.HandleFunc(pattern, handler)
}

func (m *router) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if symbol, ok := strings.CutPrefix(r.URL.Path, booksPath); ok && r.Method == http.MethodGet {
		r.SetPathValue("symbol", symbol)
		m.book(w, r)
		return
	}
	m.ServeMux.ServeHTTP(w, r)
}

// unrouted answers what no route does.
func (s *Server) unrouted(w http.ResponseWriter, r *http.Request) {
	var allowed []string
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodDelete} {
		_, pattern := s.mux.Handler(&http.Request{Method: method, Host: r.Host, URL: r.URL})
		if strings.HasPrefix(pattern, method) || method == http.MethodPost && r.URL.Path == commandsPath {
			allowed = append(allowed, method)
		}
	}
	where := fmt.Sprintf("%.100q", r.URL.Path)
	switch {
	case len(allowed) > 0:
		w.Header().Set("Allow", strings.Join(allowed, ", "))
		s.fail(w, r, caller{}, problemf(http.StatusMethodNotAllowed, "%s takes only %s", where, strings.Join(allowed, " and ")))
	default:
		s.fail(w, r, caller{}, problemf(http.StatusNotFound, "there is nothing at %s: /openapi.json lists the routes", where))
	}
}
