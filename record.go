package daybook

import (
	"encoding/binary"
	"iter"
	"math"
	"time"

	"github.com/daybook/daybook/internal/segment"
)

// An input record's prefix is its time. An event record's is its input's time,
// then its input's seq shifted left by one, with the lowest bit set on that
// input's last event.
const (
	inputPrefix = 8
	eventPrefix = 16

	causeOffset = 8
	lastFlag    = 1
)

var (
	le = binary.LittleEndian

	minTime, maxTime = time.Unix(0, math.MinInt64), time.Unix(0, math.MaxInt64)
)

func appendInput(dst []byte, nanos int64, data []byte) []byte {
	dst = segment.AppendLength(dst, len(data))
	dst = le.AppendUint64(dst, uint64(nanos))
	return append(dst, data...)
}

func appendEvent(dst []byte, nanos int64, input uint64, data []byte) []byte {
	dst = segment.AppendLength(dst, len(data))
	dst = le.AppendUint64(dst, uint64(nanos))
	dst = le.AppendUint64(dst, input<<1)
	return append(dst, data...)
}

// The functions below take a record without its length.

func nanosOf(record []byte) int64 { return int64(le.Uint64(record)) }

// causeOf returns an event's input, and whether it is that input's last event.
func causeOf(event []byte) (input uint64, last bool) {
	cause := le.Uint64(event[causeOffset:])
	return cause >> 1, cause&lastFlag != 0
}

func timeOf(nanos int64) time.Time { return time.Unix(0, nanos).UTC() }

func inputOf(seq uint64, record []byte) Input {
	return Input{Seq: seq, Time: timeOf(nanosOf(record)), Data: record[inputPrefix:]}
}

func eventOf(seq uint64, record []byte) Event {
	input, last := causeOf(record)
	return Event{Seq: seq, Input: input, Time: timeOf(nanosOf(record)), Last: last, Data: record[eventPrefix:]}
}

// cutEvent splits the first of some event records from the rest.
func cutEvent(records []byte) (event, rest []byte) { return segment.Cut(records, eventPrefix) }

// eachEvent yields each of some event records.
func eachEvent(records []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for len(records) > 0 {
			var event []byte
			if event, records = cutEvent(records); !yield(event) {
				return
			}
		}
	}
}
