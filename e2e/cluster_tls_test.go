package e2e

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// TestClusterTLS has peers replicate, elect and fill an empty folder over mutual TLS.
func TestClusterTLS(t *testing.T) {
	c, certs := newTrio(t, nil), issueCertificates(t)
	for _, n := range c.nodes {
		n.flags = append(n.flags, n.tlsFlags(certs)...)
	}
	leader := c.launch()
	l := startKeyedLoad(c, 0)
	l.awaitAnswers(40)
	leader.wipe()
	l.awaitAnswers(5)

	// It comes back with a certificate from the wrong authority. It trusts both, so the refusal must be the others'.
	other, rightFlags := issueCertificates(t), leader.flags
	leader.alsoTrust(other, certs)
	leader.flags = slices.Concat(rightFlags, leader.tlsFlags(other))
	leader.launch()
	leader.service.await("the peers to refuse the certificate", func() error {
		// Until it has joined, it answers with what it is waiting for.
		_, err := leader.clusterStatus()
		if err == nil {
			t.Fatal("a node has joined with a certificate from another authority")
		}
		if !strings.Contains(err.Error(), "remote error: tls") {
			return err
		}
		return nil
	})
	if segments, err := filepath.Glob(filepath.Join(leader.dir, "*.log")); err != nil || len(segments) > 0 {
		t.Errorf("the refused node has %q, %v", segments, err)
	}
	leader.service.stop()

	leader.flags = rightFlags
	leader.launch()
	c.awaitWhole()
	l.awaitAnswers(5)
	l.stop()
	c.stop()
	c.wantSameFolders()
	l.wantExactlyOnce(leader.journal)
	if c.network.sawAccount.Load() {
		t.Error("the relays saw an account's name")
	}
}

// issueCertificates returns a folder with an authority, and with a folder of files for each node.
func issueCertificates(t *testing.T) (dir string) {
	t.Helper()
	dir = filepath.Join(t.TempDir(), "certs")
	start(t, nil, binary, "cluster", "certs", "--out", dir, "a=127.0.0.1", "b=127.0.0.1", "c=127.0.0.1").wait(0)
	return dir
}

func (n *node) tlsFlags(certs string) []string {
	dir := filepath.Join(certs, n.name)
	return []string{"--peer-cert", filepath.Join(dir, "cert.pem"), "--peer-key", filepath.Join(dir, "key.pem"), "--peer-ca", filepath.Join(dir, "ca.pem")}
}

// alsoTrust adds the authority of one folder of certificates to those that a node of another trusts.
func (n *node) alsoTrust(own, foreign string) {
	n.t.Helper()
	path := filepath.Join(own, n.name, "ca.pem")
	first, errFirst := os.ReadFile(path)
	second, errSecond := os.ReadFile(filepath.Join(foreign, n.name, "ca.pem"))
	must(n.t, errors.Join(errFirst, errSecond))
	must(n.t, os.WriteFile(path, append(first, second...), 0o600))
}
