package packed

import (
	"bytes"

	"github.com/daybook/daybook/internal/segment"
)

// A split is a block taken apart into batches and records.
type split struct {
	counts, kinds, firsts, durables []uint64
	// starts gives where each record begins.
	starts []uint32
	again  [segment.BatchHeaderSize]byte
}

// take reports whether b is whole batches, within the limits, whose headers a
// decoder will make anew just as they are.
func (s *split) take(b Block) bool {
	s.counts, s.kinds, s.firsts, s.durables = s.counts[:0], s.kinds[:0], s.firsts[:0], s.durables[:0]
	s.starts = s.starts[:0]
	framer, position, overhead := b.Header.Framer(), b.Start, segment.LengthSize+b.Header.Prefix
	for at := 0; at < len(b.Bytes); {
		h, ok := framer.Parse(b.Bytes[at:], position.Offset)
		if !ok || h.Length > len(b.Bytes)-at-segment.BatchHeaderSize ||
			len(s.counts) == MaxRecords || len(s.starts)+h.Count > MaxRecords {
			return false
		}
		header := b.Bytes[at:][:segment.BatchHeaderSize]
		at += segment.BatchHeaderSize
		end := at + h.Length
		framer.Put(s.again[:], &position, h.Kind, h.Durable, h.Count, b.Bytes[at:end])
		if !bytes.Equal(s.again[:], header) {
			return false
		}
		s.counts, s.kinds = append(s.counts, uint64(h.Count)), append(s.kinds, uint64(h.Kind))
		s.firsts, s.durables = append(s.firsts, h.First), append(s.durables, h.Durable)
		for range h.Count {
			if end-at < overhead || le.Uint32(b.Bytes[at:]) > uint32(end-at-overhead) {
				return false
			}
			s.starts = append(s.starts, uint32(at))
			at += overhead + int(le.Uint32(b.Bytes[at:]))
		}
		if at != end {
			return false
		}
	}
	return len(s.counts) > 0
}
