package main

import (
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/command"
	"github.com/daybook/daybook/internal/s3test"
)

// tail measures what it costs to keep the whole journal in a bucket, and to come back from there.
func (b *bench) tail() {
	server := startBucket()
	defer server.Close()
	b.tailThroughput(server)
	b.tailResume(server)
	b.tailAck(server)
	b.tailSize(server)
}

// tailThroughput runs for several times the default MaxLag, so that shipping falls within it.
func (b *bench) tailThroughput(server *s3test.Server) {
	inputs := slices.Collect(market(3 * fullCommands))
	var behind []uint64
	feed := func(remote daybook.Remote) trial {
		return func() time.Duration {
			dir, opts := b.scratch(), manual(fullSegment)
			defer os.RemoveAll(dir)
			opts.Remote = remote
			j := b.open(dir, opts)
			took := timed(func() { b.feed(j, slices.Values(inputs)) })
			if bucket := b.status(dir).Bucket; bucket != nil {
				behind = append(behind, bucket.InputsBehind)
			}
			check(j.Close())
			emptyBucket(server)
			return took
		}
	}
	took := interleave(5, feed(daybook.Remote{}), feed(remoteAt("throughput")))
	t := b.report.table(fmt.Sprintf("Durable commands a second, with %v added to each request", remoteDelay), "journal", "commands a second", "not yet in the bucket at the end")
	t.add("without a bucket", perSecond(len(inputs), took[0]), "")
	t.add("shipping its tail", perSecond(len(inputs), took[1]), command.Count(quantile(behind, 0.5)))
	b.report.atLeast("inputs a second with the tail being shipped ÷ without a bucket", ratio(took[0], took[1]), 0.9)
}

// tailResume times the way from an empty folder to the first input. Both journals have the
// same number of inputs after their last snapshot.
func (b *bench) tailResume(server *s3test.Server) {
	const short, tail, segmentSize = 300_000, 50_000, 4 * mebibyte
	defer emptyBucket(server)
	var trials []trial
	var requests [2]int64
	for i, history := range []int{short, 10 * short} {
		inputs, opts := slices.Collect(market(history+tail+1)), manual(segmentSize)
		opts.Codec, opts.Remote = formPacked, remoteAt(fmt.Sprint("resume-", history))
		opts.Remote.Resume = true
		opts.Logger = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
		first := inputs[history+tail].Data
		lost := b.loseDisk(server, opts, inputs[:history], inputs[history:history+tail])
		trials = append(trials, func() time.Duration {
			emptyBucket(server)
			for key, content := range lost {
				server.Write(key, content)
			}
			dir, before := b.scratch(), server.Requests.Load()
			defer os.RemoveAll(dir)
			var j *daybook.Journal
			took := timed(func() {
				j = b.open(dir, opts)
				must(j.Submit(b.ctx, first))
			})
			requests[i] = server.Requests.Load() - before
			same("the inputs replayed", j.Recovery().Replayed, tail)
			check(j.Close())
			return took
		})
	}
	took := interleave(9, trials...)
	t := b.report.table("From an empty folder to the first input, with "+command.Count(tail)+" inputs after the snapshot", "inputs before it", "requests", "time")
	t.add(command.Count(short), fmt.Sprint(requests[0]), millis(took[0]))
	t.add(command.Count(10*short), fmt.Sprint(requests[1]), millis(took[1]))
	b.report.atMost("time to resume from a bucket with ten times the history", ratio(took[1], took[0]), 1.2)
}

// loseDisk returns the objects that a journal has in its bucket once it has archived some
// inputs and shipped some more, and before it is closed.
func (b *bench) loseDisk(server *s3test.Server, opts daybook.Options, archived, tail []daybook.Input) map[string][]byte {
	dir := b.scratch()
	defer os.RemoveAll(dir)
	emptyBucket(server)
	j := b.open(dir, opts)
	b.feed(j, slices.Values(archived))
	must(j.Snapshot(b.ctx))
	must(j.Archive(b.ctx))
	b.feed(j, slices.Values(tail))
	must(j.Archive(b.ctx)) // which returns once the bucket is complete
	objects := map[string][]byte{}
	for _, key := range server.Keys() {
		objects[key] = server.Read(key)
	}
	check(j.Close())
	return objects
}

// tailAck has each writer wait for its answer before it submits again.
func (b *bench) tailAck(server *s3test.Server) {
	const writers, each, leastRate = 64, 150, 1400
	defer emptyBucket(server)
	dir, opts := b.scratch(), manual(fullSegment)
	defer os.RemoveAll(dir)
	opts.Remote = remoteAt("ack")
	opts.Remote.Ack = daybook.AckBucket
	request := b.requestTime(opts.Remote)

	j, inputs := b.open(dir, opts), slices.Collect(market(writers*each))
	waits, before := make([]time.Duration, len(inputs)), server.Requests.Load()
	took := timed(func() {
		var running sync.WaitGroup
		for w := range writers {
			running.Go(func() {
				for i := w; i < len(inputs); i += writers {
					began := time.Now()
					must(j.Submit(b.ctx, inputs[i].Data))
					waits[i] = time.Since(began)
				}
			})
		}
		running.Wait()
	})
	requests := server.Requests.Load() - before
	check(j.Close())

	t := b.report.table(fmt.Sprintf("`Submit` with `--ack bucket`, from %d writers", writers), "one request", "p50", "p99", "inputs a second", "inputs a request")
	t.add(millis(request), millis(quantile(waits, 0.5)), millis(quantile(waits, 0.99)), perSecond(len(inputs), took), fmt.Sprint(int64(len(inputs))/requests))
	b.report.atMost("median wait with `--ack bucket` ÷ one request", ratio(quantile(waits, 0.5), request), 2.2)
	b.report.atLeast("inputs a second with `--ack bucket` ÷ "+command.Count(leastRate), float64(len(inputs))/took.Seconds()/leastRate, 1)
}

// requestTime is the median time of a small upload.
func (b *bench) requestTime(remote daybook.Remote) time.Duration {
	remote.URL += "-timing"
	bucket, content := must(remote.Connect(remote.Location)), strings.Repeat("x", 4096)
	var took []time.Duration
	for range 21 {
		began := time.Now()
		check(bucket.Put(b.ctx, "object", strings.NewReader(content), int64(len(content))))
		took = append(took, time.Since(began))
	}
	return quantile(took, 0.5)
}

// tailSize counts everything in the bucket, including the part of the tail that no archive
// covers yet, after a run that has shipped and deleted all the rest.
func (b *bench) tailSize(server *s3test.Server) {
	const commands, snapshotEvery = 3_000_000, 100_000
	defer emptyBucket(server)
	dir, opts := b.scratch(), manual(2*mebibyte)
	defer os.RemoveAll(dir)
	opts.NoArchive, opts.SnapshotEvery, opts.KeepSnapshots, opts.Remote = false, snapshotEvery, 1, remoteAt("size")
	j := b.open(dir, opts)
	b.feed(j, market(commands))
	must(j.Snapshot(b.ctx))
	must(j.Archive(b.ctx))
	check(j.Close())

	s := b.status(dir)
	same("the archives that wait for their upload", s.Bucket.Pending.Segments, 0)
	needed := s.Input.Archived.StoredBytes + s.Events.Archived.StoredBytes
	for _, snapshot := range s.Snapshots {
		needed += snapshot.Bytes
	}
	var stored int64
	keys := server.Keys()
	for _, key := range keys {
		stored += int64(len(server.Read(key)))
	}
	t := b.report.table("The bucket after "+command.Count(commands)+" commands, with `gzip`, 2 MiB segments and one snapshot kept", "archives and snapshots", "the whole bucket", "objects")
	t.add(command.Size(needed), command.Size(stored), command.Count(len(keys)))
	b.report.atMost("the bucket's size after archiving ÷ its archives and snapshots", ratio(stored, needed), 1.05)
}

func emptyBucket(server *s3test.Server) {
	for _, key := range server.Keys() {
		server.Delete(key)
	}
}
