package server

import (
	"context"
	"math/bits"
	"net/http"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/keys"
	"github.com/daybook/daybook/internal/loopback"
)

// A Caller is who has sent a request: an operator, who may do everything, one account, or a
// program that may only read /metrics.
type Caller struct {
	Operator, Metrics bool
	Account           string
}

// Keys says whose a token is, or returns false if it is nobody's. It is called for every request,
// from many goroutines. It should look a token up by its hash, so that its timing tells nothing.
type Keys func(token string) (Caller, bool)

// ReadKeys reads a file of entries from the command key of package cli.
func ReadKeys(path string) (Keys, error) {
	set, err := keys.Rules{Program: filepath.Base(os.Args[0])}.Read(path)
	if err != nil {
		return nil, err
	}
	return func(token string) (Caller, bool) {
		holder, known := set.HolderOf(token)
		return Caller(holder), known
	}, nil
}

// A caller is a [Caller] as the quotas take it. The zero value is nobody, and may do nothing.
// An operator has no account, so the account alone is the scope of idempotency keys.
type caller = keys.Holder

type callerKey struct{}

const apiPrefix, metricsPath = "/v1/", "/metrics"

var (
	errNoToken      = problemf(http.StatusUnauthorized, "this route needs the header Authorization: Bearer TOKEN")
	errUnknownToken = problemf(http.StatusUnauthorized, "the token is not one of this server's keys")
	errOperatorOnly = problemf(http.StatusForbidden, "only an operator may do this")
	errMetricsOnly  = problemf(http.StatusForbidden, "this key is only for reading /metrics")
)

// A keyring is the keys that are in force, until replaced is closed. Without keys it has none.
type keyring struct {
	keys     Keys
	replaced chan struct{}
}

// SetKeys replaces the keys. A stream whose key is gone ends, and a request that is still
// arriving or waiting under such a key is refused. nil revokes every key.
func (s *Server) SetKeys(keys Keys) {
	if keys == nil {
		keys = func(string) (Caller, bool) { return Caller{}, false }
	}
	close(s.keyring.Swap(&keyring{keys: keys, replaced: make(chan struct{})}).replaced)
}

// identify says who sent a request. Without keys everyone is an operator, so neither a
// proxy nor a web page from elsewhere may speak for a user of this machine.
func (s *Server) identify(r *http.Request) (caller, error) {
	set := s.keyring.Load().keys
	switch {
	case set == nil:
		return caller{Operator: true}, checkLocal(r)
	case isAPI(r):
		c, err := bearerOf(r, set)
		if c.Metrics {
			return caller{}, errMetricsOnly
		}
		return c, err
	case r.URL.Path != metricsPath:
		return caller{}, nil
	case s.onLoopback.Load() && checkLocal(r) == nil:
		return caller{Metrics: true}, nil
	}
	c, err := bearerOf(r, set)
	if err == nil && !c.Operator && !c.Metrics {
		return caller{}, problemf(http.StatusForbidden, "the metrics need an operator's key, or one from `%s key --metrics`", s.opts.Program)
	}
	return c, err
}

func checkLocal(r *http.Request) error {
	if err := loopback.Check(r); err != nil {
		return problemf(http.StatusForbidden, "%v", err)
	}
	return nil
}

func bearerOf(r *http.Request, set Keys) (caller, error) {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return caller{}, errNoToken
	}
	holder, ok := set(strings.TrimSpace(token))
	switch {
	case !ok, holder == Caller{}:
		return caller{}, errUnknownToken
	case holder.Operator:
		return caller{Operator: true}, nil
	}
	return caller(holder), nil
}

// checkNotRevoked refuses a request whose key has been revoked since its header arrived.
func (s *Server) checkNotRevoked(r *http.Request, c caller) error {
	set := s.keyring.Load().keys
	if set == nil {
		return nil
	}
	if now, err := bearerOf(r, set); err != nil || now != c {
		return errUnknownToken
	}
	return nil
}

type identity struct {
	Operator bool   `json:"operator" doc:"Without --keys everyone is one."`
	Account  string `json:"account,omitempty" doc:"An operator has none."`
}

func (s *Server) addIdentity() {
	route(s, accounts, nil, huma.Operation{
		OperationID: "get-identity", Method: http.MethodGet, Path: "/v1/me", Summary: "Show whose the token is",
	}, func(_ context.Context, c caller, _ *struct{}) (identity, error) {
		return identity{Operator: c.Operator, Account: c.Account}, nil
	})
}

func isAPI(r *http.Request) bool { return strings.HasPrefix(r.URL.Path, apiPrefix) }

// checkMaySubmit refuses an input that is not the caller's to give.
func (s *Server) checkMaySubmit(c caller, input []byte) error {
	if c.Operator {
		return nil
	}
	return withStatus(http.StatusForbidden, s.opts.Service.MaySubmit(c.Account, input))
}

// show returns what the caller may know of an event's data. Every event that leaves the server
// for an account passes through here.
func (s *Server) show(c caller, event *daybook.Event) (data []byte, visible bool) {
	switch {
	case c.Operator:
		return event.Data, true
	case s.opts.Service.Show == nil:
		return nil, false
	}
	defer func() {
		v := recover()
		if v == nil {
			return
		}
		// Every account that reads past the event runs into it, as often as it likes.
		if count := s.showPanics.Add(1); bits.OnesCount64(count) == 1 {
			s.log.Error("Service.Show panicked, so the event is hidden",
				"event", event.Seq, "account", c.Account, "count", count, "panic", v, "stack", string(debug.Stack()))
		}
	}()
	return s.opts.Service.Show(c.Account, event.Data)
}

// submitters and watchers return who may submit inputs, and who may read events.
func (s *Server) submitters() audience { return s.opts.Service.MaySubmit != nil }
func (s *Server) watchers() audience   { return s.opts.Service.Show != nil }
