package parquet

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/daybook/daybook/internal/parquetfile"
	"github.com/daybook/daybook/internal/timestamp"
)

const (
	// largeRecord is the size above which a record, or its JSON, is not copied into a row group with others.
	largeRecord = 1 << 20
	// usualLargest is a journal's default limit on a record.
	usualLargest = 16 << 20
)

// A converter turns the data of records into the values of rows.
type converter struct {
	// decode is nil for a machine that has no JSON.
	decode func(dst, data []byte) ([]byte, error)
	fill   func(*Row, []byte) error
	row    Row
	// byField gives the index of a declared column.
	byField map[string]int

	// object is the JSON of the record in hand if decoded is set, and values holds its value for each
	// declared column. A large record's values are not copied, but read as its row group is written.
	object         []byte
	decoded, large bool
	values         [][]byte
	// buffer is for the JSON of a record that comes without it.
	buffer, scratch []byte
	// next is the column after that of the last field. Most records have their fields in order.
	next int
}

func newConverter(t Table, decode func(dst, data []byte) ([]byte, error), columns int) *converter {
	c := &converter{decode: decode, fill: t.Fill, byField: map[string]int{}, values: make([][]byte, len(t.Columns))}
	c.row.first = columns - len(t.Columns) - 1
	for i, declared := range t.Columns {
		c.row.declared = append(c.row.declared, declared.column)
		c.byField[declared.column.Name] = i
	}
	return c
}

// prepare takes a record in hand, and reports whether it needs a row group of its own.
func (c *converter) prepare(r *record) (large bool) {
	c.row.misfit, c.large = nil, len(r.data) > largeRecord
	if c.fill == nil || c.large {
		c.toJSON(r)
		c.large = c.large || c.decoded && len(c.object) > largeRecord
	}
	return c.large
}

// convert sets the values of the record in hand, and says why it does not fit, if so.
func (c *converter) convert(rows *parquetfile.Rows, r *record) (misfit error) {
	c.row.rows = rows
	if c.fill != nil && !c.large {
		if err := c.callFill(r.data); err != nil || c.row.misfit != nil {
			c.row.misfit = cmp.Or(c.row.misfit, err)
			c.toJSON(r)
		}
	} else {
		for i, value := range c.values {
			if value != nil && value[0] != 'n' && !c.setValue(i, value) {
				c.row.refuse(i)
			}
		}
	}
	switch column := len(c.values); {
	case c.row.misfit == nil && column > 0:
	case c.decoded:
		c.setJSON(column, c.object)
	case c.large:
		rows.SetLarge(c.row.first+column, undecodedPieces(r.data, &c.scratch))
	default:
		c.buffer = appendUndecoded(c.buffer[:0], r.data)
		c.setJSON(column, c.buffer)
	}
	return c.row.misfit
}

func (c *converter) setJSON(column int, value []byte) {
	if c.large {
		c.row.rows.SetLarge(c.row.first+column, slices.Values([][]byte{value}))
	} else {
		c.row.rows.SetJSON(c.row.first+column, value)
	}
}

func recoverInto(err *error) {
	if v := recover(); v != nil {
		*err = fmt.Errorf("panic: %v", v)
	}
}

func (c *converter) callFill(data []byte) (err error) {
	defer recoverInto(&err)
	return c.fill(&c.row, data)
}

// callDecode uses nothing of c that changes. A decoder may return its argument, so the result is only to be read.
func (c *converter) callDecode(dst, data []byte) (_ []byte, err error) {
	defer recoverInto(&err)
	return c.decode(dst, data)
}

var errNoObject = errors.New("its JSON is not one object in UTF-8")

// toJSON sets object, decoded and values.
func (c *converter) toJSON(r *record) {
	if c.decode == nil {
		return
	}
	clear(c.values)
	c.next = 0
	earlier, err := c.row.misfit, r.errDecode
	c.object = r.object
	if !r.decoded {
		// Growing in steps would leave large garbage, while room that is not touched takes no memory.
		if c.large && cap(c.buffer) <= len(r.data) {
			c.buffer = make([]byte, 0, max(len(r.data), usualLargest)+pieceSize)
		}
		c.object, err = c.callDecode(c.buffer[:0], r.data)
	}
	c.decoded = err == nil && scanObject(c.object, c.takeField)
	if !c.decoded {
		clear(c.values)
		c.row.misfit = cmp.Or(earlier, err, errNoObject)
	}
}

func (c *converter) takeField(quoted, value []byte) {
	if len(c.values) == 0 {
		return
	}
	name := quoted // one that is too long to be a column's is not worth unquoting
	if len(quoted) <= escapedRuneSize*(maxName+1) {
		if text, ok := unquote(quoted, &c.scratch); ok {
			name = text
		}
	}
	i, known := c.next, true
	if i == len(c.values) || c.row.declared[i].Name != string(name) {
		i, known = c.byField[string(name)]
	}
	switch {
	case known && c.values[i] == nil:
		c.values[i], c.next = value, i+1
	case c.row.misfit != nil:
	case known:
		c.row.misfit = fmt.Errorf("the field %q occurs twice", name)
	default:
		c.row.misfit = fmt.Errorf("the field %.80q has no column", name)
	}
}

// setValue reports whether a column can hold a value that is not null.
func (c *converter) setValue(i int, value []byte) bool {
	column := &c.row.declared[i]
	switch column.Kind {
	case parquetfile.JSON:
		c.setJSON(i, value)
		return true
	case parquetfile.Bool:
		if value[0] != 't' && value[0] != 'f' {
			return false
		}
		c.row.Bool(i, value[0] == 't')
		return true
	}
	if len(value) > pieceSize && c.large {
		pieces, ok := unquoteLarge(value, &c.scratch)
		if ok && column.Kind == parquetfile.Text {
			c.row.rows.SetLarge(c.row.first+i, pieces)
			return true
		}
		return false
	}
	text, isString := unquote(value, &c.scratch)
	switch {
	case column.Kind == parquetfile.Text:
		return isString && c.row.rows.SetText(c.row.first+i, text)
	case column.Kind == parquetfile.Time:
		return isString && c.setTime(i, text)
	case !isString:
		text = value
	}
	if len(text) == 0 || numberEnd(text, 0) != len(text) {
		return false
	}
	if column.Kind == parquetfile.Float {
		f, err := strconv.ParseFloat(string(text), 64)
		if err == nil {
			c.row.Float(i, f)
		}
		return err == nil
	}
	magnitude, negative, ok := scaleNumber(text, column.Scale)
	n := int64(magnitude)
	if negative {
		n = -n
	}
	switch {
	case !ok, column.Kind == parquetfile.Uint && negative, column.Kind != parquetfile.Uint && (n < 0) != negative:
		return false
	case column.Kind == parquetfile.Decimal:
		c.row.Decimal(i, n)
	default:
		c.row.set(i, column.Kind, n)
	}
	return true
}

var finerThanNanos = regexp.MustCompile(`[.,]\d{9}0*[1-9]`)

func (c *converter) setTime(i int, text []byte) bool {
	const longest = 100
	if len(text) > longest || len(text) > len("2006-01-02T15:04:05.000000000Z") && finerThanNanos.Match(text) {
		return false
	}
	t, err := timestamp.ParseBytes(text)
	if err != nil || t.Before(time.Unix(0, math.MinInt64)) || t.After(time.Unix(0, math.MaxInt64)) {
		return false
	}
	c.row.Time(i, t.UnixNano())
	return true
}
