package daybook

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/daybook/daybook/internal/cursor"
)

const (
	// pollEvery is how often the keeper looks at the clock, and at the files and cursors,
	// which others change without telling it.
	pollEvery = 500 * time.Millisecond
	// closeGrace is how long Close waits for an archiver that has been told to stop.
	closeGrace = time.Second
)

// A keeper decides when a journal's background tasks run: snapshots, archiving and
// uploads. None of them waits for another, and inputs wait for none.
type keeper struct {
	folder    *folder
	sequencer *sequencer
	def       Definition
	opts      settings

	ctx         context.Context
	stop        context.CancelFunc
	wake, ended chan struct{}

	snapshots, archives, uploads *task
	reserve                      reserve

	// nextDue is the input at which a snapshot falls due. The sequencer's turn guards it.
	nextDue uint64
	// lastSnapshot is when one was last written, or last fell due by the clock.
	lastSnapshot atomic.Pointer[time.Time]
	// snapshotting is held while one is written, by its task or by Close.
	snapshotting chan struct{}
	snapshotted  Snapshot

	// frees is as the last archiver run left it.
	frees atomic.Uint64
	// These count segments since Open.
	uploaded, evicted atomic.Int64
}

func newKeeper(f *folder, s *sequencer, def Definition, opts settings, snapshotted Snapshot) *keeper {
	k := &keeper{
		folder: f, sequencer: s, def: def, opts: opts, snapshotted: snapshotted,
		wake: make(chan struct{}, 1), ended: make(chan struct{}), snapshotting: make(chan struct{}, 1),
	}
	k.snapshots = newTask("snapshot", opts, k.runSnapshot)
	k.archives = newTask("archive", opts, k.runArchive)
	k.uploads = newTask("upload", opts, k.runUpload)
	k.ctx, k.stop = context.WithCancel(context.Background())
	k.lastSnapshot.Store(new(time.Now()))
	k.setDue(snapshotted.InputSeq)
	return k
}

// run returns when the journal has stopped or is being closed, and every task has ended.
func (k *keeper) run() {
	defer close(k.ended)
	var tasks sync.WaitGroup
	defer tasks.Wait()
	defer k.stop()

	var firstArchive <-chan time.Time
	if !k.opts.NoArchive {
		// The shutdown snapshot moved the safe points, and no run followed it.
		firstArchive = time.After(time.Second)
	}
	tasks.Go(func() { k.snapshots.loop(k.ctx, nil) })
	tasks.Go(func() { k.archives.loop(k.ctx, firstArchive) })
	tasks.Go(func() { k.uploads.loop(k.ctx, nil) })

	every := pollEvery
	if k.opts.SnapshotInterval > 0 {
		every = max(min(every, k.opts.SnapshotInterval), time.Millisecond)
	}
	ticker := time.NewTicker(every)
	defer ticker.Stop()
	for {
		select {
		case <-k.sequencer.ended:
			return
		case <-ticker.C:
		case <-k.wake:
		}
		k.poll()
	}
}

// poll asks for the work that time or a cursor has made due. It also lets an idle journal
// notice that it has lost its files.
func (k *keeper) poll() {
	if k.sequencer.checkFiles() != nil {
		return
	}
	if interval := k.opts.SnapshotInterval; interval > 0 && time.Since(*k.lastSnapshot.Load()) >= interval {
		k.lastSnapshot.Store(new(time.Now()))
		k.snapshots.request()
	}
	if frees := k.frees.Load(); frees > 0 && !k.opts.NoArchive {
		cursors, err := k.folder.cursors.List()
		held := slices.ContainsFunc(cursors, func(c cursor.Cursor) bool { return c.Seq < frees })
		if err == nil && !held && k.frees.CompareAndSwap(frees, 0) {
			k.archives.request()
		}
	}
}

func (k *keeper) runArchive(ctx context.Context, r *run) (retry bool) {
	if r.err = k.sequencer.checkFiles(); r.err != nil {
		return false
	}
	run := archiveRun{folder: k.folder, codec: k.opts.codec, logger: k.opts.Logger}
	_, err := run.do(ctx, func() bool {
		k.noteArchived()
		return false
	})
	k.noteArchived()
	k.frees.Store(run.frees)
	r.archived.Archived, r.err = run.archived, errors.Join(append(run.damage, err)...)
	// Damage does not go away by itself, so it waits for the next run that is due.
	return err != nil
}

// await requests a run of t and waits for it.
func (k *keeper) await(ctx context.Context, t *task) (run, error) {
	if err := k.sequencer.err(); err != nil {
		return run{}, err
	}
	r := t.request()
	select {
	case <-r.done:
		if errors.Is(r.err, ErrClosed) {
			return *r, k.sequencer.err()
		}
		return *r, r.err
	case <-k.sequencer.ended:
		return run{}, k.sequencer.err()
	case <-ctx.Done():
		return run{}, ctx.Err()
	}
}

func (k *keeper) failures() []Failure {
	var failures []Failure
	for _, t := range []*task{k.snapshots, k.archives, k.uploads} {
		if f := t.lastFailure(); f != nil {
			failures = append(failures, *f)
		}
	}
	return failures
}

// shutDown stops the tasks and writes the shutdown snapshot, which does not wait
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
