package tiering

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/daybook/daybook/internal/copies"
	"github.com/daybook/daybook/internal/replica"
	"github.com/daybook/daybook/internal/retry"
	"github.com/daybook/daybook/internal/snapshot"
)

const (
	// tailPatience is how long a busy bucket is waited for before the status shows that the tail fails.
	tailPatience = 5 * time.Second
	// tailLogEvery is the least time between two log lines about that.
	tailLogEvery = time.Minute
	// writtenPoll is how often a member looks whether its folder has caught up with its answers.
	writtenPoll = 2 * time.Millisecond
	// historyPoll is how often a member whose bucket lacks older history looks whether it has fetched more.
	historyPoll = 5 * time.Second
	// closeUpload is how long a close goes on uploading the archives that are older than the tail.
	closeUpload = 10 * time.Second
)

var errOldHistory = errors.New("older history is still to be uploaded, and the journal cannot be resumed before that")

// tailRetry is short, since the bucket is behind for as long again once it is back.
var tailRetry = retry.Policy{First: 250 * time.Millisecond, Max: 2 * time.Second}

// A shipper does the bucket's work for one spell of leading, under one claim: it decides when the tail and
// the manifest are sent, and makes the uploads that the scheduler asks for.
type shipper struct {
	*uplink
	background *Background
	// ctx ends with the spell. refused hears of an error that is [replica.Fatal].
	ctx     context.Context
	refused func(error)
	written func() snapshot.Point

	tail, manifests, finishing, rekeying *task
	committed                            chan struct{}
	// uploadOld asks, once, for the archives that an older run has left, even if the settings
	// archive nothing by themselves. The bucket cannot be resumed without them. It also settles a move.
	uploadOld func()
	// beginRekey asks, once the bucket has answered, for what is clear or for other keys to be encrypted.
	beginRekey func()
	// lacksHistory says that the bucket cannot be resumed yet.
	lacksHistory atomic.Bool
	// logged is when the tail's failure was last logged. Only its goroutine uses it.
	logged time.Time
}

func newShipper(ctx context.Context, b *Background, u *uplink, written func() snapshot.Point, refused func(error)) *shipper {
	s := &shipper{uplink: u, background: b, ctx: ctx, refused: refused, written: written, committed: make(chan struct{}, 1)}
	s.tail, s.manifests = newTask("tail", nil, s.reportTail), newTask("manifest", s.publish, b.report)
	s.finishing = newTask("finish", s.finish, func(Run) {})
	s.rekeying = newTask("rekey", s.rekey, b.report)
	s.beginRekey = sync.OnceFunc(s.rekeying.suggest)
	s.uploadOld = sync.OnceFunc(b.scheduler.uploads.suggest)
	u.writer.Follow(written)
	return s
}

// run returns once the spell has ended.
func (s *shipper) run() {
	var tasks sync.WaitGroup
	defer tasks.Wait()
	s.manifests.request()
	tasks.Go(func() { s.manifests.loop(s.ctx, nil) })
	tasks.Go(func() { s.finishing.loop(s.ctx, nil) })
	if s.folder.Keys != nil {
		tasks.Go(func() { s.rekeying.loop(s.ctx, nil) })
	}
	if s.shared() {
		tasks.Go(s.uploadFetchedHistory)
	}

	ctx, bucket, pauses := s.ctx, s.bucket, tailRetry.Start()
	for {
		began := time.Now()
		sent, err := s.ship(ctx)
		if ctx.Err() != nil {
			return
		}
		took := time.Since(began)
		s.tail.finish(&request{done: make(chan struct{}), result: result{err: err, idle: !sent && err == nil}}, took)

		// An input that has just missed this entry must be in the bucket when the next has arrived.
		pause := max(bucket.MaxLag-took, bucket.MaxLag/2) - took
		var wake <-chan struct{}
		switch {
		case err != nil:
			pause = pauses.Next()
		case !sent && !bucket.Ack:
			wake = s.committed
			fallthrough
		default:
			pauses.Reset()
		}
		select {
		case <-ctx.Done():
			return
		case <-wake:
		case <-time.After(pause):
		}
	}
}

// uploadFetchedHistory spares the bucket the wait for the next snapshot, which an idle journal never takes.
func (s *shipper) uploadFetchedHistory() {
	for scheduler := s.background.scheduler; retry.Sleep(s.ctx, historyPoll) == nil; {
		switch {
		case !s.lacksHistory.Load():
		case scheduler.NoArchive:
			scheduler.uploads.suggest()
		default:
			scheduler.archives.suggest() // an upload follows
		}
	}
}

// ready makes sure that the folder is still the journal's, and waits until it has every input that has
// been answered. A member's folder is a moment behind, and would pass for one that is behind its bucket.
func (s *shipper) ready(ctx context.Context) error {
	sequencer := s.background.sequencer
	for answered := sequencer.Durable(); ; {
		if err := sequencer.Check(); err != nil {
			return err
		}
		if at := s.written(); at.Input >= answered.Input && at.Event >= answered.Event {
			return nil
		}
		if err := retry.Sleep(ctx, writtenPoll); err != nil {
			return err
		}
	}
}

func (s *shipper) ship(ctx context.Context) (sent bool, err error) {
	if err := s.ready(ctx); err != nil {
		return false, err
	}
	sent, err = s.writer.Ship(retry.WithPatience(ctx, tailPatience))
	s.stopIfFatal(err)
	if err == nil {
		s.beginRekey()
	}
	if err == nil && s.tail.lastFailure() != nil && s.manifests.lastFailure() != nil {
		s.manifests.request() // the bucket is back
	} else if sent && s.writer.HasGarbage(ctx) {
		s.manifests.suggest()
	}
	return sent, err
}

func (s *shipper) publish(ctx context.Context) result {
	if err := s.ready(ctx); err != nil {
		return result{err: err}
	}
	published, err := s.writer.Complete(retry.WithPatience(ctx, uploadPatience))
	s.lacksHistory.Store(err == nil && !published.Whole)
	if s.stopIfFatal(err); err == nil && (!published.Whole || published.Moving) {
		s.uploadOld()
	}
	return result{err: err, idle: err == nil && !published.Changed}
}

// upload is for a caller who holds the lock on the catalogs.
func (s *shipper) upload(ctx context.Context) (copies.UploadReport, error) {
	if err := s.ready(ctx); err != nil {
		return copies.UploadReport{}, err
	}
	report, err := s.Upload(ctx)
	if s.stopIfFatal(err); err == nil || report.Uploaded > 0 {
		s.manifests.suggest()
	}
	return report, err
}

func (s *shipper) stopIfFatal(err error) {
	if replica.Fatal(err) {
		s.refused(err)
	}
}

// reportTail logs a lasting failure only now and then.
func (s *shipper) reportTail(r Run) {
	if r.Err != nil && s.tail.lastFailure() != nil && time.Since(s.logged) < tailLogEvery {
		s.background.settings.OnRun(r)
		return
	}
	if r.Err != nil {
		s.logged = time.Now()
	}
	s.background.report(r)
}

// finish completes the bucket before a close or a handover, so it gives up on one that fails or is silent.
func (s *shipper) finish(ctx context.Context) result {
	ctx, cancel := s.writer.WhileMoving(ctx)
	defer cancel()
	var published replica.Published
	err := s.ready(ctx)
	if err == nil {
		published, err = s.writer.Complete(ctx)
	}
	if err == nil && (!published.Whole || published.Moving) {
		err = s.finishOldHistory(ctx)
	}
	if s.stopIfFatal(err); err != nil && !replica.Fatal(err) && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return result{err: err, lasting: true}
}

// finishOldHistory is for a journal that has only just been given its bucket.
func (s *shipper) finishOldHistory(ctx context.Context) error {
	limited, cancel := context.WithTimeout(ctx, closeUpload)
	defer cancel()
	if s.background.catalogs.lock(limited) != nil {
		return errOldHistory
	}
	defer s.background.catalogs.unlock()
	if _, err := s.Upload(limited); limited.Err() != nil {
		return errOldHistory
	} else if err != nil {
		return err
	}
	published, err := s.writer.Complete(ctx)
	if err == nil && !published.Whole {
		return errOldHistory
	}
	return err
}
