// Package command is the command line for a journal of any machine: the operator's
// commands, and the flags, settings, output and exit statuses that a program's own
// commands share with them.
//
// A command is one file with a function from [*App] to [*cobra.Command], listed in
// operatorCommands or in [Program.Commands]. Its RunE prints with [App.Print] and
// returns an error, which decides the exit status.
package command

import (
	"context"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/s3"
)

// A Constructor makes one command. It must not read the App before the command runs.
type Constructor func(*App) *cobra.Command

// operatorCommands are in the order that help shows.
var operatorCommands = []Constructor{
	newStatus, newCat, newExport, newState, newArchive, newSnapshots, newVerify, newCheck, newDigest, newCursor, newBackup, newPrune, newRepair, newRestore, newCluster,
}

// A Program is a binary that runs one kind of machine.
type Program struct {
	Name, Summary, Version string
	Definition             daybook.Definition
	Tables                 Tables
	// Commands are the program's own. The operator's are added to them, but for any
	// whose name is taken.
	Commands []Constructor
	// Args are the arguments after Name: the process's own if nil.
	Args []string
}

// An App is what every command has to work with.
type App struct {
	Definition daybook.Definition
	// Dir is the journal's folder or, after [AllowBucket], perhaps its bucket's URL.
	Dir string
	// JSON asks for the result as one JSON object.
	JSON bool

	Stdin io.Reader
	// Stdout is for results only. Everything else goes to Logger or [App.Progress].
	Stdout io.Writer
	Logger *slog.Logger

	name   string
	tables Tables
	stderr *console
	s3     s3.Options
	age    ageFlags
	// source is set if Dir is the URL of a bucket.
	source daybook.Remote
	// choice is set if the command takes one of the journals in a bucket.
	choice daybook.Remote

	mu            sync.Mutex
	bucketReaders []*daybook.BucketReader
}

// Name returns the program's name, for messages that say what to run.
func (a *App) Name() string { return a.name }

// Main runs the command that the process was started with, and returns its exit
// status. The first SIGINT or SIGTERM asks the command to stop, and the second kills.
func (p Program) Main() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)
	// A closed pipe must be an error and not death, or no command could tidy up.
	signal.Ignore(syscall.SIGPIPE)

	stderr := newConsole(os.Stderr)
	app := &App{
		Definition: p.Definition,
		Stdin:      os.Stdin,
		Stdout:     &interruptibleWriter{ctx: ctx, dst: os.Stdout},
		Logger:     slog.New(&logHandler{program: p.Name, console: stderr}),
		name:       p.Name,
		stderr:     stderr,
		tables:     p.Tables,
	}
	return app.exit(p.execute(ctx, app))
}

func (p Program) execute(ctx context.Context, app *App) error {
	cobra.EnableCommandSorting = false
	// A name of several words is a subcommand of some larger program.
	use, _, nested := strings.Cut(p.Name, " ")
	root := &cobra.Command{
		Use: use, Short: p.Summary, Version: p.Version,
		Annotations:       map[string]string{cobra.CommandDisplayNameAnnotation: p.Name},
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: nested},
		SilenceErrors:     true, SilenceUsage: true,
	}
	if p.Args != nil {
		root.SetArgs(p.Args)
	}
	root.SetOut(app.Stdout)
	flags := root.PersistentFlags()
	app.Dir = "journal"
	flags.Var(dirValue(&app.Dir), "dir", "the journal's folder, or s3://BUCKET/PREFIX for a command that only reads")
	flags.BoolVar(&app.JSON, "json", false, "print the result as one JSON object")
	flags.String(configFlag, "", "read settings from this TOML `FILE`")
	flags.BoolVar(&app.s3.InstanceRole, "s3-instance-role", false, "if there are no AWS keys, use this host's role to reach the bucket")
	MarkSettings(flags, "dir", "json", "s3-instance-role")
	app.age.add(flags)
	for _, construct := range slices.Concat(p.Commands, operatorCommands) {
		cmd := construct(app)
		if !slices.ContainsFunc(root.Commands(), func(c *cobra.Command) bool { return c.Name() == cmd.Name() }) {
			root.AddCommand(cmd)
		}
	}

	// Cobra's errors have no type, but all of them come before any RunE.
	parsed := false
	for _, cmd := range commandTree(root) {
		if run := cmd.RunE; run != nil {
			cmd.RunE = func(cmd *cobra.Command, args []string) error {
				parsed = true
				if err := applySettings(cmd); err != nil {
					return err
				}
				if err := runChecks(cmd.Flags()); err != nil {
					return err
				}
				if err := app.age.load(cmd); err != nil {
					return err
				}
				app.warnOfKeyIn(app.Dir)
				return app.runOnSource(cmd, func() error { return run(cmd, args) })
			}
		}
	}
	cmd, err := root.ExecuteContextC(ctx)
	if err != nil && !parsed {
		return Advise(Usagef("%w", err), "See `"+cmd.CommandPath()+" --help`.")
	}
	return err
}

// commandTree returns root and every command under it.
func commandTree(root *cobra.Command) []*cobra.Command {
	all := []*cobra.Command{root}
	for i := 0; i < len(all); i++ {
		all = append(all, all[i].Commands()...)
	}
	return all
}

// Args accepts exactly the arguments that it is given the names of.
func Args(names ...string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		switch {
		case len(args) < len(names):
			return Usagef("missing argument: %s", names[len(args)])
		case len(args) > len(names):
			return Usagef("unexpected argument %q", args[len(names)])
		}
		return nil
	}
}
