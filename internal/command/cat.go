package command

import (
	"context"
	"errors"
	"math"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/recordjson"
	"github.com/daybook/daybook/internal/span"
)

func newCat(app *App) *cobra.Command {
	c := &cat{app: app}
	cmd := &cobra.Command{
		Use:       "cat input|events",
		Short:     "Print a log as JSON Lines, including its archived records",
		Args:      Args("input or events"),
		ValidArgs: []string{"input", "events"},
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := c.settle(cmd.Flags(), args[0]); err != nil {
				return err
			}
			return c.run(cmd.Context(), args[0])
		},
	}
	flags := cmd.Flags()
	c.add(flags, "print", 0)
	flags.BoolVarP(&c.follow, "follow", "f", false, "at the end of the log, wait for new records")
	return AllowBucket(cmd)
}

type cat struct {
	app *App
	rangeFlags
	follow bool

	reader *daybook.Reader
	out    *lineBuffer
	// def is zero for a machine that this program does not know.
	def  daybook.Definition
	line []byte

	wanted span.Span
	// lastAtStart is where the log ended when a follower with --until began.
	lastAtStart uint64
}

func (c *cat) run(ctx context.Context, log string) (err error) {
	if c.reader, err = c.app.OpenReader(ctx); err != nil {
		return err
	}

	// A follower that is waiting must still end when its output fails.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	c.out = newLineBuffer(c.app.Stdout, cancel)
	c.wanted = span.New(c.from, c.to, c.since, c.until)
	if c.from == 0 {
		if c.wanted, err = c.wanted.Kept(ctx, c.reader, log == "events"); err != nil {
			return err
		}
		if c.wanted.From > 1 {
			c.app.Logger.Warn("older history has been pruned", "first_seq", c.wanted.From)
		}
	}
	if err = c.begin(ctx, log == "input" && c.from == 0 && c.since.IsZero()); err == nil && !c.wanted.IsEmpty() {
		err = c.printLog(ctx, log == "events")
	}
	if errOut := c.out.close(); errOut != nil && (err == nil || errors.Is(err, context.Canceled)) {
		err = errOut
	}
	if c.follow && errors.Is(err, context.Canceled) {
		return nil // a signal is the usual way for a follower to end
	}
	return err
}

func (c *cat) begin(ctx context.Context, printSetup bool) error {
	info, ours, err := c.app.identify(ctx, c.reader, printSetup)
	if err != nil {
		return err
	}
	if ours {
		c.def = c.app.Definition
	}
	if printSetup {
		return c.print(recordjson.AppendSetup(c.line[:0], info, c.def.SetupJSON))
	}
	return nil
}

func (c *cat) printLog(ctx context.Context, events bool) error {
	c.lastAtStart = math.MaxUint64
	if c.follow && !c.until.IsZero() {
		last, err := span.Last(ctx, c.reader, events)
		if err != nil {
			return err
		}
		c.lastAtStart = last
	}
	start, err := c.wanted.Start(ctx, c.reader, events)
	switch {
	case err != nil || start > c.to:
		return err
	case events:
		return c.events(ctx, start)
	}
	return c.inputs(ctx, start)
}

// endsAt reports whether a record is the last to read. Asking for one more could decode another
// block, or wait for ever. A time after --until ends only a follower that has read the history,
// in which an importer's times may go back.
func (c *cat) endsAt(seq uint64, nanos int64) bool {
	return seq == c.to || seq >= c.lastAtStart && nanos > c.wanted.Until
}

func (c *cat) inputs(ctx context.Context, start uint64) error {
	read := c.reader.Inputs
	if c.follow {
		read = c.reader.FollowInputs
	}
	for input, err := range read(ctx, start) {
		nanos := input.Time.UnixNano()
		if err == nil && c.wanted.Has(input.Seq, nanos) {
			err = c.print(recordjson.AppendInput(c.line[:0], input, c.def.InputJSON))
		}
		if err != nil || c.endsAt(input.Seq, nanos) {
			return err
		}
	}
	return nil
}

func (c *cat) events(ctx context.Context, start uint64) error {
	read := c.reader.Events
	if c.follow {
		read = c.reader.FollowEvents
	}
	for event, err := range read(ctx, start) {
		nanos := event.Time.UnixNano()
		if err == nil && c.wanted.Has(event.Seq, nanos) {
			err = c.print(recordjson.AppendEvent(c.line[:0], &event, c.def.EventJSON))
		}
		if err != nil || c.endsAt(event.Seq, nanos) {
			return err
		}
	}
	return nil
}

// print writes a record as a line, and keeps its memory for the next.
func (c *cat) print(record []byte) error {
	record = append(record, '\n')
	c.line = record
	return c.out.write(record)
}
