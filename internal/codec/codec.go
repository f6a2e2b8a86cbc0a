// Package codec knows the bytes of an archive: a finished segment, compressed in
// blocks, with an index that finds the block of any seq.
//
// Blocks, index, seeking and reading ahead are the same for every codec. A
// [Codec] says only how one block is coded and how the index is wrapped.
// docs/format.md gives the layout.
package codec

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/daybook/daybook/internal/segment"
)

// These bound a block's original and stored bytes in every codec, and so what a
// reader allocates on the word of an index.
const (
	maxBlockSize  = 1 << 20
	maxStoredSize = 2 * maxBlockSize
)

var (
	errWrongBytes = errors.New("a block does not decode to its original bytes")
	errNeedsPast  = errors.New("it copies from the block before it")
)

// A Codec is one way to compress a segment.
type Codec struct {
	// Name is what users call it, and Ext what it adds to a segment's file name.
	Name, Ext string

	// A block ends before a batch that would take it past either of these.
	blockSize, blockRecords int
	// pastSize is how much of the block before a block may copy from.
	pastSize int

	newEncoder func() encoder
	newDecoder func() decoder

	// wrap appends a piece of the index to dst, between a head and a tail of
	// these fixed sizes.
	wrap               func(dst, piece []byte) []byte
	wrapHead, wrapTail int

	// stream reads an archive from its start, without its index. indexed says
	// whether the archive was written with one.
	stream func(io.Reader) (original io.Reader, indexed bool, err error)

	benches spares[bench]
	slots   spares[slot]
}

// All lists the codecs. The first is the default.
var All = []*Codec{Gzip, Packed}

// Named returns the codec of that name, or the default for "".
func Named(name string) (*Codec, error) {
	var names []string
	for _, c := range All {
		if c.Name == name || name == "" {
			return c, nil
		}
		names = append(names, c.Name)
	}
	return nil, fmt.Errorf("unknown codec %q: use %s", name, strings.Join(names, " or "))
}

// A block is a run of a segment's bytes. It holds whole batches, after the
// segment's header if it is the first, or else one piece of a batch that is
// larger than a block.
type block struct {
	header segment.Header
	// start.Offset is the block's offset in the segment. Next and CRC are those
	// before the batch that the block begins with or in.
	start    segment.Position
	bytes    []byte
	checksum uint32
	// past is the end of the block before, which a codec may copy from. A decoder that
	// lacks it says so, by errNeedsPast.
	past []byte
}

// keepPast overwrites past with the end of a block's bytes, for the block that follows.
func (c *Codec) keepPast(past, bytes []byte) []byte {
	return append(past[:0], bytes[max(0, len(bytes)-c.pastSize):]...)
}

// An encoder compresses blocks, one at a time.
type encoder interface {
	// encode also returns the oldest version of the format that has the block's coding.
	encode(dst []byte, b block) (stored []byte, version uint16, err error)
}

// A decoder restores blocks. It fills b.bytes exactly, or fails.
type decoder interface {
	decode(b block, stored []byte) error
}

// A growing encoder or decoder takes memory according to what it is given.
type growing interface{ Heavy() bool }

// A growingEncoder can also guess, far quicker than it encodes, whether some bytes would make it heavy.
type growingEncoder interface {
	growing
	WouldBeHeavy(bytes []byte) bool
}

// sized returns a slice of n bytes, in b's memory if that is enough.
func sized(b []byte, n int) []byte {
	if cap(b) < n {
		return make([]byte, n, n+n/8)
	}
	return b[:n]
}
