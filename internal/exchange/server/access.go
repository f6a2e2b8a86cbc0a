package server

import (
	"context"
	"crypto/sha256"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/daybook/daybook/internal/exchange"
)

// A caller is who sent a request: an operator, the trader of one account, or a scraper,
// who may only read the metrics. The zero value is nobody, and may do nothing.
type caller struct {
	operator, scraper bool
	account           exchange.Name
}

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
	keys     *Keys
	replaced chan struct{}
}

// SetKeys replaces the keys. A stream whose key is gone ends, and a request that is still
// arriving or waiting under such a key is refused.
func (s *Server) SetKeys(keys *Keys) {
	if old := s.keyring.Swap(&keyring{keys: keys, replaced: make(chan struct{})}); old != nil {
		close(old.replaced)
	}
}

// identify says who sent a request. Without keys everyone is an operator, so neither a
// proxy nor a web page from elsewhere may speak for a user of this machine.
func (s *Server) identify(r *http.Request) (caller, error) {
	keys := s.keyring.Load().keys
	switch {
	case keys == nil:
		return caller{operator: true}, checkLocal(r)
	case isAPI(r):
		c, err := keys.bearerOf(r)
		if c.scraper {
			return caller{}, errMetricsOnly
		}
		return c, err
	case r.URL.Path != metricsPath:
		return caller{}, nil
	case s.onLoopback && checkLocal(r) == nil:
		return caller{scraper: true}, nil
	}
	c, err := keys.bearerOf(r)
	if err == nil && !c.operator && !c.scraper {
		return caller{}, errNoMetrics
	}
	return c, err
}

func (k *Keys) bearerOf(r *http.Request) (caller, error) {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return caller{}, errNoToken
	}
	c, ok := k.callers[sha256.Sum256([]byte(strings.TrimSpace(token)))]
	if !ok {
		return caller{}, errUnknownToken
	}
	return c, nil
}

// checkNotRevoked refuses a request whose key has been revoked since its header arrived.
func (s *Server) checkNotRevoked(r *http.Request, c caller) error {
	keys := s.keyring.Load().keys
	if keys == nil {
		return nil
	}
	if now, err := keys.bearerOf(r); err != nil || now != c {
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
		return identity{Operator: c.operator, Account: c.account.String()}, nil
	})
}

func isAPI(r *http.Request) bool { return strings.HasPrefix(r.URL.Path, "/v1/") }

// actFor refuses a trader any account but its own.
func (c caller) actFor(account exchange.Name) error {
	if c.operator || account == c.account {
		return nil
	}
	return problemf(http.StatusForbidden, "this key is for the account %q, and not %q", c.account, account)
}

// maySend refuses a command that is not the caller's to give.
func (c caller) maySend(command *exchange.Command) error {
	if !c.operator && command.Account == (exchange.Name{}) {
		return problemf(http.StatusForbidden, "only an operator may send the command %q", command.Type)
	}
	return c.actFor(command.Account)
}

// appendVisible appends what the caller may know of an event: for a trader, nothing of
// another's event, and of its own trade nothing that names the other side. Every event
// that leaves the server passes through here.
func (c caller) appendVisible(dst []exchange.Record, r *exchange.Record) []exchange.Record {
	if c.operator {
		return append(dst, *r)
	}
	var none exchange.Name
	if c.account == none || r.Account != c.account && r.MakerAccount != c.account {
		return dst
	}
	seen := *r
	if seen.Account == c.account {
		seen.MakerAccount, seen.MakerID = none, 0
	} else {
		seen.Account, seen.ID = none, 0
	}
	return append(dst, seen)
}
