package lobster

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"github.com/daybook/daybook/internal/exchange"
)

// The columns of a message file, in LOBSTER's order.
const (
	Time = iota
	Type
	OrderID
	Size
	Price
	Direction
	Columns
)

// Cells holds the text of one row, by column.
type Cells [Columns][]byte

var columnNames = [Columns]string{"time", "type", "order id", "size", "price", "direction"}

type row struct {
	seconds, nanos                  int
	typ, id, size, price, direction int64
}

var (
	errNotWhole  = errors.New("is not a whole number in plain digits")
	errNotTime   = errors.New("is not a number of seconds after midnight, below 86400")
	errAmbiguous = errors.New("has a mark that could set off decimals or thousands: save the file without thousands separators")
	errRounded   = errors.New("has lost its last digits to an exponent: save the column as plain numbers")
	errDirection = errors.New("must be 1 (buy) or -1 (sell)")
)

func (c *Cells) fault(column int, problem error) error {
	return fmt.Errorf("the %s %.40q %w", columnNames[column], c[column], problem)
}

func parseRow(cells *Cells) (r row, err error) {
	if r.seconds, r.nanos, err = parseSeconds(cells[Time]); err != nil {
		return row{}, cells.fault(Time, err)
	}
	var n [Columns]int64
	for column := Type; column < Columns; column++ {
		if n[column], err = parseWhole(cells[column]); err != nil {
			return row{}, cells.fault(column, err)
		}
	}
	if _, padded := expandExponent(cells[OrderID]); padded {
		return row{}, cells.fault(OrderID, errRounded)
	}
	r.typ, r.id, r.size, r.price, r.direction = n[Type], n[OrderID], n[Size], n[Price], n[Direction]

	highest := [...]int64{
		Type:    tradingHalt,
		OrderID: exchange.MaxID,
		Size:    int64(exchange.MaxDecimal / exchange.One),
		Price:   int64(exchange.MaxDecimal / tick),
	}
	for column := Type; column <= Price; column++ {
		if n[column] < 1 || n[column] > highest[column] {
			return row{}, cells.fault(column, fmt.Errorf("must be from 1 to %d", highest[column]))
		}
		if r.typ >= hiddenExecution {
			return r, nil // no order comes of it, and its other columns hold codes
		}
	}
	if r.direction != 1 && r.direction != -1 {
		return row{}, cells.fault(Direction, errDirection)
	}
	return r, nil
}

// parseSeconds rounds to the nanosecond: further digits are the noise of floating point.
func parseSeconds(text []byte) (seconds, nanos int, err error) {
	whole, fraction, err := splitNumber(text, errNotTime)
	if err != nil {
		return 0, 0, err
	}
	if whole >= 24*60*60 {
		return 0, 0, errNotTime
	}
	const places = 9
	for i := range places {
		nanos *= 10
		if i < len(fraction) {
			nanos += int(fraction[i] - '0')
		}
	}
	if len(fraction) > places && fraction[places] >= '5' {
		nanos++
	}
	return int(whole), nanos, nil
}

// parseWhole also takes "18.0", as a table of floating-point numbers is saved.
func parseWhole(text []byte) (int64, error) {
	sign := int64(1)
	if len(text) > 0 && (text[0] == '-' || text[0] == '+') {
		if text[0] == '-' {
			sign = -1
		}
		text = text[1:]
	}
	whole, fraction, err := splitNumber(text, errNotWhole)
	if err == nil && len(fraction) > 0 && len(bytes.TrimLeft(fraction, "0")) > 0 {
		err = errNotWhole
	}
	return sign * whole, err
}

// splitNumber reads digits with an optional decimal point or comma. It returns
// errSyntax for text that it has no better explanation for.
func splitNumber(text []byte, errSyntax error) (whole int64, fraction []byte, err error) {
	const maxDigits = 18
	written := len(text)
	text, _ = expandExponent(text)
	end := 0
	for ; end < len(text) && end < maxDigits && isDigit(text[end]); end++ {
		whole = whole*10 + int64(text[end]-'0')
	}
	switch {
	case end == 0:
		return 0, nil, errSyntax
	case end == len(text):
		return whole, nil, nil
	case text[end] != '.' && text[end] != ',':
		return 0, nil, explain(text[end], errSyntax)
	}
	fraction = text[end+1:]
	for _, c := range fraction {
		if !isDigit(c) {
			return 0, nil, explain(c, errSyntax)
		}
	}
	if end <= 3 && len(fraction) == 3 && text[0] != '0' && len(text) == written {
		return 0, nil, errAmbiguous // 1.000 is one or a thousand
	}
	return whole, fraction, nil
}

func explain(stray byte, otherwise error) error {
	if stray == '.' || stray == ',' {
		return errAmbiguous
	}
	return otherwise
}

var scientific = regexp.MustCompile(`^(\d)(?:[.,](\d*))?[eE]\+?(\d\d?)$`)

// expandExponent rewrites "3.42e+04", as NumPy saves a table, in plain digits, and
// returns any other text as it is. padded tells that it had to supply zeros.
func expandExponent(text []byte) (plain []byte, padded bool) {
	// Few cells are worth the regexp: those that end like "e4", "e04", "e+4" or "e+04".
	if !slices.ContainsFunc(text[max(len(text)-4, 0):], func(c byte) bool { return c == 'e' || c == 'E' }) {
		return text, false
	}
	m := scientific.FindSubmatch(text)
	if m == nil {
		return text, false
	}
	exponent, _ := strconv.Atoi(string(m[3])) // at most two digits
	zeros := max(exponent-len(m[2]), 0)
	digits := slices.Concat(m[1], m[2], bytes.Repeat([]byte("0"), zeros))
	return slices.Insert(digits, 1+exponent, '.'), zeros > 0
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }
