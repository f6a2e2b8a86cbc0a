// Package tiering runs a journal's background work: it takes snapshots, and moves the
// segments that they make safe from live to archived to the bucket.
//
// A scheduler, which does no I/O, decides when each job runs. [Background] joins it to the
// jobs and to a running journal. A [Mover] by itself serves a journal that is not running.
//
// In a cluster only the leader writes to the bucket, in [Background.Lead]. The other members copy its
// catalogs with [Background.FollowCatalogs].
package tiering

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/daybook/daybook/internal/commit"
	"github.com/daybook/daybook/internal/digest"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/replica"
	"github.com/daybook/daybook/internal/retry"
)

const (
	// closeGrace is how long Stop waits for a job that has been told to stop.
	closeGrace = time.Second
	// uploadPatience is how long a busy bucket is waited for before the status shows a failure.
	uploadPatience = 30 * time.Second
)

// ErrLowDisk means that an input was refused for lack of free disk space.
var ErrLowDisk = errors.New("the disk is nearly full")

// Settings are those of a running journal's background work.
type Settings struct {
	Schedule
	// Version is the machine's.
	Version       string
	KeepSnapshots int
	// MinFree is the free disk space under which inputs are refused. If it is 0, the floor is
	// worked out from SegmentSize and the size of the state. If it is negative, there is none.
	MinFree, SegmentSize int64
	// MaxBacklog is the limit of the pacer. If it is 0, it is worked out from SegmentSize. If it is negative, there is none.
	MaxBacklog int64
	// OnCommit and OnRun hear of each commit, and of each run of a task that has ended.
	OnCommit func(commit.Stats)
	OnRun    func(Run)
}

// Background is the background work of one running journal.
type Background struct {
	settings  Settings
	folder    *journal.Folder
	mover     *Mover
	sequencer *commit.Sequencer
	scheduler *scheduler
	snapshots snapshotter
	reserve   reserve
	watch     segmentWatch
	damage    damageWatch

	pacer *commit.Pacer
	meter archiveMeter
	// slowed is the pacer's total at the last poll, and saidSlowed when the log last told of it.
	slowed     time.Duration
	saidSlowed time.Time

	// digests runs only on request. It hashes up to wantedDigest, and leaves its answer in digested.
	digests      *task
	wantedDigest atomic.Pointer[digestRequest]
	digested     atomic.Pointer[digest.Point]

	role atomic.Pointer[role]
	// leading is held by Lead, and catalogs by whatever uploads, evicts or follows. It guards follower.
	leading, catalogs lock
	follower          catalogFollower
	// archiving is held by a run of the archiver, and pruning by whoever is about to prune.
	archiving, pruning lock
	// sweeps deletes what has been pruned. sweepAll says that its next run takes no earlier one's word.
	sweeps   *task
	sweepAll atomic.Bool
	// refollow says that a catalog has been found damaged, at the last look of those at catalogsRead.
	refollow     atomic.Bool
	catalogsRead time.Time

	// life ends when the work is told to stop.
	life  context.Context
	stop  context.CancelFunc
	ended chan struct{}

	// owesPrune says that surplus snapshots may be left. Only the snapshot task uses it.
	owesPrune bool
	// lowDisk says that the last look at the disk refused an input.
	lowDisk atomic.Bool
	// These count segments since the start.
	uploaded, evicted atomic.Int64
}

// New prepares the work for a journal that has just been recovered. Nothing runs before Start.
func New(mover *Mover, from commit.Recovered, settings Settings) *Background {
	b := &Background{settings: settings, folder: mover.folder, mover: mover, leading: newLock(), catalogs: newLock(), ended: make(chan struct{})}
	b.archiving, b.pruning, b.sweeps = newLock(), newLock(), newTask("prune", b.sweep, b.report)
	b.life, b.stop = context.WithCancel(context.Background())
	b.snapshots = snapshotter{folder: b.folder.RecentSnapshots(), version: settings.Version, reserve: &b.reserve, writing: make(chan struct{}, 1)}
	if s := from.From; s != nil {
		b.reserve.noteSnapshot(s.Size(), 0)
		if s.Version == settings.Version {
			b.snapshots.last.Store(new(Describe(s)))
		}
	}
	b.reserve.logged.Store(from.ReplayedBytes)
	b.scheduler = newScheduler(settings.Schedule, b, mover.member || mover.bucket.Uploads(), b.snapshots.newest().InputSeq, b.report)
	b.digests = newTask("digest", b.runDigest, b.report)
	b.startMeter()
	b.become(false, nil)
	return b
}

// Start runs the work beside a sequencer, until that ends or Stop is called.
func (b *Background) Start(sequencer *commit.Sequencer) {
	b.sequencer, b.snapshots.sequencer = sequencer, sequencer
	var others sync.WaitGroup
	others.Go(func() { b.digests.loop(b.life, nil) })
	if b.mover.writer != nil { // a journal that is alone leads from now until it is closed
		s := newShipper(b.life, b, b.mover.uplink, sequencer.Durable, func(err error) {
			sequencer.Fail(err) //nolint:errcheck // it is what every caller gets from now on
		})
		b.become(true, s)
		others.Go(s.run)
	}
	b.sweeps.request()
	others.Go(func() { b.sweeps.loop(b.life, nil) })
	go func() {
		defer close(b.ended)
		b.scheduler.run(b.life, sequencer.Done())
		b.stop()
		others.Wait()
		if b.mover.member {
			b.leading.await()
		}
		b.catalogs.await()
	}()
}

// Stop ends the work, writes the shutdown snapshot and completes the bucket, neither of which waits
// for the archiver. It follows [commit.Sequencer.Drain]. idle is false if a job has not stopped in time, and
// the journal must then stay locked until Done is closed.
func (b *Background) Stop() (idle bool, _ error) {
	b.stop()
	grace := time.NewTimer(closeGrace)
	defer grace.Stop()
	_, written, err := b.snapshots.write(context.Background())
	if s := b.shipper(); s != nil && !b.mover.member && b.sequencer.Check() == nil {
		// The disk has everything, and the next start sends the rest.
		if err := s.finish(context.Background()).err; err != nil && !replica.Fatal(err) {
			b.mover.policy.Logger.Warn("the journal is closed, and its bucket is not complete until it is opened again", "error", err)
		}
	}
	select {
	case <-b.ended:
	case <-grace.C:
		select {
		case <-b.ended:
		default:
			return false, err
		}
	}
	if written {
		err = b.folder.RecentSnapshots().Prune(context.Background(), b.settings.KeepSnapshots)
	}
	return true, err
}

// Done is closed when every job has stopped.
func (b *Background) Done() <-chan struct{} { return b.ended }

// Admit refuses inputs below the floor of free disk space, and asks for the snapshot that
// lets the archiver make room.
func (b *Background) Admit() error {
	if b.settings.MinFree < 0 {
		return nil
	}
	free, snapshotUnder, err := b.checkFree()
	low := errors.Is(err, ErrLowDisk)
	if err != nil && !low {
		return err
	}
	if low || free < snapshotUnder && !b.snapshots.busy() {
		b.WantSnapshot()
	}
	switch logger := b.mover.policy.Logger; {
	case !b.lowDisk.CompareAndSwap(!low, low):
	case low:
		logger.Warn("the disk is nearly full, so inputs are refused", "free_bytes", free, "error", err)
	default:
		logger.Info("the disk has room again, so inputs are taken", "free_bytes", free)
	}
	return err
}

// Refusal returns why inputs would be refused for lack of space now, or nil.
func (b *Background) Refusal() error {
	if b.settings.MinFree < 0 {
		return nil
	}
	_, _, err := b.checkFree()
	return err
}

// checkFree returns the free space, and the amount under which a snapshot should begin.
func (b *Background) checkFree() (free, snapshotUnder int64, _ error) {
	free, err := b.folder.FS.Free(b.folder.Dir)
	if err != nil {
		return 0, 0, err
	}
	floor := b.settings.MinFree
	if floor == 0 {
		floor, snapshotUnder = b.reserve.needs(b.settings.SegmentSize)
	}
	if free < floor {
		return free, snapshotUnder, fmt.Errorf("%w: %s has %d bytes free, and inputs wait for %d", ErrLowDisk, b.folder.Dir, free, floor)
	}
	return free, snapshotUnder, nil
}

// WantSnapshot asks for one, and does not wait.
func (b *Background) WantSnapshot() { b.scheduler.snapshots.suggest() }

// Applied implements [commit.Watcher].
func (b *Background) Applied(input uint64, bytes int) {
	b.reserve.logged.Add(int64(bytes))
	b.scheduler.noteInput(input)
}

// Committed implements [commit.Watcher].
func (b *Background) Committed(stats commit.Stats) {
	if s := b.shipper(); s != nil {
		nudge(s.committed)
	}
	b.settings.OnCommit(stats)
}

// CursorMoved spares the archiver the wait for its next look at the cursors.
func (b *Background) CursorMoved() { nudge(b.scheduler.wake) }

// Bucket returns the location in the settings.
func (b *Background) Bucket() remote.Location { return b.mover.bucket.Location }

// shipper returns nil unless the journal leads and has a bucket.
func (b *Background) shipper() *shipper { return b.role.Load().shipper }

// Failures lists the tasks whose last run failed.
func (b *Background) Failures() []Failure {
	failures := append(b.scheduler.failures(), failuresOf(b.digests, b.sweeps)...)
	if s := b.shipper(); s != nil {
		failures = append(failures, failuresOf(s.manifests, s.tail, s.rekeying)...)
	}
	return failures
}

// Snapshot returns once a snapshot of every input so far is durable.
func (b *Background) Snapshot(ctx context.Context) (Snapshot, error) {
	r := b.await(ctx, b.scheduler.snapshots)
	return r.snapshot, r.err
}

// Moved counts the segments that have been archived, uploaded and evicted.
type Moved struct{ Archived, Uploaded, Evicted int }

// Archive returns once all is archived up to the safe points, and uploaded if there is a bucket.
// A member that does not lead waits only for its own disk.
func (b *Background) Archive(ctx context.Context) (Moved, error) {
	uploaded, evicted := b.uploaded.Load(), b.evicted.Load()
	r := b.await(ctx, b.scheduler.archives)
	if r.err == nil {
		r.err = b.await(ctx, b.scheduler.snapshotArchives).err
	}
	// Uploading is worth it after a failure too: it is what frees a full disk.
	switch {
	case ctx.Err() != nil || b.sequencer.Err() != nil:
	case b.role.Load().leads:
		r.err = errors.Join(r.err, b.withShipper(ctx, func(ctx context.Context, s *shipper) error {
			err := b.await(ctx, b.scheduler.uploads).err
			if ctx.Err() != nil || b.sequencer.Err() != nil || errors.Is(err, remote.ErrBucket) {
				return err
			}
			return errors.Join(err, b.await(ctx, s.manifests).err)
		}))
	case b.scheduler.uploading && !b.mover.member:
		r.err = errors.Join(r.err, b.await(ctx, b.scheduler.uploads).err)
	}
	return Moved{Archived: r.segments, Uploaded: int(b.uploaded.Load() - uploaded), Evicted: int(b.evicted.Load() - evicted)}, r.err
}

// await requests a run of t and waits for it.
func (b *Background) await(ctx context.Context, t *task) result {
	if err := b.sequencer.Err(); err != nil {
		return result{err: err}
	}
	r := t.request()
	select {
	case <-r.done:
		return r.result
	case <-b.sequencer.Done():
		return result{err: b.sequencer.Err()}
	case <-ctx.Done():
		return result{err: ctx.Err()}
	}
}

func (b *Background) report(r Run) {
	if r.Err != nil {
		b.mover.policy.Logger.Error("background work failed", "task", r.Task, "error", r.Err)
	}
	b.settings.OnRun(r)
}

// The methods below are the scheduler's jobs. Each first makes sure that the folder is still
// the journal's, and so does poll, which lets an idle journal notice that it is not.

func (b *Background) poll() (freed bool, _ error) {
	if err := b.sequencer.Check(); err != nil {
		return false, err
	}
	// The state in memory is then all that is left of those records, and only a snapshot lets
	// the next start get past them.
	if file := b.watch.lostSegment(b.folder, b.snapshots.newest()); file != "" {
		b.mover.policy.Logger.Error("a segment that a restart would need has been removed, so a snapshot is taken now: run repair", "file", file)
		b.scheduler.snapshots.request()
	}
	b.watchBacklog()
	if b.mover.member {
		b.checkCatalogs()
	}
	return b.mover.freed() || b.damage.changed(b.folder), nil
}

func (b *Background) snapshot(ctx context.Context) (_ result, moved bool) {
	s, written, err := b.snapshots.write(ctx)
	if err != nil || !written && !b.owesPrune {
		return result{snapshot: s, err: err}, false
	}
	err = b.folder.RecentSnapshots().BesideWriter().Prune(ctx, b.settings.KeepSnapshots)
	if b.owesPrune = err != nil; !b.owesPrune {
		b.meter.noteSnapshot(s)
		b.meter.measure(b.folder)
	}
	if shipper := b.shipper(); shipper != nil {
		shipper.manifests.suggest()
	}
	return result{snapshot: s, err: err}, true
}

func (b *Background) archive(ctx context.Context, progress func()) result {
	if err := b.sequencer.Check(); err != nil {
		return result{err: err}
	}
	if err := b.archiving.lock(ctx); err != nil {
		return result{err: err}
	}
	defer b.archiving.unlock()
	report, err := b.mover.Archive(ctx, b.folder.Inputs.Offline(), progress)
	b.meter.end(len(report.Damage), err)
	// Damage does not go away by itself, so it waits for the next run that is due, or for its file to change.
	b.damage.note(b.folder, report.Damage)
	return result{segments: report.Archived, err: errors.Join(append(report.Damage, err)...), lasting: err == nil}
}

// archiveSnapshot leaves a cluster's snapshots to its leader, from whom the others copy them. So all have
// the same ones, although each takes its kept snapshots at other inputs.
func (b *Background) archiveSnapshot(ctx context.Context) result {
	if err := b.sequencer.Check(); err != nil {
		return result{err: err}
	}
	if b.mover.member && !b.leading.held() || b.Refusal() != nil {
		return result{idle: true}
	}
	taken, err := b.mover.ArchiveSnapshot(ctx)
	return result{err: err, idle: !taken && err == nil}
}

func (b *Background) upload(ctx context.Context) result {
	if err := b.sequencer.Check(); err != nil {
		return result{err: err}
	}
	if err := b.catalogs.lock(ctx); err != nil {
		return result{err: err}
	}
	defer b.catalogs.unlock()
	now := b.role.Load()
	span, move := now.ctx, b.mover.Upload
	switch {
	case now.shipper != nil:
		span, move = now.shipper.ctx, now.shipper.upload
	case now.leads:
		return result{idle: true}
	case b.mover.member:
		move = b.mover.Evict
	}
	ctx, cancel := within(ctx, span)
	defer cancel()
	report, err := move(retry.WithPatience(ctx, uploadPatience))
	b.uploaded.Add(int64(report.Uploaded))
	b.evicted.Add(int64(report.Evicted))
	if b.mover.member && span.Err() != nil {
		err = nil // the role has changed, which is no failure
	}
	return result{segments: report.Uploaded, err: err, idle: b.mover.member && err == nil && report.Uploaded+report.Evicted == 0}
}
