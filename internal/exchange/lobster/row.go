package lobster

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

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
type Cells [Columns]string

var columnNames = [Columns]string{"time", "type", "order id", "size", "price", "direction"}

// A Row is one well-formed message.
type Row struct {
	Time time.Time

	day                             Day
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

// ParseRow parses one row of the day's file.
func (d Day) ParseRow(cells *Cells) (Row, error) {
	seconds, nanos, err := parseSeconds(cells[Time])
	if err != nil {
		return Row{}, cells.fault(Time, err)
	}
	r := Row{Time: d.at(seconds, nanos), day: d}
	if err := exchange.CheckTime(r.Time); err != nil {
		return Row{}, fmt.Errorf("the date %w", err)
	}
	var n [Columns]int64
	for column := Type; column < Columns; column++ {
		if n[column], err = parseWhole(cells[column]); err != nil {
			return Row{}, cells.fault(column, err)
		}
	}
	if _, padded := expandExponent(cells[OrderID]); padded {
		return Row{}, cells.fault(OrderID, errRounded)
	}
	r.typ, r.id, r.size, r.price, r.direction = n[Type], n[OrderID], n[Size], n[Price], n[Direction]

	highest := [...]int64{
		Type:    tradingStatus,
		OrderID: exchange.MaxID,
		Size:    int64(exchange.MaxDecimal / exchange.One),
		Price:   int64(exchange.MaxDecimal / tick),
	}
	for column := Type; column <= Price; column++ {
		if n[column] < 1 || n[column] > highest[column] {
			return Row{}, cells.fault(column, fmt.Errorf("must be from 1 to %d", highest[column]))
		}
		if r.typ >= hiddenExecution {
			return r, nil // no order comes of it, and its other columns hold codes
		}
	}
	if r.direction != 1 && r.direction != -1 {
		return Row{}, cells.fault(Direction, errDirection)
	}
	return r, nil
}

// parseSeconds rounds to the nanosecond: further digits are the noise of floating point.
func parseSeconds(text string) (seconds, nanos int, err error) {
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
func parseWhole(text string) (int64, error) {
	sign := int64(1)
	const minusSign = "\u2212"
	switch {
	case strings.HasPrefix(text, "-"):
		sign, text = -1, text[1:]
	case strings.HasPrefix(text, minusSign):
		sign, text = -1, text[len(minusSign):]
	case strings.HasPrefix(text, "+"):
		text = text[1:]
	}
	whole, fraction, err := splitNumber(text, errNotWhole)
	if err == nil && strings.TrimLeft(fraction, "0") != "" {
		err = errNotWhole
	}
	return sign * whole, err
}

// splitNumber reads digits with an optional decimal point or comma. It returns
// errSyntax for text that it has no better explanation for.
func splitNumber(text string, errSyntax error) (whole int64, fraction string, err error) {
	const maxDigits = 18
	written := len(text)
	text, _ = expandExponent(text)
	end := 0
	for ; end < len(text) && end < maxDigits && isDigit(text[end]); end++ {
		whole = whole*10 + int64(text[end]-'0')
	}
	switch {
	case end == 0:
		return 0, "", errSyntax
	case end == len(text):
		return whole, "", nil
	case text[end] != '.' && text[end] != ',':
		return 0, "", explain(text[end], errSyntax)
	}
	fraction = text[end+1:]
	for _, c := range []byte(fraction) {
		if !isDigit(c) {
			return 0, "", explain(c, errSyntax)
		}
	}
	if end <= 3 && len(fraction) == 3 && text[0] != '0' && len(text) == written {
		return 0, "", errAmbiguous // 1.000 is one or a thousand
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
func expandExponent(text string) (plain string, padded bool) {
	// Few cells are worth the regexp: those that end like "e4", "e04", "e+4" or "e+04".
	if !strings.ContainsFunc(text[max(len(text)-4, 0):], func(c rune) bool { return c == 'e' || c == 'E' }) {
		return text, false
	}
	m := scientific.FindStringSubmatch(text)
	if m == nil {
		return text, false
	}
	exponent, _ := strconv.Atoi(m[3]) // at most two digits
	zeros := max(exponent-len(m[2]), 0)
	digits := m[1] + m[2] + strings.Repeat("0", zeros)
	return digits[:1+exponent] + "." + digits[1+exponent:], zeros > 0
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }
