// Package packed compresses a block of a segment by columns, with no schema.
//
// Records of one shape (their length and their first byte) are taken to share a
// layout. They form a table, whose columns are the fields that vary. Each column is
// then coded as what it seems to be: a counter, a price, one of a few names, the id
// of an earlier record, or a copy of that record's field. Records that form no
// table are loose, and go through zstd. Batch headers are made anew, not stored.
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

	maxShapes = 63
	// maxBody bounds a record in a table, without its length and its lead.
	maxBody = 1 << 10
	// maxLead bounds the words of the prefix that are columns of the whole block.
	maxLead = 4
	// maxCells bounds the values in all the columns of a block.
	maxCells = 3 << 16

	wordSize = 8
)

// A block's first byte says how it is coded.
const (
	byZstd = iota
	byColumns
)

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
}

// leadWords is how many words of the prefix are coded across all shapes. Times and
// seqs run from one record to the next, whatever its shape.
func (b Block) leadWords() int { return min(b.Header.Prefix/wordSize, maxLead) }

// bodyOffset is where a record's body begins: after its length and its lead.
func (b Block) bodyOffset() int { return segment.LengthSize + wordSize*b.leadWords() }
