package peer

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strconv"
)

// A Network makes connections. A test swaps in one that fails.
type Network interface {
	Listen(ctx context.Context, address string) (net.Listener, error)
	Dial(ctx context.Context, address string) (net.Conn, error)
}

// TCP is the real [Network]. With TLS, each side must show a certificate that the other trusts. Without
// it, nothing leaves this machine.
type TCP struct {
	TLS *tls.Config
	// Current, if set, gives each new connection its settings in place of TLS.
	Current func() *tls.Config
}

func (t TCP) currentTLS() *tls.Config {
	if t.Current != nil {
		return t.Current()
	}
	return t.TLS
}

// ErrExposed refuses an address that others could reach, where there are no certificates.
var ErrExposed = errors.New("without certificates, nodes talk over loopback only")

// loopback takes no name but localhost, since a name could later lead elsewhere.
func loopback(address string) (string, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return "", err
	}
	if host != "localhost" && !net.ParseIP(host).IsLoopback() {
		return "", fmt.Errorf("%w, and not %q", ErrExposed, address)
	}
	if host == "localhost" {
		host = "127.0.0.1"
	}
	return net.JoinHostPort(host, port), nil
}

// Check refuses an address that this network would not use.
func (t TCP) Check(address string) error {
	_, _, err := net.SplitHostPort(address)
	if err == nil && t.TLS == nil {
		_, err = loopback(address)
	}
	return err
}

// Reachable reports whether an address names one host and one port, as a peer's must.
func Reachable(address string) bool {
	host, _, _ := net.SplitHostPort(address)
	return HasPort(address) && host != "" && !net.ParseIP(host).IsUnspecified()
}

// HasPort reports whether an address ends in a port from 1 to 65535.
func HasPort(address string) bool {
	_, text, _ := net.SplitHostPort(address)
	port, err := strconv.ParseUint(text, 10, 16)
	return err == nil && port > 0
}

// Listen implements [Network].
func (t TCP) Listen(ctx context.Context, address string) (_ net.Listener, err error) {
	if t.TLS == nil {
		if address, err = loopback(address); err != nil {
			return nil, err
		}
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil || t.TLS == nil {
		return listener, err
	}
	return tls.NewListener(listener, &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		config := t.currentTLS().Clone()
		config.ClientAuth, config.ClientCAs, config.MinVersion = tls.RequireAndVerifyClientCert, config.RootCAs, tls.VersionTLS13
		config.SessionTicketsDisabled = true // every peer shows its certificate to the authority of the day
		return config, nil
	}}), nil
}

// Dial implements [Network].
func (t TCP) Dial(ctx context.Context, address string) (_ net.Conn, err error) {
	if t.TLS != nil {
		return (&tls.Dialer{Config: t.currentTLS()}).DialContext(ctx, "tcp", address)
	}
	if address, err = loopback(address); err != nil {
		return nil, err
	}
	return new(net.Dialer).DialContext(ctx, "tcp", address)
}

// A Choice is embedded in a cluster's public options, under an unexported name. It lets tests in this module
// run whole nodes on another network, and with a Raft log that is trimmed sooner.
type Choice struct {
	network Network
	trimAt  int64
}

func (c *Choice) peerChoice() *Choice { return c }

type chooser[Options any] interface {
	*Options
	peerChoice() *Choice
}

// With returns opts changed to use a network, and to trim the Raft log after so many bytes.
func With[Options any, P chooser[Options]](opts Options, network Network, trimAt int64) Options {
	*P(&opts).peerChoice() = Choice{network, trimAt}
	return opts
}

// Of returns what [With] has set, or zero values.
func Of[Options any, P chooser[Options]](opts Options) (_ Network, trimAt int64) {
	c := P(&opts).peerChoice()
	return c.network, c.trimAt
}
