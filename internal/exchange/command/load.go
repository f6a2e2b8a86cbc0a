package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/command"
	"github.com/daybook/daybook/internal/exchange"
	"github.com/daybook/daybook/internal/exchange/orderfile"
)

func newLoad(app *command.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "load FILE",
		Short: "Submit a file of commands, then snapshot and archive",
		Long: `Submit a file of commands, then snapshot and archive. A missing journal is created.

FILE holds JSON Lines or LOBSTER messages, plain or gzipped. It is checked whole
before anything is written. With - as FILE, standard input is committed line by
line, up to the first bad one. Orders expire by the times of the commands, never
by the clock.`,
		Args: command.Args("FILE, or - for standard input"),
	}
	flags := cmd.Flags()
	l := &load{app: app, write: command.AddWriteFlags(flags), setup: addSetupFlags(flags)}
	format := flags.String("format", "", "the file's `FORMAT`: jsonl or lobster (default: told from the content)")
	flags.StringVar(&l.file.Symbol, "symbol", "", "a LOBSTER file's `SYMBOL` (default: from its name)")
	flags.StringVar(&l.file.Date, "date", "", "a LOBSTER file's day, as `YYYY-MM-DD` (default: from its name)")

	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		l.file.Format = orderfile.Format(strings.ToLower(*format))
		if err := complete(*l.setup, exchange.DefaultSetup()).Validate(); err != nil {
			return command.Usagef("%w", err)
		}
		if l.source, err = openSource(cmd.Context(), args[0], app.Stdin); err != nil {
			return err
		}
		defer l.source.Close()
		l.file.Name = l.source.path
		return l.run(cmd.Context())
	}
	return cmd
}

type load struct {
	app    *command.App
	write  *command.WriteFlags
	setup  *exchange.Setup
	file   orderfile.Options
	source *source

	// rows is how many commands or rows the first pass over a file found.
	rows   int
	result loadResult
}

func (l *load) run(ctx context.Context) error {
	began := time.Now()
	var err error
	if l.source.file != nil {
		err = l.checkFile(ctx)
	}
	if err == nil {
		err = l.submit(ctx)
	}
	if err != nil {
		return l.explain(err)
	}
	if l.result.Commands == 0 {
		// That is also what a failed export or a failed start of a pipeline looks like.
		l.app.Logger.Warn(l.source.name + " holds no commands")
	}
	l.result.elapsed = time.Since(began)
	return l.app.Print(l.result)
}

// checkFile is the first pass over a file. Whether a line is well formed does not
// depend on the journal, so none is opened, or created.
func (l *load) checkFile(ctx context.Context) error {
	progress := l.app.Progress("checking", l.source.size)
	defer progress.End()
	file, err := orderfile.Open(l.source.begin(ctx, progress), l.file)
	if err != nil {
		return err
	}
	l.rows, err = file.Check()
	return err
}

// rehearse converts a LOBSTER file without submitting it, so that a row which this journal
// would reject is found before anything is written.
func (l *load) rehearse(ctx context.Context, target orderfile.Journal) error {
	if target.LastSeq == 0 && l.rows <= target.Engine.Setup().MaxOpenOrders {
		return nil // an empty journal with room for every row rejects none
	}
	file, err := orderfile.Open(l.source.begin(ctx, command.Progress{}), l.file)
	if err != nil {
		return err
	}
	target.Engine = target.Engine.Clone()
	for _, err := range file.Commands(target) {
		if err != nil {
			return err
		}
	}
	return nil
}

func (l *load) submit(ctx context.Context) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	progress := l.app.Progress("loading", l.source.size)
	defer progress.End()

	// The file comes before the journal, since its first line may be the setup.
	pass := l.source.begin(ctx, progress)
	file, err := orderfile.Open(pass, l.file)
	if err != nil {
		return err
	}
	for _, title := range file.Titles() {
		l.app.Logger.Warn(fmt.Sprintf("%s: line %d: passed over %q, which is not a command", l.source.name, title.Line, title.Text))
	}
	f, err := l.openJournal(ctx, file)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, f.journal.Close()) }()

	var target orderfile.Journal
	l.result.format = file.Format()
	if l.result.format == orderfile.LOBSTER {
		if target, err = l.prepareImport(ctx, f, file.Symbol()); err != nil {
			return err
		}
	}
	err = f.feed(ctx, cancel, func(b *batcher) error {
		// No command is held back while the next line is waited for.
		pass.beforeRead = b.flush
		for c, err := range file.Commands(target) {
			if err != nil || !b.add(c.Data, c.Time) {
				return err
			}
		}
		return nil
	})
	l.result.Commands, l.result.Timers, l.result.Events = f.committed()
	l.result.SlowedSeconds = f.journal.WriterStatus().SlowedSeconds
	counts := file.Counts()
	l.result.Skipped, l.result.Withdrawn, l.result.Expired = counts.Skipped, counts.Withdrawn, counts.Expired
	if l.result.format == orderfile.LOBSTER {
		if err := recordImport(context.WithoutCancel(ctx), f.journal, l.app.Dir, file.Symbol()); err != nil {
			l.app.Logger.Warn("cannot record the import, so a later one may take its open orders for a trader's", "error", err)
		}
	}
	if err != nil {
		return err
	}
	l.result.complete = true
	progress.End()
	defer l.app.Progress("finishing", 0).End()
	return command.AdviseUpload(f.catchUp(ctx))
}

func (l *load) openJournal(ctx context.Context, file *orderfile.Reader) (*feeder, error) {
	asked := *l.setup
	if inFile, _, ok := file.Setup(); ok {
		if err := checkAgrees(asked, inFile, "the setup in "+l.source.name); err != nil {
			return nil, command.Advise(err, "Leave out either the setting or the setup line.")
		}
		asked = inFile
	}
	if err := checkSetupBeforeOpen(ctx, l.app, l.write, asked); err != nil {
		return nil, err
	}
	opts := l.write.Options(l.app)
	opts.Setup = complete(asked, exchange.DefaultSetup()).Append(nil)
	f, err := openFeeder(ctx, l.app.Dir, l.app.Definition, opts)
	if err != nil {
		return nil, err
	}
	if err := checkSetup(ctx, f.journal.Reader(), asked, l.app.Dir); err != nil {
		return nil, errors.Join(err, f.journal.Close())
	}
	if err := endSimulation(ctx, f.journal, l.app.Dir); err != nil {
		return nil, errors.Join(err, f.journal.Close())
	}
	return f, nil
}

// prepareImport returns what a LOBSTER import must know of the journal, or refuses the import.
func (l *load) prepareImport(ctx context.Context, f *feeder, symbol exchange.Name) (orderfile.Journal, error) {
	target, err := describeJournal(ctx, f)
	if err == nil {
		err = checkNoTraders(ctx, f.journal.Reader(), l.app.Dir, target.Engine, symbol)
	}
	if err == nil && l.source.file != nil {
		err = l.rehearse(ctx, target)
	}
	if err == nil {
		err = forgetImport(ctx, f.journal.Reader(), l.app.Dir, symbol)
	}
	return target, err
}

// describeJournal returns what a LOBSTER import must know of a journal that was just opened.
func describeJournal(ctx context.Context, f *feeder) (orderfile.Journal, error) {
	target := orderfile.Journal{LastSeq: f.start.Input}
	err := f.journal.View(ctx, func(m daybook.Machine, _ daybook.Position) {
		target.Engine = m.(*exchange.Engine).Clone()
	})
	if err != nil || f.start.Event == 0 {
		return target, err
	}
	for event, err := range f.journal.Reader().Events(ctx, f.start.Event) {
		if errors.Is(err, daybook.ErrPruned) { // the inputs since have had no event
			break
		} else if err != nil {
			return target, err
		}
		if target.LastEvent, err = exchange.DecodeRecord(event); err != nil {
			return target, err
		}
	}
	return target, nil
}

// explain says where the input is at fault, and always what became of the journal.
func (l *load) explain(err error) error {
	n := l.result.Commands
	committed := command.Plural(n, "command") + " were committed"
	if n == 1 {
		committed = "1 command was committed"
	}
	switch fault, isFault := errors.AsType[*orderfile.Error](err); {
	case isFault && n == 0:
		return command.Usagef("%s: %w (%s)", l.source.name, fault, committed)
	case isFault:
		return command.Usagef("%s: %w (%s: correct the line and go on from it)", l.source.name, fault, committed)
	case errors.Is(err, daybook.ErrUnknownOutcome):
		return command.Advise(err, committed+", and some after that may have been: `daybook status` gives the last input.")
	case l.result.complete:
		return command.Advise(err, committed+", which is all of "+l.source.name+": do not load it again.")
	case n > 0:
		return command.Advise(err, committed+": go on from the next one.")
	}
	return command.Advise(err, committed+".")
}

type loadResult struct {
	Commands uint64 `json:"commands"`
	Events   uint64 `json:"events"`
	// Skipped counts the LOBSTER rows that stand for no command.
	Skipped int `json:"skipped"`
	// Withdrawn counts the orders that were cancelled because a LOBSTER file lost sight of them.
	Withdrawn int `json:"withdrawn"`
	// Expired counts those that were cancelled because an earlier LOBSTER file left them open.
	Expired int `json:"expired"`
	// Timers counts the expire commands that the journal added, because orders were due by
	// the time of a command.
	Timers uint64 `json:"timers,omitempty"`
	// SlowedSeconds is how long the commands waited for the archiver.
	SlowedSeconds float64 `json:"slowed_seconds,omitempty"`

	format orderfile.Format
	// complete says that every command is committed, whatever may fail after that.
	complete bool
	elapsed  time.Duration
}

func (r loadResult) WriteText(w io.Writer) {
	fmt.Fprintf(w, "Loaded %s in %s, which gave %s.\n",
		command.Plural(r.Commands, "command"), command.Elapsed(r.elapsed), command.Plural(r.Events, "event"))
	if r.SlowedSeconds >= 1 {
		fmt.Fprintf(w, "Waited %s of that for the archiver to keep up. --max-backlog 0 trades that for disk space.\n",
			command.Elapsed(time.Duration(r.SlowedSeconds*float64(time.Second))))
	}
	if r.Timers > 0 {
		fmt.Fprintf(w, "Added %s for orders whose time had come.\n", command.Plural(r.Timers, "expire command"))
	}
	if r.Skipped > 0 {
		fmt.Fprintf(w, "Skipped %s with no effect on the visible book.\n", command.Plural(r.Skipped, "row"))
	}
	if r.format == orderfile.LOBSTER {
		fmt.Fprintf(w, "Withdrew %s that the file lost sight of.\n", command.Plural(r.Withdrawn, "order"))
	}
	if r.Expired > 0 {
		fmt.Fprintf(w, "Cancelled %s that an earlier file left open.\n", command.Plural(r.Expired, "order"))
	}
}
