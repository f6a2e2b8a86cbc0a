package parquet

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/daybook/daybook/internal/parquetfile"
)

// groupBytes is the memory that rows may take before they are written, and so the size of a row group.
const groupBytes = 8 << 20

// An output is one file that is being written.
type output struct {
	draft   *draft
	scratch *os.File
	file    *parquetfile.File
	rows    *parquetfile.Rows

	// These are about the records that have been added: first and last are seqs.
	first, last, records, misfits uint64
	firstMisfit                   *Misfit
}

// newOutput begins a file that may replace old, and that begins with its rows if extend is set.
func (x *export) newOutput(path string, old fs.FileInfo, extend bool) (_ *output, err error) {
	o := &output{rows: parquetfile.NewRows(x.columns)}
	if o.draft, err = newDraft(path, old); err != nil {
		return nil, err
	}
	if o.scratch, err = o.draft.newScratch(); err == nil && extend {
		err = o.copyOld()
	} else if err == nil {
		o.file, err = parquetfile.Begin(o.draft.File, o.scratch, x.columns)
	}
	if err != nil {
		o.close()
		return nil, err
	}
	return o, nil
}

func (o *output) copyOld() error {
	old, err := os.Open(o.draft.path)
	if err != nil {
		return err
	}
	defer old.Close()
	footer, err := parquetfile.ReadFooter(old, o.draft.old.Size())
	if err == nil {
		o.file, err = parquetfile.Continue(o.draft.File, o.scratch, old, footer)
	}
	if errors.Is(err, parquetfile.ErrForeign) {
		return occupied("%s cannot be continued: %v", o.draft.path, err)
	}
	return err
}

func (o *output) close() {
	o.scratch.Close()
	o.draft.close()
}

func (x *export) flush(o *output) error {
	defer o.draft.writeBack()
	return o.file.WriteGroup(o.rows, &x.encoder)
}

// add makes a row of a record. A large one is written at once, in a row group of its own.
func (x *export) add(o *output, r *record) error {
	rows, large := o.rows, x.converter.prepare(r)
	if large {
		if err := x.flush(o); err != nil {
			return err
		}
	}
	rows.SetInt(0, int64(r.seq))
	if x.opts.Log == Events {
		rows.SetInt(1, int64(r.input))
	}
	rows.SetInt(x.converter.row.first-1, r.nanos)
	if err := x.converter.convert(rows, r); err != nil {
		o.misfits++
		if o.firstMisfit == nil {
			o.firstMisfit = &Misfit{r.seq, err.Error()}
		}
	}
	rows.EndRow()
	o.records++
	if o.first == 0 {
		o.first = r.seq
	}
	o.last = r.seq
	if large {
		return x.flush(o)
	}
	return nil
}

// finish publishes a file with a note in its footer, and adds it to the report.
func (x *export) finish(o *output, note []byte) error {
	if err := x.flush(o); err != nil {
		return err
	}
	if err := o.file.End(note); err != nil {
		return err
	}
	if err := o.draft.publish(); err != nil {
		return err
	}
	r := &x.report
	r.Records += o.records
	r.Misfits += o.misfits
	if o.firstMisfit != nil && (r.FirstMisfit == nil || o.firstMisfit.Seq < r.FirstMisfit.Seq) {
		r.FirstMisfit = o.firstMisfit
	}
	if i, listed := slices.BinarySearch(r.Files, o.draft.path); !listed {
		r.Files = slices.Insert(r.Files, i, o.draft.path)
	}
	return nil
}

func (x *export) writeFile(ctx context.Context, path string) error {
	old, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		if _, err := os.Stat(filepath.Dir(path)); err != nil {
			return err
		}
	case err != nil:
		return err
	case !old.Mode().IsRegular():
		return occupied("%s exists, and is not a regular file", path)
	case !x.opts.Overwrite:
		return occupied("%s exists already", path)
	}
	o, err := x.newOutput(path, old, false)
	if err != nil {
		return err
	}
	defer o.close()
	start, err := x.wanted.Start(ctx, x.reader, x.opts.Log == Events)
	if err != nil {
		return err
	}
	err = x.read(ctx, start, func(r *record) error {
		if !x.wanted.Has(r.seq, r.nanos) {
			return nil
		}
		if err := x.add(o, r); err != nil || o.rows.Size() < groupBytes {
			return err
		}
		return x.flush(o)
	})
	if err != nil {
		return err
	}
	return x.finish(o, nil)
}
