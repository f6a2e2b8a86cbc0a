package orderfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/daybook/daybook/internal/exchange"
)

// looksLikeJSON is generous, so that a damaged command is refused as one and not
// passed over as a title.
func looksLikeJSON(line []byte) bool {
	return startsArray(line) || bytes.ContainsAny(line, "{}") || bytes.Contains(line, []byte(`":`))
}

func startsArray(line []byte) bool { return bytes.HasPrefix(bytes.TrimSpace(line), []byte("[")) }

var (
	errLateSetup   = errors.New("a setup may only come first, before any command")
	errLongCommand = errors.New("the command is longer than 1 MiB")
	errOpenArray   = errors.New("the file ends before the array's closing bracket")
	errAfterArray  = errors.New("more follows the array's closing bracket")
)

// A jsonFile cuts its input into objects, and leaves their insides to
// [exchange.ParseJSON].
type jsonFile struct {
	in *input
	// nextObject returns an object and the line where it begins, or io.EOF.
	nextObject func() ([]byte, int, error)
	joined     []byte

	// The first entry is read ahead, in case it is the setup. An empty array has
	// none, and firstLine is then 0.
	first     exchange.Entry
	firstLine int
}

func openJSON(in *input) (*jsonFile, error) {
	f := &jsonFile{in: in}
	f.nextObject = f.nextInLines
	// Open has seen this line, and dealt with any error.
	if line, _ := in.peekLine(); startsArray(line) {
		in.skip(bytes.IndexByte(in.unread, '[') + 1)
		f.nextObject = f.nextInArray
	}
	var err error
	if f.first, f.firstLine, err = f.next(); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	return f, nil
}

func (f *jsonFile) read(emit emitFunc) error {
	if f.firstLine == 0 || (!f.first.IsSetup() && !emit(f.first.Command, f.first.Time, f.firstLine)) {
		return nil
	}
	for {
		entry, line, err := f.next()
		switch {
		case err != nil:
			return err
		case entry.IsSetup():
			return &Error{Line: line, Err: errLateSetup}
		case !emit(entry.Command, entry.Time, line):
			return nil
		}
	}
}

func (f *jsonFile) next() (exchange.Entry, int, error) {
	object, line, err := f.nextObject()
	if err != nil {
		return exchange.Entry{}, 0, err
	}
	entry, err := exchange.ParseJSON(object)
	if err != nil {
		return exchange.Entry{}, 0, &Error{Line: line, Err: err}
	}
	return entry, line, nil
}

// nextInLines returns one line or, if that is a lone brace, the lines of an object
// as jq prints it.
func (f *jsonFile) nextInLines() ([]byte, int, error) {
	line, first, err := f.in.nextLine()
	if err != nil || string(line) != "{" {
		return line, first, err
	}
	f.joined = append(f.joined[:0], line...)
	for bytes.IndexByte(line, '}') < 0 {
		if line, _, err = f.in.nextLine(); errors.Is(err, io.EOF) {
			break // the parser says what is missing
		} else if err != nil {
			return nil, 0, err
		}
		if f.joined = append(append(f.joined, '\n'), line...); len(f.joined) > maxLine {
			return nil, 0, &Error{Line: first, Err: errLongCommand}
		}
	}
	return f.joined, first, nil
}

// nextInArray returns the next element. It forgives a comma after the last.
func (f *jsonFile) nextInArray() ([]byte, int, error) {
	in := f.in
	r, err := in.peekRune()
	if err == nil && f.firstLine != 0 && r != ']' {
		if r != ',' {
			return nil, 0, in.fault(fmt.Errorf("invalid JSON: expected a comma or a closing bracket at %q", r))
		}
		in.skip(1)
		r, err = in.peekRune()
	}
	switch {
	case errors.Is(err, io.EOF):
		return nil, 0, in.fault(errOpenArray)
	case err != nil:
		return nil, 0, err
	case r == '{':
		return f.element()
	case r != ']':
		return nil, 0, in.fault(fmt.Errorf("invalid JSON: expected a command's opening brace at %q", r))
	}
	in.skip(1)
	if _, err = in.peekRune(); err == nil {
		err = in.fault(errAfterArray)
	}
	return nil, 0, err
}

// element consumes text up to the first closing brace. No valid command holds one,
// even in a string, so the parser refuses whatever this cuts wrongly.
func (f *jsonFile) element() ([]byte, int, error) {
	in := f.in
	for end := 0; ; {
		found := bytes.IndexByte(in.unread[end:], '}')
		if end += found + 1; found < 0 {
			end = len(in.unread)
		}
		switch {
		case end > maxLine:
			return nil, 0, in.fault(errLongCommand)
		case found >= 0:
			object, line := in.unread[:end], in.line
			in.skip(end)
			return object, line, nil
		case in.fill():
		case errors.Is(in.err, io.EOF):
			return nil, 0, in.fault(errOpenArray)
		default:
			return nil, 0, in.err
		}
	}
}
