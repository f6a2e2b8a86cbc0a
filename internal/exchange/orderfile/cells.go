package orderfile

import (
	"bytes"
	"errors"
)

// delimiters are those that a table may use. The comma is last because a file with
// any of the others may also use it for decimals.
const delimiters = "\t;|,"

// maxCells bounds the memory for a row, which could otherwise be a million commas.
const maxCells = 1024

var (
	errQuote = errors.New("a quoted cell is not closed, or has more text after its closing quote")
	errWide  = errors.New("the row has more than 1024 columns")
)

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

// splitCells appends the cells of line to dst, trimmed and without their quotes, and
// leaves out the empty ones at the end. Unlike encoding/csv it does not allocate,
// and a stray quote cannot swallow the lines that follow.
func splitCells(dst [][]byte, line []byte, delimiter byte) ([][]byte, error) {
	start, quoted := 0, false
	for i := 0; i <= len(line); i++ {
		if i < len(line) {
			if quoted = quoted != (line[i] == '"'); quoted || line[i] != delimiter {
				continue
			}
		}
		cell := bytes.TrimSpace(line[start:i])
		if last := len(cell) - 1; last >= 0 && cell[0] == '"' {
			if quoted || cell[last] != '"' {
				return nil, errQuote
			}
			cell = bytes.TrimSpace(cell[1:last])
		}
		if dst = append(dst, cell); len(dst) > maxCells {
			return nil, errWide
		}
		start = i + 1
	}
	for len(dst) > 0 && len(dst[len(dst)-1]) == 0 {
		dst = dst[:len(dst)-1]
	}
	return dst, nil
}
