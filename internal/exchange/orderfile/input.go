package orderfile

import (
	"bytes"
	"errors"
	"io"
	"unicode"
	"unicode/utf8"
)

const (
	// maxLine bounds a line and a command that spans lines, and so the buffer.
	maxLine  = 1 << 20
	readSize = 64 << 10
)

var errLongLine = errors.New("the line is longer than 1 MiB")

// An input is a window on the text that counts lines, which end in LF, CRLF or CR.
//
// bufio.Scanner would not do: after a failed read it yields the half line that it
// has, and a LOBSTER row or a number cut short can still be valid.
type input struct {
	src    io.Reader
	err    error // why src has no more
	buf    []byte
	unread []byte // within buf

	line int // of unread[0]
	// afterCR tells that a line has just ended in CR, so that an LF ends no other.
	// Looking ahead for that LF would make a pipe wait.
	afterCR bool
	// peeked is the length of the line that peekLine returned.
	peeked int
}

func newInput(src io.Reader) *input {
	buf := make([]byte, readSize)
	return &input{src: src, buf: buf, unread: buf[:0], line: 1}
}

// fill adds what one read gives to unread, and reports whether that is anything.
func (in *input) fill() bool {
	have := len(in.unread)
	if have == cap(in.unread) || have == 0 {
		if have > len(in.buf)/2 {
			in.buf = make([]byte, 2*len(in.buf))
		}
		in.unread = append(in.buf[:0], in.unread...)
	}
	for in.err == nil && len(in.unread) == have {
		var n int
		n, in.err = in.src.Read(in.unread[have:cap(in.unread)])
		in.unread = in.unread[:have+n]
	}
	return len(in.unread) > have
}

// peekLine returns the next line, trimmed, without consuming it. With errLongLine
// it returns the line's start. The bytes are valid until the next peek.
func (in *input) peekLine() ([]byte, error) {
	if in.afterCR && (len(in.unread) > 0 || in.fill()) && in.unread[0] == '\n' {
		in.skip(1)
	}
	end := lineEnd(in.unread, 0)
	for end == len(in.unread) && end <= maxLine && in.fill() {
		end = lineEnd(in.unread, end)
	}
	switch {
	case end > maxLine:
		return trim(in.unread[:end]), in.fault(errLongLine)
	case end == len(in.unread) && (end == 0 || !errors.Is(in.err, io.EOF)):
		return nil, in.err
	}
	in.peeked = end
	return trim(in.unread[:end]), nil
}

// skipLine consumes the line that peekLine returned.
func (in *input) skipLine() {
	end := in.peeked
	if end < len(in.unread) {
		in.afterCR = in.unread[end] == '\r'
		in.line++
		end++
	}
	in.unread = in.unread[end:]
}

// nextLine consumes lines up to one that is not blank, and returns it with its number.
func (in *input) nextLine() (line []byte, number int, err error) {
	for len(line) == 0 {
		if line, err = in.peekLine(); err != nil {
			return nil, 0, err
		}
		number = in.line
		in.skipLine()
	}
	return line, number, nil
}

// skip consumes n bytes, which may span lines.
func (in *input) skip(n int) {
	for _, c := range in.unread[:n] {
		if c == '\r' || (c == '\n' && !in.afterCR) {
			in.line++
		}
		in.afterCR = c == '\r'
	}
	in.unread = in.unread[n:]
}

// peekRune consumes blanks and line ends, and returns what follows them.
func (in *input) peekRune() (rune, error) {
	for {
		if !utf8.FullRune(in.unread) && in.fill() {
			continue
		}
		if len(in.unread) == 0 {
			return 0, in.err
		}
		r, size := utf8.DecodeRune(in.unread)
		if !isBlank(r) {
			return r, nil
		}
		in.skip(size)
	}
}

func (in *input) fault(err error) error { return &Error{Line: in.line, Err: err} }

// lineEnd returns the place of the first CR or LF from start on, or len(text).
func lineEnd(text []byte, start int) int {
	// IndexByte is far quicker than IndexAny. Short stretches keep it from searching
	// the whole buffer, line after line, for a byte that the file does not use.
	const stretch = 256
	for ; start < len(text); start += stretch {
		part := text[start:min(start+stretch, len(text))]
		lf := bytes.IndexByte(part, '\n')
		if lf >= 0 {
			part = part[:lf]
		}
		if cr := bytes.IndexByte(part, '\r'); cr >= 0 {
			return start + cr
		}
		if lf >= 0 {
			return start + lf
		}
	}
	return len(text)
}

// trim drops blanks from both ends. It keeps tabs, which may delimit empty cells.
func trim(text []byte) []byte {
	if len(text) == 0 || (isPlain(text[0]) && isPlain(text[len(text)-1])) {
		return text
	}
	if len(bytes.TrimFunc(text, isBlank)) == 0 {
		return nil
	}
	return bytes.TrimFunc(text, func(r rune) bool { return r != '\t' && isBlank(r) })
}

func isPlain(c byte) bool { return ' ' < c && c < utf8.RuneSelf }

// isBlank also covers the byte order mark, which joining files leaves at the start
// of any line, and the Ctrl-Z with which some Windows programs end a file.
func isBlank(r rune) bool { return unicode.IsSpace(r) || r == '\ufeff' || r == '\x1a' }
