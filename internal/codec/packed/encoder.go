package packed

import (
	"encoding/binary"
	"fmt"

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
	zstd      compressor

	batches, all, lengths table
	cells                 arena[uint64]
	loose, frame, other   []byte
}

// Encode appends the coded block to dst. b may hold any bytes.
func (e *Encoder) Encode(dst []byte, b Block) ([]byte, error) {
	if len(b.Bytes) > MaxSize {
		return nil, fmt.Errorf("a block of %d bytes is too large to pack", len(b.Bytes))
	}
	if err := e.zstd.init(); err != nil {
		return nil, err
	}
	if !e.split.take(b) {
		return e.plain(dst, b.Bytes), nil
	}
	records := len(e.split.starts)
	e.sorter.sort(b, e.split.starts, maxCells-(durableColumn+1)*len(e.split.counts)-(2+b.leadWords())*records)
	e.nominator.nominate(e.sorter.groups)
	start := len(dst)
	dst = e.columns(dst, b, e.sorter.groups)
	if e.beyondZstd(b, len(dst)-start) {
		return dst, nil
	}
	keepIfSmaller := func(other []byte) {
		if e.other = other; len(other) < len(dst)-start {
			dst = append(dst[:start], other...)
		}
	}
	// Tables that do little better than zstd may do worse than their lead alone.
	if len(e.sorter.groups) > 0 {
		keepIfSmaller(e.columns(e.other[:0], b, nil))
	}
	keepIfSmaller(e.plain(e.other[:0], b.Bytes))
	return dst, nil
}

func (e *Encoder) plain(dst, block []byte) []byte { return e.zstd.compress(append(dst, byZstd), block) }

// beyondZstd judges by a sample whether zstd would take far more than size for b.
// Finding out for certain would take as long as the columns did.
func (e *Encoder) beyondZstd(b Block, size int) bool {
	const sampleSize = 16 << 10
	if len(b.Bytes) < 2*sampleSize || len(e.loose) > len(b.Bytes)/4 {
		return false
	}
	e.other = e.plain(e.other[:0], b.Bytes[len(b.Bytes)/2:][:sampleSize])
	return int64(len(e.other))*int64(len(b.Bytes))/sampleSize > int64(size)*7/4
}

// columns codes b with groups as its tables.
func (e *Encoder) columns(dst []byte, b Block, groups []*group) []byte {
	e.cells.reset()
	shapes := e.cells.take(len(e.split.starts))
	clear(shapes)
	for i, g := range groups {
		g.number = i
		for _, record := range g.records {
			shapes[record] = uint64(1 + i)
		}
	}
	lengths := e.gatherLoose(b, shapes)
	e.frame = e.zstd.compress(e.frame[:0], e.loose)
	dst = binary.AppendUvarint(append(dst, byColumns), uint64(len(e.frame)))

	w := &e.out
	w.Reset(append(dst, e.frame...))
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
	w.begin(&e.lengths)
	w.plain(lengths)

	e.planner.out = w
	e.planner.rows.reset()
	for _, g := range groups {
		w.begin(&g.table)
		for _, lead := range e.all.columns[1:] {
			w.known(column{values: gather(e.cells.take(len(g.records)), lead.values, g.records)})
		}
		e.planner.write(g)
	}
	return w.Bytes()
}

// gatherLoose puts the bodies of the loose records in e.loose, and returns the
// lengths of their data.
func (e *Encoder) gatherLoose(b Block, shapes []uint64) []uint64 {
	lengths, body := e.cells.take(len(shapes))[:0], b.bodyOffset()
	e.loose = e.loose[:0]
	for i, start := range e.split.starts {
		if shapes[i] == 0 {
			record := b.Bytes[start:]
			lengths = append(lengths, uint64(le.Uint32(record)))
			e.loose = append(e.loose, record[body:segment.RecordSize(record, b.Header.Prefix)]...)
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
