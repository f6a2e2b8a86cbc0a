package fields

import "encoding/binary"

// The wire types of Protobuf, other than its obsolete groups.
const (
	wireVarint  = 0
	wireFixed64 = 1
	wireBytes   = 2
	wireFixed32 = 5
)

// uvarint reads a varint in its shortest form, which is the only one that prints as it was.
func uvarint(b []byte) (value uint64, size int) {
	if len(b) > 0 && b[0] < 0x80 {
		return uint64(b[0]), 1
	}
	if value, size = binary.Uvarint(b); size <= 0 || b[size-1] == 0 {
		return 0, 0
	}
	return value, size
}

// A member is one field of a message.
type member struct {
	tag, value uint64
	// The tag ends at start. The length of bytes lies between there and content.
	start, content, end int
}

// memberAt reads the member at b[i], and reports whether it is sound.
func memberAt(b []byte, i int) (m member, ok bool) {
	const mostTag = 1 << 20
	var size int
	if m.tag, size = uvarint(b[i:]); m.tag < 8 || m.tag > mostTag {
		return m, false
	}
	m.start = i + size
	switch m.tag & 7 {
	case wireVarint:
		m.value, size = uvarint(b[m.start:])
	case wireFixed64:
		size = 8
	case wireFixed32:
		size = 4
	case wireBytes:
		if m.value, size = uvarint(b[m.start:]); size == 0 || m.value > uint64(len(b)) {
			return m, false
		}
		m.content, size = m.start+size, size+int(m.value)
	default:
		return m, false
	}
	m.end = m.start + size
	return m, size > 0 && m.end <= len(b)
}

// IsProtobuf reports whether b is the wire format of a message with at least one field.
func IsProtobuf(b []byte) bool {
	for i := 0; i < len(b); {
		m, ok := memberAt(b, i)
		if !ok {
			return false
		}
		i = m.end
	}
	return len(b) > 0
}

// message splits text[i:end], which is a sound message. name stands for its own tag.
func (s *Splitter) message(name uint64, i, end, depth int) {
	for b := s.text[:end]; i < end && !s.full; {
		m, _ := memberAt(b, i)
		switch path := mix(name, m.tag); m.tag & 7 {
		case wireVarint:
			s.value(Varint, path, m.start, m.end, m.value, 0)
		case wireFixed64:
			s.value(Fixed64, path, m.start, m.end, le.Uint64(b[m.start:]), 0)
		case wireFixed32:
			s.value(Fixed32, path, m.start, m.end, uint64(le.Uint32(b[m.start:])), 0)
		default:
			s.act(Open, m.start, m.content)
			s.content(path, m.content, m.end, depth+1)
			s.act(Close, m.end, m.end)
		}
		i = m.end
	}
}

// content splits what only a schema could tell for certain: a string, a message, or packed
// numbers. A guess that has failed once at a path is not made there again, since an id or a
// hash passes for one of the others now and then.
func (s *Splitter) content(path uint64, from, to, depth int) {
	b := s.text[from:to]
	// A message whose first field is a long string is printable too.
	if len(b) == 0 || b[0] != '\n' && isPrintable(b) {
		s.scalar(path, from, to)
		return
	}
	holds := func(guess uint64, test func([]byte) bool) bool {
		if _, failed := s.survey.opaque[path+guess]; failed {
			return false
		}
		ok := test(b)
		if !ok {
			s.survey.opaque[path+guess] = struct{}{}
		}
		return ok
	}
	switch {
	case depth < maxDepth && holds(0, IsProtobuf):
		s.message(path, from, to, depth)
	case holds(1, areFloats(8)):
		for ; from < to; from += 8 {
			s.value(Fixed64, path, from, from+8, le.Uint64(s.text[from:]), 0)
		}
	case holds(2, areFloats(4)):
		for ; from < to; from += 4 {
			s.value(Fixed32, path, from, from+4, uint64(le.Uint32(s.text[from:])), 0)
		}
	case holds(3, areVarints):
		for from < to {
			value, size := uvarint(s.text[from:to])
			s.value(Varint, path, from, from+size, value, 0)
			from += size
		}
	default:
		s.string(path, from, to)
	}
}

// areFloats tests for floating-point numbers of a size, with the exponents of everyday ones.
func areFloats(size int) func([]byte) bool {
	return func(b []byte) bool {
		least, most := 0x3d, 0x43
		if size == 4 {
			least, most = 0x30, 0x50
		}
		for i := size - 1; i < len(b); i += size {
			if top := int(b[i] & 0x7f); !within(top, least, most) && top|int(b[i-1]) != 0 {
				return false
			}
		}
		return len(b)%size == 0
	}
}

func areVarints(b []byte) bool {
	for len(b) > 0 {
		_, size := uvarint(b)
		if size == 0 {
			return false
		}
		b = b[size:]
	}
	return true
}
