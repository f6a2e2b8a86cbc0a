package packed

// A table is rows that share their columns.
type table struct {
	// records gives each row's place among the block's records, in rising order.
	records []uint16
	// columns are in the order of coding. Each may lean on those before it.
	columns []column
}

type column struct {
	values []uint64
	// A column that is coded by a reference links each row to a row of source, or
	// to noRow.
	source *table
	links  []uint16
	// records gives each value's record, in a column of fields. See [aligner].
	records []uint16
}

const noRow = 1<<16 - 1

// A view shows the columns of a table at some of its rows: those whose values a
// series holds.
type view struct {
	columns []column
	// rows is nil for all of them.
	rows     []uint16
	gathered [][]uint64
	memory   arena[uint64]
	// aligner is set if the columns are of fields, which do not share their rows.
	aligner *aligner
}

func (v *view) show(columns []column, rows []uint16) {
	v.columns, v.rows, v.aligner = columns, rows, nil
	v.gathered = resize(v.gathered, len(columns))
	clear(v.gathered)
	v.memory.reset()
}

func (v *view) column(i int) []uint64 {
	values := v.columns[i].values
	if v.aligner != nil {
		values = v.aligner.column(i)
	}
	if v.rows == nil {
		return values
	}
	if v.gathered[i] == nil {
		v.gathered[i] = gather(v.memory.take(len(v.rows)), values, v.rows)
	}
	return v.gathered[i]
}

func gather[T uint16 | uint64](dst, values []T, rows []uint16) []T {
	dst = dst[:len(rows)]
	for i, row := range rows {
		dst[i] = values[row]
	}
	return dst
}
