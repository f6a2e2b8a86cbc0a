package parquetfile

import (
	"encoding/binary"
	"hash/crc32"
	"iter"
	"slices"

	"github.com/klauspost/compress/s2"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// pieceSize is how much is compressed at a time.
const pieceSize = 64 << 10

// writePage writes a page of start, rest and large, which may be nil. The header needs the compressed
// size, so a large value is compressed twice, which spares a buffer as large as itself.
func (e *Encoder) writePage(f *File, meta *format.ColumnMetaData, header format.PageHeader, start, rest []byte, large iter.Seq[[]byte]) error {
	e.compressed = e.compressed[:0]
	for _, part := range [][]byte{start, rest} {
		for piece := range slices.Chunk(part, pieceSize) {
			e.compressed = append(e.compressed, e.compress(piece)...)
		}
	}
	size := len(start) + len(rest)
	if large != nil {
		size += int(le.Uint32(start[len(start)-lengthSize:]))
	}
	length := binary.AppendUvarint(nil, uint64(size))
	stored, crc := len(length)+len(e.compressed), crc32.Update(crc32.ChecksumIEEE(length), crc32.IEEETable, e.compressed)
	for piece := range e.compressLarge(large) {
		stored, crc = stored+len(piece), crc32.Update(crc, crc32.IEEETable, piece)
	}

	header.UncompressedPageSize, header.CompressedPageSize, header.CRC = int32(size), int32(stored), int32(crc)
	head, err := thrift.Marshal(compact, &header)
	if err != nil {
		return err
	}
	meta.TotalUncompressedSize += int64(len(head) + size)
	meta.TotalCompressedSize += int64(len(head) + stored)
	if err := f.write(head, length, e.compressed); err != nil {
		return err
	}
	for piece := range e.compressLarge(large) {
		if err := f.write(piece); err != nil {
			return err
		}
	}
	return nil
}

// compress leaves out the length that a Snappy block begins with. What remains can be joined
// to more of the same.
func (e *Encoder) compress(piece []byte) []byte {
	e.compressedPiece = s2.EncodeSnappy(slices.Grow(e.compressedPiece[:0], s2.MaxEncodedLen(pieceSize)), piece)
	_, lengthBytes := binary.Uvarint(e.compressedPiece)
	return e.compressedPiece[lengthBytes:]
}

// compressLarge takes pieces of any size.
func (e *Encoder) compressLarge(large iter.Seq[[]byte]) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		if large == nil {
			return
		}
		e.piece = e.piece[:0]
		for p := range large {
			for len(e.piece)+len(p) >= pieceSize {
				room := pieceSize - len(e.piece)
				e.piece = append(e.piece, p[:room]...)
				if !yield(e.compress(e.piece)) {
					return
				}
				e.piece, p = e.piece[:0], p[room:]
			}
			e.piece = append(e.piece, p...)
		}
		yield(e.compress(e.piece))
	}
}
