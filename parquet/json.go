package parquet

import (
	"bytes"
	"encoding/json"
	"iter"
	"math"
	"unicode/utf16"
	"unicode/utf8"
)

// Package json would copy each value, which is slow for small records and takes too much memory
// for large ones. So flat objects are scanned here, and it only checks what is nested.

// scanObject calls visit with each field's name, in its quotes, and its value. It reports whether
// text is one JSON object in UTF-8.
func scanObject(text []byte, visit func(name, value []byte)) bool {
	i := skipSpace(text, 0)
	if at(text, i) != '{' || !utf8.Valid(text) {
		return false
	}
	i = skipSpace(text, i+1)
	for more := at(text, i) != '}'; more; {
		nameEnd := stringEnd(text, i)
		colon := skipSpace(text, nameEnd)
		if nameEnd == 0 || at(text, colon) != ':' {
			return false
		}
		start := skipSpace(text, colon+1)
		end := valueEnd(text, start)
		if end == 0 {
			return false
		}
		visit(text[i:nameEnd], text[start:end])
		i = skipSpace(text, end)
		more = at(text, i) == ','
		if more {
			i = skipSpace(text, i+1)
		}
	}
	return at(text, i) == '}' && skipSpace(text, i+1) == len(text)
}

// at gives 0 past the end.
func at(text []byte, i int) byte {
	if i < len(text) {
		return text[i]
	}
	return 0
}

func skipSpace(text []byte, i int) int {
	for i < len(text) && text[i] <= ' ' && (text[i] == ' ' || text[i] == '\n' || text[i] == '\t' || text[i] == '\r') {
		i++
	}
	return i
}

func skipDigits(text []byte, i int) int {
	for i < len(text) && text[i]-'0' <= 9 {
		i++
	}
	return i
}

// valueEnd, and the functions that it calls, return the index after the value at i, or 0 if it is not valid.
func valueEnd(text []byte, i int) int {
	switch at(text, i) {
	case '"':
		return stringEnd(text, i)
	case '{', '[':
		return nestedEnd(text, i)
	case 't', 'f', 'n':
		for _, word := range []string{"true", "false", "null"} {
			if bytes.HasPrefix(text[i:], []byte(word)) {
				return i + len(word)
			}
		}
	}
	return numberEnd(text, i)
}

var endsRun = func() (ends [256]bool) {
	for c := range ends {
		ends[c] = c < ' ' || c == '"' || c == '\\'
	}
	return ends
}()

func stringEnd(text []byte, i int) int {
	if at(text, i) != '"' {
		return 0
	}
	for i++; i < len(text); i++ {
		switch c := text[i]; {
		case !endsRun[c]:
		case c == '"':
			return i + 1
		case c == '\\' && escapes[at(text, i+1)] != 0:
			i++
		case escapedRune(text[i:]) < 0:
			return 0
		}
	}
	return 0
}

func nestedEnd(text []byte, start int) int {
	for i, depth := start, 0; i < len(text); i++ {
		switch text[i] {
		case '"':
			i = stringEnd(text, i) - 1
			if i < 0 {
				return 0
			}
		case '{', '[':
			depth++
		case '}', ']':
			depth--
			if depth > 0 {
				continue
			}
			if json.Valid(text[start : i+1]) {
				return i + 1
			}
			return 0
		}
	}
	return 0
}

func numberEnd(text []byte, i int) int {
	if at(text, i) == '-' {
		i++
	}
	end := skipDigits(text, i)
	if end > i+1 && text[i] == '0' {
		return 0
	}
	if end > i && at(text, end) == '.' {
		i = end + 1
		end = skipDigits(text, i)
	}
	if end > i && at(text, end)|0x20 == 'e' {
		i = end + 1
		if at(text, i) == '+' || at(text, i) == '-' {
			i++
		}
		end = skipDigits(text, i)
	}
	if end == i {
		return 0
	}
	return end
}

// escapes gives what a backslash and one character stand for.
var escapes = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

const escapedRuneSize = len(`\u0000`)

// escapedRune reads the \uXXXX that text begins with, or gives -1.
func escapedRune(text []byte) (r rune) {
	if len(text) < escapedRuneSize || text[0] != '\\' || text[1] != 'u' {
		return -1
	}
	for _, c := range text[2:escapedRuneSize] {
		switch letter := c | 0x20 - 'a'; {
		case c-'0' <= 9:
			r = r<<4 | rune(c-'0')
		case letter < 6:
			r = r<<4 | rune(letter+10)
		default:
			return -1
		}
	}
	return r
}

// pieceSize is how much of a large value is converted at a time.
const pieceSize = 48 << 10

// unquote returns the text of a valid value, in scratch if it has escapes. ok is false unless the
// value is a string that UTF-8 can hold, as it cannot half of a surrogate pair.
func unquote(value []byte, scratch *[]byte) (text []byte, ok bool) {
	if value[0] != '"' {
		return nil, false
	}
	text = value[1 : len(value)-1]
	if bytes.IndexByte(text, '\\') < 0 {
		return text, true
	}
	*scratch, _, ok = unescape((*scratch)[:0], text, math.MaxInt)
	return *scratch, ok
}

// unquoteLarge is [unquote] in pieces.
func unquoteLarge(value []byte, scratch *[]byte) (pieces iter.Seq[[]byte], ok bool) {
	each := func(yield func([]byte) bool) (ok bool) {
		for rest := value[1 : len(value)-1]; len(rest) > 0; {
			if *scratch, rest, ok = unescape((*scratch)[:0], rest, pieceSize); !ok || !yield(*scratch) {
				return false
			}
		}
		return true
	}
	return func(yield func([]byte) bool) { each(yield) }, value[0] == '"' && each(func([]byte) bool { return true })
}

// unescape appends the inside of a valid string to dst, until that has about limit bytes.
func unescape(dst, text []byte, limit int) (_, rest []byte, ok bool) {
	for len(text) > 0 && len(dst) < limit {
		if text[0] != '\\' {
			run, _, _ := bytes.Cut(text[:min(len(text), limit)], []byte{'\\'})
			dst, text = append(dst, run...), text[len(run):]
			continue
		}
		r := escapedRune(text)
		if r < 0 {
			dst, text = append(dst, escapes[text[1]]), text[2:]
			continue
		}
		text = text[escapedRuneSize:]
		if utf16.IsSurrogate(r) {
			if r = utf16.DecodeRune(r, escapedRune(text)); r == utf8.RuneError {
				return dst, nil, false
			}
			text = text[escapedRuneSize:]
		}
		dst = utf8.AppendRune(dst, r)
	}
	return dst, text, true
}

// scaleNumber returns a valid JSON number times 10^scale. ok is false unless that is whole, and its
// magnitude fits in 64 bits.
func scaleNumber(text []byte, scale int) (magnitude uint64, negative, ok bool) {
	i, zeros, inFraction := 0, 0, false
	negative = text[0] == '-'
	if negative {
		i++
	}
	// Zeros wait for the next other digit, since those at the end may be dropped again.
	for ; i < len(text) && text[i]|0x20 != 'e'; i++ {
		if text[i] == '.' {
			inFraction = true
			continue
		}
		zeros++
		if inFraction {
			scale--
		}
		if digit := uint64(text[i] - '0'); digit > 0 {
			if magnitude, ok = shift(magnitude, zeros); !ok || magnitude+digit < digit {
				return 0, false, false
			}
			magnitude, zeros = magnitude+digit, 0
		}
	}
	exponent := 0
	for _, c := range text[i:] {
		if c-'0' <= 9 {
			exponent = min(exponent*10+int(c-'0'), 1<<40) // further than any record's zeros reach
		}
	}
	if at(text, i+1) == '-' {
		exponent = -exponent
	}
	magnitude, ok = shift(magnitude, scale+zeros+exponent)
	return magnitude, negative && magnitude > 0, ok
}

// shift multiplies n by 10^places. n does not end in a zero, so it cannot be divided.
func shift(n uint64, places int) (_ uint64, ok bool) {
	for ; n > 0 && places != 0; places-- {
		if places < 0 || n > math.MaxUint64/10 {
			return 0, false
		}
		n *= 10
	}
	return n, true
}
