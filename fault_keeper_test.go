package daybook_test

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

	. "github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/codec"
	"github.com/daybook/daybook/internal/vfs"
	"github.com/daybook/daybook/internal/vfs/simfs"
)

func archiving(o *Options) { o.NoArchive = false }

// pathsWith lists the files whose paths hold some text.
func (b *simBench) pathsWith(text string) []string {
	return slices.DeleteFunc(b.disk.Paths(), func(path string) bool { return !strings.Contains(path, text) })
}

func (b *simBench) wantNoDraft() {
	b.Helper()
	if drafts := b.pathsWith(vfs.TempSuffix); len(drafts) > 0 {
		b.Fatalf("%q are left behind", drafts)
	}
}

// wantCaughtUp checks that the background work is done and well.
func (b *simBench) wantCaughtUp(j *Journal, last uint64) {
	b.Helper()
	s := statusOf(j.Reader())
	if len(s.Failures) > 0 || s.Input.Archived.Segments == 0 {
		b.Fatalf("%d segments are archived, and the failures are %v", s.Input.Archived.Segments, s.Failures)
	}
	wantArchivedTo(b.T, s.Input, last, "snapshot")
	wantArchivedTo(b.T, s.Events, eventsThrough(last), "snapshot")
	b.wantNoDraft()
}

func TestLowDiskRefusesInputsAndEndsByItself(t *testing.T) {
	onSimBench(t, func(b *simBench) {
		j := b.open(archiving)
		submitThrough(j, 600)
		b.disk.SetFree(10 << 10)
		_, err := j.Submit(b.Context(), nthInput(601))
		if wantError(b.T, err, ErrLowDisk, simDir); errors.Is(err, ErrUnknownOutcome) {
			b.Fatal("a refused input has an unknown outcome")
		}
		elapse(time.Minute)
		b.wantCaughtUp(j, 600)
		submitThrough(j, 610)
		wantWhole(b.T, j.Reader(), 610)
		if !b.log.has("the disk is nearly full") || !b.log.has("the disk has room again") {
			b.Fatal("the log does not tell of the low disk, and of its end")
		}
	})
}

func TestFullDiskLeavesNoHalfSnapshotOrArchive(t *testing.T) {
	for task, free := range map[string]int64{"snapshot": 80, "archive": 300} {
		onSimBench(t, func(b *simBench) {
			j := b.open(archiving, func(o *Options) { o.MinFree = -1 })
			submitThrough(j, 300)
			b.disk.SetFree(free)
			_, err := j.Snapshot(b.Context())
			if task == "archive" {
				check(err)
				_, err = j.Archive(b.Context())
			}
			wantError(b.T, err, syscall.ENOSPC, task)
			synctest.Wait()
			b.wantNoDraft()
			wantEqual(b.T, "the files that the task made", len(b.pathsWith("/"+task)), 0)
			wantWhole(b.T, b.outsider(), 300)

			b.disk.SetFree(1 << 20)
			elapse(time.Minute)
			b.wantCaughtUp(j, 300)
		})
	}
}

func TestBackgroundWorkThatAlwaysFailsShowsAndInputsGoOn(t *testing.T) {
	for task, folder := range map[string]string{"snapshot": "snapshots", "archive": "archive"} {
		onSimBench(t, func(b *simBench) {
			j := b.open(archiving, func(o *Options) { o.SnapshotEvery = 300 })
			b.on(opPattern{simfs.Create, folder + "/*"}, func(int64) simfs.Fault { return simfs.Fail })
			submitThrough(j, 300)
			elapse(5 * time.Minute)
			failures := statusOf(j.Reader()).Failures
			if len(failures) != 1 || failures[0].Task != task || !strings.Contains(failures[0].Error, syscall.EIO.Error()) {
				b.Fatalf("the status has the failures %v", failures)
			}
			if tries := failures[0].Count; tries < 5 || tries > 15 {
				b.Errorf("it was tried %d times in five minutes", tries)
			}
			if !b.log.has("task=" + task) {
				b.Error("the failure was not logged")
			}

			submitThrough(j, 600)
			synctest.Wait()
			b.disk.SetHook(nil)
			elapse(2 * time.Minute)
			b.wantCaughtUp(j, 600)
		})
	}
}

func TestReaderCarriesOnWhenSegmentsMoveBeforeAnyOfItsOperations(t *testing.T) {
	if testing.Short() {
		t.Skip("long, and not concurrent")
	}
	b := &simBench{T: t, disk: simfs.New(0)}
	j := b.open()
	submitThrough(j, 100)
	check(j.Close())

	moves := 0
	for before := 0; before == moves; before++ {
		disk, operations := b.disk.Clone(0), 0
		process := disk.Start()
		disk.SetHook(func(op simfs.Op) simfs.Fault {
			// A file that is open has nothing to fear.
			if op.Process != process || op.Kind != simfs.Open && op.Kind != simfs.List {
				return simfs.None
			}
			if operations++; operations == before+1 {
				moves++
				check(simArchive(disk.Start(), ArchiveOptions{}))
			} else if operations == before+3 {
				check(simArchive(disk.Start(), ArchiveOptions{Codec: codec.All[len(codec.All)-1].Name, Rewrite: true}))
			}
			return simfs.None
		})
		r := must(OpenReader(simDir, vfs.With(ReadOptions{}, process)))
		wantEqual(t, "the events", len(must(collect(r.Events(t.Context(), 1)))), int(eventsThrough(100)))
		if _, report, err := inspect(t.Context(), r, true); err != nil || report.Inputs != 100 {
			t.Fatalf("with a move before operation %d, %d inputs were checked: %v", before, report.Inputs, err)
		}
	}
	t.Logf("segments moved at each of %d places", moves)
}

func TestStaleDraftsAreIgnoredAndThenDeleted(t *testing.T) {
	onSimBench(t, func(b *simBench) {
		j := b.open()
		submitThrough(j, 300)
		check(j.Reader().SetCursor(b.Context(), "kafka", eventsThrough(300)))
		check(j.Close())
		litter := b.disk.Start()
		check(litter.Mkdir(simDir + "/archive"))
		for _, name := range []string{
			"archive/input-00000000000000000000.log.gz", "archive/events-00000000000000099999.log.pack",
			"input-00000000000000000301.log", "snapshots/00000000000000000999.snap", "cursors/kafka.X",
		} {
			must(must(litter.Create(simDir+"/"+name+vfs.TempSuffix)).WriteAt(simFiller, 0))
		}
		wantWhole(b.T, b.outsider(), 300)
		j = b.open(archiving)
		elapse(time.Minute)
		b.wantCaughtUp(j, 300)
		wantWhole(b.T, j.Reader(), 300)
	})
}

func TestShutdownSnapshotDoesNotWaitForAStuckArchiver(t *testing.T) {
	onSimBench(t, func(b *simBench) {
		j := b.open(archiving)
		stuck, release := b.hold(opPattern{simfs.Write, "archive/*"})
		submitThrough(j, 300)
		must(j.Snapshot(b.Context()))
		synctest.Wait()
		wantEqual(b.T, "the writes that hang", stuck.Load(), 1)
		submitThrough(j, 310)

		closed := make(chan error)
		go func() { closed <- j.Close() }()
		synctest.Wait() // no time passes
		wantEqual(b.T, "the shutdown snapshots", len(b.pathsWith("310.snap")), 1)
		check(<-closed)
		_, err := Open(b.Context(), simDir, chainDef, simOptions(b.disk.Start()))
		wantError(b.T, err, ErrLocked)

		release()
		synctest.Wait()
		wantEqual(b.T, "the files archived after the shutdown", len(b.pathsWith("/archive/")), 0)
		j = b.open()
		wantEqual(b.T, "the recovery", j.Recovery(), Recovery{Snapshot: 310})
		wantWhole(b.T, j.Reader(), 310)
	})
}

func TestSnapshotsAreOnTimeHoweverBusyTheArchiverIs(t *testing.T) {
	onSimBench(t, func(b *simBench) {
		j := b.open(archiving, func(o *Options) { o.SnapshotInterval = 5 * time.Second })
		stuck, release := b.hold(opPattern{simfs.Write, "archive/*"})
		for _, last := range []uint64{500, 510, 520} {
			submitThrough(j, last)
			elapse(5*time.Second + pollEvery)
			wantEqual(b.T, "the snapshots of the last input", len(b.pathsWith(fmt.Sprint(last, ".snap"))), 1)
			wantEqual(b.T, "the archiver's writes that hang", stuck.Load(), 1)
		}
		release()
		synctest.Wait()
		b.wantCaughtUp(j, 520)
	})
}

// A hoarder keeps every input, ten times over if it is greedy.
type hoarder struct {
	state  []byte
	greedy bool
}

func (h *hoarder) Apply(in Input, _ func([]byte)) {
	if h.state = append(h.state, in.Data...); h.greedy {
		h.state = append(h.state, bytes.Repeat(in.Data, 9)...)
	}
}
func (h *hoarder) Snapshot() (io.WriterTo, error) { return bytes.NewReader(h.state), nil }
func (h *hoarder) Restore(r io.Reader) (err error) {
	h.state, err = io.ReadAll(r)
	return err
}

func (b *simBench) openHoarder(greedy bool, change func(*Options)) *Journal {
	opts := simOptions(b.disk.Start())
	opts.Logger = b.log.logger()
	change(&opts)
	def := Definition{Name: "hoarder", New: func([]byte) (Machine, error) { return &hoarder{greedy: greedy}, nil }}
	return must(Open(b.Context(), simDir, def, opts))
}

func TestTheReserveHasRoomForASnapshotOfALargeState(t *testing.T) {
	for _, greedy := range []bool{false, true} {
		onSimBench(t, func(b *simBench) {
			b.disk.SetFree(6 << 20)
			j := b.openHoarder(greedy, func(o *Options) {
				if o.NoArchive, o.SegmentSize = false, 16<<10; greedy {
					o.SnapshotEvery = 70 // which shows how fast the state grows
				}
			})
			var err error
			for err == nil {
				_, err = j.Submit(b.Context(), make([]byte, 1<<10))
				synctest.Wait()
			}
			wantError(b.T, err, ErrLowDisk)
			wantEqual(b.T, "the last snapshot's input", must(j.Snapshot(b.Context())).InputSeq, j.Durable().Input)
			must(j.Archive(b.Context()))
			check(j.Close())
			wantEqual(b.T, "whether background work failed", b.log.has("failed"), false)
		})
	}
}

func TestASmallStateIsNeverRefusedForItsReserve(t *testing.T) {
	onSimBench(t, func(b *simBench) {
		b.disk.SetFree(400 << 10)
		j := b.open(archiving, func(o *Options) { o.KeepSnapshots = 1 })
		for last := uint64(20); last <= 3000; last += 20 {
			submitThrough(j, last)
			synctest.Wait()
		}
		wantEqual(b.T, "whether an input was refused", b.log.has("nearly full"), false)
	})
}

func TestASnapshotReadsNoOtherSnapshot(t *testing.T) {
	onSimBench(t, func(b *simBench) {
		j := b.openHoarder(false, func(o *Options) { o.NoArchive, o.KeepSnapshots = false, 3 })
		defer j.Close()
		var read atomic.Int64
		b.disk.SetHook(func(op simfs.Op) simfs.Fault {
			if (opPattern{simfs.Read, "snapshots/*"}).matches(op) {
				read.Add(int64(op.Length))
			}
			return simfs.None
		})
		for range 5 {
			must(j.Submit(b.Context(), make([]byte, 100<<10)))
			must(j.Snapshot(b.Context()))
			must(j.Archive(b.Context()))
			statusOf(j.Reader())
		}
		if read.Load() > 20<<10 {
			b.Errorf("five snapshots of up to 500 KiB made it read %d bytes of them", read.Load())
		}
	})
}
