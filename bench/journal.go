package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/command"
	"github.com/daybook/daybook/internal/exchange"
)

func (b *bench) throughput() {
	inputs := slices.Collect(market(fullCommands))
	bare := func() time.Duration {
		m := must(exchange.Definition().New(exchange.DefaultSetup().Append(nil)))
		return timed(func() {
			for i, in := range inputs {
				in.Seq = uint64(i + 1)
				m.Apply(in, func([]byte) {})
			}
		})
	}
	durable := func() time.Duration {
		dir := b.scratch()
		defer os.RemoveAll(dir)
		j := b.open(dir, manual(fullSegment))
		defer j.Close()
		return timed(func() {
			var last daybook.Pending
			for batch := range slices.Chunk(inputs, batchSize) {
				last = must(j.Enqueue(b.ctx, batch))
			}
			must(last.Wait(b.ctx))
		})
	}
	took := interleave(5, bare, durable)
	t := b.report.table("Encoded commands a second", "through", "commands a second")
	t.add("the bare engine", perSecond(len(inputs), took[0]))
	t.add("the journal, durable", perSecond(len(inputs), took[1]))
	b.report.atLeast("commands a second through the journal ÷ the bare engine", ratio(took[0], took[1]), 0.5)
}

// latency submits at a steady rate with the archiver idle, then for as long as it takes over two full segments, and
// then beside the control: a process that has nothing to do with the journal, and keeps one core busy.
func (b *bench) latency() {
	const rate, rounds, length = 2000, 5, 2 * time.Second
	const idle, archiving, control = 0, 1, 2
	var orders [][]byte
	for in := range market(fullCommands + 120*rate) {
		orders = append(orders, in.Data)
	}
	orders = slices.Clone(orders[fullCommands:])
	source := b.fullHistory("")

	t := b.report.table(fmt.Sprintf("`Submit` at %s commands a second", command.Count(rate)), "codec", "beside", "p50", "p90", "p99")
	for _, c := range []string{formGzip, formPacked} {
		var p50, p90, p99 [3][]time.Duration
		for range rounds {
			dir, opts, left := b.clone(source), manual(fullSegment), orders
			opts.Codec = c
			j := b.open(dir, opts)
			measure := func(i int, during func()) {
				settle()
				waits := b.submitSteadily(j, left, rate, during)
				p50[i], p90[i] = append(p50[i], quantile(waits, 0.5)), append(p90[i], quantile(waits, 0.9))
				p99[i], left = append(p99[i], quantile(waits, 0.99)), left[len(waits):]
			}
			measure(idle, func() { time.Sleep(length) })
			measure(archiving, func() { same("the segments archived", must(j.Archive(b.ctx)).Archived, 2) })
			busy := startProcess(b.helper("busy", ""), os.DevNull)
			measure(control, func() { time.Sleep(length) })
			busy.end(syscall.SIGKILL)
			check(j.Close())
			check(os.RemoveAll(dir))
		}
		for i, state := range []string{"nothing", "the archiver", "an unrelated busy process"} {
			t.add("`"+c+"`", state, millis(quantile(p50[i], 0.5)), millis(quantile(p90[i], 0.5)), millis(quantile(p99[i], 0.5)))
		}
		what, tail := "p99 of `Submit` while archiving with `"+c+"` ÷ ", quantile(p99[archiving], 0.5)
		b.report.atMost(what+"idle", ratio(tail, quantile(p99[idle], 0.5)), 2)
		b.report.atMost(what+"beside an unrelated busy process", ratio(tail, quantile(p99[control], 0.5)), 1)
	}
}

// runBusy keeps one core busy until it is killed.
func runBusy() int {
	for { //nolint:revive,staticcheck // using the processor is its purpose
	}
}

// submitSteadily submits until during returns. Each wait counts from when its command was
// due, so a stall shows in every command that it holds up.
func (b *bench) submitSteadily(j *daybook.Journal, orders [][]byte, rate int, during func()) []time.Duration {
	ctx, stop := context.WithCancel(b.ctx)
	var callers sync.WaitGroup
	callers.Go(func() {
		defer stop()
		during()
	})
	period := time.Second / time.Duration(rate)
	clock, began := startClock(period)
	defer clock.Close()
	waits, n := make([]time.Duration, len(orders)), 0
	for ; ctx.Err() == nil; n++ {
		i, due := n, began.Add(time.Duration(n+1)*period)
		for time.Now().Before(due) {
			must(clock.Read(make([]byte, 8)))
		}
		callers.Go(func() {
			must(j.Submit(b.ctx, orders[i]))
			waits[i] = time.Since(due)
		})
	}
	callers.Wait()
	return waits[:n]
}

// startClock returns a file that becomes readable once in each period. The runtime's own
// timers are no finer than a millisecond, and a file wakes its reader as a socket would.
func startClock(period time.Duration) (*os.File, time.Time) {
	fd, began := must(unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK)), time.Now()
	every := unix.NsecToTimespec(int64(period))
	check(unix.TimerfdSettime(fd, 0, &unix.ItimerSpec{Value: every, Interval: every}, nil))
	return os.NewFile(uintptr(fd), "clock"), began
}

// restart opens journals that have the same number of inputs after their last snapshot.
func (b *bench) restart() {
	const short, tail, segmentSize = 300_000, 50_000, 4 * mebibyte
	var trials []trial
	for _, history := range []int{short, 10 * short} {
		inputs, dir, opts := slices.Collect(market(history+tail)), b.scratch(), manual(segmentSize)
		opts.Codec = formPacked
		j := b.open(dir, opts)
		b.feed(j, slices.Values(inputs[:history]))
		must(j.Snapshot(b.ctx))
		must(j.Archive(b.ctx))
		b.feed(j, slices.Values(inputs[history:]))
		check(j.Close())
		trials = append(trials, func() time.Duration {
			check(os.Remove(filepath.Join(dir, b.status(dir).Snapshots[1].File))) // the shutdown snapshot
			took := timed(func() { j = b.open(dir, opts) })
			same("the inputs replayed", j.Recovery().Replayed, tail)
			check(j.Close())
			return took
		})
	}
	took := interleave(9, trials...)
	t := b.report.table("Restart with "+command.Count(tail)+" inputs after the snapshot", "inputs before it", "time")
	t.add(command.Count(short), millis(took[0]))
	t.add(command.Count(10*short), millis(took[1]))
	b.report.atMost("restart time with ten times the history", ratio(took[1], took[0]), 1.2)
}
