package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"math/bits"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/codec"
	"github.com/daybook/daybook/internal/command"
	"github.com/daybook/daybook/internal/exchange"
	"github.com/daybook/daybook/internal/exchange/simulate"
	"github.com/daybook/daybook/internal/vfs"
)

const (
	demoCommands    = 600_000
	minDemoCommands = 5_000
	// demoSnapshots is how many snapshots a run takes, whatever its length.
	demoSnapshots = 20
	// demoDiskPerCommand is well above the most bytes that a run needs for each command.
	demoDiskPerCommand = 200
	demoCursor         = "billing"
)

func newDemo(app *command.App) *cobra.Command {
	d := &demo{app: app, commands: demoCommands, seed: 1}
	var onCluster bool
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Trade, archive, restart and replay a simulated market",
		Long: `Trade, archive, restart and replay a simulated market, and print what that measures.
It works in a temporary folder. With --dir, the journal is kept there to look at.

With --cluster it trades on three processes, kills the leader, and checks that nothing is lost.`,
		Args: command.Args(),
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if onCluster && cmd.Flags().Changed("seed") {
				return command.Usagef("--seed has no effect with --cluster")
			}
			if onCluster && !cmd.Flags().Changed("commands") {
				d.commands = clusterDemoOrders
			}
			// A variable or a settings file names a real journal, so only the flag counts.
			if cmd.Flags().Changed("dir") {
				d.dir, d.report.Dir = app.Dir, app.Dir
				err = makeEmptyFolder(d.dir)
			} else if d.dir, err = os.MkdirTemp("", "daybook-demo-"); err == nil {
				defer func() { err = cmp.Or(err, os.RemoveAll(d.dir)) }()
			}
			if err != nil {
				return err
			}
			if onCluster {
				return runClusterDemo(cmd.Context(), app, d.dir, clusterDemoReport{Dir: d.report.Dir, Orders: d.commands})
			}
			return d.run(cmd.Context())
		},
	}
	cmd.Flags().Var(command.Number(&d.commands, minDemoCommands, math.MaxInt32), "commands", "how many commands to trade")
	cmd.Flags().Var(command.Number(&d.seed, 0, math.MaxUint64), "seed", "the same seed gives the same market")
	cmd.Flags().BoolVar(&onCluster, "cluster", false, "run three nodes, and kill the leader under load")
	return cmd
}

func makeEmptyFolder(dir string) error {
	switch entries, err := os.ReadDir(dir); {
	case errors.Is(err, fs.ErrNotExist):
		return vfs.MakeDir(vfs.OS, dir)
	case len(entries) > 0:
		return command.Usagef("%s is not empty: give the demo a new folder, or leave out --dir", dir)
	default:
		return err
	}
}

type demo struct {
	app      *command.App
	dir      string
	commands int
	seed     uint64

	opts   daybook.Options
	report demoReport
}

// run narrates each step as soon as it has been measured.
func (d *demo) run(ctx context.Context) error {
	steps := []struct {
		do   func(context.Context) error
		tell func() string
	}{
		{d.plan, d.report.tellPlan},
		{d.trade, d.report.tellTrading},
		{d.release, d.report.tellRelease},
		{d.restart, d.report.tellRestart},
		{d.readBack, d.report.tellReadBack},
		{d.compareCodecs, d.report.tellCodecs},
	}
	for _, step := range steps {
		if err := step.do(ctx); err != nil {
			return err
		}
		if !d.app.JSON {
			if _, err := fmt.Fprint(d.app.Stdout, step.tell()); err != nil {
				return err
			}
		}
	}
	return d.app.Print(&d.report)
}

// plan fits the run to the disk, and the segments to the run, so that a short one
// tells the same story.
func (d *demo) plan(context.Context) error {
	free, err := vfs.OS.Free(d.dir)
	if err != nil {
		return err
	}
	if fit := max(free/demoDiskPerCommand, minDemoCommands); fit < int64(d.commands) {
		d.commands = int(fit)
		d.app.Logger.Warn(fmt.Sprintf("the disk has %s free, so the demo is cut to %s", command.Size(free), command.Plural(fit, "command")))
	}
	d.opts = daybook.Options{
		Setup:            exchange.DefaultSetup().Append(nil),
		SegmentSize:      min(int64(2)<<bits.Len(uint(d.commands)), 64<<20),
		SnapshotEvery:    int64(d.commands / demoSnapshots),
		SnapshotInterval: -1,
		MinFree:          -1,
		Logger:           d.app.Logger,
	}
	d.report.SegmentSize, d.report.SnapshotEvery = d.opts.SegmentSize, d.opts.SnapshotEvery
	return nil
}

// trade runs the market beside a reader that keeps up for the first third only.
func (d *demo) trade(ctx context.Context) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	progress := d.app.Progress("trading", int64(d.commands))
	defer progress.End()
	began := time.Now()
	f, err := openFeeder(ctx, d.dir, d.app.Definition, d.opts)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, f.journal.Close()) }()
	reader := f.journal.Reader()

	err = f.feed(ctx, cancel, func(b *batcher) error {
		var data []byte
		made := 0
		for c, at := range simulate.Market(d.seed, d.commands) {
			if data = c.Append(data[:0]); !b.add(data, at) {
				break
			}
			if made++; made%maxBatch == 0 {
				progress.Add(maxBatch)
			}
			if made == d.commands/3 {
				if err := stallReader(ctx, reader, b, uint64(made)); err != nil {
					return err
				}
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	if err := f.catchUp(ctx); err != nil {
		return err
	}
	d.report.Commands, _, d.report.Events = f.committed()
	d.report.Trading = seconds(time.Since(began))
	d.report.Stalled, err = reader.Status(ctx, daybook.StatusOptions{})
	return err
}

// stallReader follows the events up to those of one input, and leaves a cursor there.
func stallReader(ctx context.Context, reader *daybook.Reader, b *batcher, input uint64) error {
	b.flush()
	// Every command gives an event, so no event before this seq is that input's.
	for event, err := range reader.FollowEvents(ctx, input) {
		if err != nil {
			return err
		}
		if event.Input == input && event.Last {
			return reader.SetCursor(ctx, demoCursor, event.Seq)
		}
	}
	return nil
}

func (d *demo) release(ctx context.Context) error {
	defer d.app.Progress("archiving", 0).End()
	reader, err := daybook.OpenReader(d.dir, daybook.ReadOptions{})
	if err != nil {
		return err
	}
	if err := reader.SetCursor(ctx, demoCursor, d.report.Events); err != nil {
		return err
	}
	if _, err := daybook.Archive(ctx, d.dir, daybook.ArchiveOptions{Logger: d.app.Logger}); err != nil {
		return err
	}
	d.report.Released, err = reader.Status(ctx, daybook.StatusOptions{})
	return err
}

func (d *demo) restart(ctx context.Context) (err error) {
	began := time.Now()
	journal, err := daybook.Open(ctx, d.dir, d.app.Definition, d.opts)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, journal.Close()) }()
	d.report.Restart = seconds(time.Since(began))
	d.report.Replayed = journal.Recovery().Replayed
	return journal.View(ctx, func(m daybook.Machine, _ daybook.Position) {
		d.report.OpenOrders = m.(*exchange.Engine).OpenOrders()
	})
}

// readBack fetches a trade from the middle of the archived events.
func (d *demo) readBack(ctx context.Context) error {
	began := time.Now()
	reader, err := daybook.OpenReader(d.dir, daybook.ReadOptions{})
	if err != nil {
		return err
	}
	for event, err := range reader.Events(ctx, d.report.Released.Events.SafePoint/2) {
		if err != nil {
			return err
		}
		if d.report.trade, err = exchange.DecodeEvent(event.Data); err != nil || d.report.trade.Type == exchange.Trade {
			d.report.tradeSeq, d.report.Seek = event.Seq, seconds(time.Since(began))
			return err
		}
	}
	return errors.New("the market made no trade: try another --seed")
}

func (d *demo) compareCodecs(ctx context.Context) error {
	reader, err := daybook.OpenReader(d.dir, daybook.ReadOptions{})
	if err != nil {
		return err
	}
	for _, c := range codec.All {
		if err := d.measureCodec(ctx, reader, c.Name); err != nil {
			return err
		}
	}
	return nil
}

func (d *demo) measureCodec(ctx context.Context, reader *daybook.Reader, name string) error {
	defer d.app.Progress("archiving and replaying with "+name, 0).End()
	if _, err := daybook.Archive(ctx, d.dir, daybook.ArchiveOptions{Codec: name, Rewrite: true, Logger: d.app.Logger}); err != nil {
		return err
	}
	status, err := reader.Status(ctx, daybook.StatusOptions{Segments: true})
	if err != nil {
		return err
	}
	began := time.Now()
	check, err := reader.Check(ctx, d.app.Definition, daybook.CheckOptions{})
	if err != nil {
		return err
	}
	d.report.Codecs = append(d.report.Codecs, newCodecReport(name, status, check, time.Since(began)))
	return nil
}
