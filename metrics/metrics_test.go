package metrics

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"go.uber.org/goleak"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// An echo emits each input twice. Its snapshots fail while broken is set.
type echo struct {
	fixture.Stateless
	broken atomic.Bool
}

func emitTwice(in daybook.Input, emit func([]byte)) {
	if string(in.Data) == "panic" {
		panic("told to")
	}
	emit(in.Data)
	emit(in.Data)
}

func (e *echo) Snapshot() (io.WriterTo, error) {
	if e.broken.Load() {
		return nil, errors.New("out of order")
	}
	return new(bytes.Buffer), nil
}

// A rig is a watched journal.
type rig struct {
	*testing.T
	dir     string
	machine echo
	journal *daybook.Journal
	metrics *Metrics
	log     fixture.Log
}

func newRig(t *testing.T) *rig {
	r := &rig{T: t, dir: t.TempDir(), machine: echo{Stateless: emitTwice}, metrics: New()}
	def := daybook.Definition{Name: "echo", New: func([]byte) (daybook.Machine, error) { return &r.machine, nil }}
	var err error
	r.journal, err = daybook.Open(t.Context(), r.dir, def, daybook.Options{
		SegmentSize: 4 << 10, NoArchive: true, KeepSnapshots: 1,
		Observer: r.metrics.Observer(), Logger: slog.New(slog.NewTextHandler(&r.log, nil)),
	})
	r.must(err)
	r.metrics.Watch(r.journal)
	// Each scrape is to be fresh, however slow the machine.
	r.metrics.sampler.wait, r.metrics.sampler.cheap = time.Minute, time.Minute
	t.Cleanup(func() {
		r.metrics.Close()
		r.journal.Close()
	})
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) submit(n int) {
	for range n {
		_, err := r.journal.Submit(r.Context(), bytes.Repeat([]byte("x"), 500))
		r.must(err)
	}
}

func (r *rig) snapshot() {
	_, err := r.journal.Snapshot(r.Context())
	r.must(err)
}

func (r *rig) status() daybook.Status {
	status, err := r.journal.Reader().Status(r.Context(), daybook.StatusOptions{})
	r.must(err)
	return status
}

// A page is a scrape's values, by series.
type page map[string]float64

func scrape(t *testing.T, m *Metrics) page {
	t.Helper()
	answer := httptest.NewRecorder()
	m.Handler().ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	if answer.Code != http.StatusOK {
		t.Fatalf("a scrape got %d: %s", answer.Code, answer.Body)
	}
	p := page{}
	for line := range strings.Lines(answer.Body.String()) {
		if at := strings.LastIndexByte(line, ' '); line[0] != '#' {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[at:]), 64)
			if err != nil {
				t.Fatal(err)
			}
			p[line[:at]] = value
		}
	}
	return p
}

// want scrapes, and returns the page.
func want(t *testing.T, m *Metrics, values page) page {
	t.Helper()
	p := scrape(t, m)
	for series, value := range values {
		if got, ok := p[series]; !ok {
			t.Errorf("there is no %s", series)
		} else if got != value {
			t.Errorf("%s is %v, want %v", series, got, value)
		}
	}
	return p
}

func TestFailureCountersBeginAtZero(t *testing.T) {
	m := New()
	m.WatchTask("kafka", func() error { return nil })
	for _, task := range []string{"snapshot", "archive", "upload", "kafka"} {
		of := `{task="` + task + `"}`
		want(t, m, page{"daybook_task_failures_total" + of: 0, "daybook_task_runs_total" + of: 0, "daybook_task_consecutive_failures" + of: 0})
	}
}

func TestFiguresOfAJournalAtWork(t *testing.T) {
	r := newRig(t)
	want(t, r.metrics, page{"daybook_journal_up": 1, "daybook_status_up": 1, "daybook_snapshots": 0, "daybook_inputs_total": 0})
	r.submit(30)
	r.must(r.journal.Reader().SetCursor(t.Context(), "kafka", 25))
	beforeSnapshot := time.Now()
	r.snapshot()
	report, err := r.journal.Archive(t.Context())
	r.must(err)
	r.submit(5)

	s := r.status()
	p := want(t, r.metrics, page{
		`daybook_journal_info{journal="` + s.Journal + `",machine="echo"}`: 1,
		`daybook_inputs_total`: 35, `daybook_events_total`: 70,
		`daybook_commit_duration_seconds_count`: 35, `daybook_fsync_duration_seconds_count`: 35,
		`daybook_log_last_seq{log="input"}`: 35, `daybook_log_last_seq{log="events"}`: 70,
		`daybook_safe_point_seq{log="input"}`: 30, `daybook_safe_point_held{holder="snapshot",log="input"}`: 1,
		`daybook_safe_point_seq{log="events"}`: 25, `daybook_safe_point_held{holder="cursor:kafka",log="events"}`: 1,
		`daybook_cursor_seq{cursor="kafka"}`: 25, `daybook_cursor_lag_events{cursor="kafka"}`: 45,
		`daybook_snapshots`: 1, `daybook_snapshot_lag_inputs`: 5, `daybook_snapshot_bytes`: float64(s.Snapshots[0].Bytes),
		`daybook_task_runs_total{task="archive"}`: 1, `daybook_task_segments_total{task="archive"}`: float64(report.Archived),
		`daybook_log_segments{log="input",place="archive"}`:      float64(s.Input.Archived.Segments),
		`daybook_log_bytes{log="events",place="live"}`:           float64(s.Events.Live.Bytes),
		`daybook_log_stored_bytes{log="events",place="archive"}`: float64(s.Events.Archived.StoredBytes),
		`daybook_journal_problems`:                               0, `daybook_journal_warnings`: 0,
	})
	if age := p["daybook_snapshot_age_seconds"]; age <= 0 || age > time.Since(beforeSnapshot).Seconds() {
		t.Errorf("the snapshot's age is %v", age)
	}
	if fsync := p["daybook_fsync_duration_seconds_sum"]; fsync <= 0 || fsync >= p["daybook_commit_duration_seconds_sum"] {
		t.Errorf("fsyncs took %v of %v", fsync, p["daybook_commit_duration_seconds_sum"])
	}
	if p["daybook_disk_free_bytes"] <= 0 || p["go_goroutines"] <= 0 || report.Archived == 0 {
		t.Errorf("after %+v the page is %v", report, p)
	}

	r.must(r.journal.Reader().DropCursor(t.Context(), "kafka"))
	p = want(t, r.metrics, page{
		`daybook_safe_point_held{holder="snapshot",log="events"}`: 1,
		`daybook_log_archivable_segments{log="events"}`:           float64(r.status().Events.Archivable),
	})
	for series := range p {
		if strings.Contains(series, "kafka") || strings.HasPrefix(series, "daybook_bucket") {
			t.Errorf("%s is there with no cursor and no bucket", series)
		}
	}
}

func TestAJobThatAlwaysFailsShowsInLogStatusAndMetric(t *testing.T) {
	for task, c := range map[string]struct {
		set func(r *rig, broken bool)
		run func(r *rig) error
	}{
		"snapshot": {
			func(r *rig, broken bool) { r.machine.broken.Store(broken) },
			func(r *rig) error { _, err := r.journal.Snapshot(r.Context()); return err },
		},
		"archive": {
			// A segment with a changed record cannot be archived.
			func(r *rig, broken bool) {
				files, err := filepath.Glob(filepath.Join(r.dir, "events-*.log"))
				r.must(err)
				data, err := os.ReadFile(files[0])
				r.must(err)
				from, to := []byte("xyxxxxxx"), []byte("xxxxxxxx")
				if broken {
					from, to = to, from
				}
				r.must(os.WriteFile(files[0], bytes.Replace(data, from, to, 1), 0o600))
			},
			func(r *rig) error { _, err := r.journal.Archive(r.Context()); return err },
		},
	} {
		t.Run(task, func(t *testing.T) {
			r := newRig(t)
			r.submit(20)
			r.snapshot()
			c.set(r, true)
			for range 3 {
				if r.submit(1); c.run(r) == nil {
					t.Fatal("the job did not fail")
				}
			}
			// The journal's own retries may have added to the three.
			of := `{task="` + task + `"}`
			p := want(t, r.metrics, page{"daybook_journal_up": 1})
			if p["daybook_task_failures_total"+of] < 3 || p["daybook_task_consecutive_failures"+of] < 3 {
				t.Errorf("the page is %v", p)
			}
			if f := r.status().Failures; len(f) != 1 || f[0].Task != task || f[0].Count < 3 {
				t.Errorf("the status has the failures %+v", f)
			}
			if log := r.log.String(); strings.Count(log, `level=ERROR msg="background work failed" task=`+task) < 3 {
				t.Errorf("the log has:\n%s", log)
			}

			c.set(r, false)
			r.must(c.run(r))
			p = want(t, r.metrics, page{"daybook_task_consecutive_failures" + of: 0})
			if f := r.status().Failures; len(f) > 0 || p["daybook_task_failures_total"+of] < 3 {
				t.Errorf("once it works, the failures are %+v and the page is %v", f, p)
			}
		})
	}
}

func TestAScrapeTellsOfAJournalInTrouble(t *testing.T) {
	t.Run("stopped", func(t *testing.T) {
		r := newRig(t)
		r.submit(3)
		if _, err := r.journal.Submit(t.Context(), []byte("panic")); !errors.Is(err, daybook.ErrStopped) {
			t.Fatal(err)
		}
		want(t, r.metrics, page{"daybook_journal_up": 0, `daybook_log_last_seq{log="input"}`: 3})
	})
	t.Run("damaged", func(t *testing.T) {
		r := newRig(t)
		r.submit(30)
		files, err := filepath.Glob(filepath.Join(r.dir, "input-*.log"))
		r.must(err)
		r.must(os.Remove(files[1]))
		r.must(r.journal.Reader().SetCursor(t.Context(), "kafka", 25))
		r.must(os.WriteFile(filepath.Join(r.dir, "cursors", "kafka"), nil, 0o600))
		want(t, r.metrics, page{"daybook_status_up": 1, "daybook_journal_problems": 1, "daybook_journal_warnings": 1})
	})
	t.Run("unreadable", func(t *testing.T) {
		r := newRig(t)
		r.submit(3)
		want(t, r.metrics, page{"daybook_status_up": 1})
		cursors := filepath.Join(r.dir, "cursors")
		r.must(os.RemoveAll(cursors))
		r.must(os.Symlink(cursors, cursors))
		want(t, r.metrics, page{"daybook_status_up": 0, `daybook_log_last_seq{log="input"}`: 3})
	})
}

func TestATaskThatHasGivenUp(t *testing.T) {
	m := New()
	var err error
	m.WatchTask("kafka", func() error { return err })
	want(t, m, page{`daybook_task_stopped{task="kafka"}`: 0})
	err = errors.New("too large")
	want(t, m, page{`daybook_task_stopped{task="kafka"}`: 1})
}

// everything returns metrics in which every figure has a value.
func everything(t *testing.T) *Metrics {
	r := newRig(t)
	r.metrics.WatchTask("kafka", func() error { return nil })
	r.metrics.cluster = ledBy("a")
	r.metrics.sampler.read = func(context.Context, daybook.StatusOptions) (daybook.Status, error) {
		return daybook.Status{
			Machine: "not \xff \"text\"\n", Cursors: map[string]uint64{"ahead": 9},
			Events: daybook.LogStatus{LastSeq: 8, Remote: daybook.Totals{Segments: 2, Bytes: 300, StoredBytes: 40}},
			Panics: make([]daybook.SavedPanic, 2),
			Writer: &daybook.WriterStatus{Keys: 3, KeyWindow: 4, Repeats: 5, TimersFired: 6, Panics: 7, Rebuilding: true,
				Behind: []daybook.Backlog{{Of: "reader:kafka", Bytes: 8}}, MaxBacklog: 9, SlowedSeconds: 1.5,
			},
			Bucket: &daybook.BucketStatus{InputSeq: 5, EventSeq: 6, InputsBehind: 7, Pending: daybook.Totals{Segments: 3, Bytes: 900, StoredBytes: 80}},
		}, nil
	}
	return r.metrics
}

func TestFiguresOfTheBucket(t *testing.T) {
	want(t, everything(t), page{
		`daybook_bucket_seq{log="input"}`: 5, `daybook_bucket_seq{log="events"}`: 6, `daybook_bucket_lag_inputs`: 7,
		`daybook_bucket_pending_segments`: 3, `daybook_bucket_pending_bytes`: 80,
		`daybook_log_segments{log="events",place="remote"}`: 2, `daybook_log_stored_bytes{log="events",place="remote"}`: 40,
	})
}

func TestFiguresOfKeysTimersAndPanics(t *testing.T) {
	want(t, everything(t), page{
		`daybook_idempotency_keys`: 3, `daybook_idempotency_window_keys`: 4, `daybook_repeats_total`: 5, `daybook_timers_fired_total`: 6,
		`daybook_timer_overdue_seconds`: 0, `daybook_panics_total`: 7, `daybook_saved_panics`: 2, `daybook_rebuilding`: 1,
		`daybook_backlog_bytes{of="reader:kafka"}`: 8, `daybook_backlog_limit_bytes`: 9, `daybook_inputs_slowed_seconds_total`: 1.5,
	})
}

func TestATimerIsOverdueOnlyIfItWasWhenTheStatusWasRead(t *testing.T) {
	r := newRig(t)
	taken := time.Now().Add(-time.Hour)
	r.metrics.sampler.restUntil = time.Now().Add(time.Hour)
	for ahead, overdue := range map[time.Duration]float64{time.Minute: 0, -time.Minute: 60} {
		r.metrics.sampler.last = sample{taken: taken, status: &daybook.Status{Writer: &daybook.WriterStatus{NextTimer: taken.Add(ahead)}}}
		want(t, r.metrics, page{`daybook_timer_overdue_seconds`: overdue})
	}
}

func TestOddValuesStillKeepPrometheussRules(t *testing.T) {
	m := everything(t)
	want(t, m, page{`daybook_cursor_lag_events{cursor="ahead"}`: 0})
	if problems, err := testutil.CollectAndLint(m); err != nil || len(problems) > 0 {
		t.Errorf("the linter says %v, %v", problems, err)
	}
}
