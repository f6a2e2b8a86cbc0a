package daybook

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/daybook/daybook/internal/admin"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/pruned"
	"github.com/daybook/daybook/internal/record"
)

// ErrPruned means that what was asked for lies before the start of history. It comes as a [*PrunedError].
var ErrPruned = pruned.Err

// A PrunedError says that a record, a time or a state has been deleted by [Prune], and where history begins. It
// matches [ErrPruned]. Its methods are on the pointer, and its fields are:
//
//	Asked                  string // such as "event 7"
//	FirstInput, FirstEvent uint64 // the first of each that can be read
type PrunedError = pruned.Error

// A Start is where a journal's history begins.
type Start struct {
	// FirstInput and FirstEvent are 1, unless history has been pruned.
	FirstInput uint64 `json:"first_input"`
	FirstEvent uint64 `json:"first_event"`
	// PrunedUntil is the latest time of the pruned inputs, and PrunedAt when the last prune was made.
	PrunedUntil time.Time `json:"pruned_until,omitzero"`
	PrunedAt    time.Time `json:"pruned_at,omitzero"`
}

func startOf(s pruned.Start) Start {
	start := Start{FirstInput: s.Input + 1, FirstEvent: s.Event + 1}
	if s.Any() {
		start.PrunedUntil, start.PrunedAt = record.Time(s.Latest), record.Time(s.At)
	}
	return start
}

// Start says where history begins. A program that wants all the history that is left reads from there.
func (r *Reader) Start(ctx context.Context) (Start, error) {
	s, err := r.folder().Start()
	return startOf(s), cmp.Or(err, ctx.Err())
}

// PruneOptions are the settings of [Prune].
type PruneOptions struct {
	// Only inputs before the seq BeforeSeq may go, or else those before BeforeTime. One of the two must be set.
	// A seq after the last input gives [ErrPastEnd], and a time in the future [ErrInvalid].
	BeforeSeq  uint64
	BeforeTime time.Time
	// Apply carries the plan out. Without it nothing is changed.
	Apply bool

	// Remote needs Connect if the journal has a bucket. [Journal.Prune] ignores it, and Logger.
	Remote Remote
	// Logger gets warnings: [slog.Default] unless set.
	Logger *slog.Logger

	disk
}

// A PruneReport is the plan of a prune.
type PruneReport struct {
	// Applied says that it has been carried out.
	Applied bool `json:"applied"`
	// FirstInput and FirstEvent are where history begins afterwards, and PrunedUntil is as in [Start].
	FirstInput  uint64    `json:"first_input"`
	FirstEvent  uint64    `json:"first_event"`
	PrunedUntil time.Time `json:"pruned_until,omitzero"`
	// Inputs, Segments and the archived Snapshots count what goes. All are 0 if nothing can.
	Inputs    uint64 `json:"inputs"`
	Segments  int    `json:"segments"`
	Snapshots int    `json:"archived_snapshots"`
	// DiskBytes and BucketBytes are the room that this frees.
	DiskBytes   int64 `json:"disk_bytes"`
	BucketBytes int64 `json:"bucket_bytes"`
	// HeldBy is what keeps the prune from going further, if anything does: "snapshot" for the oldest kept one,
	// "cursor:" and a name, "node:" and that of a member with an older kept snapshot, or "descendant:" and the
	// key of an object that shows another journal to be using the bucket's history.
	HeldBy string `json:"held_by,omitempty"`
}

// Prune deletes the oldest history for good, on the disk and in the bucket. History then begins after the newest
// archived snapshot that covers only inputs before the given point. Whole segments are deleted, so some pruned
// records stay in a file until a later prune, but no reader gets them.
//
// It first runs the replay check up to that snapshot, and deletes nothing if that fails. It never passes a cursor or
// a kept snapshot, nor history that another journal in the bucket is known to use. It leaves backups alone. If it is
// interrupted, it has either changed nothing or is finished by the next writer, and it can be run again.
//
// A plan may be made beside a writer. To apply one, the journal must be closed: see [Journal.Prune].
func Prune(ctx context.Context, dir string, def Definition, opts PruneOptions) (PruneReport, error) {
	s, errOptions := Options{Remote: opts.Remote, Logger: opts.Logger, disk: opts.disk}.resolve()
	request, err := opts.request(def)
	if err = cmp.Or(errOptions, err); err != nil {
		return PruneReport{}, err
	}
	if opts.Apply {
		return pruneReport(admin.PruneClosed(ctx, s.site(dir), s.policy(), request))
	}
	f, err := journal.FindForReader(s.site(dir))
	if err != nil {
		return PruneReport{}, err
	}
	return pruneReport(admin.Prune(ctx, f, request))
}

// Prune is [Prune] for a running journal, which takes inputs meanwhile. It gives [ErrLocked] beside another prune.
//
// In a cluster any node can be asked. Every member must be up, and the call returns once all have the new start.
func (j *Journal) Prune(ctx context.Context, opts PruneOptions) (PruneReport, error) {
	request, err := opts.request(j.def)
	if err = cmp.Or(err, j.Err(), j.reader.sync(ctx)); err != nil {
		return PruneReport{}, err
	}
	if opts.Apply {
		release, ok := j.background.ReservePrune()
		if !ok {
			return PruneReport{}, fmt.Errorf("the journal is %w: another prune is under way", ErrLocked)
		}
		defer release()
		request.Apply = j.applyPrune
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if j.node != nil {
		if request.Peers, err = j.node.Peers(ctx); err != nil {
			return PruneReport{}, err
		}
	}
	return pruneReport(admin.Prune(ctx, j.reader.folder(), request))
}

func (j *Journal) applyPrune(ctx context.Context, start pruned.File) error {
	if err := j.background.Prune(ctx, start); err != nil {
		return err
	}
	if start.Any() {
		j.opts.Logger.Info("pruned the oldest history", "first_input", start.Input+1, "first_event", start.Event+1)
	}
	if j.node == nil {
		return nil
	}
	return j.node.AwaitPruned(ctx)
}

func (o PruneOptions) request(def Definition) (admin.PruneRequest, error) {
	if (o.BeforeSeq == 0) == o.BeforeTime.IsZero() {
		return admin.PruneRequest{}, journal.OptionError("a prune needs either a seq from 1 on or a time, before which history may go")
	}
	return admin.PruneRequest{Machine: def.internal(), Before: o.BeforeSeq, Time: o.BeforeTime}, def.check()
}

func pruneReport(p admin.PrunePlan, err error) (PruneReport, error) {
	return PruneReport{
		Applied: p.Applied, FirstInput: p.FirstInput, FirstEvent: p.FirstEvent, PrunedUntil: p.Latest, Inputs: p.Inputs,
		Segments: p.Segments, Snapshots: p.Snapshots, DiskBytes: p.DiskBytes, BucketBytes: p.BucketBytes, HeldBy: p.HeldBy,
	}, err
}
