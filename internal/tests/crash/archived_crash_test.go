package crash

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/vfs"
	"github.com/daybook/daybook/internal/vfs/simfs"
)

// withoutArchivedSnapshots returns a closed journal whose archives end before its one snapshot, and its inputs.
func withoutArchivedSnapshots(remote daybook.Remote) (*simfs.Disk, []string) {
	ctx, disk := context.Background(), simfs.New(1)
	opts := fixture.SimOptions(disk.Start())
	opts.SnapshotShare, opts.Remote = -1, remote
	j := must.Get(daybook.Open(ctx, fixture.ReferenceDir, fixture.ChainDef, opts))
	fixture.SubmitThrough(j, 200)
	must.Get(j.Snapshot(ctx))
	must.Get(j.Archive(ctx))
	inputs := must.Get(fixture.Collect(j.Reader().Inputs(ctx, 1)))
	must.Do(j.Close())
	disk.PowerCut(simfs.LoseAll)
	return disk, inputs
}

// holdsArchived is holdsWith for a journal that must also have archived snapshots, and give the right state at each.
func holdsArchived(opts daybook.ReadOptions, inputs []string, least int) (daybook.ArchivedSnapshotStatus, error) {
	status, err := holdsWith(opts, fixture.ReferenceDir, inputs)
	if err != nil {
		return status.ArchivedSnapshots, err
	}
	ctx, r := context.Background(), must.Get(daybook.OpenReader(fixture.ReferenceDir, opts))
	list, err := r.ArchivedSnapshots(ctx)
	if err == nil && len(list) < least {
		err = fmt.Errorf("the archived snapshots are %+v", list)
	}
	for _, s := range list {
		state, errState := r.StateAt(ctx, fixture.ChainDef, daybook.AfterInput(s.InputSeq))
		if errState != nil || state.Replayed > 0 || *state.Machine.(*fixture.Chain) != fixture.ChainAfter(s.InputSeq) {
			err = errors.Join(err, errState, fmt.Errorf("%s gives %+v", s.File, state))
		}
	}
	return status.ArchivedSnapshots, err
}

func fill(fsys vfs.FS) error {
	r := must.Get(daybook.OpenReader(fixture.ReferenceDir, vfs.With(daybook.ReadOptions{}, fsys)))
	_, err := r.FillSnapshots(context.Background(), fixture.ChainDef, daybook.FillOptions{SnapshotShare: 100})
	return err
}

func TestSimCrashWhileAWriterArchivesASnapshot(t *testing.T) {
	s := restartScenario(shortLife)
	s.Promises.share = 100
	syncs := survivesCrashes(t, s).Syncs
	must.Equal(t, "whether it has archived one", slices.ContainsFunc(syncs, syncName("sync archive/snapshots/new.tmp after *").matches), true)
}

func TestSimCrashWhileSnapshotsAreArchived(t *testing.T) {
	disk, inputs := withoutArchivedSnapshots(daybook.Remote{})
	archive := func(fsys vfs.FS) error {
		_, err := daybook.Archive(context.Background(), fixture.ReferenceDir, vfs.With(daybook.ArchiveOptions{SnapshotShare: 100}, fsys))
		return err
	}
	for draft, work := range map[string]func(vfs.FS) error{"new": archive, "fill": fill} {
		t.Run(draft, func(t *testing.T) {
			crashAdminTask(t, disk, work, work, func(fsys vfs.FS) error {
				_, err := holdsArchived(vfs.With(daybook.ReadOptions{}, fsys), inputs, 1)
				return err
			}, syncName("sync archive/snapshots/"+draft+".tmp after *"))
		})
	}
}

func TestSimCrashWhileArchivedSnapshotsAreEvicted(t *testing.T) {
	disk, inputs := withoutArchivedSnapshots(daybook.Remote{})
	must.Do(fill(disk.Start()))
	local := must.Get(holdsArchived(vfs.With(daybook.ReadOptions{}, disk.Start()), inputs, 3)).Archived.Snapshots

	// All runs share the bucket, which may therefore have an object already. It cannot take a tail, so none is behind it.
	b := fixture.NewBucket()
	remote := b.Remote()
	remote.Connect = func(daybook.Location) (daybook.Bucket, error) { return struct{ daybook.Bucket }{b}, nil }
	upload := func(fsys vfs.FS) error {
		opts := daybook.ArchiveOptions{Remote: remote, SnapshotShare: -1, Logger: fixture.SmallOptions().Logger}
		_, err := daybook.Archive(context.Background(), fixture.ReferenceDir, vfs.With(opts, fsys))
		return err
	}
	resume := func(fsys vfs.FS) error {
		if _, err := holdsArchived(vfs.With(daybook.ReadOptions{Connect: b.Connect}, fsys), inputs, local); err != nil {
			return fmt.Errorf("after the crash: %w", err)
		}
		return upload(fsys)
	}
	crashAdminTask(t, disk, upload, resume, func(fsys vfs.FS) error {
		_, err := holdsArchived(vfs.With(daybook.ReadOptions{Connect: b.Connect}, fsys), inputs, local)
		return err
	}, "sync remote/snapshots.catalog.tmp after *")
	must.Equal(t, "whether any was uploaded", slices.Contains([]int{local - 1, local}, len(b.Keys("/snapshots/"))), true)
}
