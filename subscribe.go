package daybook

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/subscription"
)

// A Checkpoint is a reader's place: after one event, in one history. A seq alone cannot say
// that, since a backup that is put in place gives the same seqs to other events.
//
// Store it with whatever was made of the events, in the same transaction, and resume from it with
// [Reader.Subscribe]. The zero value is the place before the first event of any journal.
type Checkpoint struct {
	// Journal is the id of the journal that first wrote the event: see [Info.WriterOf].
	Journal string `json:"journal"`
	Seq     uint64 `json:"seq"`
	// Checksum is the running checksum of the events up to and including Seq.
	Checksum uint32 `json:"checksum"`
}

// String returns the checkpoint as JOURNAL:SEQ:CHECKSUM, or "0" for the zero value.
func (c Checkpoint) String() string {
	if c == (Checkpoint{}) {
		return "0"
	}
	return fmt.Sprintf("%s:%d:%08x", c.Journal, c.Seq, c.Checksum)
}

// ParseCheckpoint reads what [Checkpoint.String] wrote, or gives [ErrInvalid]. It takes the
// empty string for the zero value too.
func ParseCheckpoint(text string) (Checkpoint, error) {
	if text == "" || text == "0" {
		return Checkpoint{}, nil
	}
	journal, rest, _ := strings.Cut(text, ":")
	seqText, checksumText, _ := strings.Cut(rest, ":")
	id, errID := hex.DecodeString(journal)
	seq, errSeq := strconv.ParseUint(seqText, 10, 64)
	checksum, errChecksum := strconv.ParseUint(checksumText, 16, 32)
	c := Checkpoint{Journal: hex.EncodeToString(id), Seq: seq, Checksum: uint32(checksum)}
	if errors.Join(errID, errSeq, errChecksum) != nil || len(id) != len(segment.ID{}) || c.String() != text {
		return Checkpoint{}, fmt.Errorf("%w: %.80q is not a checkpoint, which is JOURNAL:SEQ:CHECKSUM with 32 and 8 hex digits at its ends", ErrInvalid, text)
	}
	return c, nil
}

// A ForkError says that a checkpoint is not in a journal's history. The journal has been put
// back from a backup, restored to an earlier point or rolled back, or it is another journal.
// Undo what was made of the events after LastShared and resume from [Reader.CheckpointAt] of it,
// or start afresh.
//
// It also matches [ErrJournalChanged].
type ForkError struct {
	Checkpoint Checkpoint
	// LastShared is the last event that is known to be in both histories, or 0.
	LastShared uint64
}

func (e *ForkError) Error() string {
	shared := "no event is known to be shared"
	if e.LastShared > 0 {
		shared = fmt.Sprintf("the last event that is known to be shared is %d", e.LastShared)
	}
	return fmt.Sprintf("the history has forked: event %d of journal %.40s is not in this one, and %s", e.Checkpoint.Seq, e.Checkpoint.Journal, shared)
}

// Unwrap returns [ErrJournalChanged].
func (e *ForkError) Unwrap() error { return ErrJournalChanged }

func publicForkError(err error) error {
	if fork, ok := errors.AsType[*subscription.ForkError](err); ok {
		return &ForkError{Checkpoint: Checkpoint(fork.Checkpoint), LastShared: fork.LastShared}
	}
	return err
}

// CheckpointAt returns the checkpoint after the event seq, or [ErrPastEnd]. Seq 0 gives the
// zero value.
func (r *Reader) CheckpointAt(ctx context.Context, seq uint64) (Checkpoint, error) {
	if end, _ := r.folder().Events.Limit.Known(); seq >= end {
		if err := r.sync(ctx); err != nil {
			return Checkpoint{}, err
		}
	}
	c, err := subscription.CheckpointAt(ctx, r.folder().History(), seq)
	return Checkpoint(c), err
}

// InputCheckpointAt is [Reader.CheckpointAt] for the input log. It is not for [Reader.Subscribe]: a
// reader of inputs asks for it again later, and has the same history if it gets the same value.
// A journal that [Reader.Restore] has built gives other values for all inputs, since its input 0 differs.
func (r *Reader) InputCheckpointAt(ctx context.Context, seq uint64) (Checkpoint, error) {
	if end, _ := r.folder().Inputs.Limit.Known(); seq >= end {
		if err := r.sync(ctx); err != nil {
			return Checkpoint{}, err
		}
	}
	c, err := subscription.InputCheckpointAt(ctx, r.folder().History(), seq)
	return Checkpoint(c), err
}

// Subscribe follows the events after a checkpoint, until ctx is done. It gives a [*ForkError]
// unless the checkpoint is in this journal's history, which includes what it shares with its
// ancestors.
//
// After a power cut, the event log may be short of a good checkpoint until a writer has opened
// the journal. If the input log allows for that, the subscription waits, and Next judges the
// checkpoint later.
func (r *Reader) Subscribe(ctx context.Context, from Checkpoint) (*Subscription, error) {
	if err := r.sync(ctx); err != nil {
		return nil, err
	}
	current := func() journal.History {
		f := r.folder()
		h := f.History()
		h.Snapshots = f.RecentSnapshots()
		return h
	}
	s, err := subscription.Open(ctx, current, subscription.Checkpoint(from))
	if err != nil {
		return nil, publicForkError(err)
	}
	return &Subscription{s}, nil
}

// A Subscription gives a journal's events in order, as [Reader.FollowEvents] does, and also
// says where it stands and when it has caught up. It is for one goroutine, and must be closed.
type Subscription struct{ inner *subscription.Subscription }

// Next moves to the next event, and waits for one if need be. After false, see [Subscription.Err].
func (s *Subscription) Next() bool { return s.inner.Next() }

// Event returns the event that Next moved to. Its Data is valid until the next call of Next.
func (s *Subscription) Event() Event { return Event(s.inner.Event()) }

// Checkpoint returns the place after that event, or before any, the one that was given to
// [Reader.Subscribe].
func (s *Subscription) Checkpoint() Checkpoint { return Checkpoint(s.inner.Checkpoint()) }

// CaughtUp reports whether Next would wait, which is the time to commit a batch. It does not
// wait itself. It is never true between two events of one input.
func (s *Subscription) CaughtUp() bool { return s.inner.CaughtUp() }

// Err returns why Next gave false: the error of the context, a [*ForkError] if the journal
// has lost events that were given, or whatever ends [Reader.FollowEvents].
func (s *Subscription) Err() error { return publicForkError(s.inner.Err()) }

// Close releases the subscription's file and buffers. It may be called more than once.
func (s *Subscription) Close() { s.inner.Close() }
