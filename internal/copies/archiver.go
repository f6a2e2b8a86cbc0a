// Package copies makes, moves, repairs and removes the copies of a log's segments.
//
// An [Archiver] compresses live segments. An [Uploader] sends archives to the bucket and evicts
// them from the disk, once an [Adoption] has made the catalogs. A [Mirror] keeps a backup up to
// date. [Repair] cures damage from the copies that are left, and [FillHole] writes records that
// were regenerated.
//
// One rule holds throughout: no copy is removed before the one that replaces it has been read
// back and is durable, and a file that is in doubt is set aside instead of deleted. The caller
// holds the writer's lock on every folder that is changed, and decides when the work is due.
package copies

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"

	"github.com/daybook/daybook/internal/codec"
	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/vfs"
	"github.com/daybook/daybook/internal/wal"
)

// An Archiver compresses the finished segments of the logs in one folder. Only the holder of the
// writer's lock may run one, and one run at a time. It remembers which logs have nothing left
// to do among their archives, so one should be kept for as long as the lock is held.
type Archiver struct {
	Codec *codec.Codec
	// Rewrite also converts the archives that are in another codec or were written
	// without an index.
	Rewrite bool
	Logger  *slog.Logger
	// Meter is optional.
	Meter Meter

	// tidy has the names of the logs whose existing archives need no work.
	tidy map[string]bool
}

// A Meter follows the progress of an [Archiver].
type Meter interface {
	Planned(_ []Target, segments int)
	// Read is told of each piece of a segment twice: when it is compressed, and when it is compared.
	Read(bytes int64)
	// Archived is given the size of a segment whose new archive has replaced it.
	Archived(bytes int64)
}

type noMeter struct{}

func (noMeter) Planned([]Target, int) {}
func (noMeter) Read(int64)            {}
func (noMeter) Archived(int64)        {}

func (a *Archiver) meter() Meter { return cmp.Or[Meter](a.Meter, noMeter{}) }

// A Target is a log, and the last seq that may be archived.
type Target struct {
	Log       history.Local
	SafePoint uint64
}

// An ArchivePlan is the segments that one run will archive.
type ArchivePlan struct {
	archiver *Archiver
	queues   []archiveQueue
}

// An archiveQueue is one log's share of a plan, oldest first.
type archiveQueue struct {
	log      history.Local
	segments []history.Segment
}

// An ArchiveReport says what a run did.
type ArchiveReport struct {
	Archived int
	// Damage has an error for each segment that was left as it was, because it is damaged.
	Damage []error
}

// Plan finds the segments that are due, and deletes the drafts that an interrupted run has left.
func (a *Archiver) Plan(targets ...Target) (*ArchivePlan, error) {
	if a.tidy == nil {
		a.tidy = map[string]bool{}
	}
	plan, due := &ArchivePlan{archiver: a}, 0
	for _, target := range targets {
		segments, err := a.plan(target.Log, target.SafePoint)
		if err != nil {
			return nil, err
		}
		plan.queues = append(plan.queues, archiveQueue{target.Log, segments})
		due += len(segments)
	}
	a.meter().Planned(targets, due)
	return plan, nil
}

// Empty reports whether there is nothing to archive.
func (p *ArchivePlan) Empty() bool {
	return !slices.ContainsFunc(p.queues, func(q archiveQueue) bool { return len(q.segments) > 0 })
}

// Run archives one segment of each log in turn, so that no log waits for all of another's
// backlog. It goes on past damaged segments, and stops at any other failure. It calls progress
// after each round that leaves more to do.
func (p *ArchivePlan) Run(ctx context.Context, progress func()) (report ArchiveReport, _ error) {
	for {
		left := 0
		for i := range p.queues {
			if err := p.archiveNext(ctx, &p.queues[i], &report); err != nil {
				return report, err
			}
			left += len(p.queues[i].segments)
		}
		if left == 0 {
			return report, nil
		}
		progress()
	}
}

// archiveNext archives the queue's next segment that is not damaged.
func (p *ArchivePlan) archiveNext(ctx context.Context, q *archiveQueue, report *ArchiveReport) error {
	for len(q.segments) > 0 {
		s := q.segments[0]
		q.segments = q.segments[1:]
		switch err := p.archiver.Archive(ctx, q.log, s); {
		case err == nil:
			report.Archived++
			return nil
		case segment.IsDamage(err):
			report.Damage = append(report.Damage, err)
		default:
			return fmt.Errorf("archive %s: %w", q.log.File(s.Copies[0]), err)
		}
	}
	return nil
}

// plan deletes what an interrupted run left unfinished, and returns the finished
// segments whose last seq is at most safePoint and that have work to be done.
func (a *Archiver) plan(l history.Local, safePoint uint64) ([]history.Segment, error) {
	list, whole, err := a.list(l)
	if err != nil {
		return nil, err
	}
	tidy := true
	var plan []history.Segment
	for i := 0; i+1 < len(list); i++ {
		s, successor := list[i], list[i+1]
		live := s.Copies[0].Place() == history.Live
		if live && successor.First-1 > safePoint {
			continue
		}
		if live && i+2 == len(list) {
			switch stage, err := l.Segments.Stage(successor); {
			case err != nil:
				return nil, err
			case stage != wal.Begun:
				continue
			}
		}
		if live || len(s.Copies) > 1 || a.Rewrite && !a.current(l, s.Copies[0]) {
			plan, tidy = append(plan, s), tidy && live
		}
	}
	for i := 0; !whole && i < len(plan); i++ {
		plan[i].Copies = l.Segments.Probe(plan[i].First)
	}
	a.tidy[l.Name] = tidy
	return slices.DeleteFunc(plan, func(s history.Segment) bool { return len(s.Copies) == 0 }), nil
}

// list returns the whole log, or only its live segments if the archives, which may be tens
// of thousands, are known to need no work.
func (a *Archiver) list(l history.Local) (_ []history.Segment, whole bool, _ error) {
	if a.tidy[l.Name] && !a.Rewrite {
		// Otherwise the listing below tells whether the archives' disk is away.
		if _, err := l.Folder.FS.Free(l.Folder.ArchivePath()); err == nil {
			live, err := l.Segments.ListLive()
			return live, false, err
		}
	}
	if err := vfs.RemoveTemps(l.Folder.FS, l.Folder.ArchivePath(), l.Name+"-"); err != nil {
		return nil, true, err
	}
	list, err := l.Segments.List()
	return list, true, err
}

// current reports whether c is an archive that a rewrite would not improve.
func (a *Archiver) current(l history.Local, c history.Copy) bool {
	if c.Codec != a.Codec {
		return false
	}
	r, err := history.OpenFile(l.Log, c)
	if err != nil {
		return false
	}
	defer r.Close()
	_, indexed := r.Archive.End()
	return indexed
}
