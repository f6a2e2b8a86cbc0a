package orderfile

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/daybook/daybook/internal/exchange/lobster"
)

// A layout gives the place in a row of each LOBSTER column.
type layout [lobster.Columns]int

// A header is a row that names columns. LOBSTER writes none, but people add one,
// and may then move columns or put an index in front.
type header struct {
	text   string
	line   int
	places layout // -1 for a column that it does not name
	width  int
}

// columnsByName has the names in common use, in lower case with letters alone.
var columnsByName = map[string]int{
	"time": lobster.Time, "timestamp": lobster.Time, "seconds": lobster.Time, "timesec": lobster.Time,
	"type": lobster.Type, "event": lobster.Type, "eventtype": lobster.Type, "messagetype": lobster.Type,
	"id": lobster.OrderID, "orderid": lobster.OrderID, "order": lobster.OrderID,
	"size": lobster.Size, "qty": lobster.Size, "quantity": lobster.Size, "shares": lobster.Size, "volume": lobster.Size,
	"price":     lobster.Price,
	"direction": lobster.Direction, "side": lobster.Direction, "tradedirection": lobster.Direction,
}

// parseHeader returns nil unless line names at least two columns.
func parseHeader(line []byte, number int) *header {
	cells, err := newSplitter(findDelimiter(line)).split(line)
	if err != nil {
		return nil
	}
	h := &header{text: string(line), line: number, places: layout{-1, -1, -1, -1, -1, -1}, width: len(cells)}
	named := 0
	for place, cell := range cells {
		if column, ok := columnsByName[strings.Map(lowerLetter, cell)]; ok {
			if h.places[column] < 0 {
				named++
			} else {
				place = len(cells) // named twice
			}
			h.places[column] = place
		}
	}
	if named < 2 {
		return nil
	}
	return h
}

// columnNumber matches the names that pandas (0), R (V1), polars (column_1) and Spark (_c0)
// give to the columns of a file that has no header. A number may be saved as floating point.
var columnNumber = regexp.MustCompile(`^[A-Za-z_ ]*(\d)(?:[.,]0+)?(?:[eE]\+?0+)?$`)

// parseNumberedHeader returns nil unless line numbers the columns in order, from 0 or from
// 1, after any index columns. No row looks like that, since a direction is 1 or -1.
func parseNumberedHeader(line []byte, number int) *header {
	cells, err := newSplitter(findDelimiter(line)).split(line)
	if err != nil {
		return nil
	}
	index := slices.IndexFunc(cells, columnNumber.MatchString)
	if index < 0 || len(cells)-index < lobster.Columns || slices.ContainsFunc(cells[:index], isNumber) {
		return nil
	}
	first := 0
	if strings.Contains(cells[index], "1") {
		first = 1
	}
	for i, cell := range cells[index:] {
		if m := columnNumber.FindStringSubmatch(cell); m == nil || m[1] != strconv.Itoa(first+i) {
			return nil
		}
	}
	return &header{text: string(line), line: number, places: standardLayout.shifted(index), width: len(cells)}
}

func lowerLetter(r rune) rune {
	if !unicode.IsLetter(r) {
		return -1
	}
	return unicode.ToLower(r)
}

var standardLayout = layout{0, 1, 2, 3, 4, 5}

// shifted returns the layout with n more columns in front.
func (l layout) shifted(n int) layout {
	for column := range l {
		l[column] += n
	}
	return l
}

// layout follows a header that names every column once. One that names only some
// must agree with LOBSTER's order, which then places the rest.
func (h *header) layout() (layout, error) {
	complete, standard := true, true
	for column, place := range h.places {
		complete = complete && place >= 0 && place < h.width
		standard = standard && (place < 0 || place == column)
	}
	switch {
	case complete:
		return h.places, nil
	case standard:
		return standardLayout, nil
	}
	return layout{}, &Error{Line: h.line, Err: fmt.Errorf("the header %.80q neither has LOBSTER's order nor names each column once: %s", h.text, columnList)}
}

const columnList = "time, type, order id, size, price, direction"

var number = regexp.MustCompile(`^[-+]?\d[\d.]*([eE][-+]?\d+)?$`)

func isNumber(cell string) bool { return number.MatchString(cell) }

// looksLikeRow reports whether line has the numbers of a row, however damaged. A
// title with a date in it does not.
func looksLikeRow(line []byte) bool {
	isDelimiter := func(r rune) bool { return r == '"' || strings.ContainsRune(delimiters, r) }
	numbers := 0
	for word := range bytes.FieldsFuncSeq(line, func(r rune) bool { return isDelimiter(r) || isBlank(r) }) {
		if number.Match(word) {
			numbers++
		}
	}
	cells := bytes.FieldsFunc(line, isDelimiter)
	return numbers >= lobster.Columns/2 ||
		(numbers > 0 && (len(cells) >= lobster.Columns-1 || number.Match(bytes.TrimSpace(cells[0]))))
}
