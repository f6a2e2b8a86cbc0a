package parquet

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/daybook/daybook/internal/parquetfile"
)

// A Table declares the columns for the records of one log. The zero Table has none, and then each
// record is one JSON object in the column data.
type Table struct {
	// Columns take their values from the top-level fields of the Definition's InputJSON or EventJSON.
	// A field that is missing or null is NULL.
	//
	// A record that has any other field, or a value that its column cannot hold exactly, does not fit.
	// Its other values still go in their columns, all of it goes in data, and [Report.Misfits] counts it.
	//
	// A field named seq, input, time or data, in any letter case, gets a column with the prefix "data_".
	Columns []Column

	// Fill is an optional shortcut that spares a binary record the way through JSON. It must set the
	// values that the JSON has, since very large records still go that way. An error means that the
	// record does not fit. Fill must not keep its arguments.
	Fill func(row *Row, data []byte) error
}

// A Column is the name of a JSON field, and the type that it has in a file.
type Column struct{ column parquetfile.Column }

func newColumn(field string, kind parquetfile.Kind) Column {
	return Column{parquetfile.Column{Name: field, Kind: kind}}
}

// Text is a column for a string.
func Text(field string) Column { return newColumn(field, parquetfile.Text) }

// Int is a column for an int64. Like every column for a number, it also takes one in quotes.
func Int(field string) Column { return newColumn(field, parquetfile.Int) }

// Uint is a column for a uint64.
func Uint(field string) Column { return newColumn(field, parquetfile.Uint) }

// Decimal is a column for an exact number of up to 18 digits, of which scale follow the point.
func Decimal(field string, scale int) Column {
	return Column{parquetfile.Column{Name: field, Kind: parquetfile.Decimal, Scale: scale}}
}

// Float is a column for a float64. It is the one type that rounds.
func Float(field string) Column { return newColumn(field, parquetfile.Float) }

// Bool is a column for true or false.
func Bool(field string) Column { return newColumn(field, parquetfile.Bool) }

// Time is a column for a time with a zone, such as one in RFC 3339, in the years 1678 to 2261. It
// is stored in nanoseconds, in UTC.
func Time(field string) Column { return newColumn(field, parquetfile.Time) }

// JSON is a column for any value, such as an array or an object, which it keeps as JSON.
func JSON(field string) Column { return newColumn(field, parquetfile.JSON) }

const (
	maxColumns = 1000
	maxName    = 255
	dataColumn = "data"
)

// schema returns a file's columns: the journal's own, the declared ones, and data.
func (t Table) schema(log Log) ([]parquetfile.Column, error) {
	columns := []parquetfile.Column{{Name: "seq", Kind: parquetfile.Int, Required: true}}
	if log == Events {
		columns = append(columns, parquetfile.Column{Name: "input", Kind: parquetfile.Int, Required: true})
	}
	columns = append(columns, parquetfile.Column{Name: "time", Kind: parquetfile.Time, Required: true})
	if len(t.Columns) > maxColumns {
		return nil, fmt.Errorf("%d columns are declared, and the limit is %d", len(t.Columns), maxColumns)
	}
	// SQL ignores the letter case of names.
	fields := map[string]string{}
	for i, declared := range t.Columns {
		c, field := declared.column, declared.column.Name
		if slices.Contains([]string{"seq", "input", "time", dataColumn}, strings.ToLower(field)) {
			c.Name = "data_" + field
		}
		other, taken := fields[strings.ToLower(c.Name)]
		switch {
		case field == "" || len(field) > maxName || !utf8.ValidString(field):
			return nil, fmt.Errorf("the declared column at index %d needs a name of 1 to %d bytes of UTF-8", i, maxName)
		case taken:
			return nil, fmt.Errorf("the declared fields %q and %q would share the column %q", other, field, c.Name)
		case c.Scale < 0 || c.Scale > parquetfile.Precision:
			return nil, fmt.Errorf("the declared column %q has the scale %d, which must be from 0 to %d", field, c.Scale, parquetfile.Precision)
		}
		fields[strings.ToLower(c.Name)] = field
		columns = append(columns, c)
	}
	return append(columns, parquetfile.Column{Name: dataColumn, Kind: parquetfile.JSON}), nil
}
