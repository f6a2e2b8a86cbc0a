package tiering

import (
	"context"
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/daybook/daybook/internal/remote"
)

const (
	// pollEvery is how often the scheduler looks at the clock, and has the jobs look at what
	// other processes change.
	pollEvery = 500 * time.Millisecond
	// firstArchive is when the archiver first runs. The last shutdown snapshot moved the safe
	// points, and no run followed it.
	firstArchive = time.Second
)

// A Schedule says when background work is due.
type Schedule struct {
	// A snapshot is due at each multiple of SnapshotEvery inputs, and SnapshotInterval after
	// the last one. Either rule is off unless it is positive.
	SnapshotEvery    int64
	SnapshotInterval time.Duration
	// NoArchive means that archiving and uploads happen only on request.
	NoArchive bool
}

// jobs is the work that a scheduler starts. It does all the I/O.
type jobs interface {
	// snapshot reports whether it has moved the safe points.
	snapshot(context.Context) (_ result, moved bool)
	// archive calls progress whenever there may be new archives.
	archive(_ context.Context, progress func()) result
	// archiveSnapshot is offered each snapshot while that is the oldest kept one.
	archiveSnapshot(context.Context) result
	upload(context.Context) result
	// poll reports whether a cursor has let go of a segment since the archiver last ran. It
	// fails if the journal has stopped.
	poll() (freed bool, _ error)
}

// A scheduler decides when snapshots, archiving and uploads run. It does no I/O. None of
// the four tasks waits for another.
type scheduler struct {
	Schedule
	jobs                                           jobs
	snapshots, archives, snapshotArchives, uploads *task
	// uploading says that there is a bucket to upload to.
	uploading bool
	wake      chan struct{}

	// nextDue is the input at which a snapshot falls due. Only noteInput uses it.
	nextDue uint64
	// lastSnapshot is when one was last written, or last fell due by the clock.
	lastSnapshot atomic.Pointer[time.Time]
}

// newScheduler takes the input of the last snapshot, and a function that hears of each run.
func newScheduler(schedule Schedule, j jobs, uploading bool, snapshotted uint64, report func(Run)) *scheduler {
	s := &scheduler{Schedule: schedule, jobs: j, uploading: uploading, wake: make(chan struct{}, 1)}
	s.snapshots = newTask("snapshot", s.runSnapshot, report)
	s.archives = newTask("archive", s.runArchive, report)
	s.snapshotArchives = newTask("snapshot-archive", s.runSnapshotArchive, report)
	s.uploads = newTask("upload", s.runUpload, report)
	s.lastSnapshot.Store(new(time.Now()))
	s.setDue(snapshotted)
	return s
}

// run returns once ctx or the journal has ended, and every task after it.
func (s *scheduler) run(ctx context.Context, journalEnded <-chan struct{}) {
	var tasks sync.WaitGroup
	defer tasks.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()

	var first <-chan time.Time
	if !s.NoArchive {
		first = time.After(firstArchive)
	}
	tasks.Go(func() { s.snapshots.loop(ctx, nil) })
	tasks.Go(func() { s.archives.loop(ctx, first) })
	tasks.Go(func() { s.snapshotArchives.loop(ctx, nil) })
	tasks.Go(func() { s.uploads.loop(ctx, nil) })

	every := pollEvery
	if s.SnapshotInterval > 0 {
		every = max(min(every, s.SnapshotInterval), time.Millisecond)
	}
	ticker := time.NewTicker(every)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-journalEnded:
			return
		case <-ticker.C:
		case <-s.wake:
		}
		s.poll()
	}
}

// poll asks for the work that time or a cursor has made due.
func (s *scheduler) poll() {
	freed, err := s.jobs.poll()
	if err != nil {
		return
	}
	if freed && !s.NoArchive {
		s.archives.request()
	}
	if s.SnapshotInterval > 0 && time.Since(*s.lastSnapshot.Load()) >= s.SnapshotInterval {
		s.lastSnapshot.Store(new(time.Now()))
		s.snapshots.request()
	}
}

// noteInput asks for a snapshot if one has fallen due. It is for one goroutine at a time.
func (s *scheduler) noteInput(input uint64) {
	if input >= s.nextDue {
		s.setDue(input)
		s.snapshots.request()
	}
}

// setDue aims at whole multiples, so that a restart does not shift them.
func (s *scheduler) setDue(after uint64) {
	s.nextDue = math.MaxUint64
	if s.SnapshotEvery > 0 {
		every := uint64(s.SnapshotEvery)
		s.nextDue = after - after%every + every
	}
}

func (s *scheduler) runSnapshot(ctx context.Context) result {
	r, moved := s.jobs.snapshot(ctx)
	if moved {
		s.lastSnapshot.Store(new(time.Now()))
		if !s.NoArchive {
			s.archives.request()
			s.snapshotArchives.suggest() // the archiver may be too far behind to see this one
		}
	}
	return r
}

func (s *scheduler) runArchive(ctx context.Context) result {
	defer s.suggestUpload()
	r := s.jobs.archive(ctx, s.suggestUpload)
	if !s.NoArchive {
		s.snapshotArchives.suggest()
	}
	return r
}

func (s *scheduler) runSnapshotArchive(ctx context.Context) result {
	r := s.jobs.archiveSnapshot(ctx)
	if r.err == nil && !r.idle {
		s.suggestUpload()
	}
	return r
}

func (s *scheduler) suggestUpload() {
	if s.uploading && !s.NoArchive {
		s.uploads.suggest()
	}
}

func (s *scheduler) runUpload(ctx context.Context) result {
	r := s.jobs.upload(ctx)
	// While uploads fail, new archives ask for none. So the run that ends that needs a successor.
	if r.err == nil && s.uploads.lastFailure() != nil && !s.NoArchive {
		s.uploads.request()
	}
	// Whoever asked while the bucket was silent has waited long enough.
	r.answersNext = errors.Is(r.err, remote.ErrSilent)
	return r
}

func (s *scheduler) failures() []Failure {
	return failuresOf(s.snapshots, s.archives, s.snapshotArchives, s.uploads)
}

func failuresOf(tasks ...*task) (failures []Failure) {
	for _, t := range tasks {
		if f := t.lastFailure(); f != nil {
			failures = append(failures, *f)
		}
	}
	return failures
}
