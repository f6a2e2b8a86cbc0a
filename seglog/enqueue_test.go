package seglog

import (
	"context"
	"sync/atomic"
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

// The calls queue up behind a slow fsync, so that the one which fails has others behind it.
func TestWaitVouchesForNothingThatAPowerCutLoses(t *testing.T) {
	const records = 120
	for failing := int32(1); failing <= 12; failing++ {
		synctest.Test(t, func(t *testing.T) {
			disk := simfs.New(0)
			l := must.Get(onDisk(disk, codec.Gzip))
			var syncs atomic.Int32
			disk.SetHook(func(op simfs.Op) simfs.Fault {
				if op.Kind != simfs.Sync {
					return simfs.None
				}
				if time.Sleep(10 * time.Millisecond); syncs.Add(1) == failing {
					return simfs.Fail
				}
				return simfs.None
			})
			var pending []Pending
			for seq := uint64(1); seq <= records; seq++ {
				p, err := l.Enqueue(nth(seq))
				if err != nil {
					break
				}
				pending = append(pending, p)
				time.Sleep(3 * time.Millisecond)
			}
			var durable uint64
			for i, p := range pending {
				if last, err := p.Wait(t.Context()); err == nil {
					must.Equal(t, "the records before it that are durable", durable, uint64(i))
					durable = last
				}
			}
			must.Equal(t, "the last seq", l.LastSeq(), durable)
			must.Fail(t, l.Close(), syscall.EIO)

			disk.SetHook(nil)
			disk.PowerCut(simfs.LoseAll)
			l = must.Get(onDisk(disk, codec.Gzip))
			defer l.Close()
			wantRecords(t, l, 1, max(l.LastSeq(), durable))
		})
	}
}
