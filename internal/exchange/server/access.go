package server

import (
	"context"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/daybook/daybook/internal/exchange"
	"github.com/daybook/daybook/internal/exchange/keys"
	"github.com/daybook/daybook/internal/exchange/loopback"
)

// A caller is who sent a request. The zero value is nobody, and may do nothing.
type caller keys.Holder

type callerKey struct{}

const metricsPath = "/metrics"

var (
	errNoToken      = problemf(http.StatusUnauthorized, "this route needs the header Authorization: Bearer TOKEN")
	errUnknownToken = problemf(http.StatusUnauthorized, "the token is not one of this server's keys")
	errOperatorOnly = problemf(http.StatusForbidden, "only an operator may do this")
	errMetricsOnly  = problemf(http.StatusForbidden, "this key is only for reading /metrics")
	errNoMetrics    = problemf(http.StatusForbidden, "the metrics need an operator's key, or one from `daybook key --metrics`")
)

// A keyring is the keys that are in force, until replaced is closed. Without --keys it has none.
type keyring struct {
	keys     *keys.Set
	replaced chan struct{}
}

// SetKeys replaces the keys. A stream whose key is gone ends, and a request that is still
// arriving or waiting under such a key is refused.
func (s *Server) SetKeys(set *keys.Set) {
	if old := s.keyring.Swap(&keyring{keys: set, replaced: make(chan struct{})}); old != nil {
		close(old.replaced)
	}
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
		if c.Scraper {
			return caller{}, errMetricsOnly
		}
		return c, err
	case r.URL.Path != metricsPath:
		return caller{}, nil
	case s.onLoopback && checkLocal(r) == nil:
		return caller{Scraper: true}, nil
	}
	c, err := bearerOf(r, set)
	if err == nil && !c.Operator && !c.Scraper {
		return caller{}, errNoMetrics
	}
	return c, err
}

func checkLocal(r *http.Request) error {
	if err := loopback.Check(r); err != nil {
		return problemf(http.StatusForbidden, "%v", err)
	}
	return nil
}

func bearerOf(r *http.Request, set *keys.Set) (caller, error) {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return caller{}, errNoToken
	}
	holder, ok := set.HolderOf(strings.TrimSpace(token))
	if !ok {
		return caller{}, errUnknownToken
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
	Account  string `json:"account,omitempty" doc:"A trader's."`
}

func (s *Server) addIdentity() {
	route(s, traders, nil, huma.Operation{
		OperationID: "get-identity", Method: http.MethodGet, Path: "/v1/me", Summary: "Show whose the token is",
	}, func(_ context.Context, c caller, _ *struct{}) (identity, error) {
		return identity{Operator: c.Operator, Account: c.Account.String()}, nil
	})
}

func isAPI(r *http.Request) bool { return strings.HasPrefix(r.URL.Path, "/v1/") }

// actFor refuses a trader any account but its own.
func (c caller) actFor(account exchange.Name) error {
	if c.Operator || account == c.Account {
		return nil
	}
	return problemf(http.StatusForbidden, "this key is for the account %q, and not %q", c.Account, account)
}

// maySend refuses a command that is not the caller's to give.
func (c caller) maySend(command *exchange.Command) error {
	if !c.Operator && command.Account == (exchange.Name{}) {
		return problemf(http.StatusForbidden, "only an operator may send the command %q", command.Type)
	}
	return c.actFor(command.Account)
}

// appendVisible appends what the caller may know of an event: for a trader, nothing of
// another's event, and of its own trade nothing that names the other side. Every event
// that leaves the server passes through here.
func (c caller) appendVisible(dst []exchange.Record, r *exchange.Record) []exchange.Record {
	if c.Operator {
		return append(dst, *r)
	}
	var none exchange.Name
	if c.Account == none || r.Account != c.Account && r.MakerAccount != c.Account {
		return dst
	}
	seen := *r
	if seen.Account == c.Account {
		seen.MakerAccount, seen.MakerID = none, 0
	} else {
		seen.Account, seen.ID = none, 0
	}
	return append(dst, seen)
}
