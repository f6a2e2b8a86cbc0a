package cluster

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/commit"
	"github.com/daybook/daybook/internal/consensus"
)

// The first byte of the leader's answer to a call.
const (
	succeeded = iota
	failed
)

// kinds are the errors that can still be matched after they have crossed the network.
var kinds = map[string]error{
	"unknown_outcome": daybook.ErrUnknownOutcome, "not_leader": commit.ErrNotLeader, "deposed": consensus.ErrDeposed, "busy": consensus.ErrBusy,
	"invalid": daybook.ErrInvalid, "too_large": daybook.ErrTooLarge, "low_disk": daybook.ErrLowDisk, "key_reused": daybook.ErrKeyReused,
	"past_end": daybook.ErrPastEnd, "no_cursor": daybook.ErrNoCursor, "cursor_name": daybook.ErrCursorName, "bucket": daybook.ErrBucket,
	"encryption_key": daybook.ErrEncryptionKey,
}

// A failure is the leader's error, as another node has it.
type failure struct {
	Text   string              `json:"text"`
	Kinds  []string            `json:"kinds,omitempty"`
	Panic  *daybook.PanicError `json:"panic,omitempty"`
	Paused time.Time           `json:"paused,omitzero"`
}

func (f *failure) Error() string { return f.Text }

func (f *failure) Unwrap() (causes []error) {
	for _, name := range f.Kinds {
		if kind := kinds[name]; kind != nil {
			causes = append(causes, kind)
		}
	}
	if f.Panic != nil {
		causes = append(causes, f.Panic)
	}
	if !f.Paused.IsZero() {
		causes = append(causes, &daybook.PausedError{Until: f.Paused})
	}
	return causes
}

func encodeFailure(err error) []byte {
	f := failure{Text: err.Error()}
	for name, kind := range kinds {
		if errors.Is(err, kind) {
			f.Kinds = append(f.Kinds, name)
		}
	}
	if paused, ok := errors.AsType[*daybook.PausedError](err); ok {
		f.Paused = paused.Until
	}
	// The end of a leader is not the end of the caller's journal, and the next may take the call. An input
	// that has stopped one leader, though, would stop them all.
	f.Panic, _ = errors.AsType[*daybook.PanicError](err)
	if f.Panic == nil && !errors.Is(err, daybook.ErrTimerLoop) && (errors.Is(err, daybook.ErrStopped) || errors.Is(err, daybook.ErrClosed)) {
		f.Kinds = append(f.Kinds, "not_leader")
	}
	slices.Sort(f.Kinds)
	text, _ := json.Marshal(f) // an input's time is one that can be stored, and so encodes
	return append([]byte{failed}, text...)
}

// cutStatus returns the rest of an answer, or the failure that it holds.
func cutStatus(reply []byte) ([]byte, error) {
	if len(reply) > 0 && reply[0] == succeeded {
		return reply[1:], nil
	}
	f := new(failure)
	if len(reply) == 0 || json.Unmarshal(reply[1:], f) != nil {
		return nil, fmt.Errorf("%w: %w", daybook.ErrUnknownOutcome, errMalformed)
	}
	return nil, f
}
