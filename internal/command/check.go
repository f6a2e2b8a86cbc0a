package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/daybook/daybook"
)

// maxJobs is more cores than any host has.
const maxJobs = 4096

func newCheck(app *App) *cobra.Command {
	var (
		opts    daybook.CheckOptions
		ranges  int
		against *digestFiles
	)
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Replay the inputs, and compare every event and snapshot",
		Long: `Replay the inputs, and compare every event and snapshot. Archived snapshots cut history into
ranges, which are replayed side by side. Each must end in the state that the next begins with,
so together they prove the history from input 1. To spread that over many hosts, give each
line of --plan to a check of its own.`,
		Args: Args(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			switch {
			case ranges > 0 && (opts.From > 0 || opts.To > 0 || opts.FromSnapshot):
				return Usagef("--plan divides all of history, so it takes no --from, --to or --from-snapshot")
			case ranges > 0 && len(*against) > 0:
				return Usagef("--plan checks nothing, so it takes no --against")
			case ranges > 0:
				return planCheck(cmd.Context(), app, ranges)
			case opts.FromSnapshot && opts.From > 0:
				return Usagef("--from and --from-snapshot both say where to begin: give one")
			case opts.To > 0 && opts.From > opts.To:
				return Usagef("--from %d is after --to %d", opts.From, opts.To)
			}
			var err error
			if opts.Against, err = against.read(); err != nil {
				return err
			}
			report, err := check(cmd.Context(), app, opts)
			app.warn(report.Warnings)
			result := newCheckResult(report, err)
			result.ranged = opts.From > 0 || opts.To > 0
			if result.replayAgreed() && len(report.Problems) > 0 && !errors.Is(err, daybook.ErrDigestMismatch) {
				err = app.foundBadFiles(report.Problems)
			}
			return app.Conclude(result, err)
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&opts.FromSnapshot, "from-snapshot", false, "begin at the oldest kept snapshot instead of seq 1")
	flags.Var(Number(&opts.Jobs, 1, maxJobs), "jobs", "how many ranges to replay at once (default: a job for each core, as memory allows)")
	flags.Var(seqValue(&opts.From), "from", "the first input to check (default 1)")
	flags.Var(seqValue(&opts.To), "to", "the last input to check (default: the last of all)")
	flags.Var(Number(&ranges, 1, math.MaxInt32), "plan", "check nothing, and print --from and --to for N ranges that cover history")
	against = addAgainstFlag(flags)
	MarkSettings(flags, "jobs")
	return AllowBucket(cmd)
}

func seqValue(target *uint64) pflag.Value {
	return value[uint64]{target, "SEQ", func(text string) (uint64, error) { return parseNumber[uint64](text, 1, math.MaxInt64) }}
}

func planCheck(ctx context.Context, app *App, n int) error {
	reader, err := app.OpenReader(ctx)
	if err != nil {
		return err
	}
	ranges, err := reader.PlanCheck(ctx, n)
	if err != nil {
		return err
	}
	if len(ranges) < n {
		app.Logger.Warn(fmt.Sprintf("the plan has %s, since each after the first begins at an archived snapshot", Plural(len(ranges), "range")))
	}
	return app.Print(checkPlan{ranges})
}

type checkPlan struct {
	Ranges []daybook.Range `json:"ranges"`
}

func (p checkPlan) WriteText(w io.Writer) {
	for _, r := range p.Ranges {
		fmt.Fprintf(w, "--from %d --to %d\n", r.From, r.To)
	}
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

	// ranged says that --from or --to was given.
	ranged bool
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
	defer writeAudit(w, r.Against)
	if !r.replayAgreed() {
		return // the error says the rest
	}
	verdict := "ok: "
	if len(r.Problems) > 0 {
		verdict = "apart from that, "
	} else if !r.OK {
		verdict = ""
	}
	from := "from seq 1"
	if r.ranged {
		from = "from seq " + Count(r.From+1) + " to " + Count(r.From+r.Inputs)
	} else if r.From > 0 {
		from = "after the snapshot at input " + Count(r.From)
	}
	// Archived snapshots are not counted here, so that archiving a journal does not change what is printed.
	fmt.Fprintf(w, "%sreplaying %s %s gives the same %s and %s\nsha256 %s\n",
		verdict, Plural(r.Inputs, "input"), from, Plural(r.Events, "event"), Plural(r.Snapshots, "snapshot"), r.SHA256)
}
