package s3

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"
)

const (
	// idleConnections covers the ranges that a replay check has in flight, on both logs.
	idleConnections = 32
	// askFirstAbove is the size of a body that waits for the server's consent. A server
	// that refuses a large one hangs up, and its reason is lost with the connection.
	askFirstAbove = 256 << 10
	// sniffLength is how far into an answer its root element must begin.
	sniffLength = 1024
	// maxErrorLength bounds what is read of a refusal.
	maxErrorLength = 64 << 10
)

// A transport is the SDK's HTTP client. It follows no redirect, and lets through only what
// an S3 server may have said: the SDK would take a web page for an empty listing.
type transport struct{ *http.Transport }

// newTransport trusts only the certificates in the file bundle, unless that is "".
func newTransport(bundle string) (transport, error) {
	t := transport{&http.Transport{
		Proxy:                 http.ProxyFromEnvironment,
		DialContext:           (&net.Dialer{}).DialContext,
		MaxIdleConnsPerHost:   idleConnections,
		IdleConnTimeout:       30 * time.Second,
		ExpectContinueTimeout: time.Second,
		DisableCompression:    true,
	}}
	if bundle == "" {
		return t, nil
	}
	pem, err := readFile(bundle)
	if err != nil {
		return transport{}, fmt.Errorf("cannot read the certificates of AWS_CA_BUNDLE or ca_bundle: %w", err)
	}
	t.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
	if !t.TLSClientConfig.RootCAs.AppendCertsFromPEM(pem) {
		return transport{}, fmt.Errorf("AWS_CA_BUNDLE or ca_bundle names %s, from which no certificate can be read", bundle)
	}
	return t, nil
}

// A refusal is an answer other than the one that was asked for. Its Code is empty if it is
// not in S3's words. The SDK's own errors hide that, and leave out the region.
type refusal struct {
	XMLName               xml.Name `xml:"Error"`
	Code, Message, Region string
	status                int
}

func (r refusal) Error() string { return fmt.Sprintf("%d %s", r.status, http.StatusText(r.status)) }

func readRefusal(resp *http.Response) error {
	defer resp.Body.Close()
	text, err := io.ReadAll(io.LimitReader(resp.Body, maxErrorLength))
	if err != nil {
		return err
	}
	var r refusal
	if xml.Unmarshal(text, &r) != nil {
		r = refusal{}
	}
	r.status, r.Region = resp.StatusCode, cmp.Or(resp.Header.Get("X-Amz-Bucket-Region"), r.Region)
	return r
}

func (t transport) Do(req *http.Request) (*http.Response, error) {
	if req.ContentLength > askFirstAbove {
		req = req.Clone(req.Context())
		req.Header.Set("Expect", "100-continue")
		req.ProtoMajor, req.ProtoMinor = 1, 1 // the SDK sets none, and net/http then does not wait
	}
	resp, err := t.RoundTrip(req)
	switch {
	case err != nil:
		return nil, err
	case resp.StatusCode >= http.StatusMultipleChoices:
		return nil, readRefusal(resp)
	case !req.URL.Query().Has("list-type"):
		return resp, nil
	}
	body := bufio.NewReaderSize(resp.Body, sniffLength)
	head, err := body.Peek(sniffLength)
	if err == nil || errors.Is(err, io.EOF) {
		if bytes.Contains(head, []byte("<ListBucketResult")) {
			resp.Body = struct {
				io.Reader
				io.Closer
			}{body, resp.Body}
			return resp, nil
		}
		err = refusal{status: resp.StatusCode}
	}
	resp.Body.Close()
	return nil, err
}
