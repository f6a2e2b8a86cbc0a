package golden

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/daybook/daybook/internal/tests/must"
)

// A manual is the pages that describe the formats.
type manual struct {
	*testing.T
	// prose is the pages' text on one line.
	prose string
	// layouts has each table of offsets, by its heading and its count under that heading.
	layouts map[string]*layout
}

type layout struct {
	rows []*row
	// size is that of the fixed part.
	size int
}

type row struct {
	offset, size int
	words        string
	checked      bool
}

var (
	layoutRow   = regexp.MustCompile(`^\| (\d+) \| (\d*) ?\| (.+) \|$`)
	magicRow    = regexp.MustCompile("^`([A-Z]{8})`$")
	checksumRow = regexp.MustCompile(`^checksum of bytes (\d+) to (\d+)`)
)

func readManual(t *testing.T, pages ...string) *manual {
	m := &manual{T: t, layouts: map[string]*layout{}}
	for _, page := range pages {
		text := string(must.Get(os.ReadFile(page)))
		m.prose += strings.Join(strings.Fields(text), " ")
		heading, count, l := "", 0, (*layout)(nil)
		for line := range strings.Lines(text) {
			line = strings.TrimSpace(line)
			switch cells := layoutRow.FindStringSubmatch(line); {
			case strings.HasPrefix(line, "#"):
				heading, count, l = strings.TrimLeft(line, "# "), 0, nil
			case strings.HasPrefix(line, "| offset | size |"):
				count, l = count+1, new(layout)
				m.layouts[fmt.Sprint(heading, " ", count)] = l
			case line == "":
				l = nil
			case l != nil && cells != nil:
				r := &row{offset: must.Get(strconv.Atoi(cells[1])), size: must.Get(strconv.Atoi("0" + cells[2])), words: cells[3]}
				must.Equal(t, "the offset of "+r.words, r.offset, l.size)
				l.rows, l.size = append(l.rows, r), l.size+r.size
			}
		}
	}
	return m
}

// says returns what stands in the prose at the one group of a pattern.
func (m *manual) says(pattern string) string {
	m.Helper()
	found := regexp.MustCompile(pattern).FindStringSubmatch(m.prose)
	if found == nil {
		m.Fatalf("the pages no longer say %q", pattern)
	}
	return found[1]
}

func (m *manual) number(pattern string) int { return must.Get(strconv.Atoi(m.says(pattern))) }

// A part is some bytes, seen through a table.
type part struct {
	*testing.T
	*layout
	bytes []byte
}

// read checks the rows that explain themselves: magic, version, zeros and a plain checksum.
func (m *manual) read(table string, b []byte) part {
	m.Helper()
	p := part{m.T, m.layouts[table], b}
	if p.layout == nil {
		m.Fatalf("the pages have no table %q", table)
	}
	for _, r := range p.rows {
		switch magic := magicRow.FindStringSubmatch(r.words); {
		case magic != nil:
			must.Equal(m.T, "the magic", string(p.field(r.words)), magic[1])
		case r.words == "version", r.words == "version: 1":
			p.is(r.words, uint64(m.number(`[Aa]ll other files are at version (\d+)`)))
		case r.words == "version: 2":
			p.is(r.words, 2)
		case r.words == "zero":
			r.checked = true
			must.Equal(m.T, "the zeros of "+table, p.padded(r), "")
		case checksumRow.FindString(r.words) == r.words:
			p.sumFrom(0)
		}
	}
	return p
}

// row returns the one row whose words begin so.
func (p part) row(words string) (found *row) {
	p.Helper()
	for _, r := range p.rows {
		if strings.HasPrefix(r.words, words) && found != nil {
			p.Fatalf("two rows begin with %q", words)
		} else if strings.HasPrefix(r.words, words) {
			found = r
		}
	}
	if found == nil {
		p.Fatalf("no row begins with %q", words)
	}
	found.checked = true
	return found
}

// field gives a row with no size all the rest.
func (p part) field(words string) []byte {
	p.Helper()
	r := p.row(words)
	if r.size == 0 {
		return p.bytes[r.offset:]
	}
	return p.bytes[r.offset:][:r.size]
}

func (p part) padded(r *row) string {
	return strings.TrimRight(string(p.bytes[r.offset:][:r.size]), "\x00")
}

func (p part) int(words string) uint64 {
	p.Helper()
	var b [8]byte
	copy(b[:], p.field(words))
	return binary.LittleEndian.Uint64(b[:])
}

func (p part) is(words string, want uint64) {
	p.Helper()
	must.Equal(p.T, words, p.int(words), want)
}

func (p part) isHex(words, want string) {
	p.Helper()
	must.Equal(p.T, words, fmt.Sprintf("%x", p.field(words)), want)
}

// sumFrom checks the checksum of a range of the part's own bytes.
func (p part) sumFrom(seed uint64) {
	p.Helper()
	ends := checksumRow.FindStringSubmatch(p.row("checksum of bytes").words)
	p.is("checksum of bytes", checksum(seed, p.bytes[must.Get(strconv.Atoi(ends[1])):must.Get(strconv.Atoi(ends[2]))+1]))
}

// checksum continues from the low 32 bits of seed.
func checksum(seed uint64, b []byte) uint64 {
	return uint64(crc32.Update(uint32(seed), crc32.MakeTable(crc32.Castagnoli), b))
}
