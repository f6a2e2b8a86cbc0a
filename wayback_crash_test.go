package daybook_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"

	. "github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/sweep"
	"github.com/daybook/daybook/internal/vfs"
	"github.com/daybook/daybook/internal/vfs/simfs"
)

// A verdict is all that a repair, a backup or a restore promises: that it is done.
type verdict struct{ done bool }

func (v *verdict) Clone() *verdict { return new(*v) }

// crashWayBack stops work at each operation. resume gets what is left, and must end with
// a disk that audit accepts. Once work has said that it is done, none may be left.
//
// Leaving out any of the needed syncs must fail. The other syncs of this work are the
// writer's own, which its simulation covers, or are of a folder that a later step syncs
// again, or guard against a writer that had crashed before.
func crashWayBack(t *testing.T, disk *simfs.Disk, work, resume, audit func(vfs.FS) error, needed ...syncName) {
	s := simfs.Scenario[*verdict]{
		Disk: disk, Promises: new(verdict), Seed: sweep.Seed(), Cuts: 1, Again: 1, OneIn: sampleRate(12), Generalize: kindOfFile,
		Work: func(d *simfs.Disk, v *verdict) error {
			err := work(d.Start())
			v.done = err == nil
			return err
		},
		Recover: func(d *simfs.Disk, v *verdict) error {
			if v.done {
				return nil
			}
			return resume(d.Start())
		},
		Audit: func(d *simfs.Disk, _ *verdict) error { return audit(d.Start()) },
	}
	if *simSoak > 0 {
		s.Cuts, s.Again = 3, 20
	} else if testing.Short() {
		s.Cuts, s.Again = 0, 0
	} else if !exhaustive() {
		s.Again = 0
	}
	survivesCrashes(t, s)
	if !testing.Short() {
		requireSyncsNeeded(t, s, needed...)
	}
}

// holds checks that the journal in dir has just these inputs, and that nothing is wrong
// with it.
func holds(fsys vfs.FS, dir string, want []string) (Status, error) {
	return holdsWith(vfs.With(ReadOptions{}, fsys), dir, want)
}

func holdsWith(opts ReadOptions, dir string, want []string) (Status, error) {
	ctx := context.Background()
	r, err := OpenReader(dir, opts)
	if err != nil {
		return Status{}, err
	}
	inputs, errInputs := collect(r.Inputs(ctx, 1))
	verified, errVerify := r.Verify(ctx, VerifyOptions{})
	checked, errCheck := r.Check(ctx, chainDef, CheckOptions{})
	status, errStatus := r.Status(ctx, StatusOptions{})
	if err = errors.Join(errInputs, errVerify, errCheck, errStatus); err == nil &&
		(!verified.OK || !slices.Equal(inputs, want) || status.Events.LastSeq != checked.Events) {
		err = fmt.Errorf("%s has %d of %d inputs and %d of %d events, and the problems %v",
			dir, len(inputs), len(want), status.Events.LastSeq, checked.Events, verified.Problems)
	}
	return status, err
}

func wantMarkers(status Status, want string) error {
	got := fmt.Sprint(status.Cursors)
	for _, s := range status.Snapshots {
		got += fmt.Sprint(" ", s.InputSeq)
	}
	if got != want {
		return fmt.Errorf("the cursors and snapshots are %s, want %s", got, want)
	}
	return nil
}

func TestSimCrashDuringRepair(t *testing.T) {
	s := newSpecimen(false)
	inputs, events := s.status.Input.Segments, s.status.Events.Segments
	harmed := map[string]*string{events[1].File: nil}
	for _, name := range []string{
		inputs[0].File, inputs[len(inputs)-2].File, events[0].File, events[len(events)-1].File,
		s.status.Snapshots[1].File, "cursors/reader",
	} {
		harmed[name] = flipped(s.files[name], len(s.files[name])/3)
	}
	// A live copy that an archived segment does not need.
	harmed[fmt.Sprintf("input-%020d.log", inputs[1].FirstSeq)] = new("a bad copy")
	for _, name := range slices.Sorted(maps.Keys(harmed)) {
		harm(s.disk, name, harmed[name])
	}

	repair := func(fsys vfs.FS) error {
		report, err := Repair(context.Background(), specimenDir, chainDef, vfs.With(RepairOptions{Apply: true, Backup: specimenBackup}, fsys))
		if err == nil && !report.OK {
			err = fmt.Errorf("the repair gives %+v", report)
		}
		return err
	}
	crashWayBack(t, s.disk, repair, repair, func(fsys vfs.FS) error {
		status, err := holds(fsys, specimenDir, s.inputs)
		if err != nil {
			return err
		}
		for name, content := range harmed {
			if content != nil && !keptAside(fsys, name, *content) {
				return fmt.Errorf("the damaged %s is gone", name)
			}
		}
		return wantMarkers(status, "map[reader:0] 140 200 207")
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
	f, err := fsys.Open(specimenDir + "/" + name + ".aside-1")
	if err != nil {
		return false
	}
	defer f.Close()
	kept := make([]byte, must(f.Size()))
	_, _ = f.ReadAt(kept, 0) // a short read fails the comparison
	return string(kept) == content
}

func TestSimCrashDuringBackup(t *testing.T) {
	ctx, s := context.Background(), newSpecimen(false)
	opts := smallOptions()
	opts = vfs.With(opts, s.disk.Start())
	opts.KeepSnapshots = 2
	j := must(Open(ctx, specimenDir, chainDef, opts))
	for _, last := range []uint64{280, 300} {
		submitThrough(j, last)
		must(j.Snapshot(ctx))
	}
	check(j.Reader().DropCursor(ctx, "reader"))
	check(j.Reader().SetCursor(ctx, "other", 300))
	must(j.Archive(ctx))
	check(j.Close())
	all := must(collect(j.Reader().Inputs(ctx, 1)))

	for to, had := range map[string]int{specimenBackup: len(s.inputs), "/first": 0} {
		backup := func(fsys vfs.FS) error {
			_, err := s.reader(fsys).Backup(ctx, to, BackupOptions{})
			return err
		}
		resume := func(fsys vfs.FS) error {
			// What is there has all that it had, and is whole or says that it is not.
			if r, err := OpenReader(to, vfs.With(ReadOptions{}, fsys)); had > 0 || !errors.Is(err, ErrNoJournal) {
				inputs, err := collect(must(r, err).Inputs(ctx, 1))
				if n := len(inputs); n < had || !slices.Equal(inputs, all[:n]) || !isDamage(err) && n != had && n != len(all) {
					return fmt.Errorf("the interrupted backup gives %d inputs and %v", n, err) //nolint:errorlint // err may be nil
				}
			}
			return backup(fsys)
		}
		t.Run(to[1:], func(t *testing.T) {
			crashWayBack(t, s.disk, backup, resume, func(fsys vfs.FS) error {
				status, err := holds(fsys, to, all)
				// A dropped snapshot may come back.
				status.Snapshots = slices.DeleteFunc(status.Snapshots, func(s Snapshot) bool { return s.InputSeq < 280 })
				return errors.Join(err, wantMarkers(status, "map[other:300] 280 300"))
			}, "sync *SEGMENT.tmp after *", "sync *ARCHIVE.tmp after *", "sync *SNAPSHOT.tmp after *", "sync */cursors/other.tmp after *")
		})
	}
}

func TestSimCrashDuringRestore(t *testing.T) {
	const to, until = "/restored", 100
	s := newSpecimen(false)
	restore := func(fsys vfs.FS) error {
		_, err := s.reader(fsys).Restore(context.Background(), to, chainDef, RestoreOptions{UntilSeq: new(uint64(until)), Options: Options{SegmentSize: 4 << 10}})
		return err
	}
	resume := func(fsys vfs.FS) error {
		if _, err := OpenReader(to, vfs.With(ReadOptions{}, fsys)); !errors.Is(err, ErrNoJournal) {
			return err // if it passes for a journal, it must be the whole one
		}
		return vfs.MakeDir(fsys, "/given up")
	}
	crashWayBack(t, s.disk, restore, resume, func(fsys vfs.FS) error {
		if _, err := fsys.List("/given up"); err == nil {
			return nil
		}
		status, err := holds(fsys, to, s.inputs[:until])
		return errors.Join(err, wantMarkers(status, "map[reader:20] 100"))
	}, "syncdir /restored after rename RESTORING", "syncdir /restored after remove RESTORING")
}
