package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/exchange"
	"github.com/daybook/daybook/internal/idempotency"
)

const keyedBound = 0.85

// keys compares calls with and without a key on two journals that get the same commands. The window is full
// from the start, so each new key is looked up among a million, and pushes one out.
func (b *bench) keys() {
	var journals [2]*daybook.Journal
	for i := range journals {
		dir := b.scratch()
		defer os.RemoveAll(dir)
		journals[i] = b.open(dir, manual(fullSegment))
		defer journals[i].Close()
	}
	b.keyCosts(journals[1])

	const rounds = 9
	loads := []load{{"one writer", 1, 2000, 1}, {"64 writers", 64, 800, 1}, {"batches of 100 from 8 writers", 8, 100, 100}}
	total := 0
	for _, l := range loads {
		total += rounds * l.total()
	}
	var commands []daybook.Input
	for in := range market(total) {
		commands = append(commands, daybook.Input{Data: in.Data})
	}
	var sent [2]int
	t := b.report.table("Commands a second with a full window of keys", "calls", "without keys", "each with a key")
	for _, l := range loads {
		side := func(i int) trial {
			return func() time.Duration {
				var requests []daybook.Request
				for inputs := range slices.Chunk(commands[sent[i]:][:l.total()], l.records) {
					request := daybook.Request{Caller: "trader", Inputs: inputs}
					if i == 1 {
						request.Key = keyOf(sent[i] + len(requests))
					}
					requests = append(requests, request)
				}
				sent[i] += l.total()
				return timed(func() {
					dealOut(l.writers, len(requests), func(n int) {
						same("whether a call is a repeat", must(journals[i].SubmitRequest(b.ctx, requests[n]))[0].Repeat, false)
					})
				})
			}
		}
		took := interleave(rounds, side(0), side(1))
		t.add(l.name, perSecond(l.total(), took[0]), perSecond(l.total(), took[1]))
		b.report.atLeast("commands a second with keys ÷ without, "+l.name, ratio(took[0], took[1]), keyedBound)
	}
}

// keyOf returns a key that is as long as a UUID.
func keyOf(n int) string { return fmt.Sprintf("%036d", n) }

// dealOut calls do for each number below n, on some goroutines that take them in turn.
func dealOut(goroutines, n int, do func(int)) {
	var all sync.WaitGroup
	for first := range goroutines {
		all.Go(func() {
			for i := first; i < n; i += goroutines {
				do(i)
			}
		})
	}
	all.Wait()
}

// filler is a command that the exchange rejects, and so leaves its state as it is.
var filler = (&exchange.Command{Type: exchange.Cancel, Account: exchange.MustName("nobody"), ID: 1}).Append(nil)

func (b *bench) fillWindow(j *daybook.Journal) {
	dealOut(1024, idempotency.DefaultWindow, func(n int) { must(j.SubmitOnce(b.ctx, strconv.Itoa(n), filler)) })
}

// keyCosts fills the window of an empty journal, and measures its keys and their repeats.
func (b *bench) keyCosts(j *daybook.Journal) {
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // the second empties the pools
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	before := heap()
	b.fillWindow(j)
	inMemory := (heap() - before) / idempotency.DefaultWindow
	inSnapshot := float64(must(j.Snapshot(b.ctx)).Bytes) / idempotency.DefaultWindow
	t := b.report.table("What a key costs in a full window", "where", "bytes")
	t.add("memory", fmt.Sprintf("%.1f", inMemory))
	t.add("a snapshot", fmt.Sprintf("%.1f", inSnapshot))
	b.report.atMost("memory for each key ÷ 40 bytes", inMemory/40, 1)

	t = b.report.table("A repeat of a random key", "its first call is in", "p50", "p99")
	repeats := func(where string, from, to int) {
		random := rand.New(rand.NewPCG(1, 1))
		waits := make([]time.Duration, 500)
		settle()
		for i := range waits {
			key, began := strconv.Itoa(from+random.IntN(to-from)), time.Now()
			same("whether a call is a repeat", must(j.SubmitOnce(b.ctx, key, filler)).Repeat, true)
			waits[i] = time.Since(began)
		}
		t.add(where, millis(quantile(waits, 0.5)), millis(quantile(waits, 0.99)))
	}
	repeats("a live segment", 0, idempotency.DefaultWindow)
	// Enough follows to finish the segments that have the keys.
	b.feed(j, slices.Values(slices.Repeat([]daybook.Input{{Data: filler}}, 2*idempotency.DefaultWindow)))
	for range 3 { // as many as are kept
		must(j.Submit(b.ctx, filler))
		must(j.Snapshot(b.ctx))
	}
	must(j.Archive(b.ctx))
	same("where the keys are", must(j.Reader().LocateInput(b.ctx, idempotency.DefaultWindow/2)).Where, "archive")
	repeats("a `gzip` archive", 0, idempotency.DefaultWindow/2)
}
