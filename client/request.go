package client

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/daybook/daybook"
)

// askFirstSize is the size from which a body waits for the server's consent. A server that
// refuses so large a body closes the connection, which could hide the refusal.
const askFirstSize = 128 << 10

// A request is what every attempt of a call sends.
type request struct {
	path  string
	query url.Values
	// A request with a key is a POST of body.
	key  string
	body []byte
	// from is where a stream resumes.
	from daybook.Checkpoint
}

// send makes one attempt, and passes an answer of 200 to read.
func (c *Client) send(ctx context.Context, r request, read func(*http.Response) *failure) (f *failure) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silent := fmt.Errorf("the connection to %s has been silent for %v", c.base.Host, c.opts.MaxSilence)
	watchdog := time.AfterFunc(c.opts.MaxSilence, func() { cancel(silent) })
	defer watchdog.Stop()
	rearm := func() { watchdog.Reset(c.opts.MaxSilence) }
	pool, multiplexed := c.pool.Load(), false
	defer func() {
		c.release(pool, f != nil && f.unavailable || errors.Is(context.Cause(ctx), silent), multiplexed)
	}()

	resp, err := pool.Do(c.build(ctx, r, rearm))
	if err != nil {
		return unanswered(err)
	}
	defer resp.Body.Close()
	multiplexed = resp.ProtoMajor > 1
	body := resp.Body
	resp.Body = io.NopCloser(readerFunc(func(p []byte) (int, error) {
		// The time between reads is the caller's, and says nothing about the connection.
		rearm()
		defer watchdog.Stop()
		return body.Read(p)
	}))
	if resp.StatusCode != http.StatusOK {
		return refusal(resp, r.from)
	}
	return read(resp)
}

// build makes the HTTP request. It calls sent as each piece of the body is taken.
func (c *Client) build(ctx context.Context, r request, sent func()) *http.Request {
	target := c.base.JoinPath(r.path)
	target.RawQuery = "form=raw"
	if len(r.query) > 0 {
		target.RawQuery += "&" + r.query.Encode()
	}
	req := &http.Request{Method: http.MethodGet, URL: target, Header: http.Header{}}
	if c.opts.Token != "" {
		req.Header.Set("Authorization", "Bearer "+c.opts.Token)
	}
	if r.key != "" {
		req.Method = http.MethodPost
		req.Header.Set("Idempotency-Key", strconv.Quote(r.key)) // for printable ASCII, that is a structured field
		req.Header.Set("Content-Type", "application/octet-stream")
		if len(r.body) >= askFirstSize {
			req.Header.Set("Expect", "100-continue")
		}
		// GetBody stays nil. With it, net/http would resend a request that has a key by itself,
		// and hide an attempt that may have been applied.
		body := bytes.NewReader(r.body)
		req.ContentLength = int64(len(r.body))
		req.Body = io.NopCloser(readerFunc(func(p []byte) (int, error) {
			sent()
			return body.Read(p)
		}))
	}
	return req.WithContext(ctx)
}

type readerFunc func(p []byte) (int, error)

func (read readerFunc) Read(p []byte) (int, error) { return read(p) }

// unanswered judges a request that got no answer.
func unanswered(err error) *failure {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	if untrusted || errors.Is(err, http.ErrSchemeMismatch) {
		return &failure{err: err, notApplied: true}
	}
	op, ok := errors.AsType[*net.OpError](err)
	return &failure{err: err, retry: true, elsewhere: true, notApplied: ok && (op.Op == "dial" || op.Op == "proxyconnect")}
}

// broken is the failure of an answer that was cut short.
func broken(err error) *failure {
	return &failure{err: fmt.Errorf("reading the answer: %w", err), retry: true, elsewhere: true}
}

// malformed is the failure of an answer that no Daybook service gives.
func malformed(err error) *failure {
	return &failure{err: fmt.Errorf("the answer is not that of a Daybook service: %w", err)}
}
