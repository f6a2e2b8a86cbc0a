package entropy

import "slices"

// A habit is the one small number that nearly all values in a context are. A series
// with habits lists only its exceptions. That is no smaller than tables, but several
// times faster to decode, and half of all series are of this kind.
const (
	maxHabit = 15
	// An encoder allows one exception in this many values.
	valuesPerException = 20
)

// writeHabit writes the loaded series if it has habits.
func (e *Encoder) writeHabit(w *Writer, contexts []uint8) bool {
	var all [Contexts]uint64
	habits, kept := all[:1], 0
	if contexts == nil {
		habits[0], kept = e.habitOf(e.counts)
	} else {
		habits = all[:e.countBy(contexts)]
		for context := range habits {
			habit, n := e.habitOf(e.countsIn(context))
			habits[context], kept = habit, kept+n
		}
	}
	if (len(e.values)-kept)*valuesPerException > len(e.values) {
		return false
	}
	w.Count(byHabit)
	w.Count(len(habits) - 1)
	for _, habit := range habits {
		w.Count(int(habit))
	}
	e.gaps, e.exceptions = e.gaps[:0], e.exceptions[:0]
	next, habit := 0, habits[0]
	for i, v := range e.values {
		if contexts != nil {
			habit = habits[contexts[i]]
		}
		if v != habit {
			e.gaps, e.exceptions, next = append(e.gaps, uint64(i-next)), append(e.exceptions, v), i+1
		}
	}
	if w.Count(len(e.gaps)); len(e.gaps) > 0 {
		for _, series := range [...][]uint64{e.gaps, e.exceptions} {
			e.Load(series)
			e.writeEach(w, nil)
		}
	}
	return true
}

// habitOf returns the commonest number that can be a habit, and its count.
func (e *Encoder) habitOf(counts histogram) (habit uint64, most int) {
	for symbol, n := range counts {
		if number := lowest[e.alphabet[symbol]]; number <= maxHabit && int(n) > most {
			habit, most = number, int(n)
		}
	}
	return habit, most
}

func (d *Decoder) readHabit(r *Reader, values []uint64, contexts []uint8) {
	var habits [256]uint8
	n := 1 + r.Count(Contexts-1)
	for context := range n {
		habits[context] = uint8(r.Count(maxHabit))
	}
	if contexts == nil {
		for i := range values {
			values[i] = uint64(habits[0])
		}
	} else {
		for i, context := range contexts[:len(values)] {
			values[i] = uint64(habits[context])
		}
	}
	if n = r.Count(len(values)); n == 0 {
		return
	}
	d.gaps, d.exceptions = slices.Grow(d.gaps[:0], n)[:n], slices.Grow(d.exceptions[:0], n)[:n]
	for _, series := range [...][]uint64{d.gaps, d.exceptions} {
		d.readEach(r, series, nil, r.Count(1+maxTables))
	}
	for i, gap := range d.gaps {
		if gap >= uint64(len(values)) {
			r.Fail()
			return
		}
		values[gap], values = d.exceptions[i], values[gap+1:]
	}
}
