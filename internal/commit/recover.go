package commit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"

	"github.com/daybook/daybook/internal/cursor"
	"github.com/daybook/daybook/internal/idempotency"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/machine"
	"github.com/daybook/daybook/internal/pruned"
	"github.com/daybook/daybook/internal/record"
	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/snapshot"
	"github.com/daybook/daybook/internal/snapshot/archived"
	"github.com/daybook/daybook/internal/wal"
)

// shortHistory is how many inputs recovery is willing to replay only to check them. With
// default settings, a restart after a crash may replay as many anyway.
const shortHistory = 1_000_000

// Recovered is a journal that is ready for a [Sequencer].
type Recovered struct {
	Disk  *Disk
	State State
	// From is the snapshot that was restored, or nil. Its file is closed.
	From *snapshot.File
	// Replayed counts the inputs after it, and ReplayedBytes their records and their events'.
	Replayed      uint64
	ReplayedBytes int64
	// Regenerated counts the events that the event log had lost.
	Regenerated uint64
}

// RecoverOptions are the settings of [Recover].
type RecoverOptions struct {
	SegmentSize int64
	// KeyWindow is how many idempotency keys to keep, or 0 for [machine.WindowSize].
	KeyWindow int
	// Replicated says that the folder is a node's, whose segments must be those of the other nodes.
	Replicated bool
	// Encrypted says that release 1 must refuse the folder, since it would upload in the clear.
	Encrypted bool
	Logger    *slog.Logger
}

// Recover takes a locked journal from whatever a crash has left to two writers and a machine
// that agree. It changes no input before every check has passed. A backup takes a new id here,
// since the journal that it is a copy of may have given its next seqs to other inputs.
func Recover(ctx context.Context, f *journal.Folder, def machine.Definition, opts RecoverOptions) (_ Recovered, err error) {
	r := &recovery{folder: f, logger: opts.Logger, segmentSize: opts.SegmentSize, keyWindow: opts.KeyWindow, replicated: opts.Replicated, encrypted: opts.Encrypted}
	if r.program, err = machine.Load(ctx, f.History(), def); err != nil {
		return Recovered{}, err
	}
	if err := r.run(ctx); err != nil {
		if r.events != nil {
			r.events.Abandon()
		}
		return Recovered{}, err
	}
	return r.Recovered, nil
}

type recovery struct {
	Recovered
	folder      *journal.Folder
	program     machine.Program
	segmentSize int64
	keyWindow   int
	replicated  bool
	encrypted   bool
	logger      *slog.Logger

	start                pruned.Start
	forks                journal.Forks
	mustFork             bool
	inputTail, eventTail *wal.Tail
	events               *wal.Writer
	// lost holds regenerated events that are yet to be written.
	lost []byte
}

func (r *recovery) run(ctx context.Context) error {
	f := r.folder
	if err := r.findTails(ctx); err != nil {
		return err
	}
	if err := r.readLineage(ctx); err != nil {
		return err
	}
	markers, err := f.RecentMarkers(ctx)
	if err != nil {
		return err
	}
	defer markers.Close()
	if err := r.checkMarkers(markers); err != nil {
		return err
	}
	plan := r.restore(markers.Snapshots.Sound)
	if err := r.checkFromStart(ctx, plan.From); err != nil {
		return err
	}
	if err := r.replay(ctx, plan, markers.Cursors); err != nil {
		return err
	}

	if err := f.Snapshots.RemoveTemps(); err != nil {
		return err
	}
	_ = f.Archived.RemoveDraft(archived.WriterDraft) // a start does not depend on the archive's disk
	if err := f.Cursors.RemoveTemps(); err != nil {
		return err
	}
	if err := r.writeLost(); err != nil {
		return err
	}
	if err := r.forkIfDue(); err != nil {
		return err
	}
	if err := f.SetRole(journal.RolePrimary); err != nil {
		return err
	}
	inputs, err := r.openInputs()
	if err != nil {
		return err
	}
	r.Disk = NewDisk(inputs, r.events)
	r.State.At = r.Disk.Written()
	return nil
}

func (r *recovery) readLineage(ctx context.Context) (err error) {
	h := r.folder.History()
	if r.forks, err = h.Forks(ctx); segment.IsDamage(err) {
		return fmt.Errorf("%w; repair can take the file from a backup, or else give the journal a new id", err)
	} else if err != nil {
		return err
	}
	if r.mustFork, err = r.folder.MustFork(); err != nil || r.mustFork {
		return err
	}
	if fork, last := r.forks.Newest(), r.inputTail.Next-1; fork.Input > last {
		return h.LostInputs(fmt.Sprintf("%s has a fork after input %d", journal.LineageFile, fork.Input), last)
	}
	return nil
}

// forkIfDue follows writeLost, which leaves the inputs durable and the event log complete.
func (r *recovery) forkIfDue() (err error) {
	if !r.mustFork {
		return nil
	}
	nextEvent, _ := r.events.Position()
	fork, parent := journal.NewFork(r.inputTail.Next-1, nextEvent-1), r.program.Info.After(r.forks).Journal
	if r.forks, err = r.folder.Fork(r.forks, fork); err != nil {
		return fmt.Errorf("give the copy in %s an id of its own: %w", r.folder.Dir, err)
	}
	r.logger.Info("this copy of a journal goes on under a new id", "journal", fork.Journal.String(), "parent", parent, "fork", fork.Input)
	return nil
}

// openInputs ends the input log of a forked journal with a segment that says so. Release 1
// refuses such a segment, and it shows if the lineage is ever lost.
func (r *recovery) openInputs() (*wal.Writer, error) {
	inputs, err := r.folder.Inputs.Folder.OpenWriter(r.inputTail, wal.WriterOptions{SegmentSize: r.segmentSize, Replicated: r.replicated, SyncsOften: true, Logger: r.logger})
	if err != nil {
		return nil, err
	}
	branch := r.forks.Newest().Branch
	if branch == 0 && (r.encrypted || r.start.Any()) {
		branch = segment.Trunk
	}
	if err := inputs.SetBranch(branch); err != nil {
		inputs.Abandon()
		return nil, err
	}
	return inputs, nil
}

func (r *recovery) findTails(ctx context.Context) (err error) {
	if r.start, err = r.folder.Start(); err != nil {
		return err
	}
	if r.inputTail, err = r.folder.Inputs.Tail(ctx); err != nil {
		return err
	}
	if r.inputTail.Lost != nil {
		return r.inputTail.Lost
	}
	// Events that are lost after the newest snapshot are regenerated. Tail refuses a log
	// that ends before it.
	r.eventTail, err = r.folder.Events.Tail(ctx)
	if segment.IsDamage(err) {
		return fmt.Errorf("%w; repair can regenerate the event log from the inputs", err)
	}
	return err
}

// checkMarkers lets damaged snapshots and cursors pass with a warning, since they hold no history.
func (r *recovery) checkMarkers(markers journal.Markers) error {
	for _, bad := range markers.Snapshots.Bad {
		if !segment.IsDamage(bad.Err) {
			return bad.Err // a disk that fails reads may be hiding more than this file
		}
		r.logger.Warn("skipped a bad snapshot", "file", snapshot.Name(bad.Input), "error", bad.Err)
	}
	for _, c := range markers.Cursors {
		if c.Damage != nil {
			r.logger.Warn("a damaged cursor keeps the whole event log live until it is set again", "error", c.Damage)
		}
	}
	return nil
}

// restore plans the replay from the best snapshot that the machine accepts, or else from input 1.
func (r *recovery) restore(intact []*snapshot.File) machine.Plan {
	p, window := r.program, cmp.Or(r.keyWindow, machine.WindowSize(intact))
	plan := machine.Plan{LastLogged: r.eventTail.Next - 1, Ahead: intact, Rule: machine.MustNotContradict, Keys: idempotency.NewWindow(window)}
	// The newest is the quickest. After a change of version, the oldest puts the new code
	// through the most history.
	choices := slices.Clone(intact)
	if n := len(intact); n > 0 && intact[n-1].Version == p.Version {
		slices.Reverse(choices)
	}
	for _, s := range choices {
		m, errMachine := p.Restore(p.Info.Setup, s)
		keys, errKeys := machine.LoadKeys(s, window)
		err := cmp.Or(errMachine, errKeys)
		if err == nil {
			plan.From, plan.Machine, plan.Keys, plan.Ahead = s, m, keys, intact[slices.Index(intact, s)+1:]
			break
		}
		r.logger.Warn("skipped a snapshot that the machine cannot restore", "file", s.Name, "error", err)
	}
	return plan
}

// checkFromStart compares a snapshot that another version wrote with this version's replay
// from input 1, if that is quick. Otherwise a bug whose traces are all older than that
// snapshot would stay in the state, and only the replay check would tell.
func (r *recovery) checkFromStart(ctx context.Context, from *snapshot.File) error {
	if from == nil || from.Version == r.program.Version {
		return nil
	}
	unchecked := func() error {
		r.logger.Warn("the state comes from another version's snapshot, and the history before it was not replayed: run the replay check",
			"file", from.Name, "version", from.Version)
		return nil
	}
	if from.Input-r.start.Input > shortHistory || from.Input == r.start.Input {
		return unchecked()
	}
	p := r.program
	p.History = p.History.Offline()
	replay, err := p.Replay(ctx, machine.Plan{LastLogged: from.Event, Ahead: []*snapshot.File{from}, Rule: machine.MustNotContradict})
	if err != nil && r.start.Any() {
		return unchecked() // nor does it depend on the snapshot at which a pruned history begins
	} else if err != nil {
		return err
	}
	defer replay.Close()
	err = replay.RunTo(from.Input, func() error { return nil })
	if segment.IsDamage(err) || errors.Is(err, remote.ErrBucket) {
		return unchecked() // a start does not depend on history that old
	}
	return err
}

func (r *recovery) replay(ctx context.Context, plan machine.Plan, cursors []cursor.Cursor) error {
	replay, err := r.program.Replay(ctx, plan)
	if err != nil {
		return err
	}
	defer replay.Close()
	err = replay.RunTo(r.inputTail.Next-1, func() error {
		r.Replayed++
		r.ReplayedBytes += int64(len(replay.Record()) + len(replay.Events))
		r.lost = append(r.lost, replay.Unlogged...)
		due := len(r.lost) >= QueueBytes
		if r.replicated { // see Disk.CommitPieces
			due = len(r.lost) > 0 && replay.EndsBatch
		}
		if !due {
			return nil
		}
		return r.writeLost()
	})
	if err != nil {
		return err
	}
	r.From, r.Regenerated = plan.From, replay.Event-plan.LastLogged
	r.State = State{Machine: replay.Machine, Keys: plan.Keys, Stamp: replay.Stamp, Last: math.MinInt64}
	if _, timed := replay.Machine.(machine.Timers); timed && replay.Input > 0 {
		r.State.Last = r.timeOf(ctx, replay.Input)
	}
	return replay.Finish(cursors)
}

// timeOf returns the time of an input, or the earliest time if it cannot be read. A start does not
// depend on an input that a snapshot covers.
func (r *recovery) timeOf(ctx context.Context, input uint64) int64 {
	if input == r.start.Input {
		return r.start.Nanos
	}
	it := r.folder.Inputs.Offline().Read(ctx, input)
	defer it.Close()
	if !it.Next() {
		return math.MinInt64
	}
	return record.Nanos(it.Record())
}

// writeLost appends the regenerated events to the event log.
func (r *recovery) writeLost() (err error) {
	if r.events == nil {
		// No event may be seen before its input is durable.
		if err := r.folder.Inputs.Folder.Secure(r.inputTail); err != nil {
			return err
		}
		if r.eventTail.Lost != nil {
			r.logger.Warn("regenerating the end of the event log", "error", r.eventTail.Lost)
		}
		r.events, err = r.folder.Events.Folder.OpenWriter(r.eventTail, wal.WriterOptions{SegmentSize: r.segmentSize, Replicated: r.replicated, Logger: r.logger})
		if err != nil {
			return err
		}
	}
	err = r.events.Append(r.lost)
	r.lost = r.lost[:0]
	return err
}
