package daybook_test

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"syscall"
	"testing"

	. "github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/vfs/simfs"
)

// wantStopped checks that j gives every caller the disk's error, and writes no more.
func (b *simBench) wantStopped(j *Journal, cause error) {
	b.Helper()
	b.disk.SetHook(func(op simfs.Op) simfs.Fault {
		if op.Kind.Changes() {
			b.Errorf("a stopped journal did %s", op)
		}
		return simfs.None
	})
	defer b.disk.SetHook(nil)
	<-j.Done()
	_, errSubmit := j.Submit(b.Context(), []byte("more"))
	_, errSnapshot := j.Snapshot(b.Context())
	for _, err := range []error{errSubmit, errSnapshot, j.View(b.Context(), func(Machine, Position) {}), j.Err(), j.Close()} {
		wantError(b.T, err, ErrStopped)
		wantError(b.T, err, cause)
	}
}

// lastInput is for a journal that has kept an unknown part of what it was given.
func lastInput(j *Journal) uint64 { return statusOf(j.Reader()).Input.LastSeq }

func TestNothingIsAppendedAfterAShortWrite(t *testing.T) {
	for _, log := range []string{"input", "events"} {
		onSimBench(t, func(b *simBench) {
			j := b.open()
			submitThrough(j, 10)
			b.failOnce(opPattern{simfs.Write, log + "-*.log"})
			_, err := j.Submit(b.Context(), nthInput(11))
			wantError(b.T, err, ErrUnknownOutcome)
			b.wantStopped(j, syscall.EIO)

			j = b.open()
			submitThrough(j, 20)
			wantWhole(b.T, j.Reader(), 20)
		})
	}
}

func TestNothingAcknowledgedAfterAFailedFsyncAndARestartIsLost(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		for seed := range uint64(10) {
			b := &simBench{T: t, disk: simfs.New(seed)}
			j := b.open()
			submitThrough(j, 10)
			// Several sectors, so that later appends do not happen to write them again.
			var batch []Input
			for n := range uint64(25) {
				batch = append(batch, Input{Data: nthInput(11 + n)})
			}
			b.failOnce(inputSync)
			_, err := j.SubmitBatch(t.Context(), batch)
			wantError(t, err, ErrUnknownOutcome)
			b.wantStopped(j, syscall.EIO)

			j = b.open()
			wantEqual(t, "the last input, which reads well", lastInput(j), 35)
			submitThrough(j, 36)
			b.disk.PowerCut(simfs.LoseAll)
			wantWhole(t, b.open().Reader(), 36)
		}
	})
}

func TestRecoveryNoticesPagesOfAFailedFsyncLeavingTheCache(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		refusals := 0
		for seed := range uint64(10) {
			b := &simBench{T: t, disk: simfs.New(seed)}
			j := b.open()
			submitThrough(j, 10)
			b.failOnce(inputSync)
			_, err := j.Submit(t.Context(), nthInput(11))
			wantError(t, err, ErrUnknownOutcome)
			b.wantStopped(j, syscall.EIO)

			b.on(opPattern{simfs.OpenWrite, "input-*.log"}, func(int64) simfs.Fault { b.disk.Evict(); return simfs.None })
			if j, err = Open(t.Context(), simDir, chainDef, simOptions(b.disk.Start())); err != nil {
				wantError(t, err, nil, "open it again")
				refusals++
			} else {
				check(j.Close())
			}
			j = b.open()
			submitThrough(j, 12)
			b.disk.PowerCut(simfs.LoseAll)
			wantWhole(t, b.open().Reader(), 12)
		}
		if refusals == 0 {
			t.Fatal("no seed lost a page")
		}
	})
}

func TestFailedFsyncOfTheEventLogStopsTheJournalAndWritesNoSnapshot(t *testing.T) {
	onSimBench(t, func(b *simBench) {
		j := b.open()
		submitThrough(j, 30)
		b.failOnce(opPattern{simfs.Sync, "events-*.log"})
		_, err := j.Snapshot(b.Context())
		wantError(b.T, err, ErrStopped)
		b.wantStopped(j, syscall.EIO)
		wantEqual(b.T, "the snapshots", len(statusOf(b.outsider()).Snapshots), 0)

		check(b.open().Close())
		b.disk.PowerCut(simfs.LoseAll)
		wantWhole(b.T, b.outsider(), 30)
	})
}

func TestRecoveryThatIsCutShortAgainAndAgainEndsTheSame(t *testing.T) {
	onSimBench(t, func(b *simBench) {
		// The most that a recovery can have to do: a torn input, and events to make again
		// across a segment's end.
		j := b.open(func(o *Options) { o.SegmentSize = 16 << 10 })
		submitThrough(j, 150)
		b.failOnce(opPattern{simfs.Write, "input-*.log"})
		_, err := j.Submit(b.Context(), append(nthInput(151), simFiller...))
		wantError(b.T, err, ErrStopped)
		check(must(b.disk.Start().Open(simDir + "/input-00000000000000000000.log")).Sync())
		b.disk.PowerCut(simfs.LoseAll)

		calm := &simBench{T: b.T, disk: b.disk.Clone(0)}
		j = calm.open()
		if j.Recovery().Regenerated == 0 || !calm.log.has("torn tail") {
			b.Fatal("the recovery has too little to do")
		}
		want := wantWhole(b.T, j.Reader(), 150).SHA256

		tries := 0
		for ; ; tries++ {
			process, changes := b.disk.Start(), 0
			b.disk.SetHook(func(op simfs.Op) simfs.Fault {
				if op.Kind.Changes() {
					if changes++; changes > tries/2 && tries%2 == 0 {
						b.disk.PowerCut(simfs.LoseSome)
					} else if changes > tries/2 {
						process.Kill()
					}
				}
				return simfs.None
			})
			if j, err = Open(context.Background(), simDir, chainDef, simOptions(process)); !errors.Is(err, simfs.ErrKilled) {
				break
			}
		}
		b.disk.SetHook(nil)
		check(err)
		defer j.Close()
		b.Logf("%d recoveries were cut short in a row", tries)
		wantEqual(b.T, "the hash of the events", wantWhole(b.T, j.Reader(), 150).SHA256, want)

		var torn []string
		for name, content := range b.disk.Files() {
			if strings.Contains(name, "/input-") && strings.Contains(name, ".torn-") {
				torn = append(torn, content)
			}
		}
		if !slices.ContainsFunc(slices.Collect(maps.Values(calm.disk.Files())), func(c string) bool { return slices.Contains(torn, c) }) {
			b.Error("the torn bytes were not kept whole")
		}
	})
}

func TestFullDiskStopsTheJournalWithAClearErrorAndLosesNothing(t *testing.T) {
	onSimBench(t, func(b *simBench) {
		j := b.open(func(o *Options) { o.MinFree = -1 })
		submitThrough(j, 10)
		b.disk.SetFree(0)
		var err error
		last := uint64(10)
		for ; err == nil; last++ {
			_, err = j.Submit(b.Context(), nthInput(last+1))
		}
		wantError(b.T, err, syscall.ENOSPC, "no space")
		b.wantStopped(j, syscall.ENOSPC)

		b.disk.SetFree(1 << 20)
		j = b.open()
		if kept := lastInput(j); kept < last-1 {
			b.Fatalf("%d inputs were acknowledged, and %d are left", last-1, kept)
		}
		submitThrough(j, 200)
		wantWhole(b.T, j.Reader(), 200)
	})
}
