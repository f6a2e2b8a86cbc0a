package daybook

import (
	"cmp"
	"context"
	"log/slog"

	"github.com/daybook/daybook/internal/admin"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/vfs"
)

// VerifyOptions are the settings of [Reader.Verify]. The zero value checks
// everything.
type VerifyOptions struct {
	// Local sends no request to the bucket, and takes the catalog's word for what is there.
	Local bool
	// Against lists digests that history must begin with. Its records are hashed once for all of them, and no stored
	// hash is trusted. With Local, that gives [ErrBucket] if some are only in the bucket.
	Against []Digest
}

// A VerifyReport says what [Reader.Verify] found.
type VerifyReport struct {
	// OK says that there are no Problems, and that every digest matches.
	OK       bool      `json:"ok"`
	Problems []Problem `json:"problems"`
	// Against is the verdict on [VerifyOptions.Against].
	Against *Audit `json:"against,omitempty"`
	// The rest count the files and objects that were checked.
	Segments          int `json:"segments"`
	Snapshots         int `json:"snapshots"`
	ArchivedSnapshots int `json:"archived_snapshots,omitempty"`
	Cursors           int `json:"cursors"`
}

// Verify checks every checksum in every copy of every file, and that nothing is
// missing. It needs no machine. What a crash leaves is no problem: a torn tail, or an
// event log that lags after the newest snapshot.
//
// Damage is in the report. An error means that verifying could not be done.
func (r *Reader) Verify(ctx context.Context, opts VerifyOptions) (VerifyReport, error) {
	h, err := r.history(ctx)
	if err != nil {
		return VerifyReport{}, err
	}
	if opts.Local {
		h = h.Offline()
	}
	audit, err := admin.Audit(ctx, h, internalDigests(opts.Against))
	if err != nil {
		return VerifyReport{}, err
	}
	v, err := admin.Verify(ctx, h)
	if err == nil {
		err = v.AddRecipients(r.folder())
	}
	if err != nil {
		return VerifyReport{}, err
	}
	return VerifyReport{
		OK: len(v.Problems)+len(audit.Mismatches) == 0, Problems: listed(problems(v.Problems)), Against: auditOf(audit),
		Segments: v.Segments, Snapshots: v.Snapshots, ArchivedSnapshots: v.ArchivedSnapshots, Cursors: v.Cursors,
	}, nil
}

func (r *Reader) history(ctx context.Context) (journal.History, error) {
	r.trySync(ctx)
	return r.folder().History(), r.folder().CheckUnchanged()
}

// ArchiveOptions are the settings of [Archive].
type ArchiveOptions struct {
	// Codec names how segments are archived: "gzip", the default, which gunzip reads, or
	// "packed", which is much smaller for JSON, Protobuf and fixed-width records.
	Codec string
	// Rewrite also converts existing archives to Codec, and gives an index to those
	// that plain gzip made. Codec must then be set, since the default could undo an
	// earlier choice.
	Rewrite bool
	// KeepSnapshots, if set, first drops all but the newest so many snapshots, which
	// moves the safe points.
	KeepSnapshots int
	// SnapshotShare is as in [Options].
	SnapshotShare int
	// Remote is as in [Options]. Rewrite leaves the bucket's objects alone.
	Remote Remote
	// Logger gets warnings: [slog.Default] unless set.
	Logger *slog.Logger

	disk
}

// Archive is [Journal.Archive] for a journal that is not open. It needs no machine,
// and takes no snapshot.
func Archive(ctx context.Context, dir string, opts ArchiveOptions) (ArchiveReport, error) {
	if opts.Rewrite && opts.Codec == "" {
		return ArchiveReport{}, journal.OptionError("a rewrite converts every archive, so it needs the Codec to convert them to")
	}
	s, err := Options{Codec: opts.Codec, KeepSnapshots: opts.KeepSnapshots, SnapshotShare: opts.SnapshotShare, Remote: opts.Remote, Logger: opts.Logger, disk: opts.disk}.resolve()
	if err != nil {
		return ArchiveReport{}, err
	}
	policy := s.policy()
	policy.Rewrite = opts.Rewrite
	moved, err := admin.Archive(ctx, s.site(dir), policy, opts.KeepSnapshots)
	return ArchiveReport(moved), err
}

// RepairOptions are the settings of [Repair].
type RepairOptions struct {
	// Apply carries the plan out. Without it nothing is changed.
	Apply bool
	// Backup names a folder that [Reader.Backup] wrote, as one more source of copies. If
	// either of the two has forked since, only the history that they share is used.
	Backup string
	// RebuildSnapshots takes every snapshot again, kept or archived, by replaying all history,
	// and sets the old files aside. It is for a fix that changes the machine's state and none of its
	// events. If any event differs, nothing is taken again.
	RebuildSnapshots bool
	// Remote needs Connect if the journal has a bucket, and a Location only if the
	// journal has lost its record of it, or the objects have moved.
	Remote Remote

	disk //nolint:unused // vfs.Of reads it
}

// A RepairReport is the plan of a repair, and what no repair can do.
type RepairReport struct {
	// OK says that the journal is intact now.
	OK bool `json:"ok"`
	// Applied says that the steps were carried out.
	Applied bool         `json:"applied"`
	Steps   []RepairStep `json:"steps"`
	// Lost lists the inputs that cannot be put back, oldest first. Once the steps are carried
	// out, [Reader.Restore] saves the history before the first of them.
	Lost []LostInputs `json:"lost"`
	// Missing lists the inputs that only the backup or the bucket has. A repair never
	// adds them, since the folder may have been rolled back on purpose.
	Missing []MissingInputs `json:"missing,omitempty"`
	// Problems lists the other damage that the steps leave.
	Problems []Problem `json:"problems"`
}

// A RepairStep cures one problem.
type RepairStep struct {
	Problem
	Action string `json:"action"`
}

// LostInputs is a run of inputs that cannot be read.
type LostInputs struct {
	Problem
	First uint64 `json:"first"`
	// Last is nil if it is not known how far the inputs went.
	Last *uint64 `json:"last"`
}

// MissingInputs is a run of inputs that a backup or the bucket has and the journal's folder
// has not, as after the folder was rolled back. [Reader.Restore] or [RestoreFromBucket]
// makes a journal that has them.
type MissingInputs struct {
	First uint64 `json:"first"`
	Last  uint64 `json:"last"`
	// Journal is the id of the journal that has them, which chooses it among others in a bucket.
	Journal string `json:"journal"`
	// One of Backup and Bucket says where they are.
	Backup string   `json:"backup,omitempty"`
	Bucket Location `json:"bucket,omitzero"`
	// Forked says that the folder has other inputs from First on than the backup has.
	Forked bool `json:"forked,omitempty"`
}

// Repair finds what is damaged in a journal and how to cure it. It restores a segment from
// its other copies, regenerates events and snapshots from the inputs, and resets a
// damaged cursor. It takes a lost lineage from the backup, or else gives the journal a new
// id. It rebuilds a lost catalog from the bucket, and changes nothing there.
// Every file that it replaces is kept, under a name that ends in
// .aside and a number. If it is interrupted, it can be run again.
//
// It never drops an input: see [RepairReport.Lost]. It never hides a divergence either.
// It replays all of history first, and if that does not give the events and snapshots
// that are left, it regenerates nothing and returns a [*DivergenceError]. With
// [RepairOptions.RebuildSnapshots], only the events have to agree.
//
// With the zero Definition it does all that needs no machine.
func Repair(ctx context.Context, dir string, def Definition, opts RepairOptions) (RepairReport, error) {
	request := admin.RepairRequest{Apply: opts.Apply, Backup: opts.Backup, RebuildSnapshots: opts.RebuildSnapshots, Location: opts.Remote.bucket().Location}
	err := opts.Remote.check()
	if def.New != nil {
		request.Machine, err = new(def.internal()), cmp.Or(err, def.check())
	}
	var plan admin.RepairPlan
	if err == nil {
		plan, err = admin.Repair(ctx, journal.Site{FS: vfs.Of(opts), Dir: dir, Connect: opts.Remote.Connect.internal(), Keys: opts.Remote.Keyring}, request)
	}
	return RepairReport{
		OK: plan.OK, Applied: plan.Applied, Problems: listed(problems(plan.Problems)),
		Steps: listed(convert(plan.Steps, func(s admin.Step) RepairStep { return RepairStep{Problem(s.Problem), s.Action} })),
		Lost:  listed(convert(plan.Lost, func(l admin.Lost) LostInputs { return LostInputs{Problem(l.Problem), l.First, l.Last} })),
		Missing: convert(plan.Missing, func(m admin.Missing) MissingInputs {
			return MissingInputs{m.First, m.Last, m.Journal, m.Backup, Location(m.Bucket), m.Forked}
		}),
	}, err
}
