package main

import (
	"flag"
	"math/rand/v2"
	"path/filepath"
	"testing"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/tests/sweep"
)

var seed = flag.Uint64("seed", 0, "repeat the kills of an earlier run")

// Each round loads the rest of one market and is killed, so the journal must end up
// as if it had been loaded in one go.
func TestKilledLoadLeavesASoundJournal(t *testing.T) {
	if *seed == 0 {
		*seed = rand.Uint64()
	}
	t.Logf("-seed=%d", *seed)
	rng := rand.New(rand.NewPCG(*seed, 0))
	rounds := sweep.Size(6, 36)
	const perRound = 1500
	j, lines := newJournal(t).create(), market(t, (rounds+1)*perRound)
	// Such small sizes keep it ending segments, taking snapshots and archiving.
	load := func(lines []string) *process {
		return j.start("load", writeLines(t, lines), "--segment-size", "16KiB", "--snapshot-every", "250")
	}

	done, cutShort := 0, 0
	for round := range rounds {
		p, acknowledged := load(lines[done:done+perRound]), done
		// Kills are aimed in turn at the recovery, the middle and the tidying up, so
		// that a machine of any speed meets all three.
		switch round % 3 {
		case 1:
			acknowledged += 1 + rng.IntN(perRound)
		case 2:
			acknowledged += perRound
		}
		if acknowledged > done {
			j.awaitInput(acknowledged)
		}
		time.Sleep(time.Duration(rng.Int64N(int64(30 * time.Millisecond)))) // any moment is right
		p.kill()

		inputs := int(j.sound().Inputs)
		if inputs < acknowledged {
			t.Fatalf("round %d: a reader saw input %d, and the journal has %d", round, acknowledged, inputs)
		}
		if inputs < done+perRound {
			cutShort++
		}
		done = inputs
	}
	t.Logf("%d of %d loads were cut short", cutShort, rounds)

	lines = lines[:done+perRound]
	load(lines[done:]).finish(0)
	whole := newJournal(t)
	whole.run("load", writeLines(t, lines), "--segment-size", "1MiB")
	if got, want := j.sound(), result[daybook.CheckReport](whole, "check"); got.SHA256 != want.SHA256 {
		t.Errorf("after the kills: %+v\nin one load: %+v", got, want)
	}
	leftovers, err := filepath.Glob(filepath.Join(j.dir, "archive", "*.tmp"))
	if must.Succeed(t, err); len(leftovers) > 0 {
		t.Errorf("a whole load left %v", leftovers)
	}
}
