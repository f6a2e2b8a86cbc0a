package parquetfile

import (
	"iter"
	"slices"
)

// Rows collects the rows of one row group, column by column. A value that is not set is null,
// and none may be set twice.
type Rows struct {
	columns []values
	// count is the number of finished rows, and room that for which each column has a level.
	count, room int
	size        int
}

// values are the values of one column that are not null.
type values struct {
	Column
	// levels has a 1 for each row that has a value.
	levels []byte
	ints   []int64
	// plain holds a JSON column in Parquet's plain encoding, and words and indexes a Text column.
	plain   []byte
	words   dictionary
	indexes []int32
	large   iter.Seq[[]byte]
}

// NewRows returns an empty row group.
func NewRows(columns []Column) *Rows {
	r := &Rows{columns: make([]values, len(columns))}
	for i, c := range columns {
		r.columns[i].Column = c
	}
	r.grow()
	return r
}

// Size returns about how much memory the rows take.
func (r *Rows) Size() int { return r.size }

// IsSet reports whether the unfinished row has a value in a column.
func (r *Rows) IsSet(column int) bool { return r.columns[column].levels[r.count] != 0 }

// SetInt sets a value of any kind but Text and JSON.
func (r *Rows) SetInt(column int, v int64) {
	c := &r.columns[column]
	c.levels[r.count] = 1
	c.ints = append(c.ints, v)
	r.size += 8
}

// SetText copies a Text value. It refuses one that is not UTF-8.
func (r *Rows) SetText(column int, v []byte) bool {
	c := &r.columns[column]
	index, ok := c.words.recall(v)
	if !ok {
		before := c.words.size()
		if index, ok = c.words.index(v); !ok {
			return false
		}
		r.size += c.words.size() - before
	}
	c.levels[r.count] = 1
	c.indexes = append(c.indexes, index)
	r.size += 4
	return true
}

// SetJSON copies a JSON value.
func (r *Rows) SetJSON(column int, v []byte) {
	c := &r.columns[column]
	c.levels[r.count] = 1
	c.plain = appendPlain(c.plain, v)
	r.size += lengthSize + len(v)
}

// SetLarge sets a Text or JSON value that is never held in memory as a whole, in a row that must be
// alone in its group. Its pieces are asked for several times while that is written.
func (r *Rows) SetLarge(column int, pieces iter.Seq[[]byte]) {
	c := &r.columns[column]
	c.levels[r.count], c.large = 1, pieces
}

// EndRow finishes a row, and begins the next.
func (r *Rows) EndRow() {
	r.size += len(r.columns)
	r.count++
	if r.count == r.room {
		r.grow()
	}
}

func (r *Rows) grow() {
	r.room += r.room/2 + 16
	for i := range r.columns {
		c := &r.columns[i]
		c.levels = append(c.levels, make([]byte, r.room-len(c.levels))...)
	}
}

func (r *Rows) reset() {
	for i := range r.columns {
		c := &r.columns[i]
		clear(c.levels[:r.count])
		c.ints, c.plain, c.indexes, c.large = emptied(c.ints), emptied(c.plain), emptied(c.indexes), nil
		c.words.reset()
	}
	r.count, r.size = 0, 0
}

// emptied keeps a buffer only if it was well used. Otherwise each column would come to hold
// the most that it ever had.
func emptied[T any](s []T) []T {
	if cap(s) > 2*len(s) {
		return nil
	}
	return s[:0]
}

const lengthSize = 4

func appendPlain(dst, v []byte) []byte {
	return append(le.AppendUint32(slices.Grow(dst, lengthSize+len(v)), uint32(len(v))), v...)
}
