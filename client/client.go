// Package client submits inputs to a Daybook service over HTTP, and follows its events. It
// works with any machine that package server or the serve command runs, and links neither.
//
//	c, err := client.New("https://ledger.example:8443", client.Options{Token: token})
//	result, err := c.Submit(ctx, input)
//	for event, err := range c.Follow(ctx, checkpoint) { … }
//
// Every call retries until it succeeds, fails for a reason that a retry cannot cure, or its
// context ends, so give the context a deadline. All attempts of a call carry the same
// idempotency key, so its inputs are applied once however many attempts arrive.
//
// Results, checkpoints and errors are those of package daybook. As there, any error but
// [daybook.ErrUnknownOutcome] means that the call applied nothing.
package client

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"
)

const (
	// defaultSilence is longer than a server waits for the disk, or keeps a stream silent.
	defaultSilence      = 45 * time.Second
	defaultMaxEventSize = 16 << 20
)

// Options are the settings of a [Client]. The zero value suits a local server without keys.
type Options struct {
	// Token is the secret that the key command printed. It is sent only to the client's own
	// URL, since the client follows no redirect.
	Token string

	// TLS is for a private certificate authority, or a client certificate.
	TLS *tls.Config
	// Transport replaces the client's own connections, and cannot be combined with TLS. It must
	// not retry, or the client cannot tell whether an input may have been applied. To leave
	// a failing node, the client can close only the idle connections of such a transport.
	Transport http.RoundTripper

	// MaxSilence is how long a connection may carry nothing before the client takes it for
	// dead and tries another: 45 seconds unless set. A working service can be silent for 35.
	MaxSilence time.Duration
	// MaxEventSize bounds an event in [Client.Follow], and with it a follower's memory: 16 MiB
	// unless set. Raise it along with the journal's MaxRecordSize.
	MaxEventSize int

	// Logger is told of a call's first failed attempt, and then of the 2nd, 4th, 8th and so on.
	// It is [slog.Default] unless set.
	Logger *slog.Logger
}

// A Client talks to one service. It is safe for concurrent use, and concurrent calls share
// the journal's fsyncs.
type Client struct {
	base *url.URL
	pool atomic.Pointer[http.Client]
	opts Options
}

// New returns a client of the service at a URL such as http://127.0.0.1:8080. That may be a
// proxy or a load balancer, and may have a path. New does not connect.
func New(serviceURL string, opts Options) (*Client, error) {
	base, err := url.Parse(serviceURL)
	// A token that was read from a file often ends with a newline.
	opts.Token = strings.TrimSpace(opts.Token)
	switch {
	case err != nil || base.Scheme != "http" && base.Scheme != "https" || base.Hostname() == "":
		return nil, errors.New("the service's URL must have the form http://HOST:PORT or https://HOST:PORT")
	case base.User != nil || base.RawQuery != "" || base.Fragment != "":
		return nil, fmt.Errorf("the URL of %s must have no user, query or fragment: a token goes into Options.Token", base.Host)
	case !printableASCII(opts.Token):
		return nil, errors.New("the token has a character that is not printable ASCII")
	case opts.TLS != nil && opts.Transport != nil:
		return nil, errors.New("the options TLS and Transport cannot both be set")
	case opts.TLS != nil && base.Scheme != "https":
		return nil, errors.New("the option TLS needs an https URL")
	case opts.MaxSilence < 0 || opts.MaxEventSize < 0:
		return nil, errors.New("the options MaxSilence and MaxEventSize cannot be negative")
	}
	base.Path = cmp.Or(base.Path, "/")
	opts.MaxSilence = cmp.Or(opts.MaxSilence, defaultSilence)
	opts.MaxEventSize = min(cmp.Or(opts.MaxEventSize, defaultMaxEventSize), 1<<30) // no journal allows more
	opts.Logger = cmp.Or(opts.Logger, slog.Default())
	c := &Client{base: base, opts: opts}
	c.pool.Store(newPool(opts))
	return c, nil
}

func printableASCII(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' })
}
