package orderfile

import (
	"bytes"
	"encoding/csv"
	"errors"
	"regexp"
	"strings"
)

// delimiters are those that a table may use. The comma is last because a file with
// any of the others may also use it for decimals.
const delimiters = "\t;|,"

var errQuote = errors.New("a quoted cell is not closed, or a quote stands in the middle of a cell")

// findDelimiter returns the delimiter that is most frequent in line, outside quotes.
func findDelimiter(line []byte) byte {
	var counts [256]int
	quoted := false
	for _, c := range line {
		if quoted = quoted != (c == '"'); !quoted {
			counts[c]++
		}
	}
	// Six cells with decimal commas have more commas than the five delimiters.
	const enough = 5
	best := delimiters[0]
	for _, c := range []byte(delimiters) {
		if min(counts[c], enough) > min(counts[best], enough) {
			best = c
		}
	}
	return best
}

// A splitter cuts lines into cells. It shows encoding/csv one line at a time, so that a
// stray quote cannot swallow the lines that follow.
type splitter struct {
	line bytes.Reader
	csv  *csv.Reader
}

func newSplitter(delimiter byte) *splitter {
	s := new(splitter)
	s.csv = csv.NewReader(&s.line)
	s.csv.Comma, s.csv.FieldsPerRecord, s.csv.ReuseRecord = rune(delimiter), -1, true
	s.csv.TrimLeadingSpace = delimiter != '\t'
	return s
}

// split returns the cells of a line that is not empty, trimmed and without the empty ones
// at the end. The slice is valid until the next call.
func (s *splitter) split(line []byte) ([]string, error) {
	s.line.Reset(closeUpQuotes(line))
	cells, err := s.csv.Read()
	if err != nil {
		return nil, errQuote
	}
	for i, cell := range cells {
		cells[i] = strings.TrimSpace(cell)
	}
	for len(cells) > 0 && cells[len(cells)-1] == "" {
		cells = cells[:len(cells)-1]
	}
	return cells, nil
}

var paddedQuote = regexp.MustCompile(` *" *`)

// closeUpQuotes drops the spaces around quotes, which encoding/csv would refuse.
func closeUpQuotes(line []byte) []byte {
	if !bytes.Contains(line, []byte(`" `)) && !bytes.Contains(line, []byte(` "`)) {
		return line
	}
	return paddedQuote.ReplaceAllLiteral(line, []byte(`"`))
}
