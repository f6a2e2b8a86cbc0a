package writer

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/codec"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/vfs"
	"github.com/daybook/daybook/internal/vfs/simfs"
)

func archiving(o *daybook.Options) { o.NoArchive = false }

// pathsWith lists the files whose paths hold some text.
func pathsWith(b *fixture.Sim, text string) []string {
	return slices.DeleteFunc(b.Disk.Paths(), func(path string) bool { return !strings.Contains(path, text) })
}

func wantNoDraft(b *fixture.Sim) {
	b.Helper()
	if drafts := pathsWith(b, vfs.TempSuffix); len(drafts) > 0 {
		b.Fatalf("%q are left behind", drafts)
	}
}

// wantCaughtUp checks that the background work is done and well.
func wantCaughtUp(b *fixture.Sim, j *daybook.Journal, last uint64) {
	b.Helper()
	s := fixture.StatusOf(j.Reader())
	if len(s.Failures) > 0 || s.Input.Archived.Segments == 0 {
		b.Fatalf("%d segments are archived, and the failures are %v", s.Input.Archived.Segments, s.Failures)
	}
	fixture.WantArchivedTo(b.T, s.Input, last, "snapshot")
	fixture.WantArchivedTo(b.T, s.Events, fixture.EventsThrough(last), "snapshot")
	wantNoDraft(b)
}

func TestLowDiskRefusesInputsAndEndsByItself(t *testing.T) {
	fixture.OnSim(t, func(b *fixture.Sim) {
		j := b.Open(archiving)
		fixture.SubmitThrough(j, 600)
		b.Disk.SetFree(10 << 10)
		_, err := j.Submit(b.Context(), fixture.NthInput(601))
		if must.Fail(b.T, err, daybook.ErrLowDisk, fixture.SimDir); errors.Is(err, daybook.ErrUnknownOutcome) {
			b.Fatal("a refused input has an unknown outcome")
		}
		elapse(time.Minute)
		wantCaughtUp(b, j, 600)
		fixture.SubmitThrough(j, 610)
		fixture.WantWhole(b.T, j.Reader(), 610)
		if !b.Log.Has("the disk is nearly full") || !b.Log.Has("the disk has room again") {
			b.Fatal("the log does not tell of the low disk, and of its end")
		}
	})
}

func TestFullDiskLeavesNoHalfSnapshotOrArchive(t *testing.T) {
	for task, free := range map[string]int64{"snapshot": 80, "archive": 300} {
		fixture.OnSim(t, func(b *fixture.Sim) {
			j := b.Open(archiving, func(o *daybook.Options) { o.MinFree = -1 })
			fixture.SubmitThrough(j, 300)
			b.Disk.SetFree(free)
			_, err := j.Snapshot(b.Context())
			if task == "archive" {
				must.Do(err)
				_, err = j.Archive(b.Context())
			}
			must.Fail(b.T, err, syscall.ENOSPC, task)
			synctest.Wait()
			wantNoDraft(b)
			must.Equal(b.T, "the files that the task made", len(pathsWith(b, "/"+task)), 0)
			fixture.WantWhole(b.T, b.OtherProcess(), 300)

			b.Disk.SetFree(1 << 20)
			elapse(time.Minute)
			wantCaughtUp(b, j, 300)
		})
	}
}

func TestBackgroundWorkThatAlwaysFailsShowsAndInputsGoOn(t *testing.T) {
	for task, folder := range map[string]string{"snapshot": "snapshots", "archive": "archive"} {
		fixture.OnSim(t, func(b *fixture.Sim) {
			j := b.Open(archiving, func(o *daybook.Options) { o.SnapshotEvery = 300 })
			b.On(fixture.Ops(simfs.Create, folder+"/*"), func(int64) simfs.Fault { return simfs.Fail })
			fixture.SubmitThrough(j, 300)
			elapse(5 * time.Minute)
			failures := fixture.StatusOf(j.Reader()).Failures
			if len(failures) != 1 || failures[0].Task != task || !strings.Contains(failures[0].Error, syscall.EIO.Error()) {
				b.Fatalf("the status has the failures %v", failures)
			}
			if tries := failures[0].Count; tries < 5 || tries > 15 {
				b.Errorf("it was tried %d times in five minutes", tries)
			}
			if !b.Log.Has("task=" + task) {
				b.Error("the failure was not logged")
			}

			fixture.SubmitThrough(j, 600)
			synctest.Wait()
			b.Disk.SetHook(nil)
			elapse(2 * time.Minute)
			wantCaughtUp(b, j, 600)
		})
	}
}

func TestReaderCarriesOnWhenSegmentsMoveBeforeAnyOfItsOperations(t *testing.T) {
	if testing.Short() {
		t.Skip("long, and not concurrent")
	}
	b := &fixture.Sim{T: t, Disk: simfs.New(0)}
	j := b.Open()
	fixture.SubmitThrough(j, 100)
	must.Do(j.Close())

	moves := 0
	for before := 0; before == moves; before++ {
		disk, operations := b.Disk.Clone(0), 0
		process := disk.Start()
		disk.SetHook(func(op simfs.Op) simfs.Fault {
			// A file that is open has nothing to fear.
			if op.Process != process || op.Kind != simfs.Open && op.Kind != simfs.List {
				return simfs.None
			}
			if operations++; operations == before+1 {
				moves++
				must.Do(fixture.ArchiveOnSim(disk.Start(), daybook.ArchiveOptions{}))
			} else if operations == before+3 {
				must.Do(fixture.ArchiveOnSim(disk.Start(), daybook.ArchiveOptions{Codec: codec.All[len(codec.All)-1].Name, Rewrite: true}))
			}
			return simfs.None
		})
		r := must.Get(daybook.OpenReader(fixture.SimDir, vfs.With(daybook.ReadOptions{}, process)))
		must.Equal(t, "the events", len(must.Get(fixture.Collect(r.Events(t.Context(), 1)))), int(fixture.EventsThrough(100)))
		if _, report, err := fixture.Inspect(t.Context(), r, true); err != nil || report.Inputs != 100 {
			t.Fatalf("with a move before operation %d, %d inputs were checked: %v", before, report.Inputs, err)
		}
	}
	t.Logf("segments moved at each of %d places", moves)
}

func TestStaleDraftsAreIgnoredAndThenDeleted(t *testing.T) {
	fixture.OnSim(t, func(b *fixture.Sim) {
		j := b.Open()
		fixture.SubmitThrough(j, 300)
		must.Do(j.Reader().SetCursor(b.Context(), "kafka", fixture.EventsThrough(300)))
		must.Do(j.Close())
		litter := b.Disk.Start()
		must.Do(litter.Mkdir(fixture.SimDir + "/archive"))
		for _, name := range []string{
			"archive/input-00000000000000000000.log.gz", "archive/events-00000000000000099999.log.pack",
			"input-00000000000000000301.log", "snapshots/00000000000000000999.snap", "cursors/kafka.X",
		} {
			must.Get(must.Get(litter.Create(fixture.SimDir+"/"+name+vfs.TempSuffix)).WriteAt(fixture.Filler, 0))
		}
		fixture.WantWhole(b.T, b.OtherProcess(), 300)
		j = b.Open(archiving)
		elapse(time.Minute)
		wantCaughtUp(b, j, 300)
		fixture.WantWhole(b.T, j.Reader(), 300)
	})
}

func TestShutdownSnapshotDoesNotWaitForAStuckArchiver(t *testing.T) {
	fixture.OnSim(t, func(b *fixture.Sim) {
		j := b.Open(archiving)
		stuck, release := b.Hold(fixture.Ops(simfs.Write, "archive/*"))
		fixture.SubmitThrough(j, 300)
		must.Get(j.Snapshot(b.Context()))
		synctest.Wait()
		must.Equal(b.T, "the writes that hang", stuck.Load(), 1)
		fixture.SubmitThrough(j, 310)

		closed := make(chan error)
		go func() { closed <- j.Close() }()
		synctest.Wait() // no time passes
		must.Equal(b.T, "the shutdown snapshots", len(pathsWith(b, "310.snap")), 1)
		must.Do(<-closed)
		_, err := daybook.Open(b.Context(), fixture.SimDir, fixture.ChainDef, fixture.SimOptions(b.Disk.Start()))
		must.Fail(b.T, err, daybook.ErrLocked)

		release()
		synctest.Wait()
		must.Equal(b.T, "the files archived after the shutdown", len(pathsWith(b, "/archive/")), 0)
		j = b.Open()
		must.Equal(b.T, "the recovery", j.Recovery(), daybook.Recovery{Snapshot: 310})
		fixture.WantWhole(b.T, j.Reader(), 310)
	})
}

func TestSnapshotsAreOnTimeHoweverBusyTheArchiverIs(t *testing.T) {
	fixture.OnSim(t, func(b *fixture.Sim) {
		j := b.Open(archiving, func(o *daybook.Options) { o.SnapshotInterval = 5 * time.Second })
		stuck, release := b.Hold(fixture.Ops(simfs.Write, "archive/*"))
		for _, last := range []uint64{500, 510, 520} {
			fixture.SubmitThrough(j, last)
			elapse(5*time.Second + fixture.PollEvery)
			must.Equal(b.T, "the snapshots of the last input", len(pathsWith(b, fmt.Sprint(last, ".snap"))), 1)
			must.Equal(b.T, "the archiver's writes that hang", stuck.Load(), 1)
		}
		release()
		synctest.Wait()
		wantCaughtUp(b, j, 520)
	})
}

// A hoarder keeps every input, ten times over if it is greedy.
type hoarder struct {
	state  []byte
	greedy bool
}

func (h *hoarder) Apply(in daybook.Input, _ func([]byte)) {
	if h.state = append(h.state, in.Data...); h.greedy {
		h.state = append(h.state, bytes.Repeat(in.Data, 9)...)
	}
}

func (h *hoarder) Snapshot() (io.WriterTo, error) { return bytes.NewReader(h.state), nil }

func (h *hoarder) Restore(r io.Reader) (err error) {
	h.state, err = io.ReadAll(r)
	return err
}

func openHoarder(b *fixture.Sim, greedy bool, change func(*daybook.Options)) *daybook.Journal {
	opts := fixture.SimOptions(b.Disk.Start())
	opts.Logger = b.Log.Logger()
	change(&opts)
	def := daybook.Definition{Name: "hoarder", New: func([]byte) (daybook.Machine, error) { return &hoarder{greedy: greedy}, nil }}
	return must.Get(daybook.Open(b.Context(), fixture.SimDir, def, opts))
}

func TestTheReserveHasRoomForASnapshotOfALargeState(t *testing.T) {
	for _, greedy := range []bool{false, true} {
		fixture.OnSim(t, func(b *fixture.Sim) {
			b.Disk.SetFree(6 << 20)
			j := openHoarder(b, greedy, func(o *daybook.Options) {
				if o.NoArchive, o.SegmentSize = false, 16<<10; greedy {
					o.SnapshotEvery = 70 // which shows how fast the state grows
				}
			})
			var err error
			for err == nil {
				_, err = j.Submit(b.Context(), make([]byte, 1<<10))
				synctest.Wait()
			}
			must.Fail(b.T, err, daybook.ErrLowDisk)
			must.Equal(b.T, "the last snapshot's input", must.Get(j.Snapshot(b.Context())).InputSeq, j.Durable().Input)
			must.Get(j.Archive(b.Context()))
			must.Do(j.Close())
			must.Equal(b.T, "whether background work failed", b.Log.Has("failed"), false)
		})
	}
}

func TestASmallStateIsNeverRefusedForItsReserve(t *testing.T) {
	fixture.OnSim(t, func(b *fixture.Sim) {
		b.Disk.SetFree(400 << 10)
		j := b.Open(archiving, func(o *daybook.Options) { o.KeepSnapshots = 1 })
		for last := uint64(20); last <= 3000; last += 20 {
			fixture.SubmitThrough(j, last)
			synctest.Wait()
		}
		must.Equal(b.T, "whether an input was refused", b.Log.Has("nearly full"), false)
	})
}

func TestASnapshotReadsNoOtherSnapshot(t *testing.T) {
	fixture.OnSim(t, func(b *fixture.Sim) {
		j := openHoarder(b, false, func(o *daybook.Options) { o.NoArchive, o.KeepSnapshots, o.SnapshotShare = false, 3, -1 })
		defer j.Close()
		var read atomic.Int64
		b.Disk.SetHook(func(op simfs.Op) simfs.Fault {
			if (fixture.Ops(simfs.Read, "snapshots/*")).Matches(op) {
				read.Add(int64(op.Length))
			}
			return simfs.None
		})
		for range 5 {
			must.Get(j.Submit(b.Context(), make([]byte, 100<<10)))
			must.Get(j.Snapshot(b.Context()))
			must.Get(j.Archive(b.Context()))
			fixture.StatusOf(j.Reader())
		}
		if read.Load() > 20<<10 {
			b.Errorf("five snapshots of up to 500 KiB made it read %d bytes of them", read.Load())
		}
	})
}
