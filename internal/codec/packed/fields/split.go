package fields

import (
	"bytes"
	"slices"

	"github.com/daybook/daybook/internal/cores"
)

// A Record is some bytes to split.
type Record struct {
	Bytes []byte
	// Head is how many of them, in whole 4-byte words, are numbers that precede its own format.
	Head int
}

// A Splitter takes records apart. It keeps only memory from one call to the next. The zero
// value is ready to use.
type Splitter struct {
	layout Layout
	survey survey
	// inner is set for the strings of a field, which have no strings of their own.
	inner, protobuf bool
	limits          Limits

	steps, paths, templates, strings interner
	fields                           []fieldState
	tokens                           []token
	mostTokens                       int
	full                             bool
	chain                            []link
	last                             int
	// row counts the templates taken so far. The steps of the one in hand are at the end
	// of listed, from rowStart on.
	row, rowStart int
	listed        []byte

	// text is the record in hand, and done is how much of it the steps so far cover.
	text  []byte
	done  int
	clock clock
	json  jsonState

	// values and forms have those of one field after another. varied has the forms that still vary
	// once they are settled.
	values, varied []uint64
	forms          []uint32
	lists          []uint16
}

// A link is a step's tag, and the step that last followed it.
type link struct {
	tag  uint64
	next int
}

type fieldState struct {
	count, row int
	// next is where its next value goes, while they are sorted.
	next int
	// In the survey, seen has a bit for the hash of each value, and changes counts those unlike the last.
	seen, last uint64
	changes    int
}

// A token is a value before it has been sorted into its field.
type token struct {
	low, high uint32
	// rest has the field in its low bits, and the form above those.
	rest uint32
}

const fieldBits = 11

func (t token) value() uint64 { return uint64(t.low) | uint64(t.high)<<32 }
func (t token) field() uint32 { return t.rest % (1 << fieldBits) }
func (t token) form() uint32  { return t.rest >> fieldBits }

// Split returns the layout of records, which is valid until the next call and points into them.
// It returns nil if the records share too little, if they have more than mostValues, or if a
// sample shows that they are better left whole. asMatches is about what a search for matches makes of them.
func (s *Splitter) Split(records []Record, protobuf bool, mostValues, asMatches int) *Layout {
	s.inner, s.protobuf, s.limits = false, protobuf, OfRecords
	return s.split(records, mostValues, asMatches)
}

// SplitStrings is Split for the strings of one field, such as ids or messages with numbers
// in them. The layout has no field of strings.
func (s *Splitter) SplitStrings(records []Record, mostValues int) *Layout {
	s.inner, s.protobuf, s.limits = true, false, OfStrings
	return s.split(records, mostValues, mostValues*3/8)
}

// Held returns about how many bytes it, and what writes its layouts, has come to keep for values,
// strings and steps.
func (s *Splitter) Held() int {
	return 24*cap(s.tokens) + 8*cap(s.varied) + 96*cap(s.strings.texts) + 128*cap(s.layout.Steps)
}

func (s *Splitter) split(records []Record, mostValues, asMatches int) *Layout {
	if s.mostTokens = mostValues; !s.takeSurvey(records, asMatches) {
		return nil
	}
	s.reset()
	size := 0
	for _, r := range records {
		if s.record(r); s.full {
			return nil
		}
		size += len(r.Bytes)
	}
	if s.inner && s.unshared() > size/3 {
		return nil
	}
	return s.finish(len(records))
}

// unshared is about how many bytes the steps and templates take.
func (s *Splitter) unshared() int {
	size := len(s.listed) / 2
	for _, step := range s.layout.Steps {
		size += len(step.Literal)
	}
	return size
}

func (s *Splitter) reset() {
	for _, t := range [...]*interner{&s.steps, &s.paths, &s.templates, &s.strings} {
		t.reset()
	}
	l := &s.layout
	l.Steps, l.Fields, l.Runs, l.Repeats = l.Steps[:0], l.Fields[:0], l.Runs[:0], l.Repeats[:0]
	s.fields, s.tokens, s.listed = s.fields[:0], s.tokens[:0], s.listed[:0]
	s.chain, s.last, s.full, s.row, s.rowStart = s.chain[:0], 0, false, 1, 0
}

func (s *Splitter) record(r Record) {
	cores.Yield()
	s.text, s.done = r.Bytes, 0
	s.head(r.Head)
	switch from, end := s.done, len(s.text); {
	case s.inner:
		s.plain(from, end)
	case s.protobuf && IsProtobuf(s.text[from:]):
		s.message(0, from, end, 0)
	default:
		s.anyText(from)
	}
	s.act(End, len(s.text), len(s.text))
	s.endRow(true)
}

// head reads words as the tag of an idempotency key has them: a time follows the first.
func (s *Splitter) head(size int) {
	const path = 0x4ead
	for at := 0; at < size; at = s.done {
		if at == 4 && size >= 12 {
			s.value(Fixed64, path, at, at+8, le.Uint64(s.text[at:]), 0)
		} else {
			s.value(Fixed32, mix(path, uint64(at)), at, at+4, uint64(le.Uint32(s.text[at:])), 0)
		}
	}
}

// act adds a step without a field, which stands for text[from:to].
func (s *Splitter) act(a Action, from, to int) {
	literal := s.text[s.done:from]
	step, isNew := s.stepOf(uint64(a), literal)
	if isNew {
		s.addStep(literal, a)
	}
	s.listed, s.done = le.AppendUint16(s.listed, uint16(step)), to
}

// stepOf first tries the step that came next the last time, which spares hashing the literal.
func (s *Splitter) stepOf(tag uint64, literal []byte) (step int, isNew bool) {
	if len(s.chain) > 0 {
		if step = s.chain[s.last].next; s.chain[step].tag == tag && bytes.Equal(s.steps.texts[step], literal) {
			s.last = step
			return step, false
		}
	}
	if step, isNew = s.steps.number(tag, literal); isNew {
		s.chain = append(s.chain, link{tag: tag})
	}
	s.chain[s.last].next, s.last = step, step
	return step, isNew
}

func (s *Splitter) addStep(literal []byte, a Action) {
	s.layout.Steps = append(s.layout.Steps, Step{Literal: literal, Action: a})
	s.full = s.full || len(s.layout.Steps) > s.limits.Steps
}

// value adds a step whose value prints as text[from:to].
func (s *Splitter) value(kind Kind, path uint64, from, to int, value, form uint64) {
	literal, tag := s.text[s.done:from], path<<8|uint64(FirstField)+uint64(kind)
	for s.done = to; !s.full; tag += 1 << 8 {
		step, isNew := s.stepOf(tag, literal)
		if isNew {
			s.addStep(literal, FirstField+Action(s.fieldOf(kind, tag)))
		}
		field := s.layout.Steps[step].Action - FirstField
		f := &s.fields[field]
		if f.count == MaxValues {
			continue // in a further field
		}
		if f.row == s.row {
			s.endRow(false)
		}
		f.count, f.row = f.count+1, s.row
		s.listed = le.AppendUint16(s.listed, uint16(step))
		s.tokens = append(s.tokens, token{uint32(value), uint32(value >> 32), uint32(form)<<fieldBits | uint32(field)})
		s.full = s.full || len(s.tokens) > s.mostTokens
		return
	}
}

func (s *Splitter) fieldOf(kind Kind, tag uint64) int {
	field, isNew := s.paths.number(tag, nil)
	if isNew {
		s.fields, s.layout.Fields = append(s.fields, fieldState{}), append(s.layout.Fields, Field{Kind: kind})
		s.full = s.full || len(s.fields) > s.limits.Fields
	}
	return field
}

func (s *Splitter) string(path uint64, from, to int) {
	if !s.full {
		n, _ := s.strings.number(0, s.text[from:to])
		s.value(String, path, from, to, uint64(n), 0)
		s.full = s.full || n >= MaxStrings
	}
}

// scalar adds text[from:to] as a number or a time if all of it is one, and else as a string.
func (s *Splitter) scalar(path uint64, from, to int) {
	if b := s.text[from:to]; len(b) > 0 && (isDigit(b[0]) || b[0] == '-') {
		if value, form, size := parseDecimal(b); size == len(b) {
			s.value(Decimal, path, from, to, value, form)
			return
		}
		if value, form, size := s.clock.parse(b); size == len(b) {
			s.value(Time, path, from, to, value, form)
			return
		}
	}
	s.string(path, from, to)
}

func (s *Splitter) endRow(endsRecord bool) {
	l := &s.layout
	template, isNew := s.templates.number(0, s.listed[s.rowStart:])
	if !isNew {
		s.listed = s.listed[:s.rowStart]
	}
	s.row, s.rowStart = s.row+1, len(s.listed)
	if last := len(l.Runs) - 1; !endsRecord && last >= 0 && l.Runs[last] == uint64(template) {
		l.Repeats[last]++
		return
	}
	l.Runs, l.Repeats = append(l.Runs, uint64(template)), append(l.Repeats, 0)
	s.full = s.full || len(l.Runs) > MaxRuns || template >= s.limits.Templates || len(s.listed)/2+len(s.templates.texts) > s.limits.Listed
}

// finish sorts the tokens into their fields.
func (s *Splitter) finish(records int) *Layout {
	l := &s.layout
	l.Strings, l.Templates, s.lists = s.strings.texts, l.Templates[:0], resize(s.lists, len(s.listed)/2)
	lists := s.lists
	for _, listed := range s.templates.texts {
		n := len(listed) / 2
		for i := range n {
			lists[i] = le.Uint16(listed[2*i:])
		}
		l.Templates, lists = append(l.Templates, lists[:n]), lists[n:]
	}
	if !l.Locate(records, s.mostTokens) {
		return nil
	}

	s.values, s.forms = resize(s.values, len(s.tokens)), resize(s.forms, len(s.tokens))
	end := 0
	for i := range s.fields {
		f := &s.fields[i]
		f.next, end = end, end+f.count
	}
	for _, t := range s.tokens {
		f := &s.fields[t.field()]
		s.values[f.next], s.forms[f.next] = t.value(), t.form()
		f.next++
	}
	s.varied = s.varied[:0]
	for i, state := range s.fields {
		f, start, kept := &l.Fields[i], state.next-state.count, len(s.varied)
		s.varied = slices.Grow(s.varied, state.count)[:kept+state.count]
		f.Values, f.Forms = s.values[start:state.next], s.varied[kept:]
		for row, form := range s.forms[start:state.next] {
			f.Forms[row] = uint64(form)
		}
		if f.settle(); f.Forms == nil {
			s.varied = s.varied[:kept]
		}
	}
	return l
}

// settle makes a field's forms as alike as they can be.
func (f *Field) settle() {
	cores.Yield()
	switch f.Kind {
	case Decimal:
		settleDecimals(f.Values, f.Forms)
	case Time:
		settleTimes(f.Values, f.Forms)
	case Fixed32, Fixed64:
		settleFixed(f.Kind, f.Values, f.Forms)
	default:
	}
	if f.Form = f.Forms[0]; allEqual(f.Forms) {
		f.Forms = nil
	}
}
