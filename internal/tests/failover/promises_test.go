package failover

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
)

const cursorName = "reader"

// A promise is an answer that a user has had: an input has seq, or, without one, the cursor has.
type promise struct {
	seq            uint64
	input          string
	sent, answered time.Time
}

type promises []promise

func (h *host) promise(p promise) {
	h.mu.Lock()
	defer h.mu.Unlock()
	p.answered = time.Now()
	h.told = append(h.told, p)
}

// promises returns those made so far. They hold for as long as the host has its disk.
func (h *host) promises() promises {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clip(h.told)
}

// withoutDisk returns the promises that still hold if the disk is lost at a given time.
func (all promises) withoutDisk(ack daybook.Ack, at time.Time) promises {
	return slices.DeleteFunc(slices.Clone(all), func(p promise) bool {
		if p.input == "" { // an idle writer looks at the cursors once in maxLag, and then has to send them
			return at.Sub(p.answered) <= maxLag+4*latency
		}
		return ack == daybook.AckDisk && at.Sub(p.answered) <= maxLag
	})
}

// A history is the data of a journal's inputs and events, from seq 1 on.
type history struct{ inputs, events []string }

func (h history) equal(other history) bool {
	return slices.Equal(h.inputs, other.inputs) && slices.Equal(h.events, other.events)
}

// audit checks that a journal is sound, replays to its own events, and keeps the promises.
func audit(r *daybook.Reader, want promises) (h history, _ error) {
	ctx := context.Background()
	if _, _, err := fixture.Inspect(ctx, r, true); err != nil {
		return h, err
	}
	for in, err := range r.Inputs(ctx, 1) {
		if err != nil {
			return h, err
		}
		h.inputs = append(h.inputs, string(in.Data))
	}
	for event, err := range r.Events(ctx, 1) {
		if err != nil {
			return h, err
		}
		h.events = append(h.events, string(event.Data))
	}
	cursor, err := r.Cursor(ctx, cursorName)
	if err != nil && !errors.Is(err, daybook.ErrNoCursor) {
		return h, err
	}
	if cursor > uint64(len(h.events)) {
		return h, fmt.Errorf("the cursor is at %d, and the last event is %d", cursor, len(h.events))
	}
	for _, p := range want {
		switch {
		case p.input == "" && cursor < p.seq:
			return h, fmt.Errorf("the cursor was set to %d, and is at %d", p.seq, cursor)
		case p.input == "":
		case p.seq > uint64(len(h.inputs)):
			return h, fmt.Errorf("input %d was answered, and the journal ends at %d", p.seq, len(h.inputs))
		case h.inputs[p.seq-1] != p.input:
			return h, fmt.Errorf("input %d was answered as %.30q, and is %.30q", p.seq, p.input, h.inputs[p.seq-1])
		}
	}
	return h, nil
}

// carryOn starts the host, has it take one more input, and returns the audited history.
func (h *host) carryOn(want promises) (history, error) {
	j, err := h.open()
	if err != nil {
		return history{}, fmt.Errorf("%s cannot start: %w", h.name, err)
	}
	if err := h.do(j, submit(1, 10)); err != nil {
		return history{}, errors.Join(err, j.Close())
	}
	found, err := audit(j.Reader(), slices.Concat(want, h.promises()))
	if err != nil {
		err = fmt.Errorf("on %s: %w", h.name, err)
	}
	return found, errors.Join(err, j.Close())
}

// wantInBucket resumes from a copy of the bucket on an empty disk, and returns the audited history.
func wantInBucket(t *testing.T, bucket *fixture.Bucket, want promises) history {
	t.Helper()
	j, err := newHost(t, "auditor", daybook.AckDisk, bucket.Clone()).open()
	must.Succeed(t, err)
	found, err := audit(j.Reader(), want)
	must.Succeed(t, errors.Join(err, j.Close()))
	return found
}

// wantRestart checks that a host starts again on the disk that it has, and completes the bucket.
func (h *host) wantRestart(want promises) history {
	h.t.Helper()
	local, err := h.carryOn(want)
	must.Succeed(h.t, err)
	if remote := wantInBucket(h.t, h.bucket, want); !remote.equal(local) {
		h.t.Fatalf("after a clean close the bucket has %d inputs, which are not the %d of the folder", len(remote.inputs), len(local.inputs))
	}
	return local
}
