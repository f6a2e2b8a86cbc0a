package fields

import (
	"bytes"
	"slices"
)

// A container is an object or an array that is open.
type container struct {
	// name stands for its key. A field's path is that of its container and its own key, and
	// no more, so that the levels of a tree share their fields.
	name, path     uint64
	isArray, isMap bool
	// index is the element in hand, if those of this array have a field each.
	index   uint64
	isTuple bool
}

type jsonState struct{ open []container }

const (
	// maxTuple is how many leading elements of an array within an array have their own fields.
	maxTuple = 12
	// Deeper containers share the paths of their parents.
	maxNesting = 64
	anyKey     = 0x6b6579
)

// IsText reports whether a record is text, perhaps JSON after a few other bytes.
func IsText(b []byte) bool { return isPrintable(b[:min(len(b), 128)]) || jsonStart(b) >= 0 }

func isPrintable(b []byte) bool {
	for _, c := range b {
		if c < ' ' && c != '\n' && c != '\t' && c != '\r' && c != 0x1b {
			return false
		}
	}
	return true
}

// jsonStart returns where JSON seems to begin, or -1. It may have been cut from a larger record.
func jsonStart(b []byte) int {
	const farthest = 256
	near := b[:min(len(b), farthest)]
	rest := bytes.TrimLeft(near, " \t\r\n")
	if len(rest) > 1 && (rest[0] == '{' || rest[0] == '[' && (b[len(b)-1] == ']' || bytes.IndexByte([]byte("[{\"\r\n"), rest[1]) >= 0)) {
		return 0
	}
	key, _, found := bytes.Cut(near, []byte(`":`))
	if !found {
		return -1
	}
	return bytes.LastIndexByte(key, '"')
}

// anyText splits the record from an offset on, as JSON as far as that goes.
func (s *Splitter) anyText(from int) {
	start := jsonStart(s.text[from:])
	end := from + start
	if start < 0 {
		end = len(s.text)
	}
	if isPrintable(s.text[from:min(end, from+128)]) {
		s.plain(from, end)
	} else {
		s.string(0, from, end)
	}
	if start >= 0 {
		s.splitJSON(end)
	}
}

// closingQuote returns the end of the string that begins at i, or len(b).
func closingQuote(b []byte, i int) int {
	for start := i; ; i++ {
		n := bytes.IndexByte(b[i:], '"')
		if n < 0 {
			return len(b)
		}
		i += n
		escapes := 0
		for i-escapes > start && b[i-escapes-1] == '\\' {
			escapes++
		}
		if escapes%2 == 0 {
			return i
		}
	}
}

var endsWord = func() (set [256]bool) {
	for _, c := range []byte(" \t\r\n,:\"{}[]") {
		set[c] = true
	}
	return set
}()

// splitJSON accepts any bytes.
func (s *Splitter) splitJSON(i int) {
	b, open := s.text, s.json.open[:0]
	var in container
	// name is that of the member in hand, and path that of its next value.
	var name, path uint64
	for i < len(b) && !s.full {
		switch c := b[i]; c {
		case ' ', '\t', '\r', '\n', ':':
			i++
		case ',':
			if i++; in.isArray {
				if in.isTuple && in.index < maxTuple {
					in.index++
				}
				name, path = in.name, in.path+in.index
			}
		case '{', '[':
			if i++; len(open) == maxNesting {
				continue
			}
			open = append(open, in)
			if c == '[' {
				if in.isArray {
					path = in.path
				}
				path = mix(path, '[')
				in = container{name: name, path: path, isArray: true, isTuple: in.isArray || len(open) == 1}
				continue
			}
			if in = (container{name: name, isMap: slices.Contains(s.survey.maps, name)}); s.survey.taking && !in.isMap {
				s.survey.addObject(name)
			}
		case '}', ']':
			if i++; len(open) > 0 {
				in, open = open[len(open)-1], open[:len(open)-1]
			}
		case '"':
			from, to := i+1, closingQuote(b, i+1)
			for i = to + 1; i < len(b) && b[i] == ' '; {
				i++
			}
			if i < len(b) && b[i] == ':' {
				name = s.key(in, from, to)
				path = mix(in.name, name)
			} else {
				s.scalar(path, from, to)
				path += maxTuple + 1
			}
		default:
			i = s.bare(path, i)
			path += maxTuple + 1
		}
	}
	s.json.open = open
}

// key returns the name of the member whose key is text[from:to].
func (s *Splitter) key(in container, from, to int) uint64 {
	// Keys that the survey has not seen coming must not use up the fields.
	if in.isMap || len(s.fields) > maxFields*3/4 {
		s.scalar(mix(in.name, 0), from, to)
		if in.isMap {
			return mix(in.name, anyKey)
		}
		return anyKey
	}
	name := pathOf(s.text[from:to])
	if s.survey.taking {
		s.survey.addKey(in.name, name, s.text[from:to])
	}
	return name
}

// bare adds the number or the word at i, and returns its end.
func (s *Splitter) bare(path uint64, i int) int {
	b := s.text
	value, form, size := parseDecimal(b[i:])
	switch {
	case size > 0:
		s.value(Decimal, path, i, i+size, value, form)
		if i += size; i+1 < len(b) && b[i]|0x20 == 'e' {
			i++ // the exponent is the next value
		}
		return i
	case b[i] == '-' || b[i] == '+':
		return i + 1
	}
	end := i + 1
	for end < len(b) && !endsWord[b[end]] {
		end++
	}
	s.string(path, i, end)
	return end
}
