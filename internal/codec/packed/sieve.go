package packed

import (
	"github.com/daybook/daybook/internal/codec/packed/fields"
	"github.com/daybook/daybook/internal/record"
	"github.com/daybook/daybook/internal/segment"
)

// A sieve finds the records that are better split into fields than sorted into shapes.
type sieve struct {
	// protobuf says that most of the block is Protobuf. A single record can look so by chance.
	protobuf bool
	marks    []bool
}

// body returns the body of the record at start. Its head is the tag of an idempotency key.
func (b Block) body(start uint32) fields.Record {
	whole := b.Bytes[start:]
	whole = whole[:segment.RecordSize(whole, b.Header.Prefix)]
	r := fields.Record{Bytes: whole[b.bodyOffset():]}
	if b.Header.Prefix == record.InputPrefix {
		_, data := record.SplitInput(whole[segment.LengthSize:])
		r.Head = len(r.Bytes) - len(data)
	}
	return r
}

// sift marks those records, or returns nil if a sample has too little of them.
func (s *sieve) sift(b Block, starts []uint32) []bool {
	const sample = 48
	data := func(start uint32) []byte {
		r := b.body(start)
		return r.Bytes[r.Head:]
	}
	var all, text, protobuf int
	for i := 0; i < len(starts); i += len(starts)/sample | 1 {
		d := data(starts[i])
		if all += len(d); fields.IsText(d) {
			text += len(d)
		}
		if fields.IsProtobuf(d) {
			protobuf += len(d)
		}
	}
	// Input 0 is JSON in every journal, and alone it has nothing to share.
	if s.protobuf = protobuf > all/2; !s.protobuf && (text <= all/4 || len(b.Bytes) < 4<<10) {
		return nil
	}
	s.marks = resize(s.marks, len(starts))
	for i, start := range starts {
		s.marks[i] = text == all || protobuf == all || s.protobuf && fields.IsProtobuf(data(start)) || fields.IsText(data(start))
	}
	return s.marks
}
