package orderfile

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/daybook/daybook/internal/exchange"
	"github.com/daybook/daybook/internal/exchange/lobster"
)

// A tableFile is a LOBSTER message file.
type tableFile struct {
	in        *input
	config    lobster.Config
	converter *lobster.Converter

	delimiter byte
	header    string
	layout    layout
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
	f := &tableFile{in: in, delimiter: findDelimiter(line), layout: standardLayout, maxWidth: lobster.Columns + 1}
	if head != nil {
		if f.layout, err = head.layout(); err != nil {
			return nil, err
		}
		f.header, f.maxWidth = head.text, max(f.maxWidth, head.width)
	}
	f.minWidth = slices.Max(f.layout[:]) + 1

	symbol, date := lobster.SplitName(opts.Name)
	symbol, date = cmp.Or(opts.Symbol, symbol), cmp.Or(opts.Date, date)
	if symbol == "" || date == "" {
		return nil, in.fault(errNoSymbolOrDate)
	}
	if f.config.Symbol, err = exchange.ParseName(symbol); err != nil {
		return nil, &Error{Err: fmt.Errorf("the symbol %q %w", symbol, err)}
	}
	if f.config.Day, err = time.Parse(time.DateOnly, date); err != nil {
		return nil, &Error{Err: fmt.Errorf("the date %q is not a day written YYYY-MM-DD", date)}
	}
	return f, nil
}

func (f *tableFile) read(j Journal, emit emitFunc) (err error) {
	f.config.NextSeq = j.LastSeq + 1
	f.config.Listed = j.IsListed != nil && j.IsListed(f.config.Symbol)
	if f.converter, err = lobster.NewConverter(f.config); err != nil {
		return err
	}

	var cells [][]byte
	for {
		line, number, err := f.in.nextLine()
		if err != nil {
			return err
		}
		if cells, err = splitCells(cells[:0], line, f.delimiter); err != nil {
			return &Error{Line: number, Err: err}
		}
		// Joining files repeats their header.
		if len(cells) == 0 || string(line) == f.header {
			continue
		}
		commands, at, err := f.convert(cells)
		if err != nil {
			return &Error{Line: number, Err: err}
		}
		for _, c := range commands {
			if !emit(c, at, number) {
				return nil
			}
		}
	}
}

func (f *tableFile) convert(cells [][]byte) ([]exchange.Command, time.Time, error) {
	if len(cells) < f.minWidth || len(cells) > f.maxWidth {
		return nil, time.Time{}, fmt.Errorf("a LOBSTER row needs %d columns (%s), and this one has %d", f.minWidth, columnList, len(cells))
	}
	var row lobster.Cells
	for column, place := range f.layout {
		row[column] = cells[place]
	}
	return f.converter.Convert(&row)
}
