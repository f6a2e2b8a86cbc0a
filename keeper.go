package daybook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/daybook/daybook/internal/cursor"
)

const (
	// pollEvery is how often the keeper looks at the clock, and at the cursors, which
	// other processes move without telling it.
	pollEvery = 500 * time.Millisecond
	// Failed work is tried again after a pause that doubles between these.
	minRetry = time.Second
	maxRetry = time.Minute
	// closeGrace is how long Close waits for an archiver that has been told to stop.
	closeGrace = time.Second
)

// A keeper is the snapshot goroutine: it writes snapshots, drops old ones and
// archives, one thing at a time. So no snapshot is dropped while the archiver
// relies on it, and inputs wait for none of this. It owns the upload goroutine, which
// it does not wait for in turn.
type keeper struct {
	folder    *folder
	sequencer *sequencer
	def       Definition
	opts      settings

	ctx         context.Context
	stop        context.CancelFunc
	wake, ended chan struct{}

	// nextDue is the input at which a snapshot falls due. The sequencer's lock guards it.
	nextDue uint64

	// snapshotting is held while one is written. It lets Close write its own without
	// waiting for the archiver.
	snapshotting chan struct{}
	snapshotted  Snapshot

	mu                           sync.Mutex
	snapshots, archives, uploads task
	// These count segments since Open.
	uploaded, evicted atomic.Int64
	// lowDisk says that the last look at the disk refused an input.
	lowDisk atomic.Bool

	// Only the goroutine uses these.
	lastSnapshot time.Time
	frees        uint64 // as the last archiver run left it
}

// A task is one kind of the keeper's work. Requests for it merge until it begins.
type task struct {
	name string
	// wake is that of the goroutine that does it.
	wake chan struct{}
	// next is the run that has been asked for, if any.
	next *run

	failure *Failure
	pause   time.Duration
	retryAt time.Time
}

// A run is one go at a task. done is closed when the rest is set.
type run struct {
	done     chan struct{}
	began    time.Time
	snapshot Snapshot
	archived ArchiveReport
	err      error
}

// A Failure is background work that failed when it was last tried.
type Failure struct {
	// Task is "snapshot", "archive" or "upload".
	Task  string    `json:"task"`
	Error string    `json:"error"`
	Time  time.Time `json:"time"`
	// Count is how many times in a row it has failed.
	Count int `json:"count"`
}

func newKeeper(f *folder, s *sequencer, def Definition, opts settings, snapshotted Snapshot) *keeper {
	k := &keeper{
		folder: f, sequencer: s, def: def, opts: opts,
		wake: make(chan struct{}, 1), ended: make(chan struct{}), snapshotting: make(chan struct{}, 1),
		snapshotted: snapshotted, lastSnapshot: time.Now(),
	}
	k.snapshots, k.archives = task{name: "snapshot", wake: k.wake}, task{name: "archive", wake: k.wake}
	k.uploads = task{name: "upload", wake: make(chan struct{}, 1)}
	k.ctx, k.stop = context.WithCancel(context.Background())
	k.setDue(snapshotted.InputSeq)
	if !opts.NoArchive {
		// The shutdown snapshot moved the safe points, and no run followed it.
		k.archives.retryAt = time.Now().Add(minRetry)
	}
	return k
}

func (k *keeper) run() {
	defer close(k.ended)
	var uploading sync.WaitGroup
	defer uploading.Wait()
	if k.opts.Remote.uploads() {
		uploading.Go(k.uploadLoop)
	}
	k.loop()
}

func (k *keeper) loop() {
	every := pollEvery
	if k.opts.SnapshotInterval > 0 {
		every = max(min(every, k.opts.SnapshotInterval), time.Millisecond)
	}
	ticker := time.NewTicker(every)
	defer ticker.Stop()
	for {
		select {
		case <-k.ctx.Done():
			return
		case <-k.sequencer.ended:
			return
		case <-ticker.C:
		case <-k.wake:
		}
		k.poll()
		k.runSnapshot()
		// An archiver run that gives way goes on after the snapshot.
		for r := k.begin(&k.archives); r != nil && !k.runArchive(r); {
			k.runSnapshot()
		}
	}
}

// runArchive returns false if it gave way to a snapshot before it was done.
func (k *keeper) runArchive(r *run) (done bool) {
	run := archiveRun{folder: k.folder, codec: k.opts.codec, logger: k.opts.Logger}
	done, err := run.do(k.ctx, func() bool {
		k.noteArchived()
		return k.requested(&k.snapshots)
	})
	k.noteArchived()
	r.archived.Archived += run.archived
	if k.frees = run.frees; !done && err == nil {
		return false
	}
	// Damage does not mend by itself, so it waits for the next run that is due.
	r.err = errors.Join(append(run.damage, err)...)
	k.finish(&k.archives, r, err != nil)
	return true
}

// freed reports whether the cursors have let go of a segment since the last run.
func (k *keeper) freed(cursors []cursor.Cursor) bool {
	return !slices.ContainsFunc(cursors, func(c cursor.Cursor) bool { return c.Seq < k.frees })
}

// poll asks for the work that time or a cursor has made due.
func (k *keeper) poll() {
	now := time.Now()
	if interval := k.opts.SnapshotInterval; interval > 0 && now.Sub(k.lastSnapshot) >= interval {
		k.lastSnapshot = now
		k.request(&k.snapshots)
	}
	if k.frees > 0 && !k.opts.NoArchive {
		if cursors, err := k.folder.cursors.List(); err == nil && k.freed(cursors) {
			k.request(&k.archives)
		}
	}
	for _, t := range []*task{&k.snapshots, &k.archives} {
		if !t.retryAt.IsZero() && !now.Before(t.retryAt) {
			t.retryAt = time.Time{}
			k.request(t)
		}
	}
}

// request asks for a run of t that begins after now.
func (k *keeper) request(t *task) *run {
	k.mu.Lock()
	defer k.mu.Unlock()
	if t.next == nil {
		t.next = &run{done: make(chan struct{})}
		nudge(t.wake)
	}
	return t.next
}

func nudge(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

func (k *keeper) requested(t *task) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return t.next != nil
}

// begin takes the run that has been asked for, or nil.
func (k *keeper) begin(t *task) *run {
	k.mu.Lock()
	defer k.mu.Unlock()
	r := t.next
	if t.next = nil; r != nil {
		r.began = time.Now()
	}
	return r
}

// finish answers a run. A failure is reported, and if retry is set, tried again.
func (k *keeper) finish(t *task, r *run, retry bool) {
	defer close(r.done)
	if r.err != nil && k.ctx.Err() != nil {
		r.err = ErrClosed
		return
	}
	if r.err != nil {
		k.opts.Logger.Error("background work failed", "task", t.name, "error", r.err)
	}
	if observe := k.opts.Observer.Task; observe != nil {
		observe(TaskRun{Task: t.name, Duration: time.Since(r.began), Segments: r.archived.Archived + r.archived.Uploaded, Err: r.err})
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if r.err == nil {
		t.failure, t.pause, t.retryAt = nil, 0, time.Time{}
		return
	}
	t.failure = &Failure{Task: t.name, Error: r.err.Error(), Time: time.Now().UTC(), Count: cmp.Or(t.failure, &Failure{}).Count + 1}
	if retry {
		t.pause = min(max(2*t.pause, minRetry), maxRetry)
		t.retryAt = time.Now().Add(t.pause)
	}
}

// await requests a run of t and waits for it.
func (k *keeper) await(ctx context.Context, t *task) (run, error) {
	if err := k.sequencer.err(); err != nil {
		return run{}, err
	}
	r := k.request(t)
	select {
	case <-r.done:
		return *r, r.err
	case <-k.sequencer.ended:
		return run{}, k.sequencer.err()
	case <-ctx.Done():
		return run{}, ctx.Err()
	}
}

// failing reports whether t has a time to be tried again.
func (k *keeper) failing(t *task) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return t.failure != nil
}

func (k *keeper) failures() []Failure {
	k.mu.Lock()
	defer k.mu.Unlock()
	var failures []Failure
	for _, f := range []*Failure{k.snapshots.failure, k.archives.failure, k.uploads.failure} {
		if f != nil {
			failures = append(failures, *f)
		}
	}
	return failures
}

// checkRoom refuses inputs below the floor of free disk, and asks for the snapshot
// that lets the archiver make room.
func (k *keeper) checkRoom() error {
	if k.opts.MinFree < 0 {
		return nil
	}
	free, err := k.folder.fs.Free(k.folder.dir)
	if err != nil {
		return err
	}
	if free >= k.opts.MinFree {
		if k.lowDisk.CompareAndSwap(true, false) {
			k.opts.Logger.Info("the disk has room again, so inputs are taken", "free_bytes", free)
		}
		return nil
	}
	if k.lowDisk.CompareAndSwap(false, true) {
		k.opts.Logger.Warn("the disk is nearly full, so inputs are refused", "free_bytes", free, "min_free", k.opts.MinFree)
	}
	if !k.failing(&k.snapshots) {
		k.request(&k.snapshots)
	}
	return fmt.Errorf("%w: %s has %d bytes free, and inputs wait for %d", ErrLowDisk, k.folder.dir, free, k.opts.MinFree)
}

// shutDown stops the goroutine and writes the shutdown snapshot, which does not wait
// for the archiver. idle is false if that has not stopped in time.
func (k *keeper) shutDown() (idle bool, err error) {
	k.stop()
	grace := time.NewTimer(closeGrace)
	defer grace.Stop()
	_, written, err := k.writeSnapshot(context.Background())
	select {
	case <-k.ended:
	case <-grace.C:
		select {
		case <-k.ended:
		default:
			return false, err
		}
	}
	if written {
		err = k.folder.snapshots.Prune(context.Background(), k.opts.KeepSnapshots)
	}
	return true, err
}
