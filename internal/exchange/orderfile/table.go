package orderfile

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/daybook/daybook/internal/exchange"
	"github.com/daybook/daybook/internal/exchange/lobster"
)

// A tableFile is a LOBSTER message file.
type tableFile struct {
	in        *input
	symbol    exchange.Name
	day       lobster.Day
	converter *lobster.Converter

	splitter *splitter
	header   string
	layout   layout
	// A row has from minWidth to maxWidth cells.
	minWidth, maxWidth int
}

var errNoSymbolOrDate = errors.New("this looks like a LOBSTER row, which tells neither symbol nor day: name the file TICKER_YYYY-MM-DD_..., or give --symbol and --date")

func openTable(in *input, head *header, opts Options) (*tableFile, error) {
	line, err := in.peekLine()
	if err != nil {
		return nil, err
	}
	// Some files have a seventh column, for the market participant.
	f := &tableFile{in: in, splitter: newSplitter(findDelimiter(line)), layout: standardLayout, maxWidth: lobster.Columns + 1}
	if head != nil {
		if f.layout, err = head.layout(); err != nil {
			return nil, err
		}
		f.header, f.maxWidth = head.text, max(f.maxWidth, head.width)
	}
	first, err := f.splitter.split(line)
	if err != nil {
		return nil, in.fault(err)
	}
	if f.layout == standardLayout && hasIndexColumn(first) {
		f.layout, f.maxWidth = f.layout.shifted(1), f.maxWidth+1
	}
	f.minWidth = slices.Max(f.layout[:]) + 1

	symbol, date := lobster.SplitName(opts.Name)
	symbol, date = cmp.Or(opts.Symbol, symbol), cmp.Or(opts.Date, date)
	if symbol == "" || date == "" {
		return nil, in.fault(errNoSymbolOrDate)
	}
	if f.symbol, err = exchange.ParseName(symbol); err == nil {
		err = exchange.CheckNewSymbol(f.symbol)
	}
	if err != nil {
		return nil, &Error{Err: fmt.Errorf("the symbol %q %w", symbol, err)}
	}
	if f.day, err = lobster.ParseDay(date); err != nil {
		return nil, &Error{Err: err}
	}
	return f, nil
}

// hasIndexColumn reports whether a row begins with a row number or an empty cell that no
// header explains. Its second cell is then a time in trading hours, which no type can be.
func hasIndexColumn(cells []string) bool {
	if len(cells) <= lobster.Columns || strings.Trim(cells[0], "0123456789") != "" {
		return false
	}
	const oneHour = 3600
	seconds, err := strconv.ParseFloat(strings.Replace(cells[1], ",", ".", 1), 64)
	return err == nil && seconds >= oneHour
}

func (f *tableFile) read(j Journal, emit emitFunc) (err error) {
	if f.converter, err = lobster.NewConverter(f.symbol, j); err != nil {
		return &Error{Err: err}
	}
	for {
		row, number, err := f.nextRow()
		if err != nil {
			return err
		}
		commands, err := f.converter.Convert(row)
		if err != nil {
			return &Error{Line: number, Err: err}
		}
		for _, c := range commands {
			if !emit(c, row.Time, number) {
				return nil
			}
		}
	}
}

// nextRow returns a row and its line, or io.EOF.
func (f *tableFile) nextRow() (lobster.Row, int, error) {
	for {
		line, number, err := f.in.nextLine()
		if err != nil {
			return lobster.Row{}, 0, err
		}
		cells, err := f.splitter.split(line)
		if err != nil {
			return lobster.Row{}, 0, &Error{Line: number, Err: err}
		}
		// Joining files repeats their header.
		if len(cells) == 0 || string(line) == f.header {
			continue
		}
		row, err := f.parse(cells)
		if err != nil {
			return lobster.Row{}, 0, &Error{Line: number, Err: err}
		}
		return row, number, nil
	}
}

func (f *tableFile) parse(cells []string) (lobster.Row, error) {
	if len(cells) < f.minWidth || len(cells) > f.maxWidth {
		return lobster.Row{}, fmt.Errorf("a LOBSTER row needs %d columns (%s), and this one has %d", f.minWidth, columnList, len(cells))
	}
	var row lobster.Cells
	for column, place := range f.layout {
		row[column] = cells[place]
	}
	return f.day.ParseRow(&row)
}
