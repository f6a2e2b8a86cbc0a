package main

import (
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/daybook/daybook/internal/tests/must"
)

func TestServeKeepsASecondWriterOutWithoutItsLockFile(t *testing.T) {
	t.Parallel()
	j := newJournal(t)
	s := j.serve(nil, "--segment-size", "4KiB")
	s.submit(listX)
	must.Succeed(t, os.Remove(filepath.Join(j.dir, "LOCK")))

	second := start(t, nil, j.serveArgs()...)
	if line, _ := second.stdout.ReadString('\n'); line != "" {
		t.Fatalf("a second server printed %q", line)
	}
	second.wait(1)
	j.start("load", "-").hangUp().finish(1)
	s.submit(bid(1))
	s.stop()
	if got := j.sound().Inputs; got != 2 {
		t.Errorf("the journal has %d inputs, and 2 were acknowledged", got)
	}
}

// wantStop checks that the next order is not acknowledged, and that the service then ends.
func (s *service) wantStop() {
	s.t.Helper()
	if status, answer := s.try("POST", "/v1/commands", bid(1)); status == http.StatusOK {
		s.t.Fatalf("an order was acknowledged: %s", answer)
	}
	if status, answer := s.try("GET", "/readyz", ""); status == http.StatusOK {
		s.t.Errorf("the probe got %s", answer)
	}
	s.finish(1)
	s.wantStderr("the journal has stopped")
}

func TestServeStopsWhenItsLiveSegmentIsRemoved(t *testing.T) {
	t.Parallel()
	j := newJournal(t)
	s := j.serve(nil, "--segment-size", "4KiB")
	s.submit(listX)
	must.Succeed(t, os.Remove(filepath.Join(j.dir, "input-00000000000000000000.log")))
	s.wantStop()
}

func TestServeStopsWhenItsFolderIsReplaced(t *testing.T) {
	t.Parallel()
	j, replacement, moved := newJournal(t), newJournal(t), newJournal(t)
	s := j.serve(nil, "--segment-size", "4KiB")
	s.submit(listX)
	j.run("backup", "--to", replacement.dir)
	must.Succeed(t, os.Rename(j.dir, moved.dir))
	must.Succeed(t, os.Rename(replacement.dir, j.dir))
	before := j.contents()
	s.wantStop()

	if !maps.Equal(before, j.contents()) {
		t.Error("the server wrote to the folder that replaced its own")
	}
	if j.sound().Inputs != 1 || moved.sound().Inputs == 0 {
		t.Error("one of the two journals has lost its input")
	}
}
