package daybook

import (
	"context"
	"errors"
	"fmt"

	"github.com/daybook/daybook/internal/commit"
	"github.com/daybook/daybook/internal/idempotency"
	"github.com/daybook/daybook/internal/record"
)

// HasKey reports whether a [Request] with this caller and key would be a repeat. If the first
// call is still in flight, it waits until that is durable, or gives [ErrUnknownOutcome]. Unlike
// [Journal.Recall] it reads no history, so a server can tell the cheap calls from the costly.
// A node of a cluster says what it knows itself, so a repeat may come as a surprise there.
func (j *Journal) HasKey(ctx context.Context, caller, key string) (bool, error) {
	_, known, err := j.findDurable(ctx, idempotency.DigestOf(caller, key))
	return known, err
}

// findDurable looks a key up, and waits for its call. A node that loses the lead meanwhile forgets the calls that
// it had in flight, and looks again.
func (j *Journal) findDurable(ctx context.Context, key record.Digest) (_ commit.Ticket, known bool, _ error) {
	for {
		ticket, known, err := j.sequencer.Find(ctx, key)
		if err != nil {
			return ticket, known, err
		}
		if _, err := (Pending{ticket}).Wait(ctx); !errors.Is(err, commit.ErrNotLeader) {
			return ticket, known, err
		}
		if err := j.sequencer.Settle(ctx); err != nil {
			return ticket, known, fmt.Errorf("%w: %w", ErrUnknownOutcome, err)
		}
	}
}
