package exchange

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/daybook/daybook/internal/timestamp"
)

// An Entry is what one JSON object says: a command or, at the head of a printed
// input log, the setup.
type Entry struct {
	Command Command
	Setup   Setup
	// Time is zero if the object has none.
	Time time.Time
}

// IsSetup reports whether e holds a Setup in place of a Command.
func (e *Entry) IsSetup() bool { return e.Setup != Setup{} }

const setupWord = "setup"

// ParseJSON parses and validates one JSON object.
//
// It forgives letter case in field names and keywords, and ignores "seq", so
// that a printed input log reads back. It refuses, by name, a field that is
// unknown, repeated, missing, or not one of this type of command. Numbers never
// pass through floating point.
func ParseJSON(data []byte) (Entry, error) {
	p := parser{scanner: scanner{data: data}}
	if err := p.object(); err != nil {
		return Entry{}, err
	}
	if err := p.finish(); err != nil {
		return Entry{}, err
	}
	return p.entry, nil
}

type parser struct {
	scanner
	entry   Entry
	isSetup bool
	// A field that is null counts as seen and not as given, because tools that
	// export tables write null in every column that a row does not use.
	seen, given fieldSet
}

func (p *parser) object() error {
	if !p.take('{') {
		return p.expected("an opening brace")
	}
	for more := p.peek() != '}'; more; more = p.take(',') {
		if err := p.member(); err != nil {
			return err
		}
	}
	if !p.take('}') {
		return p.expected("a comma or a closing brace")
	}
	if !p.atEnd() {
		return p.expected("nothing more")
	}
	return nil
}

func (p *parser) member() error {
	key, err := p.key()
	if err != nil {
		return err
	}
	f := findField(key)
	if f == 0 {
		return fmt.Errorf("unknown field %s", excerpt(key))
	}
	if p.seen.has(f) {
		return fmt.Errorf("field %q appears twice", f)
	}
	p.seen |= 1 << f

	v, err := p.value()
	if err != nil {
		return fmt.Errorf("field %q: %w", f, err)
	}
	if v.kind == nullValue {
		return nil
	}
	p.given |= 1 << f
	if err := p.set(f, v); err != nil {
		return fmt.Errorf("field %q: %s %w", f, excerpt(v.text), err)
	}
	return nil
}

// findField returns the field of a command or a setup that key names, or zero. The
// switch is only a shortcut for the usual spellings.
func findField(key []byte) field {
	switch string(key) {
	case "type":
		return fieldType
	case "account":
		return fieldAccount
	case "id":
		return fieldID
	case "symbol":
		return fieldSymbol
	case "side":
		return fieldSide
	case "price":
		return fieldPrice
	case "qty":
		return fieldQty
	case "tif":
		return fieldTIF
	case "time":
		return fieldTime
	}
	return findKeyword[field](fieldWords[:fieldReason-1], key)
}

func (p *parser) set(f field, v value) (err error) {
	c, setup := &p.entry.Command, &p.entry.Setup
	switch f {
	case fieldType:
		if p.isSetup = matchesFolded(v.text, setupWord); !p.isSetup {
			c.Type, err = parseKeyword[CommandType](commandWords, v.text)
		}
	case fieldSide:
		c.Side, err = parseKeyword[Side](sideWords, v.text)
	case fieldTIF:
		c.TIF, err = parseKeyword[TIF](tifWords, v.text)
	case fieldAccount:
		c.Account, err = v.name()
	case fieldSymbol:
		c.Symbol, err = v.name()
	case fieldID:
		c.ID, err = parseWhole(v.text, 1, MaxID)
	case fieldMakerAccount:
		c.MakerAccount, err = v.name()
	case fieldMakerID:
		c.MakerID, err = parseWhole(v.text, 1, MaxID)
	case fieldPrice:
		c.Price, err = parseDecimal(v.text)
	case fieldQty:
		c.Qty, err = parseDecimal(v.text)
	case fieldTick:
		c.Tick, err = parseDecimal(v.text)
	case fieldLot:
		c.Lot, err = parseDecimal(v.text)
	case fieldTime:
		p.entry.Time, err = parseTime(v.text)
	case fieldExpires:
		c.Expires, err = parseExpiry(v.text)
	case fieldSeq:
		_, err = parseWhole(v.text, 0, MaxID)
	case fieldRules:
		setup.Rules, err = parseSetupNumber(v.text)
	case fieldIDWindow:
		setup.IDWindow, err = parseSetupNumber(v.text)
	case fieldMaxOpenOrders:
		setup.MaxOpenOrders, err = parseSetupNumber(v.text)
	}
	return err
}

var (
	setupShape = shape{required: 1<<fieldRules | 1<<fieldIDWindow | 1<<fieldMaxOpenOrders}

	errNoType = errors.New(`field "type" is missing`)
	// JavaScript writes NaN as null. A failed calculation must not turn a limit
	// order into a market order.
	errNullPrice = errors.New(`field "price" is null, which could be a market order or a lost price: leave the field out for a market order`)
)

// finish checks that the fields fit together, and fills in the defaults.
func (p *parser) finish() error {
	if !p.given.has(fieldType) {
		return errNoType
	}
	own := p.given &^ (1<<fieldType | 1<<fieldTime | 1<<fieldSeq)
	if p.isSetup {
		if err := setupShape.check(setupWord, census{present: own, valid: own}); err != nil {
			return err
		}
		return p.entry.Setup.Validate()
	}

	c := &p.entry.Command
	if c.Type == Order {
		market := c.Price == 0
		switch {
		case market && p.seen.has(fieldPrice):
			return errNullPrice
		case market && c.TIF == GTC:
			return errMarketGTC
		case market && c.TIF == 0:
			c.TIF = IOC
		case c.TIF == 0:
			c.TIF = GTC
		}
		own |= withTIF
	}
	if c.Type == List && !p.isLogged() {
		if err := CheckNewSymbol(c.Symbol); err != nil {
			return fmt.Errorf("field %q: %#q %w", fieldSymbol, c.Symbol.String(), err)
		}
	}
	return commandShapes[c.Type].check(c.Type.String(), census{present: own, valid: own})
}

// isLogged reports whether the object is a line of a printed input log. Such a command is not
// new, and must load as it did when it was logged.
func (p *parser) isLogged() bool { return p.given.has(fieldSeq) && p.given.has(fieldTime) }

func parseKeyword[T ~uint8](words []string, text []byte) (T, error) {
	if v := findKeyword[T](words, text); v != 0 {
		return v, nil
	}
	return 0, errors.New("is not one of " + strings.Join(words, ", "))
}

var errNotString = errors.New("must be a string, in double quotes")

func (v value) name() (Name, error) {
	if v.kind != stringValue {
		return Name{}, errNotString
	}
	return ParseName(v.text)
}

func parseWhole(text []byte, lowest, highest uint64) (uint64, error) {
	n, err := parseScaled(text, 0)
	if err != nil || n < lowest || n > highest {
		return 0, fmt.Errorf("must be a whole number from %d to %d", lowest, highest)
	}
	return n, nil
}

func parseSetupNumber(text []byte) (int, error) {
	n, err := parseWhole(text, 1, maxSetupLimit)
	return int(n), err
}

var (
	// A journal stores a time as 64 bits of nanoseconds since 1970.
	earliestTime = time.Unix(0, math.MinInt64)
	latestTime   = time.Unix(0, math.MaxInt64)

	errTimeRange = errors.New("must lie between 1677-09-22 and 2262-04-11")
)

// CheckTime says why a journal cannot store t, as the end of a sentence about it.
func CheckTime(t time.Time) error {
	if t.Before(earliestTime) || t.After(latestTime) {
		return errTimeRange
	}
	return nil
}

func parseTime(text []byte) (time.Time, error) {
	t, err := timestamp.ParseBytes(text)
	if err != nil {
		return time.Time{}, err
	}
	return t, CheckTime(t)
}

func parseExpiry(text []byte) (Expiry, error) {
	t, err := parseTime(text)
	if err != nil {
		return 0, err
	}
	if t.Equal(earliestTime) { // it would be the Expiry that stands for none
		return 0, errTimeRange
	}
	return ExpiryAt(t), nil
}
