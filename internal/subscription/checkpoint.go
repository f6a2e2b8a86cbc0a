// Package subscription follows a journal's events from a checkpoint, and tells whether a
// checkpoint is in a journal's history at all.
package subscription

import (
	"context"
	"errors"
	"fmt"

	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/journal"
)

// A Checkpoint is a place after an event. Package daybook documents its fields.
type Checkpoint struct {
	Journal  string
	Seq      uint64
	Checksum uint32
}

// A ForkError says that a checkpoint is not in a journal's history.
type ForkError struct {
	Checkpoint Checkpoint
	LastShared uint64
}

func (e *ForkError) Error() string {
	return fmt.Sprintf("event %d of journal %s is not in this history", e.Checkpoint.Seq, e.Checkpoint.Journal)
}

// CheckpointAt returns the checkpoint after the event seq.
func CheckpointAt(ctx context.Context, h journal.History, seq uint64) (Checkpoint, error) {
	return checkpointIn(ctx, h, h.Events, "event", seq, journal.Lineage.WriterOf)
}

// InputCheckpointAt returns the checkpoint after the input seq.
func InputCheckpointAt(ctx context.Context, h journal.History, seq uint64) (Checkpoint, error) {
	return checkpointIn(ctx, h, h.Inputs, "input", seq, journal.Lineage.WriterOfInput)
}

func checkpointIn(ctx context.Context, h journal.History, log *history.Log, noun string, seq uint64,
	writerOf func(journal.Lineage, uint64) string,
) (Checkpoint, error) {
	if seq == 0 {
		return Checkpoint{}, nil
	}
	crc, err := checksumThrough(ctx, log, seq)
	if errors.Is(err, history.ErrShort) {
		err = fmt.Errorf("%s %d is %w", noun, seq, journal.ErrPastEnd)
	}
	if err != nil {
		return Checkpoint{}, err
	}
	// The lineage is read last, since a fork writes it before any record.
	lineage, err := h.Lineage(ctx)
	if err != nil {
		return Checkpoint{}, err
	}
	return Checkpoint{Journal: writerOf(lineage, seq), Seq: seq, Checksum: crc}, nil
}

func checksumThrough(ctx context.Context, log *history.Log, seq uint64) (uint32, error) {
	if next, known := log.Limit.Known(); known && seq >= next || seq+1 == 0 {
		return 0, history.ErrShort
	}
	return log.ChecksumBefore(ctx, seq+1)
}

// checkIDs gives a [*ForkError] if the lineage alone shows that c is of another history.
func checkIDs(l journal.Lineage, c Checkpoint) error {
	ancestor, isAncestor := l.Ancestor(c.Journal)
	switch {
	case c.Seq == 0, c.Journal == l.Journal, isAncestor && c.Seq <= ancestor.Event:
		return nil
	case isAncestor:
		return &ForkError{Checkpoint: c, LastShared: ancestor.Event}
	}
	return &ForkError{Checkpoint: c}
}

// rolledBack is the error for a checkpoint whose id fits and whose events do not, as in a
// folder that was copied or rolled back by hand. The two histories may part anywhere under that
// id, so only what the journal had from its own ancestors is known to be shared.
func rolledBack(l journal.Lineage, c Checkpoint) error {
	fork := &ForkError{Checkpoint: c}
	for _, a := range l.Ancestors {
		if a.Journal == c.Journal || a.Event >= c.Seq {
			break
		}
		fork.LastShared = a.Event
	}
	return fork
}

// mayYetReach reports whether an event log that ended before the event seq may come to hold it
// by the events of the inputs up to lastInput. The event log is not fsynced with each input, so
// after a power cut it is short until a writer opens the journal and regenerates the rest.
func mayYetReach(ctx context.Context, h journal.History, seq, lastInput uint64) (bool, error) {
	last, err := h.LastEvent(ctx)
	switch {
	case err != nil:
		return false, err
	case last.Seq >= seq:
		return true, nil
	case h.Events.Limit.WriterIsHere(), last.Input > lastInput, last.Input == lastInput && (last.Last || last.Seq == 0):
		return false, nil
	}
	// The last inputs may have had no events, which a snapshot after them shows.
	snapshots, err := h.Snapshots.Load(ctx)
	if err != nil {
		return false, err
	}
	snapshots.Close()
	for _, s := range snapshots.Sound {
		if s.Input >= lastInput && s.Event < seq {
			return false, nil
		}
	}
	return true, nil
}
