package server

import (
	"context"
	"fmt"
	"net/http"
	"reflect"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/daybook/daybook/internal/console"
	"github.com/daybook/daybook/internal/quota"
)

// addRoutes lists what the server answers.
func (s *Server) addRoutes() error {
	s.mux, s.inputRoutes = &router{rests: map[string]string{}}, map[string]*inputRoute{}
	s.api = humago.New(s.mux, s.describeAPI())
	s.addInputs()
	s.addRecall()
	s.addIdentity()
	s.addPulse()
	s.addEvents()
	s.addStream()
	s.addStatus()
	s.addOperations()
	s.addPrune()
	s.addDigest()
	s.addCluster()
	s.addTimeline()
	s.addHistory()
	s.addProbes()
	if s.opts.Metrics != nil {
		s.mux.HandleFunc("GET "+metricsPath, func(w http.ResponseWriter, r *http.Request) {
			s.limitSending(w) // only a few scrapes are served at once
			s.opts.Metrics.ServeHTTP(w, r)
		})
	}
	for _, r := range s.opts.Service.Routes {
		if err := s.addOwn(r); err != nil {
			return err
		}
	}
	pages := console.Handler(s.def.Name, s.opts.Service.Pages)
	s.mux.Handle("GET /{$}", pages)
	s.mux.Handle("GET /console/", pages)
	s.mux.HandleFunc("/", s.unrouted)
	return s.addDescription()
}

// An audience is who may use a route.
type audience bool

const (
	operators audience = false
	accounts  audience = true // and operators
)

func (who audience) admits(c caller) bool { return c.Operator || who == accounts && c.Account != "" }

// route adds a route and its description. Huma fills In from the request by its tags.
// Out is sent as JSON, or as 204 if it is struct{}. An error goes through
// [Server.explain]. The context ends after the work timeout, or at shutdown. Each request
// takes a turn among the makers, which may be nil if the work and its answer are small.
func route[In, Out any](s *Server, who audience, makers *quota.Turns, op huma.Operation, handle func(context.Context, caller, *In) (Out, error)) {
	empty := reflect.TypeFor[Out]() == reflect.TypeFor[struct{}]()
	if empty {
		op.DefaultStatus, op.Responses = http.StatusNoContent, map[string]*huma.Response{"default": s.problemResponse()}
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
			if large, ok := any(out).(LargeAnswer); ok {
				return s.draftLarge(large)
			}
			body, err := encode(out)
			if err != nil {
				return draft{}, err
			}
			return s.draftOf(c, body)
		})
	})
}

// rawRoute is [route] for a handler that writes its own answer, or else returns an
// error before it has written anything. The context ends at shutdown.
func rawRoute[In any](s *Server, who audience, op huma.Operation, handle func(context.Context, http.ResponseWriter, *http.Request, caller, *In) error) {
	s.secure(&op, who)
	op.Path, op.MaxBodyBytes = s.mux.noteRest(op.Method, op.Path), smallBytes
	op.Middlewares = huma.Middlewares{func(hc huma.Context, next func(huma.Context)) {
		if c := callerOf(hc.Context()); !who.admits(c) {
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
			err := checkLimits(reflect.ValueOf(in).Elem())
			if err == nil {
				err = handle(ctx, w, r, callerOf(ctx), in)
			}
			if err != nil {
				s.fail(w, r, callerOf(ctx), err)
			}
		}}, nil
	})
	s.describeBounds(op, reflect.TypeFor[In]())
}

func callerOf(ctx context.Context) caller {
	c, _ := ctx.Value(callerKey{}).(caller)
	return c
}

// A router is a ServeMux that takes the rest of a path as it comes. A name there may hold slashes
// and dots, and a ServeMux would tidy A//B into another name.
type router struct {
	http.ServeMux
	// rests has the parameter's name for each pattern that ends in such a rest.
	rests map[string]string
	raw   []restRoute
}

type restRoute struct {
	method, prefix, name string
	handler              http.HandlerFunc
}

// noteRest returns a path as OpenAPI writes it, which has no {name...}.
func (m *router) noteRest(method, path string) string {
	before, isRest := strings.CutSuffix(path, "...}")
	if !isRest {
		return path
	}
	m.rests[method+" "+before+"}"] = before[strings.LastIndex(before, "{")+1:]
	return before + "}"
}

func (m *router) HandleFunc(pattern string, handler func(http.ResponseWriter, *http.Request)) {
	if name, isRest := m.rests[pattern]; isRest {
		method, prefix, _ := strings.Cut(strings.TrimSuffix(pattern, "{"+name+"}"), " ")
		m.raw, pattern = append(m.raw, restRoute{method, prefix, name, handler}), method+" "+prefix+"{"+name+"...}"
	}
	m.ServeMux.HandleFunc(pattern, handler)
}

func (m *router) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	for _, route := range m.raw {
		rest, ok := strings.CutPrefix(r.URL.Path, route.prefix)
		if ok && r.Method == route.method && !m.hasNarrower(r, route) {
			r.SetPathValue(route.name, rest)
			route.handler(w, r)
			return
		}
	}
	m.ServeMux.ServeHTTP(w, r)
}

// hasNarrower reports whether another route under the same prefix is a better match for a request.
func (m *router) hasNarrower(r *http.Request, route restRoute) bool {
	_, pattern := m.Handler(r)
	rest, under := strings.CutPrefix(pattern, route.method+" "+route.prefix)
	return under && rest != "{"+route.name+"...}"
}

// unrouted answers what no route does.
func (s *Server) unrouted(w http.ResponseWriter, r *http.Request) {
	var allowed []string
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete} {
		_, pattern := s.mux.Handler(&http.Request{Method: method, Host: r.Host, URL: r.URL})
		if strings.HasPrefix(pattern, method) {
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
