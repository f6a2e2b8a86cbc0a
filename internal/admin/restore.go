package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"path/filepath"
	"time"

	"github.com/daybook/daybook/internal/codec"
	"github.com/daybook/daybook/internal/commit"
	"github.com/daybook/daybook/internal/copies"
	"github.com/daybook/daybook/internal/crypt"
	"github.com/daybook/daybook/internal/cursor"
	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/machine"
	"github.com/daybook/daybook/internal/pruned"
	"github.com/daybook/daybook/internal/record"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/snapshot"
	"github.com/daybook/daybook/internal/snapshot/archived"
	"github.com/daybook/daybook/internal/tiering"
	"github.com/daybook/daybook/internal/vfs"
	"github.com/daybook/daybook/internal/wal"
)

// A RestoreRequest says what to restore, and how to write the new journal.
type RestoreRequest struct {
	Machine machine.Definition
	Until   Until
	To      journal.Site

	SegmentSize int64
	NoArchive   bool
	// Without a KeyWindow, it keeps as many keys as the old one's snapshots have, or the default.
	KeyWindow int
	// Without a Codec, the new journal gets that of the old one's newest archive.
	Policy tiering.Policy

	// recipients are those of the old journal, if it is known to have any.
	recipients crypt.Recipients
}

// Restored describes a new journal that has passed the replay check.
type Restored struct {
	Journal, Parent string
	Checked         Checked
	// LastTime is the time of its last input, if it has one.
	LastTime time.Time
	// Warnings lists what was damaged in the old journal and had to be done without.
	Warnings []journal.Problem
}

// Restore replays a journal's inputs into a new folder, which must lie apart from it.
func Restore(ctx context.Context, from *journal.Folder, request RestoreRequest) (Restored, error) {
	if err := checkApart(from, request.To.Dir); err != nil {
		return Restored{}, err
	}
	return restoreFolder(ctx, from, from.History(), request)
}

// restoreFolder gives the new journal the recipients that a folder remembers. h is the folder's history.
func restoreFolder(ctx context.Context, from *journal.Folder, h journal.History, request RestoreRequest) (_ Restored, err error) {
	site := from.Site
	site.Keys = request.To.Keys
	if request.recipients, err = site.SettledRecipients(crypt.Recipients{}); err != nil {
		return Restored{}, err
	}
	if request.recipients.IsSet() && site.Keys == nil && request.Policy.Bucket.URL != "" {
		return Restored{}, crypt.NoKey("the journal in " + from.Dir)
	}
	return restore(ctx, h, request)
}

func restore(ctx context.Context, from journal.History, request RestoreRequest) (_ Restored, err error) {
	if err := request.Policy.Bucket.CheckNew(); err != nil {
		return Restored{}, err
	}
	r := &restoration{RestoreRequest: request}
	if r.from, err = machine.Load(ctx, from, request.Machine); err != nil {
		return Restored{}, err
	}
	if err := checkEmpty(request.To); err != nil {
		return Restored{}, err
	}
	if err := r.survey(ctx); err != nil {
		return Restored{}, err
	}

	site, lock, err := request.To.MakeAndLock()
	if err != nil {
		return Restored{}, err
	}
	defer lock.Close()
	if err := checkEmpty(site); err != nil {
		return Restored{}, err
	}
	marker := filepath.Join(site.Dir, journal.RestoringFile)
	if err := vfs.Publish(site.FS, vfs.Draft{Path: marker, Write: vfs.Bytes([]byte("This restore has not finished.\n"))}); err != nil {
		return Restored{}, err
	}
	if err := machine.Guard(func() error { return r.build(ctx, site) }); err != nil {
		return Restored{}, fmt.Errorf("the restore into %s did not finish, so delete that folder: %w", site.Dir, err)
	}
	if err := site.FS.Remove(marker); err != nil {
		return Restored{}, err
	}
	if err := site.FS.SyncDir(site.Dir); err != nil {
		return Restored{}, err
	}
	if err := r.to.CheckInPlace(); err != nil {
		return Restored{}, err
	}
	return r.Restored, nil
}

func checkEmpty(site journal.Site) error {
	foreign, err := wal.FirstForeignFile(site.FS, site.Dir)
	if foreign == "" && err == nil {
		var archives []string
		if archives, err = vfs.ListIfExists(site.FS, filepath.Join(site.Dir, segment.ArchiveDir)); len(archives) > 0 {
			foreign = segment.ArchiveDir
		}
	}
	if foreign != "" {
		return fmt.Errorf("%s is %w: it is not empty, and holds %q", site.Dir, journal.ErrOccupied, foreign)
	}
	return err
}

// A restoration replays one journal into another.
type restoration struct {
	RestoreRequest
	Restored
	from machine.Program

	// The survey finds these. fork is the last input to keep.
	fork      uint64
	start     pruned.File
	cursors   []cursor.Cursor
	snapshots []*snapshot.File
	logged    copies.Assessment

	to             *journal.Folder
	mover          *tiering.Mover
	inputs, events *wal.Writer
	// unarchived counts the bytes written since the last archiver run.
	unarchived int64
}

// survey reads what the restore needs to know before it writes.
func (r *restoration) survey(ctx context.Context) error {
	h := r.from.History
	markers, err := h.Markers(ctx)
	if err != nil {
		return err
	}
	markers.Close()
	if r.start, err = h.ReadStart(); err != nil {
		return err
	}
	r.cursors, r.Warnings = markers.Cursors, markers.Problems()
	own, others, err := h.PartitionSnapshots(ctx, markers.Snapshots.Sound)
	if err != nil {
		return err
	}
	r.snapshots = own
	for _, s := range others {
		r.warn(journal.SnapshotOfOtherHistory(s, "input"))
	}
	events, err := copies.Assess(ctx, h.Events)
	if err != nil {
		return err
	}
	r.logged = events.Unrepaired()
	for _, hole := range r.logged.Holes {
		r.warn(hole.Damage)
	}
	for _, misfit := range r.logged.Misfits {
		r.warn(misfit)
	}
	if r.Policy.Codec == nil {
		if r.Policy.Codec, err = newestCodec(ctx, h.Inputs); err != nil {
			return err
		}
	}
	return r.findFork(ctx)
}

func (r *restoration) warn(damage *segment.DamageError) {
	r.Warnings = append(r.Warnings, journal.ProblemOf("", damage))
}

// newestCodec returns the codec of a log's newest archive, or else the default.
func newestCodec(ctx context.Context, log *history.Log) (*codec.Codec, error) {
	newest, err := codec.Named("")
	if err == nil {
		err = log.Survey(ctx, func(s history.Info) { newest = cmp.Or(s.Codec, newest) })
	}
	if segment.IsDamage(err) {
		err = nil
	}
	return newest, err
}

func (r *restoration) build(ctx context.Context, site journal.Site) (err error) {
	lineage, err := r.findLineage(ctx)
	if err != nil {
		return err
	}
	info := r.from.Info.WithLineage(lineage)
	if err := r.create(ctx, site, info); err != nil {
		return err
	}
	r.Journal, r.Parent, r.mover = r.to.ID.String(), info.Parent, tiering.NewMover(r.to, r.Policy)
	if _, err := r.to.SetRecipients(r.recipients); err != nil {
		return err
	}
	if err := r.mover.Encrypt(ctx); err != nil {
		return err
	}
	stream, err := r.from.Stream(ctx, r.logged, r.snapshots, machine.MayDiffer, r.fork)
	if err != nil {
		return err
	}
	if r.KeyWindow > 0 {
		stream.KeepKeys(r.KeyWindow)
	}
	defer stream.Close()
	if stream.Input != r.start.Input {
		return errPrunedMeanwhile
	}
	end, err := r.writeLogs(ctx, stream)
	if err != nil {
		return err
	}
	if shared := lineage.Ancestors[len(lineage.Ancestors)-1]; shared.Input == r.fork && shared.Event != end.Event {
		return fmt.Errorf("the inputs up to seq %d give %d events, and journal %s had %d: run the replay check on it", r.fork, end.Event, shared.Journal, shared.Event)
	}
	if err := r.writeSnapshot(ctx, stream, end); err != nil {
		return err
	}
	for i := range r.cursors {
		r.cursors[i].Seq = min(r.cursors[i].Seq, end.Event)
	}
	if err := r.to.Cursors.Mirror(r.cursors); err != nil {
		return err
	}
	if err := r.archive(ctx, stream, end); err != nil {
		return err
	}
	if r.Checked, err = Check(ctx, r.to.History(), r.Machine, CheckRequest{}); err != nil {
		return err
	}
	// Only a journal that has passed gets a tail, by which it can be chosen and resumed.
	if err := cmp.Or(r.mover.Attach(), r.mover.Remember()); err != nil {
		return err
	}
	if err := r.mover.Complete(ctx); err != nil {
		return err
	}
	return r.mover.Rekey(ctx)
}

// create makes the new journal, whose history begins where the old one's does.
func (r *restoration) create(ctx context.Context, site journal.Site, info journal.Info) (err error) {
	if !r.start.Any() {
		r.to, err = journal.Create(site, info)
		return err
	}
	s, err := r.from.History.OpenStartSnapshot(ctx, r.start.Start)
	if err != nil {
		return err
	}
	defer s.Close()
	if r.to, err = journal.CreatePruned(site, info, r.start); err != nil {
		return err
	}
	r.LastTime = record.Time(r.start.Nanos)
	if _, err = r.to.Archived.Write(ctx, archived.WriterDraft, s.Header, s.Latest, s.State(), math.MaxInt64); err != nil {
		return err
	}
	return cmp.Or(r.beginLog(r.to.Inputs), r.beginLog(r.to.Events))
}

// beginLog gives a log of a pruned journal its first segment, without which it would pass for lost.
func (r *restoration) beginLog(log history.Local) error {
	floor, err := log.Segments.Floor()
	if err != nil {
		return err
	}
	w, err := log.Folder.OpenWriter((&wal.Extent{End: floor, Sealed: true}).Tail(), r.writerOptions())
	if err != nil {
		return err
	}
	return w.Close()
}

func (r *restoration) writeLogs(ctx context.Context, stream *machine.Stream) (end snapshot.Point, err error) {
	if r.inputs, err = r.openWriter(ctx, r.to.Inputs); err != nil {
		return end, err
	}
	defer func() { err = cmp.Or(err, r.inputs.Close()) }()
	if r.events, err = r.openWriter(ctx, r.to.Events); err != nil {
		return end, err
	}
	defer func() { err = cmp.Or(err, r.events.Close()) }()

	var inputs, events []byte
	stream.AfterInput = func() error {
		in := stream.Record()
		inputs, events = record.AppendCopy(inputs, in), append(events, stream.Events...)
		if stream.Input == r.fork {
			r.LastTime = record.Time(record.Nanos(in))
		} else if len(inputs)+len(events) < commit.QueueBytes {
			return nil
		}
		err := r.append(ctx, stream, inputs, events)
		inputs, events = inputs[:0], events[:0]
		return err
	}
	if err := stream.SkipTo(math.MaxUint64); err != nil {
		return end, err
	}
	return commit.EndOf(r.inputs, r.events), nil
}

func (r *restoration) openWriter(ctx context.Context, log history.Local) (*wal.Writer, error) {
	tail, err := log.Tail(ctx)
	if err != nil {
		return nil, err
	}
	return log.Folder.OpenWriter(tail, r.writerOptions())
}

func (r *restoration) writerOptions() wal.WriterOptions {
	return wal.WriterOptions{SegmentSize: r.SegmentSize, Logger: r.Policy.Logger}
}

// append archives as it goes, so that a restore needs little more room than the old journal does.
func (r *restoration) append(ctx context.Context, stream *machine.Stream, inputs, events []byte) error {
	if err := r.inputs.Append(inputs); err != nil {
		return err
	}
	if err := r.events.Append(events); err != nil {
		return err
	}
	r.unarchived += int64(len(inputs) + len(events))
	if r.unarchived < r.SegmentSize {
		return nil
	}
	r.unarchived = 0
	return r.archive(ctx, stream, commit.EndOf(r.inputs, r.events))
}

// writeSnapshot follows writeLogs, which leaves both logs durable up to end.
func (r *restoration) writeSnapshot(ctx context.Context, stream *machine.Stream, end snapshot.Point) error {
	if end.Input == 0 {
		return nil
	}
	contents, err := stream.Freeze()
	if err != nil {
		return err
	}
	_, err = r.to.Snapshots.Write(ctx, machine.SnapshotHeader(r.Machine.Version, end, stream.Stamp), contents)
	return err
}

// archive takes at for a safe point, since the one kept snapshot will be at or after it. The stream stands there.
func (r *restoration) archive(ctx context.Context, stream *machine.Stream, at snapshot.Point) error {
	if r.NoArchive {
		return nil
	}
	report, err := r.mover.ArchiveUpTo(ctx, tiering.FindSafePoints(at, r.cursors))
	if err == nil {
		// The new journal's files have an id of their own, so the old one's archived snapshots are of no use to it.
		_, err = r.mover.Offer(ctx, archived.Candidate{Input: at.Input, Event: at.Event, Take: func(archived.List) (snapshot.Header, int64, io.WriterTo, error) {
			state, err := machine.Freeze(stream.Machine)
			return machine.SnapshotHeader(r.Machine.Version, at, stream.Stamp), stream.Latest, state, err
		}})
	}
	if err == nil {
		_, err = r.mover.Upload(ctx)
	}
	return errors.Join(append(report.Damage, err)...)
}
