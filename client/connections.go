package client

import (
	"net"
	"net/http"
	"time"
)

// idleConnections lets that many concurrent callers keep their connections between calls.
const idleConnections = 256

// newPool returns an HTTP client with no connections yet, unless the transport is the caller's.
func newPool(opts Options) *http.Client {
	transport := opts.Transport
	if transport == nil {
		transport = &http.Transport{
			Proxy: http.ProxyFromEnvironment, TLSClientConfig: opts.TLS.Clone(), ForceAttemptHTTP2: true,
			DialContext: (&net.Dialer{Timeout: opts.MaxSilence / 3}).DialContext, TLSHandshakeTimeout: opts.MaxSilence,
			MaxIdleConnsPerHost: idleConnections, IdleConnTimeout: 90 * time.Second, ExpectContinueTimeout: time.Second,
			// Abandoning a request does not close an HTTP/2 connection, so a dead one is found by pings.
			HTTP2: &http.HTTP2Config{SendPingTimeout: opts.MaxSilence / 2, PingTimeout: opts.MaxSilence / 2},
		}
	}
	// A redirect would take the token elsewhere, or turn a POST into a GET.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &http.Client{Transport: transport, CheckRedirect: stay}
}

// release ends an attempt's use of a pool. If its node was unavailable or silent, the idle
// connections are closed: they may all lead to that node, and a load balancer that works on
// TCP chooses another only for a new connection.
func (c *Client) release(pool *http.Client, nodeFailed, multiplexed bool) {
	if nodeFailed && multiplexed {
		// Other calls may keep an HTTP/2 connection from ever being idle. They finish in the old pool.
		c.pool.CompareAndSwap(pool, newPool(c.opts))
	}
	if nodeFailed || c.pool.Load() != pool {
		pool.CloseIdleConnections()
	}
}

// Close closes the connections that no call is using. To end a call, cancel its context.
func (c *Client) Close() { c.pool.Load().CloseIdleConnections() }
