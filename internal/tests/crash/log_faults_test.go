package crash

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/vfs/simfs"
)

// wantStopped checks that j gives every caller the disk's error, and writes no more.
func wantStopped(b *fixture.Sim, j *daybook.Journal, cause error) {
	b.Helper()
	b.Disk.SetHook(func(op simfs.Op) simfs.Fault {
		if op.Kind.Changes() {
			b.Errorf("a stopped journal did %s", op)
		}
		return simfs.None
	})
	defer b.Disk.SetHook(nil)
	<-j.Done()
	_, errSubmit := j.Submit(b.Context(), []byte("more"))
	_, errSnapshot := j.Snapshot(b.Context())
	for _, err := range []error{errSubmit, errSnapshot, j.View(b.Context(), func(daybook.Machine, daybook.Position) {}), j.Err(), j.Close()} {
		must.Fail(b.T, err, daybook.ErrStopped)
		must.Fail(b.T, err, cause)
	}
}

// lastInput is for a journal that has kept an unknown part of what it was given.
func lastInput(j *daybook.Journal) uint64 { return fixture.StatusOf(j.Reader()).Input.LastSeq }

func TestNothingIsAppendedAfterAShortWrite(t *testing.T) {
	for _, log := range []string{"input", "events"} {
		fixture.OnSim(t, func(b *fixture.Sim) {
			j := b.Open()
			fixture.SubmitThrough(j, 10)
			b.FailOnce(fixture.Ops(simfs.Write, log+"-*.log"))
			_, err := j.Submit(b.Context(), fixture.NthInput(11))
			must.Fail(b.T, err, daybook.ErrUnknownOutcome)
			wantStopped(b, j, syscall.EIO)

			j = b.Open()
			fixture.SubmitThrough(j, 20)
			fixture.WantWhole(b.T, j.Reader(), 20)
		})
	}
}

func TestNothingAcknowledgedAfterAFailedFsyncAndARestartIsLost(t *testing.T) {
	fixture.InBubble(t, func(t *testing.T) {
		for seed := range uint64(10) {
			b := &fixture.Sim{T: t, Disk: simfs.New(seed)}
			j := b.Open()
			fixture.SubmitThrough(j, 10)
			// Several sectors, so that later appends do not happen to write them again.
			var batch []daybook.Input
			for n := range uint64(25) {
				batch = append(batch, daybook.Input{Data: fixture.NthInput(11 + n)})
			}
			b.FailOnce(fixture.InputSync)
			_, err := j.SubmitBatch(t.Context(), batch)
			must.Fail(t, err, daybook.ErrUnknownOutcome)
			wantStopped(b, j, syscall.EIO)

			j = b.Open()
			must.Equal(t, "the last input, which reads well", lastInput(j), 35)
			fixture.SubmitThrough(j, 36)
			b.Disk.PowerCut(simfs.LoseAll)
			fixture.WantWhole(t, b.Open().Reader(), 36)
		}
	})
}

func TestRecoveryNoticesPagesOfAFailedFsyncLeavingTheCache(t *testing.T) {
	fixture.InBubble(t, func(t *testing.T) {
		refusals := 0
		for seed := range uint64(10) {
			b := &fixture.Sim{T: t, Disk: simfs.New(seed)}
			j := b.Open()
			fixture.SubmitThrough(j, 10)
			b.FailOnce(fixture.InputSync)
			_, err := j.Submit(t.Context(), fixture.NthInput(11))
			must.Fail(t, err, daybook.ErrUnknownOutcome)
			wantStopped(b, j, syscall.EIO)

			b.On(fixture.Ops(simfs.OpenWrite, "input-*.log"), func(int64) simfs.Fault { b.Disk.Evict(); return simfs.None })
			if j, err = daybook.Open(t.Context(), fixture.SimDir, fixture.ChainDef, fixture.SimOptions(b.Disk.Start())); err != nil {
				must.Fail(t, err, nil, "open it again")
				refusals++
			} else {
				must.Do(j.Close())
			}
			j = b.Open()
			fixture.SubmitThrough(j, 12)
			b.Disk.PowerCut(simfs.LoseAll)
			fixture.WantWhole(t, b.Open().Reader(), 12)
		}
		if refusals == 0 {
			t.Fatal("no seed lost a page")
		}
	})
}

func TestFailedFsyncOfTheEventLogStopsTheJournalAndWritesNoSnapshot(t *testing.T) {
	fixture.OnSim(t, func(b *fixture.Sim) {
		j := b.Open()
		fixture.SubmitThrough(j, 30)
		b.FailOnce(fixture.Ops(simfs.Sync, "events-*.log"))
		_, err := j.Snapshot(b.Context())
		must.Fail(b.T, err, daybook.ErrStopped)
		wantStopped(b, j, syscall.EIO)
		must.Equal(b.T, "the snapshots", len(fixture.StatusOf(b.OtherProcess()).Snapshots), 0)

		must.Do(b.Open().Close())
		b.Disk.PowerCut(simfs.LoseAll)
		fixture.WantWhole(b.T, b.OtherProcess(), 30)
	})
}

func TestRecoveryThatIsCutShortAgainAndAgainEndsTheSame(t *testing.T) {
	fixture.OnSim(t, func(b *fixture.Sim) {
		// The most that a recovery can have to do: a torn input, and events to make again
		// across a segment's end.
		j := b.Open(func(o *daybook.Options) { o.SegmentSize = 16 << 10 })
		fixture.SubmitThrough(j, 150)
		b.FailOnce(fixture.Ops(simfs.Write, "input-*.log"))
		_, err := j.Submit(b.Context(), append(fixture.NthInput(151), fixture.Filler...))
		must.Fail(b.T, err, daybook.ErrStopped)
		must.Do(must.Get(b.Disk.Start().Open(fixture.SimDir + "/input-00000000000000000000.log")).Sync())
		b.Disk.PowerCut(simfs.LoseAll)

		calm := &fixture.Sim{T: b.T, Disk: b.Disk.Clone(0)}
		j = calm.Open()
		if j.Recovery().Regenerated == 0 || !calm.Log.Has("torn tail") {
			b.Fatal("the recovery has too little to do")
		}
		want := fixture.WantWhole(b.T, j.Reader(), 150).SHA256

		tries := 0
		for ; ; tries++ {
			process, changes := b.Disk.Start(), 0
			b.Disk.SetHook(func(op simfs.Op) simfs.Fault {
				if op.Kind.Changes() {
					if changes++; changes > tries/2 && tries%2 == 0 {
						b.Disk.PowerCut(simfs.LoseSome)
					} else if changes > tries/2 {
						process.Kill()
					}
				}
				return simfs.None
			})
			if j, err = daybook.Open(context.Background(), fixture.SimDir, fixture.ChainDef, fixture.SimOptions(process)); !errors.Is(err, simfs.ErrKilled) {
				break
			}
		}
		b.Disk.SetHook(nil)
		must.Do(err)
		defer j.Close()
		b.Logf("%d recoveries were cut short in a row", tries)
		must.Equal(b.T, "the hash of the events", fixture.WantWhole(b.T, j.Reader(), 150).SHA256, want)

		var torn []string
		for name, content := range b.Disk.Files() {
			if strings.Contains(name, "/input-") && strings.Contains(name, ".torn-") {
				torn = append(torn, content)
			}
		}
		if !slices.ContainsFunc(slices.Collect(maps.Values(calm.Disk.Files())), func(c string) bool { return slices.Contains(torn, c) }) {
			b.Error("the torn bytes were not kept whole")
		}
	})
}

func TestFullDiskStopsTheJournalWithAClearErrorAndLosesNothing(t *testing.T) {
	fixture.OnSim(t, func(b *fixture.Sim) {
		j := b.Open(func(o *daybook.Options) { o.MinFree = -1 })
		fixture.SubmitThrough(j, 10)
		b.Disk.SetFree(0)
		var err error
		last := uint64(10)
		for ; err == nil; last++ {
			_, err = j.Submit(b.Context(), fixture.NthInput(last+1))
		}
		must.Fail(b.T, err, syscall.ENOSPC, "no space")
		wantStopped(b, j, syscall.ENOSPC)

		b.Disk.SetFree(1 << 20)
		j = b.Open()
		if kept := lastInput(j); kept < last-1 {
			b.Fatalf("%d inputs were acknowledged, and %d are left", last-1, kept)
		}
		fixture.SubmitThrough(j, 200)
		fixture.WantWhole(b.T, j.Reader(), 200)
	})
}
