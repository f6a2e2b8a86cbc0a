package crash

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/tests/sweep"
	"github.com/daybook/daybook/internal/vfs"
	"github.com/daybook/daybook/internal/vfs/simfs"
)

// A donePromise is all that a repair, a backup or a restore promises: that it is done.
type donePromise struct{ done bool }

func (v *donePromise) Clone() *donePromise { return new(*v) }

// crashAdminTask stops work at each operation. resume gets what is left, and must end with
// a disk that audit accepts. Once work has said that it is done, none may be left.
//
// Leaving out any of the needed syncs must fail. The other syncs of this work are the
// writer's own, which its simulation covers, or are of a folder that a later step syncs
// again, or guard against a writer that had crashed before.
func crashAdminTask(t *testing.T, disk *simfs.Disk, work, resume, audit func(vfs.FS) error, needed ...syncName) {
	s := adminScenario(disk, work, resume, audit)
	survivesCrashes(t, s)
	if !testing.Short() {
		requireSyncsNeeded(t, s, needed...)
	}
}

func adminScenario(disk *simfs.Disk, work, resume, audit func(vfs.FS) error) simfs.Scenario[*donePromise] {
	s := simfs.Scenario[*donePromise]{
		Disk: disk, Promises: new(donePromise), Seed: sweep.Seed(), Cuts: 1, Again: 1, OneIn: sampleRate(30), Generalize: kindOfFile,
		Work: func(d *simfs.Disk, v *donePromise) error {
			err := work(d.Start())
			v.done = err == nil
			return err
		},
		Recover: func(d *simfs.Disk, v *donePromise) error {
			if v.done {
				return nil
			}
			return resume(d.Start())
		},
		Audit: func(d *simfs.Disk, _ *donePromise) error { return audit(d.Start()) },
	}
	switch {
	case *soak > 0:
		s.Cuts, s.Again = 3, 20
	case testing.Short():
		s.Cuts, s.Again = 0, 0
	case !exhaustive():
		s.Again = 0
	}
	return s
}

// holds checks that the journal in dir has just these inputs, and that nothing is wrong
// with it.
func holds(fsys vfs.FS, dir string, want []string) (daybook.Status, error) {
	return holdsWith(vfs.With(daybook.ReadOptions{}, fsys), dir, want)
}

func holdsWith(opts daybook.ReadOptions, dir string, want []string) (daybook.Status, error) {
	ctx := context.Background()
	r, err := daybook.OpenReader(dir, opts)
	if err != nil {
		return daybook.Status{}, err
	}
	inputs, errInputs := fixture.Collect(r.Inputs(ctx, 1))
	verified, errVerify := r.Verify(ctx, daybook.VerifyOptions{})
	checked, errCheck := r.Check(ctx, fixture.ChainDef, daybook.CheckOptions{})
	status, errStatus := r.Status(ctx, daybook.StatusOptions{})
	if err = errors.Join(errInputs, errVerify, errCheck, errStatus); err == nil &&
		(!verified.OK || !slices.Equal(inputs, want) || status.Events.LastSeq != checked.Events) {
		err = fmt.Errorf("%s has %d of %d inputs and %d of %d events, and the problems %v",
			dir, len(inputs), len(want), status.Events.LastSeq, checked.Events, verified.Problems)
	}
	return status, err
}

func TestSimCrashDuringRepair(t *testing.T) {
	s := fixture.NewReference(false)
	inputs, events := s.Status.Input.Segments, s.Status.Events.Segments
	harmed := map[string]*string{events[1].File: nil}
	for _, name := range []string{
		inputs[0].File, inputs[len(inputs)-2].File, events[0].File, events[len(events)-1].File,
		s.Status.Snapshots[1].File, "cursors/reader", "LINEAGE",
	} {
		harmed[name] = fixture.Flipped(s.Files[name], len(s.Files[name])/3)
	}
	// A live copy that an archived segment does not need.
	harmed[fmt.Sprintf("input-%020d.log", inputs[1].FirstSeq)] = new("a bad copy")
	for _, name := range slices.Sorted(maps.Keys(harmed)) {
		fixture.ReplaceFile(s.Disk, name, harmed[name])
	}

	repair := func(fsys vfs.FS) error {
		report, err := daybook.Repair(context.Background(), fixture.ReferenceDir, fixture.ChainDef, vfs.With(daybook.RepairOptions{Apply: true, Backup: fixture.ReferenceBackup}, fsys))
		if err == nil && !report.OK {
			err = fmt.Errorf("the repair gives %+v", report)
		}
		return err
	}
	crashAdminTask(t, s.Disk, repair, repair, func(fsys vfs.FS) error {
		status, err := holds(fsys, fixture.ReferenceDir, s.Inputs)
		if err != nil {
			return err
		}
		for name, content := range harmed {
			if content != nil && !keptAside(fsys, name, *content) {
				return fmt.Errorf("the damaged %s is gone", name)
			}
		}
		return fixture.CompareSnapshotsAndCursors(status, "map[reader:0] 140 200 207")
	},
		"sync SEGMENT.tmp after *", "sync snapshots/SNAPSHOT.tmp after *", "sync cursors/reader.tmp after *",
		"sync SEGMENT.aside-N.tmp after *", "sync snapshots/SNAPSHOT.aside-N.tmp after *", "sync cursors/.reader.aside-N.tmp after *",
		"syncdir . after rename SEGMENT.aside-N", "syncdir snapshots after rename SNAPSHOT.aside-N", "syncdir cursors after rename .reader.aside-N",
		"syncdir snapshots after rename SNAPSHOT", "syncdir cursors after rename reader",
	)
}

func keptAside(fsys vfs.FS, name, content string) bool {
	if name == "cursors/reader" {
		name = "cursors/.reader"
	}
	f, err := fsys.Open(fixture.ReferenceDir + "/" + name + ".aside-1")
	if err != nil {
		return false
	}
	defer f.Close()
	kept := make([]byte, must.Get(f.Size()))
	_, _ = f.ReadAt(kept, 0) // a short read fails the comparison
	return string(kept) == content
}

func TestSimCrashDuringBackup(t *testing.T) {
	ctx, s := context.Background(), fixture.NewReference(false)
	opts := fixture.SmallOptions()
	opts = vfs.With(opts, s.Disk.Start())
	opts.KeepSnapshots = 2
	j := must.Get(daybook.Open(ctx, fixture.ReferenceDir, fixture.ChainDef, opts))
	for _, last := range []uint64{280, 300} {
		fixture.SubmitThrough(j, last)
		must.Get(j.Snapshot(ctx))
	}
	must.Do(j.Reader().DropCursor(ctx, "reader"))
	must.Do(j.Reader().SetCursor(ctx, "other", 300))
	must.Get(j.Archive(ctx))
	must.Do(j.Close())
	all := must.Get(fixture.Collect(j.Reader().Inputs(ctx, 1)))

	for to, had := range map[string]int{fixture.ReferenceBackup: len(s.Inputs), "/first": 0} {
		backup := func(fsys vfs.FS) error {
			_, err := s.Reader(fsys).Backup(ctx, to, daybook.BackupOptions{})
			return err
		}
		resume := func(fsys vfs.FS) error {
			// What is there has all that it had, and is whole or says that it is not.
			if r, err := daybook.OpenReader(to, vfs.With(daybook.ReadOptions{}, fsys)); had > 0 || !errors.Is(err, daybook.ErrNoJournal) {
				inputs, err := fixture.Collect(must.Get(r, err).Inputs(ctx, 1))
				if n := len(inputs); n < had || !slices.Equal(inputs, all[:n]) || !fixture.IsDamage(err) && n != had && n != len(all) {
					return fmt.Errorf("the interrupted backup gives %d inputs and %v", n, err) //nolint:errorlint // err may be nil
				}
			}
			return backup(fsys)
		}
		t.Run(to[1:], func(t *testing.T) {
			crashAdminTask(t, s.Disk, backup, resume, func(fsys vfs.FS) error {
				status, err := holds(fsys, to, all)
				// A dropped snapshot may come back.
				status.Snapshots = slices.DeleteFunc(status.Snapshots, func(s daybook.Snapshot) bool { return s.InputSeq < 280 })
				return errors.Join(err, fixture.CompareSnapshotsAndCursors(status, "map[other:300] 280 300"))
			}, "sync *SEGMENT.tmp after *", "sync *ARCHIVE.tmp after *", "sync *SNAPSHOT.tmp after *", "sync */cursors/other.tmp after *")
		})
	}
}

func TestSimCrashDuringRestore(t *testing.T) {
	const to, until = "/restored", 100
	s := fixture.NewReference(false)
	restore := func(fsys vfs.FS) error {
		_, err := s.Reader(fsys).Restore(context.Background(), to, fixture.ChainDef, daybook.RestoreOptions{UntilSeq: new(uint64(until)), Options: daybook.Options{SegmentSize: 4 << 10}})
		return err
	}
	resume := func(fsys vfs.FS) error {
		if _, err := daybook.OpenReader(to, vfs.With(daybook.ReadOptions{}, fsys)); !errors.Is(err, daybook.ErrNoJournal) {
			return err // if it passes for a journal, it must be the whole one
		}
		return vfs.MakeDir(fsys, "/given up")
	}
	crashAdminTask(t, s.Disk, restore, resume, func(fsys vfs.FS) error {
		if _, err := fsys.List("/given up"); err == nil {
			return nil
		}
		status, err := holds(fsys, to, s.Inputs[:until])
		return errors.Join(err, fixture.CompareSnapshotsAndCursors(status, "map[reader:20] 100"))
	}, "syncdir /restored after rename RESTORING", "syncdir /restored after remove RESTORING")
}

func TestSimCrashDuringRebuild(t *testing.T) {
	disk := simfs.New(1)
	fixture.WriteBuggyHistory(disk.Start(), fixture.ReferenceDir, 1)
	rebuild := func(fsys vfs.FS) error {
		report, err := daybook.Repair(context.Background(), fixture.ReferenceDir, fixture.FixedCounter, vfs.With(daybook.RepairOptions{Apply: true, RebuildSnapshots: true}, fsys))
		if err == nil && !report.OK {
			err = fmt.Errorf("the repair gives %+v", report)
		}
		return err
	}
	opensRight := func(fsys vfs.FS) error {
		count, err := fixture.OpenedCount(fsys, fixture.ReferenceDir)
		if err == nil && count != 150 {
			err = fmt.Errorf("it opens with the count %d", count)
		}
		return err
	}
	resume := func(fsys vfs.FS) error {
		err := opensRight(fsys)
		if _, refused := errors.AsType[*daybook.DivergenceError](err); err != nil && !refused {
			return err
		}
		return rebuild(fsys)
	}
	crashAdminTask(t, disk, rebuild, resume, func(fsys vfs.FS) error {
		if _, err := must.Get(daybook.OpenReader(fixture.ReferenceDir, vfs.With(daybook.ReadOptions{}, fsys))).Check(context.Background(), fixture.FixedCounter, daybook.CheckOptions{}); err != nil {
			return err
		}
		return opensRight(fsys)
	}, "sync snapshots/SNAPSHOT.tmp after *", "syncdir snapshots after rename SNAPSHOT")
}
