package command

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/spf13/pflag"
)

const (
	// tokenVariable has no flag, since any user of a machine can read a command line.
	tokenVariable = "DAYBOOK_TOKEN" //nolint:gosec // a name, and no secret
	// answerWait is a little longer than a server works on a request.
	answerWait     = 35 * time.Second
	maxAnswerBytes = 1 << 20
)

// A runningServer is the serve that a command calls.
type runningServer struct {
	url, tokenFile, caFile string
	allowPlainHTTP         bool
}

func addServerFlags(flags *pflag.FlagSet, usualURL, usage string) *runningServer {
	s := new(runningServer)
	flags.StringVar(&s.url, "url", usualURL, usage)
	flags.Var(File(&s.tokenFile), "token-file", "read an operator's token from this file (default: from "+tokenVariable+")")
	flags.Var(File(&s.caFile), "ca", "with an https URL, trust only the certificates in this PEM file")
	flags.BoolVar(&s.allowPlainHTTP, "allow-plain-http", false, "send the token off loopback without TLS, where a private network protects it")
	MarkSettings(flags, "token-file", "ca", "allow-plain-http")
	return s
}

// A request is a call of one route. A body of nil sends none.
type request struct {
	method string
	// path has its parameters escaped.
	path, query string
	body        []byte
	// slow says that the answer may take any time.
	slow bool
}

// call returns the body of an answer that says that it has succeeded.
func (s *runningServer) call(ctx context.Context, r request) ([]byte, error) {
	req, client, err := s.prepare(ctx, r)
	if err != nil {
		return nil, err
	}
	defer client.CloseIdleConnections()
	resp, err := client.Do(req)
	if err != nil {
		return nil, s.unanswered(r, err)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxAnswerBytes))
	if err != nil {
		return nil, s.unanswered(r, err)
	}
	if resp.StatusCode/100 == 2 {
		return body, nil
	}
	return nil, s.refusal(resp, body)
}

func (s *runningServer) prepare(ctx context.Context, r request) (*http.Request, *http.Client, error) {
	base, err := url.Parse(s.url)
	if err != nil || base.Scheme != "http" && base.Scheme != "https" || base.Hostname() == "" || base.User != nil || base.RawQuery+base.Fragment != "" {
		return nil, nil, Usagef("--url must have the form http://HOST:PORT or https://HOST:PORT, with the address of serve's --listen")
	}
	token, err := s.token()
	if err != nil {
		return nil, nil, err
	}
	onLoopback := base.Hostname() == "localhost" || net.ParseIP(base.Hostname()).IsLoopback()
	if token != "" && base.Scheme == "http" && !onLoopback && !s.allowPlainHTTP {
		return nil, nil, Advise(Usagef("without TLS, the token would cross the network to %s in the clear", base.Host),
			"Use an https URL. If the network is private, give --allow-plain-http.")
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: new(tls.Config)}
	if s.caFile != "" {
		if transport.TLSClientConfig.RootCAs, err = ReadAuthority("ca", s.caFile); err != nil {
			return nil, nil, err
		}
	}
	req, err := http.NewRequestWithContext(ctx, r.method, strings.TrimRight(base.String(), "/")+r.path, bytes.NewReader(r.body))
	if err != nil {
		return nil, nil, Usagef("%w", err)
	}
	if req.URL.RawQuery = r.query; token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	// A redirect would take the token elsewhere.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	client := &http.Client{Transport: transport, CheckRedirect: stay, Timeout: answerWait}
	if r.slow {
		client.Timeout = 0
	}
	return req, client, nil
}

func (s *runningServer) token() (string, error) {
	token := os.Getenv(tokenVariable)
	if s.tokenFile != "" {
		text, err := ReadFile(s.tokenFile, maxAnswerBytes)
		if err != nil {
			return "", Usagef("cannot read --token-file: %w", err)
		}
		token = string(text)
	}
	if token = strings.TrimSpace(token); strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", Usagef("the token is not one word of printable ASCII: give the token that `key --operator` printed, and not the keys file")
	}
	return token, nil
}

func (s *runningServer) unanswered(r request, err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	advice := "Name a running node with --url: its address is that of --listen, and not the one in --peers."
	op, _ := errors.AsType[*net.OpError](err)
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		advice = "Give the authority that has signed the server's certificate with --ca."
	} else if r.method != http.MethodGet && (op == nil || op.Op != "dial") {
		advice = "The change may have been made. " + advice
	}
	// A broken connection must not pass for a closed standard output, which is no failure.
	return Advise(&statusError{fmt.Errorf("no answer from %s: %w", s.url, err), exitFailed}, advice)
}

func (s *runningServer) refusal(resp *http.Response, body []byte) error {
	var problem struct{ Detail, Code string }
	if json.Unmarshal(body, &problem) != nil || problem.Detail == "" {
		return fmt.Errorf("%s answers %d, and not as a Daybook service does: %.200q", s.url, resp.StatusCode, body)
	}
	err := fmt.Errorf("%s: %s", s.url, printable(problem.Detail))
	switch {
	case resp.StatusCode == http.StatusUnauthorized, resp.StatusCode == http.StatusForbidden:
		return Advise(err, "Give an operator's token in "+tokenVariable+", or with --token-file.")
	case problem.Code == "no_majority":
		return Advise(err, "Start the members that are down. If most are gone for good, `cluster leave` on a survivor's folder is the way back.")
	case problem.Code == "unproven":
		return &statusError{err, exitDamaged}
	case resp.StatusCode == http.StatusBadRequest, resp.StatusCode == http.StatusGone, resp.StatusCode == http.StatusNotFound && problem.Code == "":
		return Usagef("%w", err)
	}
	return err
}

// printable keeps a server's text from driving the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if r < ' ' || r >= 0x7f && r < 0xa0 {
			return ' '
		}
		return r
	}, text)
}

// pathSegment escapes a name for a path. One of dots alone would name another route.
func pathSegment(name string) (string, error) {
	if strings.Trim(name, ".") == "" {
		return "", Usagef("%q is not a name", name)
	}
	return url.PathEscape(name), nil
}
