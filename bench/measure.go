package main

import (
	"cmp"
	"fmt"
	"runtime"
	"slices"
	"syscall"
	"time"
)

// A trial does one side's work once, and returns what it measured.
type trial func() time.Duration

// interleave runs the trials in turn, round after round, so that a slow spell of the
// machine falls on all alike. Each round begins with another. It returns their medians.
func interleave(rounds int, trials ...trial) []time.Duration {
	samples := make([][]time.Duration, len(trials))
	for round := range rounds {
		for k := range trials {
			i := (round + k) % len(trials)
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
