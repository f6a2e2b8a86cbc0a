package server

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"strings"
	"sync"

	"github.com/danielgtaylor/huma/v2"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/quota"
)

// A Route is one of a machine's own routes, for [Service.Routes].
type Route struct {
	op  Operation
	add func(*Server)
}

// An Operation says where a route is and who may call it, and describes it for OpenAPI.
type Operation struct {
	// Method is "GET" unless set.
	Method string
	// Path begins with /v1/. It may have parameters, as in /v1/balances/{account}. A last
	// one that is written {name...} takes the rest of the path as it comes, with any slashes.
	Path string
	// ID is made from the method and the path unless set.
	ID, Summary, Description string
	// Accounts lets every account call the route, and not only operators.
	Accounts bool
	// Serial runs one call of the route at a time, in a queue of its own. Otherwise four calls
	// of all a machine's routes run at once.
	Serial bool
}

// A Call is one request to a machine's route.
type Call struct {
	Caller
	server *Server
	// turn is the one that the route shares with the others, unless it is Serial.
	turn *quota.Turns
}

// View is [daybook.Journal.View] under the server's limits, which keep all readers together to
// about a tenth of the machine's time.
func (c Call) View(ctx context.Context, read func(m daybook.Machine, at daybook.Position)) error {
	return c.server.view(ctx, caller(c.Caller), read)
}

// CatchUp waits until the [Follower] has been given every event that is durable now, on any node of
// a cluster, and returns the position after those.
func (c Call) CatchUp(ctx context.Context) (daybook.Position, error) {
	return c.server.tail.CatchUp(ctx)
}

// Journal returns the journal's id. A seq has meaning only together with it.
func (c Call) Journal() string { return c.server.info.Journal }

// Handle makes a route. Its Out is sent as JSON, or as 204 if it is struct{}. An error from
// [Errorf] is sent as it is. Any other is logged, and only operators are told its text. The
// context ends after 30 seconds, or at shutdown.
//
// In is a struct, whose fields are filled from the request by their tags:
//
//	path:"name", query:"name" or header:"Name"   where the value comes from
//	default:"10", required:"true"                for a value that is left out
//	minimum:"1", maximum:"9", enum:"a,b"         other values get 400, as they do with pattern:"^[a-z]+$"
//	limit:"10000"                                a larger int gets 413
//	doc:"..." and docPattern:"..."               only describe it
//
// A field named Body takes a JSON body of up to 16 KiB. Both types are described in OpenAPI.
func Handle[In, Out any](op Operation, handle func(ctx context.Context, call Call, in *In) (Out, error)) Route {
	return Route{op, func(s *Server) {
		makers, shared := s.copiers, s.copiers
		if op.Serial {
			makers, shared = quota.NewTurns(1, "too many requests are waiting for "+op.Path), nil
		}
		who := operators
		if op.Accounts {
			who = accounts
		}
		route(s, who, makers, op.described(), func(ctx context.Context, c caller, in *In) (_ Out, err error) {
			defer catchPanic(&err)
			return handle(ctx, Call{Caller(c), s, shared}, in)
		})
	}}
}

func (op Operation) described() huma.Operation {
	method := cmp.Or(op.Method, http.MethodGet)
	words := strings.FieldsFunc(strings.TrimPrefix(op.Path, apiPrefix), func(r rune) bool { return strings.ContainsRune("/{}.", r) })
	return huma.Operation{
		Method: method, Path: op.Path, Summary: op.Summary, Description: op.Description,
		OperationID: cmp.Or(op.ID, strings.ToLower(method)+"-"+strings.Join(words, "-")),
	}
}

// addOwn adds a machine's route. Huma and ServeMux report a programmer's mistakes by panicking.
func (s *Server) addOwn(r Route) (err error) {
	defer func() {
		if v := recover(); v != nil {
			err = fmt.Errorf("cannot add the route %q: %v", r.op.Path, v)
		}
	}()
	if !strings.HasPrefix(r.op.Path, apiPrefix) {
		return fmt.Errorf("cannot add the route %q: its path must begin with %s, where tokens are checked", r.op.Path, apiPrefix)
	}
	r.add(s)
	return nil
}

// checkLimits refuses a parameter that is over the limit in its field's tag.
func checkLimits(in reflect.Value) error {
	for field, value := range in.Fields() {
		if limit, ok := limitOf(field); ok && value.Int() > limit {
			return problemf(http.StatusRequestEntityTooLarge, "%s is %d, and may be at most %d", parameterOf(field), value.Int(), limit)
		}
	}
	return nil
}

// A LargeAnswer is an Out of [Handle] that writes its own JSON while the client reads it, so
// that it is never in memory as text. Its exported fields describe it in OpenAPI.
type LargeAnswer interface {
	// WriteJSON may ignore the errors of w, which only mean that the client has gone.
	WriteJSON(w io.Writer)
	// Memory returns what the answer holds until it has been sent.
	Memory() *Memory
}

// Memory is data that answers hold. It counts towards the limit on answers that are being
// sent, and only once however many of them share it.
type Memory struct {
	Bytes int

	mu      sync.Mutex
	readers int
	release func()
}

// draftLarge adds a reader of the answer's memory. The first takes its place in the quota, and
// the last gives it back.
func (s *Server) draftLarge(answer LargeAnswer) (_ draft, err error) {
	m := answer.Memory()
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.readers == 0 {
		if m.release, err = s.reserve(caller{Operator: true}, m.Bytes); err != nil {
			return draft{}, err
		}
	}
	m.readers++
	return draft{release: m.dropReader, write: func(w http.ResponseWriter) {
		out := bufio.NewWriterSize(w, smallBytes/2)
		answer.WriteJSON(out)
		_ = out.Flush() // a client that has gone needs no answer
	}}, nil
}

func (m *Memory) dropReader() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.readers--; m.readers == 0 {
		m.release()
	}
}
