package peer

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/daybook/daybook/internal/tests/must"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// An authority signs certificates for loopback.
type authority struct {
	cert *x509.Certificate
	key  ed25519.PrivateKey
}

func sign(template *x509.Certificate, by *authority) authority {
	public, key, _ := ed25519.GenerateKey(nil)
	template.NotAfter = time.Now().Add(time.Hour)
	if by == nil {
		by = &authority{template, key}
	}
	return authority{must.Get(x509.ParseCertificate(must.Get(x509.CreateCertificate(rand.Reader, template, by.cert, public, by.key)))), key}
}

func newAuthority() *authority {
	return new(sign(&x509.Certificate{IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}, nil))
}

// network trusts a, and has a certificate from the issuer, if there is one.
func (a *authority) network(issuer *authority) TCP {
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	config.RootCAs.AddCert(a.cert)
	if issuer != nil {
		own := sign(&x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}, issuer)
		config.Certificates = []tls.Certificate{{Certificate: [][]byte{own.cert.Raw}, PrivateKey: own.key}}
	}
	return TCP{TLS: config}
}

// An echo answers a call with the messages so far and the request, and refuses an empty one.
type echo struct{ heard []byte }

func (*echo) Ended() {}
func (*echo) Close() {}

func (e *echo) Message(_ context.Context, _ Kind, payload []byte) error {
	e.heard = append(e.heard, payload...)
	return nil
}

func (e *echo) Call(_ context.Context, _ Kind, request []byte) ([]byte, error) {
	if len(request) == 0 {
		return nil, errors.New("say something")
	}
	return append(e.heard, request...), nil
}

// connect returns a client of a new server, and the number of sessions that the server has begun.
func connect(t *testing.T, client, server TCP) (*Client, *atomic.Int64) {
	listener, sessions := must.Get(server.Listen(t.Context(), "127.0.0.1:0")), new(atomic.Int64)
	var serving sync.WaitGroup
	serving.Go(func() {
		Serve(t.Context(), listener, slog.New(slog.DiscardHandler), func() Session { sessions.Add(1); return new(echo) })
	})
	c := NewClient(t.Context(), client, listener.Addr().String())
	t.Cleanup(func() { c.Wait(); serving.Wait() })
	return c, sessions
}

func TestPeersTalkOnlyIfOneAuthorityHasSignedForBoth(t *testing.T) {
	ours, other := newAuthority(), newAuthority()
	node := ours.network(ours)
	c, _ := connect(t, ours.network(ours), node)
	must.Equal(t, "the answer", string(must.Get(c.Call(t.Context(), FirstKind, []byte("hello")))), "hello")
	_, err := c.Call(t.Context(), FirstKind, nil)
	must.Fail(t, err, Refusal("say something"))

	for name, sides := range map[string][2]TCP{
		"a client without TLS":            {{}, node},
		"a client without a certificate":  {ours.network(nil), node},
		"a client from another authority": {ours.network(other), node},
		"a server from another authority": {node, ours.network(other)},
		"a server without TLS":            {node, {}},
	} {
		t.Run(name, func(t *testing.T) {
			c, sessions := connect(t, sides[0], sides[1])
			_, err := c.Call(t.Context(), FirstKind, []byte("hello"))
			must.Fail(t, err, ErrNotSent)
			must.Equal(t, "the sessions", sessions.Load(), 0)
		})
	}
}

func TestWithoutCertificatesOnlyLoopbackIsUsed(t *testing.T) {
	for _, address := range []string{"127.0.0.1:1", "[::1]:1", "localhost:1"} {
		must.Succeed(t, TCP{}.Check(address))
	}
	for _, address := range []string{":1", "0.0.0.0:1", "[::]:1", "192.0.2.1:1", "localhost.example:1"} {
		must.Fail(t, TCP{}.Check(address), ErrExposed)
	}
	// The context has ended, so that nothing would be sent even without the guard.
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := TCP{}.Dial(ended, "node.invalid:1")
	must.Fail(t, err, ErrExposed)
	_, err = TCP{}.Listen(ended, "node.invalid:0")
	must.Fail(t, err, ErrExposed)
}

func TestFirstMessageWaitsForItsConnection(t *testing.T) {
	c, _ := connect(t, TCP{}, TCP{})
	c.Send(FirstKind, []byte("vote "))
	must.Equal(t, "the answer", string(must.Get(c.Call(t.Context(), FirstKind, []byte("call")))), "vote call")
}

func TestOversizedFrameEndsOnlyItsOwnConnection(t *testing.T) {
	c, _ := connect(t, TCP{}, TCP{})
	raw := must.Get(TCP{}.Dial(t.Context(), c.address))
	defer raw.Close()
	must.Get(raw.Write(append(le.AppendUint32(greeting(), 1<<32-1), make([]byte, headerSize)...)))
	for b := make([]byte, 64); ; {
		if _, err := raw.Read(b); err != nil {
			break
		}
	}
	must.Get(c.Call(t.Context(), FirstKind, []byte("hello")))
}
