package kafka

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/goleak"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
)

func TestMain(m *testing.M) {
	// A franz-go consumer now and then leaves this goroutine behind when it is closed. Only the tests consume.
	goleak.VerifyTestMain(m, goleak.IgnoreTopFunction("github.com/twmb/franz-go/pkg/kgo.(*fetchManager).manageFetchConcurrency"))
}

const (
	topic = "daybook.events"
	// patience is how long a test waits for what must happen.
	patience = time.Minute
)

// The machine emits each line of its input as an event. An event's key is what stands
// before its first colon.
var definition = fixture.Stateless(func(in daybook.Input, emit func([]byte)) {
	for line := range bytes.SplitSeq(in.Data, []byte("\n")) {
		emit(line)
	}
}).Define("splitter")

func keyOf(dst []byte, event daybook.Event) ([]byte, error) {
	key, _, _ := bytes.Cut(event.Data, []byte(":"))
	return append(dst, key...), nil
}

// A rig is a journal and a cluster.
type rig struct {
	*testing.T
	dir     string
	journal *daybook.Journal
	reader  *daybook.Reader
	cluster *kfake.Cluster
	log     *fixture.Log
	opts    Options
	timing  timing
	// consumer has what a consumer needs to get in.
	consumer []kgo.Opt
	// events holds the data of event seq at seq-1.
	events []string
}

func newRig(t *testing.T, opts ...kfake.Opt) *rig {
	t.Parallel()
	r := &rig{T: t, dir: t.TempDir(), log: new(fixture.Log), timing: defaultTiming}
	r.timing.checkpoint, r.timing.linger = 5*time.Millisecond, 0
	r.timing.retry.First, r.timing.retry.Max, r.timing.remind = time.Millisecond, 20*time.Millisecond, time.Hour
	r.opts = Options{Topic: topic, Key: keyOf, Logger: slog.New(slog.NewTextHandler(r.log, nil))}
	var err error
	r.journal, err = daybook.Open(t.Context(), r.dir, definition, daybook.Options{SegmentSize: 64 << 10, SnapshotShare: 100, Logger: r.opts.Logger})
	must.Succeed(r, err)
	r.reader = r.journal.Reader()
	t.Cleanup(func() { r.journal.Close() })
	r.startCluster(opts...)
	return r
}

func (r *rig) startCluster(opts ...kfake.Opt) {
	cluster, err := kfake.NewCluster(append([]kfake.Opt{kfake.NumBrokers(1), kfake.DefaultNumPartitions(4)}, opts...)...)
	must.Succeed(r, err)
	r.Cleanup(cluster.Close)
	r.cluster, r.opts.Brokers = cluster, cluster.ListenAddrs()
}

// submit adds one input with these events.
func (r *rig) submit(events ...string) {
	r.Helper()
	_, err := r.journal.Submit(r.Context(), []byte(strings.Join(events, "\n")))
	must.Succeed(r, err)
	r.events = append(r.events, events...)
}

// fill adds n events of seven keys.
func (r *rig) fill(n int) {
	r.Helper()
	events := make([]string, n)
	for i := range events {
		seq := len(r.events) + i + 1
		events[i] = fmt.Sprintf("k%d:event %d", seq%7, seq)
	}
	r.submit(events...)
}

// A running is a publisher at work.
type running struct {
	*Publisher
	cancel context.CancelFunc
	ended  chan struct{}
	err    error
}

func (r *rig) start() *running {
	r.Helper()
	p, err := New(r.Context(), r.reader, r.opts)
	must.Succeed(r, err)
	p.timing, p.health.remind = r.timing, r.timing.remind
	ctx, cancel := context.WithCancel(r.Context())
	run := &running{Publisher: p, cancel: cancel, ended: make(chan struct{})}
	go func() {
		defer close(run.ended)
		run.err = p.Run(ctx)
	}()
	r.Cleanup(func() { <-run.ended })
	return run
}

// end waits for Run to return.
func (r *rig) end(p *running) error {
	r.Helper()
	select {
	case <-p.ended:
	case <-time.After(patience):
		r.Fatalf("Run goes on; the log has:\n%s", r.log)
	}
	return p.err
}

func (r *rig) stop(p *running) {
	r.Helper()
	p.cancel()
	must.Succeed(r, r.end(p))
}

func (r *rig) await(what string, holds func() bool) {
	r.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatalf("gave up waiting for %s; the log has:\n%s", what, r.log)
		}
	}
}

// cursor returns -1 if there is none.
func (r *rig) cursor() int {
	seq, err := r.reader.Cursor(context.Background(), "kafka")
	if err != nil {
		return -1
	}
	return int(seq)
}

func (r *rig) awaitCursor(seq int) {
	r.Helper()
	r.await(fmt.Sprint("the cursor to be ", seq), func() bool { return r.cursor() == seq })
}

func (r *rig) wantCursor(seq int) {
	r.Helper()
	if got := r.cursor(); got != seq {
		r.Fatalf("the cursor is %d, want %d", got, seq)
	}
}

// awaitFailure waits until p has failed a few times, the last with this text.
func (r *rig) awaitFailure(p *running, text string) {
	r.Helper()
	r.await("a failure with "+text, func() bool {
		f := p.Failure()
		return f != nil && f.Count >= 3 && f.Task == "kafka" && strings.Contains(f.Error, text)
	})
}

// consume returns all that the topic holds, each partition in its order.
func (r *rig) consume() []*kgo.Record {
	r.Helper()
	var total int64
	for _, p := range r.cluster.PartitionInfos(r.opts.Topic) {
		total += p.HighWatermark
	}
	client, err := kgo.NewClient(append(r.consumer, kgo.SeedBrokers(r.cluster.ListenAddrs()...), kgo.ConsumeTopics(r.opts.Topic),
		kgo.DisableClientMetrics(), kgo.DisableFetchSessions(), kgo.FetchMaxWait(50*time.Millisecond))...)
	must.Succeed(r, err)
	defer client.Close()
	ctx, cancel := context.WithTimeout(r.Context(), patience)
	defer cancel()
	var records []*kgo.Record
	for int64(len(records)) < total {
		fetches := client.PollFetches(ctx)
		must.Succeed(r, fetches.Err())
		records = append(records, fetches.Records()...)
	}
	return records
}

// received returns the seqs that a consumer keeps when it drops repeats, sorted. It
// checks each record, and that dropping by key and by partition come to the same.
func (r *rig) received() []int {
	r.Helper()
	info, err := r.reader.Info(r.Context())
	must.Succeed(r, err)
	var seqs []int
	byKey, byPartition := map[string]int{}, map[int32]int{}
	for _, record := range r.consume() {
		h := record.Headers
		if len(h) != 3 || h[0].Key != "journal" || string(h[0].Value) != info.Journal || h[1].Key != "seq" || h[2].Key != "checksum" {
			r.Fatalf("a record has the headers %q", h)
		}
		seq, err := strconv.Atoi(string(h[1].Value))
		must.Succeed(r, err)
		if event := r.events[seq-1]; string(record.Value) != event || record.Value == nil || !strings.HasPrefix(event, string(record.Key)) {
			r.Fatalf("event %d is %.40q, and came as %.40q with the key %.40q", seq, event, record.Value, record.Key)
		}
		fresh := seq > byKey[string(record.Key)]
		if fresh != (seq > byPartition[record.Partition]) {
			r.Fatalf("event %d is a repeat by its key or its partition, and not by the other", seq)
		}
		if fresh {
			byKey[string(record.Key)], byPartition[record.Partition] = seq, seq
			seqs = append(seqs, seq)
		}
	}
	slices.Sort(seqs)
	return seqs
}

func span(first, last int) (seqs []int) {
	for seq := first; seq <= last; seq++ {
		seqs = append(seqs, seq)
	}
	return seqs
}

func (r *rig) wantReceived(want ...int) {
	r.Helper()
	if got := r.received(); !slices.Equal(got, want) {
		r.Fatalf("a consumer gets %d events, want %d: %.200s", len(got), len(want), fmt.Sprint(got))
	}
}

// wantAll waits for the publisher to catch up. A consumer must then get every event.
func (r *rig) wantAll() {
	r.Helper()
	r.awaitCursor(len(r.events))
	r.wantReceived(span(1, len(r.events))...)
}

func (r *rig) wantLogged(text string, times int) {
	r.Helper()
	if got := strings.Count(r.log.String(), text); got != times {
		r.Fatalf("%q is logged %d times, want %d:\n%s", text, got, times, r.log)
	}
}
