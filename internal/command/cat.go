package command

import (
	"context"
	"errors"
	"math"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/recordjson"
)

func newCat(app *App) *cobra.Command {
	c := &cat{app: app}
	cmd := &cobra.Command{
		Use:       "cat input|events",
		Short:     "Print a log as JSON Lines, including its archived records",
		Args:      Args("input or events"),
		ValidArgs: []string{"input", "events"},
		RunE: func(cmd *cobra.Command, args []string) error {
			if !cmd.Flags().Changed("to") {
				c.to = math.MaxUint64
			}
			return c.run(cmd.Context(), args[0])
		},
	}
	flags := cmd.Flags()
	flags.Var(Number(&c.from, 0, math.MaxUint64), "from", "the first `SEQ` to print")
	flags.Var(Number(&c.to, 0, math.MaxUint64), "to", "the last `SEQ` to print")
	flags.BoolVarP(&c.follow, "follow", "f", false, "at the end of the log, wait for new records")
	return AllowBucket(cmd)
}

type cat struct {
	app      *App
	from, to uint64
	follow   bool

	reader *daybook.Reader
	out    *lineBuffer
	// def is zero for a machine that this program does not know.
	def  daybook.Definition
	line []byte
}

func (c *cat) run(ctx context.Context, log string) (err error) {
	printLog := map[string]func(context.Context) error{"input": c.inputs, "events": c.events}[log]
	switch {
	case printLog == nil:
		return Usagef("there is no log named %q: use input or events", log)
	case c.from > c.to:
		return Usagef("--from %d lies after --to %d", c.from, c.to)
	}
	if c.reader, err = c.app.OpenReader(ctx); err != nil {
		return err
	}

	// A follower that is waiting must still end when its output fails.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	c.out = newLineBuffer(c.app.Stdout, cancel)
	if err = c.begin(ctx, log == "input" && c.from == 0); err == nil && c.to > 0 {
		err = printLog(ctx)
	}
	if errOut := c.out.close(); errOut != nil && (err == nil || errors.Is(err, context.Canceled)) {
		err = errOut
	}
	if c.follow && errors.Is(err, context.Canceled) {
		return nil // a signal is the usual way for a follower to end
	}
	return err
}

// begin reads the setup, to keep this program's decoders away from the records of
// another machine.
func (c *cat) begin(ctx context.Context, printSetup bool) error {
	info, err := c.reader.Info(ctx)
	_, damaged := errors.AsType[*daybook.DamageError](err)
	if damaged && !printSetup {
		// Damage at the start must not hide the rest of history.
		c.app.Logger.Warn("cannot tell which machine made this journal, so it is assumed to be "+c.app.Definition.Name, "error", err)
	} else if err != nil {
		return err
	}
	if damaged || info.Machine == c.app.Definition.Name {
		c.def = c.app.Definition
	}
	if printSetup {
		return c.print(recordjson.AppendSetup(c.line[:0], info, c.def.SetupJSON))
	}
	return nil
}

func (c *cat) inputs(ctx context.Context) error {
	read := c.reader.Inputs
	if c.follow {
		read = c.reader.FollowInputs
	}
	for input, err := range read(ctx, c.from) {
		if err != nil {
			return err
		}
		// Asking for one more could decode another block, or wait for ever.
		if err := c.print(recordjson.AppendInput(c.line[:0], input, c.def.InputJSON)); err != nil || input.Seq == c.to {
			return err
		}
	}
	return nil
}

func (c *cat) events(ctx context.Context) error {
	read := c.reader.Events
	if c.follow {
		read = c.reader.FollowEvents
	}
	for event, err := range read(ctx, max(c.from, 1)) {
		if err != nil {
			return err
		}
		if err := c.print(recordjson.AppendEvent(c.line[:0], &event, c.def.EventJSON)); err != nil || event.Seq == c.to {
			return err
		}
	}
	return nil
}

// print writes a record as a line, and keeps its memory for the next.
func (c *cat) print(record []byte) error {
	record = append(record, '\n')
	c.line = record
	return c.out.write(c.line)
}
