package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook"
)

func newCheck(app *App) *cobra.Command {
	var opts daybook.CheckOptions
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Replay the inputs, and compare every event and snapshot",
		Args:  Args(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			report, err := check(cmd.Context(), app, opts)
			app.warn(report.Warnings)
			result := newCheckResult(report, err)
			if result.replayAgreed() && len(report.Problems) > 0 {
				err = app.foundBadFiles(report.Problems)
			}
			return app.Conclude(result, err)
		},
	}
	cmd.Flags().BoolVar(&opts.FromSnapshot, "from-snapshot", false, "begin at the oldest kept snapshot instead of seq 1")
	return AllowBucket(cmd)
}

func check(ctx context.Context, app *App, opts daybook.CheckOptions) (daybook.CheckReport, error) {
	reader, err := app.OpenReader(ctx)
	if err != nil {
		return daybook.CheckReport{}, err
	}
	// Each snapshot is compared through a second machine, which is garbage at once.
	// Collecting sooner keeps that from adding much to the peak memory.
	if os.Getenv("GOGC") == "" {
		defer debug.SetGCPercent(debug.SetGCPercent(25))
	}
	defer app.Progress("replaying", 0).End()
	return reader.Check(ctx, app.Definition, opts)
}

type checkResult struct {
	OK bool `json:"ok"`
	daybook.CheckReport

	// The rest is set on failure. Event and Input are where the replay diverged, or
	// the first that damage kept it from checking.
	Error string  `json:"error,omitempty"`
	Event *uint64 `json:"event,omitempty"`
	Input *uint64 `json:"input,omitempty"`
	File  string  `json:"file,omitempty"`
}

func newCheckResult(report daybook.CheckReport, err error) checkResult {
	r := checkResult{OK: err == nil, CheckReport: report}
	if err != nil {
		r.Error = describe(err)
	}
	if d, ok := errors.AsType[*daybook.DivergenceError](err); ok {
		r.Event, r.Input, r.File = &d.Event, &d.Input.Seq, d.Snapshot
	} else if d, ok := errors.AsType[*daybook.DamageError](err); ok {
		r.File = d.File
		if r.replayAgreed() {
			return r
		}
		r.Input = new(report.From + report.Inputs + 1)
		if report.From == 0 { // otherwise the count of events is not a seq
			r.Event = new(report.Events + 1)
		}
	}
	return r
}

// replayAgreed is true even if snapshots or cursors are damaged.
func (r checkResult) replayAgreed() bool { return r.SHA256 != "" }

func (r checkResult) WriteText(w io.Writer) {
	writeProblems(w, r.Problems)
	if !r.replayAgreed() {
		return // the error says the rest
	}
	verdict := "ok: "
	if !r.OK {
		verdict = "apart from that, "
	}
	from := "from seq 1"
	if r.From > 0 {
		from = "after the snapshot at input " + Count(r.From)
	}
	fmt.Fprintf(w, "%sreplaying %s %s gives the same %s and %s\nsha256 %s\n",
		verdict, Plural(r.Inputs, "input"), from, Plural(r.Events, "event"), Plural(r.Snapshots, "snapshot"), r.SHA256)
}
