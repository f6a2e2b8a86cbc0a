package command

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook"
)

func newBackup(app *App) *cobra.Command {
	var opts daybook.BackupOptions
	cmd := &cobra.Command{
		Use:   "backup --to DIR",
		Short: "Make a verified copy of the journal, or bring one up to date",
		Long: `Make a verified copy of the journal, or bring one up to date. Only the files that are new
or have grown are copied. It works beside a running writer.`,
		Args: Args(),
	}
	to := addToFlag(cmd, "the backup's folder")
	cmd.Flags().BoolVar(&opts.Quick, "quick", false, "do not verify again what earlier runs copied")
	cmd.Flags().BoolVar(&opts.Decrypt, "decrypt", false, "if --dir is an encrypted backup, make a clear copy of it that a writer can open")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *to == "" {
			return errNoTo
		}
		reader, err := app.OpenReader(cmd.Context())
		if err != nil {
			return err
		}
		app.warnOfKeyIn(*to)
		progress := app.Progress("copying", 0)
		report, err := reader.Backup(cmd.Context(), *to, opts)
		progress.End()
		switch {
		case err == nil, len(report.Problems) > 0:
			app.warn(report.Warnings)
			return app.Conclude(backupResult{err == nil, report, *to}, app.foundBadFiles(report.Problems))
		case cmd.Context().Err() != nil:
			return Advise(err, "Run backup again to finish "+*to+".")
		case errors.Is(err, daybook.ErrNotBackup):
			return Advise(err, "Are --dir and --to swapped? --dir names the journal, and --to its backup or a new folder. Nothing was changed.")
		}
		return adviseTo(err)
	}
	return AllowBucket(cmd)
}

var errNoTo = Usagef("name the folder to write with --to DIR")

// adviseTo is not in judge, because a bucket's prefix can be occupied too.
func adviseTo(err error) error {
	if errors.Is(err, daybook.ErrOccupied) {
		return Advise(err, "Name a new or empty folder with --to.")
	}
	return err
}

func addToFlag(cmd *cobra.Command, usage string) *string {
	to := new(string)
	cmd.Flags().Var(folderValue(to), "to", usage)
	return to
}

type backupResult struct {
	OK bool `json:"ok"`
	daybook.BackupReport
	to string
}

func (r backupResult) WriteText(w io.Writer) {
	writeProblems(w, r.Problems)
	fmt.Fprintf(w, "%s holds %s and %s. Copied %s, %s.\n",
		r.to, Plural(r.Inputs, "input"), Plural(r.Events, "event"), Plural(r.Files, "file"), Size(r.Bytes))
	if r.FirstInput > 1 {
		fmt.Fprintf(w, "Its history begins at input %s, and the rest has been pruned.\n", Count(r.FirstInput))
	}
	if r.Recipients != nil {
		fmt.Fprintf(w, "It is encrypted to:\n%s\n", strings.Join(describeRecipients(r.Recipients), "\n"))
	}
	if r.Rekeyed > 0 {
		fmt.Fprintf(w, "Encrypted %s again, so this backup needs no other key.\n", Plural(r.Rekeyed, "file"))
	}
}
