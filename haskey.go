package daybook

import (
	"context"

	"github.com/daybook/daybook/internal/idempotency"
)

// HasKey reports whether a [Request] with this caller and key would be a repeat. Unlike
// [Journal.Recall] it reads no history, so a server can tell the cheap calls from the costly.
// A node of a cluster says what it knows itself, so a repeat may come as a surprise there.
func (j *Journal) HasKey(ctx context.Context, caller, key string) (bool, error) {
	_, known, err := j.sequencer.Find(ctx, idempotency.DigestOf(caller, key))
	return known, err
}
