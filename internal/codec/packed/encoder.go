package packed

import (
	"encoding/binary"
	"fmt"

	"github.com/daybook/daybook/internal/codec/packed/fields"
	"github.com/daybook/daybook/internal/segment"
)

// An Encoder compresses blocks. It keeps only memory from one to the next, so equal
// blocks give equal bytes. The zero value is ready to use.
type Encoder struct {
	split     split
	sorter    sorter
	nominator nominator
	planner   planner
	out       columnWriter
	general   compressor
	sieve     sieve

	// layout is made when it is first needed.
	layout     *layoutWriter
	spareCells int
	records    []fields.Record
	leads      []column

	batches, all, lengths table
	cells                 arena[uint64]
	rows                  arena[uint16]

	block []byte
	// best is the smallest attempt at the block so far, and next the one in hand.
	best, next attempt
	// asGzip is the result of gzipSize, or 0.
	asGzip int
}

// An attempt is one way to code a block.
type attempt struct {
	coding coding
	// text is what the general compressor is given, and compressed what it makes of that.
	text             text
	compressed, bits []byte
}

// headSize bounds what precedes the compressed text.
const headSize = 8

func (a *attempt) size() int { return len(a.compressed) + len(a.bits) }

// leastGain is how many bytes it must save to write an archive that older builds cannot read.
const leastGain = 32

// price allows for what matches may yet save on the text.
func (a *attempt) price() int {
	return a.size() - len(a.compressed)/10 + leastGain*int(a.coding.version())
}

func (a *attempt) append(dst []byte) []byte {
	if dst = append(dst, byte(a.coding)); a.coding.has(byFields) {
		dst = binary.AppendUvarint(dst, uint64(len(a.text.bytes)))
	}
	if a.coding.has(byColumns | byFields) {
		dst = binary.AppendUvarint(dst, uint64(len(a.compressed)))
	}
	return append(append(dst, a.compressed...), a.bits...)
}

// A slower way is tried only if the best so far does not seem smaller than gzip's result by these
// margins, in percent. They allow for samples that mislead.
const (
	withoutColumnsMargin = 35
	matchesMargin        = 25
	wholeMargin          = 10
)

// Encode appends the coded block to dst. b may hold any bytes.
func (e *Encoder) Encode(dst []byte, b Block) ([]byte, error) {
	if len(b.Bytes) > MaxSize {
		return nil, fmt.Errorf("a block of %d bytes is too large to pack", len(b.Bytes))
	}
	e.block, e.asGzip, e.best.coding = b.Bytes, 0, noCoding
	settled := false
	if e.split.take(b) {
		settled = e.tryRecords(b)
	} else {
		e.tryBytes()
	}
	if best := &e.best; !settled && best.size()+headSize <= maxSplitSize && !e.beatsGzip(matchesMargin) {
		if other := e.general.byMatches(best.text, len(best.compressed)); other != nil && len(other)+leastGain < len(best.compressed) {
			best.coding, best.compressed = best.coding|byMatches, append(best.compressed[:0], other...)
		}
	}
	return e.best.append(dst), e.general.err
}

// Heavy reports whether it has met a block so dense with values that it now holds about 15 MiB.
func (e *Encoder) Heavy() bool {
	const mostValues = 96 << 10
	return e.layout != nil && e.layout.splitter.Room() > mostValues
}

func (e *Encoder) begin() {
	e.next.text.reset()
	e.out.Reset(e.next.bits[:0])
}

// finish completes what has been written since begin, and keeps it if it is the best so far.
func (e *Encoder) finish(c coding) {
	a := &e.next
	a.coding, a.bits, a.compressed = c, e.out.Bytes(), e.general.byZstd(a.compressed[:0], a.text.bytes)
	if c.has(byFields) && a.size()+headSize > maxSplitSize {
		return
	}
	if e.best.coding == noCoding || a.price() < e.best.price() {
		e.best, e.next = e.next, e.best
	}
}

// gzipSize estimates what gzip would make of the block.
func (e *Encoder) gzipSize() int {
	if e.asGzip == 0 {
		e.asGzip = e.general.gzipSize(e.block)
	}
	return e.asGzip
}

func (e *Encoder) beatsGzip(percent int) bool {
	return e.best.coding != noCoding && e.gzipSize()*100 > e.best.size()*(100+percent)
}

// beyondZstd is a quicker and rougher test than beatsGzip, for tables that do very well.
func (e *Encoder) beyondZstd() bool {
	const sampleSize = 16 << 10
	if len(e.block) < 2*sampleSize || len(e.best.text.bytes) > len(e.block)/4 {
		return false
	}
	e.next.compressed = e.general.byZstd(e.next.compressed[:0], e.block[len(e.block)/2:][:sampleSize])
	return int64(len(e.next.compressed))*int64(len(e.block))/sampleSize > int64(e.best.size())*7/4
}

// tryBytes is for a block that is not whole batches, such as a piece of a very large record.
func (e *Encoder) tryBytes() {
	e.records, e.spareCells = append(e.records[:0], fields.Record{Bytes: e.block}), maxFieldCells
	if fields.IsText(e.block[len(e.block)/2:]) && e.splitFields(false) {
		e.begin()
		e.layout.write(nil)
		if e.finish(byFields); e.beatsGzip(withoutColumnsMargin) {
			return
		}
	}
	e.tryWhole()
}

func (e *Encoder) tryWhole() {
	e.begin()
	e.next.text.bytes = append(e.next.text.bytes, e.block...)
	e.finish(0)
}

// tryRecords reports whether the result is so good that nothing else need be tried.
func (e *Encoder) tryRecords(b Block) (settled bool) {
	starts, c := e.split.starts, byColumns
	cells := maxCells - (durableColumn+1)*len(e.split.counts) - (2+b.leadWords())*len(starts)
	splittable := e.sieve.sift(b, starts)
	if e.sorter.sort(b, starts, splittable, cells); splittable != nil && e.splitLoose(b, cells) {
		c |= byFields
	}
	groups := e.sorter.groups
	e.nominator.nominate(groups)
	if e.tryColumns(b, groups, c); len(groups) > 0 || c.has(byFields) {
		if splittable == nil && e.beyondZstd() || e.beatsGzip(withoutColumnsMargin) {
			return true
		}
		e.tryColumns(b, nil, byColumns)
	}
	// Lengths and leads that repeat along with the data are cheaper in their places.
	if len(e.best.bits) > len(e.best.compressed)/64 && !e.beatsGzip(wholeMargin) {
		e.tryWhole()
	}
	return false
}

// splitLoose reports whether the records that are in no group have been split into fields.
// cells is how many values the groups were allowed.
func (e *Encoder) splitLoose(b Block, cells int) bool {
	e.spareCells = cells + maxFieldCells - maxCells - b.leadWords()*len(e.split.starts)
	for _, g := range e.sorter.groups {
		e.spareCells -= len(g.records) * (b.leadWords() + len(g.drafts))
	}
	e.records = e.records[:0]
	for i, shape := range e.shapesOf(e.sorter.groups) {
		if shape == 0 {
			e.records = append(e.records, b.body(e.split.starts[i]))
		}
	}
	return e.splitFields(e.sieve.protobuf)
}

// splitFields reports whether e.layout has taken e.records.
func (e *Encoder) splitFields(protobuf bool) bool {
	if len(e.block) > maxSplitSize {
		return false
	}
	if e.layout == nil {
		e.layout = &layoutWriter{out: &e.out, text: &e.next.text, spareCells: &e.spareCells}
		e.layout.inner = &layoutWriter{out: &e.out, text: &e.next.text, spareCells: &e.spareCells}
	}
	// Where records mostly repeat, gzip spends under half a byte on a value. Matches are then
	// nearly as small as columns, and many times quicker to read.
	mostVarying := 2 * e.gzipSize()
	return e.layout.take(e.layout.splitter.Split(e.records, protobuf, e.spareCells, mostVarying))
}

// shapesOf numbers the groups, and returns each record's shape. It ends the life of e.cells.
func (e *Encoder) shapesOf(groups []*group) []uint64 {
	e.cells.reset()
	shapes := e.cells.take(len(e.split.starts))
	clear(shapes)
	for i, g := range groups {
		g.number = i
		for _, record := range g.records {
			shapes[record] = uint64(1 + i)
		}
	}
	return shapes
}

// tryColumns codes b with groups as its tables.
func (e *Encoder) tryColumns(b Block, groups []*group, c coding) {
	w, shapes := &e.out, e.shapesOf(groups)
	e.begin()
	e.writeBatches()
	w.Count(len(groups))
	for _, g := range groups {
		e.writeTemplate(b, g)
	}
	w.begin(&e.all)
	w.plain(shapes)
	for i := range b.leadWords() {
		w.plain(leadField(i).load(e.cells.take(len(shapes)), b.Bytes, e.split.starts))
	}
	if c.has(byFields) {
		e.rows.reset()
		e.leads = looseLeads(e.leads[:0], e.all.columns, len(e.records), &e.rows, e.cells.take)
		e.layout.write(e.leads)
	} else {
		w.begin(&e.lengths)
		w.plain(e.gatherLoose(b, shapes))
	}

	e.planner.out = w
	e.planner.rows.reset()
	for _, g := range groups {
		w.begin(&g.table)
		for _, lead := range e.all.columns[1:] {
			w.known(column{values: gather(e.cells.take(len(g.records)), lead.values, g.records)})
		}
		e.planner.write(g)
	}
	e.finish(c)
}

// gatherLoose makes the bodies of the loose records the text, and returns the lengths of their data.
func (e *Encoder) gatherLoose(b Block, shapes []uint64) []uint64 {
	lengths, body := e.cells.take(len(shapes))[:0], b.bodyOffset()
	for i, start := range e.split.starts {
		if shapes[i] == 0 {
			record := b.Bytes[start:]
			lengths = append(lengths, uint64(le.Uint32(record)))
			e.next.text.bytes = append(e.next.text.bytes, record[body:segment.RecordSize(record, b.Header.Prefix)]...)
		}
	}
	return lengths
}

func (e *Encoder) writeBatches() {
	w, s := &e.out, &e.split
	w.Count(len(s.counts) - 1)
	w.begin(&e.batches)
	w.plain(s.counts)
	w.plain(s.kinds)
	w.known(column{values: s.firsts})
	w.plain(s.durables)
}

func (e *Encoder) writeTemplate(b Block, g *group) {
	var template [maxBody + wordSize]byte
	copy(template[:], b.Bytes[g.bodies[0]:][:g.bodySize])
	for _, d := range g.drafts {
		clear(template[d.offset:][:d.width])
	}
	e.out.Count(g.bodySize)
	for at := 0; at < g.bodySize; at += wordSize {
		writeSparse(&e.out.Writer, le.Uint64(template[at:]))
	}
}
