package copies_test

import (
	"bytes"
	"runtime"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"testing"

	"go.uber.org/goleak"

	"github.com/daybook/daybook/internal/codec"
	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/logtest"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/tests/sweep"
	"github.com/daybook/daybook/internal/vfs"
	"github.com/daybook/daybook/internal/vfs/simfs"
	"github.com/daybook/daybook/internal/wal"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const recordSize = 120

// fillSegment writes one finished segment of that size, and returns its last seq.
func fillSegment(l history.Local, size int64) uint64 {
	w := logtest.OpenWriter(l, size)
	for len(must.Get(l.Source.List())) < 2 {
		logtest.AppendSized(w, 500, recordSize)
	}
	must.Do(w.Close())
	return must.Get(l.Source.List())[1].First - 1
}

func TestReadingOneArchivedRecordReadsOneBlock(t *testing.T) {
	if testing.Short() {
		t.Skip("large, and not concurrent")
	}
	for _, c := range codec.All {
		t.Run(c.Name, func(t *testing.T) {
			disk := simfs.New(0)
			l := logtest.LogIn(disk.Start(), "/")
			last := fillSegment(l, 4<<20)
			logtest.ArchiveAll(l, c)
			// Only a block is this large, and none is decoded without being read.
			var blocks atomic.Int64
			disk.SetHook(func(op simfs.Op) simfs.Fault {
				if op.Kind == simfs.Read && strings.HasSuffix(op.Path, c.Ext) && op.Length > 4<<10 {
					blocks.Add(1)
				}
				return simfs.None
			})
			if must.Get(logtest.ReadFrom(l, 1)); blocks.Load() < 4 {
				t.Fatalf("the archive has only %d blocks", blocks.Load())
			}
			for seq := uint64(1); seq < last*9/10; seq += last / 13 {
				blocks.Store(0)
				it := l.Read(t.Context(), seq)
				if !it.Next() || !bytes.Equal(it.Record(), logtest.DataOf(seq, recordSize)) {
					t.Errorf("record %d is wrong: %v", seq, it.Err())
				}
				if it.Close(); blocks.Load() != 1 {
					t.Errorf("record %d took %d blocks", seq, blocks.Load())
				}
			}
		})
	}
}

func TestArchivingAllocatesNoMoreForALargerSegment(t *testing.T) {
	if testing.Short() {
		t.Skip("writes full-size segments")
	}
	for _, c := range codec.All {
		t.Run(c.Name, func(t *testing.T) {
			allocated := func(size int64) int64 {
				l := logtest.LogIn(vfs.OS, t.TempDir())
				fillSegment(l, size)
				// Both runs begin with empty pools, and no collection empties them again.
				runtime.GC()
				runtime.GC()
				defer debug.SetGCPercent(debug.SetGCPercent(-1))
				var before, after runtime.MemStats
				runtime.ReadMemStats(&before)
				if n := logtest.ArchiveAll(l, c); n != 1 {
					t.Fatalf("%d segments were archived", n)
				}
				runtime.ReadMemStats(&after)
				return int64(after.TotalAlloc - before.TotalAlloc)
			}
			large := sweep.Size[int64](20<<20, wal.DefaultSegmentSize)
			small, full := allocated(8<<20), allocated(large)
			t.Logf("archiving allocates %d KiB for 8 MiB, and %d KiB for %d MiB", small>>10, full>>10, large>>20)
			if full-small > 4<<20 {
				t.Error("allocation grows with the segment")
			}
		})
	}
}
