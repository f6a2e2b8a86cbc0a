package daybook

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/daybook/daybook/internal/admin"
	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/record"
	"github.com/daybook/daybook/internal/snapshot/archived"
)

// An ArchivedSnapshot is a compressed snapshot that is kept for good. See [Options.SnapshotShare].
type ArchivedSnapshot struct {
	InputSeq uint64 `json:"input_seq"`
	EventSeq uint64 `json:"event_seq"`
	// InputTime is the latest time of the inputs up to it.
	InputTime time.Time `json:"input_time"`
	// Where is "archive" or "remote", and File is as in [Segment].
	Where       string `json:"where"`
	File        string `json:"file"`
	StoredBytes int64  `json:"stored_bytes"`
}

// ArchivedSnapshots lists them, oldest first. It does not verify them.
func (r *Reader) ArchivedSnapshots(ctx context.Context) ([]ArchivedSnapshot, error) {
	f := r.folder()
	list, _, err := f.Archived.Survey(ctx)
	return listed(convert(list, func(e archived.Entry) ArchivedSnapshot {
		s := ArchivedSnapshot{InputSeq: e.Input, EventSeq: e.Event, InputTime: record.Time(e.Latest), Where: string(history.Archived), File: e.File(), StoredBytes: e.Size}
		if !e.Local {
			s.Where, s.File = string(history.Remote), e.Key(f.ID)
		}
		return s
	})), cmp.Or(err, f.CheckUnchanged())
}

// An ArchivedSnapshotStatus is the part of a [Status] about the archived snapshots.
type ArchivedSnapshotStatus struct {
	// A snapshot counts in the nearest place that has it.
	Archived SnapshotTotals `json:"archive"`
	Remote   SnapshotTotals `json:"remote"`
	// LastInput is the input of the newest, or 0.
	LastInput uint64 `json:"last_input"`
	// LongestGap is the most inputs between two snapshots, archived or kept, or before the first. It
	// bounds the replay that [Reader.StateAt] needs for a moment before the newest snapshot.
	LongestGap uint64 `json:"longest_gap"`
}

// SnapshotTotals sums up the archived snapshots in one place.
type SnapshotTotals struct {
	Snapshots   int   `json:"snapshots"`
	StoredBytes int64 `json:"stored_bytes"`
}

func sumUpArchived(found admin.Inspection) ArchivedSnapshotStatus {
	s, inputs := ArchivedSnapshotStatus{LastInput: found.Archived.Last().Input}, []uint64{found.Start.Input}
	for _, e := range found.Archived {
		totals := &s.Remote
		if e.Local {
			totals = &s.Archived
		}
		totals.Snapshots, totals.StoredBytes, inputs = totals.Snapshots+1, totals.StoredBytes+e.Size, append(inputs, e.Input)
	}
	for _, kept := range found.Markers.Snapshots.Sound {
		inputs = append(inputs, kept.Input)
	}
	slices.Sort(inputs)
	for i, input := range inputs[1:] {
		s.LongestGap = max(s.LongestGap, input-inputs[i])
	}
	return s
}

// FillOptions are the settings of [Reader.FillSnapshots].
type FillOptions struct {
	// SnapshotShare is as in [Options], but cannot be negative.
	SnapshotShare int
}

// A FillReport says what [Reader.FillSnapshots] did.
type FillReport struct {
	// Inputs counts those that were replayed.
	Inputs uint64 `json:"inputs"`
	// Snapshots and StoredBytes sum up the snapshots that were added.
	Snapshots   int   `json:"snapshots"`
	StoredBytes int64 `json:"stored_bytes"`
}

// FillSnapshots gives archived snapshots to history that has none or too few, such as what release 1 wrote.
// It replays the archived segments once, from input 1, and fails as [Reader.Check] does if an event differs.
//
// It works beside a writer, whose next upload takes the new snapshots to the bucket. If it is interrupted,
// those that it has written stay. A second fill beside it gives [ErrLocked], and a [BucketReader] [ErrInvalid].
func (r *Reader) FillSnapshots(ctx context.Context, def Definition, opts FillOptions) (FillReport, error) {
	share := cmp.Or(opts.SnapshotShare, archived.DefaultShare)
	if share < 0 || share > 100 {
		return FillReport{}, journal.OptionError(fmt.Sprintf("archived snapshots cannot add %d%% to the archives: the share is from 1 to 100", share))
	}
	if err := cmp.Or(def.check(), r.folder().CheckUnchanged()); err != nil {
		return FillReport{}, err
	}
	filled, err := admin.FillSnapshots(ctx, r.folder(), def.internal(), share)
	return FillReport(filled), err
}
