package packed

import (
	"encoding/binary"
	"errors"
	"math"

	"github.com/daybook/daybook/internal/codec/packed/fields"
	"github.com/daybook/daybook/internal/cores"
	"github.com/daybook/daybook/internal/segment"
)

// A Decoder restores blocks. It keeps only memory from one to the next. The zero
// value is ready to use.
type Decoder struct {
	in      columnReader
	general decompressor
	coding  coding

	// layout takes its strings from text, and puts its records in joined.
	layout               *layoutReader
	text, joined, memory []byte
	leads                []column

	batches, all, lengths table
	// shapes[0] has the loose records.
	shapes []shape
	bytes  arena[uint8]
	starts arena[uint32]
	// batchStarts ends with the size of the block.
	batchStarts []uint32
	// fields are those of the shape in hand, by their offsets in a whole record.
	fields []field
}

// A shape is the records that share a layout.
type shape struct {
	table
	// template is a whole record with zeros where the columns go.
	template []byte
	// rows is known before records are.
	rows uint32
	// starts gives where each row's record begins in the block.
	starts []uint32
}

// The columns of the table of batches. The first seqs are not stored.
const (
	countColumn = iota
	kindColumn
	firstColumn
	durableColumn
)

// Decode fills b.Bytes exactly, or fails.
func (d *Decoder) Decode(b Block, stored []byte) error {
	if len(stored) == 0 || !coding(stored[0]).valid() || len(b.Bytes) > MaxSize {
		return errors.New("its coding is unknown")
	}
	d.coding = coding(stored[0])
	if d.coding.version() > 1 && len(stored) > maxSplitSize || d.coding.has(byFields) && len(b.Bytes) > maxSplitSize {
		return errors.New("it is too large for its coding")
	}
	if !d.coding.has(byPast) {
		b.Past = nil
	}
	if !d.coding.has(byColumns | byFields) {
		return d.general.decompress(b.Bytes, b.Past, stored[1:], d.coding)
	}
	rest, textSize, ok := stored[1:], 0, true
	if d.coding.has(byFields) {
		textSize, rest, ok = cutSize(rest, maxText)
	}
	size, rest, sized := cutSize(rest, len(stored))
	if !ok || !sized || size > len(rest) {
		return errUnsound
	}
	compressed := rest[:size]
	d.bytes.reset()
	d.starts.reset()
	d.in.reset(rest[size:], maxCells)
	if d.coding.has(byFields) {
		d.in.mostCells, d.text = maxFieldCells, d.bytes.take(textSize)
		if err := d.general.decompress(d.text, nil, compressed, d.coding); err != nil {
			return err
		}
	}
	if d.coding.has(byColumns) {
		return d.decodeColumns(b, compressed)
	}
	if d.readLayout(1, nil, len(b.Bytes)); !d.in.Done() || len(d.joined) != len(b.Bytes) {
		return errUnsound
	}
	copy(b.Bytes, d.joined)
	return nil
}

// Heavy reports whether it has met blocks with so many values or strings that it holds over about 5 MiB.
func (d *Decoder) Heavy() bool {
	const most = 3 << 19
	return d.layout != nil && wordSize*max(len(d.in.cells.buf), d.in.cells.used)+48*cap(d.layout.layout.Strings) > most
}

// cutSize reads a varint from the start of b, and reports whether it is there and at most most.
func cutSize(b []byte, most int) (size int, rest []byte, ok bool) {
	v, n := binary.Uvarint(b)
	if n <= 0 || v > uint64(most) {
		return 0, nil, false
	}
	return int(v), b[n:], true
}

func (d *Decoder) decodeColumns(b Block, compressed []byte) error {
	records := d.readBatches(b)
	d.readTemplates(b)
	looseSize := d.readRecords(b, records)
	if d.in.Failed() {
		return errUnsound
	}
	loose := d.joined
	if !d.coding.has(byFields) {
		loose = d.bytes.take(looseSize)
		if err := d.general.decompress(loose, b.Past, compressed, d.coding); err != nil {
			return err
		}
	}
	d.layOut(b)
	d.storeLoose(b, loose)
	for i := 1; i < len(d.shapes); i++ {
		d.readShape(b, &d.shapes[i])
	}
	if !d.in.Done() {
		return errUnsound
	}
	d.frame(b)
	return nil
}

// readLayout puts so many records, of at most limit bytes, in d.joined. It returns their sizes.
func (d *Decoder) readLayout(records int, leads []column, limit int) (sizes []uint64) {
	if d.layout == nil {
		inner := &layoutReader{in: &d.in, text: &d.text, limits: fields.OfStrings}
		d.layout = &layoutReader{in: &d.in, text: &d.text, limits: fields.OfRecords, inner: inner}
	}
	d.memory = resize(d.memory, limit+fields.Slack)
	d.joined, sizes = d.layout.read(d.memory[:0:len(d.memory)], records, leads)
	if len(d.text) > 0 {
		d.in.Fail()
	}
	return sizes
}

// readLengths returns the lengths of the loose records' data. If they are a layout, that is read too.
func (d *Decoder) readLengths(b Block, records int) []uint64 {
	if !d.coding.has(byFields) {
		return d.in.column(&d.lengths, records)
	}
	d.leads = looseLeads(d.leads[:0], d.all.columns, records, &d.in.rows, d.in.take)
	lengths := d.readLayout(records, d.leads, len(b.Bytes))
	for i := range lengths {
		// A body too short for the rest of the prefix wraps around, and then does not fit.
		lengths[i] -= uint64(segment.LengthSize + b.Header.Prefix - b.bodyOffset())
	}
	d.lengths.columns = append(d.lengths.columns, column{values: lengths})
	return lengths
}

// looseLeads appends a column to dst for each word of the leads of the loose records, of which
// there are n. all is the table of records.
func looseLeads(dst, all []column, n int, rows *arena[uint16], take func(int) []uint64) []column {
	loose, numbers := zeroRows(rows.take(len(all[0].values)), all[0].values), rows.take(n)
	for i := range numbers {
		numbers[i] = uint16(i)
	}
	for _, lead := range all[1:] {
		if values := take(n); len(values) == n {
			dst = append(dst, column{values: gather(values, lead.values, loose), records: numbers})
		}
	}
	return dst
}

// readBatches returns the number of records.
func (d *Decoder) readBatches(b Block) int {
	n, t := 1+d.in.Count(MaxRecords-1), &d.batches
	t.columns = t.columns[:0]
	counts := d.in.column(t, n)
	d.in.column(t, n)
	firsts := d.in.addColumn(t, n)
	var records uint64
	for i := range firsts {
		firsts[i] = b.Start.Next + records
		if records += min(counts[i], math.MaxUint16); records > MaxRecords {
			d.in.Fail()
			return 0
		}
	}
	d.in.column(t, n)
	return int(records)
}

func (d *Decoder) readTemplates(b Block) {
	if d.shapes == nil {
		d.shapes = make([]shape, 1+maxShapes)
	}
	d.shapes = d.shapes[:1+d.in.Count(maxShapes)]
	body := b.bodyOffset()
	for i := 1; i < len(d.shapes); i++ {
		size := body + d.in.Count(maxBody)
		length := size - segment.LengthSize - b.Header.Prefix
		if length < 0 {
			d.in.Fail()
			return
		}
		template := d.bytes.take(size + wordSize)
		le.PutUint32(template, uint32(length))
		for at := body; at < size; at += wordSize {
			le.PutUint64(template[at:], readSparse(&d.in.Reader))
		}
		d.shapes[i].template = template[:size]
	}
}

// readRecords reads what all records have, and checks that they fill the block. It
// returns the size of the loose bodies.
func (d *Decoder) readRecords(b Block, n int) (looseSize int) {
	d.all.columns, d.lengths.columns = d.all.columns[:0], d.lengths.columns[:0]
	for range 1 + b.leadWords() {
		d.in.column(&d.all, n)
	}
	if d.in.Failed() {
		return 0
	}
	var counts [1 + maxShapes]int
	for _, s := range d.all.columns[0].values {
		if s >= uint64(len(d.shapes)) {
			d.in.Fail()
			return 0
		}
		counts[s]++
	}
	var loose int64
	for _, length := range d.readLengths(b, counts[0]) {
		loose += int64(min(length, MaxSize+1)) + int64(segment.LengthSize+b.Header.Prefix-b.bodyOffset())
	}
	size := loose + int64(counts[0]*b.bodyOffset()+segment.BatchHeaderSize*len(d.batches.columns[0].values))
	for i := range d.shapes {
		s := &d.shapes[i]
		s.rows = uint32(counts[i])
		size += int64(counts[i] * len(s.template))
	}
	if size != int64(len(b.Bytes)) {
		d.in.Fail()
	}
	return int(loose)
}

// layOut finds every record's place.
func (d *Decoder) layOut(b Block) {
	cores.Yield()
	var sizes, next [1 + maxShapes]uint32
	shapes, lengths := d.all.columns[0].values, d.lengths.columns[0].values
	records, starts := d.in.rows.take(len(shapes)), d.starts.take(len(shapes))
	var first uint32
	for i := range d.shapes {
		s := &d.shapes[i]
		end := first + s.rows
		s.records, s.starts = records[first:end], starts[first:end]
		sizes[i], next[i], first = uint32(len(s.template)), first, end
	}
	sizes[0] = uint32(segment.LengthSize + b.Header.Prefix)

	var at, record uint32
	d.batchStarts = d.batchStarts[:0]
	for _, count := range d.batches.columns[countColumn].values {
		d.batchStarts = append(d.batchStarts, at)
		at += segment.BatchHeaderSize
		for _, i := range shapes[record:][:count] {
			i %= uint64(len(next))
			row := next[i]
			records[row], starts[row], next[i] = uint16(record), at, row+1
			if at, record = at+sizes[i], record+1; i == 0 {
				at += uint32(lengths[row])
			}
		}
	}
	d.batchStarts = append(d.batchStarts, at)
}

func (d *Decoder) storeLoose(b Block, bodies []byte) {
	s, body := &d.shapes[0], b.bodyOffset()
	for row, length := range d.lengths.columns[0].values {
		record := b.Bytes[s.starts[row]:][:segment.LengthSize+b.Header.Prefix+int(length)]
		le.PutUint32(record, uint32(length))
		for i, lead := range d.all.columns[1:] {
			le.PutUint64(record[leadField(i).offset:], lead.values[s.records[row]])
		}
		bodies = bodies[copy(record[body:], bodies):]
	}
}

func (d *Decoder) readShape(b Block, s *shape) {
	rows, body := len(s.records), b.bodyOffset()
	if rows == 0 {
		d.in.Fail()
	}
	s.columns, d.fields, d.in.sources = s.columns[:0], d.fields[:0], append(d.in.sources, &s.table)
	for i, lead := range d.all.columns[1:] {
		if values := d.in.addColumn(&s.table, rows); !d.in.Failed() {
			gather(values, lead.values, s.records)
		}
		d.fields = append(d.fields, leadField(i))
	}
	for range d.in.Count(len(s.template) - body) {
		f := readField(&d.in.Reader, len(s.template)-body)
		f.offset += body
		d.fields = append(d.fields, f)
		d.in.column(&s.table, rows)
	}
	if !d.in.Failed() {
		d.storeShape(b.Bytes, s)
	}
}

// storeRows is few enough for their records to stay in the fastest cache while one
// column after another is stored in them.
const storeRows = 64

func (d *Decoder) storeShape(block []byte, s *shape) {
	cores.Yield()
	var spare [storeRows]uint64
	for row := 0; row < len(s.starts); row += storeRows {
		starts := s.starts[row:min(row+storeRows, len(s.starts))]
		for _, at := range starts {
			copy(block[at:], s.template)
		}
		for i, f := range d.fields {
			f.store(block, starts, s.columns[i].values[row:][:len(starts)], spare[:])
		}
	}
}

// frame writes the batch headers, now that their records stand.
func (d *Decoder) frame(b Block) {
	cores.Yield()
	framer, at, columns := b.Header.Framer(), b.Start, d.batches.columns
	for i, count := range columns[countColumn].values {
		batch := b.Bytes[d.batchStarts[i]:d.batchStarts[i+1]]
		kind, durable := segment.Kind(columns[kindColumn].values[i]), columns[durableColumn].values[i]
		framer.Put(batch, &at, kind, durable, int(count), batch[segment.BatchHeaderSize:])
	}
}
