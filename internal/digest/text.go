package digest

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

// A Digest names a history. Package daybook documents its fields.
type Digest struct {
	Journal string
	Inputs  uint64
	Hash    string
}

// Of returns the digest of a journal's leaves, which must begin with leaf 0.
func Of(journal string, leaves Range) Digest {
	root, ok := leaves.Root()
	if !ok {
		panic("a digest needs the leaves from 0 on")
	}
	return Digest{Journal: journal, Inputs: leaves.end - 1, Hash: hex.EncodeToString(root[:])}
}

// String gives three lines, without the end of the last.
func (d Digest) String() string {
	return fmt.Sprintf("journal %s\ninputs %d\ndigest %s", d.Journal, d.Inputs, d.Hash)
}

const (
	journalDigits = 32
	hashDigits    = 2 * len(Hash{})
)

// Canonical returns the digest in lower case, or says what no digest can have.
func (d Digest) Canonical() (_ Digest, err error) {
	if d.Journal, err = parseHex("the journal's id", d.Journal, journalDigits); err != nil {
		return d, err
	}
	if d.Inputs >= math.MaxInt64 {
		return d, fmt.Errorf("no journal has %d inputs", d.Inputs)
	}
	d.Hash, err = parseHex("the digest", d.Hash, hashDigits)
	return d, err
}

func parseHex(what, text string, digits int) (string, error) {
	b, err := hex.DecodeString(text)
	if err != nil || len(text) != digits {
		return "", fmt.Errorf("%s must be %d hex digits, and is %.80q", what, digits, text)
	}
	return hex.EncodeToString(b), nil
}

// Parse reads every digest in a text, each as [Digest.String] or as a JSON object. Other lines, such as a title
// or a date, may stand between them. One that looks like a part of a digest is an error, so none is passed over.
func Parse(text []byte) (digests []Digest, _ error) {
	p := parser{rest: bytes.ReplaceAll(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n")), next: 1}
	for p.skipBlanks() {
		read := p.lines
		if p.rest[0] == '{' {
			read = p.object
		}
		d, found, err := read()
		if err == nil && found {
			d, err = d.Canonical()
			digests = append(digests, d)
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", p.line, err)
		}
	}
	if len(digests) == 0 {
		return nil, errors.New("there is no digest in it")
	}
	return digests, nil
}

type parser struct {
	rest []byte
	// line is the number of the line on which the last part began, and next that of the one on which rest does.
	line, next int
}

// isBlank includes a byte order mark, which is anywhere in files that have been joined.
func isBlank(r rune) bool { return unicode.IsSpace(r) || r == '\ufeff' }

func (p *parser) take(size int) string {
	taken := p.rest[:size]
	p.rest, p.next = p.rest[size:], p.next+bytes.Count(taken, []byte("\n"))
	return string(taken)
}

func (p *parser) takeLine() string {
	line, _, _ := bytes.Cut(p.rest, []byte("\n"))
	return strings.TrimRightFunc(p.take(len(line)), isBlank)
}

// skipBlanks passes over comments too, and reports whether anything is left.
func (p *parser) skipBlanks() bool {
	for {
		p.take(len(p.rest) - len(bytes.TrimLeftFunc(p.rest, isBlank)))
		if len(p.rest) == 0 {
			return false
		}
		if p.line = p.next; p.rest[0] != '#' {
			return true
		}
		p.takeLine()
	}
}

func (p *parser) object() (_ Digest, found bool, _ error) {
	var fields struct {
		Journal, Digest *string
		Inputs          *uint64
	}
	decoder := json.NewDecoder(bytes.NewReader(p.rest))
	if err := decoder.Decode(&fields); err != nil {
		if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			return Digest{}, false, fmt.Errorf("a digest's %q cannot be the JSON %.80s", strings.ToLower(wrong.Field), wrong.Value)
		}
		return Digest{}, false, fmt.Errorf("the JSON that begins here is not whole: %w", err)
	}
	if fields.Journal == nil || fields.Inputs == nil || fields.Digest == nil {
		return Digest{}, false, errors.New(`a digest in JSON has "journal", "inputs" and "digest", and this lacks one`)
	}
	p.take(int(decoder.InputOffset()))
	return Digest{*fields.Journal, *fields.Inputs, *fields.Digest}, true, nil
}

var partOfDigest = regexp.MustCompile(`(?i)[0-9a-f]{32}|^journal:?\s+[0-9a-f]{5,}$`)

// lines reads a digest's three lines, or one line of something else.
func (p *parser) lines() (d Digest, found bool, err error) {
	line := p.takeLine()
	if !partOfDigest.MatchString(line) {
		return d, false, nil
	}
	if d.Journal, err = valueOf(line, "journal", "ID"); err != nil {
		return d, false, fmt.Errorf("%w. A note with a hash in it must begin with #", err)
	}
	if d.Journal, err = parseHex("the journal's id", d.Journal, journalDigits); err != nil {
		return d, false, err
	}
	count, err := p.field("inputs", "COUNT")
	if err != nil {
		return d, false, err
	}
	if d.Inputs, err = strconv.ParseUint(count, 10, 63); err != nil {
		return d, false, fmt.Errorf("the count of inputs must be a seq in plain digits, and is %.80q", count)
	}
	d.Hash, err = p.field("digest", "HASH")
	return d, true, err
}

func (p *parser) field(name, value string) (string, error) {
	if !p.skipBlanks() {
		return "", fmt.Errorf("the text ends before the line \"%s %s\"", name, value)
	}
	return valueOf(p.takeLine(), name, value)
}

func valueOf(line, name, value string) (string, error) {
	words := strings.FieldsFunc(line, isBlank)
	if len(words) != 2 || !strings.EqualFold(strings.TrimSuffix(words[0], ":"), name) {
		return "", fmt.Errorf("expected \"%s %s\", and found %.100q", name, value, line)
	}
	return words[1], nil
}
