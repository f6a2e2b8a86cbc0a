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

// The limits of the format.
const (
	// MaxValues bounds the values of a field, the runs, and the steps of all templates.
	MaxValues = 1<<16 - 1
	MaxFields = 1 << 10
	MaxSteps  = 1 << 14
	// maxTaken bounds the steps that it takes to join all records.
	maxTaken = 1 << 20
	// maxDepth bounds the sections that are open at once.
	maxDepth = 16
)

var le = binary.LittleEndian

// A Kind says how a field's values print.
type Kind uint8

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
	// Records gives the record that each value is in.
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

	// memory holds the Records of all fields.
	memory []uint16
}

// Locate finds the Records of the fields and the runs, and returns the number of values. It
// reports whether the runs make so many records within the limits, and at most that many values.
func (l *Layout) Locate(records, mostValues int) (values int, ok bool) {
	var counts [MaxFields]int
	taken, ended := 0, 0
	for i, t := range l.Runs {
		if t >= uint64(len(l.Templates)) || l.Repeats[i] > MaxValues {
			return 0, false
		}
		times, steps := 1+int(l.Repeats[i]), l.Templates[t]
		if len(steps) == 0 || len(steps) > (maxTaken-taken)/times {
			return 0, false
		}
		taken += times * len(steps)
		for _, s := range steps {
			if a := l.Steps[s].Action; a >= FirstField {
				counts[a-FirstField] += times
				values += times
			} else if a == End {
				ended += times
			}
		}
	}
	if ended != records || values > mostValues {
		return 0, false
	}
	l.memory = resize(l.memory, values)
	// next[n] is where field n's next record goes.
	var next [MaxFields]int
	for n, at := 0, 0; n < len(l.Fields); n++ {
		if counts[n] == 0 || counts[n] > MaxValues {
			return 0, false
		}
		l.Fields[n].Records, next[n] = l.memory[at:at+counts[n]], at
		at += counts[n]
	}
	l.RunRecords = resize(l.RunRecords, len(l.Runs))
	var record uint16
	for i, t := range l.Runs {
		l.RunRecords[i] = record
		for range 1 + l.Repeats[i] {
			for _, s := range l.Templates[t] {
				if a := l.Steps[s].Action; a >= FirstField {
					at := &next[(a-FirstField)%MaxFields]
					l.memory[*at] = record
					*at++
				} else if a == End {
					record++
				}
			}
		}
	}
	return values, true
}

// resize returns n elements that hold anything, in s's memory if that is enough.
func resize[T any](s []T, n int) []T {
	if cap(s) < n {
		return make([]T, n, n+n/8)
	}
	return s[:n]
}
