package packed

import (
	"slices"

	"github.com/daybook/daybook/internal/codec/packed/entropy"
	"github.com/daybook/daybook/internal/cores"
)

// A columnWriter encodes the columns of one table after another.
type columnWriter struct {
	entropy.Writer
	numbers entropy.Encoder
	search  search

	table    *table
	view     view
	missed   []uint16
	literals []uint64
	contexts [2][]uint8
}

func (w *columnWriter) begin(t *table) {
	w.table, t.columns = t, t.columns[:0]
	w.search.hints.reset()
}

// known adds a column that a decoder has without reading it.
func (w *columnWriter) known(c column) {
	cores.Yield()
	w.search.hint(len(w.table.columns), c.values)
	w.table.columns = append(w.table.columns, c)
}

// plain writes a column as one series.
func (w *columnWriter) plain(values []uint64) {
	if len(values) > 0 {
		w.Count(bySeries)
		w.view.show(w.table.columns, nil)
		w.series(values)
	}
	w.known(column{values: values})
}

// referred writes a column whose ranks and links ref has given. source is the
// number of ref's table.
func (w *columnWriter) referred(c column, ref reference, source int, ranks []uint64) {
	w.Count(byReference)
	w.Count(source)
	w.Count(ref.column)
	w.Flag(ref.once)
	w.view.show(w.table.columns, nil)
	w.inContext(ranks)
	w.leftOut(c.values, ranks)
	w.known(c)
}

// echoed writes a column whose picks e has given.
func (w *columnWriter) echoed(values []uint64, e echo, picks []uint64) {
	w.Count(byEcho)
	e.write(&w.Writer)
	w.contexts[0] = resize(w.contexts[0], len(values))
	w.numbers.Load(picks)
	w.numbers.Write(&w.Writer, e.contexts(w.contexts[0], w.table))
	w.leftOut(values, picks)
	w.known(column{values: values})
}

func (w *columnWriter) leftOut(values, picks []uint64) {
	if w.missed = zeroRows(w.missed, picks); len(w.missed) > 0 {
		w.view.show(w.table.columns, w.missed)
		w.literals = gather(resize(w.literals, len(w.missed)), values, w.missed)
		w.series(w.literals)
	}
}

// series writes the values of the rows in view, by the best recipe that it finds.
func (w *columnWriter) series(values []uint64) { w.follow(w.search.best(values, &w.view)) }

// follow writes the series of the recipe that the search has just returned.
func (w *columnWriter) follow(r recipe) {
	w.Count(r.beside + 1)
	if r.scale.write(&w.Writer); r.scale.unit == 0 {
		return
	}
	if w.Count(len(r.dictionary)); len(r.dictionary) > 0 {
		p := predictor{on: w.Flag(slices.IsSorted(r.dictionary))}
		w.numbers.Load(p.apply(r.dictionary, r.dictionary, nil, nil))
		w.numbers.Write(&w.Writer, nil)
	}
	r.predictor.write(&w.Writer)
	w.inContext(r.predictor.apply(r.values, r.values, &w.view, &w.search.history))
}

// inContext writes numbers in the context that tells most about them.
func (w *columnWriter) inContext(numbers []uint64) {
	cores.Yield()
	w.numbers.Load(numbers)
	var best context
	var contexts []uint8
	// A column's context costs a decoder one more pass, so it must earn that.
	toll := 64 + float32(len(numbers))/64
	if most := w.numbers.MostSaving(); most > 2*toll {
		saving := w.numbers.Saving(nil) + toll
		for _, c := range w.search.hints.contexts {
			if saving > most {
				break
			}
			w.contexts[0] = resize(w.contexts[0], len(numbers))
			tried := c.of(w.contexts[0], &w.view)
			if s := w.numbers.Saving(tried); s > saving {
				best, contexts, saving = c, tried, s
				w.contexts[0], w.contexts[1] = w.contexts[1], w.contexts[0]
			}
		}
	}
	best.write(&w.Writer)
	w.numbers.Write(&w.Writer, contexts)
}
