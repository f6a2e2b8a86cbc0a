package cluster

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/commit"
	"github.com/daybook/daybook/internal/consensus"
	"github.com/daybook/daybook/internal/cursor"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/tests/must"
)

var (
	someTime    = time.Unix(1_700_000_000, 5).UTC()
	someRequest = daybook.Request{Caller: "ann", Key: "\xff", Inputs: []daybook.Input{{Data: []byte("one")}, {Time: someTime, Data: []byte{}}}}
	someAnswer  = answer{After: commit.Position{Input: 8, Event: 4}, Results: []daybook.Result{
		{Seq: 7, Time: someTime, Repeat: true, Events: []daybook.Event{
			{Seq: 3, Input: 7, Time: someTime, Data: []byte("x")}, {Seq: 4, Input: 7, Time: someTime, Last: true, Data: []byte{}},
		}},
		{Seq: 8, Time: someTime},
	}}
)

func encodeRequest(r daybook.Request) []byte {
	return appendRequest(segment.ID{}, r)[len(segment.ID{}):]
}

func wantSame[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, want %+v", got, want)
	}
}

func TestRequestAndAnswerArriveWholeOrAreRefused(t *testing.T) {
	request, reply := encodeRequest(someRequest), appendAnswer(someAnswer)[1:]
	wantSame(t, must.Get(parseRequest(append(request, "from a later release"...))), someRequest)
	wantSame(t, must.Get(parseAnswer(append(reply, "from a later release"...), 2)), someAnswer)
	for cut := range request {
		_, err := parseRequest(request[:cut])
		must.Fail(t, err, errMalformed)
	}
	for cut := range reply {
		_, err := parseAnswer(reply[:cut], 2)
		must.Fail(t, err, errMalformed)
	}
	_, err := parseRequest(protowire.AppendVarint([]byte{0, 0}, 1<<40))
	must.Fail(t, err, errMalformed)
}

func FuzzParseRequest(f *testing.F) {
	f.Add(encodeRequest(someRequest))
	f.Fuzz(func(t *testing.T, b []byte) {
		if r, err := parseRequest(b); err == nil {
			wantSame(t, must.Get(parseRequest(encodeRequest(r))), r)
		}
	})
}

func FuzzParseAnswer(f *testing.F) {
	f.Add(appendAnswer(someAnswer), uint8(2))
	f.Add(encodeFailure(&daybook.PanicError{Reason: "told to"}), uint8(1))
	f.Fuzz(func(t *testing.T, b []byte, inputs uint8) {
		rest, err := cutStatus(b)
		if err != nil {
			_, again := cutStatus(encodeFailure(err))
			must.Equal(t, "that the outcome is unknown", errors.Is(again, daybook.ErrUnknownOutcome), errors.Is(err, daybook.ErrUnknownOutcome))
		} else if a, err := parseAnswer(rest, int(inputs)); err == nil {
			wantSame(t, must.Get(parseAnswer(appendAnswer(a)[1:], int(inputs))), a)
		}
	})
}

func TestErrorsKeepTheirKindsBetweenNodes(t *testing.T) {
	across := func(err error) error {
		_, got := cutStatus(encodeFailure(fmt.Errorf("because: %w", err)))
		must.Fail(t, got, nil, "because: "+err.Error())
		return got
	}
	for name, kind := range kinds {
		for _, other := range kinds {
			must.Equal(t, fmt.Sprintf("that %s matches %q", name, other), errors.Is(across(kind), other), errors.Is(kind, other))
		}
	}
	paused, _ := errors.AsType[*daybook.PausedError](across(&daybook.PausedError{Until: someTime}))
	must.Equal(t, "the end of the pause", paused.Until, someTime)

	// The caller's own journal has not ended, and it tries the next leader unless its input is the cause.
	for err, tryNext := range map[error]bool{
		daybook.ErrClosed: true, daybook.ErrStopped: true, context.Canceled: false,
		errors.Join(daybook.ErrStopped, daybook.ErrTimerLoop): false, errors.Join(daybook.ErrStopped, &daybook.PanicError{}): false,
	} {
		must.Equal(t, fmt.Sprintf("that %q is for the next leader", err), errors.Is(across(err), commit.ErrNotLeader), tryNext)
		must.Equal(t, "that it passes for the caller's end", errors.Is(across(err), daybook.ErrClosed), false)
	}
	for _, garbled := range []string{"", "\x01{", "\x07"} {
		_, err := cutStatus([]byte(garbled))
		must.Fail(t, err, daybook.ErrUnknownOutcome)
	}
}

var someHello = hello{Name: "a", Peers: []string{"a", "b"}, Cluster: segment.ID{1}, ID: 1 << 61, Roster: consensus.Roster{
	Version: 2, Members: []consensus.Member{{Name: "a", ID: 1 << 61, Voter: true}, {Name: "b"}},
}}

func TestHelloIsBounded(t *testing.T) {
	wantSame(t, must.Get(parseHello(must.Get(json.Marshal(someHello)))), someHello)
	for _, text := range []string{
		"", "[]", `{"name":"` + strings.Repeat("a", maxHello) + `"}`, `{"roster":{"version":1}}`,
		`{"roster":{"members":[` + strings.Repeat("{},", consensus.MaxMembers) + `{}]}}`,
	} {
		_, err := parseHello([]byte(text))
		must.Fail(t, err, errMalformed)
	}
}

func FuzzParseHello(f *testing.F) {
	f.Add(must.Get(json.Marshal(someHello)))
	f.Fuzz(func(t *testing.T, text []byte) {
		h, err := parseHello(text)
		if err != nil {
			return
		}
		if founder, err := chooseFounder(someHello, []hello{h}); err == nil && founder != h.Name && founder != someHello.Name {
			t.Fatalf("the founder is %q", founder)
		}
		d := newDirectory(t.Context(), nil, Config{Name: "a"})
		if d.learnFrom(h); len(d.others()) > consensus.MaxMembers {
			t.Fatalf("it has the peers %q", d.others())
		}
	})
}

func TestListOfMembersFromAnotherClusterIsForgottenOnJoining(t *testing.T) {
	d, stranger := newDirectory(t.Context(), nil, Config{Name: "b"}), someHello
	stranger.Cluster, stranger.Roster.Version = segment.ID{2}, 100
	d.learnFrom(stranger)
	d.setCluster(someHello.Cluster)
	d.learnFrom(someHello)
	must.Equal(t, "the version", d.members().Version, someHello.Roster.Version)
}

func TestOrderIsBounded(t *testing.T) {
	for _, text := range []string{"", "[]", `{"remove":1}`, `{"remove":"` + strings.Repeat("a", maxOrder) + `"}`} {
		_, err := parseOrder([]byte(text))
		must.Fail(t, err, errMalformed)
	}
}

func FuzzParseOrder(f *testing.F) {
	f.Add(must.Get(json.Marshal(order{Cursor: &cursor.Change{Name: "audit", Old: &cursor.State{Seq: 1}}, Transfer: new("")})))
	f.Add(must.Get(json.Marshal(order{Admit: &someHello.Roster.Members[0], Remove: "a"})))
	f.Fuzz(func(t *testing.T, text []byte) {
		if o, err := parseOrder(text); err == nil {
			wantSame(t, must.Get(parseOrder(must.Get(json.Marshal(o)))), o)
		}
	})
}

func TestConfigThatWouldExposeAClusterIsRefused(t *testing.T) {
	local, far := map[string]string{"a": "127.0.0.1:1", "b": "localhost:2"}, map[string]string{"a": "127.0.0.1:1", "b": "b.example:2"}
	roots := x509.NewCertPool()
	must.Succeed(t, Config{Name: "a", Peers: local}.Check())
	must.Succeed(t, Config{Name: "a", Peers: far, TLS: &tls.Config{RootCAs: roots}}.Check())
	for want, c := range map[string]Config{
		"the peer b: without certificates": {Peers: far},
		"cannot listen":                    {Peers: local, Listen: ":1"},
		"needs the authority":              {Peers: far, TLS: &tls.Config{}},
		"must verify":                      {Peers: far, TLS: &tls.Config{RootCAs: roots, InsecureSkipVerify: true}},
	} {
		c.Name = "a"
		must.Fail(t, c.Check(), daybook.ErrInvalid, want)
	}
}
