package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook"
)

func newRepair(app *App) *cobra.Command {
	var opts daybook.RepairOptions
	var bucket *locationFlags
	cmd := &cobra.Command{
		Use:   "repair",
		Short: "Plan how to mend damage, and with --apply mend it",
		Long: `Plan how to mend damage, and with --apply mend it. Segments are mended from their other
copies, events and snapshots are made again from the inputs, and the catalog from the
bucket. No file is deleted, and no input dropped: if one is lost, repair prints the command
that saves the rest.`,
		Args: Args(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			opts.Remote = app.remote(bucket.at)
			report, program, err := repair(cmd.Context(), app, opts)
			result := repairResult{RepairReport: report}
			if err != nil {
				result.Error = describe(err)
			} else if source := restoreSource(app.Dir, report); source != "" {
				result.Restore = fmt.Sprintf("%s restore %s", program, source)
			}
			if _, ok := errors.AsType[*daybook.DamageError](err); ok {
				err = &statusError{errors.New(result.Error), exitDamaged} // without the advice to run repair
			}
			if err == nil {
				err = result.verdict(app, opts)
			}
			return app.Conclude(result, err)
		},
	}
	cmd.Flags().BoolVar(&opts.Apply, "apply", false, "carry the plan out")
	cmd.Flags().BoolVar(&opts.RebuildSnapshots, "rebuild-snapshots", false, "take every snapshot again from input 1, after a fix that changes the state and no event")
	cmd.Flags().Var(folderValue(&opts.Backup), "backup", "take copies from this backup of the journal too")
	bucket = addLocationFlags(cmd.Flags(), "the journal's s3://BUCKET/PREFIX, if it has lost its record of it or the objects have moved")
	return cmd
}

// otherProgram stands in a printed command for the program that made the journal.
const otherProgram = "PROGRAM"

// repair does without the machine if the journal is another program's. It also names
// the program that can restore the journal.
func repair(ctx context.Context, app *App, opts daybook.RepairOptions) (_ daybook.RepairReport, program string, _ error) {
	defer app.Progress("examining", 0).End()
	report, err := daybook.Repair(ctx, app.Dir, app.Definition, opts)
	if errors.Is(err, daybook.ErrWrongMachine) && !opts.RebuildSnapshots {
		report, err = daybook.Repair(ctx, app.Dir, daybook.Definition{}, opts)
		return report, otherProgram, err
	}
	return report, app.name, err
}

// restoreSource returns the flags of the restore that saves the most inputs, or "" if none
// is called for.
func restoreSource(dir string, report daybook.RepairReport) string {
	to := "--to " + shellWord(filepath.Clean(dir)+"-restored")
	if len(report.Missing) == 0 {
		if len(report.Lost) == 0 || report.Lost[0].First == 0 {
			return ""
		}
		return fmt.Sprintf("--dir %s %s --until %d", shellWord(dir), to, report.Lost[0].First-1)
	}
	most := slices.MaxFunc(report.Missing, func(a, b daybook.MissingInputs) int { return cmp.Compare(a.Last, b.Last) })
	if most.Backup != "" {
		return fmt.Sprintf("--dir %s %s", shellWord(most.Backup), to)
	}
	from := "--from " + shellWord(most.Bucket.URL)
	if most.Bucket.Endpoint != "" {
		from += " --s3-endpoint " + shellWord(most.Bucket.Endpoint)
	}
	return fmt.Sprintf("%s --journal %s %s --until %d", from, most.Journal, to, most.Last)
}

var plainWord = regexp.MustCompile(`^[A-Za-z0-9_./:+-]+$`)

// shellWord quotes a path so that a printed command can be pasted.
func shellWord(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

type repairResult struct {
	daybook.RepairReport
	// Restore is the command that saves the missing inputs, or those before the first lost one.
	Restore string `json:"restore,omitempty"`
	Error   string `json:"error,omitempty"`
}

// verdict is nil only for a journal that is sound now.
func (r repairResult) verdict(app *App, opts daybook.RepairOptions) error {
	damaged := func(text string) error { return &statusError{errors.New(app.Dir + " " + text), exitDamaged} }
	switch {
	case r.OK:
		return nil
	case len(r.Missing) > 0 && opts.Backup != "":
		return Advise(damaged("is missing inputs"), "Check that --dir names the journal and --backup its backup, and not the other way round. If so, do not write to "+app.Dir+".")
	case len(r.Missing) > 0:
		return Advise(damaged("is missing inputs"), "It has been rolled back, or a copy of it has written to the same bucket.")
	case len(r.Lost) > 0 && opts.Backup == "":
		return Advise(damaged("has lost inputs"), "If there is a backup, try `"+app.name+" repair --backup DIR` first. If the journal had a bucket and has lost remote/, give --remote.")
	case len(r.Lost) > 0:
		return Advise(damaged("has lost inputs"), "The backup may reach further than what is left here: it can be restored too.")
	case !r.Applied && len(r.Steps) > 0 && opts.RebuildSnapshots:
		return Advise(damaged("has snapshots to rebuild, and nothing was changed"), "Run the same command with --apply to carry the plan out.")
	case !r.Applied && len(r.Steps) > 0:
		return Advise(damaged("is damaged, and nothing was changed"), "Run the same command with --apply to carry the plan out.")
	}
	return damaged("has damage that repair cannot mend")
}

func (r repairResult) WriteText(w io.Writer) {
	lead := "to do"
	if r.Applied {
		lead = "done"
	}
	for _, step := range r.Steps {
		fmt.Fprintf(w, "%s: %s\n  %s: %s\n", step.File, step.Error, lead, step.Action)
	}
	writeProblems(w, r.Problems)
	for _, lost := range r.Lost {
		which := fmt.Sprintf("the inputs from %d on", lost.First)
		if lost.Last != nil {
			which = fmt.Sprintf("inputs %d to %d", lost.First, *lost.Last)
		}
		fmt.Fprintf(w, "%s: %s\n  lost: %s, which no copy gives\n", lost.File, lost.Error, which)
	}
	for _, m := range r.Missing {
		fmt.Fprintf(w, "missing: inputs %d to %d, which only %s has\n", m.First, m.Last, cmp.Or(m.Backup, m.Bucket.URL))
		if m.Forked {
			fmt.Fprintf(w, "  This journal has other inputs from %d on. Only you can tell which history is right.\n", m.First)
		}
	}
	switch {
	case r.Restore != "":
		saved := "the history before the loss"
		if len(r.Missing) > 0 {
			saved = "the history that has them"
		}
		fmt.Fprintf(w, "\nThis saves %s, as a new journal:\n  %s\n", saved, r.Restore)
		if strings.HasPrefix(r.Restore, otherProgram+" ") {
			fmt.Fprintln(w, otherProgram+" is the one that made the journal, since restoring runs its machine.")
		}
	case len(r.Lost) > 0 && r.Lost[0].First == 0:
		fmt.Fprintln(w, "\nInput 0 is the machine's setup, so nothing here can be replayed without a copy of it.")
	case r.OK && len(r.Steps) == 0:
		fmt.Fprintln(w, "ok: there is nothing to repair")
	case r.OK:
		fmt.Fprintf(w, "ok: mended %s, and kept each old file as NAME.aside-N\n", Plural(len(r.Steps), "problem"))
	}
}
