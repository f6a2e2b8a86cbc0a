package cli

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/command"
)

// A Command is a command that a program adds to the operator's commands. Name and Run are required.
type Command struct {
	// Name is one word, and Summary is its line in help.
	Name, Summary string
	// Args names the arguments, all of which must be given.
	Args []string
	// Flags defines the command's flags, which are written with two dashes. Every command
	// has --dir, --json, --config and --help already.
	Flags func(*flag.FlagSet)
	// Writes adds the settings of a writer, such as --segment-size and --remote, except
	// any whose name Flags has already defined.
	Writes bool
	// Reads says that the command opens the journal only with [Call.OpenReader]. Its --dir may
	// then be s3://BUCKET/PREFIX too, and it gets the settings --s3-endpoint and --journal.
	Reads bool

	// Run does the work. Its error is printed, and decides the exit status as in the
	// operator's commands. For bad input, wrap [daybook.ErrInvalid].
	Run func(ctx context.Context, call Call) error
}

// A Call holds the arguments and settings of one run of a [Command]. Settings come from flags,
// DAYBOOK_ variables and the --config file, so one file can serve every command.
type Call struct {
	// Args has one value for each name in [Command.Args].
	Args []string
	// Dir is the journal's folder, or its bucket's URL if InBucket is set, which takes
	// [Command.Reads]. A bucket's cursors can be read, but not set.
	Dir      string
	InBucket bool
	// JSON asks for the result as JSON.
	JSON bool
	// Options is for [daybook.Open], and ReadOptions for [daybook.OpenReader]. Both reach
	// the journal's bucket, and have its keys. Without [Command.Writes], Options has the library's defaults.
	Options     daybook.Options
	ReadOptions daybook.ReadOptions

	// A read of Stdin or a write to Stdout that is blocked ends soon after ctx does.
	Stdin  io.Reader
	Stdout io.Writer

	// app is nil in a Call that a program's tests have made.
	app *command.App
}

// OpenReader opens the journal that --dir names, whether in a folder or in a bucket. The
// reader is closed when [Command.Run] returns.
func (c Call) OpenReader(ctx context.Context) (*daybook.Reader, error) {
	if c.InBucket && c.app != nil {
		return c.app.OpenReader(ctx)
	}
	return daybook.OpenReader(c.Dir, c.ReadOptions)
}

// check finds a programmer's mistakes at every start, and returns the command's flags.
func (c Command) check() (*flag.FlagSet, error) {
	if len(strings.Fields(c.Name)) != 1 || c.Run == nil {
		return nil, errors.New("it needs a Name of one word, and Run")
	}
	if c.Reads && c.Writes {
		return nil, errors.New("it cannot set both Reads and Writes, since a writer needs a folder")
	}
	flags := flag.NewFlagSet(c.Name, flag.ContinueOnError)
	if c.Flags != nil {
		c.Flags(flags)
	}
	for _, name := range []string{"dir", "json", "config", "help"} {
		if flags.Lookup(name) != nil {
			return nil, fmt.Errorf("every command has the flag --%s already", name)
		}
	}
	return flags, nil
}

func (c Command) constructor(own *flag.FlagSet, setup []byte) command.Constructor {
	return func(app *command.App) *cobra.Command {
		cmd := &cobra.Command{
			Use:   strings.Join(append([]string{c.Name}, c.Args...), " "),
			Short: c.Summary,
			Args:  command.Args(c.Args...),
		}
		own.VisitAll(func(f *flag.Flag) {
			converted := pflag.PFlagFromGoFlag(f)
			if f.Name == "h" {
				converted.Shorthand = "" // which is help's
			}
			cmd.Flags().AddFlag(converted)
		})
		var write *command.WriteFlags
		if c.Writes {
			write = command.AddWriteFlags(cmd.Flags())
		}
		if c.Reads {
			command.AllowBucket(cmd)
		}
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			call := Call{
				Args: args, Dir: app.Dir, InBucket: app.InBucket(), JSON: app.JSON, app: app,
				Options:     daybook.Options{Logger: app.Logger, Remote: daybook.Remote{Connect: app.Connector(), Keyring: app.Keyring()}},
				ReadOptions: app.ReadOptions(),
				Stdin:       &interruptibleReader{ctx: ctx, src: app.Stdin}, Stdout: app.Stdout,
			}
			if c.Writes {
				call.Options = write.Options(app)
			}
			call.Options.Setup = setup
			return c.Run(ctx, call)
		}
		return cmd
	}
}

// An interruptibleReader keeps a silent pipe or terminal from making a command deaf
// to signals.
type interruptibleReader struct {
	ctx context.Context
	src io.Reader
	// buf is left to a read that has been given up on.
	buf [64 << 10]byte
}

func (r *interruptibleReader) Read(p []byte) (int, error) {
	buf := r.buf[:min(len(p), len(r.buf))]
	n, err := command.Await(r.ctx, func() (int, error) { return r.src.Read(buf) })
	return copy(p, buf[:n]), err
}
