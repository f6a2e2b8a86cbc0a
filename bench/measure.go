package main

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"syscall"
	"time"
)

// A trial does one side's work once, and returns what it measured.
type trial func() time.Duration

// interleave runs the trials in turn, round after round, so that a slow spell of the
// machine falls on all alike. The order is shuffled, so that none always cleans up after
// the same other. It returns their medians.
func interleave(rounds int, trials ...trial) []time.Duration {
	samples := make([][]time.Duration, len(trials))
	order := rand.New(rand.NewPCG(1, 1))
	for range rounds {
		for _, i := range order.Perm(len(trials)) {
			samples[i] = append(samples[i], trials[i]())
		}
	}
	medians := make([]time.Duration, len(trials))
	for i, s := range samples {
		medians[i] = quantile(s, 0.5)
	}
	return medians
}

// timed measures work, without the garbage and the dirty pages of whatever came before.
func timed(work func()) time.Duration {
	settle()
	began := time.Now()
	work()
	return time.Since(began)
}

func settle() {
	runtime.GC()
	syscall.Sync()
	// A file system may tell the disk of deleted files only now, which holds up any sync.
	time.Sleep(60 * time.Millisecond)
}

func quantile[T cmp.Ordered](samples []T, q float64) T {
	return slices.Sorted(slices.Values(samples))[int(q*float64(len(samples)))]
}

func ratio[T ~int64](a, b T) float64 { return float64(a) / float64(b) }

// same stops the run if two sides of a comparison did not do the same work.
func same[T comparable](what string, got, want T) {
	if got != want {
		panic(fmt.Sprintf("%s is %v, and should be %v", what, got, want))
	}
}
