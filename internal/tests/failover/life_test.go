package failover

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
)

// mergeCount is how many small entries a writer lets pile up before it merges them.
const mergeCount = 128

// A step is one thing that a host's user does with a journal.
type step func(*host, *daybook.Journal) error

// shortLife fills some segments, moves them to the bucket, and leaves a tail after them.
var shortLife = []step{submit(2, 100), pause, submit(12, 700), setCursor, pause, archive, submit(3, 10), setCursor, pause, submit(1, 10)}

// wholeLife also merges small entries, and then archives some of what the merged entry holds.
var wholeLife = append(append([]step{}, shortLife...), trickle, setCursor, pause, submit(6, 700), archive, submit(2, 10))

// submit sends one batch. No two hosts send the same input, and neither does one host for two seqs.
func submit(count, size int) step {
	return func(h *host, j *daybook.Journal) error {
		var batch []daybook.Input
		first, sent := j.Durable().Input+1, time.Now()
		for seq := first; len(batch) < count; seq++ {
			// Long inputs come back as events, so that the segments of both logs fill.
			head := fmt.Sprint(seq % 4)
			if size > 100 {
				head = "echo"
			}
			batch = append(batch, daybook.Input{Data: fmt.Appendf(nil, "%s %s %d %s", head, h.name, seq, fixture.Filler[:size])})
		}
		if _, err := j.SubmitBatch(context.Background(), batch); err != nil {
			return err
		}
		for i, in := range batch {
			h.promise(promise{seq: first + uint64(i), input: string(in.Data), sent: sent})
		}
		return nil
	}
}

func pause(*host, *daybook.Journal) error {
	time.Sleep(maxLag + latency)
	return nil
}

// raise sets a flag when a life gets this far.
func raise(flag *atomic.Bool) step {
	return func(*host, *daybook.Journal) error {
		flag.Store(true)
		return nil
	}
}

// trickle sends enough inputs, each in an entry of its own, for a merge and its deletes.
func trickle(h *host, j *daybook.Journal) error {
	for range mergeCount + 3 {
		if err := errors.Join(submit(1, 0)(h, j), pause(h, j)); err != nil {
			return err
		}
	}
	return nil
}

func setCursor(h *host, j *daybook.Journal) error {
	seq := j.Durable().Event
	err := j.Reader().SetCursor(context.Background(), cursorName, seq)
	if err == nil {
		h.promise(promise{seq: seq})
	}
	return err
}

// archive asks again if the bucket has failed, as an operator would.
func archive(_ *host, j *daybook.Journal) error {
	ctx := context.Background()
	if _, err := j.Snapshot(ctx); err != nil {
		return err
	}
	_, err := j.Archive(ctx)
	if errors.Is(err, daybook.ErrBucket) {
		_, err = j.Archive(ctx)
	}
	return err
}

// do stops at the first step that fails.
func (h *host) do(j *daybook.Journal, steps ...step) error {
	for _, step := range steps {
		if err := step(h, j); err != nil {
			return err
		}
	}
	return nil
}

// live opens the journal, does the steps and closes it.
func (h *host) live(steps ...step) error {
	j, err := h.open()
	if err != nil {
		return err
	}
	return errors.Join(h.do(j, steps...), j.Close())
}

// requestsOf returns those that a host makes in one life.
func (h *host) requestsOf(steps ...step) (requests []request) {
	h.network = func(r request, body []byte, deliver func([]byte) error) error {
		h.mu.Lock()
		requests = append(requests, r)
		h.mu.Unlock()
		return deliver(body)
	}
	must.Succeed(h.t, h.live(steps...))
	return requests
}
