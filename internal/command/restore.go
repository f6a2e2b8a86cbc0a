package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"text/tabwriter"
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

With --from it needs only a bucket, and goes up to the last input that was uploaded.`,
		Args: Args(),
	}
	flags := cmd.Flags()
	r := &restore{app: app, to: addToFlag(cmd, "a new or empty folder for the new journal"), write: AddWriteFlags(flags)}
	until := flags.String("until", "", "the last input to keep, as a `SEQ` or an RFC 3339 time (default: all)")
	flags.StringVar(&r.from, "from", "", "restore from the bucket at this `URL`, s3://BUCKET/PREFIX, instead of --dir")
	flags.StringVar(&r.journal, "journal", "", "the `ID` of the journal to restore, if --from holds several")
	flags.Lookup("codec").Usage = "how to compress archives (default: the codec of the old journal's newest archive)"
	hideFlags(flags, "snapshot-every", "snapshot-interval", "keep-snapshots", "min-free")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		switch {
		case *r.to == "":
			return errNoTo
		case flags.Changed("from") && r.from == "":
			return Usagef("name the bucket with --from s3://BUCKET/PREFIX")
		case flags.Changed("journal") && r.from == "":
			return Usagef("--journal chooses among the journals in a bucket, so it needs --from")
		}
		r.opts.Options = r.write.Options(app)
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
		return app.Print(restoreResult{report, *r.to, r.from != ""})
	}
	return cmd
}

type restore struct {
	app           *App
	write         *WriteFlags
	to            *string
	from, journal string
	opts          daybook.RestoreOptions
}

func (r *restore) run(ctx context.Context) (none daybook.RestoreReport, _ error) {
	defer r.app.Progress("restoring", 0).End()
	if r.from == "" {
		reader, err := r.app.openReader()
		if err != nil {
			return none, err
		}
		return reader.Restore(ctx, *r.to, r.app.Definition, r.opts)
	}
	at, err := r.write.bucket.locate("from", r.from)
	if err != nil {
		return none, err
	}
	journals, err := daybook.ListJournals(ctx, r.app.remote(at))
	if err != nil {
		return none, err
	}
	id, err := chooseJournal(journals, strings.ToLower(r.journal), describeLocation(at))
	if err != nil {
		return none, err
	}
	return daybook.RestoreFromBucket(ctx, r.app.remote(at), id, *r.to, r.app.Definition, r.opts)
}

func chooseJournal(journals []daybook.BucketJournal, id, place string) (string, error) {
	var err error
	switch {
	case len(journals) == 0:
		return "", Advise(fmt.Errorf("%s holds no journal", place), "Give --from the same URL that --remote had.")
	case id == "" && len(journals) == 1:
		return journals[0].Journal, nil
	case id == "":
		err = Usagef("%s holds %s: choose one with --journal ID", place, Plural(len(journals), "journal"))
	case slices.ContainsFunc(journals, func(j daybook.BucketJournal) bool { return j.Journal == id }):
		return id, nil
	default:
		err = Usagef("%s holds no journal %q: give --journal one of these", place, id)
	}
	var list strings.Builder
	table := tabwriter.NewWriter(&list, 0, 0, 2, ' ', 0)
	fmt.Fprint(table, "ID\tCREATED\tLAST INPUT\tSTORED")
	for _, j := range journals {
		created := "unknown"
		if !j.Created.IsZero() {
			created = j.Created.UTC().Format(time.RFC3339)
		}
		fmt.Fprintf(table, "\n%s\t%s\t%s\t%s", j.Journal, created, Count(j.LastInput), Size(j.StoredBytes))
	}
	table.Flush()
	return "", Advise(err, list.String())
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
	fmt.Fprintf(w, "The bucket ends at input %s.\nAny later inputs were only on the lost disk, and are not in this journal.\n", last)
}
