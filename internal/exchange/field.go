package exchange

import "math/bits"

// A field is one named member of a command, an event or a setup.
type field uint8

const (
	fieldType field = iota + 1
	fieldAccount
	fieldID
	fieldSymbol
	fieldSide
	fieldPrice
	fieldQty
	fieldTIF
	fieldTime
	fieldSeq
	fieldTick
	fieldLot
	fieldRules
	fieldIDWindow
	fieldMaxOpenOrders
	fieldMakerAccount
	fieldMakerID
	fieldExpires
	// The reason belongs to events alone, which are never parsed.
	fieldReason
)

var fieldWords = []string{
	"type", "account", "id", "symbol", "side", "price", "qty", "tif", "time", "seq", "tick", "lot",
	"rules", "id_window", "max_open_orders", "maker_account", "maker_id", "expires", "reason",
}

func (f field) String() string { return keyword(fieldWords, f) }

// A fieldSet has bit 1<<f set for each field f in it.
type fieldSet uint32

const (
	withAccount fieldSet = 1 << fieldAccount
	withID      fieldSet = 1 << fieldID
	withSymbol  fieldSet = 1 << fieldSymbol
	withSide    fieldSet = 1 << fieldSide
	withPrice   fieldSet = 1 << fieldPrice
	withQty     fieldSet = 1 << fieldQty
	withTIF     fieldSet = 1 << fieldTIF
	withExpires fieldSet = 1 << fieldExpires
	withReason  fieldSet = 1 << fieldReason

	withOrder = withAccount | withID
	withMaker = fieldSet(1<<fieldMakerAccount | 1<<fieldMakerID)
	withSteps = fieldSet(1<<fieldTick | 1<<fieldLot)
)

func (s fieldSet) has(f field) bool { return s&(1<<f) != 0 }

func (s fieldSet) first() field { return field(bits.TrailingZeros32(uint32(s))) }

// A shape tells which fields one type of record has, and its encoded size without an expiry.
type shape struct {
	size               int
	required, optional fieldSet
}

// A census sorts the fields of one record into those that are present and those
// whose values are valid. A field is absent when its value is zero.
type census struct{ present, valid fieldSet }

func (c *census) count(f field, present, valid bool) {
	if present {
		c.present |= 1 << f
	}
	if valid {
		c.valid |= 1 << f
	}
}

// check reports the first field that does not fit the shape. typ is the type of
// record, for the message.
func (s *shape) check(typ string, c census) error {
	if extra := c.present &^ (s.required | s.optional); extra != 0 {
		return &shapeError{typ, extra.first(), "does not belong in"}
	}
	if missing := s.required &^ c.present; missing != 0 {
		return &shapeError{typ, missing.first(), "is missing from"}
	}
	if invalid := c.present &^ c.valid; invalid != 0 {
		return &shapeError{typ, invalid.first(), "is out of range in"}
	}
	return nil
}

type shapeError struct {
	typ     string
	field   field
	problem string
}

func (e *shapeError) Error() string {
	return `field "` + e.field.String() + `" ` + e.problem + ` "` + e.typ + `"`
}
