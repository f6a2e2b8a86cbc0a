// Package record encodes and decodes the records of the input log and the event log.
//
// An input record's prefix is its time, unless the input has a [Tag]. An event record's prefix is its
// input's time, and then its input's seq shifted left by one, with the lowest bit set on that
// input's last event.
package record

import (
	"encoding/binary"
	"iter"
	"math"
	"time"

	"github.com/daybook/daybook/internal/segment"
)

// The sizes of the two prefixes.
const (
	InputPrefix = 8
	EventPrefix = 16
)

const (
	causeOffset = 8
	lastFlag    = 1
)

var le = binary.LittleEndian

// An Input is a decoded input record. Package daybook documents its fields.
type Input struct {
	Seq  uint64
	Time time.Time
	Data []byte
}

// An Event is a decoded event record. Package daybook documents its fields.
type Event struct {
	Seq   uint64
	Input uint64
	Time  time.Time
	Last  bool
	Data  []byte
}

// Storable reports whether a record can hold the time t.
func Storable(t time.Time) bool {
	return t.After(time.Unix(0, keyedTime)) && !t.After(time.Unix(0, math.MaxInt64))
}

// Time returns a stored time in UTC.
func Time(nanos int64) time.Time { return time.Unix(0, nanos).UTC() }

// AppendInput appends an input record, with its length.
func AppendInput(dst []byte, nanos int64, data []byte) []byte {
	dst = segment.AppendLength(dst, len(data))
	dst = le.AppendUint64(dst, uint64(nanos))
	return append(dst, data...)
}

// AppendEvent appends an event record, with its length.
func AppendEvent(dst []byte, nanos int64, input uint64, data []byte) []byte {
	dst = segment.AppendLength(dst, len(data))
	dst = le.AppendUint64(dst, uint64(nanos))
	dst = le.AppendUint64(dst, input<<1)
	return append(dst, data...)
}

// MarkLast marks the first of some event records as the last event of its input.
func MarkLast(records []byte) { records[segment.LengthSize+causeOffset] |= lastFlag }

// AppendCopy appends an input record that is given without its length.
func AppendCopy(dst, input []byte) []byte {
	return append(segment.AppendLength(dst, len(input)-InputPrefix), input...)
}

// CutEvent splits the first of some event records from the rest, and drops its length.
func CutEvent(records []byte) (event, rest []byte) { return segment.Cut(records, EventPrefix) }

// Events yields each of some event records, without its length.
func Events(records []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for len(records) > 0 {
			var event []byte
			event, records = CutEvent(records)
			if !yield(event) {
				return
			}
		}
	}
}

// EventsBefore returns the start of some event records that is of inputs before a seq.
func EventsBefore(records []byte, input uint64) []byte {
	size := 0
	for event := range Events(records) {
		if Cause(event) >= input {
			break
		}
		size += segment.LengthSize + len(event)
	}
	return records[:size]
}

// CountInputs counts some input records.
func CountInputs(records []byte) (count int) {
	for ; len(records) > 0; count++ {
		records = records[segment.RecordSize(records, InputPrefix):]
	}
	return count
}

// The functions below take a record without its length.

// SplitInput returns the time and the data of an input.
func SplitInput(input []byte) (nanos int64, data []byte) {
	if nanos = int64(le.Uint64(input)); nanos != keyedTime {
		return nanos, input[InputPrefix:]
	}
	role := roleOf(input)
	if role != Unkeyed {
		nanos = int64(le.Uint64(input[timeOffset:]))
	}
	return nanos, input[dataOffsets[role]:]
}

// Nanos returns the time of an input.
func Nanos(input []byte) int64 {
	nanos, _ := SplitInput(input)
	return nanos
}

// Cause returns the seq of an event's input.
func Cause(event []byte) uint64 { return le.Uint64(event[causeOffset:]) >> 1 }

// EventNanos returns the time of an event.
func EventNanos(event []byte) int64 { return int64(le.Uint64(event)) }

// IsLast reports whether an event is the last of its input.
func IsLast(event []byte) bool { return event[causeOffset]&lastFlag != 0 }

// DecodeInput returns an input whose Data is part of record.
func DecodeInput(seq uint64, record []byte) Input {
	nanos, data := SplitInput(record)
	return Input{Seq: seq, Time: Time(nanos), Data: data}
}

// DecodeEvent returns an event whose Data is part of record.
func DecodeEvent(seq uint64, record []byte) Event {
	cause := le.Uint64(record[causeOffset:])
	return Event{Seq: seq, Input: cause >> 1, Time: Time(int64(le.Uint64(record))), Last: cause&lastFlag != 0, Data: record[EventPrefix:]}
}
