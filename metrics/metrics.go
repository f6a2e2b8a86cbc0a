// Package metrics exports a journal's metrics to Prometheus. Every name begins with daybook_,
// and deploy/alerts.yml in the repository has alert rules for them.
//
//	m := metrics.New()
//	defer m.Close()
//	j, err := daybook.Open(ctx, dir, def, daybook.Options{Observer: m.Observer()})
//	m.Watch(j)
//	http.Handle("/metrics", m.Handler())
//
// A scrape never fails because of the journal. If that has stopped or is damaged, or its
// status cannot be read, a gauge says so.
package metrics

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/cluster"
)

// maxScrapes is how many the handler serves at once. More get 503.
const maxScrapes = 8

var (
	journalUp   = describe("journal_up", "1 while the journal takes inputs, 0 once it has stopped or been closed.")
	taskStopped = describe("task_stopped", "1 if background work has given up, and needs an operator.", "task")
)

// Metrics are the metrics of one journal. Serve them with [Metrics.Handler], or register
// them as a [prometheus.Collector]. The methods may be called from many goroutines.
type Metrics struct {
	work *work

	mu      sync.Mutex
	journal *daybook.Journal
	sampler *sampler
	tasks   map[string]func() error
	// cluster is nil unless the journal is a node.
	cluster func(context.Context) cluster.Status
}

// New returns metrics that have no journal yet. Give them one with [Metrics.Watch].
func New() *Metrics {
	return &Metrics{work: newWork(), tasks: map[string]func() error{}}
}

// Observer returns the observer that counts and times the journal's work. Pass it in
// [daybook.Options], and to the journal's Kafka publisher.
func (m *Metrics) Observer() daybook.Observer {
	return daybook.Observer{Commit: m.work.commit, Task: m.work.task}
}

// Watch exports the gauges that come from j's status. It replaces any earlier journal.
func (m *Metrics) Watch(j *daybook.Journal) {
	m.watch(j, newSampler(j.Reader().Status))
}

// WatchTask adds background work that runs beside the journal, such as a Kafka publisher,
// and reports to [Metrics.Observer] under this name. Its counters exist from now on.
// The function stopped must return the error that made the task give up, or nil.
func (m *Metrics) WatchTask(name string, stopped func() error) {
	m.work.declare(name)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.tasks[label(name)] = stopped
}

// Close stops watching the journal, and cancels any reading of its status that is still
// running after its scrape has ended.
func (m *Metrics) Close() { m.watch(nil, nil) }

func (m *Metrics) watch(j *daybook.Journal, s *sampler) {
	m.mu.Lock()
	old := m.sampler
	m.journal, m.sampler, m.cluster = j, s, nil
	m.mu.Unlock()
	if old != nil {
		old.close()
	}
}

// Handler serves these metrics, and the usual ones of the process and the Go runtime.
func (m *Metrics) Handler() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(m, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{
		ErrorHandling:       promhttp.ContinueOnError,
		MaxRequestsInFlight: maxScrapes,
		// A compressor takes far more memory than these few kilobytes.
		DisableCompression: true,
	})
}

// Describe implements [prometheus.Collector].
func (m *Metrics) Describe(descs chan<- *prometheus.Desc) {
	for _, c := range m.work.collectors() {
		c.Describe(descs)
	}
	descs <- journalUp
	descs <- taskStopped
	for _, d := range slices.Concat(statusGauges, clusterGauges) {
		descs <- d
	}
}

// Collect implements [prometheus.Collector]. It waits at most a second for the journal's
// status, and otherwise reports the previous one.
func (m *Metrics) Collect(out chan<- prometheus.Metric) {
	m.mu.Lock()
	journal, sampler, tasks, node := m.journal, m.sampler, maps.Clone(m.tasks), m.cluster
	m.mu.Unlock()
	g := gauges(out)
	if journal != nil {
		g.sample(sampler.sample())
		g.flag(journalUp, journal.Err() == nil)
	}
	if node != nil {
		m.collectCluster(g, node)
	}
	for name, stopped := range tasks {
		g.flag(taskStopped, stopped() != nil, name)
	}
	for _, c := range m.work.collectors() {
		c.Collect(out)
	}
}
