// Package orderfile reads files of exchange commands as people really save them:
// JSON Lines, a JSON array or a LOBSTER message table; plain or gzipped; in UTF-8 or
// UTF-16 with a byte order mark; with any line ends. What it cannot read for certain,
// it refuses with the line and the cause.
//
// It streams, and hands over each command as soon as its line has arrived.
package orderfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"time"

	"github.com/daybook/daybook/internal/exchange"
	"github.com/daybook/daybook/internal/exchange/lobster"
)

// A Format is a way of writing commands.
type Format string

// The formats. The zero Format is told from the content.
const (
	JSONL   Format = "jsonl" // also a JSON array
	LOBSTER Format = "lobster"
)

// Options say what a file's content does not.
type Options struct {
	Format Format
	// Name is the file's path, if it has one. A LOBSTER file's name gives the
	// symbol and the date (YYYY-MM-DD), unless Symbol or Date does.
	Name, Symbol, Date string
}

// A Journal describes where the commands will go, which LOBSTER rows depend on.
// The zero Journal is a new one with the default setup.
type Journal = lobster.Journal

// A Command is one valid command from a file.
type Command struct {
	// Data is its binary encoding, valid until the iterator's next step.
	Data []byte
	// Time is zero if the file gives none.
	Time time.Time
	// Line is where it begins, counted from 1.
	Line int
}

// An Error is a fault in a file's content or in the [Options] for it. Any other
// error from this package is the underlying reader's.
type Error struct {
	// Line is 0 if the fault is not in any one line.
	Line int
	Err  error
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return e.Err.Error()
	}
	return fmt.Sprintf("line %d: %v", e.Line, e.Err)
}

func (e *Error) Unwrap() error { return e.Err }

// maxTitles bounds the lines that may stand above the data.
const maxTitles = 20

// A Title is a line above the data that was passed over.
type Title struct {
	Line int
	// Text is the start of the line.
	Text string
}

// A Reader reads one file, once.
type Reader struct {
	titles []Title
	// At most one of these is set. An empty file has neither.
	json  *jsonFile
	table *tableFile
}

// Open reads as far as the first line of data, which tells the format and the
// setup. So a caller can open or create its journal before it asks for commands.
func Open(src io.Reader, opts Options) (*Reader, error) {
	if opts.Format != "" && opts.Format != JSONL && opts.Format != LOBSTER {
		return nil, &Error{Err: fmt.Errorf("unknown format %q: use %s or %s", opts.Format, JSONL, LOBSTER)}
	}
	text, err := openText(src)
	if err != nil {
		return nil, err
	}
	in, r := newInput(text), new(Reader)

	format, head, err := r.skipTitles(in, opts.Format)
	switch {
	case err != nil:
	case format == JSONL:
		r.json, err = openJSON(in)
	case format == LOBSTER:
		r.table, err = openTable(in, head, opts)
	}
	if err != nil {
		return nil, err
	}
	return r, nil
}

// skipTitles stops before the first line that could be data, however faulty. It
// returns the format, which is empty if there is no data, and a table's header.
func (r *Reader) skipTitles(in *input, forced Format) (format Format, head *header, err error) {
	for {
		line, err := in.peekLine()
		if errors.Is(err, io.EOF) {
			if head == nil && len(r.titles) > 0 {
				return "", nil, r.errNoData()
			}
			return "", nil, nil
		}
		if bytes.IndexByte(line, 0) >= 0 {
			return "", nil, in.fault(errZeroBytes)
		}
		// An array needs no line ends, so its first line may be of any length.
		if err != nil && (!errors.Is(err, errLongLine) || !startsArray(line)) {
			return "", nil, err
		}

		numbered := parseNumberedHeader(line, in.line)
		switch {
		case looksLikeJSON(line):
			format = JSONL
		case numbered != nil && forced != JSONL:
			head = numbered
		case looksLikeRow(line):
			format = LOBSTER
		case len(bytes.Trim(line, delimiters+" \"")) == 0:
		case len(r.titles) == maxTitles:
			return "", nil, r.errNoData()
		default:
			if h := parseHeader(line, in.line); h != nil && forced != JSONL {
				head = h
			} else {
				r.titles = append(r.titles, Title{Line: in.line, Text: fmt.Sprintf("%.60s", line)})
			}
		}
		if format == "" {
			in.skipLine()
			continue
		}
		if forced != "" {
			format = forced
		}
		return format, head, nil
	}
}

func (r *Reader) errNoData() error {
	first := r.titles[0]
	return &Error{Line: first.Line, Err: fmt.Errorf("%q is neither a JSON command nor a LOBSTER row, and none follows it closely", first.Text)}
}

// Titles returns the lines above the data that were passed over, other than blank
// ones and a header that was understood. A caller should mention them.
func (r *Reader) Titles() []Title { return r.titles }

// Setup returns the setup at the head of a printed input log, and its time.
func (r *Reader) Setup() (setup exchange.Setup, at time.Time, ok bool) {
	if r.json == nil || !r.json.first.IsSetup() {
		return exchange.Setup{}, time.Time{}, false
	}
	return r.json.first.Setup, r.json.first.Time, true
}

// Symbol returns a LOBSTER file's symbol, and the zero name for any other file.
func (r *Reader) Symbol() exchange.Name {
	if r.table == nil {
		return exchange.Name{}
	}
	return r.table.symbol
}

// Format returns the file's format, which is empty if it has no data.
func (r *Reader) Format() Format {
	switch {
	case r.json != nil:
		return JSONL
	case r.table != nil:
		return LOBSTER
	}
	return ""
}

// Check reads the file in place of [Reader.Commands], and finds the faults that do not
// depend on a journal. It returns the number of commands or rows.
func (r *Reader) Check() (n int, err error) {
	switch {
	case r.json != nil:
		err = r.json.read(func(exchange.Command, time.Time, int) bool { n++; return true })
	case r.table != nil:
		for _, _, err = r.table.nextRow(); err == nil; _, _, err = r.table.nextRow() {
			n++
		}
	}
	if errors.Is(err, io.EOF) {
		return n, nil
	}
	return n, err
}

// Commands yields the file's commands, and ends after the first error.
func (r *Reader) Commands(j Journal) iter.Seq2[Command, error] {
	return func(yield func(Command, error) bool) {
		var data []byte
		emit := func(c exchange.Command, at time.Time, line int) bool {
			data = c.Append(data[:0])
			return yield(Command{Data: data, Time: at, Line: line}, nil)
		}
		var err error
		switch {
		case r.json != nil:
			err = r.json.read(emit)
		case r.table != nil:
			err = r.table.read(j, emit)
		}
		if err != nil && !errors.Is(err, io.EOF) {
			yield(Command{}, err)
		}
	}
}

// An emitFunc takes one command, and reports whether more are wanted.
type emitFunc func(c exchange.Command, at time.Time, line int) bool

// Counts tells what became of the LOBSTER rows read so far.
func (r *Reader) Counts() lobster.Counts {
	if r.table == nil || r.table.converter == nil {
		return lobster.Counts{}
	}
	return r.table.converter.Counts()
}
