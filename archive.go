package daybook

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/daybook/daybook/internal/codec"
	"github.com/daybook/daybook/internal/store"
)

// An ArchiveReport says what an archiver run did.
type ArchiveReport struct {
	// Archived counts the segments that were archived or rewritten.
	Archived int `json:"archived"`
	// Uploaded counts those that went to the bucket, and Evicted those that left the disk.
	Uploaded int `json:"uploaded,omitempty"`
	Evicted  int `json:"evicted,omitempty"`
}

// Archive returns once every finished segment up to the safe points is archived,
// which otherwise happens by itself. A damaged segment stays live, and is reported
// after the others are done.
//
// With [Options.Remote] it also waits for the uploads. If the bucket fails it gives
// [ErrBucket], and what has not been uploaded stays local.
func (j *Journal) Archive(ctx context.Context) (ArchiveReport, error) {
	k := j.keeper
	uploaded, evicted := k.uploaded.Load(), k.evicted.Load()
	r, err := k.await(ctx, k.archives)
	// Uploading is worth it after a failure too: it is what frees a full disk.
	if k.opts.Remote.uploads() && ctx.Err() == nil && j.Err() == nil {
		_, errUpload := k.await(ctx, k.uploads)
		err = errors.Join(err, errUpload)
	}
	r.archived.Uploaded, r.archived.Evicted = int(k.uploaded.Load()-uploaded), int(k.evicted.Load()-evicted)
	return r.archived, err
}

// ArchiveOptions are the settings of [Archive].
type ArchiveOptions struct {
	// Codec names how segments are archived: "gzip", the default, which gunzip reads, or
	// "packed", which is much smaller for records with fixed fields.
	Codec string
	// Rewrite also converts existing archives to Codec, and gives an index to those
	// that plain gzip made. Codec must then be set, since the default could undo an
	// earlier choice.
	Rewrite bool
	// KeepSnapshots, if set, first drops all but the newest so many snapshots, which
	// moves the safe points.
	KeepSnapshots int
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
		return ArchiveReport{}, remoteError("a rewrite converts every archive, so it needs the Codec to convert them to")
	}
	s, err := Options{Codec: opts.Codec, KeepSnapshots: opts.KeepSnapshots, Remote: opts.Remote, Logger: opts.Logger, disk: opts.disk}.resolve()
	if err != nil {
		return ArchiveReport{}, err
	}
	f, lock, err := lockFolder(s.fs, dir)
	if err != nil {
		return ArchiveReport{}, err
	}
	defer lock.Close()
	f.connect(s.Remote.Connect)
	if err := f.checkRemote(s.Remote, s.Logger); err != nil {
		return ArchiveReport{}, err
	}
	if opts.KeepSnapshots > 0 {
		if err := f.snapshots.Prune(ctx, opts.KeepSnapshots); err != nil {
			return ArchiveReport{}, err
		}
	}
	run := archiveRun{folder: f, codec: s.codec, rewrite: opts.Rewrite, logger: s.Logger, useBucket: true}
	_, err = run.do(ctx, never)
	var report ArchiveReport
	if ctx.Err() == nil {
		var errUpload error
		report, errUpload = f.upload(ctx, s.Remote, s.Logger)
		err = errors.Join(err, errUpload)
	}
	report.Archived = run.archived
	return report, errors.Join(append(run.damage, err)...)
}

// An archiveRun archives both logs up to their safe points.
type archiveRun struct {
	folder  *folder
	codec   *codec.Codec
	rewrite bool
	logger  *slog.Logger
	// useBucket lets the run read remote segments whose times the index lacks.
	useBucket bool

	archived int
	damage   []error
	// frees is the seq that every cursor must reach to free one more segment, or 0 if
	// it is not a cursor that holds the next one.
	frees uint64
}

// An archiveQueue is one log's share of a run.
type archiveQueue struct {
	archiver store.Archiver
	segments []store.Segment
}

func never() bool { return false }

// do finds the safe points and archives up to them. done is false if it gave way.
func (r *archiveRun) do(ctx context.Context, giveWay func() bool) (done bool, err error) {
	markers, err := r.folder.sampleMarkers(ctx)
	if err != nil {
		return false, err
	}
	markers.close()
	for _, bad := range markers.badSnapshots() {
		r.logger.Warn("a bad snapshot does not count as kept", "file", bad.File, "error", bad.Error)
	}
	input, events := safePoints(markers.oldest(), markers.cursors)
	if events.heldBy != heldBySnapshot {
		if r.frees, err = r.folder.events.NextLiveEnd(events.seq); err != nil {
			return false, err
		}
		if r.frees > markers.oldest().Event {
			r.frees = 0
		}
	}
	queues, err := r.queue(input, events)
	if err != nil {
		return false, err
	}
	// Times are indexed first, while the segments are cheap to read and cannot be evicted.
	indexed := r.indexTimes(ctx, r.folder.inputs.Offline(), input, true)
	if done, err = r.work(ctx, queues, giveWay); done && !indexed {
		inputs := r.folder.inputs
		if !r.useBucket {
			inputs = inputs.Offline()
		}
		r.indexTimes(ctx, inputs, input, false)
	}
	return done, err
}

// indexTimes reports whether the index of times is now complete. Look-ups are right without
// it, so a failure must not keep the archiver from making room.
func (r *archiveRun) indexTimes(ctx context.Context, inputs *store.Log, safe safePoint, hurry bool) bool {
	complete, err := inputs.IndexTimes(ctx, safe.seq, hurry)
	if err != nil && !hurry && ctx.Err() == nil {
		r.logger.Warn("the index of input times is behind, so look-ups by time read more", "error", err)
	}
	return complete
}

func (r *archiveRun) queue(input, events safePoint) (queues [2]archiveQueue, err error) {
	for i, log := range []*store.Log{r.folder.inputs, r.folder.events} {
		q := &queues[i]
		q.archiver = store.Archiver{Log: log, Codec: r.codec, Rewrite: r.rewrite, Logger: r.logger}
		if q.segments, err = q.archiver.Plan([]uint64{input.seq, events.seq}[i]); err != nil {
			break
		}
	}
	return queues, err
}

// work takes a segment of each log in turn, so that neither starves when it has to
// give way.
func (r *archiveRun) work(ctx context.Context, queues [2]archiveQueue, giveWay func() bool) (done bool, err error) {
	for {
		for i := range queues {
			if err := r.archiveOne(ctx, &queues[i]); err != nil {
				return false, err
			}
		}
		if done = len(queues[0].segments)+len(queues[1].segments) == 0; done || giveWay() {
			return done, nil
		}
	}
}

// archiveOne archives the queue's next segment that is not damaged.
func (r *archiveRun) archiveOne(ctx context.Context, q *archiveQueue) error {
	for len(q.segments) > 0 {
		s := q.segments[0]
		q.segments = q.segments[1:]
		switch err := q.archiver.Archive(ctx, s); {
		case err == nil:
			r.archived++
			return nil
		case store.IsDamage(err):
			r.damage = append(r.damage, err)
		default:
			return fmt.Errorf("archive %s: %w", q.archiver.Log.File(s.Copies[0]), err)
		}
	}
	return nil
}
