package recordjson

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"unicode/utf8"

	"github.com/daybook/daybook"
)

// isOwnField reports whether a record has a field of this name before the machine's.
func isOwnField(name []byte) bool {
	return string(name) == "seq" || string(name) == "input" || string(name) == "time"
}

// GuardAll returns def with [Guard] around each of its decoders.
func GuardAll(def daybook.Definition) daybook.Definition {
	def.SetupJSON, def.InputJSON, def.EventJSON = Guard(def.SetupJSON), Guard(def.InputJSON), Guard(def.EventJSON)
	return def
}

// Guard makes a decoder give one JSON object on one line, in which no field is named seq,
// input or time, or else an error. One odd record must not spoil a whole log or an answer.
func Guard(decode Decoder) Decoder {
	if decode == nil {
		return nil
	}
	return func(dst, data []byte) (_ []byte, err error) {
		defer func() {
			if v := recover(); v != nil {
				err = fmt.Errorf("the decoder panicked: %v", v)
			}
		}()
		// The decoder gets the room after dst, and cannot spoil what is in it.
		decoded, err := decode(dst[len(dst):], data)
		if err != nil {
			return dst, err
		}
		if isPlainObject(decoded) {
			return append(dst, decoded...), nil
		}
		var object bytes.Buffer
		if err := json.Compact(&object, bytes.ToValidUTF8(decoded, []byte("\uFFFD"))); err != nil {
			return dst, err
		}
		if object.Bytes()[0] != '{' {
			return dst, errors.New("the decoder gave no JSON object")
		}
		return append(dst, renameOwn(object.Bytes())...), nil
	}
}

// isPlainObject recognizes the usual record several times faster than package json can: a
// compact object of whole numbers and of ASCII strings without escapes, which needs no renaming.
func isPlainObject(text []byte) bool {
	for i, before := 0, byte('{'); i < len(text) && text[i] == before; before = ',' {
		colon := plainStringEnd(text, i+1)
		if colon == 0 || colon == len(text) || text[colon] != ':' || isOwnField(text[i+2:colon-1]) {
			return false
		}
		if i = plainStringEnd(text, colon+1); i == 0 {
			i = colon + 1
			for i < len(text) && '0' <= text[i] && text[i] <= '9' {
				i++
			}
			if digits := i - colon - 1; digits == 0 || digits > 1 && text[colon+1] == '0' {
				return false
			}
		}
		if i == len(text)-1 {
			return text[i] == '}'
		}
	}
	return false
}

// plainStringEnd returns the index after the plain string at start, or 0 if there is none.
func plainStringEnd(text []byte, start int) int {
	if start >= len(text) || text[start] != '"' {
		return 0
	}
	i := start + 1
	// Eight bytes at a time. The lowest bit of special marks the first that is a quote, a
	// backslash, a control character or not ASCII.
	const ones, tops = 0x0101010101010101, 0x8080808080808080
	for ; i+8 <= len(text); i += 8 {
		w := binary.LittleEndian.Uint64(text[i:])
		if special := ((w ^ '"'*ones - ones) | (w ^ '\\'*ones - ones) | (w - ' '*ones) | w) & tops; special != 0 {
			i += bits.TrailingZeros64(special) / 8
			break
		}
	}
	for ; i < len(text) && ' ' <= text[i] && text[i] < utf8.RuneSelf && text[i] != '\\'; i++ {
		if text[i] == '"' {
			return i + 1
		}
	}
	return 0
}

// renameOwn prefixes those keys of a compact, valid object for which [isOwnField] holds.
func renameOwn(object []byte) []byte {
	depth := 0
	for i := 0; i < len(object); i++ {
		switch object[i] {
		case '{', '[':
			depth++
		case '}', ']':
			depth--
		case '"':
			start := i + 1
			for i++; object[i] != '"'; i++ {
				if object[i] == '\\' {
					i++
				}
			}
			if depth == 1 && object[i+1] == ':' && isOwnField(object[start:i]) {
				const prefix = "data_"
				object = slices.Insert(object, start, []byte(prefix)...)
				i += len(prefix)
			}
		}
	}
	return object
}
