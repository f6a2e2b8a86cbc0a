package command

import (
	"cmp"
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook"
)

func newVerify(app *App) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Check every checksum, and that no file is missing",
		Args:  Args(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			report, err := verify(cmd.Context(), app)
			result := verifyResult{VerifyReport: report}
			switch {
			case err != nil:
				result.Problems, result.Error = []daybook.Problem{}, describe(err)
			case !report.OK:
				err = Advise(app.foundProblems(report.Problems), "`"+app.name+" repair` says what can be mended, and changes nothing without --apply.")
			}
			return cmp.Or(err, app.Print(result))
		},
	}
	cmd.Flags().Bool("local", false, "check only the copies on this machine's disks")
	return cmd
}

func verify(ctx context.Context, app *App) (daybook.VerifyReport, error) {
	reader, err := app.openReader()
	if err != nil {
		return daybook.VerifyReport{}, err
	}
	defer app.Progress("verifying", 0).End()
	return reader.Verify(ctx, daybook.VerifyOptions{})
}

type verifyResult struct {
	daybook.VerifyReport
	// Error says why verifying could not be done.
	Error string `json:"error,omitempty"`
}

func (r verifyResult) WriteText(w io.Writer) {
	writeProblems(w, r.Problems)
	if r.OK {
		fmt.Fprintf(w, "ok: %s, %s and %s are sound, and nothing is missing\n",
			Plural(r.Segments, "segment"), Plural(r.Snapshots, "snapshot"), Plural(r.Cursors, "cursor"))
	}
}
