package packed

import (
	"bytes"
	"slices"

	"github.com/daybook/daybook/internal/codec/packed/fields"
	"github.com/daybook/daybook/internal/cores"
)

// A list of strings begins by saying how it is cut from the block's text, or that it is a
// layout of its own.
const (
	byLengths = iota
	byTerminator
	byLayout
)

// A successors is the steps that have followed one step in the templates so far, latest
// first. The step before a template's first and after its last is 0, and the others count from 1.
type successors [4]uint16

// A step of a template is coded as its place among the successors of the step before, or as one
// of these. namedStep is added to the step's number.
const (
	newStep = len(successors{}) + iota
	namedStep
)

func (s *successors) promote(step uint16) {
	for i, carried := 0, step; i < len(s); i++ {
		if s[i], carried = carried, s[i]; carried == step {
			return
		}
	}
}

// A layoutReader decodes records that were split into fields.
type layoutReader struct {
	in *columnReader
	// text is what is left of the block's text.
	text *[]byte
	// inner reads strings that were split further. It has none itself.
	inner  *layoutReader
	limits fields.Limits

	layout     fields.Layout
	joiner     fields.Joiner
	literals   [][]byte
	successors []successors
	listed     []uint16
	// joined has the strings that inner has made, which are at most limit bytes.
	joined, memory []byte
	limit          int
	sizes          []uint64

	columns []column
	// links and sources are those of each field that has been read, if it has a reference.
	links   [][]uint16
	sources []int
	aligner aligner
	trail   trail
	echoed  []uint16
	rest    table
}

// read appends so many records to dst, within its capacity, and returns their sizes too.
// leads have a value for each record.
func (r *layoutReader) read(dst []byte, records int, leads []column) ([]byte, []uint64) {
	in, l := r.in, &r.layout
	r.limit = cap(dst) - fields.Slack
	r.readSteps()
	r.readTemplates()
	runs := in.Count(fields.MaxRuns)
	l.Runs = in.alone(runs)
	if !resolveNew(l.Runs, 0) {
		in.Fail()
	}
	l.Repeats = in.after(l.Runs)
	if in.Failed() {
		return dst, nil
	}
	if !l.Locate(records, in.mostCells-in.cells.used) {
		in.Fail()
		return dst, nil
	}

	r.columns = append(append(r.columns[:0], column{}, column{values: l.Runs, records: l.RunRecords}), leads...)
	r.links, r.sources = resize(r.links, len(l.Fields)), resize(r.sources, len(l.Fields))
	clear(r.links)
	l.Strings, r.joined = l.Strings[:0], nil
	for i := 0; i < len(l.Fields) && !in.Failed(); i++ {
		r.readField(in.Count(len(l.Fields) - 1))
	}
	if in.Failed() {
		return dst, nil
	}
	dst, sizes, ok := r.joiner.Join(dst, r.sizes[:0], l)
	if r.sizes = sizes; !ok {
		in.Fail()
	}
	return dst, sizes
}

// alone reads a series of n values that leans on no column.
func (r *columnReader) alone(n int) []uint64 {
	r.view.show(nil, nil)
	return r.shown(n)
}

// after reads a series with as many values as the one that it may lean on.
func (r *columnReader) after(other []uint64) []uint64 {
	r.view.show([]column{{values: other}}, nil)
	return r.shown(len(other))
}

// shown reads a series of the n rows in view.
func (r *columnReader) shown(n int) []uint64 {
	values := r.take(n)
	r.fill(values)
	return values
}

func (r *columnReader) fill(values []uint64) {
	if len(values) > 0 {
		r.contexts = resize(r.contexts, len(values))
		r.series(values)
	}
}

// resolveNew undoes [markNew], and reports whether every number has been given out.
func resolveNew(values []uint64, first uint64) bool {
	next := first
	for i, v := range values {
		switch {
		case v == 0:
			values[i] = next
			next++
		case int64(v) > 0:
			values[i] = first + v - 1
		default:
			values[i] = first + v
		}
		if values[i] >= next {
			return false
		}
	}
	return true
}

func (r *layoutReader) readSteps() {
	in, l := r.in, &r.layout
	l.Fields = resize(l.Fields, in.Count(r.limits.Fields))
	for i := range l.Fields {
		kind := fields.Kind(in.Count(int(fields.Kinds - 1)))
		if l.Fields[i] = (fields.Field{Kind: kind}); kind == fields.String && r.inner == nil {
			in.Fail()
		}
	}
	steps := in.Count(r.limits.Steps)
	r.literals, l.Steps = r.readStrings(r.literals[:0], steps, byTerminator), l.Steps[:0]
	for i, action := range in.alone(steps) {
		if in.Failed() || action >= uint64(int(fields.FirstField)+len(l.Fields)) {
			in.Fail()
			return
		}
		l.Steps = append(l.Steps, fields.Step{Literal: r.literals[i], Action: fields.Action(action)})
	}
}

func (r *layoutReader) readTemplates() {
	in, l := r.in, &r.layout
	codes := in.alone(in.Count(r.limits.Listed))
	r.successors, r.listed, l.Templates = resize(r.successors, 1+len(l.Steps)), resize(r.listed, len(codes))[:0], l.Templates[:0]
	clear(r.successors)
	var before, newest uint64
	start := 0
	for _, code := range codes {
		step := code - uint64(namedStep)
		if code < uint64(newStep) {
			step = uint64(r.successors[before][code])
		} else if code == uint64(newStep) {
			newest++
			step = newest
		}
		if step > uint64(len(l.Steps)) || len(l.Templates) == r.limits.Templates {
			in.Fail()
			return
		}
		r.successors[before].promote(uint16(step))
		if before = step; step > 0 {
			r.listed = append(r.listed, uint16(step-1))
		} else {
			l.Templates, start = append(l.Templates, r.listed[start:]), len(r.listed)
		}
	}
	if before != 0 {
		in.Fail()
	}
}

// readStrings appends n strings to list.
func (r *layoutReader) readStrings(list [][]byte, n, mostWay int) [][]byte {
	if n == 0 {
		return list
	}
	in, text := r.in, r.text
	var sizes []uint64
	switch in.Count(mostWay) {
	case byTerminator:
		terminator := byte(in.Bits(8))
		for range n {
			size := bytes.IndexByte(*text, terminator)
			if size < 0 {
				in.Fail()
				break
			}
			list, *text = append(list, (*text)[:size]), (*text)[size+1:]
		}
		return list
	case byLengths:
		sizes = in.alone(n)
	default:
		if r.joined == nil {
			r.memory = resize(r.memory, r.limit+fields.Slack)
			r.joined = r.memory[: 0 : r.limit+fields.Slack]
		}
		start := len(r.joined)
		r.joined, sizes = r.inner.read(r.joined, n, nil)
		made := r.joined[start:]
		text = &made
	}
	for _, size := range sizes {
		if size > uint64(len(*text)) {
			in.Fail()
			break
		}
		list, *text = append(list, (*text)[:size]), (*text)[size:]
	}
	return list
}

// readFieldNumber reads the number of a field that has its values, or else is own.
func (r *layoutReader) readFieldNumber(own int) int {
	n := r.in.Count(len(r.layout.Fields) - 1)
	if r.layout.Fields[n].Values == nil {
		r.in.Fail()
		return own
	}
	return n
}

func (r *layoutReader) readField(n int) {
	cores.Yield()
	in, l := r.in, &r.layout
	f := &l.Fields[n]
	if f.Values != nil {
		in.Fail()
		return
	}
	if in.Flag() {
		r.aligner.begin(r.columns, f.Records)
		r.aligner.show(&in.view, nil)
		f.Forms = in.shown(len(f.Records))
		r.columns = append(r.columns, column{values: f.Forms, records: f.Records})
	} else {
		f.Form = readSparse(&in.Reader)
	}
	first := len(l.Strings)
	if f.Kind == fields.String {
		l.Strings = r.readStrings(l.Strings, in.Count(min(len(f.Records), fields.MaxStrings-first)), byLayout)
	}
	if f.Values = in.take(len(f.Records)); in.Failed() {
		return
	}
	r.aligner.begin(r.columns, f.Records)
	r.readValues(n, uint64(first))
	r.columns = append(r.columns, column{values: f.Values, records: f.Records})
}

// readValues undoes [layoutWriter.writeValues]. first is the number of the field's first new string.
func (r *layoutReader) readValues(n int, first uint64) {
	in, all := r.in, r.layout.Fields
	f := &all[n]
	// rows are those that are still without a value, or nil for all.
	var rows, echoed, links []uint16
	var held, source []uint64
	if in.Flag() {
		via, from := r.readFieldNumber(n), r.readFieldNumber(n)
		if r.links[via] == nil || in.Failed() {
			in.Fail()
			return
		}
		held = all[from].Values
		echoed = r.trail.follow(f.Records, all[via].Records, r.links[via], all[r.sources[via]].Records, all[from].Records)
		rows = r.readPicks(echoed)
	}
	if in.Flag() {
		r.sources[n] = r.readFieldNumber(n)
		source = all[r.sources[n]].Values
		links, rows = r.readRanks(f, &all[r.sources[n]], rows)
		r.links[n] = links
	}
	marked, literals := in.Flag(), f.Values
	if rows != nil {
		in.literals = resize(in.literals, len(rows))
		literals = in.literals
	}
	if r.aligner.show(&in.view, rows); !in.Failed() {
		in.fill(literals)
	}
	if marked && !resolveNew(literals, first) {
		in.Fail()
	}
	if rows == nil || in.Failed() {
		return
	}
	for i, row := range rows {
		f.Values[row] = literals[i]
	}
	switch {
	case echoed == nil:
		follow(f.Values, source, links)
	case links == nil:
		follow(f.Values, held, echoed)
	default:
		// Both in one pass, since either may copy what the other has just given.
		for row, link := range echoed {
			f.Values[row] = linked(linked(f.Values[row], source, links[row]), held, link)
		}
	}
}

// linkedRows lists the rows that have a link, in dst's memory, which is never nil.
func linkedRows(dst, links []uint16, want bool) []uint16 {
	dst = resize(dst, len(links)+1)
	n := 0
	for row, link := range links {
		if dst[n] = uint16(row); (link != noRow) == want {
			n++
		}
	}
	return dst[:n]
}

// readPicks takes the links from the rows that do not copy, and returns all rows that have none.
func (r *layoutReader) readPicks(links []uint16) []uint16 {
	in := r.in
	if r.echoed = linkedRows(r.echoed, links, true); len(r.echoed) > 0 {
		in.picks, in.contexts = resize(in.picks, len(r.echoed)), resize(in.contexts, len(r.echoed))
		r.aligner.show(&in.view, r.echoed)
		in.inContext(in.picks)
		for i, row := range r.echoed {
			if in.picks[i] != 0 {
				links[row] = noRow
			}
		}
	}
	r.echoed = linkedRows(r.echoed, links, false)
	return r.echoed
}

// readRanks reads a reference for some rows. It returns the links of all rows, and the rows left over.
func (r *layoutReader) readRanks(f, source *fields.Field, rows []uint16) (links, left []uint16) {
	in, records := r.in, f.Records
	if rows != nil {
		r.rest.records = gather(resize(r.rest.records, len(rows)), f.Records, rows)
		records = r.rest.records
	}
	if len(records) == 0 {
		in.Fail()
		return nil, nil
	}
	ref := reference{source: &table{records: source.Records}, once: in.Flag()}
	in.picks, in.contexts = resize(in.picks, len(records)), resize(in.contexts, len(records))
	in.queue, links = resize(in.queue, len(source.Records)+queueSlack), in.rows.take(len(f.Records))
	r.aligner.show(&in.view, rows)
	in.inContext(in.picks)
	if in.Failed() || !inReach(in.picks) || !ref.undo(links, in.picks, &table{records: records}, in.queue) {
		in.Fail()
		return nil, nil
	}
	in.missed = leftOver(in.missed, links[:len(records)], rows)
	scatterLinks(links, rows)
	return links, in.missed
}

// inReach bounds the time that ranks take to undo.
func inReach(ranks []uint64) bool {
	for _, rank := range ranks {
		if rank > reach {
			return false
		}
	}
	return true
}

// leftOver lists those of rows, or of all rows for nil, whose links are noRow.
func leftOver(dst, links, rows []uint16) []uint16 {
	if dst = linkedRows(dst, links, false); rows != nil {
		gather(dst, rows, dst)
	}
	return dst
}

// scatterLinks moves the leading links, which are those of rows, to their places among all.
func scatterLinks(links, rows []uint16) {
	if rows == nil {
		return
	}
	// Each row is at or beyond its place in the list, so no link is overwritten before it is moved.
	for i := len(rows); i < len(links); i++ {
		links[i] = noRow
	}
	for i, row := range slices.Backward(rows) {
		link := links[i]
		links[i] = noRow
		links[row] = link
	}
}
