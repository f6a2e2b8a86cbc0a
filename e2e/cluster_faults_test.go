package e2e

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"slices"
	"syscall"
	"testing"
	"time"
)

// TestCluster takes three nodes with Kafka and a bucket through one fault after another, under one load.
func TestCluster(t *testing.T) {
	w, kafka := startSeaweed(t), startCluster(t)
	c := newTrio(t, w.env, "--remote", bucketURL("cluster"), "--s3-endpoint", w.url, "--kafka", kafka.addr, "--kafka-topic", kafka.topic,
		"--drain", "3s") // time for the test's load balancer to notice, on a busy machine too
	c.launch()
	l := startKeyedLoad(c, 0)
	step := steps(t, l.load)

	for _, fault := range []struct {
		name string
		run  func(leader *node)
	}{
		{"the leader was killed", func(leader *node) { killAndRestart(l, leader) }},
		{"a follower was killed", func(leader *node) { killAndRestart(l, c.others(leader)[0]) }},
		{"the leader was frozen", func(leader *node) { freeze(l, leader, false) }},
		{"the leader was frozen, and woke up cut off", func(leader *node) { freeze(l, leader, true) }},
		{"the leader was cut off", func(leader *node) { partition(l, leader) }},
		{"the leader lost its folder", func(leader *node) { wipeAndRejoin(l, leader) }},
		{"all were restarted in turn, and no request failed", func(leader *node) { restartInTurn(l, leader) }},
	} {
		awaitLeadersWork(l)
		fault.run(c.awaitWhole())
		c.awaitWhole()
		step(fault.name)
	}
	awaitLeadersWork(l)
	l.stop()
	if l.resent.Load() == 0 {
		t.Error("no request was sent again, so the keys were never needed")
	}

	s := c.awaitWhole().service
	s.await("Kafka and the bucket to have everything", func() error {
		now := s.status()
		if now.Bucket.InputSeq < now.Input.LastSeq {
			return fmt.Errorf("the bucket has %d of %d inputs", now.Bucket.InputSeq, now.Input.LastSeq)
		}
		return cursorAt(now, now.Events.LastSeq)
	})
	c.stop()
	want := c.wantSameFolders()
	l.wantExactlyOnce(c.nodes[0].journal)
	wantPublished(t, kafka, c.nodes[0].journal)
	bucket := journal{t: t, dir: bucketURL("cluster"), env: append(slices.Clone(w.env), "DAYBOOK_S3_ENDPOINT="+w.url)}
	if got := bucket.sound(); got != want {
		t.Errorf("the check of the bucket alone gives %+v, and of each folder %+v", got, want)
	}
	step(fmt.Sprintf("each command is there once, though %d requests were sent again", l.resent.Load()))
}

// awaitLeadersWork returns once events and inputs that are new have reached Kafka and the bucket. So every leader
// must go on from the last, and the next fault finds both under way.
func awaitLeadersWork(l *keyedLoad) {
	l.t.Helper()
	s := l.trio.awaitWhole().service
	began := s.status()
	l.awaitAnswers(2)
	s.await("the leader to publish and upload", func() error {
		l.wantNoFailure()
		now := s.status()
		if now.Bucket.InputSeq <= began.Input.LastSeq {
			return fmt.Errorf("the bucket is at input %d, short of %d", now.Bucket.InputSeq, began.Input.LastSeq+1)
		}
		return cursorAt(now, began.Events.LastSeq+1)
	})
}

func killAndRestart(l *keyedLoad, n *node) {
	l.t.Helper()
	n.service.kill()
	l.awaitAnswers(20)
	n.launch()
}

// freeze stops the leader until its successor has taken an order. Reads are waiting for it when it wakes up, at which
// moment it still believes that it leads. Each must fail or show that order.
func freeze(l *keyedLoad, leader *node, cutOff bool) {
	l.t.Helper()
	leader.service.signal(syscall.SIGSTOP)
	if cutOff {
		l.trio.network.isolate(leader.name)
		defer l.trio.network.heal()
	}
	account, command := l.newProbe()
	event := l.submit(l.trio.others(leader)[0], account, command).get("events.0.seq").Uint()
	l.probes[account] = applied

	reads := map[string]func(reply) bool{
		"/v1/symbols":                                 func(r reply) bool { return r.get("last_event").Uint() >= event },
		"/v1/books/S0":                                func(r reply) bool { return r.get("seq").Uint() >= event },
		"/v1/orders?account=" + account:               func(r reply) bool { return r.get("orders.0.account").Str == account },
		"/v1/inputs?key=" + account:                   func(r reply) bool { return r.get("0.events.0.seq").Uint() == event },
		fmt.Sprint("/v1/events?limit=1&from=", event): func(r reply) bool { return r.get("events.0.account").Str == account },
	}
	waiting := map[string]net.Conn{}
	for path := range reads {
		conn, err := net.DialTimeout("tcp", leader.addr, patience)
		must(l.t, err)
		defer conn.Close()
		must(l.t, conn.SetDeadline(time.Now().Add(patience)))
		_, err = fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: %s\r\n\r\n", path, leader.addr)
		must(l.t, err)
		waiting[path] = conn
	}
	leader.service.signal(syscall.SIGCONT)
	for path, isFresh := range reads {
		answer, err := readReply(http.ReadResponse(bufio.NewReader(waiting[path]), nil))
		must(l.t, err)
		if answer.status != http.StatusServiceUnavailable && (cutOff || !isFresh(answer)) {
			l.t.Errorf("after event %d was acknowledged, the old leader answered %s with %.300v", event, path, answer)
		}
	}
}

// promptly is well under the 30 s for which an input may wait, and well over the 3 s that a refusal should take.
const promptly = 15 * time.Second

// partition cuts the leader off from its peers, while clients still reach it.
func partition(l *keyedLoad, leader *node) {
	l.t.Helper()
	l.trio.network.isolate(leader.name)
	defer l.trio.network.heal()
	refuse := func() (reply, time.Duration) {
		account, command := l.newProbe()
		began := time.Now()
		answer, err := leader.post(l.t.Context(), "", command)
		must(l.t, err)
		took, outcome := time.Since(began), answer.get("outcome").Str
		// Without a key, only a command that was certainly not applied is safe to send again.
		if answer.status != http.StatusServiceUnavailable || took > promptly ||
			outcome != notApplied && outcome != unknown || answer.get("retryable").Bool() != (outcome == notApplied) {
			l.t.Fatalf("without a majority, an order got %v after %v", answer, took)
		}
		l.probes[account] = outcome
		return answer, took
	}

	answer, took := refuse()
	l.t.Logf("the first order got the outcome %s after %v", answer.get("outcome"), took.Round(time.Millisecond))
	leader.awaitUnready()
	leader.service.await("a refusal at once", func() error {
		answer, took = refuse()
		if answer.get("code").Str != "no_majority" || answer.get("outcome").Str != notApplied || took > 500*time.Millisecond {
			return fmt.Errorf("an order got %v after %v", answer, took)
		}
		return nil
	})
	l.awaitAnswers(5) // from the other two
}

func wipeAndRejoin(l *keyedLoad, n *node) {
	l.t.Helper()
	n.service.await("history to be archived", func() error {
		if now := n.status(); now.Input.Archive.Segments < 2 {
			return fmt.Errorf("the status is %+v", now)
		}
		return nil
	})
	n.wipe()
	l.awaitAnswers(5)
	n.launch()
	l.trio.awaitWhole()
	// With another node down, nothing is answered unless this one votes and stores.
	killAndRestart(l, l.trio.others(n)[0])
}

// restartInTurn is the rolling upgrade of the manual, behind a load balancer that checks /readyz.
func restartInTurn(l *keyedLoad, leader *node) {
	l.t.Helper()
	l.awaitAnswers(2) // every request that met the last fault is over
	l.strict.Store(true)
	l.awaitAnswers(2)
	for _, n := range append([]*node{leader}, l.trio.others(leader)...) {
		n.service.signal(syscall.SIGTERM)
		n.awaitUnready()
		n.drained.Store(true)
		n.service.wait(0)
		l.awaitAnswers(2)
		n.launch()
		n.service.await(n.name+" to be ready", n.ready)
		n.drained.Store(false)
		l.awaitAnswers(3)
	}
	l.strict.Store(false)
}
