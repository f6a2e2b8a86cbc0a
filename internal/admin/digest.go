package admin

import (
	"context"
	"errors"
	"fmt"

	"github.com/daybook/daybook/internal/digest"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/pruned"
)

// ErrEventsPending means that an input's events are not known to be in the event log yet.
var ErrEventsPending = errors.New("its events may not have been written yet")

// Digest hashes history up to the input at, or with nil as far as the events are known to be complete. The caller
// vouches for those of the inputs up to settled.
func Digest(ctx context.Context, h journal.History, at *uint64, settled uint64) (digest.Digest, error) {
	lineage, err := h.Lineage(ctx)
	if err != nil {
		return digest.Digest{}, err
	}
	start, err := h.DigestStart(ctx)
	if err != nil {
		return digest.Digest{}, err
	}
	shown, err := settledInput(ctx, h)
	if err != nil {
		return digest.Digest{}, err
	}
	last, err := h.Inputs.LastSeq(ctx)
	if err != nil {
		return digest.Digest{}, err
	}
	to := max(settled, shown, start.Input())
	switch {
	case to > last:
		return digest.Digest{}, h.LostInputs(fmt.Sprintf("a snapshot or an event is of input %d", to), last)
	case at == nil:
	case *at > last:
		return digest.Digest{}, fmt.Errorf("input %d is %w: the last is %d", *at, journal.ErrPastEnd, last)
	case *at > to:
		return digest.Digest{}, fmt.Errorf("input %d has no digest so far, since %w: the last that has one is %d", *at, ErrEventsPending, to)
	case *at < start.Input():
		return digest.Digest{}, &pruned.Error{Asked: fmt.Sprintf("what follows input %d", *at), FirstInput: start.End(), FirstEvent: start.Event + 1}
	default:
		to = *at
	}
	end, err := digest.Extend(ctx, h.Inputs, h.Events, start, to)
	if err != nil {
		return digest.Digest{}, err
	}
	return digest.Of(lineage.Journal, end.Range), nil
}

// settledInput returns the last input whose events are all known to be in the log, by a snapshot or by an event.
// Only the machine can tell whether the inputs after it have none, or have lost them in a crash.
func settledInput(ctx context.Context, h journal.History) (settled uint64, _ error) {
	snapshots, err := h.Snapshots.Load(ctx)
	if err != nil {
		return 0, err
	}
	snapshots.Close()
	event, err := h.LastEvent(ctx)
	if err != nil {
		return 0, err
	}
	if settled = event.Input; settled > 0 && !event.Last {
		settled--
	}
	for _, s := range snapshots.Sound {
		if s.Event <= event.Seq {
			settled = max(settled, s.Input)
		}
	}
	return settled, nil
}
