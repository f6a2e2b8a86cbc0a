package command

import "crypto/x509"

// maxBundleBytes is far above any bundle of certificates.
const maxBundleBytes = 16 << 20

// ReadAuthority reads the certificates to trust from the PEM file that a flag names.
func ReadAuthority(flag, path string) (*x509.CertPool, error) {
	pem, err := ReadFile(path, maxBundleBytes)
	if err != nil {
		return nil, Usagef("cannot read --%s: %w", flag, err)
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(pem) {
		return nil, Usagef("%s holds no certificate in PEM form", path)
	}
	return pool, nil
}
