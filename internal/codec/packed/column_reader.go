package packed

import (
	"github.com/daybook/daybook/internal/codec/packed/entropy"
	"github.com/daybook/daybook/internal/cores"
)

// A column begins by saying where its values come from. Those that the first two
// ways leave out follow as a series.
const (
	bySeries = iota
	byReference
	byEcho
)

// A columnReader decodes columns. When the bits are unsound it fails its reader,
// and what it has decoded is of no use.
type columnReader struct {
	entropy.Reader
	numbers entropy.Decoder
	// sources are the tables that a reference may name, the one being read last.
	sources []*table

	cells     arena[uint64]
	mostCells int
	rows      arena[uint16]

	view            view
	history         history
	dictionary      dictionary
	picks, literals []uint64
	missed          []uint16
	queue           queue
	contexts        []uint8
}

func (r *columnReader) reset(bits []byte, mostCells int) {
	r.Reset(bits)
	r.mostCells = mostCells
	r.sources = r.sources[:0]
	r.cells.reset()
	r.rows.reset()
}

// addColumn gives t a column of n values that are yet to be filled in, or fails.
func (r *columnReader) addColumn(t *table, n int) []uint64 {
	values := r.take(n)
	if !r.Failed() {
		t.columns = append(t.columns, column{values: values})
	}
	return values
}

// take returns memory for n values, or fails.
func (r *columnReader) take(n int) []uint64 {
	if r.Failed() || r.cells.used+n > r.mostCells {
		r.Fail()
		return nil
	}
	return r.cells.take(n)
}

// column decodes t's next column, of n values.
func (r *columnReader) column(t *table, n int) []uint64 {
	cores.Yield()
	values := r.addColumn(t, n)
	if len(values) == 0 {
		return nil
	}
	r.contexts = resize(r.contexts, n)
	r.view.show(t.columns[:len(t.columns)-1], nil)
	switch way := r.Count(byEcho); {
	case way == bySeries:
		r.series(values)
	case len(r.sources) == 0:
		r.Fail()
	case way == byReference:
		r.referred(t, values)
	default:
		r.echoed(t, values)
	}
	return values
}

func (r *columnReader) referred(t *table, values []uint64) {
	ref := reference{source: r.sources[r.Count(len(r.sources)-1)]}
	ref.column, ref.once = r.Count(len(ref.source.columns)-1), r.Flag()
	r.picks, r.queue = resize(r.picks, len(values)), resize(r.queue, len(ref.source.records)+queueSlack)
	links := r.rows.take(len(values))
	if r.inContext(r.picks); r.Failed() || !ref.undo(links, r.picks, t, r.queue) {
		r.Fail()
		return
	}
	c := &t.columns[len(t.columns)-1]
	c.source, c.links = ref.source, links
	r.leftOut(values)
	follow(values, ref.source.columns[ref.column].values, links)
}

func (r *columnReader) echoed(t *table, values []uint64) {
	e := readEcho(&r.Reader, t)
	if r.Failed() {
		return
	}
	r.picks = resize(r.picks, len(values))
	r.numbers.Read(&r.Reader, r.picks, e.contexts(r.contexts, t))
	if r.leftOut(values); !e.undo(values, r.picks, t) {
		r.Fail()
	}
}

// leftOut decodes the values of the rows whose pick is zero.
func (r *columnReader) leftOut(values []uint64) {
	if r.missed = zeroRows(r.missed, r.picks); len(r.missed) == 0 {
		return
	}
	r.view.show(r.view.columns, r.missed)
	r.literals = resize(r.literals, len(r.missed))
	r.series(r.literals)
	for i, row := range r.missed {
		values[row] = r.literals[i]
	}
}

// zeroRows lists the rows whose pick is zero, in dst's memory.
func zeroRows(dst []uint16, picks []uint64) []uint16 {
	dst = resize(dst, len(picks))
	n := 0
	for i, pick := range picks {
		// Storing always leaves no branch to mispredict.
		dst[n] = uint16(i)
		if pick == 0 {
			n++
		}
	}
	return dst[:n]
}

// series undoes the steps of [columnWriter.series], last first.
func (r *columnReader) series(values []uint64) {
	columns := len(r.view.columns)
	beside := r.Count(columns) - 1
	s := readScale(&r.Reader)
	if s.unit == 0 {
		s.undo(values)
	} else {
		d := r.entries(len(values), s)
		p := readPredictor(&r.Reader, columns)
		if r.inContext(values); r.Failed() {
			return
		}
		if len(d) == 0 {
			p.undo(values, s, &r.view, &r.history)
		} else if p.undo(values, unscaled, &r.view, &r.history); !d.undo(values) {
			r.Fail()
		}
	}
	if beside >= 0 {
		for i, v := range r.view.column(beside) {
			values[i] += v
		}
	}
}

func (r *columnReader) entries(values int, s scale) dictionary {
	r.dictionary = resize(r.dictionary, r.Count(min(values, maxEntries)))
	if len(r.dictionary) > 0 {
		p := predictor{on: r.Flag()}
		r.numbers.Read(&r.Reader, r.dictionary, nil)
		p.undo(r.dictionary, s, nil, nil)
	}
	return r.dictionary
}

func (r *columnReader) inContext(numbers []uint64) {
	if c := readContext(&r.Reader, len(r.view.columns)); !r.Failed() {
		r.numbers.Read(&r.Reader, numbers, c.of(r.contexts, &r.view))
	}
}
