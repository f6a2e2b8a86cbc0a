package serve

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync/atomic"
	"time"
	"unicode"

	"github.com/spf13/pflag"

	"github.com/daybook/daybook/cluster"
	"github.com/daybook/daybook/internal/command"
	"github.com/daybook/daybook/internal/peer"
)

const peersExample = "--peers a=HOST:PORT,b=HOST:PORT,c=HOST:PORT"

// nodeFlags make serve one node of a cluster.
type nodeFlags struct {
	name, peers, listen       string
	certFile, keyFile, caFile string
	drain                     time.Duration

	tls atomic.Pointer[tls.Config]
}

func addNodeFlags(flags *pflag.FlagSet) *nodeFlags {
	n := &nodeFlags{drain: time.Second}
	own := pflag.NewFlagSet("", pflag.ContinueOnError)
	own.StringVar(&n.name, "node", "", "run as the node of this `NAME` in a cluster")
	own.StringVar(&n.peers, "peers", "", "where the nodes reach each other, this one included, as `NAME=HOST:PORT,...`")
	own.StringVar(&n.listen, "peer-listen", "", "listen for peers on `HOST:PORT` (default: this node's address in --peers)")
	own.Var(command.File(&n.certFile), "peer-cert", "show peers the certificate chain in this PEM file (default: loopback only, and no TLS)")
	own.Var(command.File(&n.keyFile), "peer-key", "that certificate's private key, as a PEM file")
	own.Var(command.File(&n.caFile), "peer-ca", "trust as a peer whoever the authority in this PEM file has signed for")
	own.Var(command.Duration(&n.drain), "drain", "how long a node that is stopping fails /readyz and still takes connections, for a load balancer to notice")
	own.VisitAll(func(f *pflag.Flag) { command.MarkSettings(own, f.Name) })
	flags.AddFlagSet(own)
	return n
}

// IsNode reports whether serve has been told to run a node of a cluster.
func IsNode(flags *pflag.FlagSet) bool { return flags.Lookup("node").Value.String() != "" }

// config returns nil for a journal that is alone.
func (n *nodeFlags) config(flags *pflag.FlagSet) (*cluster.Config, error) {
	switch {
	case n.name == "" && n.peers == "":
		var err error
		flags.Visit(func(f *pflag.Flag) {
			switch {
			case f.Name == "node", f.Name == "peers":
				err = cmp.Or(err, command.Usagef("--%s is empty: write --node a %s", f.Name, peersExample))
			case f.Name == "drain", strings.HasPrefix(f.Name, "peer-"):
				err = cmp.Or(err, command.Usagef("--%s has no effect without --node and --peers", f.Name))
			}
		})
		return nil, err
	case n.peers == "":
		return nil, command.Usagef("--node needs the list of all nodes, this one included: add %s", peersExample)
	case n.name == "":
		return nil, command.Usagef("--peers needs --node NAME, which says which of them this is")
	}
	peers, err := parsePeers(n.peers)
	if err != nil {
		return nil, command.Advise(command.Usagef("invalid --peers: %w", err), "Write "+peersExample+", the same on every node.")
	}
	if n.listen != "" && !peer.HasPort(n.listen) {
		return nil, command.Usagef("cannot listen for peers on %.80q: write HOST:PORT, as in 0.0.0.0:7000", n.listen)
	}
	config := &cluster.Config{Name: n.name, Peers: peers, Listen: n.listen}
	if n.certFile+n.keyFile+n.caFile != "" {
		if n.certFile == "" || n.keyFile == "" || n.caFile == "" {
			return nil, command.Usagef("--peer-cert, --peer-key and --peer-ca must be given together")
		}
		if err := n.readTLS(); err != nil {
			return nil, err
		}
		config.TLS, config.CurrentTLS = n.tls.Load(), n.tls.Load
	}
	if err = config.Check(); errors.Is(err, peer.ErrExposed) {
		err = command.Advise(err, "Give --peer-cert, --peer-key and --peer-ca. The command `cluster certs` makes them.")
	}
	return config, err
}

// parsePeers reads NAME=HOST:PORT entries with commas between, and perhaps spaces around those.
func parsePeers(list string) (map[string]string, error) {
	peers := map[string]string{}
	for entry := range strings.SplitSeq(list, ",") {
		entry = strings.TrimSpace(entry)
		name, address, named := strings.Cut(entry, "=")
		switch _, twice := peers[name]; {
		case entry == "":
			return nil, fmt.Errorf("%.200q has an empty entry", list)
		case strings.ContainsFunc(entry, unicode.IsSpace):
			return nil, fmt.Errorf("%.200q has a space in it, and entries are separated by commas", entry)
		case !named || name == "":
			return nil, fmt.Errorf("%.200q has no name", entry)
		case twice:
			return nil, fmt.Errorf("%.80q is listed twice", name)
		case !peer.Reachable(address):
			return nil, fmt.Errorf("%.200q needs the host at which others reach it, and a port from 1 to 65535", entry)
		}
		peers[name] = address
	}
	return peers, nil
}

// readTLS refuses a certificate that every peer would refuse.
func (n *nodeFlags) readTLS() error {
	certificate, err := readKeyPair(n.certFile, n.keyFile)
	if err != nil {
		return err
	}
	authority, err := command.ReadAuthority("peer-ca", n.caFile)
	if err != nil {
		return err
	}
	peers, _ := parsePeers(n.peers) // config has checked them
	host, _, _ := net.SplitHostPort(peers[n.name])
	check := x509.VerifyOptions{DNSName: host, Roots: authority, Intermediates: x509.NewCertPool(), CurrentTime: time.Now()}
	for _, der := range certificate.Certificate[1:] {
		if c, err := x509.ParseCertificate(der); err == nil {
			check.Intermediates.AddCert(c)
		}
	}
	for _, use := range []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth} {
		check.KeyUsages = []x509.ExtKeyUsage{use}
		if _, err := certificate.Leaf.Verify(check); err != nil {
			return command.Advise(command.Usagef("peers would refuse the certificate in %s: %w", n.certFile, err),
				"It must be signed by the authority in --peer-ca, name this node's host in --peers, and be good for both a server and a client.")
		}
	}
	n.tls.Store(&tls.Config{Certificates: []tls.Certificate{*certificate}, RootCAs: authority})
	return nil
}

func (n *nodeFlags) reloadTLS(log *slog.Logger) {
	if err := n.readTLS(); err != nil {
		log.Error("cannot reload the peers' certificates, so the old ones stay in use", "error", err)
		return
	}
	log.Info("reloaded the peers' certificates", "file", n.certFile, "authority", n.caFile)
}
