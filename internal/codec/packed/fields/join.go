package fields

import (
	"encoding/binary"
	"slices"

	"github.com/daybook/daybook/internal/cores"
)

const (
	// wide is how many bytes are moved at once, whatever the length of what is wanted.
	wide = 32
	// Slack is how far Join may write beyond its limit.
	Slack = 4 * wide
)

// A Joiner puts records together again. It keeps only memory from one layout to the next.
type Joiner struct {
	cursors []cursor
	// ops has the steps of all templates, and programs says where each template's are.
	ops      []op
	programs [][]op
	// text has the literals of the ops.
	text   []byte
	starts []uint32
}

// A cursor is a field and its next value.
type cursor struct {
	Field
	next  int
	clock clock
	head  head
	// constant says that all its values print alike.
	constant bool
}

// An op is a step, with any steps before it whose values never change as part of its literal.
type op struct {
	start, size uint32
	// field is only for the code of a kind.
	field uint16
	code  uint8
}

// The code of an op is the kind of its field, or one of these.
const (
	opEnd = uint8(Kinds) + iota
	opOpen
	opClose
	opLiteral
)

// compile makes a program of each template, and reports whether all strings exist.
func (j *Joiner) compile(l *Layout) bool {
	j.cursors, j.text = resize(j.cursors, len(l.Fields)), j.text[:0]
	for i, f := range l.Fields {
		if f.Kind == String && slices.Max(f.Values) >= uint64(len(l.Strings)) {
			return false
		}
		j.cursors[i] = cursor{Field: f, constant: f.Forms == nil && allEqual(f.Values)}
	}
	// The literal of step i is text[starts[i]:starts[i+1]], and has the value of a constant field.
	j.starts = append(j.starts[:0], 0)
	for _, s := range l.Steps {
		if j.text = append(j.text, s.Literal...); s.Action >= FirstField {
			if c := &j.cursors[s.Action-FirstField]; c.constant {
				j.addConstant(c, l.Strings)
			}
		}
		j.starts = append(j.starts, uint32(len(j.text)))
	}
	steps := 0
	for _, t := range l.Templates {
		steps += len(t)
	}
	j.ops, j.programs = resize(j.ops, steps)[:0], j.programs[:0]
	for _, t := range l.Templates {
		first := len(j.ops)
		for _, s := range t {
			j.addOp(l.Steps[s].Action, j.starts[s], j.starts[s+1], len(j.ops) > first)
		}
		j.programs = append(j.programs, j.ops[first:])
	}
	j.text = slices.Grow(j.text, wide)
	return true
}

func allEqual(values []uint64) bool {
	return !slices.ContainsFunc(values, func(v uint64) bool { return v != values[0] })
}

// addConstant prints a field's value into the text, or else takes it to vary.
func (j *Joiner) addConstant(c *cursor, strings [][]byte) {
	if c.Kind != String {
		j.text = slices.Grow(j.text, Slack)
		j.text = j.text[:c.put(j.text[:cap(j.text)], len(j.text), c.Values[0], c.Form)]
	} else if s := strings[c.Values[0]]; len(s) <= 2*wide {
		j.text = append(j.text, s...)
	} else {
		c.constant = false
	}
}

// addOp adds a step. If that follows a mere literal, which also precedes it in the text, the two become one.
func (j *Joiner) addOp(a Action, start, end uint32, follows bool) {
	o := op{start: start, size: end - start, code: opLiteral}
	if a < FirstField {
		o.code = opEnd + uint8(a)
	} else if c := &j.cursors[a-FirstField]; !c.constant {
		o.code, o.field = uint8(c.Kind), uint16(a-FirstField)
	}
	if follows {
		if last := &j.ops[len(j.ops)-1]; last.code == opLiteral && last.start+last.size == start {
			o.start, o.size = last.start, last.size+o.size
			*last = o
			return
		}
	}
	j.ops = append(j.ops, o)
}

// yieldEvery is how many records of a usual size are joined in about 20 µs.
const yieldEvery = 64

// Join appends the records of a layout that has been located to dst, and their sizes to sizes.
// It reports whether the layout is sound, and leaves [Slack] bytes of dst's capacity free.
func (j *Joiner) Join(dst []byte, sizes []uint64, l *Layout) ([]byte, []uint64, bool) {
	if !j.compile(l) {
		return dst, sizes, false
	}
	var open [maxDepth]int
	out, text := dst[:cap(dst)], j.text[:cap(j.text)]
	at, start, limit, depth := len(dst), len(dst), cap(dst)-Slack, 0
	for i, t := range l.Runs {
		program := j.programs[t]
		for range 1 + l.Repeats[i] {
			for _, o := range program {
				if at+int(o.size) > limit {
					return dst, sizes, false
				}
				if o.size <= wide {
					move(out[at:at+wide], text[o.start:uint(o.start)+wide])
				} else {
					copy(out[at:], text[o.start:][:o.size])
				}
				if at += int(o.size); o.code < opEnd {
					c := &j.cursors[o.field]
					v, form := c.Values[c.next], c.Form
					if c.Forms != nil {
						form = c.Forms[c.next]
					}
					c.next++
					switch {
					case o.code == uint8(Decimal) && form == 0 && v-1e8 < 1e16-1e8:
						at = c.head.put(out, at, v)
					case o.code == uint8(Decimal):
						at = putDecimal(out, at, v, form)
					case o.code != uint8(String):
						at = c.put(out, at, v, form)
					case len(l.Strings[v]) <= wide && cap(l.Strings[v]) >= wide:
						move(out[at:at+wide], l.Strings[v][:wide])
						at += len(l.Strings[v])
					default:
						at += copy(out[at:], l.Strings[v])
					}
					continue
				}
				switch {
				case o.code == opLiteral:
				case o.code == opEnd && depth == 0:
					sizes, start = append(sizes, uint64(at-start)), at
					if len(sizes)%yieldEvery == 0 {
						cores.Yield()
					}
				case o.code == opOpen && depth < maxDepth:
					at++
					open[depth], depth = at, depth+1
				case o.code == opClose && depth > 0:
					depth--
					at = closeSection(out, open[depth], at)
				default:
					return dst, sizes, false
				}
			}
		}
	}
	return out[:at], sizes, start == at && at <= limit
}

// move copies in two halves, which the compiler does without a call.
func move(dst, src []byte) {
	*(*[wide / 2]byte)(dst) = [wide / 2]byte(src)
	*(*[wide / 2]byte)(dst[wide/2:]) = [wide / 2]byte(src[wide/2:])
}

// put prints a value that is no string at out[at], and returns its end.
func (c *cursor) put(out []byte, at int, v, form uint64) int {
	switch c.Kind {
	case Decimal:
		return putDecimal(out, at, v, form)
	case Time:
		return c.clock.put(out, at, v, form)
	case Hex:
		return putHex(out, at, v, form)
	case Varint:
		return at + binary.PutUvarint(out[at:], v)
	case Fixed32:
		le.PutUint32(out[at:], uint32(fixedBits(Fixed32, v, form)))
		return at + 4
	default:
		le.PutUint64(out[at:], fixedBits(Fixed64, v, form))
		return at + 8
	}
}

// closeSection puts the length of out[start:end] before it, where there is room for one byte.
// It returns the new end.
func closeSection(out []byte, start, end int) int {
	size := end - start
	if size < 0x80 {
		out[start-1] = byte(size)
		return end
	}
	var length [binary.MaxVarintLen64]byte
	n := binary.PutUvarint(length[:], uint64(size))
	copy(out[start-1+n:], out[start:end])
	copy(out[start-1:], length[:n])
	return end - 1 + n
}
