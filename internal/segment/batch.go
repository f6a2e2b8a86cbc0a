package segment

import "math"

const (
	// BatchHeaderSize is the size of a batch's header. A mark and a seal are
	// nothing more.
	BatchHeaderSize = 32
	// BatchBytes bounds the records of a batch, unless it is one larger record.
	// A reader holds a batch at a time.
	BatchBytes = 64 << 10

	maxBatchBytes = MaxData + BatchBytes
)

// A Kind says what a batch is for. Zero is none of them, so zeros are no batch.
type Kind uint16

const (
	// Records is a batch of one record or more.
	Records Kind = 1 + iota
	// Mark is an empty batch that is written for its durable mark.
	Mark
	// Seal ends a finished segment.
	Seal
)

// A BatchHeader is what a batch says of itself.
type BatchHeader struct {
	Kind Kind
	// Count records of Length bytes in all follow, from the seq First on.
	Count, Length int
	First         uint64
	// Durable is the durable mark: every record before this seq had been synced
	// when the batch was written.
	Durable uint64
	// CRC is the running checksum through the batch's last record.
	CRC uint32
}

// A Batch is a batch that has passed its checks.
type Batch struct {
	BatchHeader
	Start Position
	// Bytes is the whole batch, header included.
	Bytes []byte

	last int
}

// Records returns the batch's records, end to end.
func (b *Batch) Records() []byte { return b.Bytes[BatchHeaderSize:] }

// LastRecord returns the prefix and the data of the batch's last record.
func (b *Batch) LastRecord() []byte { return b.Records()[b.last+LengthSize:] }

// A Framer writes and reads the batch headers of one segment. A header's
// checksum is seeded with its segment and its offset, so a header is valid only
// where it was written: not in a misplaced sector, nor inside a user's record.
type Framer struct{ seed uint32 }

// Framer returns the framer of h's segment. The branch has no part in it, so that the batches
// can still be read if the header is lost.
func (h Header) Framer() Framer {
	return Framer{seed: le.Uint32(h.Unbranched().Append(nil)[HeaderSize-4:])}
}

func (f Framer) checksum(b []byte, offset int64) uint32 {
	return Checksum(f.seed^uint32(offset), b[:BatchHeaderSize-4])
}

// Append appends a batch to dst and moves at past it. records are count whole
// records, or none for a mark or a seal.
func (f Framer) Append(dst []byte, at *Position, kind Kind, durable uint64, count int, records []byte) []byte {
	dst = append(dst, make([]byte, BatchHeaderSize)...)
	f.Put(dst[len(dst)-BatchHeaderSize:], at, kind, durable, count, records)
	return append(dst, records...)
}

// Put is Append for records that are in place already: it writes only their
// header, into b.
func (f Framer) Put(b []byte, at *Position, kind Kind, durable uint64, count int, records []byte) {
	at.CRC = Checksum(at.CRC, records)
	le.PutUint32(b, uint32(len(records)))
	le.PutUint16(b[4:], uint16(count))
	le.PutUint16(b[6:], uint16(kind))
	le.PutUint64(b[8:], at.Next)
	le.PutUint64(b[16:], durable)
	le.PutUint32(b[24:], at.CRC)
	le.PutUint32(b[28:], f.checksum(b, at.Offset))
	at.Offset += BatchHeaderSize + int64(len(records))
	at.Next += uint64(count)
}

// Parse reads the batch header that b begins with, which lies at offset.
func (f Framer) Parse(b []byte, offset int64) (BatchHeader, bool) {
	if len(b) < BatchHeaderSize {
		return BatchHeader{}, false
	}
	length, count, kind := le.Uint32(b), le.Uint16(b[4:]), Kind(le.Uint16(b[6:]))
	var plausible bool
	switch kind {
	case Records:
		plausible = count > 0 && length <= maxBatchBytes && le.Uint64(b[8:]) <= math.MaxUint64-uint64(count)
	case Mark, Seal:
		plausible = count == 0 && length == 0
	}
	if !plausible || le.Uint32(b[28:]) != f.checksum(b, offset) {
		return BatchHeader{}, false
	}
	return BatchHeader{
		Kind: kind, Count: int(count), Length: int(length),
		First: le.Uint64(b[8:]), Durable: le.Uint64(b[16:]), CRC: le.Uint32(b[24:]),
	}, true
}
