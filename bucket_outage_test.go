package daybook_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/daybook/daybook"
)

// A loggingBucket gives the journal a logger for its requests.
type loggingBucket struct {
	*memBucket
	log logBook
}

func (b *loggingBucket) Logger() *slog.Logger             { return b.log.logger() }
func (b *loggingBucket) connect(Location) (Bucket, error) { return b, nil }

var errSlowDown = fmt.Errorf("SlowDown: %w", ErrBucketBusy)

// failFor lets some requests through, and then fails all for a while.
func failFor(after int32, d time.Duration, fail func(context.Context) error) bucketMood {
	var requests atomic.Int32
	var until atomic.Pointer[time.Time]
	return bucketMood{before: func(ctx context.Context, _, _ string) error {
		if requests.Add(1) <= after {
			return nil
		}
		until.CompareAndSwap(nil, new(time.Now().Add(d)))
		if time.Now().Before(*until.Load()) {
			return fail(ctx)
		}
		return nil
	}}
}

func failWith(err error) func(context.Context) error {
	return func(context.Context) error { return err }
}

// longWork is each kind of work that needs the bucket of a journal with remote history.
func longWork(t *testing.T, dir string, connect Connector) map[string]func(context.Context) error {
	reader := func() *Reader { return must(OpenReader(dir, ReadOptions{Connect: connect})) }
	errOf := func(_ any, err error) error { return err }
	return map[string]func(context.Context) error{
		"cat":    func(ctx context.Context) error { return errOf(collect(reader().Events(ctx, 1))) },
		"check":  func(ctx context.Context) error { return errOf(reader().Check(ctx, chainDef, CheckOptions{})) },
		"verify": func(ctx context.Context) error { return errOf(reader().Verify(ctx, VerifyOptions{})) },
		"backup": func(ctx context.Context) error { return errOf(reader().Backup(ctx, t.TempDir(), BackupOptions{})) },
		"restore": func(ctx context.Context) error {
			return errOf(reader().Restore(ctx, t.TempDir(), chainDef, RestoreOptions{}))
		},
		"repair": func(ctx context.Context) error {
			return errOf(Repair(ctx, dir, chainDef, RepairOptions{Remote: Remote{Connect: connect}}))
		},
	}
}

func TestLongWorkWaitsOutAFailureThatPasses(t *testing.T) {
	for name, c := range map[string]struct {
		after int32
		fail  func(context.Context) error
	}{
		"busy from the start":    {0, failWith(errSlowDown)},
		"a server that restarts": {1, failWith(errors.New("connection refused"))},
		"silent midway":          {1, func(ctx context.Context) error { return silence.before(ctx, "", "") }},
	} {
		runInBubble(t, name, func(t *testing.T) {
			dir, mem := remoteHistory(t, 200)
			var b *loggingBucket
			for work, do := range longWork(t, dir, func(Location) (Bucket, error) { return b, nil }) {
				b = &loggingBucket{memBucket: mem}
				b.behave(failFor(c.after, 4*time.Minute, c.fail))
				if err := do(t.Context()); err != nil || !b.log.has("is being asked again") {
					t.Errorf("%s gives %v, and logs %q", work, err, b.log.text.String())
				}
			}
		})
	}
}

func TestArchiveWaitsOutABusyBucket(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		var log logBook
		dir, b := history(t, smallOptions(), 200), newMemBucket()
		b.behave(failFor(3, 4*time.Minute, failWith(errSlowDown)))
		report := must(Archive(t.Context(), dir, ArchiveOptions{Remote: b.remote(), KeepSnapshots: 1, Logger: log.logger()}))
		wantEqual(t, "the uploads", report.Uploaded, len(b.keys("")))
		wantEqual(t, "the warning", log.has("SlowDown"), true)
	})
}

func TestHowLongAFailureIsWaitedOut(t *testing.T) {
	for name, c := range map[string]struct {
		mood          bucketMood
		timeout, most time.Duration
		cancel        bool
	}{
		"no server":             {mood: outage, most: 2 * time.Second},
		"a refusal midway":      {mood: failFor(1, time.Hour, failWith(ErrBucketRefuses)), most: 2 * time.Second},
		"busy for ever":         {mood: failFor(0, time.Hour, failWith(errSlowDown)), most: 10 * time.Minute},
		"busy, with a deadline": {mood: failFor(0, time.Hour, failWith(errSlowDown)), timeout: 30 * time.Second, most: 15 * time.Second},
		"busy, and cancelled":   {mood: failFor(0, time.Hour, failWith(errSlowDown)), cancel: true, most: time.Minute},
	} {
		runInBubble(t, name, func(t *testing.T) {
			dir, mem := remoteHistory(t, 200)
			b := &loggingBucket{memBucket: mem}
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			want := ErrBucket
			if c.timeout > 0 {
				ctx, cancel = context.WithTimeout(ctx, c.timeout)
				defer cancel()
			} else if c.cancel {
				time.AfterFunc(c.most, cancel)
				want = context.Canceled
			}
			b.behave(c.mood)
			began := time.Now()
			wantError(t, longWork(t, dir, b.connect)["cat"](ctx), want)
			took, warnings := time.Since(began), strings.Count(b.log.text.String(), "level=WARN")
			if took > c.most || warnings > 1+int(took/(10*time.Second)) {
				t.Errorf("it took %v, and warned %d times", took, warnings)
			}
		})
	}
}

func TestATricklingBucketIsReportedAndWaitedFor(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		dir, mem := remoteHistory(t, 200)
		b := &loggingBucket{memBucket: mem}
		cat := longWork(t, dir, b.connect)["cat"]
		check(cat(t.Context()))
		wantEqual(t, "the log of a quick bucket", b.log.text.String(), "")
		b.behave(bucketMood{serves: func(_ context.Context, r io.Reader) io.Reader {
			return readFunc(func(p []byte) (int, error) {
				time.Sleep(time.Second)
				return r.Read(p[:min(len(p), 10)])
			})
		}})
		check(cat(t.Context()))
		if n := strings.Count(b.log.text.String(), "bytes_so_far"); n < 2 {
			t.Errorf("progress is logged %d times", n)
		}
	})
}
