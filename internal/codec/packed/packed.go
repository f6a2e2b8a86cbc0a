// Package packed compresses a block of a segment by columns, with no schema.
//
// Records of one shape (their length and their first byte) are taken to share a
// layout. They form a table, whose columns are the fields that vary. Each column is
// then coded as what it seems to be: a counter, a price, one of a few names, the id
// of an earlier record, or a copy of that record's field. Records that form no
// table are loose. If they are JSON, other text or Protobuf, package fields splits them
// into templates and values, which become columns too. What is left goes through zstd, or a
// slower search for matches. Batch headers are made anew, not stored.
//
// The work is lopsided on purpose. The encoder guesses and tries, and may come to do
// so better; the decoder only runs one tight loop for each step that it is told of.
// docs/packed.md gives the format.
//
// A decoder checks that it stays within its memory, not that its result is right.
// Since it computes batch checksums, they prove nothing: a caller must check the
// block's bytes against a checksum of its own.
package packed

import (
	"encoding/binary"
	"errors"

	"github.com/daybook/daybook/internal/segment"
)

// The limits of the format, which bound a decoder's memory.
const (
	// MaxSize bounds a block's bytes.
	MaxSize = 1 << 20
	// MaxRecords bounds the records, and the batches, of a block that is coded by
	// columns. A block with more is only compressed.
	MaxRecords = 1 << 14

	// maxSplitSize bounds a coded block of version 2, and the bytes of a block with fields.
	// Those codings take more memory for each byte.
	maxSplitSize = MaxSize / 2
	// maxText leaves room for a terminator after each literal and string.
	maxText = maxSplitSize + 1<<16

	maxShapes = 63
	// maxBody bounds a record in a table, without its length and its lead.
	maxBody = 1 << 10
	// maxLead bounds the words of the prefix that are columns of the whole block.
	maxLead = 4
	// maxCells bounds the values in all the columns of a block.
	maxCells = 3 << 16
	// maxFieldCells takes its place in a block with fields, where a value may be as small as
	// a digit and a comma.
	maxFieldCells = 5 << 16

	wordSize = 8
)

// A coding is a block's first byte. Without any of these flags, the block is one zstd frame.
type coding uint8

const (
	// byColumns has tables of the block's batches and records.
	byColumns coding = 1 << iota
	// byMatches has matches and literals as series, in place of the zstd frame.
	byMatches
	// byFields has the loose records as a layout, or without byColumns all the block's bytes.
	byFields
	// byPast lets matches copy from the block before. It needs byMatches, and excludes byFields.
	byPast
	// noCoding is the first value that is not in use.
	noCoding
)

func (c coding) has(flag coding) bool { return c&flag != 0 }

func (c coding) valid() bool {
	return c < noCoding && (!c.has(byPast) || c.has(byMatches) && !c.has(byFields))
}

func (c coding) version() uint16 {
	if c.has(byMatches | byFields) {
		return 2
	}
	return 1
}

// Version returns the oldest version of the format that has a coded block's coding.
func Version(coded []byte) uint16 { return coding(coded[0]).version() }

var (
	le = binary.LittleEndian

	errUnsound = errors.New("its columns do not make up a block")
)

// A Block is a run of a segment's bytes, after the segment's header.
type Block struct {
	Header segment.Header
	// Start is the position of Bytes, if they begin with a batch.
	Start segment.Position
	Bytes []byte
	// Past is the end of the block before, as [PastOf] gives it. It may be left out.
	Past []byte
}

// leadWords is how many words of the prefix are coded across all shapes. Times and
// seqs run from one record to the next, whatever its shape.
func (b Block) leadWords() int { return min(b.Header.Prefix/wordSize, maxLead) }

// bodyOffset is where a record's body begins: after its length and its lead.
func (b Block) bodyOffset() int { return segment.LengthSize + wordSize*b.leadWords() }
