// Package admin does an operator's work on a whole journal: status, verify, the replay
// check, archive, backup, repair and restore.
//
// Package daybook documents what each promises, and gives their results their public form.
package admin

import (
	"context"
	"errors"
	"iter"
	"slices"
	"sync/atomic"

	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/pruned"
	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/replica"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/snapshot/archived"
	"github.com/daybook/daybook/internal/tiering"
)

// An Inspector describes one journal, again and again. It remembers what it has found, so
// that asking again is cheap. It sends no request to the bucket of a folder that has catalogs of its own.
type Inspector struct {
	folder         *journal.Folder
	inputs, events history.Surveyor
	info           atomic.Pointer[journal.Info]
}

// NewInspector does no I/O.
func NewInspector(f *journal.Folder) *Inspector { return &Inspector{folder: f} }

// Folder returns the journal that is described.
func (in *Inspector) Folder() *journal.Folder { return in.folder }

// An Inspection is what an [Inspector] has found.
type Inspection struct {
	// Info has only the id if input 0 cannot be read, and no lineage if that cannot.
	Info journal.Info
	// Start is where history begins.
	Start pruned.Start
	// Markers are closed.
	Markers        journal.Markers
	Inputs, Events LogSummary
	// Archived has every size. BadArchived is the damage to those snapshots that shows without reading them through.
	Archived    archived.List
	BadArchived []journal.Problem
	// Bucket is zero if the journal has saved none.
	Bucket    remote.SavedLocation
	Shipped   replica.Shipped
	FreeBytes int64
	Panics    []journal.SavedPanic
	// Node is the folder's name in its cluster, if it has one.
	Node string
	// Problems is the damage to the logs that shows without reading them through.
	Problems []journal.Problem
}

// A LogSummary sums up the segments of one log.
type LogSummary struct {
	LastSeq   uint64
	SafePoint tiering.SafePoint
	// Archivable counts the live segments that the next archiver run would take.
	Archivable int
	// In sums up the segments by the nearest place that has them.
	In map[history.Place]Totals
	// UploadedSeq is how far the bucket has the log without a gap, and Pending sums up the
	// archives that wait to be uploaded.
	UploadedSeq uint64
	Pending     Totals
	// Segments is set only if it was asked for.
	Segments []Segment
}

// Totals sums up some segments.
type Totals struct {
	Segments           int
	Bytes, StoredBytes int64
}

// Plus returns the sum of two totals.
func (t Totals) Plus(u Totals) Totals {
	return Totals{t.Segments + u.Segments, t.Bytes + u.Bytes, t.StoredBytes + u.StoredBytes}
}

// A Segment describes one segment by its nearest copy. Package daybook documents its fields.
type Segment struct {
	FirstSeq, LastSeq  uint64
	Where, File        string
	Bytes, StoredBytes int64
}

func describe(log *history.Log, info history.Info) Segment {
	return Segment{
		FirstSeq: info.First, LastSeq: max(info.Next, 1) - 1, Where: string(info.Place()), File: log.File(info.Copy),
		Bytes: info.Bytes, StoredBytes: info.Stored,
	}
}

// Inspect describes the journal, and with listSegments each of its segments.
func (in *Inspector) Inspect(ctx context.Context, listSegments bool) (found Inspection, err error) {
	f := in.folder
	if err := f.CheckUnchanged(); err != nil {
		return Inspection{}, err
	}
	if found.Start, err = f.Start(); err != nil {
		return Inspection{}, err
	}
	if found.Markers, err = f.RecentMarkers(ctx); err != nil {
		return Inspection{}, err
	}
	found.Markers.Close()
	archiveFault, err := in.survey(ctx, &found, listSegments)
	if err != nil {
		return Inspection{}, err
	}
	if archiveFault == nil {
		var bad []error
		if found.Archived, bad, err = f.Archived.Survey(ctx); err != nil && !errors.Is(err, remote.ErrBucket) {
			return Inspection{}, err
		}
		for _, err := range bad {
			found.BadArchived = append(found.BadArchived, journal.ProblemOf("", err))
		}
		if _, there := found.Archived.At(found.Start); found.Start.Any() && !there && err == nil {
			if _, err := f.History().StartSnapshot(ctx, found.Start); segment.IsDamage(err) {
				found.Problems = journal.AppendNew(found.Problems, journal.ProblemOf("", err))
			}
		}
	}
	saved, err := f.Link.ReadLocation()
	if err != nil && !segment.IsDamage(err) { // the survey has listed damage
		return Inspection{}, err
	}
	found.Bucket, found.Shipped = saved, replica.ReadShipped(f, saved.Location)

	switch found.Info, err = in.readInfo(ctx); {
	case segment.IsDamage(err):
		found.Problems = journal.AppendNew(found.Problems, journal.ProblemOf("", err))
	case err != nil && archiveFault == nil:
		return Inspection{}, err
	}
	if err := found.addLineage(ctx, f.History(), archiveFault != nil); err != nil {
		return Inspection{}, err
	}
	if found.Panics, err = f.Panics(); err != nil {
		return Inspection{}, err
	}
	membership, err := f.Membership()
	if segment.IsDamage(err) {
		found.Problems = journal.AppendNew(found.Problems, journal.ProblemOf("", err))
	} else if err != nil {
		return Inspection{}, err
	}
	found.Node = membership.Node
	found.FreeBytes, err = f.FS.Free(f.Dir)
	return found, err
}

// addLineage brings the info of the journal's creation up to date.
func (found *Inspection) addLineage(ctx context.Context, h journal.History, archiveFault bool) error {
	forks, err := h.Forks(ctx)
	if err != nil && archiveFault {
		forks, err = h.ReadForks()
	}
	if segment.IsDamage(err) {
		found.Problems = journal.AppendNew(found.Problems, journal.ProblemOf("", err))
		found.Info = journal.Info{Created: found.Info.Created, Machine: found.Info.Machine, Setup: found.Info.Setup}
		return nil
	}
	found.Info.Journal = h.ID.String()
	found.Info = found.Info.After(forks)
	return err
}

// survey describes both logs. If the folder of archives cannot be read, it says why, and
// describes the rest: free disk space, cursors and failures matter most at such a time.
func (in *Inspector) survey(ctx context.Context, found *Inspection, listSegments bool) (archiveFault, _ error) {
	f := in.folder
	err := found.surveyLogs(ctx, f.Inputs.Log, f.Events.Log, in, listSegments)
	if err == nil {
		for _, damage := range slices.Concat(f.Events.KnownDamage(ctx), f.Inputs.KnownDamage(ctx)) {
			found.Problems = journal.AppendNew(found.Problems, journal.ProblemOf("", damage))
		}
		return nil, nil
	}
	liveInputs, archiveFault := f.Inputs.WithoutArchives()
	if archiveFault == nil || ctx.Err() != nil {
		return nil, err
	}
	liveEvents, _ := f.Events.WithoutArchives()
	err = found.surveyLogs(ctx, liveInputs, liveEvents, new(Inspector), listSegments)
	found.Problems = []journal.Problem{{File: segment.ArchiveDir, Error: archiveFault.Error()}} // and not the gaps that it leaves
	return archiveFault, err
}

// surveyLogs takes the event log first, as [journal.History.ConsistentView] does.
func (found *Inspection) surveyLogs(ctx context.Context, inputs, events *history.Log, memory *Inspector, listSegments bool) (err error) {
	safe := tiering.FindSafePoints(found.Markers.Oldest(), found.Markers.Cursors)
	if found.Events, err = found.surveyLog(ctx, events, &memory.events, safe.Events, listSegments); err == nil {
		found.Inputs, err = found.surveyLog(ctx, inputs, &memory.inputs, safe.Input, listSegments)
	}
	return err
}

func (found *Inspection) surveyLog(ctx context.Context, log *history.Log, surveyor *history.Surveyor, safe tiering.SafePoint, listSegments bool) (LogSummary, error) {
	if err := log.CheckCatalog(false); segment.IsDamage(err) {
		found.Problems = journal.AppendNew(found.Problems, journal.ProblemOf("", err))
	} else if err != nil {
		return LogSummary{}, err
	}
	sum := LogSummary{SafePoint: safe, In: map[history.Place]Totals{}}
	// due says that the segment before is archivable, if it turns out to have a successor.
	due, unsent := false, found.Start.Floor(log.Identity).Next
	err := surveyor.Survey(ctx, log, !listSegments, func(info history.Info) {
		if info.Damage != nil {
			found.Problems = append(found.Problems, journal.ProblemOf("", info.Damage))
		}
		if due {
			sum.Archivable++
		}
		place, totals := info.Place(), Totals{info.Count, info.Bytes, info.Stored}
		sum.LastSeq, sum.In[place] = max(info.Next, 1)-1, sum.In[place].Plus(totals)
		due = place == history.Live && sum.LastSeq <= safe.Seq
		if place == history.Archived && !info.Uploaded {
			sum.Pending = sum.Pending.Plus(totals)
		}
		if info.Uploaded && info.First == unsent {
			unsent = info.Next
		}
		if listSegments {
			sum.Segments = append(sum.Segments, describe(log, info))
		}
	})
	if next, known := log.Limit.Known(); known {
		sum.LastSeq = min(sum.LastSeq, next-1)
	}
	sum.UploadedSeq = max(unsent, 1) - 1
	return sum, err
}

// readInfo reads input 0 once. It never changes, and the survey watches its file.
func (in *Inspector) readInfo(ctx context.Context) (journal.Info, error) {
	if info := in.info.Load(); info != nil {
		return *info, nil
	}
	h := in.folder.History().Offline()
	info, err := h.InfoAtCreation(ctx)
	if errors.Is(err, remote.ErrBucket) {
		return info, &segment.DamageError{File: h.Inputs.File(history.Copy{}), Reason: "the first input segment is only in the bucket: repair brings it back"}
	}
	if err == nil {
		in.info.Store(&info)
	}
	return info, err
}

// InputSegments yields the segments of the input log, oldest first.
func (in *Inspector) InputSegments(ctx context.Context) iter.Seq2[Segment, error] {
	return in.segments(ctx, in.folder.Inputs, &in.inputs)
}

// EventSegments yields the segments of the event log, oldest first.
func (in *Inspector) EventSegments(ctx context.Context) iter.Seq2[Segment, error] {
	return in.segments(ctx, in.folder.Events, &in.events)
}

func (in *Inspector) segments(ctx context.Context, log history.Local, surveyor *history.Surveyor) iter.Seq2[Segment, error] {
	return func(yield func(Segment, error) bool) {
		if err := in.folder.CheckUnchanged(); err != nil {
			yield(Segment{}, err)
			return
		}
		infos := surveyor.Each(ctx, log.Log)
		if live, fault := log.WithoutArchives(); fault != nil {
			infos = new(history.Surveyor).Each(ctx, live) // as in Inspect, which reports the fault
		}
		for info, err := range infos {
			if err != nil {
				yield(Segment{}, err)
				return
			}
			if !yield(describe(log.Log, info), nil) {
				return
			}
		}
	}
}
