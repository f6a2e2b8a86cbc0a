package crash

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/vfs"
	"github.com/daybook/daybook/internal/vfs/simfs"
)

// A prunable journal is closed, and has archived snapshots after inputs 100 and 200.
const (
	prunableInputs = 230
	pruneBefore    = 201
)

func prunable(remote daybook.Remote) (*simfs.Disk, daybook.Digest) {
	ctx, disk := context.Background(), simfs.New(1)
	opts := fixture.SimOptions(disk.Start())
	opts.SnapshotShare, opts.Remote = 100, remote
	j := must.Get(daybook.Open(ctx, fixture.ReferenceDir, fixture.ChainDef, opts))
	for _, last := range []uint64{100, 200} {
		fixture.SubmitThrough(j, last)
		must.Get(j.Snapshot(ctx))
		must.Get(j.Archive(ctx))
	}
	fixture.SubmitThrough(j, prunableInputs)
	digest := must.Get(j.Digest(ctx))
	must.Do(j.Close())
	disk.PowerCut(simfs.LoseAll)
	return disk, digest
}

// holdsWholeOrPruned accepts the history of before the prune, or of after it, and none in between.
func holdsWholeOrPruned(r *daybook.Reader, digest daybook.Digest) error {
	start, err := r.Start(context.Background())
	if err != nil {
		return err
	}
	first := uint64(pruneBefore)
	if start.FirstInput == 1 {
		first = 1
	}
	return fixture.HoldsFrom(context.Background(), r, first, prunableInputs, digest)
}

func isSwept(r *daybook.Reader, digest daybook.Digest, names []string) error {
	old, err := fixture.Leftovers(context.Background(), r, names)
	if len(old) > 0 {
		return fmt.Errorf("these are left: %v", old)
	}
	return errors.Join(err, fixture.HoldsFrom(context.Background(), r, pruneBefore, prunableInputs, digest))
}

func pruneOn(fsys vfs.FS, connect daybook.Connector) error {
	opts := daybook.PruneOptions{BeforeSeq: pruneBefore, Apply: true, Remote: daybook.Remote{Connect: connect}, Logger: fixture.SmallOptions().Logger}
	_, err := daybook.Prune(context.Background(), fixture.ReferenceDir, fixture.ChainDef, vfs.With(opts, fsys))
	return err
}

func prunedReader(fsys vfs.FS, connect daybook.Connector) *daybook.Reader {
	return must.Get(daybook.OpenReader(fixture.ReferenceDir, vfs.With(daybook.ReadOptions{Connect: connect}, fsys)))
}

func filesOf(fsys vfs.FS) (names []string) {
	for _, dir := range []string{"", "/archive", "/archive/snapshots"} {
		for _, name := range must.Get(fsys.List(fixture.ReferenceDir + dir)) {
			names = append(names, dir+"/"+name)
		}
	}
	return names
}

func TestSimCrashDuringPrune(t *testing.T) {
	disk, digest := prunable(daybook.Remote{})
	closed := func(fsys vfs.FS) error { return pruneOn(fsys, nil) }
	running := func(fsys vfs.FS) error {
		j, err := daybook.Open(context.Background(), fixture.ReferenceDir, fixture.ChainDef, fixture.SimOptions(fsys))
		if err != nil {
			return err
		}
		_, err = j.Prune(context.Background(), daybook.PruneOptions{BeforeSeq: pruneBefore, Apply: true})
		return errors.Join(err, j.Close())
	}
	for name, prune := range map[string]func(vfs.FS) error{"closed": closed, "running": running} {
		t.Run(name, func(t *testing.T) {
			again := func(fsys vfs.FS) error {
				if err := holdsWholeOrPruned(prunedReader(fsys, nil), digest); err != nil {
					return fmt.Errorf("after the crash: %w", err)
				}
				return prune(fsys)
			}
			audit := func(fsys vfs.FS) error { return isSwept(prunedReader(fsys, nil), digest, filesOf(fsys)) }
			crashAdminTask(t, disk, prune, again, audit, "sync START.tmp after *")
		})
	}
}

// The process dies at each request in turn, just before or just after that has had its effect, and at each operation on
// its disk. The folder and the bucket must then each hold a history by themselves, and a writer must finish the prune.
func TestSimCrashDuringPruneWithABucket(t *testing.T) {
	original := fixture.NewBucket()
	remote := original.Remote()
	before, digest := prunable(remote)
	ctx := t.Context()
	for _, place := range []string{"before a request", "after a request", "on the disk"} {
		t.Run(place, func(t *testing.T) {
			t.Parallel()
			for nth, done := int64(1), false; !done; nth += int64(sampleRate(3)) {
				disk, bucket := before.Clone(uint64(nth)), original.Clone()
				var count atomic.Int64
				dead := func(counts bool) bool {
					if counts {
						count.Add(1)
					}
					return count.Load() >= nth
				}
				bucket.Inject(fixture.BucketFaults{
					Before: func(_ context.Context, kind, _ string) error {
						if dead(place == "before a request" && (kind == "put" || kind == "delete")) {
							return fs.ErrPermission // which is not tried again
						}
						return nil
					},
					After: func(_ context.Context, _, _ string, err error) error {
						dead(place == "after a request")
						return err
					},
				})
				disk.SetHook(func(op simfs.Op) simfs.Fault {
					if dead(place == "on the disk" && slices.Contains([]simfs.Kind{simfs.Create, simfs.Write, simfs.Sync, simfs.Rename, simfs.Remove, simfs.SyncDir}, op.Kind)) {
						op.Process.Kill()
					}
					return simfs.None
				})
				err := pruneOn(disk.Start(), bucket.Connect)
				if done = !dead(false); done {
					must.Succeed(t, err)
				}
				disk.SetHook(nil)
				disk.PowerCut(simfs.LoseAll)
				bucket.Inject(fixture.BucketFaults{})

				resumable := must.Get(daybook.OpenBucketReader(ctx, bucket.Remote()))
				reader := prunedReader(disk.Start(), bucket.Connect)
				err = errors.Join(holdsWholeOrPruned(reader, digest), holdsWholeOrPruned(resumable.Reader, digest), resumable.Close())
				if err == nil {
					err = pruneOn(disk.Start(), bucket.Connect)
				}
				if err == nil {
					err = isSwept(reader, digest, slices.Concat(slices.Collect(maps.Keys(disk.Files())), bucket.Keys("")))
				}
				if err != nil {
					t.Fatalf("at point %d: %v", nth, err)
				}
			}
		})
	}
}

func TestAWriterFinishesAnInterruptedPrune(t *testing.T) {
	bucket := fixture.NewBucket()
	disk, digest := prunable(bucket.Remote())
	bucket.Inject(fixture.BucketFaults{Before: func(_ context.Context, kind, key string) error {
		if kind == "put" && strings.Contains(key, "/start/") {
			return fs.ErrPermission
		}
		return nil
	}})
	if err := pruneOn(disk.Start(), bucket.Connect); err == nil || !strings.Contains(err.Error(), "history now begins at input 201") {
		t.Fatalf("got %v", err)
	}
	bucket.Inject(fixture.BucketFaults{})
	opts := fixture.SimOptions(disk.Start())
	opts.Remote = bucket.Remote()
	j := fixture.OpenChain(t, fixture.ReferenceDir, opts)
	must.Eventually(t, "the bucket is swept", func() bool { return len(bucket.Keys(".swept")) > 0 })
	must.Succeed(t, isSwept(j.Reader(), digest, bucket.Keys("")))
}
