package main

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A traffic is 64 writers on a trio, each of which waits for its answer before it writes again.
type traffic struct {
	trio    *trio[store]
	clients []client
	writers [httpClients]writer
	running sync.WaitGroup

	stopping atomic.Bool
	acked    atomic.Int64
	failed   atomic.Int64
	failure  atomic.Pointer[error]
}

type writer struct {
	acks []ack
	// newest is when the newest write that has been answered was sent.
	newest atomic.Pointer[time.Time]
}

type ack struct {
	n  uint32
	at time.Time
}

// patiently is the timeout of a writer that never gives up by itself.
func patiently(int) time.Duration { return patience }

// impatiently gives each writer another timeout. A write that went to a dead leader may never be answered, and if all
// writers tried again in step, an outage would be rounded up to their period.
func impatiently(writer int) time.Duration { return time.Duration(150+2*writer) * time.Millisecond }

// startTraffic deals the writers out to some nodes, and returns once each has had an answer.
func startTraffic(t *trio[store], timeout func(writer int) time.Duration, nodes ...int) *traffic {
	f := &traffic{trio: t}
	for _, node := range nodes {
		f.clients = append(f.clients, t.system.connect(node))
	}
	began := time.Now()
	for i := range f.writers {
		f.running.Go(func() { f.write(i, timeout(i)) })
	}
	f.awaitAnswersAfter(began)
	return f
}

func (f *traffic) write(i int, timeout time.Duration) {
	w, c := &f.writers[i], f.clients[i%len(f.clients)]
	for sent := time.Now(); !f.stopping.Load(); sent = time.Now() {
		f.trio.sent[i]++
		ctx, cancel := context.WithDeadline(f.trio.b.ctx, sent.Add(timeout))
		err := c.write(ctx, writeID{uint32(i), f.trio.sent[i]})
		cancel()
		if err != nil {
			f.failed.Add(1)
			f.failure.Store(new(err))
			time.Sleep(5 * time.Millisecond)
			continue
		}
		w.acks = append(w.acks, ack{f.trio.sent[i], time.Now()})
		w.newest.Store(new(sent))
		f.acked.Add(1)
	}
}

// awaitAnswersAfter returns once each writer has had an answer to a write that it sent after some moment.
func (f *traffic) awaitAnswersAfter(moment time.Time) {
	f.trio.b.await(f.trio.name+" to answer", func(context.Context) error {
		for i := range f.writers {
			if newest := f.writers[i].newest.Load(); newest == nil || newest.Before(moment) {
				return fmt.Errorf("writer %d has no answer, and the last failure was: %w", i, f.lastFailure())
			}
		}
		return nil
	})
}

func (f *traffic) lastFailure() error {
	if err := f.failure.Load(); err != nil {
		return *err
	}
	return nil
}

func (f *traffic) stop() {
	f.stopping.Store(true)
	f.running.Wait()
	for _, c := range f.clients {
		c.close()
	}
}

// longestGap returns the longest time for which a node gave no answer, of those that ended after some moment. The
// traffic must be stopped.
func (f *traffic) longestGap(after time.Time) (longest time.Duration) {
	for c := range f.clients {
		var answers []time.Time
		for i := c; i < len(f.writers); i += len(f.clients) {
			for _, a := range f.writers[i].acks {
				answers = append(answers, a.at)
			}
		}
		slices.SortFunc(answers, time.Time.Compare)
		for i := 1; i < len(answers); i++ {
			if answers[i].After(after) {
				longest = max(longest, answers[i].Sub(answers[i-1]))
			}
		}
	}
	return longest
}

// requireStored ends the run unless a node has every write that was acknowledged. The traffic must be stopped.
func (f *traffic) requireStored(node int) {
	t := f.trio
	// A folder is written a little after the answer, and a stream needs a leader to be read.
	t.b.await("every acknowledged write to be in "+t.name, func(context.Context) error {
		ctx, cancel := context.WithTimeout(t.b.ctx, patience/3)
		defer cancel()
		stored, err := t.system.stored(ctx, node, t.folder(node))
		if err != nil {
			return err
		}
		for i := range f.writers {
			for _, a := range f.writers[i].acks {
				if !stored[writeID{uint32(i), a.n}] {
					return fmt.Errorf("node %s lacks write %d of writer %d", nodeNames[node], a.n, i)
				}
			}
		}
		return nil
	})
}
