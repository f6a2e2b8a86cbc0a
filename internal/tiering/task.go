package tiering

import (
	"context"
	"sync"
	"time"

	"github.com/daybook/daybook/internal/retry"
)

// taskRetry is the pause before failed work is retried.
var taskRetry = retry.Policy{First: time.Second, Max: time.Minute}

// A Failure is a task whose last run failed. Package daybook documents its fields.
type Failure struct {
	Task  string
	Error string
	Time  time.Time
	Count int
}

// A Run describes one run of a task that has ended. Package daybook documents its fields.
type Run struct {
	Task     string
	Duration time.Duration
	Segments int
	Err      error
}

// A result is what one run of a task has done.
type result struct {
	snapshot Snapshot
	segments int
	err      error
	// lasting says that a retry would not cure err.
	lasting bool
	// idle says that there was nothing to do, which is not worth a report.
	idle bool
	// answersNext gives err to the request that was made during the run too, in place of a run of its own.
	answersNext bool
}

// A request asks for one run. done is closed when the result is set.
type request struct {
	done chan struct{}
	result
}

// A task is one kind of background work, and has a goroutine of its own. Requests for it
// merge until a run begins.
type task struct {
	name   string
	do     func(context.Context) result
	report func(Run)
	wake   chan struct{}

	mu sync.Mutex
	// next is the request that no run has taken yet, if any.
	next    *request
	failure *Failure
}

func newTask(name string, do func(context.Context) result, report func(Run)) *task {
	return &task{name: name, do: do, report: report, wake: make(chan struct{}, 1)}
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
		r := t.take()
		if r == nil || ctx.Err() != nil {
			continue
		}
		began := time.Now()
		r.result = t.do(ctx)
		if r.err != nil && ctx.Err() != nil {
			return // the journal has ended, which is what a waiter is told
		}
		t.finish(r, time.Since(began))

		switch due = nil; {
		case r.err == nil:
			pauses.Reset()
		case !r.lasting:
			due = time.After(pauses.Next())
		}
	}
}

// request asks for a run that begins after now.
func (t *task) request() *request {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.next == nil {
		t.next = &request{done: make(chan struct{})}
		nudge(t.wake)
	}
	return t.next
}

// suggest is request, unless the task is failing and has its own time to be retried.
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

// take returns the waiting request, or nil.
func (t *task) take() *request {
	t.mu.Lock()
	defer t.mu.Unlock()
	r := t.next
	t.next = nil
	return r
}

// finish reports how a run has ended, and then answers its request.
func (t *task) finish(r *request, took time.Duration) {
	defer close(r.done)
	if !r.idle {
		t.report(Run{Task: t.name, Duration: took, Segments: r.segments, Err: r.err})
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	before := t.failure
	t.failure = nil
	if r.err != nil {
		t.failure = &Failure{Task: t.name, Error: r.err.Error(), Time: time.Now().UTC(), Count: 1}
		if before != nil {
			t.failure.Count += before.Count
		}
	}
	if r.answersNext && t.next != nil {
		t.next.err = r.err
		close(t.next.done)
		t.next = nil
	}
}

// lastFailure returns nil unless the last run failed.
func (t *task) lastFailure() *Failure {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.failure
}
