package packed

import (
	"bytes"
	"slices"

	"github.com/daybook/daybook/internal/codec/packed/fields"
	"github.com/daybook/daybook/internal/cores"
)

// A layoutWriter encodes records that have been split into fields.
type layoutWriter struct {
	out  *columnWriter
	text *text
	// spareCells is how many more values the block may have.
	spareCells *int
	// inner writes strings that are split further. It has none itself.
	inner *layoutWriter

	splitter fields.Splitter
	layout   *fields.Layout
	plan     fieldPlanner

	successors []successors
	codes      []uint64
	strings    [][]byte
	records    []fields.Record
	// numbers gives each of the layout's strings its number in the block, plus one.
	numbers []uint32
	written uint64

	columns []column
	traits  []trait
	aligner aligner
	trail   trail

	rows, missed, links, someRecords []uint16
	picks, literals                  []uint64
}

// cellsOf is how many values a decoder holds for a layout, at most.
func cellsOf(l *fields.Layout) int {
	// Steps have lengths and actions, strings have lengths, and runs have two columns.
	cells := 2*len(l.Steps) + len(l.Strings) + 2*len(l.Runs)
	for _, t := range l.Templates {
		cells += len(t) + 1
	}
	for _, f := range l.Fields {
		cells += len(f.Values) + len(f.Forms)
	}
	return cells
}

// take reports whether l, which may be nil, is within the limits, and makes it the one to write.
func (w *layoutWriter) take(l *fields.Layout) bool {
	if l == nil || cellsOf(l) > *w.spareCells {
		return false
	}
	w.layout = l
	*w.spareCells -= cellsOf(l)
	return true
}

// write writes the layout that it has taken, and changes its values. leads have one for each record.
func (w *layoutWriter) write(leads []column) {
	out, l := w.out, w.layout
	w.writeSteps()
	w.writeTemplates()
	out.Count(len(l.Runs))
	w.codes = append(w.codes[:0], l.Runs...)
	out.alone(markNew(w.codes, 0))
	out.after(l.Repeats, l.Runs)

	w.columns, w.traits = append(w.columns[:0], column{}), append(w.traits[:0], trait{})
	w.addColumn(column{values: l.Runs, records: l.RunRecords}, noField)
	for _, lead := range leads {
		w.addColumn(lead, noField)
	}
	w.numbers, w.written = resize(w.numbers, len(l.Strings)), 0
	clear(w.numbers)
	for _, n := range w.plan.make(l.Fields, &out.search, w.inner == nil) {
		w.writeField(n)
	}
}

// alone writes a series that leans on no column.
func (w *columnWriter) alone(values []uint64) {
	if len(values) > 0 {
		w.search.hints.reset()
		w.view.show(nil, nil)
		w.series(values)
	}
}

// after writes a series that may lean on one other.
func (w *columnWriter) after(values, other []uint64) {
	h := &w.search.hints
	h.reset()
	h.keys, h.contexts = append(h.keys, key{}), append(h.contexts, context{kind: valueOf})
	w.view.show([]column{{values: other}}, nil)
	w.series(values)
}

// markNew recodes numbers that are given out in order from first on. The first use of each
// becomes 0, later uses count from 1, and numbers from before first become negative.
func markNew(values []uint64, first uint64) []uint64 {
	next := first
	for i, v := range values {
		switch {
		case v == next:
			values[i] = 0
			next++
		case v >= first:
			values[i] = v - first + 1
		default:
			values[i] = v - first
		}
	}
	return values
}

func (w *layoutWriter) writeSteps() {
	out, l := w.out, w.layout
	out.Count(len(l.Fields))
	for _, f := range l.Fields {
		out.Count(int(f.Kind))
	}
	out.Count(len(l.Steps))
	w.strings = w.strings[:0]
	for _, s := range l.Steps {
		w.strings = append(w.strings, s.Literal)
	}
	w.writeText(w.strings)
	w.codes = w.codes[:0]
	for _, s := range l.Steps {
		w.codes = append(w.codes, uint64(s.Action))
	}
	out.alone(w.codes)
}

func (w *layoutWriter) writeTemplates() {
	l := w.layout
	w.successors, w.codes = resize(w.successors, 1+len(l.Steps)), w.codes[:0]
	clear(w.successors)
	var before, newest uint16
	add := func(step uint16) {
		code := slices.Index(w.successors[before][:], step)
		if step == newest+1 {
			code, newest = newStep, step
		} else if code < 0 {
			code = namedStep + int(step)
		}
		w.successors[before].promote(step)
		w.codes, before = append(w.codes, uint64(code)), step
	}
	for _, t := range l.Templates {
		for _, step := range t {
			add(step + 1)
		}
		add(0)
	}
	w.out.Count(len(w.codes))
	w.out.alone(w.codes)
}

// writeStrings writes the strings that a field is the first to have.
func (w *layoutWriter) writeStrings(list [][]byte) {
	const fewestToSplit = 24
	if w.out.Count(len(list)); len(list) >= fewestToSplit {
		w.records = w.records[:0]
		for _, s := range list {
			w.records = append(w.records, fields.Record{Bytes: s})
		}
		if w.inner.take(w.inner.splitter.SplitStrings(w.records, *w.spareCells)) {
			w.out.Count(byLayout)
			w.inner.write(nil)
			return
		}
	}
	w.writeText(list)
}

// writeText adds strings to the block's text. A terminator is cheaper than their lengths, since
// it is found along with the matches.
func (w *layoutWriter) writeText(list [][]byte) {
	if len(list) == 0 {
		return
	}
	defer w.text.cut()
	even := !slices.ContainsFunc(list, func(s []byte) bool { return len(s) != len(list[0]) })
	for terminator := range byte(4) {
		if even || slices.ContainsFunc(list, func(s []byte) bool { return bytes.IndexByte(s, terminator) >= 0 }) {
			continue
		}
		w.out.Count(byTerminator)
		w.out.Bits(uint64(terminator), 8)
		for _, s := range list {
			w.text.bytes = append(append(w.text.bytes, s...), terminator)
		}
		return
	}
	w.codes = w.codes[:0]
	for _, s := range list {
		w.codes, w.text.bytes = append(w.codes, uint64(len(s))), append(w.text.bytes, s...)
	}
	w.out.Count(byLengths)
	w.out.alone(w.codes)
}

func (w *layoutWriter) writeField(n int) {
	cores.Yield()
	out, f := w.out, &w.layout.Fields[n]
	out.Count(n)
	if out.Flag(f.Forms != nil) {
		w.lookAround(n)
		out.search.hints.besides = out.search.hints.besides[:0]
		w.aligner.show(&out.view, nil)
		out.series(f.Forms)
		w.addColumn(column{values: f.Forms, records: f.Records}, n)
	} else {
		writeSparse(&out.Writer, f.Form)
	}
	first := w.written
	if f.Kind == fields.String {
		w.writeStrings(w.renumber(f.Values))
	}
	w.lookAround(n)
	w.writeValues(n, first)
	w.addColumn(column{values: f.Values, records: f.Records}, n)
}

// renumber gives strings the numbers that a decoder will, and returns those that are new.
func (w *layoutWriter) renumber(values []uint64) [][]byte {
	w.strings = w.strings[:0]
	for i, v := range values {
		if w.numbers[v] == 0 {
			w.written++
			w.numbers[v], w.strings = uint32(w.written), append(w.strings, w.layout.Strings[v])
		}
		values[i] = uint64(w.numbers[v] - 1)
	}
	return w.strings
}

// writeValues writes an echo and a reference if they pay, and a series of the rows that they
// leave. first is the number of the field's first new string.
func (w *layoutWriter) writeValues(n int, first uint64) {
	out, f, p := w.out, &w.layout.Fields[n], &w.plan.fields[n]
	// Marks would hide from a predictor that a string is the same as the last.
	fresh := int(w.written - first)
	marked := fresh > 64 || fresh > max(1, len(f.Values)/4)
	// best finds a recipe for the values of some rows.
	best := func(rows []uint16) recipe {
		if rows == nil {
			w.literals = append(w.literals[:0], f.Values...)
		} else if w.literals = gather(resize(w.literals, len(rows)), f.Values, rows); len(rows) == 0 {
			return recipe{}
		}
		if w.aligner.show(&out.view, rows); marked {
			markNew(w.literals, first)
		}
		return out.search.best(w.literals, &out.view)
	}

	var rows []uint16
	var r recipe
	// found says whether r is still the search's last result, and for these rows.
	found := false
	if !p.leads {
		r, found = best(nil), true
	}
	echoes := false
	if p.via != noField {
		left := w.tryEcho(n)
		if other := best(left); other.cost+out.costOf(w.picks)+64 < r.cost {
			rows, r, echoes = left, other, true
		}
		found = echoes
	}
	if out.Flag(echoes) {
		out.Count(p.via)
		out.Count(p.held)
		w.aligner.show(&out.view, w.missed)
		out.inContext(w.picks)
	}

	refers := false
	if p.source != noField && (p.leads || r.cost > 2*float32(len(w.literals))) {
		left := w.tryReference(n, rows)
		if other := best(left); p.leads || other.cost+out.costOf(w.picks)+64 < referenceMargin*r.cost {
			r, refers = other, true
			out.Flag(true)
			out.Count(p.source)
			out.Flag(p.once)
			w.aligner.show(&out.view, rows)
			out.inContext(w.picks)
			rows = left
		}
		found = refers
	}
	if !refers {
		out.Flag(false)
	}
	if !found {
		r = best(rows)
	}
	if out.Flag(marked); len(w.literals) > 0 {
		w.aligner.show(&out.view, rows)
		out.follow(r)
	}
}

// costOf estimates the bits of picks or ranks.
func (w *columnWriter) costOf(numbers []uint64) float32 {
	w.numbers.Load(numbers)
	return w.numbers.Cost() - w.numbers.Saving(nil)
}

// tryEcho puts the rows that have a link in w.missed, and their picks in w.picks. It returns the
// rows that copy nothing.
func (w *layoutWriter) tryEcho(n int) []uint16 {
	all, p := w.layout.Fields, &w.plan.fields[n]
	via, values, held := &w.plan.fields[p.via], all[n].Values, all[p.held].Values
	links := w.trail.follow(all[n].Records, all[p.via].Records, via.links, all[via.source].Records, all[p.held].Records)
	w.missed = linkedRows(w.missed, links, true)
	w.picks = resize(w.picks, len(w.missed))
	for i, row := range w.missed {
		if w.picks[i] = 0; values[row] != held[links[row]] {
			w.picks[i], links[row] = 1, noRow
		}
	}
	w.rows = linkedRows(w.rows, links, false)
	return w.rows
}

// tryReference puts the ranks of some rows in w.picks, and returns the rows that have none.
func (w *layoutWriter) tryReference(n int, rows []uint16) []uint16 {
	f, p := &w.layout.Fields[n], &w.plan.fields[n]
	links := p.links
	if p.leads {
		w.picks = append(w.picks[:0], p.ranks...)
	} else {
		values, records := f.Values, f.Records
		if rows != nil {
			w.literals = gather(resize(w.literals, len(rows)), values, rows)
			w.someRecords = gather(resize(w.someRecords, len(rows)), records, rows)
			values, records = w.literals, w.someRecords
		}
		w.picks, w.links = resize(w.picks, len(values)), resize(w.links, len(values))
		links = w.links
		w.plan.link(links, w.picks, values, records, p.source, p.once)
	}
	w.missed = leftOver(w.missed, links, rows)
	return w.missed
}
