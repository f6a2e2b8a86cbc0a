package client_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/client"
	"github.com/daybook/daybook/internal/tests/must"
)

func TestInputsAreAppliedOnceThroughCutConnections(t *testing.T) {
	t.Parallel()
	s := startService(t)
	s.cutAtRandom(3000)
	c := s.client("operator")
	answered := make([][]daybook.Result, 48)
	var callers sync.WaitGroup
	for i := range answered {
		callers.Go(func() {
			input := fmt.Appendf(nil, "\xff\x00\n%d,Zoë", i)
			var err error
			if i%2 == 0 {
				answered[i] = make([]daybook.Result, 1)
				answered[i][0], err = c.Submit(t.Context(), input)
			} else {
				answered[i], err = c.SubmitBatch(t.Context(), "", [][]byte{input, nil})
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	callers.Wait()
	var got []string
	for _, result := range slices.Concat(answered...) {
		for _, event := range result.Events {
			got = append(got, describe(event))
		}
	}
	want := s.logged()
	slices.Sort(got)
	slices.Sort(want)
	must.Equal(t, "the number of events", len(want), 48*2+24)
	must.Equal(t, "the events in the answers", strings.Join(got, "\n"), strings.Join(want, "\n"))
}

func TestKeyHoldsAcrossARestartAndIsTheAccountsOwn(t *testing.T) {
	t.Parallel()
	s, dir, ctx := startService(t), t.TempDir(), t.Context()
	s.stop()
	s.start(dir)
	const key = ` a "key"/with\ ../?&%41+ `
	ann, bob := s.client("ann"), s.client("bob")
	first := must.Get(ann.SubmitOnce(ctx, key, []byte("ann pays")))
	s.stop()
	s.start(dir)

	again := must.Get(ann.SubmitOnce(ctx, key, []byte("ann pays")))
	must.Equal(t, "which is a repeat", fmt.Sprint(first.Repeat, again.Repeat), "false true")
	first.Repeat = true
	must.Equal(t, "the repeat's answer", fmt.Sprint(again), fmt.Sprint(first))
	must.Equal(t, "the recalled answer", fmt.Sprint(must.Get(ann.Recall(ctx, key))), fmt.Sprint([]daybook.Result{first}))
	_, err := ann.SubmitOnce(ctx, key, []byte("ann pays more"))
	must.Fail(t, err, daybook.ErrKeyReused)
	_, err = bob.Recall(ctx, key)
	must.Fail(t, err, daybook.ErrUnknownKey)
	must.Equal(t, "the seq of bob's input", must.Get(bob.SubmitOnce(ctx, key, []byte("bob pays"))).Seq, 2)
}

func TestLastingErrorsReturnAtOnce(t *testing.T) {
	t.Parallel()
	s, ctx := startService(t), t.Context()
	for _, c := range []struct {
		token, key, input string
		want              error
		words             string
	}{
		{"operator", "k", "nonsense", daybook.ErrInvalid, "that makes no sense"},
		{"operator", "", "a", daybook.ErrInvalid, "the key"},
		{"operator", "Zoë", "a", daybook.ErrInvalid, "printable ASCII"},
		{"operator", strings.Repeat("k", 256), "a", daybook.ErrInvalid, "255"},
		{"operator", "k", strings.Repeat("a", 17<<20), daybook.ErrTooLarge, "413"},
		{"ann", "k", "bob pays", client.ErrForbidden, "that is not yours"},
		{"stranger", "k", strings.Repeat("a", 4<<20), client.ErrUnauthorized, "401"},
	} {
		_, err := s.client(c.token).SubmitOnce(ctx, c.key, []byte(c.input))
		must.Fail(t, err, c.want, c.words)
		must.Equal(t, "whether the outcome is unknown", errors.Is(err, daybook.ErrUnknownOutcome), false)
	}
	operator := s.client("operator")
	for _, batch := range [][][]byte{nil, {[]byte("a"), []byte("nonsense")}} {
		_, err := operator.SubmitBatch(ctx, "", batch)
		must.Fail(t, err, daybook.ErrInvalid)
	}
	_, err := operator.Submit(ctx, []byte("panic"))
	if p, ok := errors.AsType[*daybook.PanicError](err); !ok || !strings.Contains(p.Reason, "as asked") || p.Stack == "" {
		t.Fatalf("a panic gives %v", err)
	}
	must.Equal(t, "the seq of the first good input", must.Get(operator.Submit(ctx, nil)).Seq, 1)
}

// The lost answer is on a connection that has been used before, where net/http likes to resend.
func TestRefusalAfterALostAnswerIsAnUnknownOutcome(t *testing.T) {
	t.Parallel()
	s, ctx := startService(t), t.Context()
	var connections atomic.Int32
	s.cutAfter(func() int64 {
		if connections.Add(1) == 2 {
			s.revoked.Store(true)
		}
		return 1000
	})
	c := s.client("operator")
	var err error
	for err == nil {
		_, err = c.Submit(ctx, []byte("a"))
	}
	unknown, ok := errors.AsType[*client.UnknownOutcomeError](err)
	if !ok || !errors.Is(err, daybook.ErrUnknownOutcome) || errors.Is(err, client.ErrUnauthorized) || !errors.Is(unknown.Cause, client.ErrUnauthorized) {
		t.Fatalf("got %v", err)
	}
	s.revoked.Store(false)
	result := must.Get(c.SubmitOnce(ctx, unknown.Key, []byte("a")))
	must.Equal(t, "whether it had been applied", result.Repeat, true)
}

func TestRedirectIsNotFollowed(t *testing.T) {
	t.Parallel()
	elsewhere := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		t.Errorf("another server got %v", r.Header)
	}))
	defer elsewhere.Close()
	for _, status := range []int{301, 302, 303, 307, 308} {
		redirecting := httptest.NewServer(http.RedirectHandler(elsewhere.URL, status))
		c := newClient(t, redirecting.URL, client.Options{Token: "secret"})
		_, errSubmit := c.Submit(t.Context(), []byte("a"))
		_, errRecall := c.Recall(t.Context(), "k")
		_, errFollow := take(t.Context(), c, daybook.Checkpoint{}, 1)
		for _, err := range []error{errSubmit, errRecall, errFollow} {
			must.Fail(t, err, nil, "redirect", elsewhere.URL)
		}
		redirecting.Close()
	}
}

func TestCertificateMustBeTrusted(t *testing.T) {
	t.Parallel()
	secure := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/ledger/v1/inputs" && r.ProtoMajor == 2 {
			fmt.Fprint(w, `{"seq":7}`)
		}
	}))
	secure.EnableHTTP2, secure.Config.ErrorLog = true, log.New(io.Discard, "", 0)
	secure.StartTLS()
	defer secure.Close()
	_, err := newClient(t, secure.URL, client.Options{}).Submit(t.Context(), nil)
	must.Fail(t, err, nil, "certificate")
	must.Equal(t, "whether the outcome is unknown", errors.Is(err, daybook.ErrUnknownOutcome), false)

	trusting := client.Options{TLS: secure.Client().Transport.(*http.Transport).TLSClientConfig}
	must.Equal(t, "the seq", must.Get(newClient(t, secure.URL+"/ledger/", trusting).Submit(t.Context(), nil)).Seq, 7)
}

func TestInputThatWasNeverSentIsNotApplied(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	dials := 0
	c := newClient(t, "http://service.test", client.Options{Transport: transport(func(*http.Request) (*http.Response, error) {
		if dials++; dials == 2 {
			cancel()
		}
		return nil, &net.OpError{Op: "dial", Err: errors.New("connection refused")}
	})})
	_, err := c.Submit(ctx, nil)
	must.Fail(t, err, context.Canceled, "connection refused")
	must.Equal(t, "whether the outcome is unknown", errors.Is(err, daybook.ErrUnknownOutcome), false)
}

func TestBadSettingsAreRefusedWithoutShowingSecrets(t *testing.T) {
	for url, opts := range map[string]client.Options{
		"": {}, "localhost:8080": {}, "ftp://a.test": {}, "http://": {}, "http://ann:secret@a.test": {}, "http://a.test?secret": {},
		"http://a.test": {Token: "secret\nsecret"}, "http://b.test": {MaxSilence: -1}, "http://c.test": {TLS: new(tls.Config)},
	} {
		if _, err := client.New(url, opts); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q with %+v gives %v", url, opts, err)
		}
	}
}
