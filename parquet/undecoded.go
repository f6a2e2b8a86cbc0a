package parquet

import (
	"encoding/base64"
	"iter"
	"slices"
	"unicode"
	"unicode/utf8"
)

// A form is a JSON object that gives back every byte of a record, as text or in base64 like `cat`.
type form struct {
	start  string
	encode func(dst, data []byte) []byte
}

const formEnd = `"}`

var (
	textForm   = form{`{"text":"`, appendEscaped}
	base64Form = form{`{"base64":"`, base64.StdEncoding.AppendEncode}
)

// escapeOf is the inverse of escapes, for the characters that text may have and that need it.
var escapeOf = [256]byte{'"': '"', '\\': '\\', '\n': 'n', '\r': 'r', '\t': 't'}

func formOf(data []byte) form {
	if !utf8.Valid(data) || slices.ContainsFunc(data, func(c byte) bool { return c < ' ' && escapeOf[c] == 0 || c == unicode.MaxASCII }) {
		return base64Form
	}
	return textForm
}

func appendEscaped(dst, text []byte) []byte {
	for _, c := range text {
		if escapeOf[c] != 0 {
			dst, c = append(dst, '\\'), escapeOf[c]
		}
		dst = append(dst, c)
	}
	return dst
}

func appendUndecoded(dst, data []byte) []byte {
	f := formOf(data)
	return append(f.encode(append(dst, f.start...), data), formEnd...)
}

// undecodedPieces is [appendUndecoded] for a large record. pieceSize is a multiple of 3, so base64 pads only the last.
func undecodedPieces(data []byte, scratch *[]byte) iter.Seq[[]byte] {
	f := formOf(data)
	return func(yield func([]byte) bool) {
		more := yield([]byte(f.start))
		for piece := range slices.Chunk(data, pieceSize) {
			*scratch = f.encode((*scratch)[:0], piece)
			more = more && yield(*scratch)
		}
		if more {
			yield([]byte(formEnd))
		}
	}
}
