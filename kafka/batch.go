package kafka

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"hash/crc32"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Places in an encoded batch. Its length and its checksum each cover all that follows.
const (
	batchLengthAt   = 8
	batchCRCAt      = 17
	batchHeaderSize = 61
)

// The keys of a record's headers.
const (
	journalHeader  = "journal"
	seqHeader      = "seq"
	checksumHeader = "checksum"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// A batch is records that one partition takes whole or not at all.
type batch struct {
	partition int32
	// first is the seq of its first record, and size the sum of their sizes.
	first       uint64
	count, size int
	// full says that a record did not fit, so no later one may be added.
	full    bool
	records []byte
	// err is nil once the batch is acknowledged.
	err error
}

// add encodes a record that size has counted.
func (b *batch) add(r record) {
	if b.records == nil {
		b.records = make([]byte, 0, b.size)
	}
	var journal [32]byte
	var digits [20]byte
	var checksum [4]byte
	var hexDigits [8]byte
	binary.BigEndian.PutUint32(checksum[:], r.Checksum)
	encoded := kmsg.Record{
		OffsetDelta: int32(b.count), Value: r.value,
		Headers: []kmsg.Header{
			{Key: journalHeader, Value: append(journal[:0], r.Journal...)},
			{Key: seqHeader, Value: strconv.AppendUint(digits[:0], r.Seq, 10)},
			{Key: checksumHeader, Value: hex.AppendEncode(hexDigits[:0], checksum[:])},
		},
	}
	if len(r.key) > 0 {
		encoded.Key = r.key
	}
	// The record begins with its length, which shows only once it has been encoded. A
	// length of 0 takes one byte.
	start := len(b.records)
	b.records = encoded.AppendTo(b.records)
	encoded.Length = int32(len(b.records) - start - 1)
	b.records = encoded.AppendTo(b.records[:start])
	b.count++
}

// encode stamps the batch with now and not with its events' times, or the topic's
// retention would delete old history as fast as it arrived.
func (b *batch) encode(compressor kgo.Compressor, now time.Time) []byte {
	header := kmsg.RecordBatch{
		Magic: 2, PartitionLeaderEpoch: -1, ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
		FirstTimestamp: now.UnixMilli(), MaxTimestamp: now.UnixMilli(),
		NumRecords: int32(b.count), LastOffsetDelta: int32(b.count - 1), Records: b.records,
	}
	if smaller, codec := compressor.Compress(new(bytes.Buffer), b.records); codec > kgo.CodecNone && len(smaller) < len(b.records) {
		header.Records, header.Attributes = smaller, int16(codec)
	}
	out := header.AppendTo(make([]byte, 0, batchHeaderSize+len(header.Records)))
	binary.BigEndian.PutUint32(out[batchLengthAt:], uint32(len(out[batchLengthAt+4:])))
	binary.BigEndian.PutUint32(out[batchCRCAt:], crc32.Checksum(out[batchCRCAt+4:], castagnoli))
	return out
}
