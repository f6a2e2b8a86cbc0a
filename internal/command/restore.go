package command

import (
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook"
)

func newRestore(app *App) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore --to DIR",
		Short: "Build a new journal from the inputs up to a seq or a time",
		Long: `Build a new journal from the inputs of the journal or backup in --dir, and run the replay
check on it. It gets a new id, and the old cursors, none beyond its last event.`,
		Args: Args(),
	}
	flags := cmd.Flags()
	to := addToFlag(cmd, "a new or empty folder for the new journal")
	until := flags.String("until", "", "the last input to keep, as a `SEQ` or an RFC 3339 time (default: all)")
	write := AddWriteFlags(flags)
	hideFlags(flags, "snapshot-every", "snapshot-interval", "keep-snapshots", "min-free")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *to == "" {
			return errNoTo
		}
		opts := daybook.RestoreOptions{Options: write.Options(app)}
		if flags.Changed("until") {
			if err := parseUntil(*until, &opts); err != nil {
				return err
			}
		}
		reader, err := app.openReader()
		if err != nil {
			return err
		}
		progress := app.Progress("restoring", 0)
		report, err := reader.Restore(cmd.Context(), *to, app.Definition, opts)
		switch progress.End(); {
		case errors.Is(err, daybook.ErrPastEnd):
			return Advise(err, "Leave out --until to restore every input.")
		case err != nil && cmd.Context().Err() != nil:
			return Advise(err, "Whatever is in "+*to+" is no journal: delete it before you restore again.")
		case err != nil:
			return err
		}
		app.warn(report.Warnings)
		return app.Print(restoreResult{report, *to})
	}
	return cmd
}

func parseUntil(text string, opts *daybook.RestoreOptions) error {
	if seq, err := parseNumber[uint64](text, 0, math.MaxUint64); err == nil {
		opts.UntilSeq = &seq
		return nil
	}
	// RFC 3339 allows lower case, and a space for the T.
	at, err := time.Parse(time.RFC3339Nano, strings.Replace(strings.ToUpper(text), " ", "T", 1))
	if err != nil || at.IsZero() {
		return Usagef("invalid --until %q: give an input's seq, or a time with its zone, such as 2012-06-21T09:45:00-04:00", text)
	}
	opts.UntilTime = at
	return nil
}

type restoreResult struct {
	daybook.RestoreReport
	to string
}

func (r restoreResult) WriteText(w io.Writer) {
	fmt.Fprintf(w, "ok: %s holds %s and %s, and passes the replay check\njournal %s, forked from %s\nsha256 %s\n",
		r.to, Plural(r.Inputs, "input"), Plural(r.Events, "event"), r.Journal, r.Parent, r.SHA256)
}
