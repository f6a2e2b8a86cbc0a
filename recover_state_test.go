package daybook_test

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

	. "github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/vfs/simfs"
)

// A till adds up the lengths of its inputs. Its events do not show the sum, so only its
// state can betray a bug: with twice set, it counts an input that begins with 1 twice.
type till struct {
	chain
	twice bool
}

func (m *till) Apply(in Input, emit func([]byte)) {
	if m.hash += uint64(len(in.Data)); m.twice && in.Data[0] == '1' {
		m.hash += uint64(len(in.Data))
	}
	emit([]byte("ok"))
}

func tillDef(version string, twice bool) Definition {
	return Definition{Name: "till", Version: version, New: func([]byte) (Machine, error) { return &till{twice: twice}, nil }}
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
			j := must(Open(t.Context(), dir, tillDef("1", true), smallOptions()))
			for _, input := range c.inputs {
				must(j.Submit(t.Context(), []byte(input)))
				must(j.Snapshot(t.Context()))
			}
			check(j.Close())
			before := contents(dir)

			j, err := Open(t.Context(), dir, tillDef("2", false), smallOptions())
			if c.differs == "" {
				check(err)
				check(j.Close())
				return
			}
			if divergence, ok := errors.AsType[*DivergenceError](err); !ok || !strings.HasSuffix(divergence.Snapshot, c.differs) {
				t.Fatalf("got %v, want a divergence at %s", err, c.differs)
			}
			wantEqual(t, "whether the folder is untouched", maps.Equal(contents(dir), before), true)
		})
	}
}

// Without the oldest snapshots' history Open cannot replay from input 1, and has only the
// snapshots that it passes to go by.
func TestVersionThatFixesTheStateIsRefusedWithoutOldHistory(t *testing.T) {
	dir := t.TempDir()
	j := must(Open(t.Context(), dir, tillDef("1", true), smallOptions()))
	for _, last := range []uint64{300, 400} {
		submitThrough(j, last)
		must(j.Snapshot(t.Context()))
	}
	check(j.Close())
	check(os.Remove(glob(dir, "input-*")[1]))
	_, err := Open(t.Context(), dir, tillDef("2", false), smallOptions())
	wantError(t, err, nil, "diverges", "400.snap")
}

// rolledBack returns a journal whose logs end at input 7, with a snapshot at 14.
func rolledBack(b *simBench) (snapshot string) {
	j := b.open()
	submitThrough(j, 7)
	check(j.Close())
	earlier := b.disk.Files()
	j = b.open()
	submitThrough(j, 14)
	check(j.Close())
	for _, path := range b.pathsWith(".log") {
		must(must(b.disk.Start().Create(path)).WriteAt([]byte(earlier[path]), 0))
	}
	return b.pathsWith("14.snap")[0]
}

func TestUnreadableSnapshotFailsOpen(t *testing.T) {
	for _, unreadable := range []func(simfs.Op) bool{
		func(op simfs.Op) bool { return op.Kind == simfs.Open },
		func(op simfs.Op) bool { return op.Kind == simfs.Read },
		func(op simfs.Op) bool { return op.Kind == simfs.Read && op.Offset > 0 },
	} {
		for _, lost := range []bool{true, false} {
			onSimBench(t, func(b *simBench) {
				if lost {
					rolledBack(b)
				} else {
					j := b.open()
					submitThrough(j, 14)
					check(j.Close())
				}
				b.disk.SetHook(func(op simfs.Op) simfs.Fault {
					if strings.HasSuffix(op.Path, "14.snap") && unreadable(op) {
						return simfs.Fail
					}
					return simfs.None
				})
				_, err := Open(b.Context(), simDir, chainDef, simOptions(b.disk.Start()))
				if wantError(b.T, err, nil, "14.snap"); !lost {
					wantError(b.T, err, syscall.EIO)
				}
			})
		}
	}
}

func TestSnapshotWithADamagedHeaderStillShowsThatInputsAreLost(t *testing.T) {
	onSimBench(t, func(b *simBench) {
		must(must(b.disk.Start().OpenWrite(rolledBack(b))).WriteAt([]byte("x"), 20))
		_, err := Open(b.Context(), simDir, chainDef, simOptions(b.disk.Start()))
		wantDamage(b.T, err, "14.snap")
	})
}

func TestIdleWriterVouchesForInputsThatHaveNoEvents(t *testing.T) {
	onSimBench(t, func(b *simBench) {
		j := b.open()
		must(j.Submit(b.Context(), []byte("0 acknowledged")))
		elapse(time.Second)
		killed := b.disk.Clone(0)
		killed.PowerCut(simfs.LoseAll)

		path := b.pathsWith("input-")[0]
		at := strings.Index(killed.Files()[path], "acknowledged")
		must(must(killed.Start().OpenWrite(path)).WriteAt([]byte("x"), int64(at)))
		_, err := Open(b.Context(), simDir, chainDef, simOptions(killed.Start()))
		wantDamage(b.T, err, "seq 1")
	})
}

func TestStampsDoNotGoBackWithTheClock(t *testing.T) {
	for _, killed := range []bool{false, true} {
		dir := t.TempDir()
		j := openChain(t, dir, smallOptions())
		stamped := must(j.Submit(t.Context(), nthInput(1))).Time
		must(j.SubmitBatch(t.Context(), []Input{{Data: nthInput(2), Time: time.Date(1990, 1, 1, 0, 0, 0, 0, time.UTC)}}))
		if killed {
			dir = cloneDir(t, dir)
		}
		check(j.Close())

		// A bubble's clock begins in the year 2000. The second start follows a snapshot that
		// was taken by that clock.
		for range 2 {
			synctest.Test(t, func(t *testing.T) {
				j := openChain(t, dir, smallOptions())
				if next := must(j.Submit(t.Context(), nthInput(3))).Time; next.Before(stamped) {
					t.Errorf("an input was stamped %s, after one at %s", next, stamped)
				}
			})
		}
	}
}

func TestGivenTimeInTheFutureDoesNotStopTheClock(t *testing.T) {
	dir := t.TempDir()
	j := openChain(t, dir, smallOptions())
	must(j.SubmitBatch(t.Context(), []Input{{Data: nthInput(1), Time: time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC)}}))
	check(j.Close())
	if next := must(openChain(t, dir, smallOptions()).Submit(t.Context(), nthInput(2))).Time; next.After(time.Now()) {
		t.Errorf("an input was stamped %s", next)
	}
}

// A quitter calls runtime.Goexit in one of its methods, as t.Fatal does.
type quitter struct {
	chain
	in string
}

func (q *quitter) quitIn(method string) {
	if q.in == method {
		runtime.Goexit()
	}
}

func (q *quitter) Apply(in Input, emit func([]byte)) { q.quitIn("Apply"); q.chain.Apply(in, emit) }
func (q *quitter) Snapshot() (io.WriterTo, error)    { q.quitIn("Snapshot"); return q, nil }
func (q *quitter) Restore(r io.Reader) error         { q.quitIn("Restore"); return q.chain.Restore(r) }
func (q *quitter) WriteTo(w io.Writer) (int64, error) {
	q.quitIn("WriteTo")
	return 8, binary.Write(w, binary.LittleEndian, q.hash)
}

func quitterDef(in string) Definition {
	def := chainDef
	def.New = func([]byte) (Machine, error) { return &quitter{in: in}, nil }
	return def
}

func TestGoexitInApplyStopsTheJournalAsAPanicDoes(t *testing.T) {
	dir := history(t, smallOptions(), 5)
	j := must(Open(t.Context(), dir, quitterDef("Apply"), smallOptions()))
	go j.Submit(t.Context(), nthInput(6)) //nolint:errcheck // it never returns
	<-j.Done()
	_, err := j.Submit(t.Context(), nthInput(6))
	wantError(t, err, ErrStopped, "input 6 was not logged", "Goexit")
	wantError(t, j.Close(), ErrStopped)
	wantWhole(t, readerOf(dir), 5)

	check(os.Remove(glob(dir, "snapshots/*")[0]))
	_, err = Open(t.Context(), dir, quitterDef("Apply"), smallOptions())
	wantError(t, err, nil, "Goexit")
	openChain(t, dir, smallOptions()) // the lock is free
}

func TestGoexitInASnapshotIsAFailureOfThatSnapshot(t *testing.T) {
	for _, method := range []string{"Snapshot", "WriteTo"} {
		j := must(Open(t.Context(), t.TempDir(), quitterDef(method), smallOptions()))
		for last := range uint64(2) {
			submitThrough(j, last+1)
			_, err := j.Snapshot(t.Context())
			wantError(t, err, nil, "Goexit")
		}
		wantError(t, j.Close(), nil, "Goexit")
	}
	j := must(Open(t.Context(), history(t, smallOptions(), 5), quitterDef("Restore"), smallOptions()))
	defer j.Close()
	wantEqual(t, "the recovery", j.Recovery(), Recovery{Replayed: 5})
}

// A sleeper takes two seconds over each input, and over each snapshot.
type sleeper struct{ chain }

func (s *sleeper) Apply(Input, func([]byte)) { time.Sleep(2 * time.Second) }
func (s *sleeper) Snapshot() (io.WriterTo, error) {
	time.Sleep(2 * time.Second)
	return s.chain.Snapshot()
}

func TestDeadlinesHoldAndProbesAnswerWhileTheMachineIsBusy(t *testing.T) {
	def := Definition{Name: "sleeper", New: func([]byte) (Machine, error) { return new(sleeper), nil }}
	for name, occupy := range map[string]func(context.Context, *Journal){
		"View": func(ctx context.Context, j *Journal) {
			check(j.View(ctx, func(Machine, Position) { time.Sleep(2 * time.Second) }))
		},
		"Apply":    func(ctx context.Context, j *Journal) { must(j.Submit(ctx, nil)) },
		"Snapshot": func(ctx context.Context, j *Journal) { must(j.Snapshot(ctx)) },
	} {
		onSimBench(t, func(b *simBench) {
			j := must(Open(b.Context(), simDir, def, simOptions(b.disk.Start())))
			defer j.Close()
			must(j.Submit(b.Context(), nil))
			go occupy(b.Context(), j)
			synctest.Wait()

			began := time.Now()
			ctx, cancel := context.WithTimeout(b.Context(), 50*time.Millisecond)
			defer cancel()
			_, err := j.Submit(ctx, nil)
			if wantError(b.T, err, context.DeadlineExceeded); errors.Is(err, ErrUnknownOutcome) {
				b.Errorf("behind %s, an input that was never applied has an unknown outcome", name)
			}
			wantError(b.T, j.View(ctx, func(Machine, Position) {}), context.DeadlineExceeded)
			check(j.Err())
			wantEqual(b.T, "the durable inputs", j.Durable().Input, 1)
			statusOf(j.Reader())
			wantEqual(b.T, "the wait behind "+name, time.Since(began), 50*time.Millisecond)
			elapse(time.Minute)
		})
	}
}

func TestDamagedOldestSnapshotHandsTheSafePointToTheNext(t *testing.T) {
	dir := history(t, smallOptions(), 200, 300, 400)
	flipBit(glob(dir, "snapshots/*")[0], -1)
	must(archiveOffline(t, dir))
	wantArchivedTo(t, statusOf(readerOf(dir)).Input, 300, "snapshot")
	wantEqual(t, "the snapshots' files", len(glob(dir, "snapshots/*")), 3)
}
