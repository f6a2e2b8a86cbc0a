package main

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/s3test"
	"github.com/daybook/daybook/internal/tests/must"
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
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits, "bucket": bucket, "capture": capture, "keygen": keygen},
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
		"is-read-only": s3test.ReadOnly, "denies-deletes": s3test.DenyDeletes,
		"ignores-conditions": s3test.IgnoreConditions, "refuses-conditions": s3test.RefuseConditions,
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

// startBucket also points the AWS variables at the server.
func startBucket(t *testing.T) *s3test.Server {
	server := s3test.Start()
	t.Cleanup(server.Close)
	for name, value := range server.Env() {
		t.Setenv(name, value)
	}
	return server
}

func TestKilledServiceComesBackFromItsBucket(t *testing.T) {
	startBucket(t)
	for _, ack := range []string{"disk", "bucket"} {
		j, flags := newJournal(t), []string{"--remote", "s3://history/" + ack, "--resume", "--ack", ack, "--max-lag", "20ms"}
		s := j.serve(nil, flags...)
		s.submit(market(t, 100)...)
		if ack == "disk" {
			s.until("the bucket has every input", func() bool { return s.status().Bucket.InputsBehind == 0 })
		}
		lost := s.status()
		s.kill()
		must.Succeed(t, os.RemoveAll(j.dir))

		s = j.serve(nil, flags...)
		if now := s.status(); now.Input.LastSeq != 100 || now.Events.LastSeq != lost.Events.LastSeq || now.Parent != lost.Journal {
			t.Errorf("with --ack %s, the journal was %+v, and is now %+v", ack, lost, now)
		}
		s.stop()
	}
}

func TestReplacedServiceAcknowledgesNothingAndExits(t *testing.T) {
	startBucket(t)
	commands, flags := market(t, 11), []string{"--remote", "s3://history/p", "--resume", "--ack", "bucket"}
	old := newJournal(t).serve(nil, flags...)
	old.submit(commands[:10]...)
	successor := newJournal(t).serve(nil, flags...)
	if status, answer := old.try("POST", "/v1/commands", commands[10]); status == http.StatusOK {
		t.Errorf("the old service answered %s", answer)
	}
	old.finish(1)
	old.wantStderr("another writer has taken")
	old.wantStderr("do not restart this one")
	successor.submit(commands[10])
	successor.stop()
}

func TestFollowerOfABucketTidiesUpAtASignal(t *testing.T) {
	startBucket(t)
	commands := market(t, 3)
	s := newJournal(t).serve(nil, "--remote", "s3://history/p", "--ack", "bucket")
	s.submit(commands[0])
	for i, sig := range []os.Signal{syscall.SIGTERM, syscall.SIGHUP} {
		if signal.Ignored(sig) {
			continue // as under nohup, which the follower would inherit
		}
		temporary := t.TempDir()
		follower := start(t, []string{"TMPDIR=" + temporary}, "cat", "input", "--follow", "--from", fmt.Sprint(i+1), "--dir", "s3://history/p")
		follower.readLine()
		s.submit(commands[i+1])
		if line := follower.readLine(); !strings.HasPrefix(line, fmt.Sprintf(`{"seq":%d,`, i+2)) {
			t.Errorf("the follower printed %s", line)
		}
		follower.signal(sig).finish(0)
		if left, err := os.ReadDir(temporary); err != nil || len(left) > 0 {
			t.Errorf("%v leaves %v behind (%v)", sig, left, err)
		}
	}
	s.stop()
}

func TestSignalEndsALoadWhoseUploadHangs(t *testing.T) {
	server := startBucket(t)
	hanging, hang := context.WithCancel(t.Context())
	server.Set(func(w http.ResponseWriter, r *http.Request, sound http.Handler) {
		if !strings.HasSuffix(r.URL.Path, ".log.gz") {
			sound.ServeHTTP(w, r)
			return
		}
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

func TestSignalEndsALoadThatWaitsForItsBucket(t *testing.T) {
	server, commands := startBucket(t), market(t, 2)
	j := newJournal(t).create()
	load := j.start("load", "-", "--remote", "s3://history", "--ack", "bucket").send(commands[0])
	j.awaitInput(1)
	refusing, refuse := context.WithCancel(t.Context())
	server.Set(func(w http.ResponseWriter, r *http.Request, sound http.Handler) {
		if strings.Contains(r.URL.Path, "/tail/") {
			refuse()
		}
		s3test.Deny(w, r, sound)
	})
	load.send(commands[1])
	<-refusing.Done()
	load.signal(syscall.SIGTERM).finish(1)
	load.wantStderr("1 command was committed")
}
