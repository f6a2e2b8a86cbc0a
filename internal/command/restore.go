package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"time"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/timestamp"
)

func newRestore(app *App) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore --to DIR",
		Short: "Build a new journal from the inputs up to a seq or a time",
		Long: `Build a new journal from the inputs of the journal or backup in --dir, and run the replay
check on it. It gets a new id. The old cursors are copied, and any that lie beyond its
last event are moved back to it.

With --from, or a --dir that is a URL, it needs only a bucket, and goes up to the last input
that was uploaded. To get a lost journal running again, a writer's --resume is much quicker.`,
		Args: Args(),
	}
	flags := cmd.Flags()
	r := &restore{app: app, to: addToFlag(cmd, "a new or empty folder for the new journal"), write: AddWriteFlags(flags)}
	until := flags.String("until", "", "the last input to keep, as a `SEQ` or an RFC 3339 time (default: all)")
	flags.StringVar(&r.from, "from", "", "restore from the bucket at this `URL`, s3://BUCKET/PREFIX, instead of --dir")
	flags.Lookup("journal").Usage = "the journal to restore, if the bucket holds several"
	flags.Lookup("remote").Usage = "keep a copy of the new journal in s3://BUCKET/PREFIX"
	flags.Lookup("codec").Usage = "how to compress archives (default: the codec of the old journal's newest archive)"
	hideFlags(flags, "snapshot-every", "snapshot-interval", "keep-snapshots", "min-free", "max-backlog", "max-lag", "ack", "resume", "new")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		switch {
		case *r.to == "":
			return errNoTo
		case flags.Changed("from") && r.from == "":
			return Usagef("name the bucket with --from s3://BUCKET/PREFIX")
		case r.from == "" && app.InBucket():
			r.from = app.Dir
		case flags.Changed("journal") && r.from == "":
			return Usagef("--journal chooses among the journals in a bucket, so it needs --from or --dir s3://BUCKET/PREFIX")
		}
		r.opts.Options = r.write.Options(app)
		r.opts.Options.Remote, app.choice = r.write.bucket.storage(app), daybook.Remote{} // --resume is for writers
		if r.opts.Options.Remote.URL == "" {
			r.opts.Options.Remote.Endpoint = "" // it was meant for --from, or the old journal
		}
		if flags.Changed("until") {
			if err := parseUntil(*until, &r.opts); err != nil {
				return err
			}
		}
		report, err := r.run(cmd.Context())
		switch _, damaged := errors.AsType[*daybook.DamageError](err); {
		case damaged && r.from != "":
			return &statusError{errors.New(describe(err)), exitDamaged} // verify and repair need a folder
		case errors.Is(err, daybook.ErrPastEnd):
			return Advise(err, "Leave out --until to restore every input.")
		case err != nil && cmd.Context().Err() != nil:
			return Advise(err, "Whatever is in "+*r.to+" is not a journal: delete it before you restore again.")
		case err != nil:
			return adviseTo(err)
		}
		app.warn(report.Warnings)
		return app.Print(restoreResult{report, *r.to, r.from != "", flags.Changed("until")})
	}
	return AllowBucket(cmd)
}

type restore struct {
	app   *App
	write *WriteFlags
	to    *string
	from  string
	opts  daybook.RestoreOptions
}

func (r *restore) run(ctx context.Context) (none daybook.RestoreReport, _ error) {
	defer r.app.Progress("restoring", 0).End()
	if r.from == "" {
		reader, err := r.app.OpenReader(ctx)
		if err != nil {
			return none, err
		}
		return reader.Restore(ctx, *r.to, r.app.Definition, r.opts)
	}
	at, err := locate("from", r.from, r.write.bucket.endpoint)
	if err != nil {
		return none, err
	}
	from := r.app.remote(at)
	from.Journal = r.write.bucket.journal
	r.app.choice = from
	return daybook.RestoreFromBucket(ctx, from, from.Journal, *r.to, r.app.Definition, r.opts)
}

func parseUntil(text string, opts *daybook.RestoreOptions) error {
	if seq, err := parseNumber[uint64](text, 0, math.MaxUint64); err == nil {
		opts.UntilSeq = &seq
		return nil
	}
	at, err := timestamp.Parse(text)
	if err != nil {
		return Advise(Usagef("invalid --until: %q %w", text, err), "Give an input's seq, or a time with its zone.")
	}
	if at.IsZero() {
		return Usagef("invalid --until: %q is before any input", text)
	}
	opts.UntilTime = at
	return nil
}

type restoreResult struct {
	daybook.RestoreReport
	to         string
	fromBucket bool
	// cut says that --until chose where the new journal ends.
	cut bool
}

func (r restoreResult) WriteText(w io.Writer) {
	fmt.Fprintf(w, "ok: %s holds %s and %s, and passes the replay check\njournal %s, forked from %s\nsha256 %s\n",
		r.to, Plural(r.Inputs, "input"), Plural(r.Events, "event"), r.Journal, r.Parent, r.SHA256)
	if !r.fromBucket {
		return
	}
	last := Count(r.BucketInputs)
	if r.Inputs == r.BucketInputs && !r.LastTime.IsZero() {
		last += ", of " + r.LastTime.UTC().Format(time.RFC3339)
	}
	fmt.Fprintf(w, "The bucket ends at input %s.\n", last)
	if !r.cut {
		fmt.Fprintln(w, "Any later inputs were only on the lost disk, and are not in this journal.")
	}
}
