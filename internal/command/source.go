package command

import (
	"context"
	"errors"
	"os/signal"
	"regexp"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/daybook/daybook"
)

// dirAnnotation says what a command can do with a --dir that is a URL. Without it, the
// command needs a folder.
const (
	dirAnnotation = "daybook.dir"
	readsBucket   = "reads a bucket"
	ignoresDir    = "has no journal"
)

var urlScheme = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9+]+://`)

// AllowBucket lets a command's --dir be s3://BUCKET/PREFIX, for [App.OpenReader]. It adds
// --s3-endpoint and --journal, unless the command has them.
func AllowBucket(cmd *cobra.Command) *cobra.Command {
	own := pflag.NewFlagSet("", pflag.ContinueOnError)
	own.Var(urlValue(new(string)), "s3-endpoint", "with --dir s3://BUCKET/PREFIX, the bucket's server (default: AWS_ENDPOINT_URL, or Amazon)")
	own.Var(journalValue(new(string)), "journal", "with --dir s3://BUCKET/PREFIX, the journal to read if it holds several")
	MarkSettings(own, "s3-endpoint", "journal")
	cmd.Flags().AddFlagSet(own)
	cmd.Annotations = map[string]string{dirAnnotation: readsBucket}
	return cmd
}

// WithoutJournal marks a command that runs whatever DAYBOOK_DIR or the settings file says.
func WithoutJournal(construct Constructor) Constructor {
	return func(app *App) *cobra.Command {
		cmd := construct(app)
		cmd.Annotations = map[string]string{dirAnnotation: ignoresDir}
		return cmd
	}
}

// InBucket reports whether --dir names a bucket, where nothing can be changed.
func (a *App) InBucket() bool { return a.source.URL != "" }

// locateSource works out what --dir names, once all settings are in.
func (a *App) locateSource(cmd *cobra.Command) error {
	use, flags := cmd.Annotations[dirAnnotation], cmd.Flags()
	if use == ignoresDir && !flags.Changed("dir") {
		return nil
	}
	if !urlScheme.MatchString(a.Dir) {
		// A command that has --remote has another use for these flags.
		for _, name := range []string{"s3-endpoint", "journal"} {
			if use == readsBucket && flags.Lookup("remote") == nil && isSetting(flags, name) && flags.Changed(name) {
				return Usagef("--%s needs --dir s3://BUCKET/PREFIX: a folder holds one journal, and remembers where its bucket is", name)
			}
		}
		return nil
	}
	if use != readsBucket {
		return Advise(Usagef("`%s` needs the journal's folder, and --dir is a URL", cmd.CommandPath()),
			"status, cat, export, state, snapshots, verify, check, digest, backup and restore can read a bucket. To write to its journal,\n"+
				"give a writer an empty folder as --dir, with --remote s3://BUCKET/PREFIX --resume.")
	}
	at, err := locate("dir", a.Dir, settingText(flags, "s3-endpoint"))
	if err != nil {
		return err
	}
	a.source = a.remote(at)
	a.source.Journal = settingText(flags, "journal")
	a.choice = a.source
	return nil
}

// OpenReader opens the journal that --dir names, in a folder or in a bucket. The reader
// is good until the command returns.
func (a *App) OpenReader(ctx context.Context) (*daybook.Reader, error) {
	if a.InBucket() {
		return a.openBucket(ctx, a.source)
	}
	return daybook.OpenReader(a.Dir, a.ReadOptions())
}

// identify reads the setup, to keep this program's decoders away from the records of another
// machine. Unless the setup is needed, damage at the start must not hide the rest of history.
func (a *App) identify(ctx context.Context, reader *daybook.Reader, needSetup bool) (_ daybook.Info, ours bool, _ error) {
	info, err := reader.Info(ctx)
	if _, damaged := errors.AsType[*daybook.DamageError](err); damaged && !needSetup {
		a.Logger.Warn("cannot tell which machine made this journal, so it is assumed to be "+a.Definition.Name, "error", err)
		return info, true, nil
	}
	return info, info.Machine == a.Definition.Name, err
}

func (a *App) openBucket(ctx context.Context, from daybook.Remote) (*daybook.Reader, error) {
	reader, err := daybook.OpenBucketReader(ctx, from)
	if err != nil {
		return nil, err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.bucketReaders = append(a.bucketReaders, reader)
	return reader.Reader, nil
}

// runOnSource runs a command, and then deletes the temporary folders of the readers that
// it has opened in a bucket.
func (a *App) runOnSource(cmd *cobra.Command, run func() error) error {
	if err := a.locateSource(cmd); err != nil {
		return err
	}
	if a.InBucket() && !signal.Ignored(syscall.SIGHUP) {
		// A follower often ends with its terminal, and must tidy up then too.
		ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGHUP)
		defer stop()
		cmd.SetContext(ctx)
	}
	defer a.closeBucketReaders()
	err := run()
	return explainChoice(cmd.Context(), a.choice, err)
}

func (a *App) closeBucketReaders() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, reader := range a.bucketReaders {
		if err := reader.Close(); err != nil {
			a.Logger.Warn("cannot remove the temporary copy of the bucket's tail", "error", err)
		}
	}
	a.bucketReaders = nil
}
