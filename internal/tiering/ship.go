package tiering

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/daybook/daybook/internal/replica"
	"github.com/daybook/daybook/internal/retry"
)

const (
	// tailPatience is how long a busy bucket is waited for before the status shows that the tail fails.
	tailPatience = 5 * time.Second
	// tailLogEvery is the least time between two log lines about that.
	tailLogEvery = time.Minute
	// closeUpload is how long a close goes on uploading the archives that are older than the tail.
	closeUpload = 10 * time.Second
)

var errOldHistory = errors.New("older history is still to be uploaded, and the journal cannot be resumed before that")

// tailRetry is short, since the bucket is behind for as long again once it is back.
var tailRetry = retry.Policy{First: 250 * time.Millisecond, Max: 2 * time.Second}

// A shipper decides when a running journal's tail and manifest go to its bucket. Without a bucket it
// is never run, and its tasks take requests that nobody serves.
type shipper struct {
	background      *Background
	writer          *replica.Writer
	tail, manifests *task
	committed       chan struct{}
	// uploadOld asks, once, for the archives that an older run has left, even if the settings
	// archive nothing by themselves. The bucket cannot be resumed without them. It also settles a move.
	uploadOld func()
	// logged is when the tail's failure was last logged. Only its goroutine uses it.
	logged time.Time
}

func newShipper(b *Background) *shipper {
	s := &shipper{background: b, writer: b.mover.replica, committed: make(chan struct{}, 1)}
	s.tail, s.manifests = newTask("tail", nil, b.report), newTask("manifest", s.publish, b.report)
	s.uploadOld = sync.OnceFunc(b.scheduler.uploads.suggest)
	return s
}

func (s *shipper) run(ctx context.Context) {
	var manifests sync.WaitGroup
	defer manifests.Wait()
	s.manifests.request()
	manifests.Go(func() { s.manifests.loop(ctx, nil) })

	bucket, pauses := s.background.mover.policy.Bucket, tailRetry.Start()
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

func (s *shipper) ship(ctx context.Context) (sent bool, err error) {
	if err := s.background.sequencer.Check(); err != nil {
		return false, err
	}
	sent, err = s.writer.Ship(retry.WithPatience(ctx, tailPatience))
	s.stopIfFatal(err)
	if err == nil && s.tail.lastFailure() != nil && s.manifests.lastFailure() != nil {
		s.manifests.request() // the bucket is back
	} else if sent && s.writer.HasGarbage(ctx) {
		s.manifests.suggest()
	}
	return sent, err
}

func (s *shipper) publish(ctx context.Context) result {
	if err := s.background.sequencer.Check(); err != nil {
		return result{err: err}
	}
	published, err := s.writer.Complete(retry.WithPatience(ctx, uploadPatience))
	if s.stopIfFatal(err); err == nil && (!published.Whole || published.Moving) {
		s.uploadOld()
	}
	return result{err: err, idle: err == nil && !published.Changed}
}

func (s *shipper) stopIfFatal(err error) {
	if replica.Fatal(err) {
		s.background.sequencer.Fail(err) //nolint:errcheck // it is what every caller gets from now on
	}
}

func (s *shipper) worthLogging(r Run) bool {
	if r.Task != s.tail.name {
		return true
	}
	if s.tail.lastFailure() != nil && time.Since(s.logged) < tailLogEvery {
		return false
	}
	s.logged = time.Now()
	return true
}

// finish completes the bucket after the last input and the last snapshot. A bucket that fails costs
// a warning, since the disk has everything and the next start sends the rest.
func (s *shipper) finish() {
	if s.writer == nil || s.background.sequencer.Check() != nil {
		return
	}
	ctx, cancel := s.writer.WhileMoving(context.Background())
	defer cancel()
	published, err := s.writer.Complete(ctx)
	if err == nil && (!published.Whole || published.Moving) {
		err = s.finishOldHistory(ctx)
	}
	if s.stopIfFatal(err); err != nil && !replica.Fatal(err) {
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		s.background.mover.policy.Logger.Warn("the journal is closed, and its bucket is not complete until it is opened again", "error", err)
	}
}

// finishOldHistory is for a journal that has only just been given its bucket.
func (s *shipper) finishOldHistory(ctx context.Context) error {
	limited, cancel := context.WithTimeout(ctx, closeUpload)
	defer cancel()
	select {
	case <-s.background.ended: // only one uploader may run
	case <-limited.Done():
		return errOldHistory
	}
	if _, err := s.background.mover.Upload(limited); limited.Err() != nil {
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
