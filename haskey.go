package daybook

import (
	"context"

	"github.com/daybook/daybook/internal/idempotency"
)

// HasKey reports whether a [Request] with this caller and key would be a repeat. If the first
// call is still in flight, it waits until that is durable, or gives [ErrUnknownOutcome]. Unlike
// [Journal.Recall] it reads no history, so a server can tell the cheap calls from the costly.
// A node of a cluster says what it knows itself, so a repeat may come as a surprise there.
func (j *Journal) HasKey(ctx context.Context, caller, key string) (bool, error) {
	ticket, known, err := j.sequencer.Find(ctx, idempotency.DigestOf(caller, key))
	if err == nil {
		_, err = Pending{ticket}.Wait(ctx)
	}
	return known, err
}
