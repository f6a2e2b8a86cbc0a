package admin

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/tests/sweep"
)

// carryOn writes a journal up to an input, after one of its own if that is not nil.
func carryOn(t *testing.T, dir string, own []byte, last uint64) {
	fixture.WithoutIdling(t, func(t *testing.T) {
		j := fixture.OpenChain(t, dir, fixture.SmallOptions())
		if own != nil {
			must.Get(j.Submit(t.Context(), own))
		}
		fixture.SubmitThrough(j, last)
		must.Do(j.Close())
	})
}

// firstUnreadable returns the input at which damage at one offset of a file would stop a reader.
func firstUnreadable(t *testing.T, sound, name string, offset int) uint64 {
	dir := fixture.CloneDir(t, sound)
	fixture.FlipBit(filepath.Join(dir, name), offset)
	readable, _ := fixture.Collect(fixture.ReaderOf(dir).Inputs(t.Context(), 1))
	return uint64(len(readable)) + 1
}

func TestRepairOfRandomDamageKeepsToTheTruth(t *testing.T) {
	t.Parallel()
	// The other histories part from the sound one at input 101, which is in the segment under test.
	sound := fixture.History(t, fixture.SmallOptions(), 100)
	older, longer, sameSize := fixture.CloneDir(t, sound), fixture.CloneDir(t, sound), fixture.CloneDir(t, sound)
	carryOn(t, sound, fixture.NthInput(101), 300)
	carryOn(t, longer, bytes.Repeat([]byte("x"), 600), 300)
	carryOn(t, sameSize, bytes.ToUpper(fixture.NthInput(101)), 300)
	want := must.Get(fixture.Collect(fixture.ReaderOf(sound).Inputs(t.Context(), 1)))
	segments := fixture.StatusOf(fixture.ReaderOf(sound)).Input.Segments
	name, next := segments[1].File, segments[2].FirstSeq
	size := len(fixture.Contents(sound)[name])

	for seed := range uint64(sweep.Size(30, 200)) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, sweep.Seed()))
			place := func() int { return 64 + random.IntN(size-64-32) }
			dir, places := fixture.CloneDir(t, sound), slices.Compact(slices.Sorted(slices.Values([]int{place(), place(), place()})))
			for _, offset := range places {
				fixture.FlipBit(filepath.Join(dir, name), offset)
			}
			lastPlace, cut := places[len(places)-1], random.IntN(3) == 0
			if cut {
				must.Do(os.Truncate(filepath.Join(dir, name), int64(lastPlace)))
			}
			damaged := fixture.CloneDir(t, sound)
			fixture.FlipBit(filepath.Join(damaged, name), lastPlace)
			backup := []string{"", older, longer, sameSize, damaged}[seed%5]

			var reports []string
			var lost []daybook.LostInputs
			for _, apply := range []bool{false, true, true} {
				report := must.Get(daybook.Repair(t.Context(), dir, fixture.ChainDef, daybook.RepairOptions{Apply: apply, Backup: backup}))
				lost = report.Lost
				reports = append(reports, rangesOf(lost))
			}
			must.Equal(t, "the ways in which the loss is told", len(slices.Compact(reports)), 1)
			got, _ := fixture.Collect(fixture.ReaderOf(dir).Inputs(t.Context(), 1))
			must.Equal(t, "whether all inputs are the journal's own", slices.Equal(got, want[:len(got)]), true)
			if len(got) < len(want) {
				first, last := lost[0].First, firstUnreadable(t, sound, name, lastPlace)
				must.Equal(t, "the first lost input", first, uint64(len(got))+1)
				if *lost[0].Last+1 < last || cut && *lost[0].Last != next-1 {
					t.Errorf("%s is said to be lost, and the damage goes on at %d", reports[0], last)
				}
				if backup == damaged && !cut && first+7 < last {
					t.Errorf("%s is said to be lost, and the backup has all before %d", reports[0], last)
				}
			}

			must.Equal(t, "a repair from a sound copy", must.Get(daybook.Repair(t.Context(), dir, fixture.ChainDef, daybook.RepairOptions{Apply: true, Backup: sound})).OK, true)
			fixture.WantWhole(t, fixture.ReaderOf(dir), 300)
		})
	}
}

func TestRepairTakesNoShorterInputsOfAnotherHistoryIntoTheLastSegment(t *testing.T) {
	dir := fixture.History(t, fixture.SmallOptions(), 10)
	other := fixture.CloneDir(t, dir)
	carryOn(t, dir, bytes.Repeat([]byte("own"), 300), 13)
	carryOn(t, other, []byte("x"), 15)
	name := filepath.Base(fixture.Glob(dir, "input-*")[0])
	fixture.FlipBit(filepath.Join(dir, name), strings.Index(fixture.Contents(dir)[name], "ownown"))
	wantNoInputChanged(t, dir, other)
}

func TestRepairHoldsABackupToTheHeaderOfADamagedNextSegment(t *testing.T) {
	dir, other := fixture.Fork(t)
	names := fixture.Glob(dir, "input-*")
	must.Do(os.Truncate(names[1], 64))
	fixture.FlipBit(names[2], 1500)
	wantNoInputChanged(t, dir, other)
}

// wantNoInputChanged repairs without the machine, so that no replay can notice that the backup has forked.
func wantNoInputChanged(t *testing.T, dir, backup string) {
	before := fixture.Contents(dir)
	report := must.Get(daybook.Repair(t.Context(), dir, daybook.Definition{}, daybook.RepairOptions{Apply: true, Backup: backup}))
	if len(report.Lost) == 0 || len(report.Missing) != 1 || !report.Missing[0].Forked || !maps.Equal(fixture.Contents(dir), before) {
		t.Errorf("the report is %+v", report)
	}
}

func rangesOf(lost []daybook.LostInputs) (text string) {
	for _, l := range lost {
		text += fmt.Sprintf("%d to %d ", l.First, *l.Last)
	}
	return text
}
