// Package parquet exports a journal's events or inputs as Parquet files, for DuckDB, Arrow, pandas and
// the like. It works with any [daybook.Reader]: beside a writer, or from a bucket alone.
//
// A file has the columns seq, input (for events) and time, then those that a [Table] declares, and
// last the JSON column data. That holds each record if none are declared, and otherwise those that
// do not fit.
//
// A file appears whole or not at all. Memory use does not grow with the history.
package parquet

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/parquetfile"
	"github.com/daybook/daybook/internal/span"
)

// A Log names one of a journal's two logs.
type Log string

// The logs. The setup is not among the inputs.
const (
	Events Log = "events"
	Input  Log = "input"
)

// Options say what to export. Log is required.
type Options struct {
	Log   Log
	Table Table

	// From and To are the first and the last seq, and Since and Until the earliest and the latest
	// time. Zero is no bound. Times need not rise, so Until alone does not end the reading early.
	// Without From and Since, a history that has been pruned is exported from its start.
	From, To     uint64
	Since, Until time.Time

	// Overwrite lets [WriteFile] replace a file.
	Overwrite bool
	// Progress, if set, is called now and then with how many records have been read, and how many
	// there are to read, or 0 if that is not known.
	Progress func(done, total uint64)
}

// A Report says what an export has added. After an error, it counts the files that were finished.
type Report struct {
	Records uint64 `json:"records"`
	// Files lists the paths of the files that were created or extended.
	Files []string `json:"files"`
	// Misfits counts the records that do not fit the declared columns, or that the machine cannot
	// turn into JSON. Each is whole in the column data.
	Misfits     uint64  `json:"misfits"`
	FirstMisfit *Misfit `json:"first_misfit,omitempty"`
}

// A Misfit says why a record does not fit.
type Misfit struct {
	Seq    uint64 `json:"seq"`
	Reason string `json:"reason"`
}

// WriteFile exports to one file, in order of seq. It gives [daybook.ErrOccupied] if that exists,
// and [daybook.ErrLocked] if another export is writing it.
//
// def must be the journal's machine, or else the zero Definition, with which records are kept as
// text or base64.
func WriteFile(ctx context.Context, r *daybook.Reader, def daybook.Definition, path string, opts Options) (Report, error) {
	x, err := newExport(ctx, r, def, opts)
	if err == nil {
		err = x.writeFile(ctx, path)
	}
	return x.report, err
}

// WriteDays exports to a file for each day in UTC, such as 2025-01-06.parquet, and creates dir if need
// be. It adds only the records that the files lack, so it can be run again at any time, also
// after a crash, and with other bounds. A day's file that has been deleted is written again.
//
// It changes nothing, and gives [daybook.ErrOccupied], if a file that is named like a day is not an
// export of this log of this history with these columns. It stops with the same error at a damaged
// file that it would extend. It gives [daybook.ErrLocked] if another export is writing to dir. def is
// as for [WriteFile].
func WriteDays(ctx context.Context, r *daybook.Reader, def daybook.Definition, dir string, opts Options) (Report, error) {
	x, err := newExport(ctx, r, def, opts)
	if err == nil {
		err = x.writeDays(ctx, dir)
	}
	return x.report, err
}

// An export is one call of WriteFile or WriteDays.
type export struct {
	reader *daybook.Reader
	opts   Options
	// wanted ends where the log did when the export began, if that could be read.
	wanted    span.Span
	columns   []parquetfile.Column
	converter *converter
	encoder   parquetfile.Encoder
	report    Report
}

func newExport(ctx context.Context, r *daybook.Reader, def daybook.Definition, opts Options) (x *export, err error) {
	x = &export{reader: r, opts: opts, report: Report{Files: []string{}}}
	if opts.To == 0 {
		opts.To = math.MaxUint64
	}
	decode := def.InputJSON
	if opts.Log == Events {
		decode = def.EventJSON
	}
	switch {
	case opts.Log != Events && opts.Log != Input:
		return x, fmt.Errorf("%w: there is no log named %q: use input or events", daybook.ErrInvalid, opts.Log)
	case opts.From > opts.To, !opts.Until.IsZero() && opts.Since.After(opts.Until):
		return x, fmt.Errorf("%w: the range to export ends before it begins", daybook.ErrInvalid)
	case len(opts.Table.Columns) > 0 && decode == nil:
		return x, fmt.Errorf("columns are declared for the log %s, so the Definition needs its InputJSON or EventJSON", opts.Log)
	case len(opts.Table.Columns) == 0 && opts.Table.Fill != nil:
		return x, errors.New("the Table has Fill, and no Columns")
	}
	if x.columns, err = opts.Table.schema(opts.Log); err != nil {
		return x, err
	}
	x.converter = newConverter(opts.Table, decode, len(x.columns))
	x.wanted = span.New(opts.From, opts.To, opts.Since, opts.Until)

	if opts.From == 0 {
		if x.wanted, err = x.wanted.Kept(ctx, r, opts.Log == Events); err != nil {
			return x, err
		}
	}

	// Damage at either end of the journal must not hide a range in between.
	switch info, err := r.Info(ctx); {
	case isDamage(err):
	case err != nil:
		return x, err
	case def.Name != "" && def.Name != info.Machine:
		return x, fmt.Errorf("%w: the journal is of %q, and the Definition of %q", daybook.ErrWrongMachine, info.Machine, def.Name)
	}
	switch last, err := span.Last(ctx, r, opts.Log == Events); {
	case isDamage(err):
	case err != nil:
		return x, err
	default:
		x.wanted.To = min(x.wanted.To, last)
	}
	return x, nil
}

func isDamage(err error) bool {
	_, damaged := errors.AsType[*daybook.DamageError](err)
	return damaged
}
