package daybook

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/daybook/daybook/internal/retry"
)

// taskRetry is the pause before failed work is tried again.
var taskRetry = retry.Policy{First: time.Second, Max: time.Minute}

// A Failure is background work that failed when it was last tried.
type Failure struct {
	// Task is "snapshot", "archive" or "upload".
	Task  string    `json:"task"`
	Error string    `json:"error"`
	Time  time.Time `json:"time"`
	// Count is how many times in a row it has failed.
	Count int `json:"count"`
}

// A task is one kind of background work, and has a goroutine of its own. Requests for it
// merge until it begins.
type task struct {
	name string
	// do fills in a run, and says whether trying again could cure its error.
	do      func(context.Context, *run) (again bool)
	logger  *slog.Logger
	observe func(TaskRun)
	wake    chan struct{}

	mu sync.Mutex
	// next is the run that has been asked for, if any.
	next    *run
	failure *Failure
}

// A run is one go at a task. done is closed when the rest is set.
type run struct {
	done     chan struct{}
	snapshot Snapshot
	archived ArchiveReport
	err      error
}

func newTask(name string, opts settings, do func(context.Context, *run) bool) *task {
	return &task{name: name, do: do, logger: opts.Logger, observe: opts.Observer.Task, wake: make(chan struct{}, 1)}
}

// loop is the task's goroutine. If first is set, a run is due when it fires.
func (t *task) loop(ctx context.Context, first <-chan time.Time) {
	pauses := taskRetry.Start()
	for due := first; ; {
		select {
		case <-ctx.Done():
			return
		case <-due:
			t.request()
		case <-t.wake:
		}
		r := t.begin()
		if r == nil || ctx.Err() != nil {
			continue
		}
		began := time.Now()
		again := t.do(ctx, r)
		if r.err != nil && ctx.Err() != nil {
			r.err = ErrClosed
		} else {
			t.report(r, time.Since(began))
		}
		close(r.done)

		if due = nil; r.err == nil {
			pauses.Reset()
		} else if again {
			due = time.After(pauses.Next())
		}
	}
}

// request asks for a run that begins after now.
func (t *task) request() *run {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.next == nil {
		t.next = &run{done: make(chan struct{})}
		nudge(t.wake)
	}
	return t.next
}

// suggest is request, unless the task is failing and has its own time to be tried again.
func (t *task) suggest() {
	if t.lastFailure() == nil {
		t.request()
	}
}

func nudge(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

// begin takes the run that has been asked for, or nil.
func (t *task) begin() *run {
	t.mu.Lock()
	defer t.mu.Unlock()
	r := t.next
	t.next = nil
	return r
}

// report tells the log, the observer and the status how a run has ended.
func (t *task) report(r *run, took time.Duration) {
	var failure *Failure
	if r.err != nil {
		t.logger.Error("background work failed", "task", t.name, "error", r.err)
		failure = &Failure{Task: t.name, Error: r.err.Error(), Time: time.Now().UTC(), Count: 1}
		if last := t.lastFailure(); last != nil {
			failure.Count += last.Count
		}
	}
	if t.observe != nil {
		t.observe(TaskRun{Task: t.name, Duration: took, Segments: r.archived.Archived + r.archived.Uploaded, Err: r.err})
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.failure = failure
}

// lastFailure returns nil unless the last run failed.
func (t *task) lastFailure() *Failure {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.failure
}
