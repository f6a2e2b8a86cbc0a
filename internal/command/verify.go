package command

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook"
)

func newVerify(app *App) *cobra.Command {
	var (
		opts    daybook.VerifyOptions
		against *digestFiles
	)
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Check every checksum, and that no file is missing",
		Args:  Args(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if opts.Local && app.InBucket() {
				return Usagef("--local checks only the files in a folder, and --dir names a bucket")
			}
			var err error
			if opts.Against, err = against.read(); err != nil {
				return err
			}
			report, err := verify(cmd.Context(), app, opts)
			result := verifyResult{VerifyReport: report}
			switch mismatch := mismatchError(report.Against); {
			case err != nil:
				result.Problems, result.Error = []daybook.Problem{}, describe(err)
				if errors.Is(err, daybook.ErrBucket) && opts.Local {
					err = Advise(err, "--against needs every record, and some are only in the bucket: leave out --local.")
				} else if errors.Is(err, daybook.ErrBucket) && !app.InBucket() && len(opts.Against) == 0 {
					err = Advise(err, "With --local it checks only the local files, and does not contact the bucket.")
				}
			case mismatch != nil:
				err = mismatch
			case !report.OK && app.InBucket():
				err = Advise(app.foundProblems(report.Problems), "If the writer's folder is still there, run `"+app.name+" repair` on it.")
			case !report.OK && app.nodeName() != "":
				err = Advise(app.foundProblems(report.Problems), "This is the folder of a node, which repairs itself from its peers while it runs. If the damage\n"+
					"stays, restart the node, and see what `"+app.name+" cluster status` says of its history.")
			case !report.OK:
				err = Advise(app.foundProblems(report.Problems), "`"+app.name+" repair` says what can be repaired, and changes nothing without --apply.")
			}
			return app.Conclude(result, err)
		},
	}
	cmd.Flags().BoolVar(&opts.Local, "local", false, "check only the local files, and not the bucket")
	against = addAgainstFlag(cmd.Flags())
	return AllowBucket(cmd)
}

func verify(ctx context.Context, app *App, opts daybook.VerifyOptions) (daybook.VerifyReport, error) {
	reader, err := app.OpenReader(ctx)
	if err != nil {
		return daybook.VerifyReport{}, err
	}
	defer app.Progress("verifying", 0).End()
	return reader.Verify(ctx, opts)
}

type verifyResult struct {
	daybook.VerifyReport
	// Error says why verifying could not be done.
	Error string `json:"error,omitempty"`
}

func (r verifyResult) WriteText(w io.Writer) {
	writeProblems(w, r.Problems)
	if r.OK {
		fmt.Fprintf(w, "ok: %s, %s and %s are intact, and nothing is missing\n",
			Plural(r.Segments, "segment"), Plural(r.Snapshots+r.ArchivedSnapshots, "snapshot"), Plural(r.Cursors, "cursor"))
	}
	writeAudit(w, r.Against)
}
