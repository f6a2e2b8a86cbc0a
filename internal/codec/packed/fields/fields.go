// Package fields splits records of JSON, other text or Protobuf into what they share and
// the values that vary, and joins them again to exactly the same bytes.
//
// A record is read as a sequence of steps. A step is a literal, such as `,"price":`, and
// then one value of a field. A field is named by its path in the record, so its values
// stay together whatever else the record holds. Steps that occur together form a
// template. A template has each field only once, so an array is a run of one template.
//
// Splitting needs no schema and never depends on a record being valid. Whatever is not
// understood stays in a literal or a string. docs/packed.md defines how values print.
package fields

import "encoding/binary"

// Limits bound the parts of a layout.
type Limits struct {
	Fields, Steps, Templates int
	// Listed bounds the steps of all templates, with one more for the end of each.
	Listed int
}

// The limits of the format, for a block's records and for the strings of one of their fields.
var (
	OfRecords = Limits{Fields: maxFields, Steps: 1 << 13, Templates: 1 << 13, Listed: 1<<16 - 1}
	OfStrings = Limits{Fields: 1 << 8, Steps: 1 << 10, Templates: 1 << 10, Listed: 1 << 13}
)

// The limits that every layout has.
const (
	// MaxValues bounds the values of a field.
	MaxValues  = 1 << 14
	MaxRuns    = 1<<16 - 1
	MaxStrings = 1 << 15
	maxFields  = 1 << 10
	// maxTaken bounds the steps that it takes to join all records.
	maxTaken = 1 << 20
	// maxDepth bounds the sections that are open at once.
	maxDepth = 16
)

var le = binary.LittleEndian

// A Kind says how a field's values print.
type Kind uint8

// The kinds, as they are numbered in the format.
const (
	// String values are indexes into [Layout.Strings].
	String Kind = iota
	Decimal
	Time
	Hex
	Varint
	Fixed32
	Fixed64
	// Kinds is their number.
	Kinds
)

// An Action is what a step does after its literal.
type Action uint16

// The actions, as they are numbered in the format.
const (
	// End ends the record.
	End Action = iota
	// Open begins a section that is preceded by its length as a varint, and Close ends it.
	Open
	Close
	// FirstField + n prints the next value of field n.
	FirstField
)

// A Step is a literal and an action.
type Step struct {
	Literal []byte
	Action  Action
}

// A Field is the values at one path.
type Field struct {
	Kind   Kind
	Values []uint64
	// Forms says how each value is written, such as with how many digits. If it is nil, all
	// have Form.
	Forms []uint64
	Form  uint64
	// Records gives the record that each value is in. Fields may share its memory.
	Records []uint16
}

// A Layout is some records, taken apart.
type Layout struct {
	Steps  []Step
	Fields []Field
	// Templates are lists of indexes into Steps.
	Templates [][]uint16
	// Run i takes the steps of template Runs[i], 1 + Repeats[i] times over.
	Runs, Repeats []uint64
	// RunRecords gives the record that each run begins in.
	RunRecords []uint16
	Strings    [][]byte

	locator locator
}

// resize returns n elements that hold anything, in s's memory if that is enough.
func resize[T any](s []T, n int) []T {
	if cap(s) < n {
		return make([]T, n, n+n/8)
	}
	return s[:n]
}
