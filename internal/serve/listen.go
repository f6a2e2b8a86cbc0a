package serve

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/spf13/pflag"

	"github.com/daybook/daybook/internal/command"
	"github.com/daybook/daybook/internal/keys"
	"github.com/daybook/daybook/server"
)

// maxPEMBytes is far more than any certificate chain takes.
const maxPEMBytes = 1 << 20

// A door is where serve listens, and whom it lets in.
type door struct {
	address, keysFile, certFile, keyFile string
	allowPlainHTTP                       bool

	rules       keys.Rules
	keys        *keys.Set
	certificate atomic.Pointer[tls.Certificate]
	// The keys and the certificate are each told of a SIGHUP, so neither waits for the other.
	keysHangup, certificateHangup chan os.Signal
}

func addDoorFlags(flags *pflag.FlagSet, rules keys.Rules) *door {
	d := &door{rules: rules}
	flags.StringVar(&d.address, "listen", "127.0.0.1:8080", "listen on `HOST:PORT`, where port 0 picks a free one")
	flags.Var(command.File(&d.keysFile), "keys", "ask for tokens, whose hashes are in this file (default: loopback only, and no tokens)")
	flags.Var(command.File(&d.certFile), "tls-cert", "serve HTTPS with the certificate chain in this PEM file")
	flags.Var(command.File(&d.keyFile), "tls-key", "the certificate's private key, as a PEM file")
	flags.BoolVar(&d.allowPlainHTTP, "allow-plain-http", false, "listen off loopback without TLS, where a proxy or a private network protects the tokens")
	command.MarkSettings(flags, "listen", "keys", "tls-cert", "tls-key", "allow-plain-http")
	return d
}

// read loads the keys and the certificate for the first time.
func (d *door) read() (err error) {
	if (d.certFile == "") != (d.keyFile == "") {
		return command.Usagef("--tls-cert and --tls-key must be given together")
	}
	if d.keysFile != "" {
		if d.keys, err = d.rules.Read(d.keysFile); err != nil {
			return command.Usagef("%w", err)
		}
	}
	if d.certFile != "" {
		return d.readCertificate()
	}
	return nil
}

func (d *door) readCertificate() error {
	certificate, err := readKeyPair(d.certFile, d.keyFile)
	if err == nil {
		d.certificate.Store(certificate)
	}
	return err
}

func readKeyPair(certFile, keyFile string) (*tls.Certificate, error) {
	chain, errChain := command.ReadFile(certFile, maxPEMBytes)
	key, errKey := command.ReadFile(keyFile, maxPEMBytes)
	certificate, errPair := tls.X509KeyPair(chain, key)
	if err := cmp.Or(errChain, errKey, errPair); err != nil {
		return nil, command.Usagef("cannot use the certificate in %s with the key in %s: %w", certFile, keyFile, err)
	}
	return &certificate, nil
}

// serverKeys returns the keys that are in force now, or nil without --keys.
func (d *door) serverKeys() server.Keys {
	set := d.keys
	if set == nil {
		return nil
	}
	return func(token string) (server.Caller, bool) {
		holder, known := set.HolderOf(token)
		return server.Caller(holder), known
	}
}

// tls returns nil for plain HTTP.
func (d *door) tls() *tls.Config {
	if d.certFile == "" {
		return nil
	}
	return &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return d.certificate.Load(), nil }}
}

// listen returns the listener and its URL.
func (d *door) listen() (*net.TCPListener, string, error) {
	_, port, err := net.SplitHostPort(d.address)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		return nil, "", command.Usagef("cannot listen on %q: write HOST:PORT, as in 127.0.0.1:8080", d.address)
	}
	// The address that is judged is the one that is bound, so a name cannot change between.
	address, err := net.ResolveTCPAddr("tcp", d.address)
	if err != nil {
		return nil, "", command.Usagef("cannot listen on %q: %w", d.address, err)
	}
	if err := d.checkExposure(address.IP); err != nil {
		return nil, "", err
	}
	network := "tcp"
	if address.IP.To4() != nil {
		network = "tcp4" // or else 0.0.0.0 would open IPv6 as well
	}
	listener, err := net.ListenTCP(network, address)
	if err != nil {
		return nil, "", command.Advise(err, "Choose another address with --listen.")
	}
	scheme := "http"
	if d.certFile != "" {
		scheme = "https"
	}
	return listener, fmt.Sprintf("%s://%s", scheme, listener.Addr()), nil
}

// checkExposure refuses an address that others can reach, unless it is protected.
func (d *door) checkExposure(ip net.IP) error {
	switch {
	case ip.IsLoopback():
	case d.keys == nil:
		return command.Advise(
			command.Usagef("without --keys anyone could act as an operator, so the server listens on loopback only, and not on %q", d.address),
			"Make a keys file with `"+d.rules.Program+" key --operator >> keys.toml`, or listen on 127.0.0.1.")
	case d.certFile == "" && !d.allowPlainHTTP:
		return command.Advise(
			command.Usagef("without TLS, tokens would cross the network in the clear, so the server does not listen on %q", d.address),
			"Give --tls-cert and --tls-key. If a proxy ends TLS or the network is private, give --allow-plain-http, or set DAYBOOK_ALLOW_PLAIN_HTTP=true.")
	}
	return nil
}

// catchHangups keeps a SIGHUP for later. One that came during a long recovery would
// otherwise end the process.
func (d *door) catchHangups() {
	d.keysHangup, d.certificateHangup = make(chan os.Signal, 1), make(chan os.Signal, 1)
	signal.Notify(d.keysHangup, syscall.SIGHUP)
	signal.Notify(d.certificateHangup, syscall.SIGHUP)
}

// watchKeys reads the keys again at each SIGHUP, until ctx is done. A key that was revoked during
// recovery is gone by the time that it returns.
func (d *door) watchKeys(ctx context.Context, workers *sync.WaitGroup, srv *server.Server, log *slog.Logger) {
	if d.keysFile != "" {
		atEach(ctx, workers, d.keysHangup, func() { d.reloadKeys(srv, log) })
	}
}

// watchCertificates does the same for the certificates. It begins before the journal is open, since a new
// certificate may be what a node is waiting for.
func (d *door) watchCertificates(ctx context.Context, workers *sync.WaitGroup, node *nodeFlags, log *slog.Logger) {
	atEach(ctx, workers, d.certificateHangup, func() {
		if d.certFile != "" {
			d.reloadCertificate(log)
		}
		if node.tls.Load() != nil {
			node.reloadTLS(log)
		}
	})
}

func atEach(ctx context.Context, workers *sync.WaitGroup, hangups <-chan os.Signal, reload func()) {
	if len(hangups) > 0 {
		<-hangups
		reload()
	}
	workers.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-hangups:
				reload()
			}
		}
	})
}

func (d *door) reloadKeys(srv *server.Server, log *slog.Logger) {
	set, err := d.rules.Reload(d.keys, d.keysFile)
	d.keys = set
	srv.SetKeys(d.serverKeys())
	switch {
	case err != nil:
		log.Error("cannot reload the keys, so only the old ones that the file still lists stay in force",
			"error", err, "keys", set.Len())
	case set.Len() == 0:
		log.Warn("reloaded the keys, and there are none, so nobody can get in", "file", d.keysFile)
	default:
		log.Info("reloaded the keys", "file", d.keysFile, "keys", set.Len())
	}
}

func (d *door) reloadCertificate(log *slog.Logger) {
	if err := d.readCertificate(); err != nil {
		log.Error("cannot reload the certificate, so the old one stays in use", "error", err)
		return
	}
	log.Info("reloaded the certificate", "file", d.certFile)
}
