package fields

// The classes of bytes in plain text.
const (
	digit = 1 << iota
	lowerHex
	upperHex
	otherLetter
	separator

	alphanumeric = digit | lowerHex | upperHex | otherLetter
)

var classOf, hexValue = func() (class, value [256]uint8) {
	for c := byte('a'); c <= 'z'; c++ {
		class[c], class[c-0x20] = otherLetter, otherLetter
	}
	for n := range byte(16) {
		lower, upper := "0123456789abcdef"[n], "0123456789ABCDEF"[n]
		if class[lower], class[upper], value[lower], value[upper] = lowerHex, upperHex, n, n; n < 10 {
			class[lower] = digit
		}
	}
	for _, c := range []byte(",;|\t") {
		class[c] = separator
	}
	return class, value
}()

// A place is how far a scan of plain text has come.
type place struct {
	// cell counts separators, as between the columns of CSV.
	cell uint64
	// label stands for the last word, and count is the number of values since then.
	label, count uint64
}

func (p *place) nextPath() uint64 {
	const mostCells, mostValues = 64, 24
	p.count = min(p.count+1, mostValues)
	return mix(mix(min(p.cell, mostCells), p.label), p.count)
}

// plain splits text[i:end], such as a line of a log. Numbers, times and ids are values. So is
// whatever is quoted or follows an equals sign, except within a string.
func (s *Splitter) plain(i, end int) {
	b := s.text[:end]
	var p place
	for i < end && !s.full {
		switch c := b[i]; {
		case classOf[c]&alphanumeric != 0:
			i = s.word(b, i, &p)
		case c == '-' && i+1 < end && isDigit(b[i+1]) && (i == 0 || classOf[b[i-1]]&alphanumeric == 0):
			i = max(s.number(b, i, &p), i+1)
		case c == '\n':
			p, i = place{}, i+1
		case classOf[c] == separator:
			p, i = place{cell: p.cell + 1}, i+1
		case c == '"' && !s.inner:
			to := closingQuote(b, i+1)
			s.scalar(p.nextPath(), i+1, to)
			i = to + 1
		case c == '=' && !s.inner && i+1 < end && classOf[b[i+1]]&(alphanumeric&^digit) != 0:
			to := i + 1
			for to < end && b[to] > ' ' && classOf[b[to]] != separator {
				to++
			}
			s.string(p.nextPath(), i+1, to)
			i = to
		default:
			i++
		}
	}
}

func (s *Splitter) number(b []byte, i int, p *place) int {
	value, form, size := parseDecimal(b[i:])
	if size > 0 {
		s.value(Decimal, p.nextPath(), i, i+size, value, form)
	}
	return i + size
}

// word adds the values in the letters and digits at i, and returns how far it has come.
func (s *Splitter) word(b []byte, i int, p *place) int {
	if value, form, size := s.clock.parse(b[i:]); size > 0 {
		s.value(Time, p.nextPath(), i, i+size, value, form)
		return i + size
	}
	if classes, ok := isUUID(b[i:]); ok {
		for _, size := range uuidGroups {
			s.hex(i, i+size, classes, p)
			i += size + 1
		}
		return i - 1
	}
	if i+2 < len(b) && b[i] == '0' && b[i+1] == 'x' {
		i += 2
	}
	var classes, last uint8
	end, numbers := i, 0
	for ; end < len(b) && classOf[b[end]]&alphanumeric != 0; end++ {
		class := classOf[b[end]]
		if class == digit && last != digit {
			numbers++
		}
		classes, last = classes|class, class
	}
	switch {
	case end-i >= 8 && classes != digit && isHex(classes):
		s.hex(i, end, classes, p)
	case numbers == 0:
		if !s.survey.byPlace && end > i {
			p.label, p.count = pathOf(b[i:end]), 0
		}
	case numbers <= 2: // more are a token that only looks as if it had numbers
		for i < end && !s.full {
			if isDigit(b[i]) {
				i = s.number(b, i, p)
			} else {
				i++
			}
		}
	}
	return max(i, end)
}

func isHex(classes uint8) bool {
	return classes&^(digit|lowerHex) == 0 || classes&^(digit|upperHex) == 0
}

var uuidGroups = [...]int{8, 4, 4, 4, 12}

func isUUID(b []byte) (classes uint8, ok bool) {
	if len(b) < 36 || b[8] != '-' || b[13] != '-' || b[18] != '-' || b[23] != '-' {
		return 0, false
	}
	for _, size := range uuidGroups {
		for _, c := range b[:size] {
			if classOf[c]&alphanumeric == 0 {
				return 0, false
			}
			classes |= classOf[c]
		}
		b = b[min(len(b), size+1):]
	}
	return classes, isHex(classes)
}

// hex adds digits eight at a time, so that a time or a counter in an id has a field of its own.
func (s *Splitter) hex(from, end int, classes uint8, p *place) {
	for ; from < end; from += 8 {
		to := min(from+8, end)
		var value uint64
		for _, c := range s.text[from:to] {
			value = value<<4 | uint64(hexValue[c])
		}
		form := uint64(to - from - 1)
		if classes&upperHex != 0 {
			form |= upperCase
		}
		s.value(Hex, p.nextPath(), from, to, value, form)
	}
}
