package server

import (
	"context"
	"fmt"
	"net/http"
	"reflect"
	"strings"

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
	s.addStatus()
	s.addOperations()
	s.addTimeline()
	s.addHistory()
	s.addProbes()
	if s.opts.Metrics != nil {
		s.mux.HandleFunc("GET "+metricsPath, func(w http.ResponseWriter, r *http.Request) {
			s.limitSending(w) // only a few scrapes are served at once
			s.opts.Metrics.ServeHTTP(w, r)
		})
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
// [Server.explain]. The context ends after the work timeout, or at shutdown. Each request
// takes a turn among the makers, which may be nil if the work and its answer are small.
func route[In, Out any](s *Server, who audience, makers *turns, op huma.Operation, handle func(context.Context, caller, *In) (Out, error)) {
	empty := reflect.TypeFor[Out]() == reflect.TypeFor[struct{}]()
	if empty {
		op.DefaultStatus = http.StatusNoContent
	} else {
		op.Responses = s.responses(jsonType, schemaOf[Out](s))
	}
	rawRoute(s, who, op, func(ctx context.Context, w http.ResponseWriter, r *http.Request, c caller, in *In) error {
		return s.respond(ctx, w, r, c, makers, func(ctx context.Context) (draft, error) {
			if err := s.checkNotRevoked(r, c); err != nil { // while its body or its turn was awaited
				return draft{}, err
			}
			out, err := handle(ctx, c, in)
			switch {
			case err != nil:
				return draft{}, err
			case empty:
				return noContent, nil
			}
			return s.draftOf(c, marshal(out))
		})
	})
}

// rawRoute is [route] for a handler that writes its own answer, or else returns an
// error before it has written anything. The context ends at shutdown.
func rawRoute[In any](s *Server, who audience, op huma.Operation, handle func(context.Context, http.ResponseWriter, *http.Request, caller, *In) error) {
	s.secure(&op, who)
	op.MaxBodyBytes = smallBytes
	op.Middlewares = huma.Middlewares{func(hc huma.Context, next func(huma.Context)) {
		if c := callerOf(hc.Context()); !c.Operator && (who == operators || c == caller{}) {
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
			if err := handle(ctx, w, r, callerOf(ctx), in); err != nil {
				s.fail(w, r, callerOf(ctx), err)
			}
		}}, nil
	})
}

func callerOf(ctx context.Context) caller {
	c, _ := ctx.Value(callerKey{}).(caller)
	return c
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
