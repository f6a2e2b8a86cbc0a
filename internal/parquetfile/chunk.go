package parquetfile

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/parquet-go/parquet-go/encoding/delta"
	"github.com/parquet-go/parquet-go/encoding/rle"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// An Encoder holds the buffers that pages pass through. Files that are written in turn can share one.
type Encoder struct {
	levels, encoded, page []byte
	// compressed holds a page, and piece and compressedPiece a part of one.
	compressed, piece, compressedPiece []byte
}

var compact = new(thrift.CompactProtocol)

// maxBound is the longest string that is worth keeping in the footer as a minimum or a maximum.
const maxBound = 64

// writeChunk writes a column of a row group as one data page, after its dictionary if it has one.
func (e *Encoder) writeChunk(f *File, c *values, rows int) (_ format.ColumnChunk, err error) {
	levels := c.levels[:rows]
	nulls := bytes.Count(levels, []byte{0})
	meta := format.ColumnMetaData{
		Type: c.physicalType(), PathInSchema: []string{c.Name}, Codec: format.Snappy, NumValues: int64(rows),
		Encoding: []format.Encoding{format.RLE}, Statistics: c.bounds(),
	}
	meta.Statistics.NullCount = int64(nulls)

	if words := len(c.words.entries); words > 0 {
		meta.DictionaryPageOffset, meta.Encoding = f.layout.DataEnd, append(meta.Encoding, format.Plain)
		dictionary := format.DictionaryPageHeader{NumValues: int32(words), Encoding: format.Plain}
		header := format.PageHeader{Type: format.DictionaryPage, DictionaryPageHeader: thrift.New(dictionary)}
		if err := e.writePage(f, &meta, header, c.words.plain, nil, nil); err != nil {
			return format.ColumnChunk{}, err
		}
	}

	e.page = e.page[:0]
	if !c.Required {
		if e.levels, err = (&rle.Encoding{BitWidth: 1}).EncodeLevels(e.levels, levels); err != nil {
			return format.ColumnChunk{}, err
		}
		e.page = appendPlain(e.page, e.levels)
	}
	data := format.DataPageHeader{NumValues: int32(rows), DefinitionLevelEncoding: format.RLE, RepetitionLevelEncoding: format.RLE}
	data.Statistics.NullCount = int64(nulls)
	switch {
	case nulls == rows, len(c.plain) > 0:
	case c.large != nil:
		size := 0
		for piece := range c.large {
			size += len(piece)
		}
		if size > math.MaxInt32/2 {
			return format.ColumnChunk{}, fmt.Errorf("a value of %d bytes is too large for the Parquet column %q", size, c.Name)
		}
		e.page = le.AppendUint32(e.page, uint32(size))
	default:
		if data.Encoding, err = e.appendValues(c); err != nil {
			return format.ColumnChunk{}, err
		}
	}
	meta.DataPageOffset, meta.Encoding = f.layout.DataEnd, append(meta.Encoding, data.Encoding)
	err = e.writePage(f, &meta, format.PageHeader{Type: format.DataPage, DataPageHeader: thrift.New(data)}, e.page, c.plain, c.large)
	return format.ColumnChunk{MetaData: meta}, err
}

// appendValues adds a column's values to the page.
func (e *Encoder) appendValues(c *values) (encoding format.Encoding, err error) {
	switch c.Kind {
	case Float:
		for _, v := range c.ints {
			e.page = le.AppendUint64(e.page, uint64(v))
		}
		return format.Plain, nil
	case Bool:
		for i, v := range c.ints {
			if i%8 == 0 {
				e.page = append(e.page, 0)
			}
			e.page[len(e.page)-1] |= byte(v) << (i % 8)
		}
		return format.Plain, nil
	case Text:
		encoding = format.RLEDictionary
		e.encoded, err = new(rle.DictionaryEncoding).EncodeInt32(e.encoded, c.indexes)
	default:
		encoding = format.DeltaBinaryPacked
		e.encoded, err = new(delta.BinaryPackedEncoding).EncodeInt64(e.encoded, c.ints)
	}
	e.page = append(e.page, e.encoded...)
	return encoding, err
}

// bounds returns the minimum and the maximum, by which a query skips row groups.
func (c *values) bounds() format.Statistics {
	var least, most []byte
	switch {
	case len(c.words.entries) > 0:
		order := func(a, b entry) int { return bytes.Compare(c.words.word(a), c.words.word(b)) }
		least, most = c.words.word(slices.MinFunc(c.words.entries, order)), c.words.word(slices.MaxFunc(c.words.entries, order))
	case len(c.ints) == 0, c.Kind == Float, c.Kind == Bool:
	case c.Kind == Uint:
		order := func(a, b int64) int { return cmp.Compare(uint64(a), uint64(b)) }
		least, most = plainInt(slices.MinFunc(c.ints, order)), plainInt(slices.MaxFunc(c.ints, order))
	default:
		low, high := c.ints[0], c.ints[0]
		for _, v := range c.ints {
			low, high = min(low, v), max(high, v)
		}
		least, most = plainInt(low), plainInt(high)
	}
	if len(least) == 0 || max(len(least), len(most)) > maxBound {
		return format.Statistics{}
	}
	return format.Statistics{MinValue: least, MaxValue: most}
}

func plainInt(v int64) []byte { return le.AppendUint64(nil, uint64(v)) }
