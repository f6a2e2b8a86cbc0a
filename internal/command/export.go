package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/vfs"
	"github.com/daybook/daybook/parquet"
)

// Tables are what export knows of a program's machine.
type Tables struct {
	// Definition has the machine's decoders as it wrote them, since export checks their output
	// itself, without a copy.
	Definition    daybook.Definition
	Input, Events parquet.Table
}

func newExport(app *App) *cobra.Command {
	e := &export{app: app}
	cmd := &cobra.Command{
		Use:   "export input|events --out FILE.parquet|DIR/",
		Short: "Write a log as Parquet: to one file, or to a file for each day",
		Long: `Write a log as Parquet. With a folder, each day in UTC gets a file, and a later run adds
only the records that are new. It works beside a running writer.`,
		Args:      Args("input or events"),
		ValidArgs: []string{"input", "events"},
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := e.settle(cmd.Flags(), args[0]); err != nil {
				return err
			}
			return e.run(cmd.Context(), parquet.Log(args[0]))
		},
	}
	cmd.Flags().StringVar(&e.out, "out", "", "the `PATH` to write: a file that ends in .parquet, or a folder that ends in /")
	cmd.Flags().BoolVar(&e.overwrite, "overwrite", false, "replace the file if it exists")
	e.add(cmd.Flags(), "export", 1)
	return AllowBucket(cmd)
}

type export struct {
	app *App
	rangeFlags
	out       string
	overwrite bool
}

// toDays reports whether --out names a folder.
func (e *export) toDays() (bool, error) {
	info, err := os.Stat(e.out)
	days := strings.HasSuffix(e.out, "/") || err == nil && info.IsDir()
	_, inJournal := vfs.Inside(e.app.Dir, e.out)
	switch {
	case e.out == "":
		return false, Usagef("name what to write with --out FILE.parquet, or --out DIR/ for a file for each day")
	case urlScheme.MatchString(e.out):
		return false, Usagef("--out names a file or a folder on this host, and not a URL")
	case inJournal && !e.app.InBucket():
		return false, Usagef("--out %s is in the journal itself: name a place outside %s", e.out, e.app.Dir)
	case days && e.overwrite:
		return false, Usagef("--overwrite is for one file: to write a day again, delete its file")
	case !days && !strings.EqualFold(filepath.Ext(e.out), ".parquet"):
		return false, Usagef("--out %s must end in .parquet for one file, or in / for a folder", e.out)
	}
	return days, nil
}

func (e *export) run(ctx context.Context, log parquet.Log) error {
	days, err := e.toDays()
	if err != nil {
		return err
	}
	reader, err := e.app.OpenReader(ctx)
	if err != nil {
		return err
	}
	tables := e.app.tables
	if _, ours, err := e.app.identify(ctx, reader, false); err != nil {
		return err
	} else if !ours {
		tables = Tables{}
	}
	opts := parquet.Options{Log: log, Table: tables.Events, From: e.from, To: e.to, Since: e.since, Until: e.until, Overwrite: e.overwrite}
	if log == parquet.Input {
		opts.Table = tables.Input
	}
	write := parquet.WriteFile
	if days {
		write = parquet.WriteDays
	}

	defer collectSooner(25)()
	bar := exportBar{app: e.app, Progress: e.app.Progress("exporting", 0)}
	opts.Progress = bar.show
	report, err := write(ctx, reader, tables.Definition, e.out, opts)
	bar.End()

	if m := report.FirstMisfit; m != nil {
		e.app.Logger.Warn(fmt.Sprintf("the column data holds %s that did not fit the columns. The first has seq %d: %s",
			Plural(report.Misfits, "record"), m.Seq, m.Reason))
	}
	if err != nil {
		return e.advise(ctx, err, days)
	}
	return e.app.Print(exportResult{report, log, e.out, days})
}

func (e *export) advise(ctx context.Context, err error, days bool) error {
	switch {
	case errors.Is(err, daybook.ErrOccupied) && days:
		return Advise(err, "Name another folder with --out, or move such files away: their days are then written again from this journal.")
	case errors.Is(err, daybook.ErrOccupied) && !e.overwrite:
		return Advise(err, "Name another file with --out, or replace a regular file with --overwrite.")
	case errors.Is(err, daybook.ErrLocked):
		return Advise(err, "Another export is running. Try again when it has ended.")
	case ctx.Err() != nil && days:
		return Advise(err, "Every file in "+e.out+" is whole. Run export again to add the rest.")
	}
	return err
}

// An exportBar is a spinner until the total is known, and begins again with each pass over the log.
type exportBar struct {
	app *App
	Progress
	done, total uint64
}

func (b *exportBar) show(done, total uint64) {
	if total != b.total || done < b.done {
		b.End()
		b.Progress, b.done, b.total = b.app.Progress("exporting", int64(total)), 0, total
	}
	b.Add(int(done - b.done))
	b.done = done
}

type exportResult struct {
	parquet.Report
	log  parquet.Log
	out  string
	days bool
}

func (r exportResult) WriteText(w io.Writer) {
	records := Plural(r.Records, strings.TrimSuffix(string(r.log), "s"))
	switch {
	case !r.days:
		fmt.Fprintf(w, "Wrote %s to %s.\n", records, r.out)
	case r.Records == 0:
		fmt.Fprintf(w, "There is nothing to add to %s.\n", r.out)
	default:
		fmt.Fprintf(w, "Added %s to %s in %s.\n", records, Plural(len(r.Files), "file"), r.out)
	}
}
