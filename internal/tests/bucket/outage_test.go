package bucket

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

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
)

// A loggingBucket gives the journal a logger for its requests.
type loggingBucket struct {
	*fixture.Bucket
	log fixture.Log
}

func (b *loggingBucket) Logger() *slog.Logger { return b.log.Logger() }

func (b *loggingBucket) connect(daybook.Location) (daybook.Bucket, error) { return b, nil }

var errSlowDown = fmt.Errorf("SlowDown: %w", daybook.ErrBucketBusy)

// failFor lets some requests through, and then fails all for a while.
func failFor(after int32, d time.Duration, fail func(context.Context) error) fixture.BucketFaults {
	var requests atomic.Int32
	var until atomic.Pointer[time.Time]
	return fixture.BucketFaults{Before: func(ctx context.Context, _, _ string) error {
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
func longWork(t *testing.T, dir string, connect daybook.Connector) map[string]func(context.Context) error {
	reader := func() *daybook.Reader {
		return must.Get(daybook.OpenReader(dir, daybook.ReadOptions{Connect: connect}))
	}
	errOf := func(_ any, err error) error { return err }
	return map[string]func(context.Context) error{
		"cat": func(ctx context.Context) error { return errOf(fixture.Collect(reader().Events(ctx, 1))) },
		"check": func(ctx context.Context) error {
			return errOf(reader().Check(ctx, fixture.ChainDef, daybook.CheckOptions{}))
		},
		"verify": func(ctx context.Context) error { return errOf(reader().Verify(ctx, daybook.VerifyOptions{})) },
		"backup": func(ctx context.Context) error {
			return errOf(reader().Backup(ctx, t.TempDir(), daybook.BackupOptions{}))
		},
		"restore": func(ctx context.Context) error {
			return errOf(reader().Restore(ctx, t.TempDir(), fixture.ChainDef, daybook.RestoreOptions{}))
		},
		"repair": func(ctx context.Context) error {
			return errOf(daybook.Repair(ctx, dir, fixture.ChainDef, daybook.RepairOptions{Remote: daybook.Remote{Connect: connect}}))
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
		"silent midway":          {1, func(ctx context.Context) error { return fixture.Silence.Before(ctx, "", "") }},
	} {
		fixture.RunInBubble(t, name, func(t *testing.T) {
			dir, mem := fixture.RemoteHistory(t, 200)
			var b *loggingBucket
			for work, do := range longWork(t, dir, func(daybook.Location) (daybook.Bucket, error) { return b, nil }) {
				b = &loggingBucket{Bucket: mem}
				b.Inject(failFor(c.after, 4*time.Minute, c.fail))
				if err := do(t.Context()); err != nil || !b.log.Has("is being asked again") {
					t.Errorf("%s gives %v, and logs %q", work, err, b.log.String())
				}
			}
		})
	}
}

func TestArchiveWaitsOutABusyBucket(t *testing.T) {
	fixture.InBubble(t, func(t *testing.T) {
		var log fixture.Log
		dir, b := fixture.History(t, fixture.SmallOptions(), 200), fixture.NewBucket()
		b.Inject(failFor(3, 4*time.Minute, failWith(errSlowDown)))
		report := must.Get(daybook.Archive(t.Context(), dir, daybook.ArchiveOptions{Remote: b.Remote(), KeepSnapshots: 1, Logger: log.Logger()}))
		must.Equal(t, "the uploads", report.Uploaded, len(b.Archives()))
		must.Equal(t, "the warning", log.Has("SlowDown"), true)
	})
}

func TestHowLongAFailureIsWaitedOut(t *testing.T) {
	for name, c := range map[string]struct {
		faults        fixture.BucketFaults
		timeout, most time.Duration
		cancel        bool
	}{
		"no server":             {faults: fixture.Outage, most: 2 * time.Second},
		"a refusal midway":      {faults: failFor(1, time.Hour, failWith(daybook.ErrBucketRefuses)), most: 2 * time.Second},
		"busy for ever":         {faults: failFor(0, time.Hour, failWith(errSlowDown)), most: 10 * time.Minute},
		"busy, with a deadline": {faults: failFor(0, time.Hour, failWith(errSlowDown)), timeout: 30 * time.Second, most: 15 * time.Second},
		"busy, and cancelled":   {faults: failFor(0, time.Hour, failWith(errSlowDown)), cancel: true, most: time.Minute},
	} {
		fixture.RunInBubble(t, name, func(t *testing.T) {
			dir, mem := fixture.RemoteHistory(t, 200)
			b := &loggingBucket{Bucket: mem}
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			want := daybook.ErrBucket
			if c.timeout > 0 {
				ctx, cancel = context.WithTimeout(ctx, c.timeout)
				defer cancel()
			} else if c.cancel {
				time.AfterFunc(c.most, cancel)
				want = context.Canceled
			}
			b.Inject(c.faults)
			began := time.Now()
			must.Fail(t, longWork(t, dir, b.connect)["cat"](ctx), want)
			took, warnings := time.Since(began), strings.Count(b.log.String(), "level=WARN")
			if took > c.most || warnings > 1+int(took/(10*time.Second)) {
				t.Errorf("it took %v, and warned %d times", took, warnings)
			}
		})
	}
}

func TestATricklingBucketIsReportedAndWaitedFor(t *testing.T) {
	fixture.InBubble(t, func(t *testing.T) {
		dir, mem := fixture.RemoteHistory(t, 200)
		b := &loggingBucket{Bucket: mem}
		cat := longWork(t, dir, b.connect)["cat"]
		must.Do(cat(t.Context()))
		must.Equal(t, "the log of a quick bucket", b.log.String(), "")
		b.Inject(fixture.BucketFaults{Serves: func(_ context.Context, r io.Reader) io.Reader {
			return fixture.ReadFunc(func(p []byte) (int, error) {
				time.Sleep(time.Second)
				return r.Read(p[:min(len(p), 10)])
			})
		}})
		must.Do(cat(t.Context()))
		if n := strings.Count(b.log.String(), "bytes_so_far"); n < 2 {
			t.Errorf("progress is logged %d times", n)
		}
	})
}
