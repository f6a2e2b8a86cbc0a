package packed

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"github.com/daybook/daybook/internal/codec/packed/fields"
	"github.com/daybook/daybook/internal/cores"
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

	// layout is made when it is first needed. dense says whether its last block was.
	dense      bool
	layout     *layoutWriter
	spareCells int
	records    []fields.Record
	leads      []column

	batches, all, lengths table
	cells                 arena[uint64]
	rows                  arena[uint16]

	block Block
	// best is the smallest attempt at the block so far, and next the one in hand.
	best, next attempt
	// guessed is the result of guess, or zero.
	guessed guess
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

// beats allows for what matches may yet save on the texts, unless it is too late for that.
func (a *attempt) beats(other *attempt) bool {
	margin := leastGain * (int(a.coding.version()) - int(other.coding.version()))
	if a.coding.has(byMatches) {
		margin = leastGain
	} else {
		margin -= (len(a.compressed) - len(other.compressed)) / 10
	}
	return a.size()+margin < other.size()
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

// A slower way is tried only if the best so far does not seem smaller than the guess by these
// margins, in percent. They allow for samples that mislead.
const margin, lastMargin = 15, 5

// Encode appends the coded block to dst. b may hold any bytes.
func (e *Encoder) Encode(dst []byte, b Block) ([]byte, error) {
	cores.Yield()
	if len(b.Bytes) > MaxSize {
		return nil, fmt.Errorf("a block of %d bytes is too large to pack", len(b.Bytes))
	}
	e.block, e.guessed, e.best.coding = b, guess{}, noCoding
	batches := e.split.take(b)
	if batches {
		e.tryRecords(b)
	} else {
		e.tryText()
	}
	if !e.beyondZstd() {
		e.fallBack(batches)
	}
	return e.best.append(dst), e.general.err
}

// fallBack tries the codings that take the records as mere bytes, unless they are clearly beaten.
func (e *Encoder) fallBack(batches bool) {
	var c coding
	switch {
	case e.needsPast():
		c = byMatches | byPast
	case e.beatsGuess(margin):
		return
	// Fields that lose to the guess may still beat zstd, and matches would then never be tried.
	case e.hasMatches(), e.best.coding.has(byFields) && !e.beatsGuess(0):
		c = byMatches
	}
	if e.best.coding.has(byFields) {
		if e.tryMatches(); !c.has(byPast) && e.beatsGuess(lastMargin) {
			return
		}
	}
	if batches {
		e.tryColumns(e.block, nil, byColumns|c)
	}
	// Lengths and leads that repeat along with the data are cheaper in their places.
	if (!batches || len(e.best.bits) > len(e.best.compressed)/64) && !e.beatsGuess(lastMargin) {
		e.tryWhole(c)
	}
	if e.best.coding == noCoding {
		e.tryWhole(0)
	}
	if !e.best.coding.has(byMatches|byFields) && !e.beatsGuess(margin) {
		e.tryMatches()
	}
}

// hasMatches reports whether matches are so sure to gain on zstd that it need not be tried first.
func (e *Encoder) hasMatches() bool {
	return len(e.block.Bytes) > 2*PastSize && e.guess().likely < asLiterals(e.block.Bytes)*7/8
}

// tryMatches compresses the text of the best attempt again.
func (e *Encoder) tryMatches() {
	if best := &e.best; best.size()+headSize <= maxSplitSize && best.text.mayGainByMatches(len(best.compressed)) {
		if other := e.general.byMatches(best.text); len(other)+leastGain < len(best.compressed) {
			best.coding, best.compressed = best.coding|byMatches, append(best.compressed[:0], other...)
		}
	}
}

// Heavy reports whether it has met blocks so large in values, strings or text, or so unlike each
// other, that it holds over about 13 MiB.
func (e *Encoder) Heavy() bool {
	// Each of these buffers stands for several that grow along with it.
	held := cap(e.best.text.bytes) + cap(e.next.text.bytes) + 16*len(e.cells.buf) + 64*cap(e.out.search.scaled)
	if m := e.general.matcher; m != nil {
		held += 48 * cap(m.codes)
	}
	if l := e.layout; l != nil {
		held += l.splitter.Held() + l.inner.splitter.Held()
	}
	return held > 6<<20
}

// WouldBeHeavy guesses quickly whether a block would make the encoder heavy.
func (*Encoder) WouldBeHeavy(block []byte) bool { return bytes.Count(block, []byte{','}) > 96<<10 }

// begin starts an attempt.
func (e *Encoder) begin(c coding) {
	if e.next.coding = c; c.has(byPast) {
		e.next.text.reset(e.block.Past)
	} else {
		e.next.text.reset(nil)
	}
	e.out.Reset(e.next.bits[:0])
}

// finish completes what has been written since begin, and keeps it if it is the best so far.
func (e *Encoder) finish() {
	cores.Yield()
	a := &e.next
	if a.bits = e.out.Bytes(); a.coding.has(byMatches) {
		a.compressed = append(a.compressed[:0], e.general.byMatches(a.text)...)
	} else {
		a.compressed = e.general.byZstd(a.compressed[:0], a.text.bytes)
	}
	if a.coding.version() > 1 && a.size()+headSize > maxSplitSize {
		return
	}
	if e.best.coding == noCoding || a.beats(&e.best) {
		e.best, e.next = e.next, e.best
	}
}

func (e *Encoder) guess() guess {
	if e.guessed == (guess{}) {
		e.guessed = e.general.guess(e.block)
	}
	return e.guessed
}

func (e *Encoder) beatsGuess(percent int) bool {
	return e.best.coding != noCoding && e.guess().likely*100 > e.best.size()*(100+percent)
}

// beyondZstd is a quicker and rougher test than beatsGuess, for tables that do very well.
func (e *Encoder) beyondZstd() bool {
	const sampleSize = 16 << 10
	if e.best.coding != byColumns || len(e.block.Bytes) < 2*sampleSize || len(e.best.text.bytes) > len(e.block.Bytes)/4 {
		return false
	}
	e.next.compressed = e.general.byZstd(e.next.compressed[:0], e.block.Bytes[len(e.block.Bytes)/2:][:sampleSize])
	return int64(len(e.next.compressed))*int64(len(e.block.Bytes))/sampleSize > int64(e.best.size())*7/4
}

// tryText is for a block that is not whole batches, such as a piece of a very large record.
func (e *Encoder) tryText() {
	b := e.block.Bytes
	e.records, e.spareCells = append(e.records[:0], fields.Record{Bytes: b}), maxFieldCells
	if fields.IsText(b[len(b)/2:]) && e.splitFields(false) {
		e.begin(byFields)
		e.layout.write(nil)
		e.finish()
	}
}

func (e *Encoder) tryWhole(c coding) {
	e.begin(c)
	e.next.text.bytes = append(e.next.text.bytes, e.block.Bytes...)
	e.finish()
}

// tryRecords codes the block by tables and fields, if it has any.
func (e *Encoder) tryRecords(b Block) {
	cores.Yield()
	starts, c := e.split.starts, byColumns
	cells := maxCells - (durableColumn+1)*len(e.split.counts) - (2+b.leadWords())*len(starts)
	splittable := e.sieve.sift(b, starts)
	if e.sorter.sort(b, starts, splittable, cells); splittable != nil && e.splitLoose(b, cells) {
		c |= byFields
	}
	if groups := e.sorter.groups; len(groups) > 0 || c.has(byFields) {
		e.nominator.nominate(groups)
		e.tryColumns(b, groups, c)
	}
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
	if len(e.block.Bytes) > maxSplitSize {
		return false
	}
	// Dense blocks and others grow different buffers, and both sets at once would be too much.
	dense := e.WouldBeHeavy(e.block.Bytes)
	if e.layout == nil || dense != e.dense && e.Heavy() {
		e.layout = &layoutWriter{out: &e.out, text: &e.next.text, spareCells: &e.spareCells}
		e.layout.inner = &layoutWriter{out: &e.out, text: &e.next.text, spareCells: &e.spareCells}
	}
	e.dense = dense
	return e.layout.take(e.layout.splitter.Split(e.records, protobuf, e.spareCells, e.guess().likely))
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
	e.begin(c)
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
	e.finish()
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
