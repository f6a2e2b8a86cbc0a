package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/daybook/daybook"
)

// latencyBuckets run from a fast disk's fsync to a stall, in seconds.
var latencyBuckets = []float64{.0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 10}

// A work is the figures that an observer is told.
type work struct {
	commits, fsyncs prometheus.Histogram
	inputs, events  prometheus.Counter

	runs, failures, seconds, segments *prometheus.CounterVec
	failing                           *prometheus.GaugeVec
}

func newWork() *work {
	latency := func(name, help string) prometheus.Histogram {
		return prometheus.NewHistogram(prometheus.HistogramOpts{Name: prefix + name, Help: help, Buckets: latencyBuckets})
	}
	counter := func(name, help string) prometheus.Counter {
		return prometheus.NewCounter(prometheus.CounterOpts{Name: prefix + name, Help: help})
	}
	byTask := func(name, help string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: prefix + name, Help: help}, []string{"task"})
	}
	w := &work{
		commits:  latency("commit_duration_seconds", "Time from the arrival of a commit's first input until all its inputs could be answered."),
		fsyncs:   latency("fsync_duration_seconds", "Time of a commit's fsync."),
		inputs:   counter("inputs_total", "Inputs that this process has made durable."),
		events:   counter("events_total", "Events of the inputs that this process has made durable."),
		runs:     byTask("task_runs_total", "Runs of background work, failed ones included."),
		failures: byTask("task_failures_total", "Runs of background work that failed."),
		seconds:  byTask("task_seconds_total", "Time that background work has taken."),
		segments: byTask("task_segments_total", "Segments that background work has archived or uploaded."),
		failing: prometheus.NewGaugeVec(prometheus.GaugeOpts{
			Name: prefix + "task_consecutive_failures", Help: "Runs of background work that have failed since one last succeeded.",
		}, []string{"task"}),
	}
	for _, task := range []string{"snapshot", "archive", "snapshot-archive", "upload", "manifest", "rekey", "tail", "digest", "prune"} {
		w.declare(task)
	}
	return w
}

func (w *work) collectors() []prometheus.Collector {
	return []prometheus.Collector{w.commits, w.fsyncs, w.inputs, w.events, w.runs, w.failures, w.seconds, w.segments, w.failing}
}

// declare makes a task's series, since Prometheus sees no increase in one that begins at 1.
func (w *work) declare(task string) {
	task = label(task)
	for _, counter := range []*prometheus.CounterVec{w.runs, w.failures, w.seconds, w.segments} {
		counter.WithLabelValues(task)
	}
	w.failing.WithLabelValues(task)
}

func (w *work) commit(c daybook.Commit) {
	w.commits.Observe(c.Duration.Seconds())
	w.fsyncs.Observe(c.Fsync.Seconds())
	w.inputs.Add(float64(c.Inputs))
	w.events.Add(float64(c.Events))
}

func (w *work) task(r daybook.TaskRun) {
	task := label(r.Task)
	w.runs.WithLabelValues(task).Inc()
	w.seconds.WithLabelValues(task).Add(r.Duration.Seconds())
	w.segments.WithLabelValues(task).Add(float64(r.Segments))
	if r.Err == nil {
		w.failing.WithLabelValues(task).Set(0)
		return
	}
	w.failures.WithLabelValues(task).Inc()
	w.failing.WithLabelValues(task).Inc()
}
