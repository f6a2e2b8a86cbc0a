package command

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

const authorityYears, certificateYears = 20, 2

// certName is narrow enough for a folder's name, and for a host's.
var certName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,252}$`)

func newClusterCerts(app *App) *cobra.Command {
	out := "certs"
	cmd := &cobra.Command{
		Use:   "certs NAME[=HOST]...",
		Short: "Make the certificates with which nodes trust each other",
		Long: `Make a folder for each node, with the files for --peer-cert, --peer-key and --peer-ca.

HOST is the node's host in --peers, and is its name unless given. The authority is made
once, and used again to add a node or to renew one's files. Its key belongs on no node.`,
		Example: "  " + app.Name() + " cluster certs a=10.0.0.1 b=10.0.0.2 c=db3.example.com",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			result := certsResult{Dir: out}
			for _, arg := range args {
				name, host, hasHost := strings.Cut(arg, "=")
				if !hasHost {
					host = name
				}
				if !certName.MatchString(name) || !certName.MatchString(host) && net.ParseIP(host) == nil {
					return Usagef("invalid node %.80q: write NAME or NAME=HOST, without a port", arg)
				}
				result.Nodes = append(result.Nodes, certifiedNode{name, host})
			}
			if err := result.issue(); err != nil {
				return err
			}
			return app.Print(result)
		},
	}
	cmd.Flags().Var(folderValue(&out), "out", "the folder for the authority and the nodes' folders")
	return cmd
}

type certsResult struct {
	Dir     string          `json:"dir"`
	Nodes   []certifiedNode `json:"nodes"`
	Expires time.Time       `json:"expires"`
}

type certifiedNode struct {
	Name string `json:"name"`
	Host string `json:"host"`
}

func (r certsResult) WriteText(w io.Writer) {
	for _, n := range r.Nodes {
		in := func(file string) string { return filepath.Join(r.Dir, n.Name, file) }
		fmt.Fprintf(w, "%s, at %s: --peer-cert %s --peer-key %s --peer-ca %s\n", n.Name, n.Host, in("cert.pem"), in("key.pem"), in("ca.pem"))
	}
	fmt.Fprintf(w, "They expire on %s. Keep %s off the nodes: whoever has it can join the cluster.\n", r.Expires.Format(time.DateOnly), filepath.Join(r.Dir, "ca-key.pem"))
}

func (r *certsResult) issue() error {
	authority, err := openAuthority(r.Dir)
	if err != nil {
		return err
	}
	if r.Expires = time.Now().UTC().AddDate(certificateYears, 0, 0).Truncate(time.Second); r.Expires.After(authority.Leaf.NotAfter) {
		r.Expires = authority.Leaf.NotAfter
	}
	for _, n := range r.Nodes {
		template := &x509.Certificate{
			Subject: pkix.Name{CommonName: n.Name}, NotAfter: r.Expires,
			KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
		}
		if ip := net.ParseIP(n.Host); ip != nil {
			template.IPAddresses = []net.IP{ip}
		} else {
			template.DNSNames = []string{n.Host}
		}
		dir := filepath.Join(r.Dir, n.Name)
		if err := certify(template, &authority, filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")); err != nil {
			return err
		}
		if err := writePEM(filepath.Join(dir, "ca.pem"), "CERTIFICATE", authority.Leaf.Raw, 0o644); err != nil {
			return err
		}
	}
	return nil
}

// openAuthority makes one only if there is no trace of another, since nodes may trust that.
func openAuthority(dir string) (tls.Certificate, error) {
	certFile, keyFile := filepath.Join(dir, "ca.pem"), filepath.Join(dir, "ca-key.pem")
	_, errCert := os.Lstat(certFile)
	_, errKey := os.Lstat(keyFile)
	if errors.Is(errCert, fs.ErrNotExist) && errors.Is(errKey, fs.ErrNotExist) {
		template := &x509.Certificate{
			Subject: pkix.Name{CommonName: "Daybook peers " + rand.Text()[:8]}, NotAfter: time.Now().AddDate(authorityYears, 0, 0),
			KeyUsage: x509.KeyUsageCertSign, IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true,
		}
		if err := certify(template, nil, certFile, keyFile); err != nil {
			return tls.Certificate{}, err
		}
	}
	authority, err := tls.LoadX509KeyPair(certFile, keyFile)
	if err != nil {
		return authority, Advise(Usagef("cannot use the authority in %s: %w", dir, err), "Put its two files back, or begin a new one in another folder with --out.")
	}
	return authority, nil
}

// certify writes a new key and its certificate, which signs itself if signer is nil.
func certify(template *x509.Certificate, signer *tls.Certificate, certFile, keyFile string) error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	signer = cmp.Or(signer, &tls.Certificate{Leaf: template, PrivateKey: key})
	template.NotBefore = time.Now().Add(-time.Hour) // for a host whose clock is behind
	certificate, errCert := x509.CreateCertificate(rand.Reader, template, signer.Leaf, key.Public(), signer.PrivateKey)
	secret, errKey := x509.MarshalPKCS8PrivateKey(key)
	if err := cmp.Or(errCert, errKey, os.MkdirAll(filepath.Dir(keyFile), 0o755)); err != nil {
		return err
	}
	if err := writePEM(keyFile, "PRIVATE KEY", secret, 0o600); err != nil {
		return err
	}
	return writePEM(certFile, "CERTIFICATE", certificate, 0o644)
}

func writePEM(path, kind string, der []byte, mode fs.FileMode) error {
	return os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), mode)
}
