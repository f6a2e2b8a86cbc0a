package main

import (
	"context"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/s3test"
)

type serverKey struct{}

// TestBucketScripts gives each script an S3 server at $ENDPOINT. The AWS variables name
// another, which must get no request.
func TestBucketScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata/bucket",
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			server, wrong := s3test.Start(), s3test.Start()
			env.Defer(server.Close)
			env.Defer(wrong.Close)
			wrong.Set(func(w http.ResponseWriter, r *http.Request, sound http.Handler) {
				t.Errorf("%s %s went to the wrong server", r.Method, r.URL)
				s3test.Deny(w, r, sound)
			})
			for name, value := range wrong.Env() {
				env.Setenv(name, value)
			}
			env.Setenv("ENDPOINT", server.URL)
			env.Values[serverKey{}] = server
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits, "bucket": bucket, "capture": capture},
	})
}

// bucket FAULT sets how the server behaves, and bucket delete TEXT deletes the second
// object whose key has that text.
func bucket(ts *testscript.TestScript, _ bool, args []string) {
	server := ts.Value(serverKey{}).(*s3test.Server)
	if args[0] == "delete" {
		server.Delete(slices.DeleteFunc(server.Keys(), func(key string) bool { return !strings.Contains(key, args[1]) })[1])
		return
	}
	fault, ok := map[string]s3test.Fault{
		"works": nil, "denies": s3test.Deny, "is-missing": s3test.Refuse(http.StatusNotFound, "NoSuchBucket"),
		"throttles-briefly": s3test.Times(5, s3test.Throttle),
		"truncates":         s3test.Spoil(func(content []byte) []byte { return content[:len(content)/2] }),
	}[args[0]]
	if !ok {
		ts.Fatalf("there is no fault %q", args[0])
	}
	server.Set(fault)
}

// capture VARIABLE PATTERN sets a variable to the pattern's group in the last output.
func capture(ts *testscript.TestScript, _ bool, args []string) {
	match := regexp.MustCompile(args[1]).FindStringSubmatch(ts.ReadFile("stdout"))
	if match == nil {
		ts.Fatalf("the output has no %s", args[1])
	}
	ts.Setenv(args[0], match[1])
}

func TestSignalEndsALoadWhoseUploadHangs(t *testing.T) {
	server := s3test.Start()
	defer server.Close()
	for name, value := range server.Env() {
		t.Setenv(name, value)
	}
	hanging, hang := context.WithCancel(t.Context())
	server.Set(func(w http.ResponseWriter, r *http.Request, sound http.Handler) {
		hang()
		s3test.Hang(w, r, sound)
	})
	j := newJournal(t)
	load := j.start("load", writeLines(t, market(t, 500)), "--segment-size", "4KiB", "--keep-snapshots", "1", "--remote", "s3://history", "--keep-local", "0")
	<-hanging.Done()
	load.signal(syscall.SIGTERM).finish(1)
	load.wantStderr("interrupted")
	load.wantStderr("500 commands were committed")
	if s := result[daybook.Status](j, "status"); s.Snapshots[0].InputSeq != 500 || j.sound().Inputs != 500 {
		t.Errorf("the journal is left with %+v", s)
	}
}
