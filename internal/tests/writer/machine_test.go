package writer

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"maps"
	"os"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/vfs/simfs"
)

// A till adds up the lengths of its inputs. Its events do not show the sum, so only its
// state can betray a bug: with twice set, it counts an input that begins with 1 twice.
type till struct {
	fixture.Chain
	twice bool
}

func (m *till) Apply(in daybook.Input, emit func([]byte)) {
	if m.Hash += uint64(len(in.Data)); m.twice && in.Data[0] == '1' {
		m.Hash += uint64(len(in.Data))
	}
	emit([]byte("ok"))
}

func tillDef(version string, twice bool) daybook.Definition {
	return daybook.Definition{Name: "till", Version: version, New: func([]byte) (daybook.Machine, error) { return &till{twice: twice}, nil }}
}

func TestVersionThatFixesTheStateIsRefusedAtTheFirstSnapshotThatDiffers(t *testing.T) {
	for name, c := range map[string]struct {
		inputs  []string // each is followed by a snapshot
		differs string
	}{
		"between snapshots":       {[]string{"0", "0", "1"}, "3.snap"},
		"before the oldest":       {[]string{"1", "0", "0", "0"}, "2.snap"},
		"before the only one":     {[]string{"1"}, "1.snap"},
		"the bug was never shown": {[]string{"0", "0"}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			j := must.Get(daybook.Open(t.Context(), dir, tillDef("1", true), fixture.SmallOptions()))
			for _, input := range c.inputs {
				must.Get(j.Submit(t.Context(), []byte(input)))
				must.Get(j.Snapshot(t.Context()))
			}
			must.Do(j.Close())
			before := fixture.Contents(dir)

			j, err := daybook.Open(t.Context(), dir, tillDef("2", false), fixture.SmallOptions())
			if c.differs == "" {
				must.Do(err)
				must.Do(j.Close())
				return
			}
			if divergence, ok := errors.AsType[*daybook.DivergenceError](err); !ok || !strings.HasSuffix(divergence.Snapshot, c.differs) {
				t.Fatalf("got %v, want a divergence at %s", err, c.differs)
			}
			must.Equal(t, "whether the folder is untouched", maps.Equal(fixture.Contents(dir), before), true)
		})
	}
}

// Without the oldest snapshots' history Open cannot replay from input 1, and has only the
// snapshots that it passes to go by.
func TestVersionThatFixesTheStateIsRefusedWithoutOldHistory(t *testing.T) {
	dir := t.TempDir()
	j := must.Get(daybook.Open(t.Context(), dir, tillDef("1", true), fixture.SmallOptions()))
	for _, last := range []uint64{300, 400} {
		fixture.SubmitThrough(j, last)
		must.Get(j.Snapshot(t.Context()))
	}
	must.Do(j.Close())
	must.Do(os.Remove(fixture.Glob(dir, "input-*")[1]))
	_, err := daybook.Open(t.Context(), dir, tillDef("2", false), fixture.SmallOptions())
	must.Fail(t, err, nil, "diverges", "400.snap")
}

// rolledBack returns a journal whose logs end at input 7, with a snapshot at 14.
func rolledBack(b *fixture.Sim) (snapshot string) {
	j := b.Open()
	fixture.SubmitThrough(j, 7)
	must.Do(j.Close())
	earlier := b.Disk.Files()
	j = b.Open()
	fixture.SubmitThrough(j, 14)
	must.Do(j.Close())
	for _, path := range pathsWith(b, ".log") {
		must.Get(must.Get(b.Disk.Start().Create(path)).WriteAt([]byte(earlier[path]), 0))
	}
	return pathsWith(b, "14.snap")[0]
}

func TestUnreadableSnapshotFailsOpen(t *testing.T) {
	for _, unreadable := range []func(simfs.Op) bool{
		func(op simfs.Op) bool { return op.Kind == simfs.Open },
		func(op simfs.Op) bool { return op.Kind == simfs.Read },
		func(op simfs.Op) bool { return op.Kind == simfs.Read && op.Offset > 0 },
	} {
		for _, lost := range []bool{true, false} {
			fixture.OnSim(t, func(b *fixture.Sim) {
				if lost {
					rolledBack(b)
				} else {
					j := b.Open()
					fixture.SubmitThrough(j, 14)
					must.Do(j.Close())
				}
				b.Disk.SetHook(func(op simfs.Op) simfs.Fault {
					if strings.HasSuffix(op.Path, "14.snap") && unreadable(op) {
						return simfs.Fail
					}
					return simfs.None
				})
				_, err := daybook.Open(b.Context(), fixture.SimDir, fixture.ChainDef, fixture.SimOptions(b.Disk.Start()))
				if must.Fail(b.T, err, nil, "14.snap"); !lost {
					must.Fail(b.T, err, syscall.EIO)
				}
			})
		}
	}
}

func TestSnapshotWithADamagedHeaderStillShowsThatInputsAreLost(t *testing.T) {
	fixture.OnSim(t, func(b *fixture.Sim) {
		must.Get(must.Get(b.Disk.Start().OpenWrite(rolledBack(b))).WriteAt([]byte("x"), 20))
		_, err := daybook.Open(b.Context(), fixture.SimDir, fixture.ChainDef, fixture.SimOptions(b.Disk.Start()))
		fixture.WantDamage(b.T, err, "14.snap")
	})
}

func TestIdleWriterVouchesForInputsThatHaveNoEvents(t *testing.T) {
	fixture.OnSim(t, func(b *fixture.Sim) {
		j := b.Open()
		must.Get(j.Submit(b.Context(), []byte("0 acknowledged")))
		elapse(time.Second)
		killed := b.Disk.Clone(0)
		killed.PowerCut(simfs.LoseAll)

		path := pathsWith(b, "input-")[0]
		at := strings.Index(killed.Files()[path], "acknowledged")
		must.Get(must.Get(killed.Start().OpenWrite(path)).WriteAt([]byte("x"), int64(at)))
		_, err := daybook.Open(b.Context(), fixture.SimDir, fixture.ChainDef, fixture.SimOptions(killed.Start()))
		fixture.WantDamage(b.T, err, "seq 1")
	})
}

func TestStampsDoNotGoBackWithTheClock(t *testing.T) {
	for _, killed := range []bool{false, true} {
		dir := t.TempDir()
		j := fixture.OpenChain(t, dir, fixture.SmallOptions())
		stamped := must.Get(j.Submit(t.Context(), fixture.NthInput(1))).Time
		must.Get(j.SubmitBatch(t.Context(), []daybook.Input{{Data: fixture.NthInput(2), Time: time.Date(1990, 1, 1, 0, 0, 0, 0, time.UTC)}}))
		if killed {
			dir = fixture.CloneDir(t, dir)
		}
		must.Do(j.Close())

		// A bubble's clock begins in the year 2000. The second start follows a snapshot that
		// was taken by that clock.
		for range 2 {
			synctest.Test(t, func(t *testing.T) {
				j := fixture.OpenChain(t, dir, fixture.SmallOptions())
				if next := must.Get(j.Submit(t.Context(), fixture.NthInput(3))).Time; next.Before(stamped) {
					t.Errorf("an input was stamped %s, after one at %s", next, stamped)
				}
			})
		}
	}
}

func TestGivenTimeInTheFutureDoesNotStopTheClock(t *testing.T) {
	dir := t.TempDir()
	j := fixture.OpenChain(t, dir, fixture.SmallOptions())
	must.Get(j.SubmitBatch(t.Context(), []daybook.Input{{Data: fixture.NthInput(1), Time: time.Now().AddDate(1, 0, 0)}}))
	killed := fixture.CloneDir(t, dir)
	must.Do(j.Close())
	for _, dir := range []string{dir, killed} {
		if next := must.Get(fixture.OpenChain(t, dir, fixture.SmallOptions()).Submit(t.Context(), fixture.NthInput(2))).Time; next.After(time.Now()) {
			t.Errorf("an input was stamped %s", next)
		}
	}
}

// A quitter calls runtime.Goexit in one of its methods, as t.Fatal does.
type quitter struct {
	fixture.Chain
	in string
}

func (q *quitter) quitIn(method string) {
	if q.in == method {
		runtime.Goexit()
	}
}

func (q *quitter) Apply(in daybook.Input, emit func([]byte)) {
	q.quitIn("Apply")
	q.Chain.Apply(in, emit)
}

func (q *quitter) Snapshot() (io.WriterTo, error) { q.quitIn("Snapshot"); return q, nil }

func (q *quitter) Restore(r io.Reader) error { q.quitIn("Restore"); return q.Chain.Restore(r) }

func (q *quitter) WriteTo(w io.Writer) (int64, error) {
	q.quitIn("WriteTo")
	return 8, binary.Write(w, binary.LittleEndian, q.Hash)
}

func quitterDef(in string) daybook.Definition {
	def := fixture.ChainDef
	def.New = func([]byte) (daybook.Machine, error) { return &quitter{in: in}, nil }
	return def
}

func TestGoexitInApplyStopsTheJournalAsAPanicDoes(t *testing.T) {
	dir := fixture.History(t, fixture.SmallOptions(), 5)
	j := must.Get(daybook.Open(t.Context(), dir, quitterDef("Apply"), fixture.SmallOptions()))
	go j.Submit(t.Context(), fixture.NthInput(6)) //nolint:errcheck // it never returns
	<-j.Done()
	_, err := j.Submit(t.Context(), fixture.NthInput(6))
	must.Fail(t, err, daybook.ErrStopped, "input 6 was not logged", "Goexit")
	must.Fail(t, j.Close(), daybook.ErrStopped)
	fixture.WantWhole(t, fixture.ReaderOf(dir), 5)

	must.Do(os.Remove(fixture.Glob(dir, "snapshots/*")[0]))
	_, err = daybook.Open(t.Context(), dir, quitterDef("Apply"), fixture.SmallOptions())
	must.Fail(t, err, nil, "Goexit")
	fixture.OpenChain(t, dir, fixture.SmallOptions()) // the lock is free
}

func TestGoexitInASnapshotIsAFailureOfThatSnapshot(t *testing.T) {
	for _, method := range []string{"Snapshot", "WriteTo"} {
		j := must.Get(daybook.Open(t.Context(), t.TempDir(), quitterDef(method), fixture.SmallOptions()))
		for last := range uint64(2) {
			fixture.SubmitThrough(j, last+1)
			_, err := j.Snapshot(t.Context())
			must.Fail(t, err, nil, "Goexit")
		}
		must.Fail(t, j.Close(), nil, "Goexit")
	}
	j := must.Get(daybook.Open(t.Context(), fixture.History(t, fixture.SmallOptions(), 5), quitterDef("Restore"), fixture.SmallOptions()))
	defer j.Close()
	must.Equal(t, "the recovery", j.Recovery(), daybook.Recovery{Replayed: 5})
}

// A sleeper takes two seconds over each input, and over each snapshot.
type sleeper struct{ fixture.Chain }

func (s *sleeper) Apply(daybook.Input, func([]byte)) { time.Sleep(2 * time.Second) }

func (s *sleeper) Snapshot() (io.WriterTo, error) {
	time.Sleep(2 * time.Second)
	return s.Chain.Snapshot()
}

func TestDeadlinesHoldAndProbesAnswerWhileTheMachineIsBusy(t *testing.T) {
	def := daybook.Definition{Name: "sleeper", New: func([]byte) (daybook.Machine, error) { return new(sleeper), nil }}
	for name, occupy := range map[string]func(context.Context, *daybook.Journal){
		"View": func(ctx context.Context, j *daybook.Journal) {
			must.Do(j.View(ctx, func(daybook.Machine, daybook.Position) { time.Sleep(2 * time.Second) }))
		},
		"Apply":    func(ctx context.Context, j *daybook.Journal) { must.Get(j.Submit(ctx, nil)) },
		"Snapshot": func(ctx context.Context, j *daybook.Journal) { must.Get(j.Snapshot(ctx)) },
	} {
		fixture.OnSim(t, func(b *fixture.Sim) {
			j := must.Get(daybook.Open(b.Context(), fixture.SimDir, def, fixture.SimOptions(b.Disk.Start())))
			defer j.Close()
			must.Get(j.Submit(b.Context(), nil))
			go occupy(b.Context(), j)
			synctest.Wait()

			began := time.Now()
			ctx, cancel := context.WithTimeout(b.Context(), 50*time.Millisecond)
			defer cancel()
			_, err := j.Submit(ctx, nil)
			if must.Fail(b.T, err, context.DeadlineExceeded); errors.Is(err, daybook.ErrUnknownOutcome) {
				b.Errorf("behind %s, an input that was never applied has an unknown outcome", name)
			}
			must.Fail(b.T, j.View(ctx, func(daybook.Machine, daybook.Position) {}), context.DeadlineExceeded)
			must.Do(j.Err())
			must.Equal(b.T, "the durable inputs", j.Durable().Input, 1)
			fixture.StatusOf(j.Reader())
			must.Equal(b.T, "the wait behind "+name, time.Since(began), 50*time.Millisecond)
			elapse(time.Minute)
		})
	}
}

func TestDamagedOldestSnapshotHandsTheSafePointToTheNext(t *testing.T) {
	dir := fixture.History(t, fixture.SmallOptions(), 200, 300, 400)
	fixture.FlipBit(fixture.Glob(dir, "snapshots/*")[0], -1)
	must.Get(fixture.ArchiveOffline(t, dir))
	fixture.WantArchivedTo(t, fixture.StatusOf(fixture.ReaderOf(dir)).Input, 300, "snapshot")
	must.Equal(t, "the snapshots' files", len(fixture.Glob(dir, "snapshots/*")), 3)
}
