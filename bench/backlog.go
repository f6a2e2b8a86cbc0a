package main

import (
	"context"
	"iter"
	"log/slog"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/command"
	"github.com/daybook/daybook/internal/exchange"
	"github.com/daybook/daybook/internal/recordjson"
	"github.com/daybook/daybook/kafka"
)

// backlog feeds a journal as fast as it takes commands, for one run and for one ten times as long, and watches how
// far the archiver and the publisher fall behind. Segments, the distance between snapshots and the limit are a
// sixteenth of their defaults, so that the short run reaches the limit.
func (b *bench) backlog() {
	const short, limit = 700_000, 32 * mebibyte
	t := b.report.table("The largest backlog under full load, with 4 MiB segments",
		"work", "`MaxBacklog`", "commands", "commands a second", "backlog", "p99 of `Enqueue`")
	for _, work := range []string{"archiving", "publishing"} {
		run := func(label string, maxBacklog int64, commands int) int64 {
			most, took, waits := b.flood(work == "publishing", maxBacklog, commands)
			t.add(work, label, command.Count(commands), perSecond(commands, took), command.Size(most), millis(quantile(waits, 0.99)))
			return most
		}
		run("off", -1, 2*short)
		once, tenTimes := run("32 MiB", limit, short), run("32 MiB", limit, 10*short)
		b.report.atMost("the backlog of "+work+" under full load, with ten times the run", ratio(tenTimes, once), 1.5)
	}
}

// flood returns the largest backlog in bytes. It goes by the status of the files and by what the broker has
// received, and not by the writer's own estimate.
func (b *bench) flood(publish bool, maxBacklog int64, commands int) (most int64, took time.Duration, waits []time.Duration) {
	const segmentSize = fullSegment / 16
	dir := b.scratch()
	defer os.RemoveAll(dir)
	j := b.open(dir, daybook.Options{
		Setup: exchange.DefaultSetup().Append(nil), SegmentSize: segmentSize, SnapshotEvery: 1_000_000 / 16, MaxBacklog: maxBacklog, Logger: warningsOnly,
	})
	defer j.Close()
	ctx, stop := context.WithCancel(b.ctx)
	var others sync.WaitGroup
	backlog := func(s daybook.Status) int64 { return int64(s.Input.Archivable+s.Events.Archivable) * segmentSize }
	if publish {
		received, closeBroker := b.publish(ctx, j, &others)
		defer closeBroker()
		backlog = func(s daybook.Status) int64 {
			bytesEach := float64(s.Events.Live.Bytes+s.Events.Archived.Bytes) / float64(max(s.Events.LastSeq, 1))
			return int64(float64(int64(s.Events.LastSeq)-received()) * bytesEach)
		}
	}
	others.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
			most = max(most, backlog(must(j.Reader().Status(b.ctx, daybook.StatusOptions{}))))
		}
	})
	took = timed(func() {
		for batch := range batchesAhead(commands) {
			began := time.Now()
			must(j.Enqueue(b.ctx, batch))
			waits = append(waits, time.Since(began))
		}
	})
	stop()
	others.Wait()
	return most, took, waits
}

// batchesAhead makes up the market on another goroutine, which stands for the clients' use of a core.
func batchesAhead(commands int) iter.Seq[[]daybook.Input] {
	return func(yield func([]daybook.Input) bool) {
		batches := make(chan []daybook.Input, 64)
		go func() {
			defer close(batches)
			batch := make([]daybook.Input, 0, batchSize)
			for in := range market(commands) {
				if batch = append(batch, in); len(batch) == batchSize {
					batches <- slices.Clone(batch)
					batch = batch[:0]
				}
			}
		}()
		for batch := range batches {
			yield(batch)
		}
	}
}

// publish runs a publisher, as serve does, until ctx ends. The broker counts the events that it gets, and keeps none.
func (b *bench) publish(ctx context.Context, j *daybook.Journal, running *sync.WaitGroup) (received func() int64, closeBroker func()) {
	broker := must(kfake.NewCluster(kfake.NumBrokers(1), kfake.DefaultNumPartitions(1)))
	var count atomic.Int64
	broker.ControlKey(kmsg.Produce.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		broker.KeepControl()
		topic, answer := request.(*kmsg.ProduceRequest).Topics[0], request.ResponseKind().(*kmsg.ProduceResponse)
		var batch kmsg.RecordBatch
		check(batch.ReadFrom(topic.Partitions[0].Records))
		partition := kmsg.ProduceResponseTopicPartition{BaseOffset: count.Add(int64(batch.NumRecords)) - int64(batch.NumRecords)}
		answer.Topics = []kmsg.ProduceResponseTopic{{Topic: topic.Topic, TopicID: topic.TopicID, Partitions: []kmsg.ProduceResponseTopicPartition{partition}}}
		return answer, nil, true
	})
	eventJSON := exchange.Definition().EventJSON
	publisher := must(kafka.New(ctx, j.Reader(), kafka.Options{
		Brokers: broker.ListenAddrs(), Logger: warningsOnly,
		Value: func(dst []byte, event daybook.Event) ([]byte, error) {
			return recordjson.AppendEvent(dst, &event, eventJSON), nil
		},
	}))
	running.Go(func() { check(publisher.Run(ctx)) })
	return count.Load, broker.Close
}

var warningsOnly = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
