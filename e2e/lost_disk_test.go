package e2e

import (
	"fmt"
	"os"
	"slices"
	"testing"
	"time"
)

// TestLostDisk loses one journal's disk twice, first with --ack bucket and then with the default.
// Every start has the same command line, as a container's would.
func TestLostDisk(t *testing.T) {
	// SeaweedFS adds no volume in the 15 seconds after its election. A write that needs one waits,
	// and with --ack bucket an order would time out.
	w, settled := startSeaweed(t), time.After(16*time.Second)
	kafka := startCluster(t)
	<-settled
	j, l := newJournal(t), newLoad(t)
	flags := w.flags("lost", "--resume", "--kafka", kafka.addr, "--kafka-topic", kafka.topic,
		"--segment-size", "1MiB", "--snapshot-every", "20000", "--keep-snapshots", "1")
	serve := func(ack string) *service {
		j.env = slices.Concat(w.env, []string{"DAYBOOK_ACK=" + ack})
		return j.serve(flags...)
	}

	s := serve("bucket")
	before := loseDisk(j, l, s)
	s = serve("disk")
	first := wantResumed(s, before)
	l.wantJournaled(j)

	before = loseDisk(j, l, s)
	s = serve("disk")
	second := wantResumed(s, before)
	second.lossy = true
	t.Logf("with --ack disk, %d acknowledged commands were lost with the disk", l.forgetAfter(s.status().Fork))

	l.start(s)
	l.awaitMore(20_000)
	l.stop()
	last := s.status()
	s.await("the last events to be published", func() error { return cursorAt(s.status(), last.Events.LastSeq) })
	s.stop()
	l.wantJournaled(j)
	wantPublished(t, kafka, j, first, second)
	if report := j.sound(); report.Inputs != last.Input.LastSeq || report.Events != last.Events.LastSeq {
		t.Errorf("the journal has %d inputs and %d events, and check gave %+v", last.Input.LastSeq, last.Events.LastSeq, report)
	}
}

// loseDisk trades until more history has left the disk and been published. It then kills the service in
// the middle of trading, deletes its folder, and returns the last status that it had seen.
func loseDisk(j journal, l *load, s *service) (last status) {
	j.t.Helper()
	began := s.status()
	l.rush(60_000)
	l.start(s)
	l.await("history to leave the disk", func() error {
		now := s.status()
		if now.Input.Remote.Segments < began.Input.Remote.Segments+2 || now.Events.Remote.Segments < began.Events.Remote.Segments+2 {
			return fmt.Errorf("the status is %+v", now)
		}
		return nil
	})
	l.rush(40_000)
	l.awaitMore(20_000)
	last = s.status()
	s.kill()
	l.stop()
	must(j.t, os.RemoveAll(j.dir))
	return last
}

// wantResumed checks a service that has taken no input since it came back from the bucket.
func wantResumed(s *service, before status) ancestor {
	s.t.Helper()
	now := s.status()
	if now.Parent != before.Journal || now.Fork != now.Input.LastSeq || now.Fork < before.Bucket.InputSeq {
		s.t.Fatalf("journal %s had %d inputs in the bucket, and its successor is %+v", before.Journal, before.Bucket.InputSeq, now)
	}
	if now.Input.Remote.Segments == 0 || now.Cursors["kafka"] == 0 {
		s.t.Errorf("old history should stay in the bucket, and Kafka's cursor come back: %+v", now)
	}
	return ancestor{journal: before.Journal, lastShared: now.Events.LastSeq}
}
