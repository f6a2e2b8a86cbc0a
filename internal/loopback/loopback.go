// Package loopback tells whether an HTTP request comes from a user of this machine.
package loopback

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// testPeer is the RemoteAddr that httptest.NewRequest gives. It is reserved for documentation.
const testPeer = "192.0.2.1:1234"

// Check refuses a request that may not come from a user of this machine: one from another
// address, one that a proxy has passed on, one whose Host is another's name for this address,
// as in DNS rebinding, and one whose Origin is not this server's own page.
func Check(r *http.Request) error {
	local, onConnection := r.Context().Value(http.LocalAddrContextKey).(net.Addr)
	if !onConnection && (r.RemoteAddr == "" || r.RemoteAddr == testPeer) {
		return nil // the program itself has made it
	}
	peer, err := netip.ParseAddrPort(r.RemoteAddr)
	if _, unixSocket := local.(*net.UnixAddr); !unixSocket && (err != nil || !peer.Addr().IsLoopback()) {
		return fmt.Errorf("the request comes from %.60s: without keys the server answers only this machine", r.RemoteAddr)
	}
	for name := range r.Header {
		if isProxyHeader(name) {
			return fmt.Errorf("the header %.60q shows that this request came through a proxy: start the server with --keys to use one", name)
		}
	}
	host := url.URL{Host: r.Host}
	if !isLoopback(host.Hostname()) {
		return fmt.Errorf("the Host %.100q is foreign: without --keys the server answers only to localhost", r.Host)
	}
	for _, text := range r.Header["Origin"] {
		if origin, err := url.Parse(text); err != nil || !isLoopback(origin.Hostname()) || origin.Port() != host.Port() {
			return fmt.Errorf("the Origin %.100q is foreign: without --keys the server answers only its own pages", text)
		}
	}
	return nil
}

// Proxies, load balancers and tunnels tell of themselves in many headers. Most have one of
// these words in their names, as X-Forwarded-For, X-Real-IP and X-Original-URI do.
var proxyWords = []string{"forwarded", "via", "ip", "clientip", "remote", "original", "proxy", "cdn", "envoy", "tailscale"}

func isProxyHeader(name string) bool {
	for word := range strings.FieldsFuncSeq(name, func(r rune) bool { return r == '-' || r == '_' }) {
		if slices.ContainsFunc(proxyWords, func(known string) bool { return strings.EqualFold(word, known) }) {
			return true
		}
	}
	return false
}

func isLoopback(host string) bool {
	if strings.EqualFold(host, "localhost") {
		return true
	}
	addr, err := netip.ParseAddr(host)
	return err == nil && addr.IsLoopback()
}

// Only reports whether only this machine can reach listener.
func Only(listener net.Listener) bool {
	address, ok := listener.Addr().(*net.TCPAddr)
	return ok && address.IP.IsLoopback()
}
