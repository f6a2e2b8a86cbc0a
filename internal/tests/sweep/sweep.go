// Package sweep tells an exhaustive test whether to try every case or a sample of them.
// `make test` tries samples, so that it is quick, and `make test-full` tries everything.
package sweep

import (
	"cmp"
	"os"
	"runtime/debug"
	"strconv"
	"testing"
)

// CollectSeldom is for the TestMain of a package of sweeps. Their heaps are small and short-lived,
// so at its usual pace the garbage collector takes a third of their time.
func CollectSeldom() {
	debug.SetGCPercent(800)
	debug.SetMemoryLimit(1 << 30)
}

// Full reports whether DAYBOOK_TEST_FULL is set, which asks for every case.
func Full() bool { return os.Getenv("DAYBOOK_TEST_FULL") != "" }

// Size returns how large a test's work is to be: sample normally, and whole in a full run.
func Size[T any](sample, whole T) T {
	if Full() {
		return whole
	}
	return sample
}

// OnlyInFull skips a test that is too slow for every run, and that has no useful sample.
func OnlyInFull(t *testing.T) {
	t.Helper()
	if !Full() {
		t.Skip("slow: `make test-full` runs it")
	}
}

// Seed decides which cases a sample has. It is DAYBOOK_TEST_SEED, or 0 if that is not set, so
// that a run can be repeated.
func Seed() uint64 {
	n, err := strconv.ParseUint(cmp.Or(os.Getenv("DAYBOOK_TEST_SEED"), "0"), 10, 64)
	if err != nil {
		panic("DAYBOOK_TEST_SEED: " + err.Error())
	}
	return n
}

// Picks reports whether to try case i of n. A sample has the first case, the last, and one in
// every stride of those between.
func Picks(i, n, stride int) bool {
	return Full() || i == 0 || i == n-1 || (uint64(i)+Seed())%uint64(stride) == 0
}
