package daybook_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	. "github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/vfs"
	"github.com/daybook/daybook/internal/vfs/simfs"
)

// A miscounter counts its inputs, and its events do not show the count. From the input
// buggyFrom on, it counts each twice.
type miscounter struct {
	chain
	count, buggyFrom uint64
}

func (m *miscounter) Apply(in Input, emit func([]byte)) {
	m.chain.Apply(in, emit)
	m.count++
	if in.Seq >= m.buggyFrom {
		m.count++
	}
}

func (m *miscounter) Snapshot() (io.WriterTo, error) {
	return strings.NewReader(string(le.AppendUint64(le.AppendUint64(nil, m.hash), m.count))), nil
}

func (m *miscounter) Restore(r io.Reader) error {
	if err := m.chain.Restore(r); err != nil {
		return err
	}
	return binary.Read(r, le, &m.count)
}

func miscounterDef(version string, buggyFrom uint64) Definition {
	return Definition{Name: "chain", Version: version, New: func([]byte) (Machine, error) { return &miscounter{buggyFrom: buggyFrom}, nil }}
}

var fixedCounter = miscounterDef("2", 1<<60)

// writeBuggyHistory leaves snapshots at inputs 50, 100 and 150.
func writeBuggyHistory(fsys vfs.FS, dir string, buggyFrom uint64) {
	ctx, opts := context.Background(), smallOptions()
	opts = vfs.With(opts, fsys)
	j := must(Open(ctx, dir, miscounterDef("1", buggyFrom), opts))
	for _, at := range []uint64{50, 100, 150} {
		submitThrough(j, at)
		must(j.Snapshot(ctx))
	}
	check(j.Close())
}

func openedCount(fsys vfs.FS, dir string) (count uint64, _ error) {
	ctx, opts := context.Background(), smallOptions()
	opts = vfs.With(opts, fsys)
	j, err := Open(ctx, dir, fixedCounter, opts)
	if err != nil {
		return 0, err
	}
	defer j.Close()
	err = j.View(ctx, func(m Machine, _ Position) { count = m.(*miscounter).count })
	return count, err
}

func TestRebuildTakesEverySnapshotAgain(t *testing.T) {
	dir := t.TempDir()
	writeBuggyHistory(vfs.OS, dir, 70)
	report, err := readerOf(dir).Check(t.Context(), fixedCounter, CheckOptions{})
	wantError(t, err, nil, "100.snap", "last snapshot that agreed is at input 50")
	wantEqual(t, "the last snapshot that agreed", report.LastAgreed, 50)

	flipBit(newest(glob(dir, "snapshots/*")), -1)
	check(os.Remove(glob(dir, "events-*")[0]))
	before := contents(dir)
	plan := must(Repair(t.Context(), dir, fixedCounter, RepairOptions{RebuildSnapshots: true}))
	if plan.OK || len(plan.Steps) != 4 || !maps.Equal(contents(dir), before) {
		t.Fatalf("the plan is %+v", plan)
	}
	done := must(Repair(t.Context(), dir, fixedCounter, RepairOptions{RebuildSnapshots: true, Apply: true}))
	if !done.OK || !slices.Equal(done.Steps, plan.Steps) {
		t.Fatalf("the plan was %+v, and the repair %+v", plan, done)
	}
	after := contents(dir)
	for name, content := range before {
		if strings.HasSuffix(name, ".snap") && after[name+".aside-1"] != content {
			t.Errorf("%s was not kept", name)
		}
	}
	wantEqual(t, "the snapshots that agree", must(readerOf(dir).Check(t.Context(), fixedCounter, CheckOptions{})).Snapshots, 3)
	wantEqual(t, "the count", must(openedCount(vfs.OS, dir)), 150)
}

func TestRebuildChangesNothingUnlessAllOfHistoryAgrees(t *testing.T) {
	dir, opts := history(t, smallOptions(), 100, 200), RepairOptions{RebuildSnapshots: true, Apply: true}
	j := openChain(t, dir, smallOptions())
	submitThrough(j, 210)
	dir = cloneDir(t, dir)
	before := contents(dir)
	_, err := Repair(t.Context(), dir, driftingAt(209), opts)
	wantError(t, err, nil, "diverges", "input 209")
	_, err = Repair(t.Context(), dir, Definition{}, opts)
	wantError(t, err, ErrInvalid, "machine")
	wantEqual(t, "whether the journal is unchanged", maps.Equal(contents(dir), before), true)

	check(os.Remove(newest(glob(dir, "input-*"))))
	if report := must(Repair(t.Context(), dir, chainDef, opts)); report.OK || len(glob(dir, "snapshots/*.aside-*")) > 0 {
		t.Fatalf("with lost inputs the report is %+v", report)
	}
}

// Without a new Version, nothing makes Open look beyond the newest snapshot.
func TestRebuildThatFailsMidwayOpensWithTheRightState(t *testing.T) {
	dir, fixed, written := t.TempDir(), miscounterDef("1", 1<<60), 0
	writeBuggyHistory(vfs.OS, dir, 1)
	disk := hookedDisk{vfs.OS, func(name string) error {
		if strings.HasSuffix(name, ".snap.tmp") {
			written++
		}
		if written > 1 {
			return os.ErrPermission
		}
		return nil
	}}
	_, err := Repair(t.Context(), dir, fixed, vfs.With(RepairOptions{Apply: true, RebuildSnapshots: true}, disk))
	wantError(t, err, os.ErrPermission)
	j := must(Open(t.Context(), dir, fixed, smallOptions()))
	defer j.Close()
	var count uint64
	check(j.View(t.Context(), func(m Machine, _ Position) { count = m.(*miscounter).count }))
	wantEqual(t, "the count", count, 150)
}

func TestSimCrashDuringRebuild(t *testing.T) {
	disk := simfs.New(1)
	writeBuggyHistory(disk.Start(), specimenDir, 1)
	rebuild := func(fsys vfs.FS) error {
		report, err := Repair(context.Background(), specimenDir, fixedCounter, vfs.With(RepairOptions{Apply: true, RebuildSnapshots: true}, fsys))
		if err == nil && !report.OK {
			err = fmt.Errorf("the repair gives %+v", report)
		}
		return err
	}
	opensRight := func(fsys vfs.FS) error {
		count, err := openedCount(fsys, specimenDir)
		if err == nil && count != 150 {
			err = fmt.Errorf("it opens with the count %d", count)
		}
		return err
	}
	resume := func(fsys vfs.FS) error {
		err := opensRight(fsys)
		if _, refused := errors.AsType[*DivergenceError](err); err != nil && !refused {
			return err
		}
		return rebuild(fsys)
	}
	crashWayBack(t, disk, rebuild, resume, func(fsys vfs.FS) error {
		if _, err := must(OpenReader(specimenDir, vfs.With(ReadOptions{}, fsys))).Check(context.Background(), fixedCounter, CheckOptions{}); err != nil {
			return err
		}
		return opensRight(fsys)
	}, "sync snapshots/SNAPSHOT.tmp after *", "syncdir snapshots after rename SNAPSHOT")
}
