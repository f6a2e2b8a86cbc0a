package record

import (
	"math"

	"github.com/daybook/daybook/internal/segment"
)

// An input of a call that had an idempotency key has keyedTime in its prefix, and a tag before its
// data: the magic, the role, the real time, and what the role adds.
const (
	keyedTime = math.MinInt64
	tagMagic  = "KEY"

	roleOffset = InputPrefix + len(tagMagic)
	timeOffset = roleOffset + 1
	keyOffset  = timeOffset + 8
	sizeOffset = keyOffset + len(Digest{})

	// MaxTag is the most that a key adds to a record.
	MaxTag = sizeOffset + 8 - InputPrefix
)

// A Digest stands for a caller and its idempotency key.
type Digest [12]byte

// A Role is the part that an input has in a call with a key.
type Role byte

const (
	// Unkeyed is an input of a call without a key.
	Unkeyed Role = iota
	// Only is the one input of its call.
	Only
	// First is the first of several.
	First
	// Next is each of the others.
	Next
	// Between is a timer that fired between two of them.
	Between
)

// A Tag ties an input to the key of its call. Only and First have a Digest.
type Tag struct {
	Role   Role
	Digest Digest
	// Count and CRC are those of the data of all the call's inputs, in a First tag. A crash may
	// leave fewer in the log.
	Count, CRC uint32
}

// Begins reports whether the input is the first of a call with a key.
func (t Tag) Begins() bool { return t.Role == Only || t.Role == First }

// dataOffsets gives where the data begins in a record of each role.
var dataOffsets = [...]int{Unkeyed: InputPrefix, Only: sizeOffset, First: InputPrefix + MaxTag, Next: keyOffset, Between: keyOffset}

// roleOf takes a record with no valid tag for a plain one, as release 1 could write with that time.
func roleOf(record []byte) Role {
	if int64(le.Uint64(record)) != keyedTime || len(record) < keyOffset || string(record[InputPrefix:roleOffset]) != tagMagic {
		return Unkeyed
	}
	if role := Role(record[roleOffset]); role <= Between && len(record) >= dataOffsets[role] {
		return role
	}
	return Unkeyed
}

// AppendTagged is [AppendInput] with a tag, which may be the zero value.
func AppendTagged(dst []byte, nanos int64, tag *Tag, data []byte) []byte {
	if tag.Role == Unkeyed {
		return AppendInput(dst, nanos, data)
	}
	dst = segment.AppendLength(dst, dataOffsets[tag.Role]-InputPrefix+len(data))
	dst = append(append(le.AppendUint64(dst, -keyedTime), tagMagic...), byte(tag.Role))
	dst = le.AppendUint64(dst, uint64(nanos))
	if tag.Begins() {
		dst = append(dst, tag.Digest[:]...)
	}
	if tag.Role == First {
		dst = le.AppendUint32(le.AppendUint32(dst, tag.Count), tag.CRC)
	}
	return append(dst, data...)
}

// TagOf returns the tag of an input record, which is given without its length.
func TagOf(input []byte) Tag {
	tag := Tag{Role: roleOf(input)}
	if tag.Begins() {
		tag.Digest = Digest(input[keyOffset:])
	}
	if tag.Role == First {
		tag.Count, tag.CRC = le.Uint32(input[sizeOffset:]), le.Uint32(input[sizeOffset+4:])
	}
	return tag
}

// AnyKeyed reports whether any of some whole input records has a tag.
func AnyKeyed(records []byte) bool {
	for len(records) > 0 {
		var input []byte
		if input, records = segment.Cut(records, InputPrefix); roleOf(input) != Unkeyed {
			return true
		}
	}
	return false
}
