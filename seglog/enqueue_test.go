package seglog

import (
	"context"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/daybook/daybook/internal/codec"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/vfs/simfs"
)

func TestEnqueuedRecordsShowOnlyOnceDurable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk, gate := simfs.New(0), make(chan struct{})
		l := must.Get(onDisk(disk, codec.Gzip))
		disk.SetHook(func(op simfs.Op) simfs.Fault {
			if op.Kind == simfs.Sync {
				<-gate
			}
			return simfs.None
		})
		var last Pending
		for seq := uint64(1); seq < 40; seq += 2 {
			last = must.Get(l.Enqueue(nth(seq), nth(seq+1)))
			synctest.Wait()
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := last.Wait(ctx)
		must.Fail(t, err, context.DeadlineExceeded)
		wantRecords(t, l, 1, 0)

		close(gate)
		must.Equal(t, "the last seq", must.Get(last.Wait(t.Context())), 40)
		must.Get(l.Enqueue(nth(41)))
		must.Succeed(t, l.Close()) // which waits for that one
		_, err = l.Enqueue(nil)
		must.Fail(t, err, ErrClosed)

		disk.PowerCut(simfs.LoseAll)
		l = must.Get(onDisk(disk, codec.Gzip))
		defer l.Close()
		wantRecords(t, l, 1, 41)
	})
}

func TestCallerThatNeverWaitsHearsOfAFailedFsync(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := simfs.New(0)
		l := must.Get(onDisk(disk, codec.Gzip))
		disk.SetHook(func(op simfs.Op) simfs.Fault {
			if op.Kind == simfs.Sync {
				return simfs.Fail
			}
			return simfs.None
		})
		first := must.Get(l.Enqueue(nth(1)))
		synctest.Wait()
		_, err := l.Enqueue(nth(2))
		must.Fail(t, err, syscall.EIO)
		_, err = first.Wait(t.Context())
		must.Fail(t, err, syscall.EIO)
		must.Fail(t, l.Close(), syscall.EIO)
	})
}
