package parquet

import (
	"fmt"
	"math"

	"github.com/daybook/daybook/internal/parquetfile"
)

// A Row takes the values of one record from [Table.Fill]. A column is named by its index in
// [Table.Columns], and is NULL unless it is set. A value that its column cannot hold, or a second
// one, means that the record does not fit.
type Row struct {
	rows *parquetfile.Rows
	// declared are the table's columns, which in rows come after the first few.
	declared []parquetfile.Column
	first    int
	// misfit is the first reason why the record does not fit.
	misfit error
}

// maxDecimal is the most units that a decimal column holds.
const maxDecimal = 1e18 - 1

// Text sets a [Text] column to a copy of v.
func (r *Row) Text(column int, v []byte) {
	if !r.accepts(column, parquetfile.Text) || !r.rows.SetText(r.first+column, v) {
		r.refuse(column)
	}
}

// Int sets an [Int] column.
func (r *Row) Int(column int, v int64) { r.set(column, parquetfile.Int, v) }

// Uint sets a [Uint] column.
func (r *Row) Uint(column int, v uint64) { r.set(column, parquetfile.Uint, int64(v)) }

// Decimal sets a [Decimal] column, in units of its last place: with a scale of 2, 150 is 1.50.
func (r *Row) Decimal(column int, units int64) {
	if units < -maxDecimal || units > maxDecimal {
		r.refuse(column)
		return
	}
	r.set(column, parquetfile.Decimal, units)
}

// Float sets a [Float] column.
func (r *Row) Float(column int, v float64) {
	r.set(column, parquetfile.Float, int64(math.Float64bits(v)))
}

// Bool sets a [Bool] column.
func (r *Row) Bool(column int, v bool) {
	var bit int64
	if v {
		bit = 1
	}
	r.set(column, parquetfile.Bool, bit)
}

// Time sets a [Time] column, in nanoseconds since 1970.
func (r *Row) Time(column int, unixNano int64) { r.set(column, parquetfile.Time, unixNano) }

func (r *Row) set(column int, kind parquetfile.Kind, v int64) {
	if r.accepts(column, kind) {
		r.rows.SetInt(r.first+column, v)
	} else {
		r.refuse(column)
	}
}

func (r *Row) accepts(column int, kind parquetfile.Kind) bool {
	return r.declared[column].Kind == kind && !r.rows.IsSet(r.first+column)
}

func (r *Row) refuse(column int) {
	switch c := r.declared[column]; {
	case r.misfit != nil:
	case r.rows.IsSet(r.first + column):
		r.misfit = fmt.Errorf("the field %q occurs twice", c.Name)
	default:
		r.misfit = fmt.Errorf("the field %q has a value that its %s column cannot hold", c.Name, c.Kind)
	}
}
