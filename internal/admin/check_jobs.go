package admin

import (
	"context"
	"os"
	"regexp"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/daybook/daybook/internal/snapshot"
	"github.com/daybook/daybook/internal/snapshot/archived"
)

// run replays the ranges, up to jobs at once. It gives report their results in order, up to the first that fails.
func (k *checker) run(ctx context.Context, first *rangeRun, jobs int, report func(*rangeResult)) error {
	beginnings, _ := k.cuts.Split(max(k.to, 1) - 1)
	if jobs = min(jobs, len(beginnings)+1); jobs == 1 {
		sum := newReplayedSum()
		return chain(first.run(ctx, sum), func(cut int) *rangeResult { return k.runFrom(ctx, cut, sum) }, report)
	}

	var workers sync.WaitGroup
	defer workers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	logged := &loggedSum{done: make(chan struct{})}
	firstEvent := first.replay.Event + 1
	workers.Go(func() { logged.read(ctx, k, firstEvent) })

	// Each range but the first is begun on the chance that the one before ends at its cut, as it nearly always does.
	results := make([]chan *rangeResult, len(beginnings))
	for i := range results {
		results[i] = make(chan *rangeResult, 1)
	}
	var taken atomic.Int64
	work := func() {
		for cut := int(taken.Add(1) - 1); cut < len(results); cut = int(taken.Add(1) - 1) {
			if err := ctx.Err(); err != nil {
				results[cut] <- &rangeResult{err: err}
			} else {
				results[cut] <- k.runFrom(ctx, cut, &restOfSum{logged: logged})
			}
		}
	}
	for range jobs - 1 {
		workers.Go(work)
	}
	result := first.run(ctx, &restOfSum{logged: logged})
	if result.err == nil {
		workers.Go(work)
	}
	return chain(result, func(cut int) *rangeResult { return <-results[cut] }, report)
}

// chain goes from each range to the one that begins where it has ended.
func chain(r *rangeResult, from func(cut int) *rangeResult, report func(*rangeResult)) error {
	for ; ; r = from(r.next) {
		if report(r); r.err != nil || r.sum != nil {
			return r.err
		}
	}
}

const (
	// jobBytes is what a job's two readers take, with their read-ahead from a bucket.
	jobBytes = 48 << 20
	// A job holds two machines and a frozen state at the end of its range, and the collector needs room too.
	// So it takes about stateCopies times the size of a snapshot, which is taken to compress by stateRatio.
	stateCopies, stateRatio = 10, 4
	// unknownMemory stands in where the system does not tell.
	unknownMemory = 4 << 30
)

// largestState estimates the size of the largest snapshot that a check between two inputs has to restore.
func largestState(ctx context.Context, source archived.Source, kept snapshot.Set, from, to uint64) (state int64) {
	for _, s := range kept.Sound {
		state = max(state, s.Size())
	}
	list, _, _ := source.Survey(ctx) // the range that comes to a bad snapshot reports it
	for _, e := range list {
		if from <= e.Input && e.Input <= to {
			state = max(state, stateRatio*e.Size)
		}
	}
	return state
}

// affordableJobs is one for each core, as far as they fit in three quarters of the memory that is to be had.
func affordableJobs(state int64) int {
	return int(max(1, min(int64(runtime.GOMAXPROCS(0)), availableMemory()/4*3/(jobBytes+stateCopies*state))))
}

var memAvailable = regexp.MustCompile(`(?m)^MemAvailable:\s*(\d+) kB`)

// availableMemory is the least of what the host has free, the container's limit, and GOMEMLIMIT.
func availableMemory() int64 {
	available := int64(unknownMemory)
	info, _ := os.ReadFile("/proc/meminfo")
	if m := memAvailable.FindSubmatch(info); m != nil {
		if kB, err := strconv.ParseInt(string(m[1]), 10, 64); err == nil {
			available = kB << 10
		}
	}
	for _, name := range []string{"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"} {
		text, _ := os.ReadFile(name)
		if limit, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err == nil {
			available = min(available, limit)
		}
	}
	return min(available, debug.SetMemoryLimit(-1))
}
