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
	// text is what the general compressor is given, and compressed what it makes of that.
	text                    text
	compressed, bits, other []byte
}

// Encode appends the coded block to dst. b may hold any bytes.
func (e *Encoder) Encode(dst []byte, b Block) ([]byte, error) {
	if len(b.Bytes) > MaxSize {
		return nil, fmt.Errorf("a block of %d bytes is too large to pack", len(b.Bytes))
	}
	if e.split.take(b) {
		dst = e.encodeRecords(dst, b)
	} else {
		dst = e.encodeBytes(dst, b.Bytes)
	}
	return dst, e.general.err
}

// keepSmaller returns dst, or else with other in place of its bytes from start on.
func (e *Encoder) keepSmaller(dst []byte, start int, other []byte) []byte {
	if e.other = other; len(other) < len(dst)-start {
		return append(dst[:start], other...)
	}
	return dst
}

// encodeBytes codes a block that is not whole batches, such as a piece of a very large record.
func (e *Encoder) encodeBytes(dst, block []byte) []byte {
	e.records, e.spareCells = append(e.records[:0], fields.Record{Bytes: block}), maxFieldCells
	if !fields.IsText(block[len(block)/2:]) || !e.splitFields(false) {
		return e.plain(dst, block)
	}
	start := len(dst)
	e.begin()
	e.layout.write(nil)
	if dst = e.finish(dst, byFields); e.beyondGzip(block, len(dst)-start) {
		return dst
	}
	return e.keepSmaller(dst, start, e.plain(e.other[:0], block))
}

func (e *Encoder) encodeRecords(dst []byte, b Block) []byte {
	starts, start, c := e.split.starts, len(dst), byColumns
	cells := maxCells - (durableColumn+1)*len(e.split.counts) - (2+b.leadWords())*len(starts)
	splittable := e.sieve.sift(b, starts)
	e.sorter.sort(b, starts, splittable, cells)
	if splittable != nil {
		if e.splitLoose(b, cells) {
			c |= byFields
		} else {
			e.sorter.sort(b, starts, nil, cells)
		}
	}
	groups := e.sorter.groups
	e.nominator.nominate(groups)
	dst = e.columns(dst, b, groups, c)
	if !c.has(byFields) && e.beyondZstd(b, len(dst)-start) {
		return dst
	}
	// Tables and fields that do little better than a general compressor may do worse than it.
	if len(groups) > 0 || c.has(byFields) {
		if e.beyondGzip(b.Bytes, len(dst)-start) {
			return dst
		}
		dst = e.keepSmaller(dst, start, e.columns(e.other[:0], b, nil, byColumns))
	}
	// Lengths and leads that repeat along with the data are cheaper in their places.
	if len(e.bits) < len(e.compressed)/64 || e.beyondGzip(b.Bytes, len(dst)-start) {
		return dst
	}
	return e.keepSmaller(dst, start, e.plain(e.other[:0], b.Bytes))
}

func (e *Encoder) plain(dst, block []byte) []byte {
	start := len(dst)
	dst, isDeflate := e.general.compress(append(dst, 0), text{bytes: block})
	if isDeflate {
		dst[start] = byte(byDeflate)
	}
	return dst
}

// beyondZstd judges by a sample whether zstd would take far more than size for b.
// Finding out for certain would take as long as the columns did.
func (e *Encoder) beyondZstd(b Block, size int) bool {
	const sampleSize = 16 << 10
	if len(b.Bytes) < 2*sampleSize || len(e.text.bytes) > len(b.Bytes)/4 {
		return false
	}
	e.other = e.general.quickly(e.other[:0], b.Bytes[len(b.Bytes)/2:][:sampleSize])
	return int64(len(e.other))*int64(len(b.Bytes))/sampleSize > int64(size)*7/4
}

// beyondGzip is slower than beyondZstd and more exact, so it needs less of a margin.
func (e *Encoder) beyondGzip(block []byte, size int) bool {
	return e.general.gzipSize(block) > size*6/5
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
	if e.layout == nil {
		e.layout = &layoutWriter{out: &e.out, text: &e.text, spareCells: &e.spareCells}
		e.layout.inner = &layoutWriter{out: &e.out, text: &e.text, spareCells: &e.spareCells}
	}
	return e.layout.take(e.layout.splitter.Split(e.records, protobuf, e.spareCells))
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

func (e *Encoder) begin() {
	e.text.reset()
	e.out.Reset(e.bits[:0])
}

// finish appends the coding, the compressed text and the bits.
func (e *Encoder) finish(dst []byte, c coding) []byte {
	var isDeflate bool
	if e.compressed, isDeflate = e.general.compress(e.compressed[:0], e.text); isDeflate {
		c |= byDeflate
	}
	dst = append(dst, byte(c))
	if c.has(byFields) {
		dst = binary.AppendUvarint(dst, uint64(len(e.text.bytes)))
	}
	e.bits = e.out.Bytes()
	return append(append(binary.AppendUvarint(dst, uint64(len(e.compressed))), e.compressed...), e.bits...)
}

// columns codes b with groups as its tables.
func (e *Encoder) columns(dst []byte, b Block, groups []*group, c coding) []byte {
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
	return e.finish(dst, c)
}

// gatherLoose makes the bodies of the loose records the text, and returns the lengths of their data.
func (e *Encoder) gatherLoose(b Block, shapes []uint64) []uint64 {
	lengths, body := e.cells.take(len(shapes))[:0], b.bodyOffset()
	for i, start := range e.split.starts {
		if shapes[i] == 0 {
			record := b.Bytes[start:]
			lengths = append(lengths, uint64(le.Uint32(record)))
			e.text.bytes = append(e.text.bytes, record[body:segment.RecordSize(record, b.Header.Prefix)]...)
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
