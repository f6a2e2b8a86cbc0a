package command

import (
	"context"
	"errors"
	"iter"
	"math"
	"time"

	"github.com/spf13/pflag"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/command"
	"github.com/daybook/daybook/internal/exchange"
	"github.com/daybook/daybook/internal/exchange/simulate"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/vfs"
)

// marketBeat is how often the market submits what has fallen due.
const marketBeat = 20 * time.Millisecond

// A market is the simulated order flow of serve --simulate.
type market struct {
	on   bool
	rate int
	seed uint64
	// audit takes the place of the mark on a node of a cluster.
	audit logAudit
}

func addMarketFlags(flags *pflag.FlagSet) *market {
	m := &market{rate: 1000, seed: 1, audit: newLogAudit()}
	flags.BoolVar(&m.on, "simulate", false, "add a simulated market, so that there is something to watch; refused on a journal with real orders")
	flags.Var(command.Number(&m.rate, 1, 1_000_000), "simulate-rate", "the simulated market's commands a second")
	flags.Var(command.Number(&m.seed, 0, math.MaxUint64), "seed", "the simulated market's seed")
	command.MarkSettings(flags, "simulate-rate")
	return m
}

// checkJournal refuses a journal that holds real orders before it is opened, which writes to
// it, and with --resume takes it over from its writer.
func (m *market) checkJournal(ctx context.Context, app *command.App, write *command.WriteFlags) error {
	if !m.on {
		return nil
	}
	// A member's own history may be incomplete until it runs.
	if member, _ := (journal.Site{FS: vfs.OS, Dir: app.Dir}).IsMember(); member {
		return nil
	}
	reader, err := write.ExistingJournal(ctx, app)
	if reader == nil {
		return err
	}
	return checkNothingIsReal(ctx, reader, app.Dir)
}

// markJournal records whether the inputs that follow are make-believe. It checks the
// journal again, now that no other writer can add to it.
func (m *market) markJournal(ctx context.Context, j *daybook.Journal, dir string, isNode bool) error {
	if m.on && !isNode {
		return beginSimulation(ctx, j, dir)
	}
	if m.on {
		if err := m.audit.check(ctx, j.Reader(), dir); err != nil {
			return err
		}
	}
	return endSimulation(ctx, j, dir)
}

// quicken makes a simulated market's journal fill a segment each second or two, and take a
// snapshot as often, so that its first archive comes within seconds.
func (m *market) quicken(flags *pflag.FlagSet, opts *daybook.Options) {
	const bytesPerCommand, least, most = 128, 4 << 10, 64 << 20
	if !m.on {
		return
	}
	if !command.Given(flags, "segment-size") {
		opts.SegmentSize = min(max(int64(m.rate)*bytesPerCommand, least), most)
	}
	if !command.Given(flags, "snapshot-every") {
		opts.SnapshotEvery = 2 * int64(m.rate)
	}
}

// run submits commands at the rate until ctx is done or the journal ends.
func (m *market) run(ctx context.Context, journal *daybook.Journal) error {
	var commands iter.Seq[exchange.Command]
	err := journal.View(ctx, func(machine daybook.Machine, at daybook.Position) {
		commands = simulate.Join(m.seed, machine.(*exchange.Engine), at.Input)
	})
	if err != nil {
		return err
	}
	next, stop := iter.Pull(commands)
	defer stop()
	ticker := time.NewTicker(marketBeat)
	defer ticker.Stop()

	const beatsPerSecond = int(time.Second / marketBeat)
	var inputs []daybook.Input
	var encoded []byte
	// A beat that is missed is not made up for, so a stall is not followed by a flood.
	for owed := 0; ; owed %= beatsPerSecond {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-ticker.C:
		}
		if owed += m.rate; len(inputs) == 0 {
			encoded = encoded[:0]
			for range owed / beatsPerSecond {
				c, _ := next()
				start := len(encoded)
				encoded = c.Append(encoded)
				inputs = append(inputs, daybook.Input{Data: encoded[start:]})
			}
		}
		if len(inputs) == 0 {
			continue
		}
		switch _, err := journal.Enqueue(ctx, inputs); {
		case err == nil:
			inputs = inputs[:0]
		case !errors.Is(err, daybook.ErrLowDisk): // which passes, so they are tried again
			return err
		}
	}
}
