package command

import (
	"os"
	"runtime/debug"
)

// collectSooner lets garbage add only so many percent to the heap, unless the user has tuned the collector.
// Large records and codecs leave almost only buffers without pointers, so that costs little.
func collectSooner(percent int) (undo func()) {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return func() {}
	}
	before, limit := debug.SetGCPercent(percent), debug.SetMemoryLimit(-1)
	debug.SetMemoryLimit(min(limit, 56<<20))
	return func() {
		debug.SetGCPercent(before)
		debug.SetMemoryLimit(limit)
	}
}
