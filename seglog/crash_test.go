package seglog

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/daybook/daybook/internal/codec"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/tests/sweep"
	"github.com/daybook/daybook/internal/vfs"
	"github.com/daybook/daybook/internal/vfs/simfs"
)

// acknowledged is the last seq that an Append has returned.
type acknowledged struct{ last uint64 }

func (a *acknowledged) Clone() *acknowledged { return new(*a) }

func onDisk(disk *simfs.Disk, c *codec.Codec) (*Log, error) {
	opts := small()
	opts = vfs.With(opts, disk.Start())
	opts.Codec = c.Name
	return Open("/var/log", opts)
}

// life opens the log, checks it, appends some pairs of records, archives and closes.
func life(c *codec.Codec, pairs int) func(*simfs.Disk, *acknowledged) error {
	return func(disk *simfs.Disk, a *acknowledged) (err error) {
		ctx := context.Background()
		l, err := onDisk(disk, c)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, l.Close()) }()
		var last uint64
		for r, err := range l.Records(ctx, 1) {
			if last++; err != nil || !bytes.Equal(r.Data, nth(last)) {
				return errors.Join(fmt.Errorf("record %d is wrong", last), err)
			}
		}
		if last < a.last {
			return fmt.Errorf("%d records were acknowledged, and %d are left", a.last, last)
		}
		for range pairs {
			a.last = last
			if last, err = l.Append(nth(last+1), nth(last+2)); err != nil {
				return err
			}
		}
		a.last = last
		if _, err := l.Archive(ctx, last); err != nil {
			return err
		}
		return l.Verify(ctx)
	}
}

func TestCrashOrFailureAtEveryOperationLosesNoAcknowledgedRecord(t *testing.T) {
	for _, c := range codec.All {
		s := simfs.Scenario[*acknowledged]{
			Disk: simfs.New(0), Promises: new(acknowledged),
			Work: life(c, 7), Recover: life(c, 1), Audit: life(c, 0), Cuts: 3, Again: 2,
			Seed: sweep.Seed(), OneIn: sweep.Size(6, 1),
		}
		if testing.Short() {
			s.Work, s.Cuts, s.Again = life(c, 4), 0, 0
		}
		crashed, errCrash := s.Crash()
		failed, errFail := s.Fail(simfs.Fail, func(op simfs.Op) bool {
			return op.Kind == simfs.Sync || op.Kind.Changes() && !testing.Short()
		})
		t.Logf("%s: crashes: %v; failures: %v", c.Name, crashed, failed)
		if err := errors.Join(errCrash, errFail); err != nil {
			t.Fatal(err)
		}
	}
}

func TestAppendsThatWaitTogetherShareOneFsyncAndItsFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk, gate := simfs.New(0), make(chan struct{})
		l := must.Get(onDisk(disk, codec.All[0]))
		var syncs, failures atomic.Int64
		disk.SetHook(func(op simfs.Op) simfs.Fault {
			if op.Kind != simfs.Sync {
				return simfs.None
			}
			if <-gate; syncs.Add(1) == 2 {
				return simfs.Fail
			}
			return simfs.None
		})
		var callers sync.WaitGroup
		for range 20 {
			callers.Go(func() {
				if _, err := l.Append([]byte("x")); errors.Is(err, syscall.EIO) {
					failures.Add(1)
				}
			})
			synctest.Wait()
		}
		wantRecords(t, l, 1, 0)
		close(gate)
		callers.Wait()

		_, err := l.Append(nil)
		must.Fail(t, err, syscall.EIO)
		must.Fail(t, l.Close(), syscall.EIO)
		if syncs.Load() != 2 || failures.Load() != 19 || l.LastSeq() != 1 {
			t.Fatalf("there were %d fsyncs and %d failures, and the last seq is %d", syncs.Load(), failures.Load(), l.LastSeq())
		}
	})
}

func TestCloseEndsAnArchiverRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk, closed := simfs.New(0), make(chan error)
		l := must.Get(onDisk(disk, codec.Gzip))
		appendThrough(l, 30)
		disk.SetHook(func(op simfs.Op) simfs.Fault {
			if op.Kind == simfs.Mkdir {
				l.shut() // the first step of Close, whose next is a wait that stops the simulated clock
				synctest.Wait()
				go func() { closed <- l.Close() }()
			}
			return simfs.None
		})
		archived, err := l.Archive(t.Context(), 30)
		must.Fail(t, err, ErrClosed)
		if must.Do(<-closed); archived > 0 {
			t.Fatalf("%d segments were archived after Close began", archived)
		}
	})
}
